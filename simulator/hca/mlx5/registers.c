// SPDX-License-Identifier: MIT
/* The ConnectX-5's doorbells. BlueFlame is off, so a UAR page has no other registers. */
#include <unistd.h>

#include "simulator/hca/mlx5/mlx5.h"

static enum register_page page(const struct hca_context *context, uint64_t mmap_offset)
{
	const uint64_t number = mmap_offset / getpagesize();

	(void)context;
	return number - MLX5_PAGE_FIRST_UAR < MLX5_MAX_UARS ? PAGE_DOORBELL : PAGE_MEMORY;
}

static bool is_send_register(uint32_t offset)
{
	return offset >= MLX5_REG_SEND && offset < MLX5_UAR_BYTES && !(offset % MLX5_REG_SEND_STEP);
}

static uint32_t doorbell_width(uint32_t offset)
{
	return offset == MLX5_REG_ARM || is_send_register(offset) ? sizeof(uint64_t) : 0;
}

static void arm(struct hca_context *context, uint32_t command, uint32_t cqn)
{
	struct cq *cq = cq_lock_by_number(&context->device, cqn & MLX_NUMBER_MASK);
	struct cq_state *state;
	uint32_t unseen;

	if (!cq)
		return;
	state = cq->state;
	unseen = (state->producer - command) & MLX4_CQ_COUNTER_MASK;
	/* Such a CQ needs no record of how far it has been polled, and UCX keeps none. */
	if (state->ignores_overrun && unseen < state->producer - state->consumer_seen)
		state->consumer_seen = state->producer - unseen;
	/* A request from before the program fetched the last event has been answered by that. */
	if (!(((command >> MLX_ARM_SEQUENCE_SHIFT) - state->events_raised) & MLX_ARM_SEQUENCE_MASK))
		cq_arm(cq, command & MLX5_ARM_SOLICITED ? ARMED_SOLICITED : ARMED_ANY, unseen);
	cq_unlock(cq);
}

/* A send doorbell says only where to look: the QP's record tells what is new. */
static void doorbell(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
		     uint32_t length)
{
	__be32 words[2];

	if (unlikely(length != sizeof(words) || !doorbell_width(offset))) {
		mlx_unknown_doorbell(context, offset, length);
		return;
	}
	memcpy(words, bytes, sizeof(words));
	if (offset == MLX5_REG_ARM)
		arm(context, be32toh(words[0]), be32toh(words[1]));
	else
		mlx_run_send_queue(context, be32toh(words[1]) >> MLX5_WQE_QPN_SHIFT);
}

const struct register_ops mlx5_registers = {
	.page = page,
	.doorbell_width = doorbell_width,
	.doorbell = doorbell,
	.file_pages = MLX5_PAGE_FIRST_UAR + MLX5_MAX_UARS,
};
