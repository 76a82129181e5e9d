// SPDX-License-Identifier: MIT
/* Walks directories for fts and ftw, where they may meet the simulator's files. */
#include "simulator/preload/listing/hierarchy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	OUR_OPTION = 1 << 30 /* which libc refuses */
};

/* An entry's name runs on past its end, and its path follows that. */
struct node {
	struct stat status;
	FTSENT entry;
};

bool hierarchy_is_ours(const FTS *walk)
{
	return walk && (walk->fts_options & OUR_OPTION);
}

static FTSENT *new_entry(FTSENT *parent, const char *name)
{
	const size_t length = strlen(name);
	const bool is_below = parent && parent->fts_level >= FTS_ROOTLEVEL;
	size_t before = is_below ? parent->fts_pathlen : 0;
	struct node *node;
	char *path;

	if (before + length >= USHRT_MAX) {
		errno = ENAMETOOLONG;
		return NULL;
	}
	node = calloc(1, sizeof(*node) + 2 * length + before + sizeof("/"));
	if (!node)
		return NULL;
	path = stpcpy((char *)node + offsetof(struct node, entry.fts_name), name) + 1;
	if (is_below) {
		memcpy(path, parent->fts_path, before);
		if (path[before - 1] != '/')
			path[before++] = '/';
	}
	memcpy(path + before, name, length + 1);
	node->entry.fts_parent = parent;
	node->entry.fts_level = parent ? parent->fts_level + 1 : FTS_ROOTPARENTLEVEL;
	node->entry.fts_path = node->entry.fts_accpath = path;
	node->entry.fts_pathlen = before + length;
	node->entry.fts_namelen = length;
	node->entry.fts_instr = FTS_NOINSTR;
	node->entry.fts_statp = &node->status;
	return &node->entry;
}

static void free_entry(FTSENT *entry)
{
	free((char *)entry - offsetof(struct node, entry));
}

static void free_list(FTSENT *list)
{
	for (FTSENT *next; list; list = next) {
		next = list->fts_link;
		free_entry(list);
	}
}

static bool is_dot(const char *name)
{
	return !strcmp(name, ".") || !strcmp(name, "..");
}

static unsigned short kind_of_directory(FTSENT *entry)
{
	entry->fts_dev = entry->fts_statp->st_dev;
	entry->fts_ino = entry->fts_statp->st_ino;
	entry->fts_nlink = entry->fts_statp->st_nlink;
	if (entry->fts_level > FTS_ROOTLEVEL && is_dot(entry->fts_name))
		return FTS_DOT;
	for (FTSENT *above = entry->fts_parent; above->fts_level >= FTS_ROOTLEVEL;
	     above = above->fts_parent) {
		if (above->fts_dev == entry->fts_dev && above->fts_ino == entry->fts_ino) {
			entry->fts_cycle = above;
			return FTS_DC;
		}
	}
	return FTS_D;
}

static void examine(const FTS *walk, FTSENT *entry, bool follow)
{
	struct stat *status = entry->fts_statp;

	follow |= !!(walk->fts_options & FTS_LOGICAL);
	if (!fstatat(walk->fts_rfd, entry->fts_path, status, follow ? 0 : AT_SYMLINK_NOFOLLOW)) {
		entry->fts_info = S_ISDIR(status->st_mode)   ? kind_of_directory(entry)
				  : S_ISLNK(status->st_mode) ? FTS_SL
				  : S_ISREG(status->st_mode) ? FTS_F
							     : FTS_DEFAULT;
		return;
	}
	entry->fts_errno = errno;
	entry->fts_info = FTS_NS;
	if (follow && !fstatat(walk->fts_rfd, entry->fts_path, status, AT_SYMLINK_NOFOLLOW)) {
		entry->fts_errno = 0;
		entry->fts_info = FTS_SLNONE;
	}
}

static int compare_entries(const void *one, const void *other, void *walk)
{
	return ((FTS *)walk)->fts_compar(one, other);
}

/* Like libc, it leaves the order alone if there is no memory to sort in. */
static FTSENT *sorted(FTS *walk, FTSENT *list)
{
	size_t count = 0;
	FTSENT **array;

	for (const FTSENT *entry = list; entry; entry = entry->fts_link)
		count++;
	array = walk->fts_compar && count > 1 ? calloc(count, sizeof(FTSENT *)) : NULL;
	if (!array)
		return list;
	for (size_t i = 0; list; list = list->fts_link)
		array[i++] = list;
	qsort_r(array, count, sizeof(FTSENT *), compare_entries, walk);
	while (count--) {
		array[count]->fts_link = list;
		list = array[count];
	}
	free(array);
	return list;
}

static bool needs_status(const FTS *walk, unsigned char type)
{
	return !(walk->fts_options & FTS_NOSTAT) || !(walk->fts_options & FTS_PHYSICAL) ||
	       type == DT_DIR || type == DT_UNKNOWN;
}

