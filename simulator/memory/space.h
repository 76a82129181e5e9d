// SPDX-License-Identifier: MIT
/*
 * A space is what the adapter knows of one process: its regions, queues and shared pages. It lives
 * in sparse memfds, so it vanishes with its owner and needs no cleaning up. A peer maps the head of
 * the first, and of the rest only the pieces that it uses.
 *
 * No lock covers a whole space: each object has its own.
 */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "simulator/fabric/process.h"
#include "simulator/memory/shareable/layout.h"
#include "simulator/observe/report/budget.h"
#include "simulator/runtime/descriptor.h"

enum {
	SPACE_REGIONS = 1 << 19,
	SPACE_SEGMENTS = 8192,
	SPACE_EXTENTS = 16384,
	SPACE_STAGES = 32,
	SPACE_OBJECT_BYTES = 128 << 10,
	CHUNK_BYTES = 256 << 10,
	TABLE_CHUNKS = 512,
	BOUNCE_BYTES = 128 << 10,
	PEER_BOUNCES = 8,
	OWN_BOUNCES = 2,
	ATOMIC_LOCKS = 256,
	/* Segments lie this far apart in the file, so mremap() cannot grow one into the next. */
	SEGMENT_SHIFT = 36,
};

enum space_table {
	TABLE_REGIONS,
	TABLE_QPS,
	TABLE_CQS,
	TABLE_SRQS,
	TABLE_STAGES,
	TABLE_RESOURCES,
	SPACE_TABLES
};

/* The part of a region that is in shared memory, by the owner's addresses. */
struct shared_span {
	uint64_t start, end;
	uint32_t segment; /* a serial number; 0 if nothing is shared */
};

/* A run of the owner's pages that has been moved into the file, at serial << SEGMENT_SHIFT. */
struct segment {
	uint32_t serial;
	uint64_t address;
	uint64_t length;
};

/* Part of a file that holds rings, and is mapped as one. */
struct extent {
	uint32_t serial; /* its index, with a generation above it */
	uint32_t length;
	struct remote_file file;
	uint64_t offset;
};

/* A copy between the owner's memory and a bounce buffer; see bounce.h. */
struct bounce {
	alignas(CACHE_LINE) struct fabric_lock lock; /* held by whoever asks for it */
	_Atomic uint32_t state;
	bool to_owner;
	int32_t result;
	uint32_t length;
	uint64_t address;
};

/* A copy that the owner makes while it polls; see assist.h. Linux reads the vectors from here. */
struct assist {
	alignas(CACHE_LINE) struct fabric_lock lock; /* held by whoever asks for it */
	_Atomic uint32_t state;
	_Atomic pid_t thread; /* the owner's, while it is at the call */
	pid_t requester;
	bool to_owner;
	struct iovec owners, requesters;
};

struct space_file {
	uint32_t first_key_index;
	_Atomic uint32_t region_count;
	_Atomic uint32_t resource_rows; /* none at or past this has been used */
	/* A thread is spinning on an empty CQ. A peer that finds otherwise clears it. */
	alignas(CACHE_LINE) atomic_bool is_polling;
	atomic_bool cannot_assist;
	struct assist assist;
	alignas(CACHE_LINE) _Atomic uint32_t bounce_rounds; /* shows that the owner is running */
	struct bounce bounces[PEER_BOUNCES + OWN_BOUNCES];
	struct fabric_lock command_lock; /* guards command_buffer, which only the owner uses */
	struct fabric_lock atomic_locks[ATOMIC_LOCKS]; /* by a hash of the word's address */
	struct extent extents[SPACE_EXTENTS];
	struct segment segments[SPACE_SEGMENTS];
	struct offer offers[SPACE_OFFERS];
	alignas(4096) uint8_t buffers[PEER_BOUNCES + OWN_BOUNCES][BOUNCE_BYTES];
	uint8_t command_buffer[BOUNCE_BYTES];
	uint8_t objects[SPACE_OBJECT_BYTES]; /* laid out by the transport */
	uint8_t first_chunks[SPACE_TABLES][CHUNK_BYTES];
};

struct view {
	_Atomic uint32_t serial; /* stored last, with release */
	uint8_t *start;
	uint64_t length;
	uintptr_t bias; /* of a segment: added to the owner's address to give ours */
};

