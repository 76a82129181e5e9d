// SPDX-License-Identifier: MIT
/* Splits a file into lines. */
#include "simulator/memory/mappings/lines.h"

#include <string.h>
#include <sys/param.h>

#include "simulator/runtime/system.h"

void lines_rewind(struct lines *lines)
{
	lines->position = lines->begin = lines->end = 0;
	lines->error = 0;
}

static bool refill(struct lines *lines, int fd)
{
	const long count =
		syscall(SYS_pread64, fd, lines->text, sizeof(lines->text), lines->position);

	if (count < 0)
		lines->error = -errno;
	if (count <= 0)
		return false;
	lines->position += count;
	lines->begin = 0;
	lines->end = count;
	return true;
}

bool lines_next(struct lines *lines, int fd)
{
	const char *newline = NULL;
	size_t length = 0;

	while (!newline) {
		const char *start;
		size_t count, kept;

		if (lines->begin == lines->end && !refill(lines, fd))
			return false;
		start = lines->text + lines->begin;
		newline = memchr(start, '\n', lines->end - lines->begin);
		count = newline ? (size_t)(newline - start) : lines->end - lines->begin;
		kept = MIN(count, sizeof(lines->line) - 1 - length);
		memcpy(lines->line + length, start, kept);
		length += kept;
		lines->begin += count + !!newline;
	}
	lines->line[length] = '\0';
	return true;
}
