// SPDX-License-Identifier: MIT
/*
 * Allocates rings from windows of a file, so that a peer needs few mappings however many QPs there
 * are. Pinning needs none of the care of sharing.c: until the command returns, the pages are the
 * provider's alone.
 */
#include "simulator/memory/ring.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "simulator/memory/region.h"
#include "simulator/memory/user.h"
#include "simulator/memory/vma.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/system.h"

enum {
	FIRST_WINDOW = 1 << 20,
	LARGEST_WINDOW = 1 << WINDOW_SHIFT
};

struct ring_block {
	struct ring_pool *pool;
	ring_ref ref;
	unsigned int order;  /* log2 of its size */
	unsigned int holds;  /* records of many queues share a page */
	uint64_t start, end; /* the program's pages that it stands for, if pinned */
	SLIST_ENTRY(ring_block) next_free;
};

static struct ring_pool own_pool = { .fd = -1 };
static void *pinned; /* a tsearch() tree of blocks, by address */

/* Overlapping blocks compare equal. */
static int compare_pages(const void *left, const void *right)
{
	const struct ring_block *a = left, *b = right;

	return a->end <= b->start ? -1 : a->start >= b->end;
}

static void set_window(unsigned int index, const struct window *window)
{
	space_halt();
	own_space->file->windows[index] = *window;
	own_space->file->window_changes++;
	space_resume();
}

static int add_window(struct ring_pool *pool, uint64_t least)
{
	const struct window *windows = own_space->file->windows;
	struct window window = { .serial = own_space->file->window_changes + 1 };
	unsigned int index = 1; /* so that no ring_ref is 0 */
	struct stat status;
	int error;

	if (pool->fd < 0)
		pool->fd = descriptor_set_aside(memfd_create("softhca-rings", MFD_CLOEXEC));
	if (fstat(pool->fd, &status))
		return -errno;
	while (index < SPACE_WINDOWS && windows[index].serial)
		index++;
	if (index == SPACE_WINDOWS)
		return -ENOMEM;
	window.file = remote_file_of(pool->fd);
	window.offset = page_up(status.st_size);
	window.length = MIN(MAX(MAX(4 * pool->window_length, FIRST_WINDOW), least), LARGEST_WINDOW);
	error = file_resize(pool->fd, window.offset + window.length);
	if (error)
		return error;
	set_window(index, &window);
	if (!space_map_windows(own_space)) {
		set_window(index, &(struct window){ 0 });
		return -ENOMEM;
	}
	pool->window_length = window.length;
	pool->next = (ring_ref)index << WINDOW_SHIFT;
	pool->end = pool->next + window.length;
	return 0;
}

static struct ring_block *take_block(struct ring_pool *pool, uint64_t length)
{
	unsigned int order = __builtin_ctz(getpagesize());
	struct ring_block *block;

	if (length > LARGEST_WINDOW)
		return NULL;
	while (UINT64_C(1) << order < length)
		order++;
	block = SLIST_FIRST(&pool->free_blocks[order]);
	if (block) {
		SLIST_REMOVE_HEAD(&pool->free_blocks[order], next_free);
		return block;
	}
	length = UINT64_C(1) << order;
	if (pool->end - pool->next < length && add_window(pool, length))
		return NULL;
	block = malloc(sizeof(*block));
	if (!block)
		return NULL;
	*block = (struct ring_block){ .pool = pool, .ref = pool->next, .order = order };
	pool->next += length;
	return block;
}

int ring_allocate(struct ring *ring, struct ring_pool *pool, uint64_t length)
{
	struct ring_block *block = take_block(pool ? pool : &own_pool, length);

	if (!block)
		return diag_refuse(ENOMEM, RULE_LIMIT,
				   "no room for a ring of %" PRIu64
				   " bytes; make the queues smaller or fewer",
				   length);
	block->holds = 1;
	*ring = (struct ring){ .block = block, .ref = block->ref };
	return 0;
}

uint64_t ring_file_offset(const struct ring *ring)
{
	return own_space->file->windows[ring->ref >> WINDOW_SHIFT].offset +
	       (ring->ref & (LARGEST_WINDOW - 1));
}

static bool is_plain_memory(uint64_t start, uint64_t end)
{
	struct vma_reader reader;
	struct vma vma;

	if (vma_open(&reader))
		return false;
	while (start < end && vma_next(&reader, start, &vma) && vma.start <= start) {
		if (under_valgrind()) /* whose heap is executable for no purpose of the program's */
			vma.protection &= ~PROT_EXEC;
		if (!vma_is_plain_memory(&vma))
			break;
		start = vma.end;
	}
	vma_close(&reader);
	return start >= end;
}

