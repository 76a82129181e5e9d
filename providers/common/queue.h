// SPDX-License-Identifier: MIT
// A provider's side of a send queue, receive queue or SRQ: its slots, and what it must remember of
// each request until the completion is polled.
#pragma once

#include <stdatomic.h>

#include "doorbell/spinlock.h"
#include "kernel-abi/kick.h"
#include "providers/common/checked.h"
#include "providers/common/memcheck.h"
#include "providers/common/util.h"

enum {
	GRH_SIZE = 40
};

struct work_queue {
	uint8_t *ring;
	uint32_t slots;
	uint32_t stride_shift;
	uint32_t depth;	     /* the most requests that may be outstanding */
	uint32_t max_sge;    /* that a slot has room for */
	uint32_t usable_sge; /* of those */
	bool is_tracked;     /* by one of the two below */
	uint64_t *wr_ids;    /* by slot */
	struct ibv_sge
		*targets; /* under memcheck: by slot, max_sge buffers that the adapter fills */
	struct softhca_loans *loans; /* under --check */

	_Alignas(CACHE_LINE) struct spinlock lock; /* serialises posts */
	_Atomic uint32_t posted;		   /* written under that lock */

	_Alignas(CACHE_LINE) _Atomic uint32_t retired; /* written under the CQ's lock */
};

/* Allocates the tables once slots and max_sge are set. Freeing accepts a queue without them. */
int queue_alloc_tables(struct work_queue *queue);
void queue_free_tables(struct work_queue *queue);

/* The queue exists in the kernel. Under --check=strict it shrinks to what was asked for. */
void queue_grant(struct work_queue *queue, struct softhca_queue request);

/* For a queue that is tracked. */
void queue_save_targets(struct work_queue *queue, uint32_t slot, const struct ibv_sge *list,
			uint32_t count);
void queue_release_receive(const struct work_queue *queue, struct ibv_context *context,
			   uint32_t slot, bool datagram, const struct ibv_wc *wc);
void queue_release_sends(const struct work_queue *queue, struct ibv_context *context, uint32_t slot,
			 uint32_t count, const struct ibv_wc *wc);

/* The slot's request was never posted, or will never be polled. */
void queue_abandon_slot(const struct work_queue *queue, uint32_t slot);

void queue_restart(struct work_queue *queue);

static inline void *queue_slot(const struct work_queue *queue, uint32_t slot)
{
	return queue->ring + ((size_t)slot << queue->stride_shift);
}

static inline uint32_t queue_posted(const struct work_queue *queue)
{
	return atomic_load_explicit(&queue->posted, memory_order_acquire);
}

/* Releases the tables to the poller, so it comes before the adapter can see the requests. */
static inline void queue_set_posted(struct work_queue *queue, uint32_t posted)
{
	atomic_store_explicit(&queue->posted, posted, memory_order_release);
}

static inline uint32_t queue_retired(const struct work_queue *queue)
{
	return atomic_load_explicit(&queue->retired, memory_order_acquire);
}

/* Releases the slots to posters, so it comes after the poller's last look at them. */
static inline void queue_set_retired(struct work_queue *queue, uint32_t retired)
{
	atomic_store_explicit(&queue->retired, retired, memory_order_release);
}

static inline uint32_t queue_outstanding(const struct work_queue *queue)
{
	return queue_posted(queue) - queue_retired(queue);
}

static inline bool queue_is_full(const struct work_queue *queue, uint32_t posted)
{
	return posted - queue_retired(queue) >= queue->depth;
}

/* Notes the buffers that a request lets the adapter fill: none for a send or write. */
static inline void queue_note_targets(struct work_queue *queue, uint32_t slot,
				      const struct ibv_sge *list, uint32_t count)
{
	if (unlikely(queue->is_tracked))
		queue_save_targets(queue, slot, list, count);
}

static inline void queue_note_inline(const struct work_queue *queue, uint64_t address,
				     uint64_t length)
{
	if (unlikely(queue->loans))
		checked_loans->copy_inline(queue->loans, address, length);
}

static inline void queue_note_inline_list(const struct work_queue *queue,
					  const struct ibv_sge *list, uint32_t count)
{
	for (uint32_t i = 0; unlikely(queue->loans) && i < count; i++)
		queue_note_inline(queue, list[i].addr, list[i].length);
}

static inline void queue_note_receive(struct work_queue *queue, uint32_t slot,
				      const struct ibv_recv_wr *wr)
{
	queue->wr_ids[slot] = wr->wr_id;
	queue_note_targets(queue, slot, wr->sg_list, wr->num_sge);
}

/* Fills in the wr_id of a receive completion whose other fields are set. */
static inline void queue_finish_receive(const struct work_queue *queue, struct ibv_context *context,
					uint32_t slot, bool datagram, struct ibv_wc *wc)
{
	wc->wr_id = queue->wr_ids[slot];
	if (unlikely(queue->is_tracked))
		queue_release_receive(queue, context, slot, datagram, wc);
}

/* Retires a completed send, and the unsignalled ones before it, which have all succeeded. */
static inline void queue_finish_sends(struct work_queue *queue, struct ibv_context *context,
				      uint32_t slot, uint32_t count, struct ibv_wc *wc)
{
	wc->wr_id = queue->wr_ids[slot];
	if (unlikely(queue->is_tracked))
		queue_release_sends(queue, context, slot, count, wc);
	queue_set_retired(queue, queue_retired(queue) + count);
}

static inline uint64_t sge_list_length(const struct ibv_sge *list, uint32_t count)
{
	uint64_t length = 0;

	for (uint32_t i = 0; i < count; i++)
		length += list[i].length;
	return length;
}

static inline const uint8_t *sge_bytes(const struct ibv_sge *entry)
{
	return (const uint8_t *)(uintptr_t)entry->addr;
}

/* Returns the length copied. An empty entry may have any address. */
static inline uint32_t sge_list_copy(uint8_t *to, const struct ibv_sge *list, uint32_t count)
{
	uint32_t length = 0;

	for (uint32_t i = 0; i < count; length += list[i++].length)
		if (list[i].length)
			memcpy(to + length, sge_bytes(&list[i]), list[i].length);
	return length;
}
