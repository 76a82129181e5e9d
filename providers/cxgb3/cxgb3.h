// SPDX-License-Identifier: MIT
// The objects and verbs of the Chelsio T3B provider.
//
// The T3 completes reads out of order with sends, and flushes nothing. So a CQE is first noted in
// its queue's table of requests, and completions are delivered from those tables in posting order.
#pragma once

#include <endian.h>

#include "doorbell/dma.h"
#include "kernel-abi/cxgb3.h"
#include "providers/common/cq.h"
#include "providers/common/pages.h"
#include "providers/common/request.h"

/* One mapping serves every QP that is given the same key. Under objects_lock. */
struct cxgb3_doorbell {
	struct doorbell_page page;
	uint64_t key;
	uint32_t users;
};

struct cxgb3_context {
	struct provider_context common;
	struct record_pool read_counters;
	struct cxgb3_doorbell *latest_doorbell; /* counts as a user */
};

/* Written by the poster, and once posted under the CQ's lock. */
struct cxgb3_outcome {
	uint32_t length;
	uint8_t opcode; /* enum ibv_wc_opcode */
	uint8_t status; /* enum cxgb3_status */
	bool signaled;
	bool done; /* the adapter has written its CQE */
};

/* The poller's side of a send or receive queue, under the CQ's lock. */
struct cxgb3_queue {
	struct work_queue *work;
	struct cxgb3_qp *qp;
	struct cxgb3_outcome *outcomes; /* by slot */
	uint32_t settled;		/* the counter after the latest request that is done */
	uint32_t next_read;		/* no read before this counter is pending */
	uint32_t examined;		/* requests before this one have nothing to deliver */
	bool failed;			/* the QP's error bit has been seen */
	bool flushing;			/* and since then, all that the adapter wrote */

	LIST_ENTRY(cxgb3_queue) member_link;
	TAILQ_ENTRY(cxgb3_queue) waiting_link;
	struct cxgb3_queue_list *waiting_in; /* one of the CQ's two lists, or NULL */
};

TAILQ_HEAD(cxgb3_queue_list, cxgb3_queue);

struct cxgb3_cq {
	struct ibv_cq ibv;
	struct cxgb3_completion *ring;
	size_t map_size;
	uint32_t depth;
	uint32_t number;
	struct record read_counter; /* the kernel's copy of `consumed` */

	/* Guards the rest and the member queues. Taken before a QP's lock. */
	_Alignas(CACHE_LINE) struct spinlock lock;
	_Atomic uint32_t consumed;
	atomic_bool needs_lock; /* a poll is under way, or a list below is not empty */
	LIST_HEAD(, cxgb3_queue) members;
	struct cxgb3_queue_list ready;	 /* may have a completion to deliver */
	struct cxgb3_queue_list failing; /* will be flushed once the ring is empty */
};

/* Sends and receives share the ring, so the send queue's lock serialises both. */
struct cxgb3_qp {
	struct provider_qp common;
	struct cxgb3_request *ring;
	uint32_t slots;
	struct cxgb3_doorbell *doorbell;
	uint32_t doorbell_offset;
	_Alignas(CACHE_LINE) uint32_t produced;
	_Alignas(CACHE_LINE) struct cxgb3_queue send;
	_Alignas(CACHE_LINE) struct cxgb3_queue recv;
};

static inline struct cxgb3_context *to_cxgb3_context(struct ibv_context *ibv)
{
	return container_of(to_context(ibv), struct cxgb3_context, common);
}

static inline struct cxgb3_cq *to_cxgb3_cq(struct ibv_cq *ibv)
{
	return container_of(ibv, struct cxgb3_cq, ibv);
}

static inline struct cxgb3_qp *to_cxgb3_qp(struct ibv_qp *ibv)
{
	return container_of(to_qp(ibv), struct cxgb3_qp, common);
}

static inline struct cxgb3_outcome *outcome_of(const struct cxgb3_queue *queue, uint32_t counter)
{
	return &queue->outcomes[counter & (queue->work->slots - 1)];
}

static inline uint64_t qp_status(const struct cxgb3_qp *qp)
{
	return __atomic_load_n(&qp->ring->status, __ATOMIC_ACQUIRE);
}

static inline uint32_t *cq_flush_word(const struct cxgb3_cq *cq)
{
	return (uint32_t *)&cq->ring[cq->depth];
}

/* Maps a ring that the kernel has allocated. Sets errno on failure. */
void *cxgb3_map_ring(struct ibv_context *context, uint64_t key, size_t size);

/* Both are called under objects_lock. */
int cxgb3_get_doorbell(struct cxgb3_context *context, struct cxgb3_qp *qp, uint64_t key);
void cxgb3_put_doorbell(struct cxgb3_doorbell *doorbell);

struct ibv_cq *cxgb3_create_cq(struct ibv_context *context, int cqe,
			       struct ibv_comp_channel *channel, int vector);
int cxgb3_destroy_cq(struct ibv_cq *cq);
int cxgb3_arm_cq(struct ibv_cq *cq, int solicited_only);
int cxgb3_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);

/* Makes the QP's queues members of the CQ; or drops their completions and ends that. */
void cxgb3_join_cq(struct ibv_cq *cq, struct ibv_qp *qp);
void cxgb3_leave_cq(struct ibv_cq *cq, struct ibv_qp *qp);

struct ibv_qp *cxgb3_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
int cxgb3_modify_qp(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask);
int cxgb3_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		   struct ibv_qp_init_attr *init_attr);
int cxgb3_destroy_qp(struct ibv_qp *qp);
int cxgb3_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int cxgb3_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
