// SPDX-License-Identifier: MIT
/* Mapping and copying through memfds. */
#include "simulator/runtime/system.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "simulator/observe/report/memcheck.h"

#define HINT_DISTANCE (UINT64_C(256) << 30)
#define HINT_RANGE (HINT_DISTANCE / 2)

/*
 * An address far below where mmap() is at work. Our mappings would otherwise come between a
 * provider's rings, which then could not merge. Linux ignores a hint that is taken.
 */
static uint64_t next_hint(uint64_t length)
{
	static _Atomic uint64_t used;
	const uint64_t here = page_down((uintptr_t)&used);
	const uint64_t offset = atomic_fetch_add(&used, page_up(length)) % HINT_RANGE;

	return here > 2 * HINT_DISTANCE ? here - HINT_DISTANCE + offset : 0;
}

uint8_t *map_for_adapter(int fd, uint64_t offset, uint64_t length)
{
	/*
	 * After mlockall(MCL_FUTURE) Linux would fill a new mapping and count it against the limit.
	 * One inaccessible page escapes the first, and growing it once unlocked escapes the second.
	 */
	const uint64_t page = getpagesize();
	uint8_t *first = sys_mmap(next_hint(length), page, PROT_NONE,
				  fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, offset);
	long start;

	if (!first)
		return NULL;
	syscall(SYS_munlock, first, page);
	syscall(SYS_mprotect, first, page, (long)sparse_protection());
	syscall(SYS_madvise, first, page, MADV_DONTDUMP);
	start = syscall(SYS_mremap, first, page, length, MREMAP_MAYMOVE);
	if (start != -1)
		return as_pointer(start);
	sys_munmap(first, page);
	return NULL;
}

static int transfer(long call, int fd, uint64_t offset, uint64_t address, uint64_t length)
{
	int error = 0;

	/* An adapter may read uninitialised bytes, and reports a bad address in its own way. */
	VALGRIND_DISABLE_ERROR_REPORTING;
	for (uint64_t done = 0; done < length && !error;) {
		const long count = syscall(call, fd, address + done, length - done, offset + done);

		if (count > 0)
			done += count;
		else if (!count || errno != EINTR)
			error = count ? -errno : -EIO;
	}
	VALGRIND_ENABLE_ERROR_REPORTING;
	return error;
}

int file_to_memory(int fd, uint64_t offset, uint64_t address, uint64_t length)
{
	return transfer(SYS_pread64, fd, offset, address, length);
}

int memory_to_file(int fd, uint64_t offset, uint64_t address, uint64_t length)
{
	return transfer(SYS_pwrite64, fd, offset, address, length);
}

int file_resize(int fd, uint64_t size)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur)
		return -EFBIG;
	return ftruncate(fd, size) ? -errno : 0;
}

void file_punch(int fd, uint64_t offset, uint64_t length)
{
	syscall(SYS_fallocate, fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
}
