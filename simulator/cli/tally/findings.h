// SPDX-License-Identifier: MIT
/* The command's part in findings: it starts the report, and learns whether a run found errors. */
#pragma once

#include "simulator/cli/tally/traffic.h"

/* For --report and --pcap: the option empties the file, and the inherited variable adds to it. */
int report_begin(const struct settings *settings);

struct tally {
	struct tally_file errors; /* made under --check */
	struct tally_file traffic;
};

int tally_begin(struct tally *tally, struct settings *settings);

/* Removes the files, and returns the wait status that the run is to end with. */
int tally_end(struct tally *tally, const struct settings *settings, int status);
