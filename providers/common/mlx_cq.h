// SPDX-License-Identifier: MIT
// The CQ ring of mlx4 and mthca: 32-byte entries whose last byte says who owns them.
#pragma once

#include "doorbell/dma.h"
#include "kernel-abi/mellanox.h"
#include "providers/common/cq.h"
#include "providers/common/pages.h"

enum {
	MLX_CQE_SIZE = 32,
	MLX_CQE_OWNER_BYTE = 31,
	MLX_CQE_OWNER_SHIFT = 7
};

struct mlx_cq_ring {
	SLIST_ENTRY(mlx_cq_ring) link;
	struct ring memory;
	uint32_t entries;
};

struct mlx_cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	uint32_t number;
	uint32_t stride;	  /* an entry is the end of its slot */
	atomic_uint events_taken; /* for the arm sequence number */
	struct ibv_pd *parent_domain;

	/*
	 * Every ring that the CQ has had, one of each size. They stay readable until it is
	 * destroyed, because a poller may be looking at one without the lock.
	 */
	SLIST_HEAD(, mlx_cq_ring) rings;

	/* Guards the rest, the ring's entries, and `retired` in the queues that complete here. */
	_Alignas(CACHE_LINE) struct spinlock lock;
	struct mlx_cq_ring *ring;
	uint8_t *first_entry;
	uint32_t mask;
	_Atomic uint32_t consumed;

	/* The next entry's address, plus the owner bit that makes it valid. 0: take the lock. */
	_Atomic uintptr_t watch;
};

static inline void *mlx_cq_entry(const struct mlx_cq *cq, uint32_t counter)
{
	return cq->first_entry + (size_t)(counter & cq->mask) * cq->stride;
}

static inline uint32_t mlx_cq_consumed(const struct mlx_cq *cq)
{
	return atomic_load_explicit(&cq->consumed, memory_order_relaxed);
}

static inline void mlx_cq_advance(struct mlx_cq *cq, uint32_t consumed, bool valid_owner)
{
	atomic_store_explicit(&cq->consumed, consumed, memory_order_relaxed);
	atomic_store_explicit(&cq->watch, (uintptr_t)mlx_cq_entry(cq, consumed) | valid_owner,
			      memory_order_release);
}

/* Sends pollers to the lock until the next advance. Needed before an entry is handed back. */
static inline void mlx_cq_unwatch(struct mlx_cq *cq)
{
	atomic_store_explicit(&cq->watch, 0, memory_order_relaxed);
}

/* Takes no lock and writes nothing. The second look rules out a poll or resize in between. */
static inline bool mlx_cq_is_empty(const struct mlx_cq *cq)
{
	uintptr_t watch = atomic_load_explicit(&cq->watch, memory_order_acquire);
	const uint8_t *entry = (const uint8_t *)(watch & ~(uintptr_t)1);

	return watch &&
	       dma_observe8(entry + MLX_CQE_OWNER_BYTE) >> MLX_CQE_OWNER_SHIFT != (watch & 1) &&
	       atomic_load_explicit(&cq->watch, memory_order_relaxed) == watch;
}

/* The sequence number and command of an arm request. */
static inline uint32_t mlx_cq_arm_bits(const struct mlx_cq *cq, bool solicited_only)
{
	return ((cq->events_taken + 1) & MLX_ARM_SEQUENCE_MASK) << MLX_ARM_SEQUENCE_SHIFT |
	       (solicited_only ? MLX_ARM_SOLICITED : MLX_ARM_ANY) << MLX_ARM_COMMAND_SHIFT;
}

/* One entry always stays unused. */
static inline uint32_t mlx_cq_entries_for(uint32_t cqe)
{
	return 1U << log2_up(cqe + 1);
}

/* Finds or makes a zeroed ring of a size other than the present one's. Sets errno on failure. */
struct mlx_cq_ring *mlx_cq_get_ring(struct mlx_cq *cq, uint32_t entries);

/* Changes to the ring. The caller then advances the CQ, and discards the former ring's memory. */
void mlx_cq_use_ring(struct mlx_cq *cq, struct mlx_cq_ring *ring);
void mlx_cq_free_rings(struct mlx_cq *cq);

/* Returns 0 if a CQ of the new size holds the entries that are waiting. */
int mlx_cq_check_resize(const struct mlx_cq *cq, uint32_t cqe, uint32_t pending);

void mlx_cq_event(struct ibv_cq *cq);
