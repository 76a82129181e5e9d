// SPDX-License-Identifier: MIT
/*
 * Decides which paths are the simulator's, and turns them into paths in the host's tree. A *parent*
 * is a directory of the machine that has, or leads to, entries of the simulator's.
 */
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
 * buffer. follow says whether the call follows a link at the end. If the simulator cannot start,
 * its paths become ones that do not exist. All of these functions keep errno.
 */
const char *redirect_at(struct redirect *buffer, int directory_fd, const char *path, bool follow);

/* The same for one expression, with a buffer that lasts to the end of the enclosing block. */
#define REDIRECT_IF(follow, directory_fd, path) \
	redirect_at(&(struct redirect){ "" }, directory_fd, path, follow)
#define REDIRECT_AT(directory_fd, path) REDIRECT_IF(true, directory_fd, path)
#define REDIRECT(path) REDIRECT_IF(true, AT_FDCWD, path)
#define REDIRECT_LINK(path) REDIRECT_IF(false, AT_FDCWD, path)

/* Whether what redirect_at() returned, or left alone, may name a file in the tree. */
bool may_be_in_tree(const char *path);

/* Whether it does, or with an empty path fd. Gives the file's name as the program knows it. */
bool locate_in_tree(struct redirect *name, int fd, const char *path, bool follow);

/* Turns a path in the tree back into the one that the program knows, in place. */
void hide_tree(char *path);

/* What Linux calls the file behind fd, or with AT_FDCWD the working directory. */
bool name_of_descriptor(struct redirect *name, int fd);

/* Whether such a path may name a parent; an empty one stands for a descriptor. No system call. */
bool may_be_parent(const char *path);

/* The name of the parent that fd has open, or NULL. */
const char *parent_behind(int fd);

/* Whether that name in the parent is the simulator's, and so hides a file of the machine's. */
bool is_our_entry(const char *parent, const char *name);

/* Whether a walk down from the path may meet the simulator's files. */
bool may_lead_to_ours(const char *path);
