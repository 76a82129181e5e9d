// SPDX-License-Identifier: MIT
// Creates, arms, resizes, purges and destroys InfiniHost CQs.
#include "providers/mthca/cq.h"

#include "providers/common/lifetime.h"

/* Makes a ring that the adapter owns throughout, and registers it. Sets errno on failure. */
static struct ibv_mr *prepare_ring(struct mthca_cq *cq, uint32_t entries, struct mlx_cq_ring **ring)
{
	struct mthca_completion *first;

	*ring = mlx_cq_get_ring(&cq->common, entries);
	if (!*ring)
		return NULL;
	first = (struct mthca_completion *)(*ring)->memory.base;
	for (uint32_t i = 0; i < entries; i++)
		dma_publish8(&first[i].owner, MTHCA_CQE_DEVICE_OWNS);
	return mthca_register_ring(to_mthca_context(cq->common.ibv.context)->pd, &(*ring)->memory,
				   RING_CQ);
}

static void free_records(struct mthca_cq *cq)
{
	record_free(&cq->consumer_record);
	record_free(&cq->arm_record);
}

static void free_cq(struct mthca_cq *cq)
{
	if (cq->mr)
		provider_dereg_mr(cq->mr);
	mlx_cq_free_rings(&cq->common);
	object_free(cq);
}

static int create_in_kernel(struct mthca_context *context, struct mthca_cq *cq, int cqe,
			    const struct ibv_comp_channel *channel, int vector)
{
	struct mthca_create_cq request = { .lkey = cq->mr->lkey,
					   .pdn = to_pd(context->pd)->number };
	struct mthca_create_cq_resp response = { 0 };
	int err;

	pthread_mutex_lock(&context->common.objects_lock);
	err = mthca_alloc_record(context, MTHCA_RECORD_CQ_CONSUMER, &cq->consumer_record,
				 &request.set_db_page, &request.set_db_index);
	if (!err)
		err = mthca_alloc_record(context, MTHCA_RECORD_CQ_ARM, &cq->arm_record,
					 &request.arm_db_page, &request.arm_db_index);
	if (!err)
		err = cq_create(cq->common.ibv.context, &cq->common.ibv, cqe, channel, vector, 0,
				PAYLOAD(request, response));
	if (err)
		free_records(cq);
	cq->common.number = response.cqn;
	mthca_tag_record(&cq->consumer_record, MTHCA_RECORD_CQ_CONSUMER, response.cqn);
	mthca_tag_record(&cq->arm_record, MTHCA_RECORD_CQ_ARM, response.cqn);
	pthread_mutex_unlock(&context->common.objects_lock);
	return err;
}

struct ibv_cq *mthca_create_cq(struct ibv_context *context, int cqe,
			       struct ibv_comp_channel *channel, int vector)
{
	int err = cq_check_size(context, cqe);
	struct mlx_cq_ring *ring;
	struct mthca_cq *cq;

	if (err)
		return fail_with(err);
	cq = alloc_lines(sizeof(*cq));
	if (!cq)
		return NULL;
	cq->common.ibv.context = context;
	cq->common.stride = sizeof(struct mthca_completion);
	cq->mr = prepare_ring(cq, mlx_cq_entries_for(cqe), &ring);
	if (cq->mr)
		mlx_cq_use_ring(&cq->common, ring);
	err = cq->mr ? create_in_kernel(to_mthca_context(context), cq, cqe, channel, vector)
		     : -errno;
	if (err) {
		free_cq(cq);
		return fail_with(err);
	}
	mlx_cq_advance(&cq->common, 0, false);
	return &cq->common.ibv;
}

int mthca_destroy_cq(struct ibv_cq *ibv)
{
	struct provider_context *context = to_context(ibv->context);
	struct event_counts events;
	int err;

	pthread_mutex_lock(&context->objects_lock);
	err = cq_destroy(ibv, &events);
	if (!err)
		free_records(to_mthca_cq(ibv));
	pthread_mutex_unlock(&context->objects_lock);
	if (!err) {
		cq_await_acknowledgements(ibv, events);
		free_cq(to_mthca_cq(ibv));
	}
	return -err;
}

static void arm_arbel(struct mthca_context *context, struct mthca_cq *cq, bool solicited_only)
{
	uint32_t request = mlx_cq_arm_bits(&cq->common, solicited_only);
	uint32_t consumed = mlx_cq_consumed(&cq->common);
	uint32_t tag = cq->common.number << MTHCA_NUMBER_SHIFT |
		       MTHCA_RECORD_CQ_ARM << MTHCA_RECORD_TYPE_SHIFT |
		       request >> MLX_ARM_SEQUENCE_SHIFT << MTHCA_RECORD_SEQUENCE_SHIFT |
		       (request >> MLX_ARM_COMMAND_SHIFT & MLX_ARM_COMMAND_MASK);

	/* The adapter may read the record at any time, so its two words change together. */
	__atomic_store_n((__be64 *)__builtin_assume_aligned(cq->arm_record.words, RECORD_SIZE),
			 htobe64((uint64_t)consumed << 32 | tag), __ATOMIC_RELEASE);
	doorbell_ring64(&context->uar, MTHCA_REG_CQ, htobe32(request | cq->common.number),
			htobe32(consumed));
}

