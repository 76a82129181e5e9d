// SPDX-License-Identifier: MIT
// The tables of a work queue, and what memcheck and --check are told of its requests.
#include "providers/common/queue.h"

#include "providers/common/checked.h"

int queue_alloc_tables(struct work_queue *queue)
{
	size_t entries = (size_t)queue->slots * queue->max_sge;

	queue->usable_sge = queue->max_sge;
	if (!queue->slots)
		return 0;
	queue->wr_ids = calloc(queue->slots, sizeof(*queue->wr_ids));
	if (!queue->wr_ids)
		return -ENOMEM;
	if (!memcheck_is_running() || !entries)
		return 0;
	queue->targets = calloc(entries, sizeof(*queue->targets));
	queue->is_tracked = queue->targets;
	return queue->targets ? 0 : -ENOMEM;
}

void queue_free_tables(struct work_queue *queue)
{
	if (queue->loans)
		checked_loans->close(queue->loans);
	free(queue->wr_ids);
	free(queue->targets);
}

void queue_grant(struct work_queue *queue, struct softhca_queue request)
{
	if (!checked_loans || !queue->slots)
		return;
	if (checked_strictly) {
		queue->depth = min_u32(queue->depth, request.asked_depth);
		queue->usable_sge = min_u32(queue->max_sge, request.asked_sge);
	}
	request.slots = queue->slots;
	request.max_sge = queue->max_sge;
	queue->loans = checked_loans->open(&request);
	queue->is_tracked |= !!queue->loans;
}

void queue_restart(struct work_queue *queue)
{
	if (queue->loans)
		checked_loans->take_all_back(queue->loans);
	queue_set_posted(queue, 0);
	queue_set_retired(queue, 0);
}

static struct ibv_sge *targets_of(const struct work_queue *queue, uint32_t slot)
{
	return &queue->targets[(size_t)slot * queue->max_sge];
}

void queue_save_targets(struct work_queue *queue, uint32_t slot, const struct ibv_sge *list,
			uint32_t count)
{
	if (queue->loans)
		checked_loans->lend(queue->loans, slot, list, count);
	for (uint32_t i = 0; queue->targets && i < queue->max_sge; i++)
		targets_of(queue, slot)[i] = i < count ? list[i] : (struct ibv_sge){ 0 };
}

void queue_abandon_slot(const struct work_queue *queue, uint32_t slot)
{
	if (queue->loans)
		checked_loans->take_back(queue->loans, slot, false);
}

void queue_release_receive(const struct work_queue *queue, struct ibv_context *context,
			   uint32_t slot, bool datagram, const struct ibv_wc *wc)
{
	const bool succeeded = wc->status == IBV_WC_SUCCESS;

	if (queue->loans)
		checked_loans->take_back(queue->loans, slot,
					 succeeded && wc->opcode != IBV_WC_RECV);
	if (queue->targets && succeeded && wc->opcode == IBV_WC_RECV)
		memcheck_mark_scattered(context, targets_of(queue, slot), queue->max_sge,
					datagram && !(wc->wc_flags & IBV_WC_GRH) ? GRH_SIZE : 0,
					wc->byte_len);
}

void queue_release_sends(const struct work_queue *queue, struct ibv_context *context, uint32_t slot,
			 uint32_t count, const struct ibv_wc *wc)
{
	for (uint32_t back = 0; back < count; back++) {
		const uint32_t retired = slot - back + (slot < back ? queue->slots : 0);

		if (queue->loans)
			checked_loans->take_back(queue->loans, retired, false);
		if (queue->targets && (back || wc->status == IBV_WC_SUCCESS))
			memcheck_mark_scattered(context, targets_of(queue, retired), queue->max_sge,
						0, UINT32_MAX);
	}
}
