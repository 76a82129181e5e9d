// SPDX-License-Identifier: MIT
/* Prints an array of flat JSON objects as aligned columns. */
#pragma once

#include <jansson.h>

enum {
	TABLE_MAX_COLUMNS = 12
};

/* keys, which ends with NULL, chooses the columns and gives their headings. */
void table_print(const json_t *rows, const char *const *keys);
