// SPDX-License-Identifier: MIT
// Creates, arms, resizes, purges and destroys ConnectX CQs.
#include "providers/mlx4/cq.h"

#include "providers/common/lifetime.h"

static int create_in_kernel(struct mlx4_context *context, struct mlx4_cq *cq,
			    const struct ibv_cq_init_attr_ex *attr)
{
	struct mlx4_ib_create_cq request = { .buf_addr = (uintptr_t)cq->common.ring->memory.base };
	struct mlx4_ib_create_cq_resp response = { 0 };
	int err;

	pthread_mutex_lock(&context->common.objects_lock);
	err = record_alloc(&context->records, UINT32_MAX, &cq->record);
	if (!err) {
		request.db_addr = (uintptr_t)cq->record.words;
		err = cq_create(&context->common.library.ibv, &cq->common.ibv, attr->cqe,
				attr->channel, attr->comp_vector,
				cq->has_timestamps ? IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION : 0,
				PAYLOAD(request, response));
	}
	if (err)
		record_free(&cq->record);
	pthread_mutex_unlock(&context->common.objects_lock);
	cq->common.number = response.cqn;
	return err;
}

static void free_cq(struct mlx4_cq *cq)
{
	mlx_cq_free_rings(&cq->common);
	object_free(cq);
}

