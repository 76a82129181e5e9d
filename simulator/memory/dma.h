// SPDX-License-Identifier: MIT
/*
 * Moves bytes between lists of buffers that have passed the protection checks. Shared pages are
 * reached through a mapping, and all others by system call. The last bytes of a copy land last.
 */
#pragma once

#include <string.h>

#include "simulator/memory/errand.h"

enum {
	DMA_MAX_PIECES = 64
};

struct dma_piece {
	uint8_t *mapped;       /* NULL unless all of it is in our address space for certain */
	uint64_t address;      /* in the owner's */
	struct region *region; /* NULL for the adapter's own memory */
	uint32_t length;
};

struct dma_list {
	struct space *space;
	unsigned int lane; /* of that space, which the caller holds */
	/* No completion will announce these bytes, so only the copy can show them to valgrind. */
	bool unannounced;
	uint32_t count;
	uint64_t length;
	struct dma_piece pieces[DMA_MAX_PIECES];
};

enum dma_result {
	DMA_DONE,
	DMA_SOURCE_GONE, /* the program has unmapped or protected registered memory */
	DMA_TARGET_GONE,
	DMA_PEER_DEAD,
};

static inline void dma_begin(struct dma_list *list, struct space *space, unsigned int lane)
{
	list->space = space;
	list->lane = lane;
	list->unannounced = false;
	list->pieces[0].mapped = NULL;
	list->count = 0;
	list->length = 0;
}

/* Adds memory of the adapter's own. The list never writes to a source. */
static inline void dma_add_bytes(struct dma_list *list, const void *bytes, uint32_t length)
{
	list->pieces[list->count++] = (struct dma_piece){ .mapped = (uint8_t *)bytes,
							  .address = (uintptr_t)bytes,
							  .length = length };
	list->length += length;
}

/* Adds part of a region, which the caller has checked. */
static inline void dma_add(struct dma_list *list, struct region *region, uint64_t iova,
			   uint32_t length)
{
	const uint64_t address = region->address + (iova - region->iova);
	const bool shared = address >= region->span.start && address + length <= region->span.end;

	list->pieces[list->count++] = (struct dma_piece){
		.mapped = shared ? span_at(list->space, &region->span, address) : NULL,
		.address = address,
		.region = region,
		.length = length,
	};
	list->length += length;
}

/* Programs poll the last byte or word of a write, so it lands whole, after all the others. */
static inline void copy_in_order(uint8_t *to, const uint8_t *from, uint32_t length)
{
	const uint32_t size = last_store_size((uintptr_t)to, length), body = length - size;
	union {
		uint64_t u64;
		uint32_t u32;
		uint16_t u16;
	} last;

	if (body)
		memmove(to, from, body);
	to += body;
	from += body;
	if (size == 8) {
		memcpy(&last, from, 8);
		__atomic_store_n((uint64_t *)to, last.u64, __ATOMIC_RELEASE);
	} else if (size == 4) {
		memcpy(&last, from, 4);
		__atomic_store_n((uint32_t *)to, last.u32, __ATOMIC_RELEASE);
	} else if (size == 2) {
		memcpy(&last, from, 2);
		__atomic_store_n((uint16_t *)to, last.u16, __ATOMIC_RELEASE);
	} else {
		__atomic_store_n(to, *from, __ATOMIC_RELEASE);
	}
}

enum dma_result dma_copy_slowly(const struct dma_list *to, uint64_t to_offset,
				const struct dma_list *from, uint64_t from_offset, uint64_t length);

/* Both lists are long enough, and at least one of them is in the own space. */
static inline enum dma_result dma_copy(const struct dma_list *to, uint64_t to_offset,
				       const struct dma_list *from, uint64_t from_offset,
				       uint64_t length)
{
	const struct dma_piece *target = to->pieces, *source = from->pieces;

	if (!length)
		return DMA_DONE;
	if (unlikely(!target->mapped || !source->mapped || to_offset + length > target->length ||
		     from_offset + length > source->length))
		return dma_copy_slowly(to, to_offset, from, from_offset, length);
	copy_in_order(target->mapped + to_offset, source->mapped + from_offset, length);
	return DMA_DONE;
}

/* Copies between a list and memory of the adapter's own. */
enum dma_result dma_read(void *to, const struct dma_list *from, uint64_t offset, uint32_t length);
enum dma_result dma_write(const struct dma_list *to, uint64_t offset, const void *from,
			  uint32_t length);
