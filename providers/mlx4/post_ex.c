// SPDX-License-Identifier: MIT
// The ibv_wr_*() posting interface. A batch is written straight into the ring, but its WQEs stay
// ours until ibv_wr_complete(), so that an error or ibv_wr_abort() leaves nothing posted.
#include "providers/mlx4/wqe.h"

static struct mlx4_qp *from_ex(struct ibv_qp_ex *ex)
{
	return to_mlx4_qp(&ex->qp_base);
}

/* Ends the latest request, with the owner bit still inverted. */
static void close_request(struct mlx4_qp *qp, bool blueflame)
{
	struct mlx4_batch *batch = &qp->batch;

	if (!batch->count || batch->error)
		return;
	if (batch->needs_address)
		batch->error = refuse_missing_address(&qp->common);
	else
		dma_publish32(&batch->wqe.control->owner_opcode,
			      htobe32(wqe_seal(qp, &batch->wqe, blueflame) ^ MLX4_WQE_OWNER));
}

/* Returns NULL once the batch has failed. */
static struct mlx4_wqe *open_request(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode)
{
	struct mlx4_qp *qp = from_ex(ex);
	struct mlx4_batch *batch = &qp->batch;

	close_request(qp, false);
	/* Here the setter, and not a flag, makes data inline. */
	if (!batch->error)
		batch->error =
			wqe_begin(qp, &batch->wqe, queue_posted(&qp->common.send) + batch->count,
				  ex->wr_id, opcode, ex->wr_flags & ~IBV_SEND_INLINE);
	if (batch->error)
		return NULL;
	batch->count++;
	batch->needs_address = ex->qp_base.qp_type == IBV_QPT_UD;
	batch->has_data = opcode_in(opcode, OPCODES_WINDOW);
	return &batch->wqe;
}

static void open_send(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, __be32 immediate)
{
	struct mlx4_wqe *wqe = open_request(ex, opcode);

	if (wqe)
		wqe->control->immediate = immediate;
}

static struct mlx4_wqe *open_remote(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint32_t rkey,
				    uint64_t address)
{
	struct mlx4_wqe *wqe = open_request(ex, opcode);

	if (wqe)
		wqe->size += mlx_write_remote(wqe_end(wqe), address, rkey);
	return wqe;
}

static void wr_send(struct ibv_qp_ex *ex)
{
	open_request(ex, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 immediate)
{
	open_send(ex, IBV_WR_SEND_WITH_IMM, immediate);
}

static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	open_send(ex, IBV_WR_SEND_WITH_INV, htobe32(rkey));
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
	open_remote(ex, IBV_WR_RDMA_READ, rkey, address);
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
	open_remote(ex, IBV_WR_RDMA_WRITE, rkey, address);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address,
			      __be32 immediate)
{
	struct mlx4_wqe *wqe = open_remote(ex, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address);

	if (wqe)
		wqe->control->immediate = immediate;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address,
			      uint64_t compare, uint64_t swap)
{
	struct mlx4_wqe *wqe = open_remote(ex, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, address);

	if (wqe)
		wqe->size += mlx_write_atomic(wqe_end(wqe), swap, compare);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, uint64_t add)
{
	struct mlx4_wqe *wqe = open_remote(ex, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, address);

	if (wqe)
		wqe->size += mlx_write_atomic(wqe_end(wqe), add, 0);
}

static void wr_bind_mw(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	struct mlx4_wqe *wqe = open_request(ex, IBV_WR_BIND_MW);

	if (wqe)
		from_ex(ex)->batch.error = mlx4_add_bind(from_ex(ex), wqe, mw, rkey, info);
}

static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	struct mlx4_wqe *wqe = open_request(ex, IBV_WR_LOCAL_INV);

	if (wqe)
		mlx4_add_invalidate(wqe, rkey);
}

