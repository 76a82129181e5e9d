// SPDX-License-Identifier: MIT
/*
 * Wrappers that open files. libc opens the tree's empty file, and if that turns out to stand for an
 * attribute or a device, the real thing takes over its descriptor number.
 */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "simulator/kernel/cm/cm.h"
#include "simulator/kernel/kernel.h"
#include "simulator/kernel/netdev/proc_net.h"
#include "simulator/kernel/session.h"
#include "simulator/kernel/sysfs/sysfs.h"
#include "simulator/preload/next.h"
#include "simulator/preload/redirect.h"

/* What _FORTIFY_SOURCE makes of a call whose flags are not constant. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int directory_fd, const char *path, int flags);
int __openat64_2(int directory_fd, const char *path, int flags);

static int open_device(dev_t number, int flags)
{
	if (major(number) == UVERBS_MAJOR)
		return uverbs_open(minor(number) - UVERBS_FIRST_MINOR, flags);
	return cm_open(flags);
}

/* Gives the number fd to the file real, which may be a negative errno instead. */
static int take_over(int fd, int real, int flags)
{
	int error = 0;

	if (real < 0)
		return real;
	if (dup3(real, fd, flags & O_CLOEXEC) < 0)
		error = -errno;
	close(real);
	return error;
}

static int substitute(int fd, int flags)
{
	struct stat status;
	dev_t number;
	int real;

	if (NEXT(fstat)(fd, &status))
		return 0;
	number = sysfs_device_number(status.st_dev, status.st_ino);
	if (number)
		real = open_device(number, flags | O_CLOEXEC);
	else if (sysfs_is_attribute(status.st_dev, status.st_ino))
		real = (flags & O_ACCMODE) == O_RDONLY ? sysfs_read_attribute(fd) : -EACCES;
	else
		return 0;
	return take_over(fd, real, flags);
}

static int extend_table(int fd, const struct proc_table *table, int flags)
{
	const struct fabric_host *host = session_host();

	if (!host || (flags & O_ACCMODE) != O_RDONLY)
		return 0;
	return take_over(fd, proc_table_extend(table, host, fd), flags);
}

/* Returns 0 and keeps errno, or -1 with errno set, and then the caller closes fd. */
static int finish_open(int fd, const char *path, int flags)
{
	const int saved_errno = errno;
	const struct proc_table *table = session_is_starting() ? NULL : proc_table_named(path);
	int cancel_state, error;

	if ((flags & (O_PATH | O_DIRECTORY)) || !(table || may_be_in_tree(path)))
		return 0;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	error = table ? extend_table(fd, table, flags) : substitute(fd, flags);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return libc_result(error);
}

static bool is_cm_device(const char *path)
{
	const char *name = may_be_in_tree(path) ? strstr(path, SYSFS_TREE_MARK) : NULL;

	name = name ? strchr(name + 1, '/') : NULL;
	return name && !strcmp(name, "/dev/infiniband/rdma_cm");
}

static int opened(int fd, const char *path, int flags)
{
	int error;

	/* The tree is closed to a process that has changed its user, but Linux's device is not. */
	if (fd < 0 && errno == EACCES && is_cm_device(path))
		return libc_result(cm_open(flags));
	if (fd < 0 && errno == ENOENT && may_be_in_tree(path))
		sysfs_explain_missing(path);
	if (fd < 0 || !finish_open(fd, path, flags))
		return fd;
	error = errno;
	close(fd);
	return libc_result(-error);
}

static bool takes_mode(int flags)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

/* Nobody creates files in sysfs. */
static int flags_for(const char *path, const char *actual, int flags)
{
	return actual != path && may_be_in_tree(actual) ? flags & ~O_CREAT : flags;
}

EXPORT int open(const char *path, int flags, ...)
{
	const char *actual = REDIRECT_IF(!(flags & O_NOFOLLOW), AT_FDCWD, path);
	va_list arguments;
	mode_t mode;

	va_start(arguments, flags);
	mode = takes_mode(flags) ? va_arg(arguments, mode_t) : 0;
	va_end(arguments);
	return opened(NEXT(open)(actual, flags_for(path, actual, flags), mode), actual, flags);
}
EXPORT_ALIAS(open64, open);

EXPORT int openat(int directory_fd, const char *path, int flags, ...)
{
	const char *actual = REDIRECT_IF(!(flags & O_NOFOLLOW), directory_fd, path);
	va_list arguments;
	mode_t mode;

	va_start(arguments, flags);
	mode = takes_mode(flags) ? va_arg(arguments, mode_t) : 0;
	va_end(arguments);
	return opened(NEXT(openat)(directory_fd, actual, flags_for(path, actual, flags), mode),
		      actual, flags);
}
EXPORT_ALIAS(openat64, openat);

EXPORT int __open_2(const char *path, int flags)
{
	const char *actual = REDIRECT_IF(!(flags & O_NOFOLLOW), AT_FDCWD, path);

	return opened(NEXT(__open_2)(actual, flags), actual, flags);
}
EXPORT_ALIAS(__open64_2, __open_2);

EXPORT int __openat_2(int directory_fd, const char *path, int flags)
{
	const char *actual = REDIRECT_IF(!(flags & O_NOFOLLOW), directory_fd, path);

	return opened(NEXT(__openat_2)(directory_fd, actual, flags), actual, flags);
}
EXPORT_ALIAS(__openat64_2, __openat_2);

static FILE *stream_opened(FILE *stream, const char *path, const char *mode)
{
	int flags, error;

	if (!stream || !path || !(may_be_in_tree(path) || proc_table_named(path)))
		return stream;
	flags = mode[0] == 'r' && !strchr(mode, '+') ? O_RDONLY : O_RDWR;
	if (!finish_open(fileno(stream), path, strchr(mode, 'e') ? flags | O_CLOEXEC : flags))
		return stream;
	error = errno;
	fclose(stream);
	errno = error;
	return NULL;
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
	const char *actual = REDIRECT(path);

	return stream_opened(NEXT(fopen)(actual, mode), actual, mode);
}
EXPORT_ALIAS(fopen64, fopen);

EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)
{
	const char *actual = REDIRECT(path);

	return stream_opened(NEXT(freopen)(actual, mode, stream), actual, mode);
}
EXPORT_ALIAS(freopen64, freopen);
