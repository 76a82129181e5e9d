// SPDX-License-Identifier: MIT
/*
 * The remapping behind shared pages. Programs round their regions outwards, so the pages may hold
 * any of their data, and each move writes only to the stack until it is whole.
 *
 * A mapping with MAP_NORESERVE is never moved in, and the flag means nothing to a shared one. So
 * there it records MADV_WIPEONFORK, and goes wherever the program splits or moves the mapping.
 */
#include "simulator/memory/share/pages.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "simulator/runtime/system.h"

enum {
	READ_WRITE = PROT_READ | PROT_WRITE,
	ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS
};

/* In an entry of /proc/self/pagemap: the page is in memory, or in swap. */
#define PAGE_EXISTS (UINT64_C(3) << 62)

static struct descriptor file;
/* Of that file. The wrappers read them without a lock. */
static _Atomic uint64_t file_device, file_inode;

bool pages_start(void)
{
	const int fd = descriptor_get(&own_space_file);
	struct stat status;
	bool started;

	if (fd < 0)
		return false;
	started = !fstat(fd, &status) &&
		  !descriptor_adopt(&file, (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
	descriptor_put(&own_space_file);
	if (started) {
		file_device = status.st_dev;
		file_inode = status.st_ino;
	}
	return started;
}

void pages_finish(void)
{
	file_inode = 0;
	descriptor_close(&file);
}

bool pages_are_started(void)
{
	return file_inode;
}

uint32_t pages_segment(const struct vma *vma)
{
	return vma->shared && vma->inode == file_inode && vma->device == file_device
		       ? vma->offset >> SEGMENT_SHIFT
		       : 0;
}

unsigned int pages_flags(const struct vma *vma)
{
	return pages_segment(vma) && (vma->flags & VMA_NO_RESERVE)
		       ? (vma->flags & ~VMA_NO_RESERVE) | VMA_WIPE_ON_FORK
		       : vma->flags;
}

bool pages_have_policy(uint64_t address)
{
	int mode = MPOL_DEFAULT;

	syscall(SYS_get_mempolicy, &mode, NULL, 0L, address, (long)MPOL_F_ADDR);
	return mode != MPOL_DEFAULT;
}

static uint64_t length_of(const struct vma *vma)
{
	return vma->end - vma->start;
}

static void apply_flags(const struct vma *vma, unsigned int flags)
{
	static const struct {
		unsigned int flag;
		int advice;
	} advised[] = {
		{ VMA_DONT_DUMP, MADV_DONTDUMP },	{ VMA_DONT_FORK, MADV_DONTFORK },
		{ VMA_WIPE_ON_FORK, MADV_WIPEONFORK },	{ VMA_HUGE_PAGES, MADV_HUGEPAGE },
		{ VMA_NO_HUGE_PAGES, MADV_NOHUGEPAGE }, { VMA_RANDOM, MADV_RANDOM },
		{ VMA_SEQUENTIAL, MADV_SEQUENTIAL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(advised); i++) {
		if (flags & advised[i].flag)
			syscall(SYS_madvise, vma->start, length_of(vma), advised[i].advice);
	}
	/* After mlockall(MCL_FUTURE) a new mapping starts out locked. */
	if (flags & VMA_LOCKED)
		syscall(SYS_mlock2, vma->start, length_of(vma),
			flags & VMA_LOCKED_ON_FAULT ? MLOCK_ONFAULT : 0);
	else
		syscall(SYS_munlock, vma->start, length_of(vma));
}

static void apply_protection(const struct vma *vma)
{
	if (vma->protection_key)
		syscall(SYS_pkey_mprotect, vma->start, length_of(vma), (long)vma->protection,
			vma->protection_key);
	else if (vma->protection != READ_WRITE)
		syscall(SYS_mprotect, vma->start, length_of(vma), (long)vma->protection);
}

void pages_restore(const struct vma *vma)
{
	apply_flags(vma, pages_flags(vma));
	apply_protection(vma);
}

bool pages_map_private(const struct vma *vma, int placement)
{
	if (!sys_mmap(vma->start, length_of(vma), READ_WRITE, ANONYMOUS | placement, -1, 0))
		return false;
	pages_restore(vma);
	return true;
}

static bool map_shared(int fd, const struct vma *vma, bool wipe)
{
	if (!sys_mmap(vma->start, length_of(vma), vma->protection,
		      MAP_SHARED | MAP_FIXED | (wipe ? MAP_NORESERVE : 0), fd, vma->offset))
		return false;
	apply_flags(vma, vma->flags & ~VMA_WIPE_ON_FORK);
	apply_protection(vma);
	return true;
}

bool pages_wipe_on_fork(const struct vma *vma, bool wipe)
{
	const int fd = descriptor_get(&file);
	struct vma_reader reader;
	struct vma now;
	bool done;

	if (fd < 0)
		return false;
	done = map_shared(fd, vma, wipe);
	descriptor_put(&file);
	/* Where overcommitting is forbidden, Linux drops MAP_NORESERVE. */
	vma_open_with_flags(&reader);
	done = done && vma_next(&reader, vma->start, &now) &&
	       !(now.flags & VMA_NO_RESERVE) == !wipe;
	vma_close(&reader);
	return done;
}

/* Copies the pages that exist; all others read as zeros on both sides. */
static int copy_existing(int fd, int pagemap, const struct vma *vma)
{
	const uint64_t page = getpagesize(), pages = length_of(vma) / page;
	uint64_t entries[512] = { 0 };
	int error = 0;

	for (uint64_t done = 0; done < pages && !error; done += ARRAY_SIZE(entries)) {
		const uint64_t count = MIN(pages - done, ARRAY_SIZE(entries));

		error = file_to_memory(pagemap, (vma->start / page + done) * sizeof(entries[0]),
				       (uintptr_t)entries, count * sizeof(entries[0]));
		for (uint64_t first = 0, last = 0; first < count && !error; first = ++last) {
			const uint64_t at = (done + first) * page;

			while (last < count && (entries[last] & PAGE_EXISTS))
				last++;
			error = memory_to_file(fd, vma->offset + at, vma->start + at,
					       (last - first) * page);
		}
	}
	return error;
}

static int copy_in(void *vma)
{
	const int fd = descriptor_open_apart(&file, O_RDWR);
	int pagemap, error;

	if (fd < 0)
		return fd;
	pagemap = (int)syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/pagemap",
			       O_RDONLY | O_CLOEXEC);
	error = pagemap < 0 ? -errno : copy_existing(fd, pagemap, vma);
	if (pagemap >= 0)
		sys_close(pagemap);
	sys_close(fd);
	return error;
}

bool pages_move_in(uint64_t address, uint64_t length, uint64_t offset)
{
	struct vma vma = { .start = address,
			   .end = address + length,
			   .offset = offset,
			   .protection = READ_WRITE };
	const int fd = descriptor_get(&file);
	bool moved;

	if (fd < 0)
		return false;
	moved = !descriptors_run_apart(copy_in, &vma) && map_shared(fd, &vma, false);
	if (!moved)
		file_punch(fd, offset, length);
	descriptor_put(&file);
	return moved;
}

static bool copy_out(int fd, uint64_t to, const struct vma *vma)
{
	const off_t end = (off_t)(vma->offset + length_of(vma));

	for (off_t hole = (off_t)vma->offset; hole < end;) {
		const off_t data = lseek(fd, hole, SEEK_DATA);

		if (data < 0 || data >= end)
			return data >= 0 || errno == ENXIO;
		hole = lseek(fd, data, SEEK_HOLE);
		hole = hole < 0 ? end : MIN(hole, end);
		if (file_to_memory(fd, data, to + (data - vma->offset), hole - data))
			return false;
	}
	return true;
}

bool pages_copy(uint64_t to, const struct vma *vma)
{
	const int fd = descriptor_get(&file);
	bool copied;

	if (fd < 0)
		return false;
	copied = copy_out(fd, to, vma);
	descriptor_put(&file);
	return copied;
}

/* The new mapping is made in place and flagged while empty, so that it can join its neighbours. */
bool pages_move_out(const struct vma *vma)
{
	const int fd = descriptor_get(&file);
	bool moved;

	if (fd < 0)
		return false;
	moved = sys_mmap(vma->start, length_of(vma), READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0);
	if (moved) {
		apply_flags(vma, pages_flags(vma));
		moved = copy_out(fd, vma->start, vma);
	}
	/* Even an mmap() that fails may have removed what was there. */
	if (moved)
		apply_protection(vma);
	else
		map_shared(fd, vma, pages_flags(vma) & VMA_WIPE_ON_FORK);
	descriptor_put(&file);
	return moved;
}

void pages_free(uint32_t serial)
{
	const int fd = descriptor_get(&file);

	if (fd < 0)
		return;
	file_punch(fd, segment_offset(serial), segment_offset(1));
	descriptor_put(&file);
}
