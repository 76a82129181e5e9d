// SPDX-License-Identifier: MIT
/*
 * The life of a fabric's directory. Two flock()s run it, and Linux drops both when a process dies:
 * an exclusive one on the directory while joining or leaving, and a shared one on the state file
 * for as long as a process is a member.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "simulator/fabric/fabric.h"
#include "simulator/observe/report/memcheck.h"

#define ROOT "/dev/shm"
#define STATE_FILE "state"

enum {
	FIRST_OWN_DESCRIPTOR = 32
};

struct fabric *fabric;

static char directory[sizeof(ROOT) + NAME_MAX + 1];
static int member_fd = -1;

bool fabric_name_is_valid(const char *name)
{
	const size_t length =
		strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");

	return length > 0 && length <= FABRIC_NAME_MAX && !name[length];
}

const char *fabric_directory(void)
{
	return directory;
}

int descriptor_set_aside(int fd)
{
	int moved;

	if (fd < 0 || fd >= FIRST_OWN_DESCRIPTOR)
		return fd;
	moved = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_OWN_DESCRIPTOR);
	if (moved < 0)
		return fd;
	close(fd);
	return moved;
}

static void remove_contents(int parent) // NOLINT(misc-no-recursion)
{
	DIR *listing = fdopendir(openat(parent, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	const struct dirent *entry;

	if (!listing)
		return;
	while ((entry = readdir(listing))) {
		const char *name = entry->d_name;
		int child;

		if (!strcmp(name, ".") || !strcmp(name, "..") || !unlinkat(parent, name, 0))
			continue;
		child = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (child < 0)
			continue;
		remove_contents(child);
		close(child);
		unlinkat(parent, name, AT_REMOVEDIR);
	}
	closedir(listing);
}

static int lock_file(int fd, int operation)
{
	while (flock(fd, operation)) {
		if (errno != EINTR)
			return -errno;
	}
	return 0;
}

/* Returns the locked directory, -ENOENT if it is gone, or -EACCES if others could enter it. */
static int enter(const char *path, int lock_flags)
{
	const int gate = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	int error;

	if (gate < 0)
		return -errno;
	if (fstat(gate, &status) || status.st_uid != geteuid() || (status.st_mode & 077))
		error = -EACCES;
	else
		error = lock_file(gate, LOCK_EX | lock_flags);
	if (!error && (fstat(gate, &status) || !status.st_nlink))
		error = -ENOENT;
	if (!error)
		return gate;
	close(gate);
	return error;
}

static void depart(int gate)
{
	/* close() alone would leave it locked if another thread has forked meanwhile. */
	flock(gate, LOCK_UN);
	close(gate);
}

static bool has_members(int gate)
{
	const int fd = openat(gate, STATE_FILE, O_RDONLY | O_CLOEXEC);
	bool held;

	if (fd < 0)
		return errno != ENOENT;
	held = flock(fd, LOCK_EX | LOCK_NB) != 0;
	close(fd);
	return held;
}

static void remove_if_unused(const char *path, int lock_flags)
{
	const int gate = enter(path, lock_flags);

	if (gate < 0)
		return;
	if (!has_members(gate)) {
		remove_contents(gate);
		rmdir(path);
	}
	depart(gate);
}

int fabric_reserve(const void *start, size_t length)
{
	int error;

	do
		error = posix_fallocate(member_fd, (const char *)start - (const char *)fabric,
					length);
	while (error == EINTR);
	if (error)
		return diag_refuse(
			ENOMEM, RULE_SETUP,
			"the fabric in %s cannot grow by %zu bytes: %s; make room in " ROOT,
			directory, length, strerror(error));
	return 0;
}

static int initialise(void)
{
	const int error = fabric_reserve(fabric, offsetof(struct fabric, processes));

	if (error)
		return error;
	robust_mutex_init(&fabric->mutex);
	fabric->version = FABRIC_LAYOUT_VERSION;
	fabric->size = sizeof(*fabric);
	return 0;
}

