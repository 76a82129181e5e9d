// SPDX-License-Identifier: MIT
// Turns ConnectX CQEs into completions, for ibv_poll_cq() and for the extended interface.
#include "providers/common/checked.h"
#include "providers/mlx4/cq.h"

FAST_PATH void decode_receive(const struct mlx4_cq *cq, const struct mlx4_completion *entry,
			      bool on_ethernet, struct ibv_wc *wc)
{
	uint32_t route = be32toh(entry->grh_path_source);

	wc->opcode = IBV_WC_RECV;
	switch (entry->owner_opcode & MLX4_CQE_OPCODE_MASK) {
	case MLX4_CQE_RECV_WRITE_IMM:
		wc->opcode = IBV_WC_RECV_RDMA_WITH_IMM;
		/* fall through */
	case MLX4_CQE_RECV_SEND_IMM:
		wc->wc_flags = IBV_WC_WITH_IMM;
		wc->imm_data = entry->immediate;
		break;
	case MLX4_CQE_RECV_SEND_INVALIDATE:
		wc->wc_flags = IBV_WC_WITH_INV;
		wc->invalidated_rkey = be32toh(entry->immediate);
		break;
	default:
		wc->pkey_index = be32toh(entry->immediate) & MLX4_CQE_PKEY_INDEX_MASK;
		break;
	}

	wc->byte_len = be32toh(entry->byte_count);
	wc->src_qp = route & MLX_NUMBER_MASK;
	wc->dlid_path_bits = route >> MLX4_CQE_PATH_BITS_SHIFT & MLX_AV_PATH_BITS_MASK;
	if (route & MLX4_CQE_GRH)
		wc->wc_flags |= IBV_WC_GRH;
	if (!cq->has_timestamps) {
		wc->slid = be16toh(entry->slid);
		wc->sl = be16toh(entry->sl_vlan) >>
			 (on_ethernet ? MLX4_CQE_ETHERNET_SL_SHIFT : MLX4_CQE_SL_SHIFT);
	}
}

FAST_PATH bool retire_send(struct provider_qp *qp, uint16_t counter, struct ibv_wc *wc)
{
	struct work_queue *queue = &qp->send;
	uint32_t earlier = (uint16_t)(counter - queue_retired(queue));

	if (unlikely(earlier >= queue_outstanding(queue)))
		return false;
	queue_finish_sends(queue, qp->library.ibv.context, counter & (queue->slots - 1),
			   earlier + 1, wc);
	return true;
}

FAST_PATH bool retire_receive(struct provider_qp *qp, uint16_t srq_slot, struct ibv_wc *wc)
{
	const struct ibv_qp *ibv = &qp->library.ibv;
	struct work_queue *queue = &qp->recv;
	bool datagram = ibv->qp_type == IBV_QPT_UD;
	uint32_t retired = queue_retired(queue);

	if (ibv->srq)
		return srq_return_slot(to_srq(ibv->srq), srq_slot, datagram, wc,
				       mlx4_link_srq_slot);
	if (unlikely(retired == queue_posted(queue)))
		return false;
	queue_finish_receive(queue, ibv->context, retired & (queue->slots - 1), datagram, wc);
	queue_set_retired(queue, retired + 1);
	return true;
}

static bool retire_xrc_receive(struct ibv_context *context, const struct mlx4_completion *entry,
			       struct ibv_wc *wc)
{
	uint32_t number = entry_source(entry);
	struct provider_srq *srq = number_table_find(&to_mlx4_context(context)->xrc_srqs, number);

	return srq && srq->number == number &&
	       srq_return_slot(srq, be16toh(entry->wqe_index), false, wc, mlx4_link_srq_slot);
}

/* Returns false, and changes no queue, if the entry matches no outstanding request. */
FAST_PATH bool complete(struct mlx4_cq *cq, const struct mlx4_completion *entry, struct ibv_wc *wc)
{
	struct ibv_context *context = cq->common.ibv.context;
	uint8_t opcode = entry->owner_opcode & MLX4_CQE_OPCODE_MASK;
	struct provider_qp *qp = NULL;

	*wc = (struct ibv_wc){ .qp_num = entry_qp_number(entry) };
	if (!entry_is_xrc_receive(entry)) {
		qp = qp_find(context, wc->qp_num);
		if (unlikely(!qp))
			return false;
	}

	if (unlikely(opcode == MLX4_CQE_ERROR)) {
		wc->status = mlx_decode_syndrome(entry->syndrome);
		wc->vendor_err = entry->vendor_error;
		wc->opcode = entry_is_send(entry) ? IBV_WC_SEND : IBV_WC_RECV;
	} else if (entry_is_send(entry)) {
		mlx_decode_send(wc, opcode, entry->byte_count);
	} else {
		decode_receive(cq, entry, qp && to_mlx4_qp(&qp->library.ibv)->on_ethernet, wc);
	}

	if (!qp)
		return retire_xrc_receive(context, entry, wc);
	if (entry_is_send(entry))
		return retire_send(qp, be16toh(entry->wqe_index), wc);
	return retire_receive(qp, be16toh(entry->wqe_index), wc);
}

