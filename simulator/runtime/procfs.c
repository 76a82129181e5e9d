// SPDX-License-Identifier: MIT
/* Finds /proc by its path, by a kept descriptor, or as the working directory of a job's thread. */
#include "simulator/runtime/procfs.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>

#include "simulator/runtime/descriptor.h"
#include "simulator/runtime/system.h"

static struct descriptor kept;
static _Thread_local bool has_entered __attribute__((tls_model("initial-exec")));

struct location {
	int directory;
	char path[80];
};

void procfs_keep(void)
{
	if (!descriptor_is_open(&kept))
		descriptor_adopt(&kept, syscall(SYS_openat, AT_FDCWD, "/proc",
						O_PATH | O_DIRECTORY | O_CLOEXEC));
}

void procfs_release(void)
{
	descriptor_close(&kept);
}

/* Negative if the path serves, or nothing does. Otherwise it needs a descriptor_put(). */
static int get_if_needed(void)
{
	if (descriptors_are_apart() || !descriptor_is_open(&kept) ||
	    !syscall(SYS_faccessat, AT_FDCWD, "/proc/thread-self", F_OK))
		return -1;
	return descriptor_get(&kept);
}

void procfs_enter(void)
{
	const int fd = get_if_needed();

	if (fd < 0)
		return;
	has_entered = !syscall(SYS_unshare, CLONE_FS) && !syscall(SYS_fchdir, fd);
	descriptor_put(&kept);
}

const char *procfs_prefix(void)
{
	return has_entered ? "" : "/proc/";
}

static struct location locate(const char *name)
{
	const int fd = get_if_needed();
	struct location location = { .directory = fd < 0 ? AT_FDCWD : fd };

	snprintf(location.path, sizeof(location.path), "%s%s", fd < 0 ? procfs_prefix() : "", name);
	return location;
}

static long finish(const struct location *location, long result)
{
	if (location->directory != AT_FDCWD)
		descriptor_put(&kept);
	return result;
}

int procfs_open(const char *name, int flags)
{
	const struct location at = locate(name);

	return finish(&at,
		      syscall(SYS_openat, at.directory, at.path, flags | O_CLOEXEC | O_NOCTTY));
}

ssize_t procfs_readlink(const char *name, char *text, size_t size)
{
	const struct location at = locate(name);

	return finish(&at, syscall(SYS_readlinkat, at.directory, at.path, text, size));
}

int procfs_stat(const char *name, struct stat *status)
{
	const struct location at = locate(name);

	return finish(&at, syscall(SYS_newfstatat, at.directory, at.path, status, 0));
}

int procfs_reopen(int fd, int flags)
{
	char name[sizeof("thread-self/fd/-2147483648")];

	snprintf(name, sizeof(name), "thread-self/fd/%d", fd);
	return procfs_open(name, flags);
}
