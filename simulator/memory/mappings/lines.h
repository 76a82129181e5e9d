// SPDX-License-Identifier: MIT
/* Reads a file of /proc line by line, from its start, without allocating. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lines {
	uint64_t position;
	int error;		 /* a negative errno, once a read has failed */
	unsigned int begin, end; /* of what is unread in text */
	char text[2048];
	char line[200]; /* the latest, cut to fit */
};

void lines_rewind(struct lines *lines);

/* Gives false at the end of the file, and on an error. */
bool lines_next(struct lines *lines, int fd);
