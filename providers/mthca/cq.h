// SPDX-License-Identifier: MIT
// Ownership in an InfiniHost CQ. The caller holds the CQ's lock.
#pragma once

#include "providers/mthca/mthca.h"

/* Returns NULL if the adapter has not written the entry yet. */
static inline struct mthca_completion *cq_valid_entry(const struct mthca_cq *cq, uint32_t counter)
{
	struct mthca_completion *entry = mlx_cq_entry(&cq->common, counter);

	if (dma_observe8(&entry->owner) & MTHCA_CQE_DEVICE_OWNS)
		return NULL;
	memcheck_mark_defined(entry, sizeof(*entry));
	return entry;
}

/* Gives the oldest entries back to the adapter, and tells it so. */
static inline void cq_release_entries(struct mthca_cq *cq, uint32_t count)
{
	struct mthca_context *context = to_mthca_context(cq->common.ibv.context);
	uint32_t consumed = mlx_cq_consumed(&cq->common);

	if (!count)
		return;
	mlx_cq_unwatch(&cq->common);
	for (uint32_t i = 0; i < count; i++) {
		struct mthca_completion *entry = mlx_cq_entry(&cq->common, consumed++);

		dma_publish8(&entry->owner, MTHCA_CQE_DEVICE_OWNS);
	}
	if (context->memfree)
		dma_publish32(cq->consumer_record.words, htobe32(consumed));
	else
		doorbell_ring64(&context->uar, MTHCA_REG_CQ,
				htobe32(MTHCA_TAVOR_CQ_CONSUME << MTHCA_TAVOR_CQ_COMMAND_SHIFT |
					cq->common.number),
				htobe32(count - 1));
	mlx_cq_advance(&cq->common, consumed, false);
}

static inline bool entry_is_error(const struct mthca_completion *entry)
{
	return entry->opcode >= MTHCA_CQE_RECEIVE_ERROR;
}

static inline bool entry_is_send(const struct mthca_completion *entry)
{
	return entry_is_error(entry) ? entry->opcode == MTHCA_CQE_SEND_ERROR
				     : entry->is_send & MTHCA_CQE_IS_SEND;
}

static inline bool return_srq_slot(struct ibv_qp *qp, const struct mthca_completion *entry,
				   struct ibv_wc *wc)
{
	struct provider_srq *srq = to_srq(qp->srq);

	return srq_return_slot(srq, be32toh(entry->wqe_offset) >> srq->queue.stride_shift,
			       qp->qp_type == IBV_QPT_UD, wc, mthca_link_srq_slot);
}
