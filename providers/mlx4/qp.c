// SPDX-License-Identifier: MIT
// Sizes, creates, modifies and destroys ConnectX QPs.
#include "providers/common/lifetime.h"
#include "providers/mlx4/wqe.h"

enum {
	QP_TYPES = 1 << IBV_QPT_RC | 1 << IBV_QPT_UC | 1 << IBV_QPT_UD | 1 << IBV_QPT_XRC_SEND |
		   1 << IBV_QPT_XRC_RECV | 1 << IBV_QPT_RAW_PACKET,
	OPCODES = OPCODES_SEND | OPCODES_WRITE | OPCODES_FETCH | OPCODES_WINDOW,
};

static_assert(IBV_QP_EX_WITH_RDMA_WRITE == OPCODE_BIT(IBV_WR_RDMA_WRITE) &&
		      IBV_QP_EX_WITH_SEND_WITH_INV == OPCODE_BIT(IBV_WR_SEND_WITH_INV),
	      "send_ops_flags is a set of opcodes");

static void set_send_stride(struct mlx4_qp *qp, uint32_t shift)
{
	const struct ibv_qp *ibv = &qp->common.library.ibv;
	uint32_t headers = sizeof(struct mlx4_control_segment) +
			   (ibv->qp_type == IBV_QPT_UD ? sizeof(struct mlx4_datagram_segment)
						       : sizeof(struct mlx_remote_segment));
	uint32_t size = min_u32(1U << shift, MLX_MAX_WQE_UNITS * MLX_UNIT);
	uint32_t room = size - headers;

	qp->max_wqe_size = size;
	qp->common.send.stride_shift = shift;
	qp->common.send.max_sge =
		min_u32(room / MLX_UNIT, to_context(ibv->context)->limits.max_sge);
	qp->common.max_inline = room - align_up(room, MLX4_CHUNK) / MLX4_CHUNK * sizeof(__be32);
}

static int size_send_queue(struct mlx4_qp *qp)
{
	struct ibv_context *context = qp->common.library.ibv.context;
	const struct ibv_qp_cap *asked = &qp->common.asked;
	struct work_queue *queue = &qp->common.send;

	for (uint32_t stride = MLX4_MIN_SEND_STRIDE; stride <= MLX4_MAX_SEND_STRIDE; stride *= 2) {
		set_send_stride(qp, log2_up(stride));
		if (queue->max_sge >= asked->max_send_sge &&
		    qp->common.max_inline >= asked->max_inline_data)
			break;
	}
	qp->spare_slots = (MLX4_PREFETCH_BYTES >> queue->stride_shift) + 1;
	queue->slots = 1U << log2_up(asked->max_send_wr + qp->spare_slots);
	queue->depth =
		min_u32(queue->slots - qp->spare_slots, to_context(context)->limits.max_qp_wr);
	return check_limit(context, "a QP's max_inline_data", asked->max_inline_data,
			   qp->common.max_inline);
}

/* The adapter has no empty receive queue, so the smallest has one slot of one entry. */
static void size_receive_queue(struct mlx4_qp *qp)
{
	const struct ibv_qp *ibv = &qp->common.library.ibv;
	struct work_queue *queue = &qp->common.recv;

	if (ibv->srq || !ibv->recv_cq)
		return;
	queue->slots = 1U << log2_up(qp->common.asked.max_recv_wr);
	queue->depth = min_u32(queue->slots, to_context(ibv->context)->limits.max_qp_wr);
	queue->max_sge = 1U << log2_up(qp->common.asked.max_recv_sge);
	queue->stride_shift = log2_up(queue->max_sge * MLX_UNIT);
}

/* A zeroed slot looks like a valid WQE of the first lap. */
static void clear_send_queue(struct mlx4_qp *qp)
{
	for (uint32_t slot = 0; slot < qp->common.send.slots; slot++) {
		struct mlx4_control_segment *control = send_slot(qp, slot);

		*control = (struct mlx4_control_segment){ .owner_opcode = htobe32(MLX4_WQE_OWNER) };
		stamp_slot(control, qp->max_wqe_size);
	}
}

/* One buffer holds both queues, the one with the larger stride first. */
static int alloc_queues(struct mlx4_qp *qp)
{
	struct work_queue *send = &qp->common.send, *recv = &qp->common.recv;
	size_t send_size, recv_size;
	bool recv_first;
	int err = size_send_queue(qp);

	if (err)
		return err;
	size_receive_queue(qp);
	send_size = (size_t)send->slots << send->stride_shift;
	recv_size = (size_t)recv->slots << recv->stride_shift;
	err = ring_alloc(&qp->memory, send_size + recv_size, qp->common.library.ibv.pd, RING_QP);
	if (err)
		return err;

	recv_first = recv->stride_shift > send->stride_shift;
	send->ring = qp->memory.base + (recv_first ? recv_size : 0);
	recv->ring = qp->memory.base + (recv_first ? 0 : send_size);
	clear_send_queue(qp);
	return queue_alloc_tables(send) ?: queue_alloc_tables(recv);
}

