// SPDX-License-Identifier: MIT
/*
 * A walk over the description of the tree. The same description serves two purposes: a building
 * walk makes every entry, and a reading walk produces the contents of one attribute.
 */
#pragma once

#include "simulator/fabric/fabric.h"

enum {
	WALK_PATH_MAX = 160,
	ATTRIBUTE_MAX = 4096
};

/* Every attribute is a hard link to this file, which saves an inode each. */
#define BLANK_FILE "blank"

struct walk {
	const struct fabric_host *host;
	char directory[WALK_PATH_MAX]; /* the current one, from the root */
	int error;		       /* the first */

	int root_fd; /* building */
	int directory_fd;
	bool backwards; /* make the last adapter first */

	const char *wanted; /* reading: the attribute's path from the root; NULL when building */
	int output_fd;
	bool found;
};

/* Describes the whole tree with the calls below. */
void walk_tree(struct walk *walk);

/* Changes directory. Returns false if nothing in it, or below it, matters to this walk. */
bool walk_enter(struct walk *walk, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Whether this walk reads that attribute of the current directory. */
bool walk_wants(const struct walk *walk, const char *name);

/* An attribute of one line. */
void walk_attribute(struct walk *walk, const char *name, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* An attribute of any bytes. */
void walk_bytes(struct walk *walk, const char *name, const void *bytes, size_t length);

/* An attribute that exists but has no value, as an empty table entry in Linux. */
void walk_unreadable(struct walk *walk, const char *name);

/* A link to a path below sys/. */
void walk_link(struct walk *walk, const char *name, const char *target);

/* A file that stands for a character device. */
void walk_device(struct walk *walk, const char *name);
