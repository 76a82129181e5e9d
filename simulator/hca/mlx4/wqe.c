// SPDX-License-Identifier: MIT
/* Decodes the ConnectX's send, receive and SRQ WQEs. */
#include "simulator/hca/mlx4/mlx4.h"

static void decode_datagram(const struct qp *qp, struct mlx_segments *segments,
			    struct send_request *request)
{
	const struct mlx4_datagram_segment *datagram =
		mlx_take_segment(segments, sizeof(*datagram), request);

	if (!datagram)
		return;
	mlx_decode_address(&datagram->av, request);
	if (qp->context->adapter->spec.link == LINK_ROCE)
		request->datagram.path.sl >>= MLX4_AV_ETHERNET_SL_SHIFT - MLX_AV_SL_SHIFT;
	request->datagram.qpn = be32toh(datagram->dest_qpn) & MLX_NUMBER_MASK;
	request->header.qkey = be32toh(datagram->qkey);
}

static void decode_bind(struct mlx_segments *segments, struct send_request *request)
{
	const struct mlx4_bind_segment *bind = mlx_take_segment(segments, sizeof(*bind), request);
	uint32_t access, kind;

	if (!bind)
		return;
	access = be32toh(bind->access);
	kind = be32toh(bind->kind);
	request->binding = (struct binding){
		.window_key = be32toh(bind->new_rkey),
		.region_key = be32toh(bind->lkey),
		.access = (access & MLX4_BIND_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0) |
			  (access & MLX4_BIND_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
			  (access & MLX4_BIND_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0),
		.type_2 = kind & MLX4_BIND_TYPE_2,
		.zero_based = kind & MLX4_BIND_ZERO_BASED,
		.iova = be64toh(bind->address),
		.length = be64toh(bind->length),
	};
}

/* The opcodes that the InfiniHost did not have. */
static void decode_window_operation(struct mlx_segments *segments, struct send_request *request)
{
	struct request_header *header = &request->header;
	const struct mlx4_invalidate_segment *invalidate;

	switch (request->opcode) {
	case MLX_OP_SEND_INVALIDATE:
		mlx_decode_send_invalidate(request);
		break;
	case MLX_OP_BIND:
		request->malformed = NULL;
		header->operation = OP_BIND;
		decode_bind(segments, request);
		segments->next = segments->end;
		break;
	case MLX_OP_LOCAL_INVALIDATE:
		request->malformed = NULL;
		header->operation = OP_INVALIDATE;
		invalidate = mlx_take_segment(segments, sizeof(*invalidate), request);
		header->invalidate_key = invalidate ? be32toh(invalidate->key) : 0;
		segments->next = segments->end;
		break;
	}
}

/* A provider writes an entry of no bytes as an inline segment, which a read cannot have. */
static void check_read_entries(const struct qp *qp, struct send_request *request)
{
	const struct buffer_list *list = &request->list;

	if (unlikely(list->count > (uint32_t)qp->type->limits.max_sge_rd))
		request->malformed = "it has more entries than max_sge_rd; split the read";
	for (uint32_t i = 0; i < list->count; i++) {
		if (unlikely(list->buffers[i].inline_data && !list->buffers[i].length))
			request->malformed = "a ConnectX cannot read into an entry of length 0; "
					     "leave the entry out, even if num_sge is then 0";
	}
}

bool mlx4_read_send(const struct qp *qp, uint32_t n, struct send_request *request)
{
	const struct work_ring *queue = &qp->sq;
	const uint8_t *wqe =
		queue->ring + ((size_t)(n & (queue->slots - 1)) << queue->stride_shift);
	const struct mlx4_control_segment *control = (const struct mlx4_control_segment *)wqe;
	/* The acquire keeps the rest of the WQE from being read before its ownership. */
	const uint32_t owner_opcode = mlx_load(&control->owner_opcode);
	struct mlx_segments segments = { .next = wqe + sizeof(*control) };
	uint32_t size, flags, bytes;

	if (!(owner_opcode & MLX4_WQE_OWNER) != !(n & queue->slots))
		return false;
	size = mlx_load(&control->qpn_size);
	flags = be32toh(control->srqn_flags);
	mlx_decode_opcode(request, owner_opcode & MLX_OP_MASK, control->immediate);
	request->tag = n & MLX4_WQE_COUNTER_MASK;
	request->signaled = (flags & MLX4_WQE_SIGNALED) == MLX4_WQE_SIGNALED;
	request->fence = size & MLX4_WQE_FENCE;
	request->header.solicited = flags & MLX4_WQE_SOLICITED;
	request->header.srqn = flags >> MLX4_WQE_SRQN_SHIFT;

	/* rdma-core's provider lets a size of 64 units overflow into the fence bit. */
	bytes = (size & MLX4_WQE_SIZE_MASK ? size & MLX4_WQE_SIZE_MASK : size & MLX4_WQE_FENCE) *
		MLX_UNIT;
	if (unlikely(!bytes || bytes > 1U << queue->stride_shift)) {
		request->malformed =
			"its WQE's size does not fit its slot; was the ring overwritten?";
		return true;
	}
	segments.end = wqe + bytes;
	if (unlikely(request->malformed))
		decode_window_operation(&segments, request);
	if (qp->state->type == IBV_QPT_UD)
		decode_datagram(qp, &segments, request);
	else if (qp->state->type != IBV_QPT_UC || request->header.operation == OP_WRITE)
		mlx_decode_remote(&segments, request);
	mlx_decode_gather(&segments, request);
	if (request->header.operation == OP_READ)
		check_read_entries(qp, request);
	return true;
}