struct space_views {
	uint8_t *_Atomic chunks[SPACE_TABLES][TABLE_CHUNKS];
	uint32_t extents_used, segments_used; /* no view lies at or past these */
	struct view extents[SPACE_EXTENTS];
	struct view segments[SPACE_SEGMENTS];
	struct slices slices;
};

/* This process's mappings of a space. That of a peer is reused, but never freed. */
struct space {
	process_id id;
	_Atomic process_id usable_as; /* the id, or 0 once it is being unmapped */
	atomic_uint users;
	uint32_t mappings; /* how often it has been mapped, since its addresses change then */
	struct space_file *file;
	struct space_views *views;
	struct fabric_process *process;
	_Atomic pid_t task;	    /* for process_vm_writev(); 0 where that is denied */
	_Atomic uint32_t silent_at; /* bounce_rounds + 1, when the owner last failed to answer */
	struct space *next;
};

extern struct space *own_space;
extern struct descriptor own_space_file;

/* Makes the own space and starts the service thread, which calls woken after each wake. */
int space_start(unsigned int host, void (*woken)(void));
void space_finish(void);

/* In a forked child: lets go of the parent's space and its peers. */
void space_after_fork(void);

/*
 * Keeps a process's space mapped until space_put(). Gives -ESRCH if the process is dead, and
 * -EAGAIN if its space cannot be mapped now, for which any lasting reason has been reported.
 */
int space_get(process_id id, struct space **space);

static inline void space_put(struct space *space)
{
	if (space != own_space)
		atomic_fetch_sub_explicit(&space->users, 1, memory_order_release);
}

/* The same for a space that was once that process's, if it still is. */
static inline bool space_get_again(struct space *space, process_id id)
{
	if (space == own_space)
		return true;
	/* Whoever unmaps it clears usable_as and then reads the count, so one sees the other. */
	space->users++;
	if (likely(space->usable_as == id && process_is_alive(id)))
		return true;
	space_put(space);
	return false;
}

/* Maps a space for looking only, in a process that may have none of its own. */
struct space *space_map(process_id id);
void space_unmap(struct space *space);

uint8_t *space_map_chunk(struct space *space, enum space_table table, uint32_t number);

/* An entry of a table, or NULL if it cannot be mapped now. Once mapped it stays where it is. */
static inline void *space_entry(struct space *space, enum space_table table, uint32_t index,
				uint32_t size)
{
	const uint32_t per_chunk = CHUNK_BYTES / size, number = index / per_chunk % TABLE_CHUNKS;
	uint8_t *chunk =
		atomic_load_explicit(&space->views->chunks[table][number], memory_order_acquire);

	if (unlikely(!chunk) && !(chunk = space_map_chunk(space, table, number)))
		return NULL;
	return chunk + (size_t)(index % per_chunk) * size;
}

/* For a caller that cannot do without a piece: naps, and returns false if the owner has died. */
bool space_await_owner(const struct space *space);

/* Where a ring is: the serial of its extent above, and its offset in that below. 0 is no ring. */
typedef uint64_t ring_ref;

static inline struct view *ring_view(const struct space *space, ring_ref ring)
{
	return &space->views->extents[(ring >> 32) % SPACE_EXTENTS];
}

bool space_map_extent(struct space *space, uint32_t serial);

/* The caller holds a lock that keeps the ring. If this is true, ring_at() is good meanwhile. */
static inline bool ring_is_mapped(struct space *space, ring_ref ring)
{
	return likely(atomic_load_explicit(&ring_view(space, ring)->serial, memory_order_acquire) ==
		      ring >> 32) ||
	       space_map_extent(space, ring >> 32);
}

static inline void *ring_at(const struct space *space, ring_ref ring)
{
	return ring_view(space, ring)->start + (uint32_t)ring;
}

bool space_map_segment(struct space *space, uint32_t serial);

/* Our address for a byte of a shared span, or NULL if the segment cannot be mapped. */
static inline uint8_t *span_at(struct space *space, const struct shared_span *span,
			       uint64_t address)
{
	const struct view *view = &space->views->segments[span->segment % SPACE_SEGMENTS];

	if (unlikely(atomic_load_explicit(&view->serial, memory_order_acquire) != span->segment) &&
	    !space_map_segment(space, span->segment))
		return NULL;
	return (uint8_t *)(view->bias + address);
}

void view_drop(struct view *view);
