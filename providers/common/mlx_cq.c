// SPDX-License-Identifier: MIT
// Keeps the rings of an mlx4 or mthca CQ.
#include "providers/common/mlx_cq.h"

#include "providers/common/report.h"

struct mlx_cq_ring *mlx_cq_get_ring(struct mlx_cq *cq, uint32_t entries)
{
	struct mlx_cq_ring *ring;
	int err;

	SLIST_FOREACH(ring, &cq->rings, link) {
		if (ring->entries == entries) {
			memset(ring->memory.base, 0, ring->memory.size);
			return ring;
		}
	}

	ring = calloc(1, sizeof(*ring));
	if (!ring)
		return NULL;
	err = ring_alloc(&ring->memory, (size_t)entries * cq->stride, cq->parent_domain, RING_CQ);
	if (err) {
		free(ring);
		return fail_with(err);
	}
	ring->entries = entries;
	SLIST_INSERT_HEAD(&cq->rings, ring, link);
	return ring;
}

void mlx_cq_use_ring(struct mlx_cq *cq, struct mlx_cq_ring *ring)
{
	cq->ring = ring;
	cq->first_entry = ring->memory.base + cq->stride - MLX_CQE_SIZE;
	cq->mask = ring->entries - 1;
}

void mlx_cq_free_rings(struct mlx_cq *cq)
{
	while (!SLIST_EMPTY(&cq->rings)) {
		struct mlx_cq_ring *ring = SLIST_FIRST(&cq->rings);

		SLIST_REMOVE_HEAD(&cq->rings, link);
		ring_free(&ring->memory);
		free(ring);
	}
}

int mlx_cq_check_resize(const struct mlx_cq *cq, uint32_t cqe, uint32_t pending)
{
	if (pending < mlx_cq_entries_for(cqe))
		return 0;
	return refuse(cq->ibv.context, EINVAL, SOFTHCA_RULE_LIMIT,
		      "CQ 0x%x holds %u completions and cannot shrink to %u; poll them first",
		      cq->number, pending, cqe);
}

void mlx_cq_event(struct ibv_cq *cq)
{
	container_of(cq, struct mlx_cq, ibv)->events_taken++;
}
