// SPDX-License-Identifier: MIT
/* Wrappers of the stat() family, which show the simulator's devices as character devices. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "simulator/kernel/file.h"
#include "simulator/kernel/sysfs/sysfs.h"
#include "simulator/preload/next.h"
#include "simulator/preload/redirect.h"

enum {
	DEVICE_MODE = S_IFCHR | 0666
};

/* What programs built with glibc before 2.33 call. On 64-bit CPUs there is only one version. */
int __xstat(int version, const char *path, struct stat *status);
int __xstat64(int version, const char *path, struct stat *status);
int __lxstat(int version, const char *path, struct stat *status);
int __lxstat64(int version, const char *path, struct stat *status);
int __fxstat(int version, int fd, struct stat *status);
int __fxstat64(int version, int fd, struct stat *status);
int __fxstatat(int version, int fd, const char *path, struct stat *status, int flags);
int __fxstatat64(int version, int fd, const char *path, struct stat *status, int flags);

/* fd is the descriptor that was asked about, or -1 if it was a path. */
static dev_t device_number(int fd, dev_t file_system, ino_t inode)
{
	struct kernel_file *file = fd < 0 ? NULL : file_get(fd);
	dev_t number;

	if (!file)
		return sysfs_device_number(file_system, inode);
	number = file->device;
	file_put(file);
	return number;
}

static int doctor(int result, int fd, struct stat *status)
{
	const dev_t number = result ? 0 : device_number(fd, status->st_dev, status->st_ino);

	if (number) {
		status->st_mode = DEVICE_MODE;
		status->st_rdev = number;
		status->st_nlink = 1;
		status->st_size = 0;
		status->st_blocks = 0;
	}
	return result;
}

static int subject(int fd, const char *path, int flags)
{
	return (flags & AT_EMPTY_PATH) && (!path || !path[0]) ? fd : -1;
}

EXPORT int stat(const char *path, struct stat *status)
{
	return doctor(NEXT(stat)(REDIRECT(path), status), -1, status);
}
EXPORT_ALIAS(stat64, stat);

EXPORT int lstat(const char *path, struct stat *status)
{
	return doctor(NEXT(lstat)(REDIRECT(path), status), -1, status);
}
EXPORT_ALIAS(lstat64, lstat);

EXPORT int fstat(int fd, struct stat *status)
{
	return doctor(NEXT(fstat)(fd, status), fd, status);
}
EXPORT_ALIAS(fstat64, fstat);

EXPORT int fstatat(int fd, const char *path, struct stat *status, int flags)
{
	return doctor(NEXT(fstatat)(fd, REDIRECT_AT(fd, path), status, flags),
		      subject(fd, path, flags), status);
}
EXPORT_ALIAS(fstatat64, fstatat);

EXPORT int statx(int fd, const char *path, int flags, unsigned int mask, struct statx *status)
{
	const int result = NEXT(statx)(fd, REDIRECT_AT(fd, path), flags, mask, status);
	dev_t number;

	if (result)
		return result;
	number = device_number(subject(fd, path, flags),
			       makedev(status->stx_dev_major, status->stx_dev_minor),
			       status->stx_ino);
	if (number) {
		status->stx_mode = DEVICE_MODE;
		status->stx_rdev_major = major(number);
		status->stx_rdev_minor = minor(number);
		status->stx_nlink = 1;
		status->stx_size = 0;
		status->stx_blocks = 0;
	}
	return 0;
}

/* These call the next definition, not ours: a sanitizer's stat() may itself call __xstat(). */
EXPORT int __xstat(int version, const char *path, struct stat *status)
{
	(void)version;
	return doctor(NEXT(stat)(REDIRECT(path), status), -1, status);
}
EXPORT_ALIAS(__xstat64, __xstat);

EXPORT int __lxstat(int version, const char *path, struct stat *status)
{
	(void)version;
	return doctor(NEXT(lstat)(REDIRECT(path), status), -1, status);
}
EXPORT_ALIAS(__lxstat64, __lxstat);

EXPORT int __fxstat(int version, int fd, struct stat *status)
{
	(void)version;
	return doctor(NEXT(fstat)(fd, status), fd, status);
}
EXPORT_ALIAS(__fxstat64, __fxstat);

EXPORT int __fxstatat(int version, int fd, const char *path, struct stat *status, int flags)
{
	(void)version;
	return doctor(NEXT(fstatat)(fd, REDIRECT_AT(fd, path), status, flags),
		      subject(fd, path, flags), status);
}
EXPORT_ALIAS(__fxstatat64, __fxstatat);
