// SPDX-License-Identifier: MIT
/* Text tables. */
#include "simulator/cli/table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/cli/cli.h"

static char *heading(const char *key)
{
	const char *suffix = strstr(key, RATE_SUFFIX);
	char *text =
		suffix ? format_text("%.*s/s", (int)(suffix - key), key) : format_text("%s", key);

	for (char *letter = text; *letter; letter++)
		*letter = *letter == '_' ? '-' : toupper((unsigned char)*letter);
	return text;
}

static char *scaled(double value)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T" };
	size_t i = 0;

	for (; value >= 999.5 && i + 1 < ARRAY_SIZE(prefixes); i++)
		value /= 1000;
	return format_text("%.3g%s", value, prefixes[i]);
}

/* Row 0 is the heading. */
static char *cell(const json_t *rows, size_t row, const char *key)
{
	const json_t *value;

	if (!row)
		return heading(key);
	value = json_object_get(json_array_get(rows, row - 1), key);
	if (json_is_string(value))
		return format_text("%s", json_string_value(value));
	if (json_is_boolean(value))
		return format_text("%s", json_is_true(value) ? "yes" : "no");
	if (!json_is_integer(value))
		return format_text("-");
	if (strstr(key, RATE_SUFFIX))
		return scaled(json_number_value(value));
	/* Findings and the verbs tools show QP numbers in hex. */
	if (strstr(key, "qpn") || !strcmp(key, "cq"))
		return format_text("0x%06llx", json_integer_value(value));
	return format_text("%lld", json_integer_value(value));
}

void table_print(const json_t *rows, const char *const *keys)
{
	int widths[TABLE_MAX_COLUMNS] = { 0 };

	for (size_t row = 0; row <= json_array_size(rows); row++) {
		for (size_t column = 0; keys[column] && keys[column + 1]; column++) {
			char *text = cell(rows, row, keys[column]);

			if ((int)strlen(text) > widths[column])
				widths[column] = strlen(text);
			free(text);
		}
	}
	for (size_t row = 0; row <= json_array_size(rows); row++) {
		for (size_t column = 0; keys[column]; column++) {
			char *text = cell(rows, row, keys[column]);

			printf("  %-*s", widths[column], text);
			free(text);
		}
		putchar('\n');
	}
}