int mthca_arm_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct mthca_context *context = to_mthca_context(ibv->context);
	struct mthca_cq *cq = to_mthca_cq(ibv);
	uint32_t command = solicited_only ? MTHCA_TAVOR_CQ_ARM_SOLICITED : MTHCA_TAVOR_CQ_ARM_ANY;

	if (context->memfree)
		arm_arbel(context, cq, solicited_only);
	else
		doorbell_ring64(
			&context->uar, MTHCA_REG_CQ,
			htobe32(command << MTHCA_TAVOR_CQ_COMMAND_SHIFT | cq->common.number),
			htobe32(MTHCA_TAVOR_CQ_OWN_INDEX));
	return 0;
}

static uint32_t count_pending(const struct mthca_cq *cq)
{
	uint32_t first = mlx_cq_consumed(&cq->common), end = first;

	while (end - first < cq->common.ring->entries && cq_valid_entry(cq, end))
		end++;
	return end - first;
}

/* The pending entries go directly before the one that the adapter will write next. */
static void move_to_ring(struct mthca_cq *cq, struct mlx_cq_ring *ring)
{
	struct mlx_cq_ring *old = cq->common.ring;
	const struct mthca_completion *old_entries = mlx_cq_entry(&cq->common, 0);
	uint32_t pending = count_pending(cq), from = mlx_cq_consumed(&cq->common), to = from;

	/* Tavor knows its position only modulo the old ring's size. */
	if (!to_mthca_context(cq->common.ibv.context)->memfree)
		to = (from + pending) % old->entries - pending;
	mlx_cq_use_ring(&cq->common, ring);
	for (uint32_t i = 0; i < pending; i++)
		memcpy(mlx_cq_entry(&cq->common, to + i), &old_entries[(from + i) % old->entries],
		       sizeof(*old_entries));
	mlx_cq_advance(&cq->common, to, false);

	provider_dereg_mr(cq->mr);
	ring_discard(&old->memory);
}

static int resize_locked(struct mthca_cq *cq, uint32_t cqe)
{
	int err = mlx_cq_check_resize(&cq->common, cqe, count_pending(cq));
	uint32_t entries = mlx_cq_entries_for(cqe);
	struct mthca_resize_cq request = { 0 };
	struct mlx_cq_ring *ring;
	struct ibv_mr *mr;

	if (err || entries == cq->common.ring->entries)
		return err ?: cq_resize(&cq->common.ibv, cqe, PAYLOAD_IN(request));
	mr = prepare_ring(cq, entries, &ring);
	if (!mr)
		return -errno;
	request.lkey = mr->lkey;
	err = cq_resize(&cq->common.ibv, cqe, PAYLOAD_IN(request));
	if (err) {
		provider_dereg_mr(mr);
		return err;
	}
	move_to_ring(cq, ring);
	cq->mr = mr;
	return 0;
}

int mthca_resize_cq(struct ibv_cq *ibv, int cqe)
{
	struct mlx_cq *common = &to_mthca_cq(ibv)->common;
	int err = cq_check_size(ibv->context, cqe);

	if (err)
		return -err;
	spin_lock(&common->lock);
	mlx_cq_unwatch(common);
	err = resize_locked(to_mthca_cq(ibv), cqe);
	mlx_cq_advance(common, mlx_cq_consumed(common), false);
	spin_unlock(&common->lock);
	return -err;
}

/* The adapter may be appending, so the gaps are closed by moving older entries forward. */
void mthca_purge_qp(struct ibv_cq *ibv, struct ibv_qp *qp)
{
	struct mthca_cq *cq = to_mthca_cq(ibv);
	uint32_t oldest, gap = 0;

	spin_lock(&cq->common.lock);
	oldest = mlx_cq_consumed(&cq->common);
	for (uint32_t i = count_pending(cq); i--;) {
		const struct mthca_completion *entry = mlx_cq_entry(&cq->common, oldest + i);

		if (be32toh(entry->qpn) == qp->qp_num) {
			if (qp->srq && !entry_is_send(entry))
				return_srq_slot(qp, entry, NULL);
			gap++;
		} else if (gap) {
			memcpy(mlx_cq_entry(&cq->common, oldest + i + gap), entry,
			       offsetof(struct mthca_completion, owner));
		}
	}
	cq_release_entries(cq, gap);
	spin_unlock(&cq->common.lock);
}
