// SPDX-License-Identifier: MIT
/*
 * Memory regions and windows: keys, and the checks that they stand for. Those that create and
 * destroy are called with the kernel's mutex. Failures have been reported, but for -ERESTART.
 *
 * An access first counts itself among the entry's users, and then checks its key. Whoever changes
 * an entry first clears its PD, and then waits until it has no users. So an access sees an entry
 * whole, and none goes on after its key has been taken away.
 */
#pragma once

#include <assert.h>

#include "simulator/memory/space.h"

enum {
	REGION_PEER_USERS = CACHE_LINE / sizeof(process_id)
};

enum region_kind {
	REGION_FREE,
	REGION_MEMORY,
	REGION_WINDOW_1,
	REGION_WINDOW_2
};

/*
 * What stands behind a region's addresses. Each has its own operations in region.c. DMA goes by
 * address and span alone, and so treats all alike.
 */
enum region_backing {
	BACKING_PINNED,	   /* the pages that were there when it was registered */
	BACKING_ON_DEMAND, /* whatever is mapped at the time of each access */
	BACKING_DEVICE,	   /* the adapter's own memory, at the address of our mapping of it */
};

/* A memory region or window. A free entry remembers its last use, to explain a stale key. */
struct region {
	alignas(CACHE_LINE) uint32_t key;
	_Atomic uint32_t pd; /* 0 while the key gives no access; set last, and cleared first */
	uint64_t iova;
	uint64_t length;
	uint64_t address;
	struct shared_span span;
	uint16_t access;	/* enum ibv_access_flags */
	uint8_t kind;		/* enum region_kind */
	bool has_shared_memory; /* which another process may have registered too */
	uint32_t qpn;		/* that bound a type 2 window */

	/* Peers leave their names, since they may die; 0 in a free place. */
	alignas(CACHE_LINE) _Atomic process_id peer_users[REGION_PEER_USERS];

	alignas(CACHE_LINE) _Atomic uint32_t own_users;
	struct fabric_lock lock; /* of a window: guards binding and invalidating it */
	uint32_t index;
	uint32_t home_pd;
	uint32_t parent;	  /* the index + 1 of a bound window's region */
	_Atomic uint32_t windows; /* bound to this region */
	uint64_t ended;		  /* when it was deregistered or invalidated */
	struct budget looks;	  /* at its mappings, under --check */
	uint8_t backing;	  /* enum region_backing */
	bool fills_out_of_order;  /* by relaxed ordering, under --check=strict */
	bool marked;		  /* see staleness.h */
	struct offer_range offers;
};
static_assert(SPACE_REGIONS / (CHUNK_BYTES / sizeof(struct region)) < TABLE_CHUNKS, "they fit");

struct registration {
	enum region_backing backing;
	uint32_t pd;
	uint64_t address;
	uint64_t length;
	uint64_t iova;
	unsigned int access; /* enum ibv_access_flags */
	bool is_relaxed;     /* it had IBV_ACCESS_RELAXED_ORDERING too */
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

void regions_finish(void);

/* Returns NULL if that part of a peer's table cannot be mapped now. */
static inline struct region *region_at(struct space *space, uint32_t index)
{
	return space_entry(space, TABLE_REGIONS, index, sizeof(struct region));
}

static inline bool key_has_entry(const struct space *space, uint32_t key)
{
	return (key >> 8) - space->file->first_key_index <
	       atomic_load_explicit(&space->file->region_count, memory_order_relaxed);
}

/* The entry that a key's index names, whether or not the key is current. It may be changing. */
static inline struct region *region_entry(struct space *space, uint32_t key)
{
	return likely(key_has_entry(space, key))
		       ? region_at(space, (key >> 8) - space->file->first_key_index)
		       : NULL;
}

static inline struct region *region_find(struct space *space, uint32_t key)
{
	struct region *region = region_entry(space, key);

	return region && region->pd && region->key == key ? region : NULL;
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

/* The PD comes first: loading it makes visible what was stored before it. */
static inline bool region_allows(const struct region *region, const struct access *access)
{
	if (unlikely(!access->pd || region->pd != access->pd || region->key != access->key ||
		     (region->access & access->rights) != access->rights ||
		     !region_covers(region, access->iova, access->length)))
		return false;
	return likely(region->kind == REGION_MEMORY) ||
	       ((access->rights & REMOTE_RIGHTS) && (!region->qpn || region->qpn == access->qpn));
}

/* One use of an entry. */
struct region_use {
	struct region *region;
	_Atomic process_id *place; /* NULL in the own space */
};

enum access_result {
	ACCESS_GRANTED,
	ACCESS_REFUSED,
	ACCESS_BUSY, /* to be tried again; never so in the own space */
};

_Atomic process_id *region_await_place(struct space *space, struct region *region);

static inline void region_put(const struct region_use *use)
{
	if (use->place)
		atomic_store_explicit(use->place, 0, memory_order_release);
	else
		atomic_fetch_sub_explicit(&use->region->own_users, 1, memory_order_release);
}

/* If the access is granted, the entry stays as it is until region_put(). */
static inline enum access_result region_get(struct space *space, const struct access *access,
					    struct region_use *use)
{
	*use = (struct region_use){ .region = region_entry(space, access->key) };
	if (unlikely(!use->region))
		return key_has_entry(space, access->key) ? ACCESS_BUSY : ACCESS_REFUSED;
	if (space == own_space) {
		use->region->own_users++;
	} else {
		process_id nobody = 0;

		use->place = &use->region->peer_users[process_self % REGION_PEER_USERS];
		if (unlikely(!atomic_compare_exchange_strong(use->place, &nobody, process_self)) &&
		    !(use->place = region_await_place(space, use->region)))
			return ACCESS_BUSY;
	}
	if (likely(region_allows(use->region, access)))
		return ACCESS_GRANTED;
	region_put(use);
	return ACCESS_REFUSED;
}

/* For an entry whose PD is cleared: waits for its users, but returns false if one has stopped. */
bool region_drain(struct space *space, struct region *region);

enum {
	CAUSE_MAX = 400
};

const char *access_right_name(unsigned int rights);

/* Says why region_get() refused, as "what happened; what to change". */
void region_explain(struct space *space, const struct access *access, char cause[CAUSE_MAX]);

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

/* Each returns NULL, or the cause of its refusal. They wait for accesses through the window. */
const char *window_bind(const struct binding *binding);
const char *window_invalidate(struct space *space, uint32_t key, uint32_t pd, uint32_t qpn);

/* With its lock held: ends a window's binding, if any. Returns false if a user has stopped. */
bool window_unbind(struct space *space, struct region *window);
