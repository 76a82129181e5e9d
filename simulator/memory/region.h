// SPDX-License-Identifier: MIT
/*
 * Memory regions and windows: keys, and the checks that they stand for. Those that create and
 * destroy are called with the kernel's mutex and no lane. Failures have been reported.
 */
#pragma once

#include "simulator/memory/space.h"

struct registration {
	uint32_t pd;
	uint64_t address;
	uint64_t length;
	uint64_t iova;
	unsigned int access; /* enum ibv_access_flags */
	bool constant_tag;   /* the key's low byte is always 0xff */
};

int region_register(const struct registration *registration, struct region **region);

/* On failure the region is as it was. Its key stays. */
int region_reregister(struct region *region, const struct registration *registration);

int window_allocate(uint32_t pd, enum ibv_mw_type type, struct region **window);

/* Frees a region or window. No DMA through it happens after this returns. */
int region_destroy(struct region *region);

/* Sends the region's DMA down the copy path from now on. */
void region_keep_private(struct region *region);

/* Shares the region that the space names as hot, if there is room for it now. */
void region_share_hot(void);

void regions_finish(void);

/* The entry that a key's index names, whether or not the key is current. */
static inline struct region *region_entry(const struct space *space, uint32_t key)
{
	const uint32_t index = (key >> 8) - space->file->first_key_index;

	if (unlikely(index >=
		     atomic_load_explicit(&space->file->region_count, memory_order_relaxed)))
		return NULL;
	return &space->file->regions[index];
}

static inline struct region *region_find(const struct space *space, uint32_t key)
{
	struct region *region = region_entry(space, key);

	return region && region->key == key && region->pd ? region : NULL;
}

/* What a request wants of a key. */
struct access {
	uint32_t key;
	uint32_t pd;
	uint32_t qpn;
	unsigned int rights; /* enum ibv_access_flags; 0 for a local read */
	uint64_t iova;
	uint64_t length;
};

enum {
	REMOTE_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC
};

static inline bool region_covers(const struct region *region, uint64_t iova, uint64_t length)
{
	return iova >= region->iova && length <= region->length &&
	       iova - region->iova <= region->length - length;
}

/* Returns the region if it allows the access. A lane of the space is held. */
static inline struct region *region_check(const struct space *space, const struct access *access)
{
	struct region *region = region_entry(space, access->key);

	if (unlikely(!region || region->key != access->key || region->pd != access->pd ||
		     (region->access & access->rights) != access->rights ||
		     !region_covers(region, access->iova, access->length)))
		return NULL;
	if (unlikely(region->kind != REGION_MEMORY) &&
	    (!(access->rights & REMOTE_RIGHTS) || (region->qpn && region->qpn != access->qpn)))
		return NULL;
	return region;
}

enum {
	CAUSE_MAX = 400
};

const char *access_right_name(unsigned int rights);

/* Says why region_check() refused, as "what happened; what to change". */
void region_explain(const struct space *space, const struct access *access, char cause[CAUSE_MAX]);

struct binding {
	uint32_t window_key; /* the new one */
	uint32_t region_key;
	uint32_t pd;
	uint32_t qpn;
	unsigned int access;
	bool type_2;
	bool zero_based;
	uint64_t iova;
	uint64_t length;
};

/* Each returns NULL, or the cause of its refusal. A lane of the space is held. */
const char *window_bind(struct space *space, const struct binding *binding);
const char *window_invalidate(struct space *space, uint32_t key, uint32_t pd);

/* Ends the binding of a window, if it has one. */
void window_unbind(struct space *space, struct region *window);
