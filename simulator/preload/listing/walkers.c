// SPDX-License-Identifier: MIT
/* Wrappers of fts and ftw. A walk that cannot meet the simulator's files is left to libc. */
#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "simulator/preload/listing/hierarchy.h"
#include "simulator/preload/next.h"
#include "simulator/preload/redirect.h"

enum {
	NFTW_FLAGS = FTW_PHYS | FTW_MOUNT | FTW_CHDIR | FTW_DEPTH | FTW_ACTIONRETVAL,
	UNREPORTED = -1,
};

EXPORT FTS *fts_open(char *const *paths, int options, hierarchy_order order)
{
	for (char *const *path = paths; *path && !(options & ~FTS_OPTIONMASK); path++) {
		if (may_lead_to_ours(*path))
			return hierarchy_open(AT_FDCWD, paths, options, order);
	}
	return NEXT(fts_open)(paths, options, order);
}
EXPORT_ALIAS(fts64_open, fts_open);

/* fts_set() only marks an entry, and needs no wrapper. */
EXPORT FTSENT *fts_read(FTS *walk)
{
	return hierarchy_is_ours(walk) ? hierarchy_read(walk) : NEXT(fts_read)(walk);
}
EXPORT_ALIAS(fts64_read, fts_read);

EXPORT FTSENT *fts_children(FTS *walk, int options)
{
	if (!hierarchy_is_ours(walk))
		return NEXT(fts_children)(walk, options);
	if (!options || options == FTS_NAMEONLY)
		return hierarchy_children(walk);
	errno = EINVAL;
	return NULL;
}
EXPORT_ALIAS(fts64_children, fts_children);

EXPORT int fts_close(FTS *walk)
{
	if (!hierarchy_is_ours(walk))
		return NEXT(fts_close)(walk);
	hierarchy_close(walk);
	return 0;
}
EXPORT_ALIAS(fts64_close, fts_close);

struct visit {
	__ftw_func_t plain; /* one of these two */
	__nftw_func_t with_place;
	int flags;
	FTS *walk;
	void *seen; /* the directories, which links must not lead to again; for tsearch() */
};

static int compare_files(const void *one, const void *other)
{
	const struct stat *a = one, *b = other;

	if (a->st_dev != b->st_dev)
		return a->st_dev < b->st_dev ? -1 : 1;
	return (a->st_ino > b->st_ino) - (a->st_ino < b->st_ino);
}

static bool is_new_directory(struct visit *visit, const struct stat *status)
{
	struct stat *copy;

	if (tfind(status, &visit->seen, compare_files))
		return false;
	copy = malloc(sizeof(*copy));
	if (copy && !tsearch(memcpy(copy, status, sizeof(*copy)), &visit->seen, compare_files))
		free(copy);
	return true;
}

/* A directory that is not entered comes up once more, with this mark. */
static void leave_out(FTSENT *directory)
{
	directory->fts_instr = FTS_SKIP;
	directory->fts_number = true;
}

static int type_of_directory(struct visit *visit, FTSENT *entry)
{
	if (!(visit->flags & FTW_PHYS) && !is_new_directory(visit, entry->fts_statp)) {
		leave_out(entry);
		return UNREPORTED;
	}
	if (!hierarchy_children(visit->walk) && errno) {
		leave_out(entry);
		return FTW_DNR;
	}
	return visit->flags & FTW_DEPTH ? UNREPORTED : FTW_D;
}

static int type_of(struct visit *visit, FTSENT *entry)
{
	if ((visit->flags & FTW_MOUNT) && entry->fts_info != FTS_NS && entry->fts_level &&
	    entry->fts_statp->st_dev != visit->walk->fts_dev) {
		leave_out(entry);
		return UNREPORTED;
	}
	switch (entry->fts_info) {
	case FTS_D:
		return type_of_directory(visit, entry);
	case FTS_DP:
		return (visit->flags & FTW_DEPTH) && !entry->fts_number ? FTW_DP : UNREPORTED;
	case FTS_DC:
		return UNREPORTED;
	case FTS_DNR:
		return FTW_DNR;
	case FTS_NS:
		return FTW_NS;
	case FTS_SL:
		return FTW_SL;
	case FTS_SLNONE:
		return visit->plain ? FTW_NS : FTW_SLN;
	default:
		return FTW_F;
	}
}

