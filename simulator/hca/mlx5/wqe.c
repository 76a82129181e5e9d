// SPDX-License-Identifier: MIT
/* Decodes the ConnectX-5's send, receive and SRQ WQEs. */
#include "simulator/hca/mlx5/mlx5.h"

static void decode_global(const struct mlx5_global_segment *global, bool is_roce,
			  struct ibv_ah_attr *path)
{
	const uint32_t word = be32toh(global->grh_gid_flow);

	path->is_global = is_roce || (word & MLX5_AV_GRH);
	path->grh = (struct ibv_global_route){ .flow_label = word & MLX_AV_FLOW_MASK,
					       .sgid_index = word >> MLX5_AV_GID_SHIFT,
					       .hop_limit = global->hop_limit,
					       .traffic_class = global->traffic_class };
	memcpy(path->grh.dgid.raw, global->dgid, sizeof(global->dgid));
}

/* Sets the request's destination. Returns the segment, for its key, or NULL if it is malformed. */
static const struct mlx5_address_segment *
decode_address(const struct qp *qp, struct mlx_segments *segments, struct send_request *request)
{
	const bool is_roce = qp->context->adapter->spec.link == LINK_ROCE;
	const struct mlx5_address_segment *address =
		mlx_take_segment(segments, sizeof(*address), request);
	struct ibv_ah_attr *path = &request->datagram.path;
	const struct mlx5_global_segment *global;
	uint32_t destination;

	if (!address)
		return NULL;
	destination = mlx_load(&address->destination);
	request->datagram.qpn = destination & MLX_NUMBER_MASK;
	request->datagram.pd = qp->state->pd;
	*path = (struct ibv_ah_attr){ .sl = address->rate_sl & MLX5_AV_SL_MASK,
				      .port_num = qp->state->attr.port_num };
	if (is_roce) {
		path->sl >>= MLX5_AV_ETHERNET_SL_SHIFT;
	} else {
		path->dlid = be16toh(address->dlid);
		path->src_path_bits = address->path_bits & MLX_AV_PATH_BITS_MASK;
	}
	if (!(destination & MLX5_AV_EXTENDED)) {
		if (is_roce)
			request->malformed =
				"its address vector is the short one, which has no GID; "
				"on RoCE, set MLX5_EXTENDED_UD_AV";
		return is_roce ? NULL : address;
	}
	global = mlx_take_segment(segments, sizeof(*global), request);
	if (!global)
		return NULL;
	decode_global(global, is_roce, path);
	return address;
}

static void decode_datagram(const struct qp *qp, struct mlx_segments *segments,
			    struct send_request *request)
{
	const struct mlx5_address_segment *address = decode_address(qp, segments, request);

	if (address)
		request->header.qkey = be32toh(address->qkey);
}

static void decode_dc(const struct qp *qp, struct mlx_segments *segments,
		      struct send_request *request)
{
	const struct mlx5_address_segment *address = decode_address(qp, segments, request);

	if (address)
		request->header.dc_key = be64toh(address->dc_key);
}

static void decode_xrc(struct mlx_segments *segments, struct send_request *request)
{
	const struct mlx5_xrc_segment *xrc = mlx_take_segment(segments, sizeof(*xrc), request);

	if (xrc)
		request->header.srqn = be32toh(xrc->srqn) & MLX_NUMBER_MASK;
}

/* Returns the part of the frame that is in the segment. */
static struct buffer decode_ethernet(struct mlx_segments *segments, struct send_request *request)
{
	const struct mlx5_ethernet_segment *ethernet =
		mlx_take_segment(segments, sizeof(*ethernet), request);
	uint32_t length;

	if (!ethernet)
		return (struct buffer){ 0 };
	length = be16toh(__atomic_load_n(&ethernet->header_length, __ATOMIC_RELAXED));
	if (ethernet->checksum_flags)
		request->malformed = "it asks for checksums, and the adapter does not advertise "
				     "IBV_DEVICE_RAW_IP_CSUM; compute them yourself";
	if (length > sizeof(ethernet->header) &&
	    !mlx_take_segment(segments,
			      (length - sizeof(ethernet->header) + MLX_UNIT - 1) & -MLX_UNIT,
			      request))
		return (struct buffer){ 0 };
	return (struct buffer){ .inline_data = ethernet->header, .length = length };
}

static void decode_bind(const struct mlx5_umr_segment *umr, struct mlx_segments *segments,
			struct send_request *request)
{
	const struct mlx_data_segment *range = mlx_take_segment(segments, sizeof(*range), request);
	struct binding *binding = &request->binding;
	const uint64_t start = be64toh(umr->start);

