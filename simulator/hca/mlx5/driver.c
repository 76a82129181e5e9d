// SPDX-License-Identifier: MIT
/* The ConnectX-5's kernel driver: it takes the queues as the provider has laid them out. */
#include <errno.h>
#include <sys/param.h>

#include "simulator/hca/mlx5/mlx5.h"
#include "simulator/runtime/system.h"

enum {
	/* The others ask for signatures or offloads. */
	KNOWN_QP_FLAGS = MLX5_DC_FLAGS | MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE |
			 MLX5_QP_FLAG_UAR_PAGE_INDEX | MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_UC |
			 MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_MC,
	KNOWN_CQ_FLAGS =
		MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD | MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX,
};

static int check_flags(const char *queue, uint32_t unknown)
{
	if (!unknown)
		return 0;
	return diag_refuse(
		EOPNOTSUPP, RULE_UNSUPPORTED,
		"this ConnectX-5 has no %ss with the driver's flags %#x; ask mlx5dv for no "
		"offloads, and leave MLX5_%s_SIGNATURE unset",
		queue, unknown, queue);
}

static int check_cq(const struct mlx5_ib_create_cq *command)
{
	const uint32_t format = command->cqe_comp_res_format;

	if (command->cqe_size != sizeof(struct mlx5_completion) &&
	    command->cqe_size != 2 * sizeof(struct mlx5_completion))
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "a CQE cannot have %u bytes; give it 64 or 128",
				   command->cqe_size);
	if (command->cqe_comp_en &&
	    (!format || !powerof2(format) || format > MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX))
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "a CQ cannot have cqe_comp_res_format %#x; choose one format",
				   format);
	if (command->flags & ~KNOWN_CQ_FLAGS)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "a CQ cannot have the driver's flags %#x; use libmlx5",
				   command->flags);
	return 0;
}

static int create_cq(struct cq *cq, uint32_t wanted, const struct driver_data *data)
{
	struct mlx5_ib_create_cq command;
	const int error = driver_data_read(data, &command, sizeof(command)) ?: check_cq(&command);

	if (error)
		return error;
	cq->state->entry_shift = __builtin_ctz(command.cqe_size);
	return connectx_pin_cq(cq, wanted, command.buf_addr, command.db_addr)
		       ?: connectx_answer_number(cq->state->number, data);
}

static int resize_cq(struct cq *cq, uint32_t wanted, const struct driver_data *data)
{
	struct mlx5_ib_resize_cq command;
	const int error = driver_data_read(data, &command, sizeof(command));

	if (error)
		return error;
	if (command.cqe_size != 1U << cq->state->entry_shift)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "CQ %#x cannot change the size of its entries; keep them at %u",
				   cq->state->number, 1U << cq->state->entry_shift);
	return connectx_resize_cq(cq, wanted, command.buf_addr, mlx5_end_ring);
}

static int create_srq(struct srq *srq, struct ibv_srq_attr *attr, const struct driver_data *data)
{
	struct mlx5_ib_create_srq command;
	const int error = driver_data_read(data, &command, sizeof(command))
				  ?: check_flags("SRQ", command.flags);

	if (error)
		return error;
	srq->state->user_index = command.uidx & MLX_NUMBER_MASK;
	return connectx_pin_srq(srq, attr, command.buf_addr, command.db_addr)
		       ?: connectx_answer_number(srq->state->number, data);
}

static int check_geometry(const struct mlx5_ib_create_qp *command)
{
	if (!powerof2(command->sq_wqe_count) || command->sq_wqe_count > MLX5_MAX_SLOTS)
		return diag_refuse(
			EINVAL, RULE_LIMIT,
			"a send queue cannot have %u blocks, only a power of 2 up to %d; "
			"ask for less depth, inline data or SGEs",
			command->sq_wqe_count, MLX5_MAX_SLOTS);
	if (command->rq_wqe_count &&
	    (!powerof2(command->rq_wqe_count) || command->rq_wqe_count > MLX5_MAX_SLOTS ||
	     command->rq_wqe_shift < (uint32_t)__builtin_ctz(MLX_UNIT) ||
	     command->rq_wqe_shift > (uint32_t)__builtin_ctz(MLX5_MAX_RECEIVE_BYTES) ||
	     (command->rq_wqe_count << command->rq_wqe_shift) < MLX5_BLOCK))
		return diag_refuse(
			EINVAL, RULE_LIMIT,
			"a receive queue cannot have %u slots of 2^%u bytes, only a power "
			"of 2 up to %d of %d to %d; ask for less depth or SGEs",
			command->rq_wqe_count, command->rq_wqe_shift, MLX5_MAX_SLOTS, MLX_UNIT,
			MLX5_MAX_RECEIVE_BYTES);
	return 0;
}

