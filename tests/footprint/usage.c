// SPDX-License-Identifier: MIT
/* Reads /proc/self. */
#include "tests/footprint/usage.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/endpoint.h"

long status_kib(const char *key)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];
	long value = -1;

	REQUIRE(status);
	while (fgets(line, sizeof(line), status)) {
		if (!strncmp(line, key, strlen(key)))
			value = strtol(line + strlen(key), NULL, 10);
	}
	REQUIRE(!fclose(status) && value >= 0);
	return value;
}

long count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	long count = 0;

	REQUIRE(maps);
	for (int next; (next = getc(maps)) != EOF;)
		count += next == '\n';
	REQUIRE(!fclose(maps));
	return count;
}

long count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	long count = 0;

	REQUIRE(directory);
	for (const struct dirent *entry; (entry = readdir(directory));)
		count += entry->d_name[0] != '.';
	REQUIRE(!closedir(directory));
	return count;
}
