// SPDX-License-Identifier: MIT
// Memory that an adapter pins: rings and doorbell records. It comes in whole pages that hold
// nothing else, so that pinning and fork protection touch none of the program's data.
#pragma once

#include "providers/common/domain.h"

/* With the driver id in bits 63:32, the resource type that a parent domain's allocator is told. */
enum ring_kind {
	RING_QP = 1,
	RING_SRQ,
	RING_CQ,
	RING_OTHER
};

struct ring {
	uint8_t *base;
	size_t size;
	struct provider_pd *parent; /* the parent domain that the ring keeps busy, or NULL */
	uint64_t resource_type;	    /* 0 unless that domain's allocator gave the memory */
};

/* The memory is zeroed. The domain may be NULL. Freeing accepts a ring never allocated. */
int ring_alloc(struct ring *ring, size_t size, struct ibv_pd *pd, enum ring_kind kind);
void ring_free(struct ring *ring);

/* Zeroes a ring that the adapter has let go of and gives back its memory, but keeps it readable. */
void ring_discard(struct ring *ring);

enum {
	RECORD_SIZE = 8,
	RECORD_PAGE_SIZE = 4096,
	RECORDS_PER_PAGE = RECORD_PAGE_SIZE / RECORD_SIZE,
};

/* All zero is an empty pool. The context's objects_lock guards it. */
struct record_pool {
	SLIST_HEAD(, record_page) pages;
	uint32_t page_count;
	bool dense; /* records are scarce, so they share cache lines once a page has none left */
};

struct record {
	__be32 *words; /* two of them; NULL when no record is held */
	struct record_page *page;
	uint32_t index; /* counted through the pool's pages, in the order of their allocation */
};

/* The record is zeroed. The pool does not grow beyond max_pages. */
int record_alloc(struct record_pool *pool, uint32_t max_pages, struct record *record);
void record_free(struct record *record);
void record_pool_free(struct record_pool *pool);
