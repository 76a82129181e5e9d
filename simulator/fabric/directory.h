// SPDX-License-Identifier: MIT
/*
 * The directories of fabrics, named softhca-UID-NAME. A user has other numbers in other user
 * namespaces, so it is the owner that makes a directory this user's, and UID is only its maker's
 * view. All of this is for jobs of descriptors_run_apart().
 */
#pragma once

#include <dirent.h>
#include <limits.h>
#include <linux/stat.h>
#include <stdbool.h>

#include "simulator/fabric/fabric.h"

struct fabric_path {
	char text[sizeof(FABRIC_ROOT "/") + NAME_MAX];
};

/* Returns 0 to go on to the next directory. */
typedef int directory_action(const struct fabric_path *path, void *argument);

/*
 * Runs the action on the directories of fabrics of that name, whoever owns them, and returns its
 * first result that is not 0. NULL stands for all names, and for drafts.
 */
int directories_search(const char *name, directory_action *action, void *argument);

/* Returns a descriptor, -EPERM if it is another user's, -EACCES if others could enter, or -errno.
 */
int directory_open(const struct fabric_path *path);

/* Makes an empty draft, a directory in which nobody looks for a fabric. Returns 0 or -errno. */
int directory_make_draft(struct fabric_path *draft);
bool directory_is_draft(const struct fabric_path *path);

/* Gives the draft a fabric's name. Returns 0, -EEXIST if this user has such a one, or -errno. */
int directory_publish(const struct fabric_path *draft, const char *name, struct fabric_path *path);

/*
 * Empties the directory that fd has open, and removes the one at path if that is empty. A fabric's
 * never is, so a caller that is late cannot harm a successor. Returns 0 or -errno.
 */
int directory_remove(int fd, const struct fabric_path *path);

/* These return a descriptor or 0, or -errno. */
int file_open_at(int directory, const char *name, int flags);
int file_status(int fd, struct statx *status);

/* Starts as { .fd = directory }. */
struct listing {
	int fd;
	long length, next;
	alignas(struct dirent64) char entries[2048];
};

/* The next name other than "." and "..", or NULL at the end. */
const char *listing_next(struct listing *listing);
