// SPDX-License-Identifier: MIT
/* The ConnectX's kernel driver: the geometry of its queues, which the provider relies on exactly.
 */
#include <errno.h>
#include <sys/param.h>

#include "simulator/hca/mlx4/mlx4.h"

static int open_context(struct hca_context *context, const struct driver_data *data)
{
	const struct mlx4_ib_alloc_ucontext_resp response = {
		.qp_tab_size = MLX4_QP_TABLE,
		.bf_reg_size = MLX4_BLUEFLAME_REGISTER,
		.bf_regs_per_page = 8,
		.cqe_size = sizeof(struct mlx4_completion),
	};

	(void)context;
	return driver_data_write(data, &response, sizeof(response));
}

/* Linux answers with the number alone, leaving the padding of these responses. */
static int answer_number(uint32_t number, const struct driver_data *data)
{
	return driver_data_write(data, &number, sizeof(number));
}

/* A page that has been out of use may have missed the provider's own zeroing while it moved. */
static int pin_record(struct ring *record, uint64_t address, size_t size)
{
	int error;

	if (address % size)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "a doorbell record of %zu bytes is at %#llx; align it", size,
				   (unsigned long long)address);
	error = ring_pin(record, address, size);
	if (!error)
		memset(ring_at(own_space, record->ref), 0, size);
	return error;
}

static int pin_buffer(struct ring *buffer, uint64_t address, uint64_t length)
{
	int error;

	if (address % MLX4_CHUNK)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "a ring is at %#llx; align it to a page",
				   (unsigned long long)address);
	error = ring_pin(buffer, address, length);
	buffer->charge = length;
	return error;
}

static int create_cq(struct cq *cq, uint32_t wanted, const struct driver_data *data)
{
	const uint32_t entries = next_power_of_two(wanted + 1);
	struct queue_memory *memory = &cq->memory;
	struct mlx4_ib_create_cq command;
	int error = driver_data_read(data, &command, sizeof(command));

	if (!error)
		error = pin_buffer(&memory->buffer, command.buf_addr,
				   entries * sizeof(struct mlx4_completion));
	if (!error)
		error = pin_record(&memory->records[0], command.db_addr,
				   sizeof(struct mlx4_cq_record));
	if (error)
		return error;
	mlx4_empty_ring(memory->buffer.ref, entries, 0);
	cq->state->ring = memory->buffer.ref;
	cq->state->record = memory->records[0].ref;
	cq->state->capacity = entries - 1;
	cq->state->entries = entries;
	return answer_number(cq->state->number, data);
}

static void switch_ring(struct cq_state *cq, ring_ref ring, uint32_t entries, uint32_t pending)
{
	mlx4_write_resize_marker(cq);
	/* The provider moves each pending CQE up by one, into the marker's place. */
	cq->intent.producer = ++cq->producer;
	cq->solicited_until++;
	cq->consumer_seen = cq->producer - pending;
	mlx4_empty_ring(ring, entries, cq->producer);
	cq->ring = ring;
	cq->entries = entries;
	cq->capacity = entries - 1;
}

static int resize_cq(struct cq *cq, uint32_t wanted, const struct driver_data *data)
{
	const uint32_t entries = next_power_of_two(wanted + 1);
	struct mlx4_ib_resize_cq command;
	struct ring spare = { 0 };
	uint32_t pending;
	int error = driver_data_read(data, &command, sizeof(command));

	if (error || entries == cq->state->entries)
		return error;
	error = pin_buffer(&spare, command.buf_addr, entries * sizeof(struct mlx4_completion));
	if (error)
		return error;
	error = cq_try_lock(cq);
	if (error) {
		ring_release(&spare);
		return error;
	}
	pending = mlx4_cqes_pending(own_space, cq->state);
	if (pending < entries) {
		const struct ring old = cq->memory.buffer;

		switch_ring(cq->state, spare.ref, entries, pending);
		cq->memory.buffer = spare;
		spare = old;
	}
	cq_unlock(cq);
	ring_release(&spare);
	if (pending < entries)
		return 0;
	return diag_refuse(EINVAL, RULE_LIMIT,
			   "CQ %#x cannot shrink to %u entries while it holds %u; poll it first",
			   cq->state->number, entries - 1, pending);
}

