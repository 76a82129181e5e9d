// SPDX-License-Identifier: MIT
/* Notes scratch files as they are made, and removes them. */
#include "simulator/kernel/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "simulator/runtime/system.h"

#define OBJECT_DIRECTORY "/dev/shm/"

enum {
	/* The list is in /dev/shm too, which may be small. */
	LIST_BYTES_MAX = 8 << 20
};

/* One write() appends it whole. */
struct entry {
	uint64_t inode;
	char path[120];
};

/* Returns false if the path does not fit. */
static bool set_path(struct entry *entry, const char *directory, const char *name)
{
	return (size_t)snprintf(entry->path, sizeof(entry->path), "%s%s", directory, name) <
	       sizeof(entry->path);
}

static bool set_object_path(struct entry *entry, const char *name)
{
	return set_path(entry, OBJECT_DIRECTORY, name + strspn(name, "/"));
}

static void append(const char *list, struct entry *entry, int fd)
{
	const int saved_errno = errno;
	const int list_fd = syscall(SYS_openat, AT_FDCWD, list, O_WRONLY | O_APPEND | O_CLOEXEC);
	struct stat status;

	if (list_fd >= 0) {
		if (!syscall(SYS_fstat, list_fd, &status) && status.st_size < LIST_BYTES_MAX &&
		    !syscall(SYS_fstat, fd, &status)) {
			entry->inode = status.st_ino;
			syscall(SYS_write, list_fd, entry, sizeof(*entry));
		}
		sys_close(list_fd);
	}
	errno = saved_errno;
}

bool scratch_object_is_new(const char *name)
{
	const int saved_errno = errno;
	struct entry entry;
	const bool is_new = getenv(SCRATCH_LIST_VARIABLE) && set_object_path(&entry, name) &&
			    syscall(SYS_faccessat, AT_FDCWD, entry.path, F_OK) && errno == ENOENT;

	errno = saved_errno;
	return is_new;
}

void scratch_note_object(int fd, const char *name)
{
	const char *list = getenv(SCRATCH_LIST_VARIABLE);
	struct entry entry = { 0 };

	if (fd >= 0 && list && set_object_path(&entry, name))
		append(list, &entry, fd);
}

static bool is_directly_in(const char *path, const char *directory)
{
	return !strncmp(path, directory, strlen(directory)) &&
	       !strchr(path + strlen(directory), '/');
}

void scratch_note_file(int fd, const char *path)
{
	const char *list = getenv(SCRATCH_LIST_VARIABLE);
	struct entry entry = { 0 };

	if (fd >= 0 && list &&
	    (is_directly_in(path, "/tmp/") || is_directly_in(path, OBJECT_DIRECTORY)) &&
	    set_path(&entry, "", path))
		append(list, &entry, fd);
}

void scratch_remove_all(const char *list)
{
	FILE *file = fopen(list, "re");
	struct entry entry;
	struct stat status;

	if (!file)
		return;
	while (fread(&entry, sizeof(entry), 1, file)) {
		entry.path[sizeof(entry.path) - 1] = '\0';
		if (!lstat(entry.path, &status) && status.st_ino == entry.inode)
			unlink(entry.path);
	}
	fclose(file);
}
