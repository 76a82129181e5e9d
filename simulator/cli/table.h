// SPDX-License-Identifier: MIT
/* Prints an array of flat JSON objects as aligned columns. */
#pragma once

#include <jansson.h>

/* A key that ends so is shown as a rate, with a prefix of scale. */
#define RATE_SUFFIX "_per_second"

enum {
	TABLE_MAX_COLUMNS = 12
};

/* keys, which ends with NULL, chooses the columns and gives their headings. */
void table_print(const json_t *rows, const char *const *keys);
