// SPDX-License-Identifier: MIT
/*
 * Wrappers that only look paths up. Calls inside libc pass no wrapper, so each entry point needs
 * its own: realpath() does not reach readlink(), nor eaccess() access().
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "simulator/kernel/sysfs/sysfs.h"
#include "simulator/preload/next.h"
#include "simulator/preload/redirect.h"

/* What _FORTIFY_SOURCE makes of these calls. */
ssize_t __readlink_chk(const char *path, char *target, size_t length, size_t size);
ssize_t __readlinkat_chk(int fd, const char *path, char *target, size_t length, size_t size);
char *__realpath_chk(const char *path, char *resolved, size_t size);
char *__getcwd_chk(char *buffer, size_t length, size_t size);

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
	return NEXT(faccessat)(fd, REDIRECT_IF(!(flags & AT_SYMLINK_NOFOLLOW), fd, path), mode,
			       flags);
}

EXPORT int chdir(const char *path)
{
	return NEXT(chdir)(REDIRECT(path));
}

EXPORT int posix_spawn_file_actions_addchdir_np(posix_spawn_file_actions_t *actions,
						const char *path)
{
	/* A relative path starts wherever the earlier actions lead. */
	return NEXT(posix_spawn_file_actions_addchdir_np)(actions,
							  path[0] == '/' ? REDIRECT(path) : path);
}

/* The name that the program knows is the shorter, and may fit where the tree's has not. */
static __attribute__((noinline)) char *retry_directory(char *buffer, size_t length)
{
	struct redirect name;

	if (errno != ERANGE || !locate_in_tree(&name, AT_FDCWD, "", true) ||
	    strlen(name.path) >= length)
		return NULL;
	buffer = buffer ?: malloc(length);
	return buffer ? memcpy(buffer, name.path, strlen(name.path) + 1) : NULL;
}

static char *as_program_knows_it(char *path)
{
	hide_tree(path);
	return path;
}

EXPORT char *getcwd(char *buffer, size_t length)
{
	return as_program_knows_it(NEXT(getcwd)(buffer, length)) ?: retry_directory(buffer, length);
}

EXPORT char *__getcwd_chk(char *buffer, size_t length, size_t size)
{
	return length > size ? NEXT(__getcwd_chk)(buffer, length, size) : getcwd(buffer, length);
}

/* The links in /proc to descriptors and working directories would show the tree. */
static ssize_t link_read(ssize_t length, char *target)
{
	struct redirect name;

	if (length <= 0 || length >= (ssize_t)sizeof(name.path) || target[0] != '/' ||
	    !may_be_in_tree(""))
		return length;
	*(char *)mempcpy(name.path, target, length) = '\0';
	hide_tree(name.path);
	sysfs_name_of_copy(name.path);
	length = strlen(name.path);
	memcpy(target, name.path, length);
	return length;
}

EXPORT ssize_t readlink(const char *path, char *target, size_t length)
{
	return link_read(NEXT(readlink)(REDIRECT_LINK(path), target, length), target);
}

EXPORT ssize_t readlinkat(int fd, const char *path, char *target, size_t length)
{
	return link_read(NEXT(readlinkat)(fd, REDIRECT_IF(false, fd, path), target, length),
			 target);
}

EXPORT ssize_t __readlink_chk(const char *path, char *target, size_t length, size_t size)
{
	return link_read(NEXT(__readlink_chk)(REDIRECT_LINK(path), target, length, size), target);
}

EXPORT ssize_t __readlinkat_chk(int fd, const char *path, char *target, size_t length, size_t size)
{
	return link_read(
		NEXT(__readlinkat_chk)(fd, REDIRECT_IF(false, fd, path), target, length, size),
		target);
}

EXPORT char *get_current_dir_name(void)
{
	return as_program_knows_it(NEXT(get_current_dir_name)());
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
	return NEXT(lgetxattr)(REDIRECT_LINK(path), name, value, size);
}

EXPORT ssize_t listxattr(const char *path, char *names, size_t size)
{
	return NEXT(listxattr)(REDIRECT(path), names, size);
}

EXPORT ssize_t llistxattr(const char *path, char *names, size_t size)
{
	return NEXT(llistxattr)(REDIRECT_LINK(path), names, size);
}

EXPORT long pathconf(const char *path, int name)
{
	return NEXT(pathconf)(REDIRECT(path), name);
}

/*
 * The mount point on whose file system a file of the tree seems to be, or NULL for another file.
 * libudev refuses a device that is not on sysfs.
 */
static const char *mount_point(int fd, const char *path)
{
	struct redirect name;

	return locate_in_tree(&name, fd, path, true) ? sysfs_mount_point(name.path) : NULL;
}

/* Where the machine has no such mount, the tree's own answer stands. */
EXPORT int statfs(const char *path, struct statfs *status)
{
	const char *actual = REDIRECT(path);
	const int result = NEXT(statfs)(actual, status);
	const char *mount = result ? NULL : mount_point(AT_FDCWD, actual);

	if (mount)
		NEXT(statfs)(mount, status);
	return result;
}
EXPORT_ALIAS(statfs64, statfs);

EXPORT int fstatfs(int fd, struct statfs *status)
{
	const int result = NEXT(fstatfs)(fd, status);
	const char *mount = result || status->f_type != TMPFS_MAGIC ? NULL : mount_point(fd, "");

	if (mount)
		NEXT(statfs)(mount, status);
	return result;
}
EXPORT_ALIAS(fstatfs64, fstatfs);

EXPORT int statvfs(const char *path, struct statvfs *status)
{
	const char *actual = REDIRECT(path);
	const int result = NEXT(statvfs)(actual, status);
	const char *mount = result ? NULL : mount_point(AT_FDCWD, actual);

	if (mount)
		NEXT(statvfs)(mount, status);
	return result;
}
EXPORT_ALIAS(statvfs64, statvfs);

EXPORT int fstatvfs(int fd, struct statvfs *status)
{
	const int result = NEXT(fstatvfs)(fd, status);
	const char *mount = result ? NULL : mount_point(fd, "");

	if (mount)
		NEXT(statvfs)(mount, status);
	return result;
}
EXPORT_ALIAS(fstatvfs64, fstatvfs);
