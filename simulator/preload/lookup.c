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

/* A result that fills the program's buffer may be cut short, so the link is read once more. */
static __attribute__((noinline)) ssize_t hide_target(ssize_t length, int fd, const char *path,
						     char *target, size_t room)
{
	const int saved_errno = errno;
	struct redirect name;
	const ssize_t whole = (size_t)length < room
				      ? length
				      : NEXT(readlinkat)(fd, path, name.path, sizeof(name.path));

	errno = saved_errno;
	if (whole <= 0 || whole >= (ssize_t)sizeof(name.path))
		return length;
	if ((size_t)length < room)
		memcpy(name.path, target, length);
	name.path[whole] = '\0';
	hide_tree(name.path);
	sysfs_name_of_copy(name.path);
	length = strnlen(name.path, room);
	memcpy(target, name.path, length);
	return length;
}

/* The links in /proc to descriptors and working directories would show the tree. */
static ssize_t link_read(ssize_t length, int fd, const char *path, char *target, size_t room)
{
	if (length <= 0 || target[0] != '/' || !may_be_in_tree(""))
		return length;
	return hide_target(length, fd, path, target, room);
}

EXPORT ssize_t readlink(const char *path, char *target, size_t length)
{
	const char *actual = REDIRECT_LINK(path);

	return link_read(NEXT(readlink)(actual, target, length), AT_FDCWD, actual, target, length);
}

EXPORT ssize_t readlinkat(int fd, const char *path, char *target, size_t length)
{
	const char *actual = REDIRECT_IF(false, fd, path);

	return link_read(NEXT(readlinkat)(fd, actual, target, length), fd, actual, target, length);
}

EXPORT ssize_t __readlink_chk(const char *path, char *target, size_t length, size_t size)
{
	const char *actual = REDIRECT_LINK(path);

	return link_read(NEXT(__readlink_chk)(actual, target, length, size), AT_FDCWD, actual,
			 target, length);
}

EXPORT ssize_t __readlinkat_chk(int fd, const char *path, char *target, size_t length, size_t size)
{
	const char *actual = REDIRECT_IF(false, fd, path);

	return link_read(NEXT(__readlinkat_chk)(fd, actual, target, length, size), fd, actual,
			 target, length);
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
