// SPDX-License-Identifier: MIT
// Posts lists of work requests to a ConnectX QP.
#include "providers/mlx4/wqe.h"

int mlx4_refuse_full_queue(const struct mlx4_qp *qp)
{
	const struct work_queue *queue = &qp->common.send;
	uint32_t oldest = queue_retired(queue), signaled = 0;

	for (uint32_t i = 0; i < queue->depth; i++)
		signaled += !!(be32toh(send_slot(qp, oldest + i)->srqn_flags) & MLX4_WQE_SIGNALED);
	return refuse_full_send_queue(&qp->common, signaled);
}

int mlx4_add_bind(const struct mlx4_qp *qp, struct mlx4_wqe *wqe, const struct ibv_mw *mw,
		  uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	struct mlx4_bind_segment *segment = (struct mlx4_bind_segment *)wqe_end(wqe);
	unsigned int access = info->mw_access_flags;

	if (!mw || (!info->mr && info->length))
		return refuse_on_qp(&qp->common.library.ibv, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
				    "a bind names no %s; set it", mw ? "region" : "window");
	*segment = (struct mlx4_bind_segment){
		.access = htobe32((access & IBV_ACCESS_REMOTE_ATOMIC ? MLX4_BIND_ATOMIC : 0) |
				  (access & IBV_ACCESS_REMOTE_WRITE ? MLX4_BIND_REMOTE_WRITE : 0) |
				  (access & IBV_ACCESS_REMOTE_READ ? MLX4_BIND_REMOTE_READ : 0)),
		.kind = htobe32((mw->type == IBV_MW_TYPE_2 ? MLX4_BIND_TYPE_2 : 0) |
				(access & IBV_ACCESS_ZERO_BASED ? MLX4_BIND_ZERO_BASED : 0)),
		.new_rkey = htobe32(rkey),
		.lkey = htobe32(info->mr ? info->mr->lkey : 0),
		.address = htobe64(info->addr),
		.length = htobe64(info->length),
	};
	wqe->control->srqn_flags |= htobe32(MLX4_WQE_STRONG_ORDER);
	wqe->size += sizeof(*segment);
	return 0;
}

void mlx4_add_invalidate(struct mlx4_wqe *wqe, uint32_t key)
{
	struct mlx4_invalidate_segment *segment = (struct mlx4_invalidate_segment *)wqe_end(wqe);

	*segment = (struct mlx4_invalidate_segment){ .key = htobe32(key) };
	wqe->control->srqn_flags |= htobe32(MLX4_WQE_STRONG_ORDER);
	wqe->size += sizeof(*segment);
}

/* Out of line and by value, so that the common requests can keep their WQE in registers. */
__attribute__((noinline)) static int
write_window_request(const struct mlx4_qp *qp, struct mlx4_wqe wqe, const struct ibv_send_wr *wr)
{
	int err = 0;

	if (wr->opcode == IBV_WR_BIND_MW)
		err = mlx4_add_bind(qp, &wqe, wr->bind_mw.mw, wr->bind_mw.rkey,
				    &wr->bind_mw.bind_info);
	else
		mlx4_add_invalidate(&wqe, wr->invalidate_rkey);
	return err ?: (int)wqe.size;
}

FAST_PATH int write_request(struct mlx4_qp *qp, struct mlx4_wqe *wqe, uint32_t counter,
			    const struct ibv_send_wr *wr)
{
	enum ibv_qp_type type = qp->common.library.ibv.qp_type;
	int err = wqe_begin(qp, wqe, counter, wr->wr_id, wr->opcode, wr->send_flags);

	if (err)
		return err;
	if (unlikely(opcode_in(wr->opcode, OPCODES_WINDOW))) {
		int size = write_window_request(qp, *wqe, wr);

		wqe->size = size;
		return size < 0 ? size : 0;
	}

	if (opcode_in(wr->opcode, OPCODES_IMMEDIATE))
		wqe->control->immediate = wr->imm_data;
	else if (wr->opcode == IBV_WR_SEND_WITH_INV)
		wqe->control->immediate = htobe32(wr->invalidate_rkey);

	if (type == IBV_QPT_XRC_SEND)
		wqe_set_srq(wqe, wr->qp_type.xrc.remote_srqn);
	if (type == IBV_QPT_UD)
		err = wqe_set_address(qp, wqe, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
				      wr->wr.ud.remote_qkey);
	else if (!opcode_in(wr->opcode, OPCODES_SEND))
		wqe->size += mlx_write_target(wqe_end(wqe), wr);
	if (err)
		return err;

	if (wr->send_flags & IBV_SEND_INLINE)
		return wqe_add_inline_list(qp, wqe, wr->sg_list, wr->num_sge);
	return wqe_add_buffers(qp, wqe, wr->sg_list, wr->num_sge);
}

int mlx4_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct mlx4_context *context = to_mlx4_context(ibv->context);
	struct mlx4_qp *qp = to_mlx4_qp(ibv);
	struct mlx4_wqe wqe = { 0 };
	bool blueflame = false;
	uint32_t first, counter;
	int err = 0;

	spin_lock(&qp->common.send.lock);
	first = queue_posted(&qp->common.send);
	for (counter = first; wr; wr = wr->next, counter++) {
		err = write_request(qp, &wqe, counter, wr);
		if (unlikely(err)) {
			*bad = wr;
			break;
		}
		blueflame = counter == first && !wr->next && wqe_suits_blueflame(context, &wqe);
		wqe_hand_over(qp, counter, wqe_seal(qp, &wqe, blueflame));
	}

	if (blueflame)
		blueflame_post(&context->blueflame, (const uint8_t *)wqe.control, wqe.size);
	else if (counter != first)
		ring_send_doorbell(context, qp);
	spin_unlock(&qp->common.send.lock);
	return -err;
}

int mlx4_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = { .mw = mw,
			     .rkey = ibv_inc_rkey(mw->rkey),
			     .bind_info = bind->bind_info },
	};
	int err = mlx4_post_send(qp, &wr, &bad);

	if (!err)
		mw->rkey = wr.bind_mw.rkey;
	return err;
}

int mlx4_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct mlx4_qp *qp = to_mlx4_qp(ibv);
	struct work_queue *queue = &qp->common.recv;
	uint32_t first, counter;
	int err = 0;

	spin_lock(&queue->lock);
	first = queue_posted(queue);
	for (counter = first; wr; wr = wr->next, counter++) {
		uint32_t slot = counter & (queue->slots - 1);

		err = check_receive(&qp->common, counter, wr);
		if (unlikely(err)) {
			*bad = wr;
			break;
		}
		mlx_write_scatter_list(queue_slot(queue, slot), queue->max_sge, wr);
		queue_note_receive(queue, slot, wr);
	}
	if (counter != first) {
		queue_set_posted(queue, counter);
		dma_publish32(qp->record.words, htobe32(counter & MLX4_WQE_COUNTER_MASK));
	}
	spin_unlock(&queue->lock);
	return -err;
}
