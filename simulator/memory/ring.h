// SPDX-License-Identifier: MIT
/*
 * Memory that the adapter and its peers address directly: rings, doorbell records and the adapter's
 * own tables. Callers hold the kernel's mutex. Failures have been reported.
 */
#pragma once

#include <sys/queue.h>

#include "simulator/memory/space.h"

struct ring_block;

enum {
	LARGEST_RING_SHIFT = 28
};

/* A file that rings are allocated from. It is zeroed, and then given its descriptor. */
struct ring_pool {
	struct descriptor descriptor;
	struct remote_file file; /* with inode 0 until the first ring */
	uint64_t next;		 /* the offset from which on it is unused */
	SLIST_HEAD(, ring_block) free_blocks[LARGEST_RING_SHIFT + 1];
};

/* A hold on such memory. One that is zeroed holds nothing. */
struct ring {
	struct ring_block *block;
	ring_ref ref;
	uint64_t address; /* instead of those two, of a record that stays in place; see record.h */
	uint64_t charge;  /* what Linux counts against RLIMIT_MEMLOCK for it, beside any region */
};

/* Moves the pages that hold this part of the program's memory into shared memory. */
int ring_pin(struct ring *ring, uint64_t address, uint64_t length);

/* The same for the start of a region that the provider registered for the purpose. */
int ring_pin_key(struct ring *ring, uint32_t key, uint64_t length);

/* A provider fills a page with records from its start, so any other page is the program's. */
bool record_page_is_the_providers(uint64_t address);
/* Zeroed memory, from the process's own pool if pool is NULL. */
int ring_allocate(struct ring *ring, struct ring_pool *pool, uint64_t length);

/* Where allocated memory lies in its pool's file: the offset at which a provider maps it. */
uint64_t ring_file_offset(const struct ring *ring);

/* Pinned pages go back to the program with their contents. No request may still use them. */
void ring_release(struct ring *ring);

/* Everything from the pool has been released. Its descriptor is left open. */
void ring_pool_close(struct ring_pool *pool);

/* Open and close the process's own pool. */
int rings_start(void);
void rings_finish(void);

/* In a forked child: turns pinned pages into private copies, and forgets everything. */
void rings_after_fork(void);
