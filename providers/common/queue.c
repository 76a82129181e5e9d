// SPDX-License-Identifier: MIT
// The tables of a work queue.
#include "providers/common/queue.h"

int queue_alloc_tables(struct work_queue *queue)
{
	size_t entries = (size_t)queue->slots * queue->max_sge;

	if (!queue->slots)
		return 0;
	queue->wr_ids = calloc(queue->slots, sizeof(*queue->wr_ids));
	if (!queue->wr_ids)
		return -ENOMEM;
	if (!memcheck_is_running() || !entries)
		return 0;
	queue->targets = calloc(entries, sizeof(*queue->targets));
	return queue->targets ? 0 : -ENOMEM;
}

void queue_free_tables(struct work_queue *queue)
{
	free(queue->wr_ids);
	free(queue->targets);
}

void queue_save_targets(struct work_queue *queue, uint32_t slot, const struct ibv_sge *list,
			uint32_t count)
{
	struct ibv_sge *targets = &queue->targets[(size_t)slot * queue->max_sge];

	for (uint32_t i = 0; i < queue->max_sge; i++)
		targets[i] = i < count ? list[i] : (struct ibv_sge){ 0 };
}
