// SPDX-License-Identifier: MIT
/*
 * Allocates rings from memfds, and pins those of providers by moving them into one. Pinning needs
 * none of the care of sharing: until the command returns, the pages are the provider's alone.
 *
 * A pinned page lies in the file at the offset that equals its address. Linux can then merge the
 * mappings of neighbouring rings, as it does while they are anonymous.
 */
#include "simulator/memory/ring.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "simulator/memory/extent.h"
#include "simulator/memory/mappings/vma.h"
#include "simulator/memory/region.h"
#include "simulator/memory/user.h"
#include "simulator/runtime/guarded_copy.h"
#include "simulator/runtime/system.h"

/* In the own pool, allocated rings lie above every address. */
#define OWN_POOL_SIZE (UINT64_C(1) << 62)
#define OWN_POOL_START (OWN_POOL_SIZE / 2)

struct ring_block {
	struct ring_pool *pool;
	ring_ref ref;
	uint64_t start,
		end;	    /* in the pool's file; for a pinned one, also in the program's memory */
	unsigned int holds; /* records of many queues share a page */
	bool is_pinned;
	SLIST_ENTRY(ring_block) next_free;
};

static struct ring_pool own_pool;
static void *pinned; /* a tsearch() tree of blocks, by address */

/* Overlapping blocks compare equal. */
static int compare_pages(const void *left, const void *right)
{
	const struct ring_block *a = left, *b = right;

	return a->end <= b->start ? -1 : a->start >= b->end;
}

static int grow_pool(struct ring_pool *pool, uint64_t least)
{
	const int fd = descriptor_get(&pool->descriptor);
	struct stat status;
	int error;

	if (fd < 0)
		return fd;
	error = syscall(SYS_fstat, fd, &status) ? -errno : 0;
	if (!error && !pool->next)
		pool->next = page_up(status.st_size);
	if (!error && pool->next + least > (uint64_t)status.st_size)
		error = file_resize(fd, pool->next + least);
	descriptor_put(&pool->descriptor);
	if (!error && !pool->file.inode)
		pool->file = process_offer_file(&pool->descriptor);
	return error;
}

int rings_start(void)
{
	int error =
		descriptor_adopt(&own_pool.descriptor, memfd_create("softhca-rings", MFD_CLOEXEC));

	own_pool.next = OWN_POOL_START;
	if (!error)
		error = grow_pool(&own_pool, OWN_POOL_SIZE - OWN_POOL_START);
	if (!error)
		return 0;
	rings_finish();
	return diag_refuse(-error, RULE_SETUP,
			   "cannot make the memory for rings, a large sparse memfd: %s; lift "
			   "`ulimit -f` and `ulimit -n`",
			   strerror(-error));
}

static unsigned int order_of(uint64_t length)
{
	return 64 - __builtin_clzll(MAX(length, (uint64_t)getpagesize()) - 1);
}

static struct ring_block *take_block(struct ring_pool *pool, unsigned int order)
{
	struct ring_block *block = SLIST_FIRST(&pool->free_blocks[order]);

	if (block) {
		SLIST_REMOVE_HEAD(&pool->free_blocks[order], next_free);
		return block;
	}
	block = grow_pool(pool, UINT64_C(1) << order) ? NULL : malloc(sizeof(*block));
	if (!block)
		return NULL;
	*block = (struct ring_block){ .pool = pool, .start = pool->next };
	block->end = pool->next += UINT64_C(1) << order;
	return block;
}

/* The loss of a pool's descriptor has been reported, and is no matter of limits. */
static int hold_first(struct ring *ring, const struct ring_pool *pool, struct ring_block *block,
		      uint64_t length)
{
	if (block) {
		block->holds = 1;
		block->ref =
			extent_get(&block->pool->file, block->start, block->end - block->start);
		*ring = (struct ring){ .block = block, .ref = block->ref };
	}
	if (block && block->ref)
		return 0;
	ring_release(ring);
	if (pool->descriptor.lost)
		return -ENOMEM;
	return diag_refuse(ENOMEM, RULE_LIMIT,
			   "no room for a ring of %" PRIu64
			   " bytes; make the queues smaller or fewer",
			   length);
}

int ring_allocate(struct ring *ring, struct ring_pool *pool, uint64_t length)
{
	const unsigned int order = order_of(length);

	pool = pool ?: &own_pool;
	return hold_first(ring, pool, order > LARGEST_RING_SHIFT ? NULL : take_block(pool, order),
			  length);
}

uint64_t ring_file_offset(const struct ring *ring)
{
	return extent_file_offset(ring->ref);
}

