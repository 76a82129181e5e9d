// SPDX-License-Identifier: MIT
/* Wrappers of the stat() family, which show the simulator's files as Linux shows its own. */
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

/* What was asked about, with the path as libc got it. */
struct subject {
	int fd;
	const char *path; /* empty for the descriptor itself */
	bool follow;
};

#define SUBJECT(fd, path, flags)                                                      \
	((struct subject){ fd, REDIRECT_IF(!((flags)&AT_SYMLINK_NOFOLLOW), fd, path), \
			   !((flags)&AT_SYMLINK_NOFOLLOW) })

static __attribute__((noinline)) bool disguise(struct subject subject, struct stat *status)
{
	struct redirect name;
	const bool found =
		sysfs_may_be_copy(status)
			? !subject.path[0] && name_of_descriptor(&name, subject.fd) &&
				  sysfs_name_of_copy(name.path)
			: locate_in_tree(&name, subject.fd, subject.path, subject.follow);

	if (found)
		sysfs_disguise(status, name.path);
	return found;
}

/* Returns whether it has changed anything. */
static bool doctor(struct subject subject, struct stat *status)
{
	bool changed;
	dev_t number;

	subject.path = subject.path ?: "";
	number = device_number(subject.path[0] ? -1 : subject.fd, status->st_dev, status->st_ino);
	changed =
		(sysfs_may_hold(status) || sysfs_may_be_copy(status)) && disguise(subject, status);
	if (number) {
		status->st_mode = DEVICE_MODE;
		status->st_rdev = number;
		status->st_nlink = 1;
		status->st_size = 0;
		status->st_blocks = 0;
	}
	return changed || number;
}

static int doctored(int result, struct subject subject, struct stat *status)
{
	if (!result)
		doctor(subject, status);
	return result;
}

static int stat_path(const char *path, struct stat *status)
{
	const struct subject subject = SUBJECT(AT_FDCWD, path, 0);

	return doctored(NEXT(stat)(subject.path, status), subject, status);
}

static int stat_link(const char *path, struct stat *status)
{
	const struct subject subject = SUBJECT(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW);

	return doctored(NEXT(lstat)(subject.path, status), subject, status);
}

static int stat_descriptor(int fd, struct stat *status)
{
	return doctored(NEXT(fstat)(fd, status), (struct subject){ .fd = fd }, status);
}

static int stat_at(int fd, const char *path, struct stat *status, int flags)
{
	const struct subject subject = SUBJECT(fd, path, flags);

	return doctored(NEXT(fstatat)(fd, subject.path, status, flags), subject, status);
}

EXPORT_ALIAS(stat, stat_path);
EXPORT_ALIAS(stat64, stat_path);
EXPORT_ALIAS(lstat, stat_link);
EXPORT_ALIAS(lstat64, stat_link);
EXPORT_ALIAS(fstat, stat_descriptor);
EXPORT_ALIAS(fstat64, stat_descriptor);
EXPORT_ALIAS(fstatat, stat_at);
EXPORT_ALIAS(fstatat64, stat_at);

EXPORT int statx(int fd, const char *path, int flags, unsigned int mask, struct statx *status)
{
	const struct subject subject = SUBJECT(fd, path, flags);
	const int result = NEXT(statx)(fd, subject.path, flags, mask, status);
	struct stat plain;

	if (result)
		return result;
	plain = (struct stat){ .st_dev = makedev(status->stx_dev_major, status->stx_dev_minor),
			       .st_ino = status->stx_ino,
			       .st_mode = status->stx_mode,
			       .st_nlink = status->stx_nlink,
			       .st_size = status->stx_size,
			       .st_uid = status->stx_uid,
			       .st_gid = status->stx_gid };
	if (doctor(subject, &plain)) {
		status->stx_dev_major = major(plain.st_dev);
		status->stx_dev_minor = minor(plain.st_dev);
		status->stx_ino = plain.st_ino;
		status->stx_mode = plain.st_mode;
		status->stx_nlink = plain.st_nlink;
		status->stx_uid = plain.st_uid;
		status->stx_gid = plain.st_gid;
		status->stx_rdev_major = major(plain.st_rdev);
		status->stx_rdev_minor = minor(plain.st_rdev);
		status->stx_size = plain.st_size;
		status->stx_blocks = 0;
	}
	return 0;
}

/* These call the next definition, not ours: a sanitizer's stat() may itself call __xstat(). */
EXPORT int __xstat(int version, const char *path, struct stat *status)
{
	(void)version;
	return stat_path(path, status);
}
EXPORT_ALIAS(__xstat64, __xstat);

EXPORT int __lxstat(int version, const char *path, struct stat *status)
{
	(void)version;
	return stat_link(path, status);
}
EXPORT_ALIAS(__lxstat64, __lxstat);

EXPORT int __fxstat(int version, int fd, struct stat *status)
{
	(void)version;
	return stat_descriptor(fd, status);
}
EXPORT_ALIAS(__fxstat64, __fxstat);

EXPORT int __fxstatat(int version, int fd, const char *path, struct stat *status, int flags)
{
	(void)version;
	return stat_at(fd, path, status, flags);
}
EXPORT_ALIAS(__fxstatat64, __fxstatat);
