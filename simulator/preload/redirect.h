// SPDX-License-Identifier: MIT
/* Decides which paths are the simulator's, and turns them into paths in the host's tree. */
#pragma once

#include <stdbool.h>

/* Small, because wrappers also run on the small stacks of signal handlers. */
enum {
	REDIRECT_MAX = 512
};

struct redirect {
	char path[REDIRECT_MAX];
};

/*
 * Returns the path to give to libc with directory_fd: the same one, or an absolute one in the
 * buffer. If the simulator cannot start, its paths become ones that do not exist. Keeps errno.
 */
const char *redirect_at(struct redirect *buffer, int directory_fd, const char *path);

/* The same for one expression, with a buffer that lasts to the end of the enclosing block. */
#define REDIRECT_AT(directory_fd, path) redirect_at(&(struct redirect){ "" }, directory_fd, path)
#define REDIRECT(path) REDIRECT_AT(AT_FDCWD, path)

/* Whether what redirect_at() returned, or left alone, may name a file in the tree. */
bool may_be_in_tree(const char *path);

/* Turns a path in the tree back into the one that the program knows, in place. */
void hide_tree(char *path);