/* To the directory that holds the entry, or as in libc after its contents to the entry itself. */
static int change_directory(const struct visit *visit, const FTSENT *entry, size_t length)
{
	char *path = strndup(entry->fts_path, length);
	const int result = !path || fchdir(visit->walk->fts_rfd) || (length && chdir(path));

	free(path);
	return result;
}

/* Returns what ends the walk, or 0. */
static int report(struct visit *visit, FTSENT *entry, int type)
{
	const char *slash = strrchr(entry->fts_path, '/');
	struct FTW place = { slash ? slash + 1 - entry->fts_path : 0, entry->fts_level };
	int result;

	if (visit->plain)
		return visit->plain(entry->fts_path, entry->fts_statp, type);
	if ((visit->flags & FTW_CHDIR) &&
	    change_directory(visit, entry, type == FTW_DP ? entry->fts_pathlen : place.base))
		return -1;
	result = visit->with_place(entry->fts_path, entry->fts_statp, type, &place);
	if (!(visit->flags & FTW_ACTIONRETVAL) ||
	    (result != FTW_SKIP_SUBTREE && result != FTW_SKIP_SIBLINGS))
		return result;
	leave_out(entry);
	while (result == FTW_SKIP_SIBLINGS && (entry = entry->fts_link))
		leave_out(entry);
	return 0;
}

static int visit_entries(struct visit *visit)
{
	int result = 0;

	for (FTSENT *entry; !result && (entry = hierarchy_read(visit->walk));) {
		const int type = type_of(visit, entry);

		if (entry->fts_info == FTS_NS && !entry->fts_level)
			return libc_result(-entry->fts_errno);
		if (type != UNREPORTED)
			result = report(visit, entry, type);
	}
	return result;
}

static int visit_all(struct visit *visit, const char *path)
{
	const int base_fd =
		visit->flags & FTW_CHDIR ? open(".", O_PATH | O_DIRECTORY | O_CLOEXEC) : AT_FDCWD;
	char *root = base_fd == -1 ? NULL : strdup(path);
	int result = -1, error;

	for (size_t length = strlen(path); root && length > 1 && root[length - 1] == '/';)
		root[--length] = '\0';
	if (root)
		visit->walk =
			hierarchy_open(base_fd, (char *[]){ root, NULL },
				       visit->flags & FTW_PHYS ? FTS_PHYSICAL : FTS_LOGICAL, NULL);
	if (visit->walk)
		result = visit_entries(visit);
	error = errno;
	if (visit->walk)
		hierarchy_close(visit->walk);
	tdestroy(visit->seen, free);
	free(root);
	if (base_fd >= 0) {
		result = fchdir(base_fd) ? -1 : result;
		close(base_fd);
	}
	errno = error;
	return result;
}

EXPORT int ftw(const char *path, __ftw_func_t function, int descriptors)
{
	if (may_lead_to_ours(path))
		return visit_all(&(struct visit){ .plain = function }, path);
	return NEXT(ftw)(path, function, descriptors);
}
EXPORT_ALIAS(ftw64, ftw);

EXPORT int nftw(const char *path, __nftw_func_t function, int descriptors, int flags)
{
	if (!(flags & ~NFTW_FLAGS) && may_lead_to_ours(path))
		return visit_all(&(struct visit){ .with_place = function, .flags = flags }, path);
	return NEXT_IN_VERSION(nftw, "GLIBC_2.3.3")(path, function, descriptors, flags);
}
EXPORT_ALIAS(nftw64, nftw);
