// SPDX-License-Identifier: MIT
/* Maps the fabric's file chunk by chunk, and hands out blocks of it. */
#include "simulator/fabric/heap.h"

#include <assert.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/fabric/fabric.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/system.h"

static_assert(sizeof(struct fabric) <= HEAP_CHUNK, "the first chunk holds it");

struct fabric *fabric;
uint8_t *_Atomic heap_chunks[HEAP_CHUNKS];

/*
 * Valgrind cannot copy a mapping, as map_after() does, so it gets the whole file at once. That is
 * done in halves, since memcheck warns of any mapping of more than 256 MiB.
 */
static int attach_whole(int fd)
{
	enum {
		HALF = FABRIC_FILE_SIZE / 2
	};
	static_assert(HALF <= 256 << 20, "memcheck is silent");
	uint8_t *low = map_for_adapter(fd, 0, HALF);
	uint8_t *high = low ? map_for_adapter(fd, HALF, HALF) : NULL;

	if (!high) {
		const int error = -errno;

		if (low)
			sys_munmap(low, HALF);
		return error;
	}
	for (size_t offset = HEAP_CHUNK; offset < FABRIC_FILE_SIZE; offset += HEAP_CHUNK)
		heap_chunks[offset / HEAP_CHUNK] = (offset < HALF ? low : high) + offset % HALF;
	fabric = (struct fabric *)low;
	return 0;
}

int heap_attach(int fd)
{
	uint8_t *start;

	if (under_valgrind())
		return attach_whole(fd);
	start = map_for_adapter(fd, 0, HEAP_CHUNK);
	if (!start)
		return -errno;
	for (unsigned int i = 1; i < HEAP_CHUNKS && heap_chunks[i]; i++)
		heap_chunks[i] = NULL;
	fabric = (struct fabric *)start;
	return 0;
}

/*
 * Given an old size of 0, mremap() maps the same file once more, from that page on. The new mapping
 * would inherit a lock from mlockall().
 */
static uint8_t *map_after(const uint8_t *chunk)
{
	const size_t page = getpagesize();
	const uint8_t *last = chunk + HEAP_CHUNK - page;
	long start;

	syscall(SYS_munlock, last, page);
	start = syscall(SYS_mremap, last, 0L, page + HEAP_CHUNK, (long)MREMAP_MAYMOVE);
	if (start == -1)
		return NULL;
	sys_munmap(as_pointer(start), page);
	return as_pointer(start) + page;
}

void *heap_map(fabric_ref ref)
{
	const int saved_errno = errno;
	uint8_t *chunk = (uint8_t *)fabric;

	if (ref < HEAP_CHUNK || ref >= FABRIC_FILE_SIZE)
		return NULL;
	for (unsigned int i = 1; chunk && i <= ref / HEAP_CHUNK; i++) {
		uint8_t *other = heap_chunks[i];

		chunk = other ?: map_after(chunk);
		if (chunk && !other &&
		    !atomic_compare_exchange_strong(&heap_chunks[i], &other, chunk)) {
			sys_munmap(chunk, HEAP_CHUNK);
			chunk = other;
		}
	}
	if (!chunk)
		diag_report(RULE_SETUP,
			    "cannot map more of the fabric in %s: %s; raise `ulimit -v` or "
			    "vm.max_map_count",
			    fabric_directory(), strerror(errno));
	errno = saved_errno;
	return chunk ? chunk + ref % HEAP_CHUNK : NULL;
}

/*
 * Has Linux OR 0 into a word of each page. That changes nothing for a process that has taken the
 * block meanwhile, and a full file system gives EFAULT where a store would raise SIGBUS.
 */
static bool back(const uint8_t *block, size_t size)
{
	const uintptr_t start = (uintptr_t)block;

	for (uint64_t page = page_down(start); page < start + size; page += getpagesize()) {
		if (syscall(SYS_futex, page, (long)FUTEX_WAKE_OP_PRIVATE, 0L, 0L, page,
			    (long)FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) < 0)
			return false;
	}
	return true;
}

fabric_ref fabric_allocate(size_t size)
{
	fabric_ref end = fabric->heap_end, start;

	size = roundup(size, CACHE_LINE);
	do {
		const uint8_t *block;

		start = end % HEAP_CHUNK + size <= HEAP_CHUNK ? end : roundup(end, HEAP_CHUNK);
		if (start + size > FABRIC_FILE_SIZE) {
			diag_report(
				RULE_LIMIT,
				"the fabric in %s has used all its %d MiB; spread the work over "
				"several with --fabric",
				fabric_directory(), FABRIC_FILE_SIZE >> 20);
			return 0;
		}
		block = fabric_at(start);
		if (!block)
			return 0;
		if (!back(block, size)) {
			diag_report(RULE_SETUP,
				    "the fabric in %s cannot grow by %zu bytes: %s; make room "
				    "in " FABRIC_ROOT,
				    fabric_directory(), size, strerror(ENOSPC));
			return 0;
		}
	} while (!atomic_compare_exchange_strong(&fabric->heap_end, &end, start + size));
	return start;
}

void *fabric_find_or_allocate(_Atomic fabric_ref *place, size_t size)
{
	fabric_ref none = 0;

	/* Of two that come at once, one wastes its block. */
	if (!*place)
		atomic_compare_exchange_strong(place, &none, fabric_allocate(size));
	return fabric_at(*place);
}
