// SPDX-License-Identifier: MIT
// Writes a ConnectX send WQE, segment by segment, for both posting interfaces. The caller holds the
// send queue's lock. Functions that can refuse return 0 or a negative errno.
//
// The adapter prefetches beyond the last valid WQE, in chunks of 64 bytes, and trusts a chunk
// unless its first word is a stamp. So a word that may replace a stamp is written after what it
// describes.
#pragma once

#include "providers/mlx4/mlx4.h"

__attribute__((cold)) int mlx4_refuse_full_queue(const struct mlx4_qp *qp);
int mlx4_add_bind(const struct mlx4_qp *qp, struct mlx4_wqe *wqe, const struct ibv_mw *mw,
		  uint32_t rkey, const struct ibv_mw_bind_info *info);
void mlx4_add_invalidate(struct mlx4_wqe *wqe, uint32_t key);

static inline struct mlx4_control_segment *send_slot(const struct mlx4_qp *qp, uint32_t counter)
{
	return queue_slot(&qp->common.send, counter & (qp->common.send.slots - 1));
}

/* The owner bit that makes a WQE valid changes with each lap. */
static inline uint32_t send_owner(const struct mlx4_qp *qp, uint32_t counter)
{
	return counter & qp->common.send.slots ? MLX4_WQE_OWNER : 0;
}

static inline void stamp_slot(struct mlx4_control_segment *slot, uint32_t size)
{
	for (uint32_t offset = MLX4_CHUNK; offset < size; offset += MLX4_CHUNK)
		*(__be32 *)((uint8_t *)slot + offset) = MLX4_STAMP;
}

/* Prepares the slot that this WQE brings within the prefetch's reach, as far as it was last used.
 */
static inline void stamp_ahead(const struct mlx4_qp *qp, uint32_t counter)
{
	struct mlx4_control_segment *slot = send_slot(qp, counter + qp->spare_slots);

	if (qp->max_wqe_size > MLX4_CHUNK)
		stamp_slot(slot, min_u32((be32toh(slot->qpn_size) & MLX4_WQE_SIZE_MASK) * MLX_UNIT,
					 qp->max_wqe_size));
}

static inline uint8_t *wqe_end(const struct mlx4_wqe *wqe)
{
	return (uint8_t *)wqe->control + wqe->size;
}

FAST_PATH int wqe_begin(struct mlx4_qp *qp, struct mlx4_wqe *wqe, uint32_t counter, uint64_t wr_id,
			enum ibv_wr_opcode opcode, unsigned int flags)
{
	struct work_queue *queue = &qp->common.send;
	uint32_t slot = counter & (queue->slots - 1), bits = 0;
	int err = check_operation(&qp->common, opcode, flags);

	*wqe = (struct mlx4_wqe){
		.control = queue_slot(queue, slot),
		.counter = counter,
		.size = sizeof(*wqe->control),
		.opcode = opcode,
		.fence = flags & IBV_SEND_FENCE,
	};
	if (err)
		return err;
	if (unlikely(queue_is_full(queue, counter)))
		return mlx4_refuse_full_queue(qp);

	if ((flags & IBV_SEND_SIGNALED) || qp->common.signal_all)
		bits |= MLX4_WQE_SIGNALED;
	/* In a raw WQE the bit means "no ICRC". */
	if ((flags & IBV_SEND_SOLICITED) || qp->common.library.ibv.qp_type == IBV_QPT_RAW_PACKET)
		bits |= MLX4_WQE_SOLICITED;
	wqe->control->srqn_flags = htobe32(bits);
	wqe->control->immediate = 0;
	if (qp->common.library.ibv.qp_type == IBV_QPT_UD)
		wqe->size += sizeof(struct mlx4_datagram_segment);
	stamp_ahead(qp, counter);
	queue->wr_ids[slot] = wr_id;
	queue_note_targets(queue, slot, NULL, 0);
	return 0;
}

static inline void wqe_set_srq(const struct mlx4_wqe *wqe, uint32_t number)
{
	wqe->control->srqn_flags &= htobe32((1U << MLX4_WQE_SRQN_SHIFT) - 1);
	wqe->control->srqn_flags |= htobe32(number << MLX4_WQE_SRQN_SHIFT);
}

static inline int wqe_set_address(const struct mlx4_qp *qp, const struct mlx4_wqe *wqe,
				  const struct ibv_ah *ah, uint32_t qp_number, uint32_t qkey)
{
	struct mlx4_datagram_segment *segment = (struct mlx4_datagram_segment *)(wqe->control + 1);

	if (unlikely(!ah))
		return refuse_missing_address(&qp->common);
	*segment = container_of(ah, const struct mlx4_ah, ibv)->segment;
	segment->dest_qpn = htobe32(qp_number);
	segment->qkey = htobe32(qkey);
	return 0;
}

