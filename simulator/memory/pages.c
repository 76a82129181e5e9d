// SPDX-License-Identifier: MIT
/*
 * The remapping behind shared pages. The pages being moved may hold heap or static data, since some
 * programs round their regions outwards, so each move writes only to the stack until it is whole.
 */
#include "simulator/memory/pages.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "simulator/runtime/system.h"

enum {
	READ_WRITE = PROT_READ | PROT_WRITE,
	ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS
};

/* In an entry of /proc/self/pagemap: the page is in memory, or in swap. */
#define PAGE_EXISTS (UINT64_C(3) << 62)

/* A copy of one mapping, which follows this header page. */
struct snapshot {
	struct snapshot *next;
	struct vma vma;
};

static struct snapshot *snapshots;

/* Of the space's file. pages_discard() reads them without a lock. */
static _Atomic uint64_t file_device, file_inode;

atomic_bool pages_left_mapped;

static uint32_t file_segment(const struct vma *vma)
{
	return vma->inode == file_inode && vma->device == file_device ? vma->offset >> SEGMENT_SHIFT
								      : 0;
}

uint32_t pages_segment(const struct vma *vma)
{
	const uint32_t serial = vma->shared ? file_segment(vma) : 0;
	const struct view *view = &own_space->views->segments[serial % SPACE_SEGMENTS];

	return view->start && as_pointer(vma->start) == view->start ? 0 : serial;
}

/* Copies the pages that exist; all others read as zeros on both sides. */
static bool copy_existing(int pagemap, uint64_t address, uint64_t length, uint64_t offset)
{
	const uint64_t page = getpagesize(), pages = length / page;
	uint64_t entries[512] = { 0 };

	for (uint64_t done = 0; done < pages; done += ARRAY_SIZE(entries)) {
		const uint64_t count = MIN(pages - done, ARRAY_SIZE(entries));

		if (file_to_memory(pagemap, (address / page + done) * sizeof(entries[0]),
				   (uintptr_t)entries, count * sizeof(entries[0])))
			return false;
		for (uint64_t first = 0, last = 0; first < count; first = ++last) {
			const uint64_t at = (done + first) * page;

			while (last < count && (entries[last] & PAGE_EXISTS))
				last++;
			if (last > first && memory_to_file((own_space_file.number - 1), offset + at,
							   address + at, (last - first) * page))
				return false;
		}
	}
	return true;
}

bool pages_move_in(uint64_t address, uint64_t length, uint64_t offset)
{
	const int pagemap =
		syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	struct stat status;
	bool moved = pagemap >= 0 && !fstat((own_space_file.number - 1), &status);

	if (moved) {
		file_device = status.st_dev;
		file_inode = status.st_ino;
		moved = copy_existing(pagemap, address, length, offset) &&
			sys_mmap(address, length, READ_WRITE, MAP_SHARED | MAP_FIXED,
				 (own_space_file.number - 1), offset);
	}
	if (pagemap >= 0)
		sys_close(pagemap);
	if (!moved)
		file_punch((own_space_file.number - 1), offset, length);
	return moved;
}

/* Fills private memory from the parts of the file that have data: by reading, or by faulting. */
static bool fill(int fd, uint64_t address, const struct vma *vma, bool by_fault)
{
	const off_t end = vma->offset + (vma->end - vma->start);
	off_t data, hole = vma->offset;

	while (hole < end && (data = lseek(fd, hole, SEEK_DATA)) >= 0 && data < end) {
		const uint64_t at = address + (data - vma->offset);

		hole = lseek(fd, data, SEEK_HOLE);
		hole = hole < 0 ? end : MIN(hole, end);
		if (by_fault ? syscall(SYS_madvise, at, hole - data, MADV_POPULATE_WRITE)
			     : file_to_memory(fd, data, at, hole - data))
			return false;
	}
	return true;
}

static void restore_protection(uint64_t address, const struct vma *vma)
{
	if (vma->protection != READ_WRITE)
		syscall(SYS_mprotect, address, vma->end - vma->start, vma->protection);
}

/*
 * Anonymous memory is just what the program had. With other threads about, a private mapping of the
 * same file is the only way: it takes over in one step, and loses no store.
 */
