// SPDX-License-Identifier: MIT
/*
 * Finds the WQEs in a send ring. The transport counts WQEs, and the adapter blocks, of which a WQE
 * takes as many as it needs.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "simulator/hca/mlx5/mlx5.h"
#include "simulator/runtime/guarded_copy.h"

int mlx5_make_send_index(struct qp *qp, uint32_t blocks)
{
	struct mlx5_send_index *index =
		calloc(1, sizeof(*index) + blocks * sizeof(index->first_blocks[0]));

	if (!index)
		return diag_refuse(ENOMEM, RULE_LIMIT, "no memory for a QP; destroy some");
	qp->memory.heap = qp->sq.table = (uint8_t *)index;
	qp->sq.slots = blocks;
	return 0;
}

static struct mlx5_send_index *index_of(const struct qp *qp)
{
	return (struct mlx5_send_index *)qp->sq.table;
}

void mlx5_reset(struct qp *qp)
{
	if (qp->sq.slots)
		index_of(qp)->found = index_of(qp)->next_block = 0;
}

static const struct mlx5_control_segment *control_at(const struct work_ring *queue, uint16_t block)
{
	return (const struct mlx5_control_segment *)(queue->ring +
						     (block & (queue->slots - 1)) * MLX5_BLOCK);
}

/* The acquire keeps the WQEs from being read before the record that announces them. */
static uint16_t blocks_posted(const struct work_ring *queue)
{
	return mlx_load(&((const struct mlx5_qp_record *)queue->record)->send_blocks);
}

static uint32_t bytes_of(uint32_t qpn_size)
{
	return (qpn_size & MLX5_WQE_SIZE_MASK) * MLX_UNIT;
}

/* Whatever its size says, each WQE gets at least one block, and none that has not been posted. */
static bool find_next(const struct work_ring *queue, struct mlx5_send_index *index)
{
	const uint16_t left = blocks_posted(queue) - index->next_block;
	uint32_t bytes;

	if (!left)
		return false;
	bytes = bytes_of(mlx_load(&control_at(queue, index->next_block)->qpn_size));
	index->first_blocks[index->found++ & (queue->slots - 1)] = index->next_block;
	index->next_block += MIN(MAX(howmany(bytes, MLX5_BLOCK), 1), left);
	return true;
}

static uint16_t first_block(const struct qp *qp, uint32_t n)
{
	const struct mlx5_send_index *index = index_of(qp);

	return n == index->found ? index->next_block : index->first_blocks[n & (qp->sq.slots - 1)];
}

static const char *check_frame(const struct qp *qp, uint32_t n, const struct mlx5_wqe *wqe,
			       uint32_t qpn_size)
{
	const uint32_t bytes = bytes_of(qpn_size);
	const uint16_t blocks = first_block(qp, n + 1) - wqe->index;

	if (unlikely((uint16_t)(blocks_posted(&qp->sq) - wqe->index) > qp->sq.slots))
		return "the doorbell record counts more blocks than the ring has; wait for "
		       "completions before reusing blocks";
	if (unlikely((uint16_t)(be32toh(wqe->control->index_opcode) >> MLX5_WQE_INDEX_SHIFT) !=
		     wqe->index))
		return "its WQE's index is not the counter of its first block; write the WQE "
		       "before the doorbell record, and count in blocks of 64 bytes";
	if (unlikely(qpn_size >> MLX5_WQE_QPN_SHIFT != qp->state->number))
		return "its WQE names another QP; put this QP's number in the control segment";
	if (unlikely(!bytes || bytes > MLX5_MAX_SEND_BYTES))
		return "its WQE's size is out of range; give it 1 to 64 units of 16 bytes";
	if (unlikely(bytes > blocks * MLX5_BLOCK))
		return "the doorbell record ends within its WQE; count all its blocks of 64 bytes";
	return NULL;
}

bool mlx5_find_wqe(const struct qp *qp, uint32_t n, struct mlx5_wqe *wqe)
{
	const struct work_ring *queue = &qp->sq;
	struct mlx5_send_index *index = index_of(qp);
	const uint8_t *start;
	uint32_t qpn_size, bytes, before_end;

	while ((int32_t)(n - index->found) >= 0) {
		if (!find_next(queue, index))
			return false;
	}
	wqe->index = first_block(qp, n);
	wqe->control = control_at(queue, wqe->index);
	qpn_size = mlx_load(&wqe->control->qpn_size);
	wqe->malformed = check_frame(qp, n, wqe, qpn_size);
	bytes = wqe->malformed ? sizeof(*wqe->control) : bytes_of(qpn_size);
	start = (const uint8_t *)wqe->control;
	before_end = queue->ring + queue->slots * MLX5_BLOCK - start;
	if (unlikely(bytes > before_end)) {
		unseen_copy(index->unwrapped, start, before_end);
		/* Only a record that has changed meanwhile lets a WQE be longer than its ring. */
		unseen_copy(index->unwrapped + before_end, queue->ring,
			    MIN(bytes - before_end, queue->slots * MLX5_BLOCK));
		start = index->unwrapped;
	}
	wqe->segments = (struct mlx_segments){ start + sizeof(*wqe->control), start + bytes };
	return true;
}
