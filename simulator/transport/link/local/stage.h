// SPDX-License-Identifier: MIT
/*
 * A stage: a ring in the receiver's space, into which one requester copies its messages, and from
 * which the receiver places them when it polls. Neither makes a system call.
 *
 * A staged message is only a copy. Its request completes once the receiver has placed it, and until
 * then the requester can withdraw it and carry it out in the ordinary way. So the receiver never
 * has to refuse a message, or even to look: whatever it leaves, the full rules get.
 */
#pragma once

#include "simulator/transport/objects/state.h"

enum {
	STAGE_SLOTS = 256,
	STAGE_DATA_BYTES = 220 << 10,
	/* No more than fit the line that the receiver watches, which is then written in one go. */
	STAGED_INLINE_BYTES = 32,
	LARGEST_STAGED = 64 << 10,
	/* The receiver copies one piece of this size while the requester copies the next. */
	STAGED_PIECE = 4 << 10,
	/* An acknowledgement has the stage's index + 1 above this many bits of its count. */
	ACK_COUNT_BITS = 26,
};

struct staged_message {
	alignas(2 * CACHE_LINE) _Atomic uint32_t number; /* + 1; publishes the rest */
	uint32_t length;
	uint32_t ack; /* of the messages that go the other way, so nobody need ask */
	__be32 immediate;
	bool is_write, has_immediate, solicited;
	bool more_follow; /* the requester is far ahead, so looking too soon would only slow it */
	uint32_t rkey;
	uint64_t remote_address;
	union {
		uint8_t bytes[STAGED_INLINE_BYTES];
		struct {
			uint32_t offset;	 /* in the stage's data */
			_Atomic uint32_t filled; /* how many bytes there are ready */
		};
	};
};
static_assert(offsetof(struct staged_message, bytes) + STAGED_INLINE_BYTES == CACHE_LINE,
	      "one line");
static_assert(sizeof(struct staged_message) == 2 * CACHE_LINE, "lines are fetched in pairs");

struct stage {
	/* Set by the requester, before it sets the stage's bit in stages_open. */
	uint32_t qp_index, qp_changes;
	uint32_t source_qpn;
	uint16_t slid;
	uint8_t sl;
	_Atomic bool is_retired; /* by the requester; the receiver then frees the stage */

	/* Guarded by the QP's receive lock. It never goes back, even from one tenant to the next.
	 */
	alignas(2 * CACHE_LINE) _Atomic uint32_t placed;

	alignas(4096) struct staged_message messages[STAGE_SLOTS];
	uint8_t data[STAGE_DATA_BYTES];
};
static_assert(sizeof(struct stage) == CHUNK_BYTES, "a requester maps only its own");

static inline struct stage *stage_at(struct space *space, uint32_t index)
{
	return space_entry(space, TABLE_STAGES, index, sizeof(struct stage));
}

static inline uint32_t stage_ack(uint32_t index, uint32_t placed)
{
	return (index + 1) << ACK_COUNT_BITS | (placed & ((1U << ACK_COUNT_BITS) - 1));
}

/*
 * For the receiver. Places what has been staged for this thread's QPs, and returns true if there
 * was any. The handle is that of the CQ which the thread has found empty.
 */
bool stages_poll(uint64_t cq_handle);

/* The same for one QP, or for all if entry is NULL, whichever thread usually polls. */
void stages_drain(const struct qp_entry *entry);

/* Frees the stages whose requesters are done or dead. Returns true if any is still open. */
bool stages_review(void);

void stages_finish(void);
