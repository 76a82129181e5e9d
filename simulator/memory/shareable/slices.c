// SPDX-License-Identifier: MIT
/*
 * A cache of mapped slices, which needs no lock. Whoever uses a slice uses a region that has its
 * offer, so a slice whose offer has gone has no users. No other is ever evicted: when the cache is
 * full, further memory is copied by system call.
 */
#include "simulator/memory/shareable/slices.h"

#include <sys/param.h>
#include <sys/resource.h>

#include "simulator/memory/shareable/files.h"
#include "simulator/runtime/system.h"

#define KEY_FILLING UINT64_MAX

/* For all peers together. */
#define MOST_BYTES (UINT64_C(64) << 30)
enum {
	MOST_SLICES = 8192,
	SHARE_OF_ADDRESS_LIMIT = 16, /* the program keeps the rest of its `ulimit -v` */
};

static atomic_uint mapped_slices;
static _Atomic uint64_t mapped_bytes;

static bool has_room(uint64_t length)
{
	struct rlimit limit;

	return mapped_slices < MOST_SLICES && !getrlimit(RLIMIT_AS, &limit) &&
	       mapped_bytes + length <= MIN(MOST_BYTES, limit.rlim_cur / SHARE_OF_ADDRESS_LIMIT);
}

static struct slice *claim_way(struct slice set[SLICE_WAYS])
{
	for (unsigned int way = 0; way < SLICE_WAYS; way++) {
		uint64_t vacant = 0;

		if (atomic_compare_exchange_strong(&set[way].key, &vacant, KEY_FILLING))
			return &set[way];
	}
	return NULL;
}

static __attribute__((noinline)) struct slice *map_slice(struct space *space, uint32_t index,
							 struct slice set[SLICE_WAYS], uint64_t key)
{
	struct slices *slices = &space->views->slices;
	const struct offer *offer = &space->file->offers[index];
	const struct shared_mapping *mapping = &offer->mapping;
	const uint64_t boundary = (uint64_t)(uint32_t)key * SLICE_BYTES;
	const uint64_t start = MAX(boundary, mapping->offset);
	const uint64_t end =
		MIN(boundary + SLICE_BYTES, mapping->offset + (mapping->end - mapping->start));
	struct slice *slice;

	if (start >= end || slices->unreachable[index] == offer->serial || !has_room(end - start) ||
	    !(slice = claim_way(set)))
		return NULL;
	slice->offer = index;
	slice->offset = start;
	slice->length = end - start;
	if (!offer_map(space, offer, slice)) {
		slices->unreachable[index] = offer->serial;
		slice->key = 0;
		return NULL;
	}
	slices->count++;
	mapped_slices++;
	mapped_bytes += slice->length;
	atomic_store_explicit(&slice->key, key, memory_order_release);
	return slice;
}

static const struct slice *find_slice(struct space *space, uint32_t index, uint32_t number)
{
	const uint32_t serial = space->file->offers[index].serial;
	const uint64_t key = (uint64_t)serial << 32 | number;
	struct slice *set = space->views->slices.sets[(serial * 2654435761U + number) % SLICE_SETS];

	for (unsigned int way = 0; way < SLICE_WAYS; way++) {
		if (atomic_load_explicit(&set[way].key, memory_order_acquire) == key)
			return &set[way];
	}
	return map_slice(space, index, set, key);
}

/* The first of the range that ends above the address, or else the one after the range. */
static uint32_t find_offer(const struct offer *offers, struct offer_range range, uint64_t address)
{
	uint32_t low = range.first, high = range.first + range.count;

	while (low < high) {
		const uint32_t middle = (low + high) / 2;

		if (offers[middle].mapping.end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint8_t *slice_at(struct space *space, struct offer_range offers, uint64_t address,
		  uint32_t *length)
{
	const uint32_t index = find_offer(space->file->offers, offers, address);
	const struct shared_mapping *mapping;
	const struct slice *slice;
	uint64_t offset;

	if (index == (uint32_t)offers.first + offers.count)
		return NULL;
	mapping = &space->file->offers[index].mapping;
	if (address < mapping->start) {
		*length = MIN(*length, mapping->start - address);
		return NULL;
	}
	offset = mapping->offset + (address - mapping->start);
	*length = MIN(MIN(*length, mapping->end - address), SLICE_BYTES - offset % SLICE_BYTES);
	if (offset / SLICE_BYTES > UINT32_MAX)
		return NULL;
	slice = find_slice(space, index, offset / SLICE_BYTES);
	return slice ? slice->start + (offset - slice->offset) : NULL;
}

void slices_drop(struct space *space, bool all)
{
	struct slices *slices = &space->views->slices;

	for (unsigned int i = 0; slices->count && i < SLICE_SETS * SLICE_WAYS; i++) {
		struct slice *slice = &slices->sets[i / SLICE_WAYS][i % SLICE_WAYS];
		const uint64_t key = slice->key;

		if (!key || key == KEY_FILLING ||
		    (!all && space->file->offers[slice->offer].serial == key >> 32))
			continue;
		sys_munmap(slice->start, slice->length);
		slices->count--;
		mapped_slices--;
		mapped_bytes -= slice->length;
		slice->key = 0;
	}
}