__attribute__((noinline)) static int poll_entries(struct mlx4_cq *cq, int count, struct ibv_wc *wc)
{
	uint32_t consumed;
	int polled = 0;

	spin_lock(&cq->common.lock);
	consumed = mlx_cq_consumed(&cq->common);
	for (; polled < count; polled++, consumed++) {
		const struct mlx4_completion *entry = cq_valid_entry(cq, consumed);

		if (!entry)
			break;
		if (unlikely(!complete(cq, entry, &wc[polled]))) {
			/* The good completions go first, and the next call meets this again. */
			if (!polled) {
				polled = refuse_completion(cq->common.ibv.context, wc->qp_num);
				consumed++;
			}
			break;
		}
	}
	cq_release_entries(cq, consumed);
	spin_unlock(&cq->common.lock);
	return polled;
}

int mlx4_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
	struct mlx4_cq *cq = to_mlx4_cq(ibv);

	return mlx_cq_is_empty(&cq->common) ? 0 : poll_entries(cq, count, wc);
}

static struct mlx4_cq *from_ex(struct ibv_cq_ex *ex)
{
	return container_of(ex, struct mlx4_cq, common.ex);
}

static int next_poll(struct ibv_cq_ex *ex)
{
	struct mlx4_cq *cq = from_ex(ex);
	uint32_t consumed = mlx_cq_consumed(&cq->common);
	const struct mlx4_completion *entry = cq_valid_entry(cq, consumed);
	bool matched;

	if (!entry)
		return ENOENT;
	matched = complete(cq, entry, &cq->current);
	cq->timestamp = (uint64_t)be32toh(entry->timestamp_high) << 16 |
			entry->timestamp_low[0] << 8 | entry->timestamp_low[1];
	/* The request's slot is free from now on, so the CQE's must be too. */
	cq_release_entries(cq, consumed + 1);
	if (unlikely(!matched))
		return -refuse_completion(ex->context, cq->current.qp_num);
	if (unlikely(cq->current.status != IBV_WC_SUCCESS))
		checked_spoil(&cq->current);
	ex->wr_id = cq->current.wr_id;
	ex->status = cq->current.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	spin_unlock(&from_ex(ex)->common.lock);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct mlx4_cq *cq = from_ex(ex);
	int err;

	if (unlikely(attr && attr->comp_mask))
		return -refuse_query_mask("ibv_start_poll", attr->comp_mask);
	if (mlx_cq_is_empty(&cq->common) && !(checked_idle && checked_idle(&cq->common.ibv)))
		return ENOENT;
	spin_lock(&cq->common.lock);
	err = next_poll(ex);
	if (err)
		end_poll(ex);
	return err;
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.opcode;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.vendor_err;
}

static uint32_t read_byte_len(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.byte_len;
}

static __be32 read_imm_data(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.imm_data;
}

static uint32_t read_qp_num(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.qp_num;
}

static uint32_t read_src_qp(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.src_qp;
}

static unsigned int read_wc_flags(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.wc_flags;
}

static uint32_t read_slid(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.slid;
}

static uint8_t read_sl(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.sl;
}

static uint8_t read_dlid_path_bits(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->current.dlid_path_bits;
}

static uint64_t read_completion_ts(struct ibv_cq_ex *ex)
{
	return from_ex(ex)->timestamp;
}

void mlx4_set_poll_functions(struct ibv_cq_ex *cq)
{
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
	cq->read_opcode = read_opcode;
	cq->read_vendor_err = read_vendor_err;
	cq->read_byte_len = read_byte_len;
	cq->read_imm_data = read_imm_data;
	cq->read_qp_num = read_qp_num;
	cq->read_src_qp = read_src_qp;
	cq->read_wc_flags = read_wc_flags;
	cq->read_slid = read_slid;
	cq->read_sl = read_sl;
	cq->read_dlid_path_bits = read_dlid_path_bits;
	cq->read_completion_ts = read_completion_ts;
}