static int check_layout(void)
{
	if (fabric->version == FABRIC_LAYOUT_VERSION && fabric->size == sizeof(*fabric))
		return 0;
	return diag_refuse(
		EPROTO, RULE_SETUP,
		"%s is in use by another version of softhca (layout %u, this one has %u); "
		"choose another name with --fabric",
		directory, fabric->version, FABRIC_LAYOUT_VERSION);
}

static int cannot(const char *action, int error)
{
	return diag_refuse(error, RULE_SETUP, "cannot %s %s: %s; see `softhca doctor`", action,
			   directory, strerror(error));
}

/* A mapping keeps its descriptor's flock() alive, so it gets a descriptor of its own. */
static int map_state(int gate, bool fresh)
{
	const int fd = openat(gate, STATE_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	struct fabric *mapping = MAP_FAILED;
	int error;

	if (fd < 0)
		return cannot("open the state in", errno);
	if (!fresh || !ftruncate(fd, sizeof(*fabric)))
		mapping = mmap(NULL, sizeof(*fabric), sparse_protection(), MAP_SHARED, fd, 0);
	error = errno;
	close(fd);
	if (mapping == MAP_FAILED)
		return cannot("map the state in", error);
	madvise(mapping, sizeof(*fabric), MADV_DONTDUMP);
	fabric = mapping;
	return 0;
}

static int become_member(int gate, bool create)
{
	const bool fresh = !has_members(gate);
	int error;

	if (fresh && !create)
		return -ENOENT;
	if (fresh)
		remove_contents(gate);
	error = map_state(gate, fresh);
	if (error)
		return error;

	member_fd = descriptor_set_aside(openat(gate, STATE_FILE, O_RDWR | O_CLOEXEC));
	if (member_fd < 0 || lock_file(member_fd, LOCK_SH))
		error = cannot("lock the state in", errno);
	else
		error = fresh ? initialise() : check_layout();
	if (error) {
		close(member_fd);
		member_fd = -1;
		munmap(fabric, sizeof(*fabric));
		fabric = NULL;
	}
	return error;
}

int fabric_join(const char *name, bool create)
{
	int gate, error;

	if (!fabric_name_is_valid(name))
		return diag_refuse(EINVAL, RULE_SETUP,
				   "\"%.80s\" is not a fabric name; use up to %d letters, digits, "
				   "'.', '_' and '-'",
				   name, FABRIC_NAME_MAX);
	snprintf(directory, sizeof(directory), ROOT "/softhca-%u-%s", geteuid(), name);

	/* The last member may remove the directory between our making and entering it. */
	do {
		if (create && mkdir(directory, 0700) && errno != EEXIST)
			return cannot("make", errno == ENOSPC ? ENOMEM : errno);
		gate = enter(directory, 0);
	} while (gate == -ENOENT && create);
	if (gate == -ENOENT)
		return gate;
	if (gate < 0)
		return diag_refuse(
			-gate, RULE_SETUP,
			"%s is not a directory that only this user can enter (%s); remove "
			"it, or choose another name with --fabric",
			directory, strerror(-gate));

	error = become_member(gate, create);
	depart(gate);
	if (error)
		remove_if_unused(directory, 0);
	return error;
}

void fabric_leave(void)
{
	if (member_fd < 0)
		return;
	close(member_fd);
	member_fd = -1;
	remove_if_unused(directory, 0);
}

void fabric_sweep(void)
{
	DIR *listing = opendir(ROOT);
	const struct dirent *entry;
	char prefix[32], path[sizeof(directory)];
	const int length = snprintf(prefix, sizeof(prefix), "softhca-%u-", geteuid());

	if (!listing)
		return;
	while ((entry = readdir(listing))) {
		if (strncmp(entry->d_name, prefix, length) != 0)
			continue;
		snprintf(path, sizeof(path), ROOT "/%s", entry->d_name);
		remove_if_unused(path, LOCK_NB);
	}
	closedir(listing);
}
