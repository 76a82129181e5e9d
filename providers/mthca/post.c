// SPDX-License-Identifier: MIT
// Posts lists of work requests to an InfiniHost QP. A WQE's opcode and size are not in the WQE but
// in the link of the slot before it, and for the first of a doorbell also in that doorbell. The
// adapter takes a queue's doorbells in order, so they are rung under its lock.
#include "providers/mthca/mthca.h"

/* The WQEs that one doorbell will announce, described by the first. */
struct run {
	uint32_t count;
	uint32_t offset;
	uint32_t units;
	uint32_t opcode_fence;
};

static struct mthca_wqe_header *header_before(const struct work_queue *queue, uint32_t slot)
{
	return queue_slot(queue, (slot ?: queue->slots) - 1);
}

__attribute__((cold)) static int refuse_full_queue(const struct mthca_qp *qp)
{
	const struct work_queue *queue = &qp->common.send;
	uint32_t signaled = 0;

	for (uint32_t slot = 0; slot < queue->slots; slot++) {
		const struct mthca_wqe_header *header = queue_slot(queue, slot);

		signaled += qp->common.signal_all || (be32toh(header->flags) & MTHCA_WQE_SIGNALED);
	}
	return refuse_full_send_queue(&qp->common, signaled);
}

/* This and the next two return the size that they wrote, or a negative errno. */
FAST_PATH int write_destination(const struct mthca_qp *qp, uint8_t *at,
				const struct ibv_send_wr *wr)
{
	struct mthca_datagram_segment *segment = (struct mthca_datagram_segment *)at;

	if (qp->common.library.ibv.qp_type != IBV_QPT_UD)
		return opcode_in(wr->opcode, OPCODES_SEND) ? 0 : mlx_write_target(at, wr);
	if (unlikely(!wr->wr.ud.ah))
		return refuse_missing_address(&qp->common);
	*segment = container_of(wr->wr.ud.ah, const struct mthca_ah, ibv)->segment;
	segment->dest_qpn = htobe32(wr->wr.ud.remote_qpn);
	segment->qkey = htobe32(wr->wr.ud.remote_qkey);
	return sizeof(*segment);
}

FAST_PATH int write_inline(const struct mthca_qp *qp, uint8_t *at, const struct ibv_send_wr *wr)
{
	uint64_t length = sge_list_length(wr->sg_list, wr->num_sge);
	int err = check_inline_length(&qp->common, length);

	if (err || !length)
		return err;
	queue_note_inline_list(&qp->common.send, wr->sg_list, wr->num_sge);
	*(__be32 *)at = htobe32(MLX_SEGMENT_INLINE | length);
	sge_list_copy(at + sizeof(__be32), wr->sg_list, wr->num_sge);
	return align_up(sizeof(__be32) + length, MLX_UNIT);
}

FAST_PATH int write_buffers(const struct mthca_qp *qp, uint8_t *at, uint32_t room,
			    const struct ibv_send_wr *wr)
{
	if (unlikely((uint32_t)wr->num_sge > room / MLX_UNIT))
		return refuse_entries_for(&qp->common, wr->opcode, wr->num_sge, room / MLX_UNIT);
	for (int i = 0; i < wr->num_sge; i++)
		if (unlikely(wr->sg_list[i].length > MLX_MAX_SEGMENT_LENGTH))
			return refuse_length(&qp->common, wr->sg_list[i].length,
					     MLX_MAX_SEGMENT_LENGTH);
	return mlx_write_segments((struct mlx_data_segment *)at, wr->sg_list, wr->num_sge) *
	       MLX_UNIT;
}

/* Writes all but the links. Returns the WQE's size in units, or a negative errno. */
FAST_PATH int write_send(struct mthca_qp *qp, uint32_t counter, const struct ibv_send_wr *wr)
{
	struct work_queue *queue = &qp->common.send;
	uint32_t slot = qp->send.next_slot, size = sizeof(struct mthca_wqe_header);
	uint8_t *wqe = queue_slot(queue, slot);
	struct mthca_wqe_header *header = (struct mthca_wqe_header *)wqe;
	int part = check_operation(&qp->common, wr->opcode, wr->send_flags)
			   ?: check_gather_list(&qp->common, wr->num_sge);

	if (part)
		return part;
	if (unlikely(queue_is_full(queue, counter)))
		return refuse_full_queue(qp);

	part = write_destination(qp, wqe + size, wr);
	if (part < 0)
		return part;
	size += part;
	part = wr->send_flags & IBV_SEND_INLINE
		       ? write_inline(qp, wqe + size, wr)
		       : write_buffers(qp, wqe + size, qp->max_wqe_size - size, wr);
	if (part < 0)
		return part;

	header->flags = htobe32(MTHCA_WQE_SEND |
				(wr->send_flags & IBV_SEND_SIGNALED ? MTHCA_WQE_SIGNALED : 0) |
				(wr->send_flags & IBV_SEND_SOLICITED ? MTHCA_WQE_SOLICITED : 0));
	header->immediate = opcode_in(wr->opcode, OPCODES_IMMEDIATE) ? wr->imm_data : 0;
	queue->wr_ids[slot] = wr->wr_id;
	queue_note_targets(queue, slot, wr->sg_list,
			   opcode_in(wr->opcode, OPCODES_FETCH) ? wr->num_sge : 0);
	return (size + part) / MLX_UNIT;
}