static bool can_be_moved(uint64_t start, uint64_t end)
{
	struct vma_reader reader;
	struct vma vma;

	/* A ring may share a mapping with this thread's stack, but not its very pages. */
	if ((uintptr_t)__builtin_frame_address(0) - start < end - start)
		return false;
	vma_open(&reader);
	while (start < end && vma_next(&reader, start, &vma) && vma.start <= start) {
		/* Under valgrind or READ_IMPLIES_EXEC, the heap is executable to no purpose. */
		vma.protection &= ~PROT_EXEC;
		if (!vma_is_private_memory(&vma))
			break;
		start = vma.end;
	}
	vma_close(&reader);
	return start >= end;
}

static bool map_in_place(const struct ring_block *block)
{
	const uint64_t start = block->start, length = block->end - start;
	const int fd = descriptor_get(&own_pool.descriptor);
	bool mapped;

	if (fd < 0)
		return false;
	mapped = (guarded_copy_is_possible() ? guarded_copy(ring_at(own_space, block->ref),
							    as_pointer(start), length, 0)
					     : !memory_to_file(fd, start, start, length)) &&
		 sys_mmap(start, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, start);
	descriptor_put(&own_pool.descriptor);
	return mapped;
}

static int move_in(struct ring *ring, uint64_t start, uint64_t end)
{
	struct ring_block *block =
		order_of(end - start) > LARGEST_RING_SHIFT ? NULL : malloc(sizeof(*block));
	int error;

	if (block)
		*block = (struct ring_block){
			.pool = &own_pool, .start = start, .end = end, .is_pinned = true
		};
	error = hold_first(ring, &own_pool, block, end - start);
	if (error || (tsearch(block, &pinned, compare_pages) && map_in_place(block)))
		return error;
	ring_release(ring);
	if (own_pool.descriptor.lost)
		return -ENOMEM;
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
	} else if (found || pages.start >= pages.end || !can_be_moved(pages.start, pages.end)) {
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

bool record_page_is_the_providers(uint64_t address)
{
	const struct ring_block page = { .start = page_down(address), .end = address + 1 };

	return address == page.start || tfind(&page, &pinned, compare_pages);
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
static bool still_mapped(const struct ring *ring)
{
	const uint64_t address = ring->block->start + (ring->ref - ring->block->ref);
	uint8_t *byte = ring_at(own_space, ring->ref); /* others in its page may be in use */
	uint8_t seen[2] = { 0 };
	int error = 0;

	for (unsigned int i = 0; i < 2; i++) {
		__atomic_fetch_xor(byte, 0xff, __ATOMIC_SEQ_CST);
		error |= copy_from_user(&seen[i], address, 1);
	}
	return !error && seen[0] != seen[1];
}

/* Mapped in place, since memory that has been moved there would not merge with its neighbours. */
static void move_out(const struct ring_block *block)
{
	/* The block may itself lie in the pages, which are zeros for a moment. */
	const uint64_t length = block->end - block->start;
	const uint8_t *contents = ring_at(own_space, block->ref);
	uint8_t *copy = sys_mmap(block->start, length, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);

	if (copy)
		memcpy(copy, contents, length);
}

static void give_back(const struct ring *ring)
{
	struct ring_block *block = ring->block;
	struct ring_pool *pool = block->pool;
	const uint64_t length = block->end - block->start;
	int fd;

	if (block->is_pinned && block->ref && still_mapped(ring))
		move_out(block);
	if (block->ref)
		extent_put(block->ref);
	fd = descriptor_get(&pool->descriptor);
	if (fd >= 0) {
		file_punch(fd, block->start, length);
		descriptor_put(&pool->descriptor);
	}
	if (block->is_pinned) {
		tdelete(block, &pinned, compare_pages);
		free(block);
	} else {
		SLIST_INSERT_HEAD(&pool->free_blocks[order_of(length)], block, next_free);
	}
}

void ring_release(struct ring *ring)
{
	if (ring->block && !--ring->block->holds)
		give_back(ring);
	*ring = (struct ring){ 0 };
}

void ring_pool_close(struct ring_pool *pool)
{
	if (own_space && pool->file.inode)
		extents_drop(&pool->file);
	for (unsigned int order = 0; order <= LARGEST_RING_SHIFT; order++) {
		struct ring_block *block;

		while ((block = SLIST_FIRST(&pool->free_blocks[order]))) {
			SLIST_REMOVE_HEAD(&pool->free_blocks[order], next_free);
			free(block);
		}
	}
	pool->file = (struct remote_file){ 0 };
	pool->next = 0;
}

void rings_finish(void)
{
	extents_finish();
	ring_pool_close(&own_pool);
	descriptor_close(&own_pool.descriptor);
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
