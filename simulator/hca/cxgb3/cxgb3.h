// SPDX-License-Identifier: MIT
/*
 * The Chelsio T3B. Its driver allocates the rings, and sends and receives share one. The adapter
 * fetches that in order and copies each request to its own memory, since a later request may take
 * the slot of one that is still pending:
 *
 *	qp->sq.ring		the shared ring
 *	qp->sq.table		copies of sends; sq.rung counts them
 *	qp->state->queue.ring	copies of receives' SGEs; queue.rung counts them
 */
#pragma once

#include "kernel-abi/cxgb3.h"
#include "simulator/hca/hca.h"

enum {
	CXGB3_RECEIVE_SHIFT = 6
};
static_assert(sizeof(struct cxgb3_sge) * CXGB3_MAX_SGE == 1 << CXGB3_RECEIVE_SHIFT, "a copy");

static inline uint32_t cxgb3_ring_slots(const struct qp *qp)
{
	return 1U << (32 - __builtin_clz(qp->sq.slots + qp->state->queue.slots - 1));
}

void cxgb3_doorbell(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
		    uint32_t length);
bool cxgb3_read_send(const struct qp *qp, uint32_t n, struct send_request *request);
uint32_t cxgb3_receives_waiting(const struct space *space, const struct receive_queue *queue,
				uint32_t taken);
void cxgb3_read_receive(const struct space *space, const struct receive_queue *queue, uint32_t slot,
			struct receive_request *request);
uint32_t cxgb3_cqes_pending(const struct space *space, const struct cq_state *cq);
void cxgb3_write_cqe(const struct space *space, const struct cq_state *cq,
		     const struct completion *completion);
bool cxgb3_cqe_written(const struct space *space, const struct cq_state *cq);
void cxgb3_ask_flush(struct qp *qp);
