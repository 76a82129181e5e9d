// SPDX-License-Identifier: MIT
/* Encodes the InfiniHost's CQEs. */
#include "simulator/hca/mthca/mthca.h"

static struct mthca_completion *next_entry(const struct space *space, const struct cq_state *cq)
{
	uint32_t place = cq->producer;

	if (is_tavor(cq->model))
		place += ((const struct tavor_cq *)ring_at(space, cq->record))->skew;
	return (struct mthca_completion *)ring_at(space, cq->ring) + (place & (cq->entries - 1));
}

uint32_t mthca_cqes_pending(const struct space *space, const struct cq_state *cq)
{
	const struct tavor_cq *tavor = ring_at(space, cq->record);

	return cq->producer -
	       (is_tavor(cq->model) ? tavor->consumed : mlx_load(ring_at(space, cq->record)));
}

/* The provider may have polled the entry and handed it back already. */
bool mthca_cqe_written(const struct space *space, const struct cq_state *cq)
{
	return !(__atomic_load_n(&next_entry(space, cq)->owner, __ATOMIC_ACQUIRE) &
		 MTHCA_CQE_DEVICE_OWNS) ||
	       mthca_cqes_pending(space, cq) == UINT32_MAX;
}

static void encode_receive(const struct completion *completion, struct mthca_completion *cqe)
{
	const struct request_header *header = completion->header;

	cqe->source_qpn = htobe32(completion->source_qpn);
	cqe->sl_grh_path =
		htobe16(completion->sl << MTHCA_CQE_SL_SHIFT | (completion->grh ? MLX_AV_GRH : 0));
	cqe->slid = htobe16(completion->slid);
	cqe->opcode = MTHCA_CQE_SEND_ONLY;
	if (header->has_immediate) {
		cqe->immediate = header->immediate;
		cqe->opcode = header->operation == OP_WRITE ? MTHCA_CQE_WRITE_ONLY_IMM
							    : MTHCA_CQE_SEND_ONLY_IMM;
	}
}

void mthca_write_cqe(const struct space *space, const struct cq_state *cq,
		     const struct completion *completion)
{
	struct mthca_completion *entry = next_entry(space, cq);
	struct mthca_completion cqe = {
		.qpn = htobe32(completion->qpn),
		.byte_count = htobe32(completion->byte_count),
		.wqe_offset = htobe32(completion->tag),
		.opcode = completion->opcode,
		.is_send = completion->is_send ? MTHCA_CQE_IS_SEND : 0,
	};

	/* The doorbell count stays 0: on Tavor the CQE then covers the rest of one chain. */
	if (unlikely(completion->status != IBV_WC_SUCCESS)) {
		cqe.opcode = completion->is_send ? MTHCA_CQE_SEND_ERROR : MTHCA_CQE_RECEIVE_ERROR;
		cqe.syndrome = mlx_syndrome(completion->status);
	} else if (!completion->is_send) {
		encode_receive(completion, &cqe);
	}
	memcpy(entry, &cqe, offsetof(struct mthca_completion, owner));
	/* The release puts the payload and the rest of the entry before its ownership. */
	__atomic_store_n(&entry->owner, 0, __ATOMIC_RELEASE);
}
