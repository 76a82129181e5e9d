// SPDX-License-Identifier: MIT
/* What `softhca status` shares with its --watch. */
#pragma once

#include <stdbool.h>

#include "simulator/cli/table.h"

/* The state of the fabric, or NULL after a finding. A process can do this once. */
json_t *status_gather(const char *fabric_name);

struct status_table {
	const char *list; /* the array of the status that has its rows */
	const char *title;
	const char *columns[TABLE_MAX_COLUMNS + 1];
};

void status_print(const json_t *status, const struct status_table *tables, size_t count);

/* Returns an exit status, if it returns. */
int status_watch(const char *fabric_name, bool as_json);
