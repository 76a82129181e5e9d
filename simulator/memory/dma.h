// SPDX-License-Identifier: MIT
/*
 * Moves bytes between lists of buffers that have passed the protection checks. Shared pages and
 * shareable memory are reached through a mapping, and all others by system call. The last bytes of
 * a copy land last.
 */
#pragma once

#include <string.h>

#include "simulator/memory/bounce.h"
#include "simulator/memory/region.h"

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
	/* No completion will announce these bytes, so only the copy can show them to valgrind. */
	bool unannounced;
	uint32_t count;
	uint32_t use_count;
	uint64_t length;
	struct dma_piece pieces[DMA_MAX_PIECES];
	struct region_use uses[DMA_MAX_PIECES]; /* one for each of the pieces' regions */
};

enum dma_result {
	DMA_DONE,
	DMA_SOURCE_GONE, /* the program has unmapped or protected registered memory */
	DMA_TARGET_GONE,
	DMA_PEER_DEAD,
	DMA_PEER_BUSY, /* the copy needs its help, and is to be made again */
};

static inline void dma_begin(struct dma_list *list, struct space *space)
{
	list->space = space;
	list->unannounced = false;
	list->pieces[0].mapped = NULL;
	list->count = list->use_count = 0;
	list->length = 0;
}

/* Lets go of the list's regions. Nothing is copied by it afterwards. */
static inline void dma_end(struct dma_list *list)
{
	while (list->use_count)
		region_put(&list->uses[--list->use_count]);
}

/* Declares an empty list that ends with its scope. */
#define DMA_LIST(name, space)                                   \
	struct dma_list name __attribute__((cleanup(dma_end))); \
	dma_begin(&(name), space)

/* Adds memory of the adapter's own. The list never writes to a source. */
static inline void dma_add_bytes(struct dma_list *list, const void *bytes, uint32_t length)
{
	list->pieces[list->count++] = (struct dma_piece){ .mapped = (uint8_t *)bytes,
							  .address = (uintptr_t)bytes,
							  .length = length };
	list->length += length;
}

/* A list is one user of each region, or its own pieces could take all the places there. */
static inline enum access_result dma_use_region(struct dma_list *list, const struct access *access,
						struct region **region)
{
	struct region_use *use = &list->uses[list->use_count];
	enum access_result result;

	for (uint32_t i = 0; i < list->use_count; i++) {
		*region = list->uses[i].region;
		if ((*region)->key == access->key)
			return region_allows(*region, access) ? ACCESS_GRANTED : ACCESS_REFUSED;
	}
	result = region_get(list->space, access, use);
	list->use_count += result == ACCESS_GRANTED;
	*region = use->region;
	return result;
}

/* Adds part of a region if the key allows it, and keeps the region until dma_end(). */
static inline enum access_result dma_add(struct dma_list *list, const struct access *access)
{
	struct region *region;
	const enum access_result result = dma_use_region(list, access, &region);
	uint64_t address;
	bool shared;

	if (unlikely(result != ACCESS_GRANTED))
		return result;
	address = region->address + (access->iova - region->iova);
	shared = address >= region->span.start && address + access->length <= region->span.end;
	list->pieces[list->count++] = (struct dma_piece){
		.mapped = shared ? span_at(list->space, &region->span, address) : NULL,
		.address = address,
		.region = region,
		.length = access->length,
	};
	list->length += access->length;
	return ACCESS_GRANTED;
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
