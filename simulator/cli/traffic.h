// SPDX-License-Identifier: MIT
/* --require-traffic: counts what the processes of one run send. */
#pragma once

#include "simulator/kernel/settings.h"

/* A file in the joined fabric's directory, to which the runs within this one add their counts. */
struct traffic_tally {
	char *path;  /* NULL if this run leaves the counting to the enclosing one, or to nobody */
	char *outer; /* the enclosing run's, or NULL */
};

int traffic_tally_begin(struct traffic_tally *tally, struct settings *settings);

/* Removes the file, and returns the wait status that the run is to end with. */
int traffic_tally_end(struct traffic_tally *tally, const struct settings *settings, int status);