/* The send ring follows the receive ring, but for a raw packet QP's, which lies apart. */
static int pin_rings(struct qp *qp, const struct mlx5_ib_create_qp *command)
{
	const uint32_t receive_bytes =
		command->rq_wqe_count ? command->rq_wqe_count << command->rq_wqe_shift : 0;
	const uint32_t send_bytes = command->sq_wqe_count * MLX5_BLOCK;
	const bool apart = qp->state->type == IBV_QPT_RAW_PACKET;
	const uint32_t first_bytes = receive_bytes + (apart ? 0 : send_bytes);
	struct queue_memory *memory = &qp->memory;
	int error = connectx_pin_record(qp->context, &memory->records[0], command->db_addr,
					sizeof(struct mlx5_qp_record));

	if (!error && first_bytes)
		error = connectx_pin_buffer(&memory->buffer, command->buf_addr, first_bytes);
	if (!error && apart && send_bytes)
		error = connectx_pin_buffer(&memory->send_buffer, command->sq_buf_addr, send_bytes);
	if (error || !send_bytes)
		return error;
	qp->sq.ring = ring_at(own_space,
			      apart ? memory->send_buffer.ref : memory->buffer.ref + receive_bytes);
	qp->sq.record = as_pointer(memory->records[0].address)
				?: ring_at(own_space, memory->records[0].ref);
	return mlx5_make_send_index(qp, command->sq_wqe_count);
}

static void set_receive_queue(struct qp *qp, const struct mlx5_ib_create_qp *command,
			      struct ibv_qp_cap *cap)
{
	struct receive_queue *queue = &qp->state->queue;

	if (command->rq_wqe_count && qp->receive_cq && !qp->srq) {
		queue->ring = qp->memory.buffer.ref;
		queue->record = qp->memory.records[0].ref;
		queue->record_address = qp->memory.records[0].address;
		queue->stride_shift = command->rq_wqe_shift;
		queue->max_sge = (1U << command->rq_wqe_shift) / MLX_UNIT;
		queue->slots = command->rq_wqe_count;
	}
	cap->max_recv_wr = queue->slots;
	cap->max_recv_sge = queue->max_sge;
}

static int create_qp(struct qp *qp, struct ibv_qp_cap *cap, const struct driver_data *data)
{
	struct qp_state *state = qp->state;
	struct mlx5_ib_create_qp command;
	int error;

	if (state->type == IBV_QPT_XRC_RECV)
		return 0;
	error = driver_data_read_growing(data, &command, sizeof(command),
					 offsetof(struct mlx5_ib_create_qp, ece_options));
	if (!error)
		error = check_flags("QP", command.flags & ~KNOWN_QP_FLAGS)
				?: check_geometry(&command);
	if (!error && state->type != QPT_DC_TARGET)
		error = pin_rings(qp, &command);
	if (error)
		return error;
	set_receive_queue(qp, &command, cap);
	state->user_index = command.uidx & MLX_NUMBER_MASK;
	if ((command.flags & MLX5_QP_FLAG_SCATTER_CQE) &&
	    (state->type == IBV_QPT_RC || state->type == IBV_QPT_UC ||
	     state->type == QPT_DC_TARGET))
		state->cqe_payload_room = mlx5_cqe_payload_room(qp->receive_cq->state);
	return 0;
}

static int create_ah(const uint8_t mac[static ETH_ALEN], const struct driver_data *data)
{
	struct mlx5_ib_create_ah_resp response = {
		.response_length = offsetof(struct mlx5_ib_create_ah_resp, reserved)
	};

	memcpy(response.dmac, mac, sizeof(response.dmac));
	return driver_data_write(data, &response, response.response_length);
}

const struct driver_ops mlx5_driver = {
	.open = mlx5_open,
	.query_device = mlx5_query_device,
	.alloc_pd = connectx_answer_number,
	.create_ah = create_ah,
	.create_cq = create_cq,
	.resize_cq = resize_cq,
	.create_srq = create_srq,
	.create_qp = create_qp,
	.driver_qp_type = mlx5_driver_qp_type,
	.check_modify_qp = mlx5_check_modify_qp,
	.qp_modified = mlx5_qp_modified,
};
