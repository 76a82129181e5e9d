// SPDX-License-Identifier: MIT
// What all shared receive queues have in common: their commands and their list of free slots.
//
// Receives complete in any order, so the adapter follows a link in each WQE. A polled slot joins
// the end of the list, and the last slot is never posted, because its link is still to be written.
#pragma once

#include "providers/common/pages.h"
#include "providers/common/queue.h"

struct provider_srq {
	struct ibv_srq ibv;
	uint32_t number;
	struct ibv_cq *xrc_cq; /* NULL unless this is an XRC SRQ */
	struct ring memory;
	struct ibv_mr *mr; /* where the adapter names that memory by key */
	struct record record;

	/* The queue's lock guards the list, and is taken inside a CQ's. `retired` is unused. */
	struct work_queue queue;
	uint32_t first_free;
	uint32_t last_free;
	uint32_t last_posted; /* kept by providers whose adapter links posted WQEs too */
	uint32_t *next_free;  /* by slot */
};

#define SRQ_SLOT_POSTED UINT32_MAX /* in next_free */

static inline struct provider_srq *to_srq(struct ibv_srq *ibv)
{
	return container_of(ibv, struct provider_srq, ibv);
}

__attribute__((cold)) int srq_refuse_receive(const struct provider_srq *srq, int count);

/* Returns the slot for a request, or a negative errno. The caller holds the lock. */
static inline int srq_take_slot(struct provider_srq *srq, const struct ibv_recv_wr *wr)
{
	uint32_t slot = srq->first_free;

	if (unlikely(slot == srq->last_free || (uint32_t)wr->num_sge > srq->queue.max_sge))
		return srq_refuse_receive(srq, wr->num_sge);
	srq->first_free = srq->next_free[slot];
	srq->next_free[slot] = SRQ_SLOT_POSTED;
	queue_note_receive(&srq->queue, slot, wr);
	return slot;
}

/*
 * Frees a slot, and finishes its completion unless that is NULL. The function makes one WQE link to
 * another. Returns false if the slot holds no request.
 */
FAST_PATH bool srq_return_slot(struct provider_srq *srq, uint32_t slot, bool datagram,
			       struct ibv_wc *wc,
			       void (*link)(struct provider_srq *srq, uint32_t from, uint32_t to))
{
	bool posted;

	spin_lock(&srq->queue.lock);
	posted = slot < srq->queue.slots && srq->next_free[slot] == SRQ_SLOT_POSTED;
	if (posted) {
		if (wc)
			queue_finish_receive(&srq->queue, srq->ibv.context, slot, datagram, wc);
		else
			queue_abandon_slot(&srq->queue, slot);
		link(srq, srq->last_free, slot);
		srq->next_free[srq->last_free] = slot;
		srq->next_free[slot] = 0;
		srq->last_free = slot;
	}
	spin_unlock(&srq->queue.lock);
	return posted;
}

int srq_check_limits(struct ibv_pd *pd, const struct ibv_srq_attr *attr);

/* Makes an SRQ whose slots are all free, in order. The caller writes their links. */
struct provider_srq *srq_alloc(struct ibv_pd *pd, uint32_t slots, uint32_t stride_shift,
			       uint32_t max_sge);
void srq_free(struct provider_srq *srq);

/* The XRC domain is NULL for an ordinary SRQ. */
int srq_create(struct provider_srq *srq, uint32_t limit, const struct ibv_xrcd *xrcd,
	       struct payload driver);
/* The last step of creation. Returns how many receives the program may post. */
uint32_t srq_grant(struct provider_srq *srq, uint32_t asked);
int srq_destroy(struct provider_srq *srq, uint32_t *events);
void srq_await_acknowledgements(struct provider_srq *srq, uint32_t events);

int provider_modify_srq(struct ibv_srq *srq, const struct ibv_srq_attr *attr, int mask);
int provider_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr);
