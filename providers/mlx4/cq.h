// SPDX-License-Identifier: MIT
// Ownership in a ConnectX CQ. The caller holds the CQ's lock.
#pragma once

#include "providers/mlx4/mlx4.h"

static inline struct mlx4_cq_record *cq_record(const struct mlx4_cq *cq)
{
	return (struct mlx4_cq_record *)cq->record.words;
}

/* The owner bit of a valid entry changes with each lap. */
static inline bool cq_lap(const struct mlx4_cq *cq, uint32_t counter)
{
	return counter & (cq->common.mask + 1);
}

/* Returns NULL if the adapter has not written the entry yet. */
static inline struct mlx4_completion *cq_valid_entry(const struct mlx4_cq *cq, uint32_t counter)
{
	struct mlx4_completion *entry = mlx_cq_entry(&cq->common, counter);

	if (!(dma_observe8(&entry->owner_opcode) & MLX4_CQE_OWNER) == cq_lap(cq, counter))
		return NULL;
	memcheck_mark_defined(entry, sizeof(*entry));
	return entry;
}

/* Lets the adapter overwrite the entries before the counter. */
static inline void cq_release_entries(struct mlx4_cq *cq, uint32_t consumed)
{
	mlx_cq_advance(&cq->common, consumed, cq_lap(cq, consumed));
	dma_publish32(&cq_record(cq)->consumed, htobe32(consumed & MLX4_CQ_COUNTER_MASK));
}

static inline uint32_t entry_qp_number(const struct mlx4_completion *entry)
{
	return be32toh(entry->qpn) & MLX_NUMBER_MASK;
}

/* The source QP, or for an XRC receive the SRQ. */
static inline uint32_t entry_source(const struct mlx4_completion *entry)
{
	return be32toh(entry->grh_path_source) & MLX_NUMBER_MASK;
}

static inline bool entry_is_send(const struct mlx4_completion *entry)
{
	return entry->owner_opcode & MLX4_CQE_IS_SEND;
}

static inline bool entry_is_xrc_receive(const struct mlx4_completion *entry)
{
	return (entry_qp_number(entry) & MLX4_XRC_TARGET_QPN) && !entry_is_send(entry);
}
