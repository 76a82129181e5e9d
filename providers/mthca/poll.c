// SPDX-License-Identifier: MIT
// Turns InfiniHost CQEs into completions.
#include "providers/mthca/cq.h"

enum outcome {
	CONSUMED,
	REUSED, /* the entry now stands for the next WQE */
	UNMATCHED,
};

FAST_PATH void decode_receive(const struct mthca_completion *entry, struct ibv_wc *wc)
{
	uint8_t opcode = entry->opcode & MLX_OP_MASK;
	bool written = opcode == MTHCA_CQE_WRITE_LAST_IMM || opcode == MTHCA_CQE_WRITE_ONLY_IMM;
	uint16_t route = be16toh(entry->sl_grh_path);

	wc->opcode = written ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	if (written || opcode == MTHCA_CQE_SEND_LAST_IMM || opcode == MTHCA_CQE_SEND_ONLY_IMM) {
		wc->wc_flags = IBV_WC_WITH_IMM;
		wc->imm_data = entry->immediate;
	} else {
		wc->pkey_index = be32toh(entry->immediate) >> MTHCA_CQE_PKEY_INDEX_SHIFT;
	}
	if (route & MLX_AV_GRH)
		wc->wc_flags |= IBV_WC_GRH;
	wc->byte_len = be32toh(entry->byte_count);
	wc->src_qp = be32toh(entry->source_qpn) & MLX_NUMBER_MASK;
	wc->slid = be16toh(entry->slid);
	wc->sl = route >> MTHCA_CQE_SL_SHIFT;
	wc->dlid_path_bits = route & MLX_AV_PATH_BITS_MASK;
}

/* On Tavor one error CQE also stands for the WQEs that are linked to the one it names. */
static enum outcome follow_link(struct mthca_completion *entry, const struct mthca_wqe_header *wqe)
{
	uint32_t link = be32toh(dma_observe32(&wqe->next_size));
	uint16_t doorbells = be16toh(entry->doorbell_count);

	if (!(link & MTHCA_LOW_BITS) || ((link & MTHCA_LINK_DOORBELL) && !doorbells))
		return CONSUMED;
	if (link & MTHCA_LINK_DOORBELL)
		entry->doorbell_count = htobe16(doorbells - 1);
	entry->wqe_offset = wqe->next_offset_opcode;
	entry->syndrome = MLX_SYNDROME_FLUSHED;
	return REUSED;
}

FAST_PATH enum outcome retire(struct mthca_qp *qp, struct mthca_completion *entry,
			      struct ibv_wc *wc)
{
	const struct ibv_qp *ibv = &qp->common.library.ibv;
	bool is_send = entry_is_send(entry);
	struct work_queue *queue = is_send ? &qp->common.send : &qp->common.recv;
	struct mthca_cursor *cursor = is_send ? &qp->send : &qp->recv;
	uint32_t slot = (be32toh(entry->wqe_offset) - cursor->offset) >> queue->stride_shift;
	uint32_t earlier =
		slot - cursor->oldest_slot + (slot < cursor->oldest_slot ? queue->slots : 0);
	enum outcome outcome = CONSUMED;

	if (unlikely(slot >= queue->slots || earlier >= queue_outstanding(queue)))
		return UNMATCHED;
	/* The link is read first, because a retired slot may be posted again at once. */
	if (unlikely(entry_is_error(entry)) && !to_mthca_context(ibv->context)->memfree)
		outcome = follow_link(entry, queue_slot(queue, slot));

	cursor->oldest_slot = slot_after(queue, slot);
	if (is_send) {
		queue_finish_sends(queue, ibv->context, slot, earlier + 1, wc);
	} else {
		queue_finish_receive(queue, ibv->context, slot, ibv->qp_type == IBV_QPT_UD, wc);
		queue_set_retired(queue, queue_retired(queue) + earlier + 1);
	}
	return outcome;
}

FAST_PATH enum outcome complete(struct ibv_context *context, struct mthca_completion *entry,
				struct ibv_wc *wc)
{
	struct provider_qp *qp = qp_find(context, be32toh(entry->qpn));

	*wc = (struct ibv_wc){ .qp_num = be32toh(entry->qpn) };
	if (unlikely(!qp))
		return UNMATCHED;

	if (unlikely(entry_is_error(entry))) {
		wc->opcode = entry_is_send(entry) ? IBV_WC_SEND : IBV_WC_RECV;
		wc->status = mlx_decode_syndrome(entry->syndrome);
		wc->vendor_err = entry->vendor_error;
	} else if (entry_is_send(entry)) {
		mlx_decode_send(wc, entry->opcode, entry->byte_count);
	} else {
		decode_receive(entry, wc);
	}

	if (qp->library.ibv.srq && !entry_is_send(entry))
		return return_srq_slot(&qp->library.ibv, entry, wc) ? CONSUMED : UNMATCHED;
	return retire(to_mthca_qp(&qp->library.ibv), entry, wc);
}

__attribute__((noinline)) static int poll_entries(struct mthca_cq *cq, int count, struct ibv_wc *wc)
{
	struct ibv_context *context = cq->common.ibv.context;
	enum outcome outcome = CONSUMED;
	uint32_t finished = 0;
	int polled = 0;

	spin_lock(&cq->common.lock);
	while (polled < count && outcome != UNMATCHED && finished <= cq->common.mask) {
		struct mthca_completion *entry =
			cq_valid_entry(cq, mlx_cq_consumed(&cq->common) + finished);

		if (!entry)
			break;
		outcome = complete(context, entry, &wc[polled]);
		polled += outcome != UNMATCHED;
		finished += outcome == CONSUMED;
	}
	/* Good completions go first, and the next call meets the bad entry again. */
	if (unlikely(outcome == UNMATCHED) && !polled) {
		polled = refuse_completion(context, wc->qp_num);
		finished++;
	}
	cq_release_entries(cq, finished);
	spin_unlock(&cq->common.lock);
	return polled;
}

int mthca_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
	struct mthca_cq *cq = to_mthca_cq(ibv);

	return mlx_cq_is_empty(&cq->common) ? 0 : poll_entries(cq, count, wc);
}