	if (!range)
		return;
	binding->region_key = be32toh(range->lkey);
	binding->iova = be64toh(range->address);
	binding->length = be32toh(range->length);
	binding->zero_based = start != binding->iova;
	binding->access = (umr->access & MLX5_KEY_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0) |
			  (umr->access & MLX5_KEY_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
			  (umr->access & MLX5_KEY_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0);
	if (!(umr->flags & MLX5_UMR_INLINE) || be64toh(umr->length) != binding->length ||
	    (binding->zero_based && start))
		request->malformed =
			"its UMR makes an indirect key, which needs DEVX; bind a window "
			"to one range of one region";
}

/* A window of type 1 is bound to nothing where one of type 2 is invalidated. */
static void decode_umr(struct mlx_segments *segments, struct send_request *request)
{
	const struct mlx5_umr_segment *umr = mlx_take_segment(segments, sizeof(*umr), request);
	const uint32_t key = be32toh(request->header.immediate);

	request->header.operation = OP_BIND;
	if (!umr)
		return;
	request->binding = (struct binding){
		.window_key =
			(key & ~MLX5_KEY_TAG_MASK) | (be32toh(umr->qpn_tag) & MLX5_KEY_TAG_MASK),
		.type_2 = be64toh(umr->mask) & MLX5_UMR_CHANGES_QPN,
	};
	if (!(umr->state & MLX5_KEY_FREE)) {
		decode_bind(umr, segments, request);
	} else if (request->binding.type_2) {
		request->header.operation = OP_INVALIDATE;
		request->header.invalidate_key = key;
	}
}

static void decode_gather(struct mlx_segments *segments, struct send_request *request)
{
	mlx_decode_gather(segments, request);
	for (uint32_t i = 0; i < request->list.count; i++) {
		struct buffer *buffer = &request->list.buffers[i];

		if (unlikely(!buffer->length) && !buffer->inline_data)
			buffer->length = MLX5_LONGEST_SEGMENT;
	}
}

/* The Ethernet segment takes a unit, so the list has room for its bytes. */
static void decode_frame(struct mlx_segments *segments, struct send_request *request)
{
	const struct buffer header = decode_ethernet(segments, request);
	struct buffer_list *list = &request->list;

	decode_gather(segments, request);
	if (!header.length)
		return;
	memmove(list->buffers + 1, list->buffers, list->count++ * sizeof(header));
	list->buffers[0] = header;
}

static void decode_transfer(const struct qp *qp, struct mlx_segments *segments,
			    struct send_request *request)
{
	switch (qp->state->type) {
	case IBV_QPT_RAW_PACKET:
		decode_frame(segments, request);
		return;
	case IBV_QPT_UD:
		decode_datagram(qp, segments, request);
		break;
	case IBV_QPT_UC:
		if (request->header.operation == OP_WRITE)
			mlx_decode_remote(segments, request);
		break;
	case QPT_DC_INITIATOR:
		decode_dc(qp, segments, request);
		mlx_decode_remote(segments, request);
		break;
	case IBV_QPT_XRC_SEND:
		decode_xrc(segments, request);
		mlx_decode_remote(segments, request);
		break;
	default:
		mlx_decode_remote(segments, request);
	}
	decode_gather(segments, request);
}

bool mlx5_read_send(const struct qp *qp, uint32_t n, struct send_request *request)
{
	struct request_header *header = &request->header;
	struct mlx5_wqe wqe;
	uint32_t index_opcode;

	if (!mlx5_find_wqe(qp, n, &wqe))
		return false;
	index_opcode = mlx_load(&wqe.control->index_opcode);
	mlx_decode_opcode(request, index_opcode & UINT8_MAX, wqe.control->immediate);
	request->tag = wqe.index;
	request->signaled = wqe.control->flags & MLX5_WQE_SIGNALED;
	request->fence = wqe.control->flags & MLX5_WQE_FENCE;
	header->solicited = wqe.control->flags & MLX5_WQE_SOLICITED;
	if (unlikely(wqe.malformed)) {
		request->malformed = wqe.malformed;
	} else if (unlikely(request->opcode == MLX5_OP_UMR)) {
		request->malformed = NULL;
		decode_umr(&wqe.segments, request);
	} else if (unlikely(request->opcode == MLX_OP_SEND_INVALIDATE)) {
		mlx_decode_send_invalidate(request);
		decode_transfer(qp, &wqe.segments, request);
	} else if (likely(header->operation != OP_NOTHING)) {
		decode_transfer(qp, &wqe.segments, request);
	}
	return true;
}

/* Only an SRQ's WQEs are read out of turn. */
void mlx5_read_receive(const struct space *space, const struct receive_queue *queue, uint32_t slot,
		       struct receive_request *request)
{
	connectx_read_receive(space, queue, slot, request);
	if (!queue->is_srq)
		request->tag = queue->cursor.taken & UINT16_MAX;
}