/* Makes fts_child the entries of the current directory. Returns 0 or an errno. */
static int read_children(FTS *walk)
{
	const int fd =
		openat(walk->fts_rfd, walk->fts_cur->fts_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	FTSENT *list = NULL, **end = &list;
	const struct dirent *found;
	int error = directory ? 0 : errno;

	while (directory && (found = readdir(directory))) {
		if (is_dot(found->d_name) && !(walk->fts_options & FTS_SEEDOT))
			continue;
		*end = new_entry(walk->fts_cur, found->d_name);
		if (!*end) {
			error = errno;
			break;
		}
		(*end)->fts_info = FTS_NSOK;
		if (needs_status(walk, found->d_type))
			examine(walk, *end, false);
		end = &(*end)->fts_link;
	}
	if (directory)
		closedir(directory);
	else if (fd >= 0)
		close(fd);
	free_list(walk->fts_child);
	walk->fts_child = error ? NULL : sorted(walk, list);
	if (error)
		free_list(list);
	return error;
}

/* The current entry is at first the roots' parent, whose children they are. */
FTS *hierarchy_open(int base_fd, char *const *paths, int options, hierarchy_order order)
{
	FTS *walk = calloc(1, sizeof(*walk));
	FTSENT **end;

	if (!walk)
		return NULL;
	walk->fts_rfd = base_fd;
	walk->fts_options = options | FTS_NOCHDIR | OUR_OPTION;
	walk->fts_compar = (__typeof__(walk->fts_compar))order;
	walk->fts_cur = new_entry(NULL, "");
	if (!walk->fts_cur) {
		free(walk);
		return NULL;
	}
	walk->fts_cur->fts_info = FTS_INIT;
	for (end = &walk->fts_child; *paths; paths++, end = &(*end)->fts_link) {
		errno = ENOENT;
		*end = **paths ? new_entry(walk->fts_cur, *paths) : NULL;
		if (!*end) {
			hierarchy_close(walk);
			return NULL;
		}
		examine(walk, *end, options & FTS_COMFOLLOW);
	}
	walk->fts_child = sorted(walk, walk->fts_child);
	return walk;
}

/* Once it is visited, a root has only its last name, as in libc. */
static void visit_root(FTS *walk, FTSENT *root)
{
	const char *slash = strrchr(root->fts_path, '/');

	walk->fts_dev = root->fts_dev;
	if (slash && strcmp(root->fts_path, "/") != 0) {
		root->fts_namelen = strlen(slash + 1);
		memcpy(root->fts_name, slash + 1, root->fts_namelen + 1);
	}
}

/* Goes on to the first of these that the program wants, or else back to their parent. */
static FTSENT *advance(FTS *walk, FTSENT *parent, FTSENT *list)
{
	while (list && list->fts_instr == FTS_SKIP) {
		FTSENT *skipped = list;

		list = list->fts_link;
		free_entry(skipped);
	}
	walk->fts_cur = list ?: parent;
	if (!list) {
		parent->fts_info = FTS_DP;
		errno = 0;
		return parent->fts_level < FTS_ROOTLEVEL ? NULL : parent;
	}
	if (list->fts_instr == FTS_FOLLOW)
		examine(walk, list, true);
	list->fts_instr = FTS_NOINSTR;
	if (list->fts_level == FTS_ROOTLEVEL)
		visit_root(walk, list);
	return list;
}

static FTSENT *descend(FTS *walk, bool skip)
{
	FTSENT *directory = walk->fts_cur, *children;

	if (skip) {
		free_list(walk->fts_child);
		walk->fts_child = NULL;
	} else if (!walk->fts_child && directory->fts_info == FTS_D) {
		directory->fts_errno = read_children(walk);
		if (directory->fts_errno) {
			directory->fts_info = FTS_DNR;
			return directory;
		}
	}
	children = walk->fts_child;
	walk->fts_child = NULL;
	return advance(walk, directory, children);
}

FTSENT *hierarchy_read(FTS *walk)
{
	FTSENT *entry = walk->fts_cur, *parent = entry->fts_parent, *next = entry->fts_link;
	const unsigned short instruction = entry->fts_instr;
	const bool is_link = entry->fts_info == FTS_SL || entry->fts_info == FTS_SLNONE;

	if (!parent)
		return descend(walk, false);
	entry->fts_instr = FTS_NOINSTR;
	if (instruction == FTS_AGAIN || (instruction == FTS_FOLLOW && is_link)) {
		examine(walk, entry, instruction == FTS_FOLLOW);
		if (entry->fts_level == FTS_ROOTLEVEL)
			visit_root(walk, entry);
		return entry;
	}
	if (entry->fts_info == FTS_D)
		return descend(walk, instruction == FTS_SKIP || ((walk->fts_options & FTS_XDEV) &&
								 entry->fts_dev != walk->fts_dev));
	free_entry(entry);
	return advance(walk, parent, next);
}

FTSENT *hierarchy_children(FTS *walk)
{
	const unsigned short kind = walk->fts_cur->fts_info;

	errno = kind == FTS_D ? read_children(walk) : 0;
	return kind == FTS_D || kind == FTS_INIT ? walk->fts_child : NULL;
}

void hierarchy_close(FTS *walk)
{
	free_list(walk->fts_child);
	for (FTSENT *entry = walk->fts_cur, *parent; entry; entry = parent) {
		parent = entry->fts_parent;
		free_list(entry);
	}
	free(walk);
}
