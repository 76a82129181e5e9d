// SPDX-License-Identifier: MIT
// Writes and reads the formats that mlx4 and mthca have in common.
#pragma once

#include <endian.h>

#include "kernel-abi/mellanox.h"
#include "providers/common/request.h"

#define MLX_MAX_SEGMENT_LENGTH (MLX_SEGMENT_INLINE - 1)

/* For an opcode that has passed check_operation(). */
static inline enum mlx_opcode mlx_encode_opcode(enum ibv_wr_opcode opcode)
{
	static const uint8_t codes[] = {
		[IBV_WR_RDMA_WRITE] = MLX_OP_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = MLX_OP_WRITE_IMM,
		[IBV_WR_SEND] = MLX_OP_SEND,
		[IBV_WR_SEND_WITH_IMM] = MLX_OP_SEND_IMM,
		[IBV_WR_RDMA_READ] = MLX_OP_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = MLX_OP_COMPARE_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = MLX_OP_FETCH_ADD,
		[IBV_WR_LOCAL_INV] = MLX_OP_LOCAL_INVALIDATE,
		[IBV_WR_BIND_MW] = MLX_OP_BIND,
		[IBV_WR_SEND_WITH_INV] = MLX_OP_SEND_INVALIDATE,
	};

	return codes[opcode];
}

/* Each of the next three returns the size that it wrote. */
static inline uint32_t mlx_write_remote(uint8_t *at, uint64_t address, uint32_t rkey)
{
	struct mlx_remote_segment *remote = (struct mlx_remote_segment *)at;

	*remote = (struct mlx_remote_segment){ .address = htobe64(address), .rkey = htobe32(rkey) };
	return sizeof(*remote);
}

static inline uint32_t mlx_write_atomic(uint8_t *at, uint64_t swap_or_add, uint64_t compare)
{
	struct mlx_atomic_segment *atomic = (struct mlx_atomic_segment *)at;

	atomic->swap_or_add = htobe64(swap_or_add);
	atomic->compare = htobe64(compare);
	return sizeof(*atomic);
}

/* The segments of an RDMA or atomic request that come before its data. */
FAST_PATH uint32_t mlx_write_target(uint8_t *at, const struct ibv_send_wr *wr)
{
	bool swaps = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
	uint32_t size;

	if (!opcode_in(wr->opcode, OPCODES_ATOMIC))
		return mlx_write_remote(at, wr->wr.rdma.remote_addr, wr->wr.rdma.rkey);
	size = mlx_write_remote(at, wr->wr.atomic.remote_addr, wr->wr.atomic.rkey);
	return size + mlx_write_atomic(at + size,
				       swaps ? wr->wr.atomic.swap : wr->wr.atomic.compare_add,
				       swaps ? wr->wr.atomic.compare_add : 0);
}

/*
 * Returns the number of segments written. Empty entries are left out, because the adapter takes a
 * length of 0 for 2 GiB. A buffer too long for the field is offered in part.
 */
static inline uint32_t mlx_write_segments(struct mlx_data_segment *segments,
					  const struct ibv_sge *list, uint32_t count)
{
	uint32_t written = 0;

	for (uint32_t i = 0; i < count; i++)
		if (list[i].length)
			segments[written++] = (struct mlx_data_segment){
				.length = htobe32(min_u32(list[i].length, MLX_MAX_SEGMENT_LENGTH)),
				.lkey = htobe32(list[i].lkey),
				.address = htobe64(list[i].addr),
			};
	return written;
}

/* The adapter reads a receive WQE up to a terminator or the end of its slot. */
static inline void mlx_write_scatter_list(struct mlx_data_segment *segments, uint32_t room,
					  const struct ibv_recv_wr *wr)
{
	uint32_t written = mlx_write_segments(segments, wr->sg_list, wr->num_sge);

	if (written < room)
		segments[written] =
			(struct mlx_data_segment){ .lkey = htobe32(MLX_TERMINATOR_KEY) };
}

/* Fills in what a successful send completion says of its operation. */
static inline void mlx_decode_send(struct ibv_wc *wc, uint8_t opcode, __be32 byte_count)
{
	switch (opcode) {
	case MLX_OP_WRITE_IMM:
		wc->wc_flags = IBV_WC_WITH_IMM;
		/* fall through */
	case MLX_OP_WRITE:
		wc->opcode = IBV_WC_RDMA_WRITE;
		break;
	case MLX_OP_SEND_IMM:
		wc->wc_flags = IBV_WC_WITH_IMM;
		/* fall through */
	default:
		wc->opcode = IBV_WC_SEND;
		break;
	case MLX_OP_READ:
		wc->opcode = IBV_WC_RDMA_READ;
		wc->byte_len = be32toh(byte_count);
		break;
	case MLX_OP_COMPARE_SWAP:
	case MLX_OP_FETCH_ADD:
		wc->opcode = opcode == MLX_OP_FETCH_ADD ? IBV_WC_FETCH_ADD : IBV_WC_COMP_SWAP;
		wc->byte_len = sizeof(uint64_t);
		break;
	case MLX_OP_BIND:
		wc->opcode = IBV_WC_BIND_MW;
		break;
	case MLX_OP_LOCAL_INVALIDATE:
		wc->opcode = IBV_WC_LOCAL_INV;
		break;
	}
}

enum ibv_wc_status mlx_decode_syndrome(uint8_t syndrome);

/* Checks a path and writes its vector, all but the rate. Returns 0 or a negative errno. */
int mlx_write_address_vector(struct mlx_address_vector *av, struct ibv_pd *pd,
			     const struct ibv_ah_attr *attr);