static int check_attributes(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr)
{
	uint64_t fields = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
	int err = check_comp_mask(context, "a CQ", attr->comp_mask, 0,
				  IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD);

	if (err)
		return err;
	if (attr->wc_flags & ~fields)
		return refuse_feature(context, "CQ wc_flags", attr->wc_flags & ~fields);
	if ((attr->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP) &&
	    (attr->wc_flags & (IBV_WC_EX_WITH_SLID | IBV_WC_EX_WITH_SL)))
		return refuse(context, EOPNOTSUPP, SOFTHCA_RULE_UNSUPPORTED,
			      "a CQE holds either a timestamp or the SLID and SL; ask for one");
	if ((attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) &&
	    (attr->flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
		return refuse_feature(context, "CQ flags",
				      attr->flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
	return cq_check_size(context, attr->cqe);
}

struct ibv_cq_ex *mlx4_create_cq_ex(struct ibv_context *context,
				    const struct ibv_cq_init_attr_ex *attr)
{
	int err = check_attributes(context, attr);
	struct mlx_cq_ring *ring;
	struct mlx4_cq *cq;

	if (err)
		return fail_with(err);
	cq = alloc_lines(sizeof(*cq));
	if (!cq)
		return NULL;
	cq->has_timestamps = attr->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
	cq->common.stride = to_mlx4_context(context)->cqe_stride;
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD)
		cq->common.parent_domain = attr->parent_domain;
	cq->common.lock.elided = pd_is_single_threaded(cq->common.parent_domain) ||
				 ((attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) &&
				  (attr->flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED));

	ring = mlx_cq_get_ring(&cq->common, mlx_cq_entries_for(attr->cqe));
	if (ring)
		mlx_cq_use_ring(&cq->common, ring);
	err = ring ? create_in_kernel(to_mlx4_context(context), cq, attr) : -errno;
	if (err) {
		free_cq(cq);
		return fail_with(err);
	}
	mlx_cq_advance(&cq->common, 0, false);
	mlx4_set_poll_functions(&cq->common.ex);
	return &cq->common.ex;
}

struct ibv_cq *mlx4_create_cq(struct ibv_context *context, int cqe,
			      struct ibv_comp_channel *channel, int vector)
{
	const struct ibv_cq_init_attr_ex attr = { .cqe = cqe,
						  .channel = channel,
						  .comp_vector = vector };

	return ibv_cq_ex_to_cq(mlx4_create_cq_ex(context, &attr));
}

int mlx4_destroy_cq(struct ibv_cq *ibv)
{
	pthread_mutex_t *objects_lock = &to_context(ibv->context)->objects_lock;
	struct mlx4_cq *cq = to_mlx4_cq(ibv);
	struct event_counts events;
	int err;

	pthread_mutex_lock(objects_lock);
	err = cq_destroy(ibv, &events);
	if (!err)
		record_free(&cq->record);
	pthread_mutex_unlock(objects_lock);
	if (err)
		return -err;
	cq_await_acknowledgements(ibv, events);
	free_cq(cq);
	return 0;
}

int mlx4_arm_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct mlx4_cq *cq = to_mlx4_cq(ibv);
	uint32_t request = mlx_cq_arm_bits(&cq->common, solicited_only);
	uint32_t consumed = mlx_cq_consumed(&cq->common) & MLX4_CQ_COUNTER_MASK;

	dma_publish32(&cq_record(cq)->arm, htobe32(request | consumed));
	doorbell_ring64(&to_mlx4_context(ibv->context)->uar, MLX4_REG_ARM,
			htobe32(request | cq->common.number), htobe32(consumed));
	return 0;
}

static uint32_t count_pending(const struct mlx4_cq *cq)
{
	uint32_t consumed = mlx_cq_consumed(&cq->common), pending = 0;

	while (pending <= cq->common.mask && cq_valid_entry(cq, consumed + pending))
		pending++;
	return pending;
}

static void store_entry(struct mlx4_cq *cq, uint32_t counter, struct mlx4_completion entry)
{
	struct mlx4_completion *slot = mlx_cq_entry(&cq->common, counter);
	uint8_t owner = cq_lap(cq, counter) ? MLX4_CQE_OWNER : 0;

	memcpy(slot, &entry, MLX_CQE_OWNER_BYTE);
	dma_publish8(&slot->owner_opcode, (entry.owner_opcode & ~MLX4_CQE_OWNER) | owner);
}

/* The marker that ends the old ring took a counter value, so the entries before it move up one. */
static void move_to_ring(struct mlx4_cq *cq, struct mlx_cq_ring *ring)
{
	struct mlx_cq_ring *old = cq->common.ring;
	const uint8_t *old_entries = cq->common.first_entry;
	uint32_t consumed = mlx_cq_consumed(&cq->common), pending = count_pending(cq);

	mlx_cq_use_ring(&cq->common, ring);
	for (uint32_t counter = consumed; counter != consumed + pending; counter++) {
		struct mlx4_completion entry;

		memcpy(&entry, old_entries + (size_t)(counter % old->entries) * cq->common.stride,
		       sizeof(entry));
		if ((entry.owner_opcode & MLX4_CQE_OPCODE_MASK) == MLX4_CQE_RESIZE)
			break;
		store_entry(cq, counter + 1, entry);
	}
	cq_release_entries(cq, consumed + 1);
	ring_discard(&old->memory);
}

static int resize_locked(struct mlx4_cq *cq, uint32_t cqe)
{
	uint32_t entries = mlx_cq_entries_for(cqe);
	struct mlx4_ib_resize_cq request = { 0 };
	struct mlx_cq_ring *ring;
	int err;

	if (entries == cq->common.ring->entries)
		return cq_resize(&cq->common.ibv, cqe, PAYLOAD_IN(request));
	err = mlx_cq_check_resize(&cq->common, cqe, count_pending(cq));
	if (err)
		return err;
	ring = mlx_cq_get_ring(&cq->common, entries);
	if (!ring)
		return -errno;

	request.buf_addr = (uintptr_t)ring->memory.base;
	err = cq_resize(&cq->common.ibv, cqe, PAYLOAD_IN(request));
	if (!err)
		move_to_ring(cq, ring);
	return err;
}

int mlx4_resize_cq(struct ibv_cq *ibv, int cqe)
{
	struct mlx4_cq *cq = to_mlx4_cq(ibv);
	int err = cq_check_size(ibv->context, cqe);

	if (err)
		return -err;
	spin_lock(&cq->common.lock);
	mlx_cq_unwatch(&cq->common);
	err = resize_locked(cq, cqe);
	cq_release_entries(cq, mlx_cq_consumed(&cq->common));
	spin_unlock(&cq->common.lock);
	return -err;
}

/*
 * Drops the entries of a QP, or else of an XRC SRQ. The adapter may be appending, so the gaps are
 * closed by moving older entries forward.
 */
static void purge(struct mlx4_cq *cq, const struct ibv_qp *qp, struct provider_srq *srq)
{
	uint32_t consumed, dropped = 0;

	spin_lock(&cq->common.lock);
	consumed = mlx_cq_consumed(&cq->common);
	for (uint32_t counter = consumed + count_pending(cq); counter-- != consumed;) {
		const struct mlx4_completion *entry = mlx_cq_entry(&cq->common, counter);
		bool unwanted =
			qp ? entry_qp_number(entry) == qp->qp_num
			   : entry_is_xrc_receive(entry) && entry_source(entry) == srq->number;

		if (unwanted && srq && !entry_is_send(entry))
			srq_return_slot(srq, be16toh(entry->wqe_index), false, NULL,
					mlx4_link_srq_slot);
		if (unwanted)
			dropped++;
		else if (dropped)
			store_entry(cq, counter + dropped, *entry);
	}
	cq_release_entries(cq, consumed + dropped);
	spin_unlock(&cq->common.lock);
}

void mlx4_purge_qp(struct ibv_cq *cq, struct ibv_qp *qp)
{
	purge(to_mlx4_cq(cq), qp, qp->srq ? to_srq(qp->srq) : NULL);
}

void mlx4_purge_xrc_srq(struct provider_srq *srq)
{
	purge(to_mlx4_cq(srq->xrc_cq), NULL, srq);
}
