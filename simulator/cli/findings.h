// SPDX-License-Identifier: MIT
/* The command's part in findings: it starts the report, and learns whether a run found errors. */
#pragma once

#include "simulator/cli/traffic.h"

/* For --report and --pcap: the option empties the file, and the inherited variable adds to it. */
int report_begin(const struct settings *settings);

/* A file in the joined fabric's directory, which the run's processes learn from TALLY_VARIABLE. */
struct tally {
	char *path;  /* NULL without --check */
	char *outer; /* the enclosing run's, or NULL */
	struct traffic_tally traffic;
};

int tally_begin(struct tally *tally, struct settings *settings);

/* Removes the file, and returns the wait status that the run is to end with. */
int tally_end(struct tally *tally, const struct settings *settings, int status);
