// SPDX-License-Identifier: MIT
/* A file is reached by its path, by one of its owner's descriptors, or by its System V id. */
#include "simulator/memory/shareable/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "simulator/runtime/procfs.h"
#include "simulator/runtime/system.h"

struct map_job {
	const struct space *space;
	const struct offer *offer;
	struct slice *slice;
};

/* It asks no server of a network file system. */
static bool look_at(int directory, const char *path, struct statx *status)
{
	return !syscall(SYS_statx, directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
			STATX_TYPE | STATX_INO, status);
}

uint64_t own_ipc_namespace(void)
{
	struct stat status;

	return procfs_stat("thread-self/ns/ipc", &status) ? 0 : status.st_ino;
}

static bool is_file_of(const struct shared_mapping *mapping, int directory, const char *path)
{
	struct statx status;

	return look_at(directory, path, &status) && S_ISREG(status.stx_mode) &&
	       status.stx_ino == mapping->inode &&
	       makedev(status.stx_dev_major, status.stx_dev_minor) == mapping->device;
}

/* O_PATH has no effect on the file, which may have become another between the two looks. */
static int find_at(const struct shared_mapping *mapping, int directory, const char *path)
{
	int handle;

	if (!is_file_of(mapping, directory, path))
		return -1;
	handle = (int)syscall(SYS_openat, directory, path, O_PATH | O_CLOEXEC);
	if (handle < 0 || is_file_of(mapping, handle, ""))
		return handle;
	sys_close(handle);
	return -1;
}

static int find_in_directory(const struct map_job *job, int directory)
{
	alignas(struct dirent64) char entries[2048];
	long size;

	while ((size = syscall(SYS_getdents64, directory, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < size;) {
			const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
			const int handle = find_at(&job->offer->mapping, directory, entry->d_name);

			if (handle >= 0) {
				/* A descriptor's position there is its number, after . and .. */
				job->space->views->slices.likely_fd = entry->d_off - 3;
				return handle;
			}
			at += entry->d_reclen;
		}
	}
	return -1;
}

/* Files that are mapped side by side were mostly opened one after the other. */
static int find_among_descriptors(const struct map_job *job)
{
	const unsigned int likely_fd = job->space->views->slices.likely_fd;
	const pid_t task = process_task(job->space->id);
	char path[32];
	int directory, handle;

	snprintf(path, sizeof(path), "%d/fd", task);
	directory = task ? procfs_open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (directory < 0)
		return -1;
	lseek(directory, (off_t)likely_fd + 2, SEEK_SET);
	handle = find_in_directory(job, directory);
	if (handle < 0 && likely_fd && !lseek(directory, 0, SEEK_SET))
		handle = find_in_directory(job, directory);
	sys_close(directory);
	return handle;
}

/*
 * Aligned address space among the adapter's other mappings. Where mmap() would put it, it could
 * take the place of registered memory that the program has unmapped.
 */
static uint8_t *reserve(uint64_t length, uint64_t alignment)
{
	uint8_t *room = map_for_adapter(-1, 0, length + alignment), *start;

	if (!room)
		return NULL;
	start = as_pointer(roundup((uintptr_t)room, alignment));
	if (start != room)
		sys_munmap(room, start - room);
	sys_munmap(start + length, room + alignment - start);
	return start;
}

static int protection_of(const struct shared_mapping *mapping)
{
	return PROT_READ | (mapping->writable ? PROT_WRITE : 0);
}

static int finish_mapping(const struct slice *slice, bool is_mapped, int protection)
{
	if (is_mapped) {
		syscall(SYS_munlock, slice->start, slice->length);
		syscall(SYS_madvise, slice->start, slice->length, MADV_DONTDUMP);
		if (!syscall(SYS_mprotect, slice->start, slice->length, (long)protection))
			return 0;
	}
	sys_munmap(slice->start, slice->length);
	return -ENOENT;
}

/* Inaccessible at first, or mlockall() would fill it, and hugetlbfs extend a truncated file. */
static int map_file(const struct map_job *job, int fd, uint64_t page_size)
{
	struct slice *slice = job->slice;
	const uint64_t end = roundup(slice->offset + slice->length, page_size);

	slice->offset -= slice->offset % page_size;
	slice->length = end - slice->offset;
	slice->start = reserve(slice->length, page_size);
	if (!slice->start)
		return -ENOMEM;
	return finish_mapping(slice,
			      sys_mmap((uintptr_t)slice->start, slice->length, PROT_NONE,
				       MAP_SHARED | MAP_FIXED | MAP_NORESERVE, fd, slice->offset),
			      protection_of(&job->offer->mapping));
}

static int open_and_map(const struct map_job *job, int handle)
{
	const int mode = job->offer->mapping.writable ? O_RDWR : O_RDONLY;
	struct statfs system;
	int fd, error;

	if (fstatfs(handle, &system) ||
	    (system.f_type != TMPFS_MAGIC && (uint32_t)system.f_type != HUGETLBFS_MAGIC))
		return -ENOENT;
	fd = procfs_reopen(handle, mode | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return -ENOENT;
	error = map_file(job, fd, system.f_bsize);
	sys_close(fd);
	return error;
}

static int find_and_map(void *argument)
{
	const struct map_job *job = argument;
	char path[sizeof(job->offer->path) + 1] = "";
	int handle, error;

	memcpy(path, job->offer->path, sizeof(job->offer->path));
	handle = find_at(&job->offer->mapping, AT_FDCWD, path);
	if (handle < 0)
		handle = find_among_descriptors(job);
	if (handle < 0)
		return -ENOENT;
	error = open_and_map(job, handle);
	sys_close(handle);
	return error;
}

/* A segment can only be attached whole, so all but the slice is let go again. */
static int attach_segment(const struct offer *offer, struct slice *slice)
{
	const int id = (int)offer->mapping.inode;
	struct shmid_ds status;
	uint64_t size;
	uint8_t *whole;

	if (offer->ipc_namespace != own_ipc_namespace() || shmctl(id, IPC_STAT, &status))
		return -ENOENT;
	/* It may be of huge pages, and then is longer than it says. */
	size = roundup(status.shm_segsz, SLICE_BYTES);
	if (slice->offset + slice->length > size || !(whole = reserve(size, SLICE_BYTES)))
		return -ENOENT;
	if (syscall(SYS_shmat, id, whole, SHM_REMAP | (offer->mapping.writable ? 0 : SHM_RDONLY)) ==
	    -1) {
		sys_munmap(whole, size);
		return -ENOENT;
	}
	slice->start = whole + slice->offset;
	if (slice->offset)
		sys_munmap(whole, slice->offset);
	if (slice->offset + slice->length < size)
		sys_munmap(slice->start + slice->length, size - slice->offset - slice->length);
	return finish_mapping(slice, true, protection_of(&offer->mapping));
}

bool offer_map(const struct space *space, const struct offer *offer, struct slice *slice)
{
	if (offer->ipc_namespace)
		return !attach_segment(offer, slice);
	return !descriptors_run_apart(find_and_map, &(struct map_job){ space, offer, slice });
}