static int move_in(struct ring *ring, uint64_t start, uint64_t end)
{
	const int error = ring_allocate(ring, NULL, end - start);

	if (error)
		return error;
	ring->block->start = start;
	ring->block->end = end;
	if (tsearch(ring->block, &pinned, compare_pages) &&
	    !memory_to_file(own_pool.fd, ring_file_offset(ring), start, end - start) &&
	    sys_mmap(start, end - start, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		     own_pool.fd, ring_file_offset(ring)))
		return 0;
	ring_release(ring);
	return diag_refuse(ENOMEM, RULE_LIMIT,
			   "cannot map one more ring; raise vm.max_map_count, or use fewer queues");
}

int ring_pin(struct ring *ring, uint64_t address, uint64_t length)
{
	const struct ring_block pages = { .start = page_down(address),
					  .end = page_up(address + length) };
	struct ring_block **found = tfind(&pages, &pinned, compare_pages);
	int error = 0;

	if (found && (*found)->start <= pages.start && (*found)->end >= pages.end &&
	    pages.start < pages.end) {
		ring->block = *found;
		ring->block->holds++;
	} else if (found || pages.start >= pages.end || !is_plain_memory(pages.start, pages.end)) {
		error = diag_refuse(EFAULT, RULE_BAD_COMMAND,
				    "the %" PRIu64 " bytes at %#" PRIx64
				    " cannot be a ring or doorbell "
				    "record; give it private anonymous pages of its own",
				    length, address);
	} else {
		error = move_in(ring, pages.start, pages.end);
	}
	if (!error)
		ring->ref = ring->block->ref + (address - ring->block->start);
	return error;
}

int ring_pin_key(struct ring *ring, uint32_t key, uint64_t length)
{
	struct region *region = region_find(own_space, key);

	if (!region || region->kind != REGION_MEMORY || region->length < length ||
	    region->address != page_down(region->address))
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "key %#x names no page-aligned region of %" PRIu64
				   " bytes; register the ring before creating its queue",
				   key, length);
	region_keep_private(region);
	return ring_pin(ring, region->address, length);
}

/* A careless program may have unmapped the pages, and mapped something else there. */
static bool still_mapped(const struct ring_block *block)
{
	uint8_t *byte = ring_at(own_space, block->ref);
	uint8_t seen[2] = { 0 };
	int error = 0;

	for (unsigned int i = 0; i < 2; i++) {
		__atomic_fetch_xor(byte, 0xff, __ATOMIC_SEQ_CST);
		error |= copy_from_user(&seen[i], block->start, 1);
	}
	return !error && seen[0] != seen[1];
}

static void move_out(const struct ring_block *block)
{
	const uint64_t length = block->end - block->start;
	uint8_t *copy =
		sys_mmap(0, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (!copy)
		return;
	memcpy(copy, ring_at(own_space, block->ref), length);
	if (!sys_replace(block->start, copy, length))
		sys_munmap(copy, length);
}

void ring_release(struct ring *ring)
{
	struct ring_block *block = ring->block;

	if (block && !--block->holds) {
		const struct ring whole = { .block = block, .ref = block->ref };

		if (block->end) {
			if (still_mapped(block))
				move_out(block);
			tdelete(block, &pinned, compare_pages);
			block->start = block->end = 0;
		}
		file_punch(block->pool->fd, ring_file_offset(&whole), UINT64_C(1) << block->order);
		SLIST_INSERT_HEAD(&block->pool->free_blocks[block->order], block, next_free);
	}
	*ring = (struct ring){ 0 };
}

static void forget_pool(struct ring_pool *pool)
{
	for (unsigned int order = 0; order <= WINDOW_SHIFT; order++) {
		struct ring_block *block;

		while ((block = SLIST_FIRST(&pool->free_blocks[order]))) {
			SLIST_REMOVE_HEAD(&pool->free_blocks[order], next_free);
			free(block);
		}
	}
	*pool = (struct ring_pool){ .fd = pool->fd };
}

void ring_pool_close(struct ring_pool *pool)
{
	if (own_space && pool->window_length) {
		for (unsigned int i = 0; i < SPACE_WINDOWS; i++) {
			const struct window *window = &own_space->file->windows[i];

			if (window->serial && window->file.fd == pool->fd)
				set_window(i, &(struct window){ 0 });
		}
		space_map_windows(own_space);
	}
	forget_pool(pool);
}

void rings_finish(void)
{
	forget_pool(&own_pool);
	if (own_pool.fd >= 0)
		close(own_pool.fd);
	own_pool.fd = -1;
}

static void make_private(void *block)
{
	move_out(block);
	free(block);
}

void rings_after_fork(void)
{
	tdestroy(pinned, make_private);
	pinned = NULL;
	rings_finish();
}
