// SPDX-License-Identifier: MIT
/* Encodes the ConnectX-5's CQEs. */
#include <netinet/in.h>

#include "simulator/hca/mlx5/mlx5.h"
#include "simulator/runtime/guarded_copy.h"

static struct mlx5_completion *entry(const struct space *space, const struct cq_state *cq)
{
	const size_t end = (size_t)((cq->producer & (cq->entries - 1)) + 1) << cq->entry_shift;

	return (struct mlx5_completion *)((uint8_t *)ring_at(space, cq->ring) + end) - 1;
}

static uint8_t owner_bit(const struct cq_state *cq)
{
	return cq->producer & cq->entries ? MLX5_CQE_OWNER : 0;
}

/* The provider has marked the entries of the new ring as unwritten. */
void mlx5_end_ring(const struct cq_state *cq, ring_ref next, uint32_t entries)
{
	(void)next;
	(void)entries;
	__atomic_store_n(&entry(own_space, cq)->kind_owner,
			 MLX5_CQE_RESIZE << MLX5_CQE_KIND_SHIFT | owner_bit(cq), __ATOMIC_RELEASE);
}

bool mlx5_cqe_written(const struct space *space, const struct cq_state *cq)
{
	const uint8_t kind_owner = entry(space, cq)->kind_owner;

	return (kind_owner & MLX5_CQE_OWNER) == owner_bit(cq) &&
	       kind_owner >> MLX5_CQE_KIND_SHIFT != MLX5_CQE_UNWRITTEN;
}

uint8_t mlx5_cqe_payload_room(const struct cq_state *cq)
{
	return (1U << cq->entry_shift) / 2;
}

/* An IPv4 header lies at the end of the GRH's place, after zeros. */
static enum mlx5_packet_type packet_type(const uint8_t *grh)
{
	if (!grh[0])
		return MLX5_PACKET_IPV4;
	return grh[offsetof(struct ibv_grh, next_hdr)] == IPPROTO_UDP ? MLX5_PACKET_IPV6
								      : MLX5_PACKET_ROCE_V1;
}

static uint32_t encode_source(const struct cq_state *cq, const struct completion *completion)
{
	uint32_t sl = completion->sl;

	if (cq->model == HCA_MLX5_ROCE)
		sl = completion->grh ? packet_type(completion->grh) : 0;
	return (completion->grh ? MLX5_CQE_GRH : 0) | sl << MLX5_CQE_SL_SHIFT |
	       completion->source_qpn;
}

static enum mlx5_cqe_kind encode_receive(const struct cq_state *cq,
					 const struct completion *completion,
					 struct mlx5_completion *cqe)
{
	const struct request_header *header = completion->header;

	cqe->slid = htobe16(completion->slid);
	cqe->flags_source = htobe32(encode_source(cq, completion));
	if (header->has_invalidate) {
		cqe->immediate = htobe32(header->invalidate_key);
		return MLX5_CQE_RECV_SEND_INVALIDATE;
	}
	if (!header->has_immediate)
		return MLX5_CQE_RECV_SEND;
	cqe->immediate = header->immediate;
	return header->operation == OP_WRITE ? MLX5_CQE_RECV_WRITE_IMM : MLX5_CQE_RECV_SEND_IMM;
}

/* libmlx5 does not tell the kernel which CQs want timestamps, so every CQE has one. */
void mlx5_write_cqe(const struct space *space, const struct cq_state *cq,
		    const struct completion *completion)
{
	struct mlx5_completion *target = entry(space, cq);
	struct mlx5_completion cqe = {
		.user_index = htobe32(completion->user_index),
		.byte_count = htobe32(completion->byte_count),
		.opcode_qpn = htobe32((uint32_t)completion->opcode << MLX5_CQE_OPCODE_SHIFT |
				      completion->qpn),
		.wqe_counter = htobe16(completion->tag),
	};
	enum mlx5_cqe_kind kind = MLX5_CQE_SEND;
	uint8_t format = 0;

	if (unlikely(completion->status != IBV_WC_SUCCESS)) {
		kind = completion->is_send ? MLX5_CQE_SEND_ERROR : MLX5_CQE_RECV_ERROR;
		cqe.syndrome = mlx_syndrome(completion->status);
	} else {
		cqe.timestamp = htobe64(clock_now());
		if (!completion->is_send)
			kind = encode_receive(cq, completion, &cqe);
	}
	if (completion->payload && completion->byte_count <= sizeof(cqe.payload)) {
		format = MLX5_CQE_PAYLOAD_WITHIN;
		memcpy(cqe.payload, completion->payload, completion->byte_count);
	} else if (completion->payload) {
		format = MLX5_CQE_PAYLOAD_BEFORE;
		unseen_copy(target - 1, completion->payload, completion->byte_count);
	}
	memcpy(target, &cqe, offsetof(struct mlx5_completion, kind_owner));
	/* The release puts the payload and the rest of the entry before its ownership. */
	__atomic_store_n(&target->kind_owner, kind << MLX5_CQE_KIND_SHIFT | format | owner_bit(cq),
			 __ATOMIC_RELEASE);
}