static void free_qp(struct mlx4_qp *qp)
{
	queue_free_tables(&qp->common.send);
	queue_free_tables(&qp->common.recv);
	ring_free(&qp->memory);
	object_free(qp);
}

static int create_in_kernel(struct mlx4_context *context, struct mlx4_qp *qp,
			    const struct ibv_qp_init_attr_ex *attr)
{
	struct mlx4_ib_create_qp request = {
		.buf_addr = (uintptr_t)qp->memory.base,
		.log_sq_bb_count = log2_up(qp->common.send.slots),
		.log_sq_stride = qp->common.send.stride_shift,
	};
	struct ibv_qp_cap cap = qp->common.asked;
	int err = 0;

	cap.max_recv_wr = qp->common.recv.depth;
	cap.max_recv_sge = qp->common.recv.max_sge;

	pthread_mutex_lock(&context->common.objects_lock);
	if (qp->common.recv.slots)
		err = record_alloc(&context->records, UINT32_MAX, &qp->record);
	request.db_addr = (uintptr_t)qp->record.words;
	if (!err)
		err = qp_create(&qp->common, attr, &cap, PAYLOAD_IN(request));
	if (err)
		record_free(&qp->record);
	else if (qp->memory.base)
		number_table_set(&context->common.qps, qp->common.library.ibv.qp_num, &qp->common);
	pthread_mutex_unlock(&context->common.objects_lock);
	return err;
}

static int prepare(struct mlx4_qp *qp, struct ibv_context *context,
		   const struct ibv_qp_init_attr_ex *attr)
{
	bool is_target = attr->qp_type == IBV_QPT_XRC_RECV;
	int err = check_comp_mask(context, "a QP", attr->comp_mask,
				  is_target ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD,
				  IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
					  IBV_QP_INIT_ATTR_CREATE_FLAGS |
					  IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);

	if (!err)
		err = qp_prepare(&qp->common, context, attr, QP_TYPES, OPCODES);
	if (err || is_target)
		return err;

	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
		uint64_t missing =
			attr->send_ops_flags & ~(uint64_t)transport_opcodes(attr->qp_type);

		if (missing)
			return refuse_feature(context, "for this QP type the send_ops_flags",
					      missing);
		mlx4_set_post_functions(&qp->common.library.ex);
		library_mark_qp_extended(&qp->common.library);
	}
	return alloc_queues(qp);
}

struct ibv_qp *mlx4_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct mlx4_qp *qp = alloc_lines(sizeof(*qp));
	int err;

	if (!qp)
		return NULL;
	err = prepare(qp, context, attr) ?: create_in_kernel(to_mlx4_context(context), qp, attr);
	if (err) {
		free_qp(qp);
		return fail_with(err);
	}
	attr->cap = qp_grant(&qp->common);
	return &qp->common.library.ibv;
}

struct ibv_qp *mlx4_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = qp_extend_attr(pd, attr);
	struct ibv_qp *qp = mlx4_create_qp_ex(pd->context, &extended);

	if (qp)
		attr->cap = extended.cap;
	return qp;
}

struct ibv_qp *mlx4_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	struct mlx4_qp *qp = alloc_lines(sizeof(*qp));
	int err = qp ? qp_open(&qp->common, context, attr) : -ENOMEM;

	if (err) {
		free(qp);
		return fail_with(err);
	}
	return &qp->common.library.ibv;
}

static void restart_queues(struct mlx4_qp *qp)
{
	qp_for_each_cq(&qp->common.library.ibv, mlx4_purge_qp);

	spin_lock(&qp->common.send.lock);
	queue_restart(&qp->common.send);
	clear_send_queue(qp);
	spin_unlock(&qp->common.send.lock);

	spin_lock(&qp->common.recv.lock);
	queue_restart(&qp->common.recv);
	if (qp->record.words)
		dma_publish32(qp->record.words, 0);
	spin_unlock(&qp->common.recv.lock);
}

int mlx4_modify_qp(struct ibv_qp *ibv, const struct ibv_qp_attr *attr, int mask)
{
	const struct provider_context *context = to_context(ibv->context);
	struct mlx4_qp *qp = to_mlx4_qp(ibv);
	int err = qp_modify(ibv, attr, mask);

	if (err)
		return -err;
	if ((mask & IBV_QP_PORT) && attr->port_num >= 1 && attr->port_num <= MAX_PORTS)
		qp->on_ethernet =
			context->ports[attr->port_num - 1].link_layer == IBV_LINK_LAYER_ETHERNET;
	if ((mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET)
		restart_queues(qp);
	return 0;
}

int mlx4_destroy_qp(struct ibv_qp *ibv)
{
	struct provider_context *context = to_context(ibv->context);
	struct mlx4_qp *qp = to_mlx4_qp(ibv);
	uint32_t events;
	int err;

	pthread_mutex_lock(&context->objects_lock);
	err = qp_destroy(ibv, &events);
	if (!err && qp->memory.base) {
		qp_forget(ibv, mlx4_purge_qp);
		record_free(&qp->record);
	}
	pthread_mutex_unlock(&context->objects_lock);
	if (err)
		return -err;
	qp_await_acknowledgements(ibv, events);
	free_qp(qp);
	return 0;
}
