// SPDX-License-Identifier: MIT
/* The ConnectX's kernel driver: the geometry of its queues, which the provider relies on exactly.
 */
#include <errno.h>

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

static int create_cq(struct cq *cq, uint32_t wanted, const struct driver_data *data)
{
	struct mlx4_ib_create_cq command;
	int error;

	cq->state->entry_shift = __builtin_ctz(sizeof(struct mlx4_completion));
	error = driver_data_read(data, &command, sizeof(command))
			?: connectx_pin_cq(cq, wanted, command.buf_addr, command.db_addr);
	if (error)
		return error;
	mlx4_empty_ring(cq->state->ring, cq->state->entries, 0);
	return connectx_answer_number(cq->state->number, data);
}

static int resize_cq(struct cq *cq, uint32_t wanted, const struct driver_data *data)
{
	struct mlx4_ib_resize_cq command;

	return driver_data_read(data, &command, sizeof(command))
		       ?: connectx_resize_cq(cq, wanted, command.buf_addr, mlx4_end_ring);
}

static int create_srq(struct srq *srq, struct ibv_srq_attr *attr, const struct driver_data *data)
{
	struct mlx4_ib_create_srq command;

	return driver_data_read(data, &command, sizeof(command))
		       ?: connectx_pin_srq(srq, attr, command.buf_addr, command.db_addr)
		       ?: connectx_answer_number(srq->state->number, data);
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
	error = connectx_pin_buffer(&memory->buffer, command.buf_addr, send_bytes + slots * stride);
	if (!error && receives)
		error = connectx_pin_record(qp->context, &memory->records[0], command.db_addr,
					    sizeof(__be32));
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
	.alloc_pd = connectx_answer_number,
	.create_cq = create_cq,
	.resize_cq = resize_cq,
	.create_srq = create_srq,
	.create_qp = create_qp,
};
