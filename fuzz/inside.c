// SPDX-License-Identifier: MIT
// Finds rings, records and registers in the providers' own structures.
#include "fuzz/inside.h"

#include "providers/cxgb3/cxgb3.h"
#include "providers/mlx4/mlx4.h"
#include "providers/mthca/mthca.h"

static struct stretch slot_of(const struct work_queue *queue, uint32_t counter)
{
	return (struct stretch){ queue_slot(queue, counter % queue->slots),
				 1U << queue->stride_shift };
}

static struct stretch receive_record(const struct side *side)
{
	const struct record *record = side->srq ? &to_srq(side->srq)->record
				      : is_mlx4(side->adapter)
					      ? &to_mlx4_qp(side->qp)->record
					      : &to_mthca_qp(side->qp)->recv.record;

	return (struct stretch){ (uint8_t *)record->words, record->words ? sizeof(__be32) : 0 };
}

struct stretch take_part(struct input *in, const struct side *side, enum part part)
{
	const struct provider_qp *qp = to_qp(side->qp);
	const struct work_queue *receives = side->srq ? &to_srq(side->srq)->queue : &qp->recv;

	if (side->adapter->model == CXGB3) {
		const struct cxgb3_qp *own = to_cxgb3_qp(side->qp);
		uint32_t counter = part == ANY_SLOT ? take_byte(in) : own->produced - 1;

		return (struct stretch){ (uint8_t *)&own->ring[counter % own->slots],
					 sizeof(*own->ring) };
	}
	if (part == RECEIVE_RECORD)
		return receive_record(side);
	if (part == ANY_SLOT) {
		const struct work_queue *queue = take_bool(in) ? receives : &qp->send;

		return slot_of(queue, take_byte(in));
	}
	return part == LATEST_SEND ? slot_of(&qp->send, queue_posted(&qp->send) - 1)
				   : slot_of(receives, queue_posted(receives) - 1);
}

void divert_doorbells(const struct side *side, struct kick_hook *const instead[2],
		      struct kick_hook *hooks[2])
{
	struct ibv_context *context = side->adapter->context;
	struct doorbell_page *pages[2] = { NULL, NULL };

	if (is_mlx4(side->adapter)) {
		pages[0] = &to_mlx4_context(context)->uar;
		pages[1] = &to_mlx4_context(context)->blueflame.page;
	} else if (side->adapter->model == CXGB3) {
		pages[0] = &to_cxgb3_qp(side->qp)->doorbell->page;
	} else {
		pages[0] = &to_mthca_context(context)->uar;
	}
	for (int i = 0; i < 2; i++) {
		hooks[i] = pages[i] ? pages[i]->hook : NULL;
		if (pages[i])
			pages[i]->hook = instead[i];
	}
}

static void forge_mlx4(struct input *in, const struct side *side, unsigned int index,
		       uint32_t ahead)
{
	const struct mlx_cq *cq = &to_mlx4_cq(side->cqs[index])->common;
	const uint32_t counter = mlx_cq_consumed(cq) + ahead;
	struct mlx4_completion *entry = mlx_cq_entry(cq, counter);

	*entry = (struct mlx4_completion){ .qpn = htobe32(side->qp->qp_num) };
	entry->wqe_index = htobe16(take_number(in));
	entry->syndrome = take_byte(in);
	entry->owner_opcode = (counter & (cq->mask + 1) ? MLX4_CQE_OWNER : 0) |
			      (index ? 0 : MLX4_CQE_IS_SEND) | take_below(in, 32);
	take_edits(in, entry, sizeof(*entry));
}

static void forge_mthca(struct input *in, const struct side *side, unsigned int index,
			uint32_t ahead)
{
	const struct mlx_cq *cq = &to_mthca_cq(side->cqs[index])->common;
	const struct mthca_qp *qp = to_mthca_qp(side->qp);
	struct mthca_completion *entry = mlx_cq_entry(cq, mlx_cq_consumed(cq) + ahead);
	const uint32_t slot = take_number(in);

	*entry = (struct mthca_completion){
		.qpn = htobe32(side->qp->qp_num),
		.wqe_offset =
			htobe32(index ? slot * MTHCA_MIN_STRIDE
				      : qp->send.offset + (slot << qp->common.send.stride_shift)),
		.is_send = index ? 0 : MTHCA_CQE_IS_SEND,
	};
	entry->opcode = take_bool(in) ? MTHCA_CQE_SEND_ERROR - index : take_below(in, 32);
	entry->syndrome = take_byte(in);
	take_edits(in, entry, sizeof(*entry));
}

static void forge_cxgb3(struct input *in, const struct side *side, unsigned int index,
			uint32_t ahead)
{
	const struct cxgb3_cq *cq = to_cxgb3_cq(side->cqs[index]);
	const uint32_t counter = cq->consumed + ahead;
	struct cxgb3_completion *entry = &cq->ring[counter % cq->depth];
	uint32_t header = side->qp->qp_num << CXGB3_CQE_QP_SHIFT | take_below(in, 32);

	if (take_bool(in))
		header |= take_below(in, 32) << CXGB3_CQE_STATUS_SHIFT;
	if (cxgb3_generation(counter, cq->depth))
		header |= CXGB3_CQE_GENERATION;
	*entry = (struct cxgb3_completion){ .header = htobe32(header),
					    .send_counter = take_number(in) };
	entry->msn = htobe32(entry->send_counter);
	take_edits(in, entry, sizeof(*entry));
}

void forge_completion(struct input *in, const struct side *side, unsigned int cq, uint32_t ahead)
{
	if (is_mlx4(side->adapter))
		forge_mlx4(in, side, cq, ahead);
	else if (side->adapter->model == CXGB3)
		forge_cxgb3(in, side, cq, ahead);
	else
		forge_mthca(in, side, cq, ahead);
}