static bool make_private(const struct vma *vma, bool alone)
{
	const uint64_t length = vma->end - vma->start;
	const int fd = (own_space_file.number - 1);
	bool filled;

	if (alone && sys_mmap(vma->start, length, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) &&
	    fill(fd, vma->start, vma, false)) {
		filled = true;
	} else {
		pages_left_mapped = true;
		filled = sys_mmap(vma->start, length, READ_WRITE, MAP_PRIVATE | MAP_FIXED, fd,
				  vma->offset) &&
			 fill(fd, vma->start, vma, true);
	}
	restore_protection(vma->start, vma);
	return filled;
}

struct move {
	uint64_t offset, end_offset;
	bool alone;
	uint64_t found;
	bool failed;
};

static void move_out_between(struct move *move, uint64_t address, uint64_t end)
{
	struct vma_reader reader;
	struct vma vma;

	if (vma_open(&reader)) {
		move->failed = true;
		return;
	}
	for (; address < end && vma_next(&reader, address, &vma); address = vma.end) {
		const uint64_t first = MAX(vma.offset, move->offset);
		const uint64_t last = MIN(vma.offset + (vma.end - vma.start), move->end_offset);
		struct vma part = vma;

		if (!pages_segment(&vma) || first >= last)
			continue;
		part.offset = first;
		part.start = vma.start + (first - vma.offset);
		part.end = part.start + (last - first);
		move->failed |= !make_private(&part, move->alone);
		move->found += last - first;
	}
	vma_close(&reader);
}

void pages_move_out(uint64_t address, uint64_t length, uint64_t offset, bool to_the_end, bool alone)
{
	struct move move = {
		.offset = offset,
		.end_offset = to_the_end ? segment_offset((offset >> SEGMENT_SHIFT) + 1)
					 : offset + length,
		.alone = alone,
	};

	move_out_between(&move, address, address + length);
	if (move.found != length)
		move_out_between(&move, 0, UINT64_MAX);
	/* Leaking the file's pages is better than losing what they hold. */
	if (!move.failed)
		file_punch((own_space_file.number - 1), offset, move.end_offset - offset);
}

void pages_discard(uint64_t address, uint64_t length)
{
	const uint64_t end = page_up(address + length);
	const int saved_errno = errno;
	struct vma_reader reader;
	struct vma vma;

	if (address == page_down(address) && !vma_open(&reader)) {
		for (; address < end && vma_next(&reader, address, &vma); address = vma.end) {
			address = MAX(address, vma.start);
			if (address < end && file_segment(&vma))
				sys_mmap(address, MIN(vma.end, end) - address, vma.protection,
					 ANONYMOUS | MAP_FIXED, -1, 0);
		}
		vma_close(&reader);
	}
	errno = saved_errno;
}

void pages_snapshot(void)
{
	struct vma_reader reader;
	struct vma vma;
	bool complete = !vma_open(&reader);

	for (uint64_t address = 0; complete && vma_next(&reader, address, &vma);
	     address = vma.end) {
		struct snapshot *snapshot;

		if (!pages_segment(&vma))
			continue;
		snapshot =
			(struct snapshot *)sys_mmap(0, getpagesize() + (vma.end - vma.start),
						    READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1, 0);
		complete = snapshot;
		if (!snapshot)
			break;
		*snapshot = (struct snapshot){ snapshots, vma };
		snapshots = snapshot;
		complete = fill((own_space_file.number - 1), (uintptr_t)snapshot + getpagesize(),
				&vma, false);
	}
	vma_close(&reader);
	if (!complete)
		diag_report(RULE_SETUP,
			    "no memory to give a forked child its own copy of registered "
			    "memory, so it shares the parent's; run with --dma copy");
}

void pages_end_snapshot(bool install)
{
	/* Our own static data could be among the pages that are replaced. */
	struct snapshot *snapshot = snapshots;

	while (snapshot) {
		const struct snapshot taken = *snapshot;
		const uint64_t length = taken.vma.end - taken.vma.start;
		const bool moved =
			install &&
			sys_replace(taken.vma.start, (uint8_t *)snapshot + getpagesize(), length);

		if (moved)
			restore_protection(taken.vma.start, &taken.vma);
		sys_munmap(snapshot, getpagesize() + (moved ? 0 : length));
		snapshot = taken.next;
	}
	snapshots = NULL;
}
