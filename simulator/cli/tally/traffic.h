// SPDX-License-Identifier: MIT
/* --require-traffic: counts what the processes of one run send. */
#pragma once

#include "simulator/cli/tally/tally_file.h"
#include "simulator/kernel/settings.h"

/* The runs within this one add their counts to the file. It is not made if nobody asks for them. */
int traffic_tally_begin(struct tally_file *tally, struct settings *settings);

/* Removes the file, and returns the wait status that the run is to end with. */
int traffic_tally_end(struct tally_file *tally, const struct settings *settings, int status);
