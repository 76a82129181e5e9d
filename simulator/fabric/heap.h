// SPDX-License-Identifier: MIT
/*
 * The part of the fabric's file that is handed out in blocks. A process maps it only as far as it
 * is used, so it costs little address space and mlockall() finds no holes to fill. Nothing here
 * takes a lock or needs a descriptor. Blocks are never freed: their users reuse them.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "simulator/observe/report/diag.h"

/* A block's offset in the file, or 0 for none. */
typedef uint32_t fabric_ref;

enum {
	/* The file is mapped in chunks, and no block spans two. The first holds struct fabric. */
	HEAP_CHUNK = 256 * 1024,
	HEAP_CHUNKS = 2048,
	FABRIC_FILE_SIZE = HEAP_CHUNKS * HEAP_CHUNK
};

/* Where this process has mapped each. The first entry stays NULL, for the sake of ref 0. */
extern uint8_t *_Atomic heap_chunks[HEAP_CHUNKS];

void *heap_map(fabric_ref ref);

/* Gives NULL for 0, and after a finding if the address space is used up. Keeps errno. */
static inline void *fabric_at(fabric_ref ref)
{
	uint8_t *chunk = atomic_load_explicit(&heap_chunks[ref / HEAP_CHUNK % HEAP_CHUNKS],
					      memory_order_acquire);

	return likely(chunk) ? chunk + ref % HEAP_CHUNK : heap_map(ref);
}

/*
 * A block of at most HEAP_CHUNK zeros, on a cache line's boundary, mapped and backed with memory.
 * Returns 0 after a finding if there is no room.
 */
fabric_ref fabric_allocate(size_t size);

/* The block that *place names, which gets a new one if it has none. NULL as above. */
void *fabric_find_or_allocate(_Atomic fabric_ref *place, size_t size);

/* Maps the start of the file, and sets `fabric`. Returns 0 or -errno. */
int heap_attach(int fd);
