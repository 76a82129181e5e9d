// SPDX-License-Identifier: MIT
/* Finds, names and removes the directories of fabrics. */
#include "simulator/fabric/directory.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "simulator/runtime/system.h"

#define PREFIX "softhca-"
#define DRAFT_MARK "~" /* which no fabric's name has */

bool fabric_name_is_valid(const char *name)
{
	const size_t length =
		strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");

	return length > 0 && length <= FABRIC_NAME_MAX && !name[length];
}

static int result_of(long result)
{
	return result < 0 ? -errno : (int)result;
}

int file_open_at(int directory, const char *name, int flags)
{
	return result_of(
		syscall(SYS_openat, directory, name, flags | O_NOFOLLOW | O_CLOEXEC, 0600));
}

int file_status(int fd, struct statx *status)
{
	return result_of(syscall(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, status));
}

const char *listing_next(struct listing *listing)
{
	const struct dirent64 *entry;

	do {
		if (listing->next == listing->length) {
			listing->next = 0;
			listing->length = syscall(SYS_getdents64, listing->fd, listing->entries,
						  sizeof(listing->entries));
			if (listing->length <= 0)
				return NULL;
		}
		entry = (const struct dirent64 *)(listing->entries + listing->next);
		listing->next += entry->d_reclen;
	} while (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."));
	return entry->d_name;
}

static bool is_directory_of(const char *entry, const char *name)
{
	size_t user;

	if (strncmp(entry, PREFIX, strlen(PREFIX)) != 0)
		return false;
	entry += strlen(PREFIX);
	user = strspn(entry, "0123456789.");
	return user && entry[user] == '-' && (!name || !strcmp(entry + user + 1, name));
}

int directories_search(const char *name, directory_action *action, void *argument)
{
	struct listing listing = { .fd = file_open_at(AT_FDCWD, FABRIC_ROOT "/.", O_RDONLY) };
	struct fabric_path path;
	const char *entry;
	int result = 0;

	if (listing.fd < 0)
		return listing.fd;
	while (!result && (entry = listing_next(&listing))) {
		if (!is_directory_of(entry, name))
			continue;
		snprintf(path.text, sizeof(path.text), FABRIC_ROOT "/%s", entry);
		result = action(&path, argument);
	}
	sys_close(listing.fd);
	return result;
}

int directory_open(const struct fabric_path *path)
{
	const int place = file_open_at(AT_FDCWD, path->text, O_PATH);
	struct statx status;
	int result;

	if (place < 0)
		return place;
	result = file_status(place, &status);
	if (!result && status.stx_uid != geteuid())
		result = -EPERM;
	else if (!result && (status.stx_mode & 077))
		result = -EACCES;
	else if (!result)
		result = file_open_at(place, ".", O_RDONLY | O_DIRECTORY);
	sys_close(place);
	/* All users that a namespace does not map share one number, which may be this one's too. */
	return result == -EACCES && (status.stx_mode & 0777) == 0700 ? -EPERM : result;
}

int directory_make_draft(struct fabric_path *draft)
{
	int error;

	do {
		struct timespec now;

		clock_gettime(CLOCK_MONOTONIC, &now);
		snprintf(draft->text, sizeof(draft->text),
			 FABRIC_ROOT "/" PREFIX "%u-" DRAFT_MARK "%d.%ld", geteuid(), getpid(),
			 now.tv_nsec);
		error = result_of(syscall(SYS_mkdirat, AT_FDCWD, draft->text, 0700));
	} while (error == -EEXIST);
	return error;
}

bool directory_is_draft(const struct fabric_path *path)
{
	return strstr(path->text, DRAFT_MARK);
}

int directory_publish(const struct fabric_path *draft, const char *name, struct fabric_path *path)
{
	snprintf(path->text, sizeof(path->text), FABRIC_ROOT "/" PREFIX "%u-%s", geteuid(), name);
	/* Several users may be root, each in a namespace. */
	for (unsigned int namesakes = 1;; namesakes++) {
		const int error = result_of(syscall(SYS_renameat2, AT_FDCWD, draft->text, AT_FDCWD,
						    path->text, RENAME_NOREPLACE));
		const int fd = error == -EEXIST ? directory_open(path) : -1;

		if (fd >= 0)
			sys_close(fd);
		if (error != -EEXIST || fd != -EPERM)
			return error;
		snprintf(path->text, sizeof(path->text), FABRIC_ROOT "/" PREFIX "%u.%u-%s",
			 geteuid(), namesakes, name);
	}
}

static void remove_contents(int parent) // NOLINT(misc-no-recursion)
{
	struct listing listing = { .fd = parent };
	const char *name;

	while ((name = listing_next(&listing))) {
		int child;

		if (!syscall(SYS_unlinkat, parent, name, 0))
			continue;
		child = file_open_at(parent, name, O_RDONLY | O_DIRECTORY);
		if (child < 0)
			continue;
		remove_contents(child);
		sys_close(child);
		syscall(SYS_unlinkat, parent, name, AT_REMOVEDIR);
	}
}

int directory_remove(int fd, const struct fabric_path *path)
{
	if (fd >= 0)
		remove_contents(fd);
	return result_of(syscall(SYS_unlinkat, AT_FDCWD, path->text, AT_REMOVEDIR));
}
