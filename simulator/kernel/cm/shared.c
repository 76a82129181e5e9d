// SPDX-License-Identifier: MIT
/* Maps the CM's shared file, and backs its pools with memory as they grow. */
#include "simulator/kernel/cm/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "simulator/fabric/process.h"
#include "simulator/observe/report/memcheck.h"

enum {
	GROWTH = 64
}; /* entries */

struct pool_shape {
	const char *contents;
	uint32_t limit;
	size_t keys_offset;
	size_t entries_offset;
	size_t entry_size;
};

static const struct pool_shape record_shape = {
	.contents = "bound or connected RDMA CM ids; destroy those that are done",
	.limit = MAX_RECORDS,
	.keys_offset = offsetof(struct cm_shared, record_keys),
	.entries_offset = offsetof(struct cm_shared, records),
	.entry_size = sizeof(struct record),
};

static const struct pool_shape letter_shape = {
	.contents = "unread RDMA CM messages, so more must wait; look for a stopped process",
	.limit = MAX_LETTERS,
	.keys_offset = offsetof(struct cm_shared, letter_keys),
	.entries_offset = offsetof(struct cm_shared, letters),
	.entry_size = sizeof(struct letter),
};

struct cm_shared *cm_shared;

static int open_file(int flags)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/cm", fabric_directory());
	return open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600);
}

static int refuse_file(int error)
{
	if (error == ENOSPC || error == EDQUOT)
		return diag_refuse(ENOMEM, RULE_SETUP,
				   "the RDMA CM has no room in %s; free some, or enlarge that file "
				   "system",
				   fabric_directory());
	return diag_refuse(error, RULE_SETUP, "cannot use the RDMA CM's file in %s: %s",
			   fabric_directory(), strerror(error));
}

/* Both return 0 or an errno. */
static int back(int fd, size_t offset, size_t length)
{
	int error;

	do
		error = posix_fallocate(fd, offset, length);
	while (error == EINTR);
	return error;
}

static int back_entries(int fd, const struct pool_shape *shape, uint32_t first)
{
	return back(fd, shape->keys_offset + first * sizeof(uint64_t), GROWTH * sizeof(uint64_t))
		       ?: back(fd, shape->entries_offset + first * shape->entry_size,
			       GROWTH * shape->entry_size);
}

/*
 * All zeros is a valid state, so any number of processes may do this at once. The first letters are
 * backed now, so that messages still flow when the file system is full.
 */
static int prepare_file(int fd)
{
	struct stat status;
	int error;

	if (fstat(fd, &status) || (!status.st_size && ftruncate(fd, sizeof(struct cm_shared))))
		return refuse_file(errno);
	if (status.st_size && status.st_size != sizeof(struct cm_shared))
		return diag_refuse(EPROTO, RULE_SETUP,
				   "another version of softhca uses the RDMA CM in %s; end its "
				   "programs, or choose another --fabric",
				   fabric_directory());
	error = back(fd, 0, offsetof(struct cm_shared, record_keys))
			?: back_entries(fd, &letter_shape, 0);
	return error ? refuse_file(error) : 0;
}

int shared_map(bool create)
{
	int fd, error;

	if (cm_shared)
		return 0;
	fd = open_file(create ? O_CREAT : 0);
	if (fd < 0)
		return errno == ENOENT && !create ? -ENOENT : refuse_file(errno);
	error = prepare_file(fd);
	if (!error) {
		struct cm_shared *mapping =
			mmap(NULL, sizeof(*mapping), sparse_protection(), MAP_SHARED, fd, 0);

		if (mapping == MAP_FAILED)
			error = refuse_file(errno);
		else
			cm_shared = mapping;
	}
	close(fd);
	return error;
}

bool key_is_taken(uint64_t key)
{
	return key && process_is_alive(key_owner(key));
}

static int grow(struct pool *pool, const struct pool_shape *shape)
{
	int fd, error;

	if (pool->backed == shape->limit)
		return diag_refuse(ENOMEM, RULE_LIMIT, "a fabric holds at most %u %s", shape->limit,
				   shape->contents);
	fd = open_file(0);
	if (fd < 0)
		return refuse_file(errno);
	error = back_entries(fd, shape, pool->backed);
	close(fd);
	if (error)
		return refuse_file(error);
	pool->backed += GROWTH;
	return 0;
}

static int find_free(struct pool *pool, const _Atomic uint64_t *keys,
		     const struct pool_shape *shape)
{
	uint32_t count = pool->count;

	/* Searches stay short after a burst. */
	while (count && !key_is_taken(keys[count - 1]))
		pool->count = --count;
	for (uint32_t i = 0; i < count; i++) {
		if (!key_is_taken(keys[i]))
			return i;
	}
	if (count == pool->backed && grow(pool, shape))
		return -ENOMEM;
	pool->count = count + 1;
	return count;
}

int shared_free_record(void)
{
	return find_free(&cm_shared->record_pool, cm_shared->record_keys, &record_shape);
}

int shared_free_letter(void)
{
	return find_free(&cm_shared->letter_pool, cm_shared->letter_keys, &letter_shape);
}
