// SPDX-License-Identifier: MIT
/* The ConnectX's doorbells and BlueFlame register. */
#include <unistd.h>

#include "simulator/hca/mlx4/mlx4.h"

static uint32_t word_at(const uint8_t *bytes, unsigned int index)
{
	__be32 word;

	memcpy(&word, bytes + index * sizeof(word), sizeof(word));
	return be32toh(word);
}

static enum register_page page(const struct hca_context *context, uint64_t mmap_offset)
{
	(void)context;
	if (mmap_offset == (uint64_t)MLX4_PAGE_UAR * getpagesize())
		return PAGE_DOORBELL;
	return mmap_offset == (uint64_t)MLX4_PAGE_BLUEFLAME * getpagesize() ? PAGE_BLUEFLAME
									    : PAGE_MEMORY;
}

static uint32_t doorbell_width(uint32_t offset)
{
	return offset == MLX4_REG_SEND ? 4 : offset == MLX4_REG_ARM ? 8 : 0;
}

/* Neither announcement says more than where to look: ownership bits tell what is new. */
static void doorbell(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
		     uint32_t length)
{
	if (unlikely(!length || length != doorbell_width(offset)))
		mlx_unknown_doorbell(context, offset, length);
	else if (offset == MLX4_REG_SEND)
		mlx_run_send_queue(context, word_at(bytes, 0) >> MLX4_WQE_QPN_SHIFT);
	else
		mlx_arm(context, word_at(bytes, 0), word_at(bytes, 1), MLX4_CQ_COUNTER_MASK);
}

static uint32_t wqe_bytes(const uint8_t *start)
{
	return (word_at(start, 1) & MLX4_WQE_SIZE_MASK) * MLX_UNIT;
}

static uint32_t blueflame_length(const uint8_t *start)
{
	return (wqe_bytes(start) + MLX4_CHUNK - 1) & -MLX4_CHUNK;
}

static bool blueflame_matches(struct hca_context *context, const uint8_t *bytes, uint32_t length)
{
	const uint32_t counter = word_at(bytes, 0) >> MLX4_WQE_COUNTER_SHIFT,
		       size = wqe_bytes(bytes);
	struct qp *qp =
		qp_lock_by_number(&context->device, word_at(bytes, 1) >> MLX4_WQE_QPN_SHIFT);
	const struct work_ring *queue;
	bool matches;

	if (!qp)
		return false;
	queue = &qp->sq;
	matches = queue->slots && size && size <= length && size <= 1U << queue->stride_shift &&
		  !memcmp(queue->ring + ((counter & (queue->slots - 1)) << queue->stride_shift),
			  bytes, size);
	qp_unlock(qp);
	return matches;
}

static void blueflame(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
		      uint32_t length)
{
	if (unlikely(length < MLX4_CHUNK))
		mlx_unknown_doorbell(context, offset, length);
	else
		mlx_run_send_queue(context, word_at(bytes, 1) >> MLX4_WQE_QPN_SHIFT);
}

const struct register_ops mlx4_registers = {
	.page = page,
	.doorbell_width = doorbell_width,
	.doorbell = doorbell,
	.blueflame_length = blueflame_length,
	.blueflame_matches = blueflame_matches,
	.blueflame = blueflame,
	.blueflame_buffer = MLX4_BLUEFLAME_REGISTER / 2,
};