/* Whether a setter may go on. Fails the batch if the setter does not suit the latest request. */
static bool may_set(struct mlx4_qp *qp, bool suits, const char *setter)
{
	if (unlikely(!qp->batch.error && (!qp->batch.count || !suits)))
		qp->batch.error = refuse_on_qp(
			&qp->common.library.ibv, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			"%s follows no request that takes it; call it once, after the operation",
			setter);
	return !qp->batch.error;
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qp_number,
			   uint32_t qkey)
{
	struct mlx4_qp *qp = from_ex(ex);

	if (!may_set(qp, ex->qp_base.qp_type == IBV_QPT_UD, "ibv_wr_set_ud_addr"))
		return;
	qp->batch.error = wqe_set_address(qp, &qp->batch.wqe, ah, qp_number, qkey);
	qp->batch.needs_address = false;
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *ex, uint32_t number)
{
	struct mlx4_qp *qp = from_ex(ex);

	if (may_set(qp, ex->qp_base.qp_type == IBV_QPT_XRC_SEND, "ibv_wr_set_xrc_srqn"))
		wqe_set_srq(&qp->batch.wqe, number);
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
	struct mlx4_qp *qp = from_ex(ex);
	struct mlx4_batch *batch = &qp->batch;

	/* A window request has no data, but programs that treat all requests alike give it some. */
	if (batch->count && opcode_in(batch->wqe.opcode, OPCODES_WINDOW))
		return;
	if (!may_set(qp, !batch->has_data, "ibv_wr_set_sge"))
		return;
	/* The adapter fails a read into an empty entry, and ibv_wr_set_sge() cannot give it none.
	 */
	if (unlikely(count == 1 && !list->length) && batch->wqe.opcode == IBV_WR_RDMA_READ)
		count = 0;
	batch->error = wqe_add_buffers(qp, &batch->wqe, list, count);
	batch->has_data = true;
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t address, uint32_t length)
{
	wr_set_sge_list(ex, 1,
			&(struct ibv_sge){ .addr = address, .length = length, .lkey = lkey });
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count,
				    const struct ibv_data_buf *list)
{
	struct mlx4_qp *qp = from_ex(ex);
	struct mlx4_batch *batch = &qp->batch;
	uint32_t end = batch->wqe.size;
	uint64_t length = 0;

	if (!may_set(qp, !batch->has_data && !opcode_in(batch->wqe.opcode, OPCODES_FETCH),
		     "ibv_wr_set_inline_data"))
		return;
	for (size_t i = 0; i < count; i++)
		if (__builtin_add_overflow(length, list[i].length, &length))
			length = INT64_MAX;
	batch->error = check_inline_length(&qp->common, length);
	if (batch->error)
		return;

	for (size_t i = 0; i < count; i++) {
		queue_note_inline(&qp->common.send, (uintptr_t)list[i].addr, list[i].length);
		end = wqe_copy_inline(&batch->wqe, end, list[i].addr, list[i].length);
	}
	wqe_close_inline(&batch->wqe, end);
	batch->has_data = true;
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *address, size_t length)
{
	wr_set_inline_data_list(ex, 1, &(struct ibv_data_buf){ .addr = address, .length = length });
}

static void wr_start(struct ibv_qp_ex *ex)
{
	struct mlx4_qp *qp = from_ex(ex);

	spin_lock(&qp->common.send.lock);
	qp->batch.count = 0;
	qp->batch.error = 0;
}

static void wr_abort(struct ibv_qp_ex *ex)
{
	struct mlx4_qp *qp = from_ex(ex);
	uint32_t first = queue_posted(&qp->common.send);

	for (uint32_t i = 0; i < qp->batch.count; i++) {
		stamp_slot(send_slot(qp, first + i), qp->max_wqe_size);
		/* One that was refused for want of room has the slot of an earlier request. */
		if (!queue_is_full(&qp->common.send, first + i))
			queue_abandon_slot(&qp->common.send,
					   (first + i) & (qp->common.send.slots - 1));
	}
	spin_unlock(&qp->common.send.lock);
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct mlx4_context *context = to_mlx4_context(ex->qp_base.context);
	struct mlx4_qp *qp = from_ex(ex);
	const struct mlx4_batch *batch = &qp->batch;
	bool blueflame = batch->count == 1 && wqe_suits_blueflame(context, &batch->wqe);
	uint32_t first = queue_posted(&qp->common.send);
	int err;

	close_request(qp, blueflame);
	err = batch->error;
	if (unlikely(err)) {
		wr_abort(ex);
		return -err;
	}

	for (uint32_t counter = first; counter != first + batch->count; counter++) {
		uint32_t word = be32toh(send_slot(qp, counter)->owner_opcode);

		wqe_hand_over(qp, counter, word ^ MLX4_WQE_OWNER);
	}
	if (blueflame)
		blueflame_post(&context->blueflame, (const uint8_t *)batch->wqe.control,
			       batch->wqe.size);
	else if (batch->count)
		ring_send_doorbell(context, qp);
	spin_unlock(&qp->common.send.lock);
	return 0;
}

void mlx4_set_post_functions(struct ibv_qp_ex *qp)
{
	qp->wr_start = wr_start;
	qp->wr_complete = wr_complete;
	qp->wr_abort = wr_abort;
	qp->wr_send = wr_send;
	qp->wr_send_imm = wr_send_imm;
	qp->wr_send_inv = wr_send_inv;
	qp->wr_rdma_read = wr_rdma_read;
	qp->wr_rdma_write = wr_rdma_write;
	qp->wr_rdma_write_imm = wr_rdma_write_imm;
	qp->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
	qp->wr_atomic_fetch_add = wr_atomic_fetch_add;
	qp->wr_bind_mw = wr_bind_mw;
	qp->wr_local_inv = wr_local_inv;
	qp->wr_set_ud_addr = wr_set_ud_addr;
	qp->wr_set_xrc_srqn = wr_set_xrc_srqn;
	qp->wr_set_sge = wr_set_sge;
	qp->wr_set_sge_list = wr_set_sge_list;
	qp->wr_set_inline_data = wr_set_inline_data;
	qp->wr_set_inline_data_list = wr_set_inline_data_list;
}