FAST_PATH int wqe_add_buffers(struct mlx4_qp *qp, struct mlx4_wqe *wqe, const struct ibv_sge *list,
			      int64_t count)
{
	struct mlx_data_segment *segments = (struct mlx_data_segment *)wqe_end(wqe);
	uint32_t room = (qp->max_wqe_size - wqe->size) / MLX_UNIT;
	int err = check_gather_list(&qp->common, count);

	if (err)
		return err;
	if (unlikely(count > room))
		return refuse_entries_for(&qp->common, wqe->opcode, count, room);

	for (uint32_t i = count; i--;) {
		if (unlikely(list[i].length > MLX_MAX_SEGMENT_LENGTH)) {
			stamp_slot(wqe->control, qp->max_wqe_size);
			return refuse_length(&qp->common, list[i].length, MLX_MAX_SEGMENT_LENGTH);
		}
		segments[i].lkey = htobe32(list[i].lkey);
		segments[i].address = htobe64(list[i].addr);
		/* A length of 0 would mean 2 GiB, so an empty entry becomes empty inline data. */
		dma_publish32(&segments[i].length, htobe32(list[i].length ?: MLX_SEGMENT_INLINE));
	}
	wqe->size += count * MLX_UNIT;
	if (opcode_in(wqe->opcode, OPCODES_FETCH))
		queue_note_targets(&qp->common.send, wqe->counter & (qp->common.send.slots - 1),
				   list, count);
	return 0;
}

/*
 * Appends to inline data that began at wqe->size and so far ends at `end`, and returns the new end.
 * It leaves room for a header at the start of the data and of each chunk.
 */
FAST_PATH uint32_t wqe_copy_inline(const struct mlx4_wqe *wqe, uint32_t end, const uint8_t *bytes,
				   uint32_t length)
{
	while (length) {
		uint32_t part;

		if (end == wqe->size || end % MLX4_CHUNK == 0)
			end += sizeof(__be32);
		part = min_u32(length, MLX4_CHUNK - end % MLX4_CHUNK);
		memcpy((uint8_t *)wqe->control + end, bytes, part);
		end += part;
		bytes += part;
		length -= part;
	}
	return end;
}

FAST_PATH void wqe_close_inline(struct mlx4_wqe *wqe, uint32_t end)
{
	while (wqe->size < end) {
		uint32_t stop = min_u32(end, (wqe->size | (MLX4_CHUNK - 1)) + 1);

		dma_publish32((__be32 *)wqe_end(wqe),
			      htobe32(MLX_SEGMENT_INLINE | (stop - wqe->size - sizeof(__be32))));
		wqe->size = align_up(stop, MLX_UNIT);
		wqe->has_inline_data = true;
	}
}

FAST_PATH int wqe_add_inline_list(const struct mlx4_qp *qp, struct mlx4_wqe *wqe,
				  const struct ibv_sge *list, int64_t count)
{
	uint32_t end = wqe->size;
	int err = check_gather_list(&qp->common, count);

	if (!err)
		err = check_inline_length(&qp->common, sge_list_length(list, count));
	if (err)
		return err;
	queue_note_inline_list(&qp->common.send, list, count);
	for (uint32_t i = 0; i < count; i++)
		end = wqe_copy_inline(wqe, end, sge_bytes(&list[i]), list[i].length);
	wqe_close_inline(wqe, end);
	return 0;
}

/* BlueFlame pays when the adapter needs no other read of memory to start on a lone request. */
static inline bool wqe_suits_blueflame(const struct mlx4_context *context,
				       const struct mlx4_wqe *wqe)
{
	bool empty_write = opcode_in(wqe->opcode, OPCODES_WRITE) && wqe->size == 2 * MLX_UNIT;

	return (wqe->has_inline_data || wqe->opcode == IBV_WR_RDMA_READ || empty_write) &&
	       wqe->size <= context->blueflame.half_size;
}

/* Completes all but the first word, and returns the value for that which gives the WQE away. */
FAST_PATH uint32_t wqe_seal(const struct mlx4_qp *qp, const struct mlx4_wqe *wqe, bool blueflame)
{
	uint32_t first = send_owner(qp, wqe->counter) | mlx_encode_opcode(wqe->opcode);
	uint32_t second = wqe->size / MLX_UNIT | (wqe->fence ? MLX4_WQE_FENCE : 0);

	if (blueflame) {
		first |= (wqe->counter & MLX4_WQE_COUNTER_MASK) << MLX4_WQE_COUNTER_SHIFT;
		second |= qp->common.library.ibv.qp_num << MLX4_WQE_QPN_SHIFT;
	}
	wqe->control->qpn_size = htobe32(second);
	return first;
}

FAST_PATH void wqe_hand_over(struct mlx4_qp *qp, uint32_t counter, uint32_t first_word)
{
	queue_set_posted(&qp->common.send, counter + 1);
	dma_publish32(&send_slot(qp, counter)->owner_opcode, htobe32(first_word));
}

static inline void ring_send_doorbell(struct mlx4_context *context, const struct mlx4_qp *qp)
{
	doorbell_ring32(&context->uar, MLX4_REG_SEND,
			htobe32(qp->common.library.ibv.qp_num << MLX4_WQE_QPN_SHIFT));
}
