// SPDX-License-Identifier: MIT
/*
 * Wrappers that only look paths up. Calls inside libc pass no wrapper, so each entry point needs
 * its own: scandir() does not reach opendir(), nor realpath() readlink().
 */
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "simulator/preload/next.h"
#include "simulator/preload/redirect.h"

typedef int (*entry_filter)(const struct dirent *);
typedef int (*entry_order)(const struct dirent **, const struct dirent **);

/* What _FORTIFY_SOURCE makes of these calls. */
ssize_t __readlink_chk(const char *path, char *target, size_t length, size_t size);
ssize_t __readlinkat_chk(int fd, const char *path, char *target, size_t length, size_t size);
char *__realpath_chk(const char *path, char *resolved, size_t size);

EXPORT int access(const char *path, int mode)
{
	return NEXT(access)(REDIRECT(path), mode);
}

EXPORT int euidaccess(const char *path, int mode)
{
	return NEXT(euidaccess)(REDIRECT(path), mode);
}
EXPORT_ALIAS(eaccess, euidaccess);

EXPORT int faccessat(int fd, const char *path, int mode, int flags)
{
	return NEXT(faccessat)(fd, REDIRECT_AT(fd, path), mode, flags);
}

EXPORT int chdir(const char *path)
{
	return NEXT(chdir)(REDIRECT(path));
}

EXPORT DIR *opendir(const char *path)
{
	return NEXT(opendir)(REDIRECT(path));
}

EXPORT int scandir(const char *path, struct dirent ***entries, entry_filter filter,
		   entry_order order)
{
	return NEXT(scandir)(REDIRECT(path), entries, filter, order);
}
EXPORT_ALIAS(scandir64, scandir);

EXPORT int scandirat(int fd, const char *path, struct dirent ***entries, entry_filter filter,
		     entry_order order)
{
	return NEXT(scandirat)(fd, REDIRECT_AT(fd, path), entries, filter, order);
}
EXPORT_ALIAS(scandirat64, scandirat);

EXPORT int glob(const char *pattern, int flags, int (*failed)(const char *, int), glob_t *found)
{
	const char *actual = REDIRECT(pattern);
	const int result = NEXT(glob)(actual, flags, failed, found);

	for (size_t i = 0; !result && actual != pattern && i < found->gl_pathc; i++)
		hide_tree(found->gl_pathv[(flags & GLOB_DOOFFS ? found->gl_offs : 0) + i]);
	return result;
}
EXPORT_ALIAS(glob64, glob);

EXPORT ssize_t readlink(const char *path, char *target, size_t length)
{
	return NEXT(readlink)(REDIRECT(path), target, length);
}

EXPORT ssize_t readlinkat(int fd, const char *path, char *target, size_t length)
{
	return NEXT(readlinkat)(fd, REDIRECT_AT(fd, path), target, length);
}

EXPORT ssize_t __readlink_chk(const char *path, char *target, size_t length, size_t size)
{
	return NEXT(__readlink_chk)(REDIRECT(path), target, length, size);
}

EXPORT ssize_t __readlinkat_chk(int fd, const char *path, char *target, size_t length, size_t size)
{
	return NEXT(__readlinkat_chk)(fd, REDIRECT_AT(fd, path), target, length, size);
}

static char *as_program_knows_it(char *path)
{
	hide_tree(path);
	return path;
}

EXPORT char *canonicalize_file_name(const char *path)
{
	return as_program_knows_it(NEXT(canonicalize_file_name)(REDIRECT(path)));
}

EXPORT char *realpath(const char *path, char *resolved)
{
	/* Before glibc 2.36 dlsym() finds the oldest realpath(), which does not allocate. */
	if (!resolved)
		return as_program_knows_it(NEXT(canonicalize_file_name)(REDIRECT(path)));
	return as_program_knows_it(NEXT(realpath)(REDIRECT(path), resolved));
}

EXPORT char *__realpath_chk(const char *path, char *resolved, size_t size)
{
	return as_program_knows_it(NEXT(__realpath_chk)(REDIRECT(path), resolved, size));
}

/* `ls -l` asks for these, and complains of a file that is missing. */
EXPORT ssize_t getxattr(const char *path, const char *name, void *value, size_t size)
{
	return NEXT(getxattr)(REDIRECT(path), name, value, size);
}

EXPORT ssize_t lgetxattr(const char *path, const char *name, void *value, size_t size)
{
	return NEXT(lgetxattr)(REDIRECT(path), name, value, size);
}

EXPORT ssize_t listxattr(const char *path, char *names, size_t size)
{
	return NEXT(listxattr)(REDIRECT(path), names, size);
}

EXPORT ssize_t llistxattr(const char *path, char *names, size_t size)
{
	return NEXT(llistxattr)(REDIRECT(path), names, size);
}
