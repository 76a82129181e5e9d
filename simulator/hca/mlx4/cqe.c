// SPDX-License-Identifier: MIT
/* Encodes the ConnectX's CQEs. */
#include "simulator/hca/mlx4/mlx4.h"

/* What Linux fills a new ring with, apart from the owner bit. */
enum {
	UNWRITTEN = 0x4c
};

static struct mlx4_completion *entry(const struct space *space, const struct cq_state *cq)
{
	return (struct mlx4_completion *)ring_at(space, cq->ring) +
	       (cq->producer & (cq->entries - 1));
}

static uint8_t owner_bit(uint32_t n, uint32_t entries)
{
	return n & entries ? MLX4_CQE_OWNER : 0;
}

void mlx4_empty_ring(ring_ref ring, uint32_t entries, uint32_t first)
{
	struct mlx4_completion *cqes = ring_at(own_space, ring);

	for (uint32_t n = first; n != first + entries; n++)
		cqes[n & (entries - 1)].owner_opcode =
			(owner_bit(n, entries) ^ MLX4_CQE_OWNER) | UNWRITTEN;
}

void mlx4_end_ring(const struct cq_state *cq, ring_ref next, uint32_t entries)
{
	__atomic_store_n(&entry(own_space, cq)->owner_opcode,
			 owner_bit(cq->producer, cq->entries) | MLX4_CQE_RESIZE, __ATOMIC_RELEASE);
	mlx4_empty_ring(next, entries, cq->producer + 1);
}

bool mlx4_cqe_written(const struct space *space, const struct cq_state *cq)
{
	return (entry(space, cq)->owner_opcode & MLX4_CQE_OWNER) ==
	       owner_bit(cq->producer, cq->entries);
}

static uint8_t encode_receive(const struct cq_state *cq, const struct completion *completion,
			      struct mlx4_completion *cqe)
{
	const struct request_header *header = completion->header;

	cqe->sl_vlan =
		htobe16(completion->sl << (cq->model == HCA_MLX4_ROCE ? MLX4_CQE_ETHERNET_SL_SHIFT
								      : MLX4_CQE_SL_SHIFT));
	cqe->slid = htobe16(completion->slid);
	if (header->has_invalidate) {
		cqe->immediate = htobe32(header->invalidate_key);
		return MLX4_CQE_RECV_SEND_INVALIDATE;
	}
	if (!header->has_immediate)
		return MLX4_CQE_RECV_SEND;
	cqe->immediate = header->immediate;
	return header->operation == OP_WRITE ? MLX4_CQE_RECV_WRITE_IMM : MLX4_CQE_RECV_SEND_IMM;
}

void mlx4_write_cqe(const struct space *space, const struct cq_state *cq,
		    const struct completion *completion)
{
	const uint64_t now = unlikely(cq->timestamps) ? clock_now() : 0;
	struct mlx4_completion *cqe = entry(space, cq);
	uint8_t opcode = completion->opcode;

	/* A poller keeps pulling this line away, so nothing slow stands between these stores. */
	cqe->qpn = htobe32(completion->qpn);
	cqe->immediate = 0;
	cqe->grh_path_source =
		htobe32((completion->grh ? MLX4_CQE_GRH : 0) |
			(completion->srqn ? completion->srqn : completion->source_qpn));
	cqe->timestamp_high = 0;
	cqe->checksum_status = 0;
	cqe->byte_count = htobe32(completion->byte_count);
	cqe->wqe_index = htobe16(completion->tag);
	if (unlikely(completion->status != IBV_WC_SUCCESS)) {
		opcode = MLX4_CQE_ERROR;
		cqe->vendor_error = 0;
		cqe->syndrome = mlx_syndrome(completion->status);
	} else if (!completion->is_send) {
		opcode = encode_receive(cq, completion, cqe);
	}
	if (unlikely(cq->timestamps)) {
		cqe->timestamp_high = htobe32(now >> 16);
		cqe->timestamp_low[0] = now >> 8;
		cqe->timestamp_low[1] = now;
	}
	/* The release puts the payload and the rest of the entry before its ownership. */
	__atomic_store_n(&cqe->owner_opcode,
			 owner_bit(cq->producer, cq->entries) |
				 (completion->is_send ? MLX4_CQE_IS_SEND : 0) | opcode,
			 __ATOMIC_RELEASE);
}