static int create_srq(struct srq *srq, struct ibv_srq_attr *attr, const struct driver_data *data)
{
	const uint32_t slots = next_power_of_two(attr->max_wr + 1);
	const uint32_t stride =
		MAX(MLX4_MIN_SRQ_STRIDE, next_power_of_two((attr->max_sge + 1) * MLX_UNIT));
	struct receive_queue *queue = &srq->state->queue;
	struct mlx4_ib_create_srq command;
	int error = driver_data_read(data, &command, sizeof(command));

	if (!error)
		error = pin_buffer(&srq->memory.buffer, command.buf_addr, slots * stride);
	if (!error)
		error = pin_record(&srq->memory.records[0], command.db_addr, sizeof(__be32));
	if (error)
		return error;
	queue->ring = srq->memory.buffer.ref;
	queue->record = srq->memory.records[0].ref;
	queue->stride_shift = __builtin_ctz(stride);
	queue->max_sge = stride / MLX_UNIT - 1;
	queue->slots = slots;
	attr->max_wr = slots - 1;
	return answer_number(srq->state->number, data);
}

static int check_send_queue(const struct mlx4_ib_create_qp *command)
{
	if (command->log_sq_stride < __builtin_ctz(MLX4_MIN_SEND_STRIDE) ||
	    command->log_sq_stride > __builtin_ctz(MLX4_MAX_SEND_STRIDE) ||
	    command->log_sq_bb_count > __builtin_ctz(MLX4_MAX_SEND_SLOTS))
		return diag_refuse(
			EINVAL, RULE_LIMIT,
			"a send queue cannot have 2^%u slots of 2^%u bytes, only up to %d of %d "
			"to %d; ask for less depth, inline data or SGEs",
			command->log_sq_bb_count, command->log_sq_stride, MLX4_MAX_SEND_SLOTS,
			MLX4_MIN_SEND_STRIDE, MLX4_MAX_SEND_STRIDE);
	if (command->inl_recv_sz)
		return diag_refuse(EOPNOTSUPP, RULE_UNSUPPORTED,
				   "this ConnectX has no inline receive; ask for none");
	return 0;
}

static int create_qp(struct qp *qp, struct ibv_qp_cap *cap, const struct driver_data *data)
{
	const bool receives = !qp->srq && qp->state->type != IBV_QPT_XRC_SEND;
	const uint32_t slots = receives ? next_power_of_two(cap->max_recv_wr) : 0;
	const uint32_t entries = receives ? next_power_of_two(cap->max_recv_sge) : 0;
	const uint32_t stride = entries * MLX_UNIT;
	struct receive_queue *queue = &qp->state->queue;
	struct queue_memory *memory = &qp->memory;
	struct mlx4_ib_create_qp command;
	uint32_t send_bytes;
	bool receives_first;
	int error;

	if (qp->state->type == IBV_QPT_XRC_RECV)
		return 0;
	error = driver_data_read(data, &command, sizeof(command));
	if (!error)
		error = check_send_queue(&command);
	if (error)
		return error;
	send_bytes = 1U << (command.log_sq_bb_count + command.log_sq_stride);
	error = pin_buffer(&memory->buffer, command.buf_addr, send_bytes + slots * stride);
	if (!error && receives)
		error = pin_record(&memory->records[0], command.db_addr, sizeof(__be32));
	if (error)
		return error;

	receives_first = stride > 1U << command.log_sq_stride;
	qp->sq.ring =
		ring_at(own_space, memory->buffer.ref + (receives_first ? slots * stride : 0));
	qp->sq.slots = 1U << command.log_sq_bb_count;
	qp->sq.stride_shift = command.log_sq_stride;
	if (receives) {
		queue->ring = memory->buffer.ref + (receives_first ? 0 : send_bytes);
		queue->record = memory->records[0].ref;
		queue->stride_shift = __builtin_ctz(stride);
		queue->max_sge = entries;
		queue->slots = slots;
	}
	cap->max_recv_wr = slots;
	cap->max_recv_sge = entries;
	return 0;
}

const struct driver_ops mlx4_driver = {
	.open = open_context,
	.alloc_pd = answer_number,
	.create_cq = create_cq,
	.resize_cq = resize_cq,
	.create_srq = create_srq,
	.create_qp = create_qp,
};
