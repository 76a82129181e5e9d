// SPDX-License-Identifier: MIT
// Allocates rings and doorbell records.
#include "providers/common/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "providers/common/report.h"

enum {
	RECORDS_PER_LINE = CACHE_LINE / RECORD_SIZE,
	LINES_PER_PAGE = RECORD_PAGE_SIZE / CACHE_LINE,
};

struct record_page {
	SLIST_ENTRY(record_page) link;
	struct ring memory;
	uint32_t number;
	uint64_t taken[RECORDS_PER_LINE]; /* for each place in a cache line, a bit for each line */
};

static void release_memory(const struct ring *ring)
{
	struct provider_pd *pd = ring->parent;

	if (ring->resource_type)
		pd->parent.free(&pd->ibv, pd->parent.pd_context, ring->base, ring->resource_type);
	else
		munmap(ring->base, ring->size);
}

/* Leaves the base NULL if the allocator declines. */
static int ask_allocator(struct ring *ring, enum ring_kind kind)
{
	struct provider_pd *pd = ring->parent;
	uint64_t type = (uint64_t)to_context(pd->ibv.context)->driver_id << 32 | kind;
	void *base =
		pd->parent.alloc(&pd->ibv, pd->parent.pd_context, ring->size, getpagesize(), type);

	if (base == IBV_ALLOCATOR_USE_DEFAULT)
		return 0;
	if (!base)
		return -ENOMEM;
	ring->base = base;
	ring->resource_type = type;
	if ((uintptr_t)base % getpagesize()) {
		release_memory(ring);
		return refuse(pd->ibv.context, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			      "a parent domain's allocator returned %p; align it to %d as asked",
			      base, getpagesize());
	}
	memset(base, 0, ring->size);
	return 0;
}

int ring_alloc(struct ring *ring, size_t size, struct ibv_pd *pd, enum ring_kind kind)
{
	struct ring made = {
		.size = align_up(size ? size : 1, getpagesize()),
		.parent = pd && to_pd(pd)->base ? to_pd(pd) : NULL,
	};
	int err = made.parent && made.parent->parent.alloc ? ask_allocator(&made, kind) : 0;

	if (err)
		return err;
	if (!made.base) {
		made.base = mmap(NULL, made.size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (made.base == MAP_FAILED)
			return -ENOMEM;
	}
	err = library_hide_from_fork(made.base, made.size);
	if (err) {
		release_memory(&made);
		return err;
	}
	if (made.parent)
		made.parent->users++;
	*ring = made;
	return 0;
}

void ring_free(struct ring *ring)
{
	if (!ring->base)
		return;
	library_show_to_fork(ring->base, ring->size);
	release_memory(ring);
	if (ring->parent)
		ring->parent->users--;
	ring->base = NULL;
}

void ring_discard(struct ring *ring)
{
	if (ring->resource_type || madvise(ring->base, ring->size, MADV_DONTNEED))
		memset(ring->base, 0, ring->size);
}

static bool take_record(struct record_page *page, bool dense, struct record *record)
{
	for (uint32_t place = 0; place < (dense ? RECORDS_PER_LINE : 1); place++) {
		uint32_t line, index;

		if (page->taken[place] == UINT64_MAX)
			continue;
		line = __builtin_ctzll(~page->taken[place]);
		index = line * RECORDS_PER_LINE + place;
		page->taken[place] |= 1ULL << line;
		*record = (struct record){
			.words = memset(page->memory.base + index * RECORD_SIZE, 0, RECORD_SIZE),
			.page = page,
			.index = page->number * RECORDS_PER_PAGE + index,
		};
		return true;
	}
	return false;
}

int record_alloc(struct record_pool *pool, uint32_t max_pages, struct record *record)
{
	struct record_page *page;

	SLIST_FOREACH(page, &pool->pages, link)
		if (take_record(page, pool->dense, record))
			return 0;

	page = pool->page_count < max_pages ? calloc(1, sizeof(*page)) : NULL;
	if (!page || ring_alloc(&page->memory, RECORD_PAGE_SIZE, NULL, RING_OTHER)) {
		free(page);
		return -ENOMEM;
	}
	page->number = pool->page_count++;
	SLIST_INSERT_HEAD(&pool->pages, page, link);
	take_record(page, pool->dense, record);
	return 0;
}

void record_free(struct record *record)
{
	uint32_t line = record->index / RECORDS_PER_LINE % LINES_PER_PAGE;

	if (!record->words)
		return;
	memset(record->words, 0, RECORD_SIZE);
	record->page->taken[record->index % RECORDS_PER_LINE] &= ~(1ULL << line);
	record->words = NULL;
}

void record_pool_free(struct record_pool *pool)
{
	while (!SLIST_EMPTY(&pool->pages)) {
		struct record_page *page = SLIST_FIRST(&pool->pages);

		SLIST_REMOVE_HEAD(&pool->pages, link);
		ring_free(&page->memory);
		free(page);
	}
}