/* Links the WQE just written to the one before it, and adds it to the run. */
FAST_PATH void link_send(struct mthca_qp *qp, bool memfree, struct run *run, uint32_t units,
			 const struct ibv_send_wr *wr)
{
	struct work_queue *queue = &qp->common.send;
	uint32_t slot = qp->send.next_slot, opcode = mlx_encode_opcode(wr->opcode);
	uint32_t offset = qp->send.offset + (slot << queue->stride_shift);
	struct mthca_wqe_header *own = queue_slot(queue, slot),
				*before = header_before(queue, slot);
	bool fence = wr->send_flags & IBV_SEND_FENCE;

	queue_set_posted(queue, queue_posted(queue) + 1);
	/* Tavor follows links until one is empty; Arbel counts. */
	if (!memfree)
		dma_publish32(&own->next_size, 0);
	dma_publish32(&before->next_offset_opcode, htobe32(offset | opcode));
	dma_publish32(&before->next_size,
		      htobe32(units | (fence ? MTHCA_LINK_FENCE : 0) |
			      (memfree || !run->count ? MTHCA_LINK_DOORBELL : 0)));
	if (!run->count)
		*run = (struct run){ .offset = offset,
				     .units = units,
				     .opcode_fence = opcode | (fence ? MTHCA_DOORBELL_FENCE : 0) };
	run->count++;
	qp->send.next_slot = slot_after(queue, slot);
}

FAST_PATH void announce_sends(struct mthca_context *context, struct mthca_qp *qp, struct run *run)
{
	uint32_t posted = queue_posted(&qp->common.send), position = run->offset;

	if (context->memfree) {
		dma_publish32(qp->send.record.words, htobe32(posted & MTHCA_WQE_COUNTER_MASK));
		position = run->count << MTHCA_ARBEL_COUNT_SHIFT |
			   ((posted - run->count) & MTHCA_WQE_COUNTER_MASK)
				   << MTHCA_ARBEL_COUNTER_SHIFT;
	}
	doorbell_ring64(&context->uar, MTHCA_REG_SEND, htobe32(position | run->opcode_fence),
			htobe32(qp->common.library.ibv.qp_num << MTHCA_NUMBER_SHIFT | run->units));
	run->count = 0;
}

int mthca_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct mthca_context *context = to_mthca_context(ibv->context);
	struct mthca_qp *qp = to_mthca_qp(ibv);
	struct run run = { 0 };
	int units = 0;

	spin_lock(&qp->common.send.lock);
	for (; wr; wr = wr->next) {
		units = write_send(qp, queue_posted(&qp->common.send), wr);
		if (unlikely(units < 0)) {
			*bad = wr;
			break;
		}
		link_send(qp, context->memfree, &run, units, wr);
		if (context->memfree && run.count == MTHCA_ARBEL_MAX_SENDS)
			announce_sends(context, qp, &run);
	}
	if (run.count)
		announce_sends(context, qp, &run);
	spin_unlock(&qp->common.send.lock);
	return units < 0 ? -units : 0;
}

/* A Tavor scatter list has no terminator, so its size is its only bound. */
FAST_PATH void write_tavor_receive(struct work_queue *queue, uint32_t slot, struct run *run,
				   const struct ibv_recv_wr *wr)
{
	struct mthca_wqe_header *header = queue_slot(queue, slot);
	uint32_t units = 1 + mlx_write_segments((struct mlx_data_segment *)(header + 1),
						wr->sg_list, wr->num_sge);

	header->flags = htobe32(MTHCA_WQE_SIGNALED);
	dma_publish32(&header->next_size, htobe32(MTHCA_LINK_DOORBELL));
	dma_publish32(&header_before(queue, slot)->next_size, htobe32(MTHCA_LINK_DOORBELL | units));
	if (!run->count) {
		run->offset = slot << queue->stride_shift;
		run->units = units;
	}
}

FAST_PATH void announce_receives(struct mthca_context *context, struct mthca_qp *qp,
				 struct run *run)
{
	uint32_t posted = queue_posted(&qp->common.recv) + run->count;

	queue_set_posted(&qp->common.recv, posted);
	if (context->memfree)
		dma_publish32(qp->recv.record.words, htobe32(posted & MTHCA_WQE_COUNTER_MASK));
	else
		ring_receive_doorbell(context, qp->common.library.ibv.qp_num,
				      run->offset | run->units, run->count);
	run->count = 0;
}

int mthca_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct mthca_context *context = to_mthca_context(ibv->context);
	struct mthca_qp *qp = to_mthca_qp(ibv);
	struct work_queue *queue = &qp->common.recv;
	struct run run = { 0 };
	int err = 0;

	spin_lock(&queue->lock);
	for (; wr; wr = wr->next) {
		uint32_t slot = qp->recv.next_slot;

		err = check_receive(&qp->common, queue_posted(queue) + run.count, wr);
		if (unlikely(err)) {
			*bad = wr;
			break;
		}
		if (context->memfree)
			mthca_write_terminated_receive(queue, slot, wr);
		else
			write_tavor_receive(queue, slot, &run, wr);
		queue_note_receive(queue, slot, wr);
		qp->recv.next_slot = slot_after(queue, slot);
		if (++run.count == MTHCA_TAVOR_MAX_RECEIVES)
			announce_receives(context, qp, &run);
	}
	if (run.count)
		announce_receives(context, qp, &run);
	spin_unlock(&queue->lock);
	return -err;
}
