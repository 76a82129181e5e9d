// SPDX-License-Identifier: MIT
/*
 * A space is what the adapter knows of one process: its regions, queues and shared pages. It lives
 * in a sparse memfd which peers map, so it vanishes with its owner and needs no cleaning up.
 *
 * Lanes are its locks. A request holds an outbound lane of its own space, and then an inbound lane
 * of the target's; nobody takes them in the other order. The owner changes what requests rely on,
 * such as a region, only with every lane held.
 */
#pragma once

#include <sys/types.h>

#include "simulator/fabric/process.h"
#include "simulator/observe/report/budget.h"

enum {
	SPACE_REGIONS = 1 << 19,
	SPACE_SEGMENTS = 8192,
	SPACE_WINDOWS = 256,
	WINDOW_SHIFT = 28,
	SPACE_OBJECT_BYTES = 128 << 20,
	BOUNCE_BYTES = 128 << 10,
	/* Segments lie this far apart in the file, so mremap() cannot grow one into the next. */
	SEGMENT_SHIFT = 36,
};

enum region_kind {
	REGION_FREE,
	REGION_MEMORY,
	REGION_WINDOW_1,
	REGION_WINDOW_2
};

/* The part of a region that is in shared memory, by the owner's addresses. */
struct shared_span {
	uint64_t start, end;
	uint32_t segment; /* a serial number; 0 if nothing is shared */
};

/* A memory region or window. A free entry remembers its last use, to explain a stale key. */
struct region {
	alignas(CACHE_LINE) uint32_t key;
	uint32_t pd; /* 0 while the key gives no access */
	uint64_t iova;
	uint64_t length;
	uint64_t address;
	struct shared_span span;
	uint16_t access;    /* enum ibv_access_flags */
	uint8_t kind;	    /* enum region_kind */
	bool wants_sharing; /* if it turns out to be used a lot */

	uint32_t home_pd;
	uint32_t qpn;		  /* that bound a type 2 window */
	uint32_t parent;	  /* the index of a bound window's region */
	_Atomic uint32_t windows; /* bound to this region */
	uint64_t ended;		  /* when it was deregistered or invalidated */
	struct budget looks;	  /* at its mappings, under --check */
	_Atomic uint32_t copies;  /* made by system call, while it wants sharing */
	bool marked;		  /* see staleness.h */
};

/* A run of the owner's pages that has been moved into the file, at serial << SEGMENT_SHIFT. */
struct segment {
	uint32_t serial;
	uint64_t address;
	uint64_t length;
};

/* Part of a file from which rings are allocated. */
struct window {
	uint32_t serial; /* 0 if unused */
	struct remote_file file;
	uint64_t offset;
	uint64_t length;
};

/* A copy that the holder of a lane asks of the owner, between its memory and the bounce buffer. */
struct errand {
	_Atomic uint32_t state;
	bool to_owner;
	int32_t result;
	uint32_t length;
	uint64_t address;
};

struct lane {
	alignas(2 * CACHE_LINE) struct fabric_lock lock;
	struct errand errand;
};

struct space_file {
	struct lane lanes[2 * LANES];
	alignas(CACHE_LINE) uint32_t first_key_index;
	uint64_t halts; /* how often the space has been halted */
	_Atomic uint32_t region_count;
	_Atomic uint32_t window_changes;
	_Atomic uint32_t hot_region; /* index + 1 of one that is being copied and could be shared */
	struct window windows[SPACE_WINDOWS];
	struct segment segments[SPACE_SEGMENTS];
	alignas(4096) uint8_t bounce[2 * LANES + 1][BOUNCE_BYTES];
	struct region regions[SPACE_REGIONS];
	alignas(4096) uint8_t objects[SPACE_OBJECT_BYTES]; /* laid out by the transport */
};

struct view {
	_Atomic uint32_t serial; /* stored last, with release */
	uint8_t *start;
	uint64_t length;
	uintptr_t bias; /* of a segment: added to the owner's address to give ours */
};

/* This process's mappings of a space. */
struct space {
	struct space_file *file;
	struct fabric_process *process;
	process_id id;
	int fd; /* only of the own space */
	_Atomic uint32_t window_changes;
	_Atomic bool copy_by_owner;	 /* process_vm_writev() is denied */
	struct fabric_lock command_lock; /* guards the last bounce buffer */
	struct space *next_retired;
	struct view windows[SPACE_WINDOWS];
	struct view segments[SPACE_SEGMENTS];
};

extern struct space *own_space;

struct space_hooks {
	void (*woken)(void);
	/* A lane of the space, now held, was taken from a dead process. */
	void (*recover)(struct space *space);
};

/* Makes the own space and starts the service thread. */
int space_start(unsigned int host, const struct space_hooks *hooks);
void space_finish(void);

/* In a forked child: lets go of the parent's space and its peers. */
void space_after_fork(void);

/*
 * Returns NULL if the process is dead or cannot be mapped. The result is good while an outbound
 * lane is held.
 */
struct space *space_of(process_id id);

/* Maps a space for looking only, in a process that may have none of its own. */
struct space *space_map(process_id id);
void space_unmap(struct space *space);

void lane_recover(struct space *space, unsigned int lane);

static inline void lane_lock(struct space *space, unsigned int lane)
{
	if (unlikely(fabric_lock(&space->file->lanes[lane].lock)))
		lane_recover(space, lane);
}

static inline void lane_unlock(struct space *space, unsigned int lane)
{
	fabric_unlock(&space->file->lanes[lane].lock);
}

/* Takes and releases every lane of the own space: no request runs from it or into it between. */
void space_halt(void);
void space_resume(void);

/* Where a ring is: its window above WINDOW_SHIFT, and its offset in the window below. */
typedef uint64_t ring_ref;

bool space_map_windows(struct space *space);

/* Called after taking a lane; ring_at() is then good for all that the lane guards. */
static inline bool space_rings_are_mapped(struct space *space)
{
	return likely(atomic_load_explicit(&space->window_changes, memory_order_acquire) ==
		      atomic_load_explicit(&space->file->window_changes, memory_order_relaxed)) ||
	       space_map_windows(space);
}

static inline void *ring_at(const struct space *space, ring_ref ring)
{
	return space->windows[ring >> WINDOW_SHIFT].start + (ring & ((1U << WINDOW_SHIFT) - 1));
}

bool space_map_segment(struct space *space, uint32_t serial);

/* Our address for a byte of a shared span, or NULL if the segment cannot be mapped. */
static inline uint8_t *span_at(struct space *space, const struct shared_span *span,
			       uint64_t address)
{
	const struct view *view = &space->segments[span->segment % SPACE_SEGMENTS];

	if (unlikely(atomic_load_explicit(&view->serial, memory_order_acquire) != span->segment) &&
	    !space_map_segment(space, span->segment))
		return NULL;
	return (uint8_t *)(view->bias + address);
}

void view_drop(struct view *view);
