// SPDX-License-Identifier: MIT
// ConnectX shared receive queues, ordinary and XRC.
#include "providers/mlx4/mlx4.h"

static int create_in_kernel(struct mlx4_context *context, struct provider_srq *srq, uint32_t limit,
			    const struct ibv_xrcd *xrcd)
{
	struct mlx4_ib_create_srq request = { .buf_addr = (uintptr_t)srq->memory.base };
	struct mlx4_ib_create_srq_resp response = { 0 };
	int err;

	pthread_mutex_lock(&context->common.objects_lock);
	err = record_alloc(&context->records, UINT32_MAX, &srq->record);
	request.db_addr = (uintptr_t)srq->record.words;
	if (!err)
		err = srq_create(srq, limit, xrcd, PAYLOAD(request, response));
	srq->number = response.srqn;
	if (err)
		record_free(&srq->record);
	else if (xrcd)
		number_table_set(&context->xrc_srqs, srq->number, srq);
	pthread_mutex_unlock(&context->common.objects_lock);
	return err;
}

/* The domain and CQ are NULL for an ordinary SRQ. */
static struct ibv_srq *create(struct ibv_pd *pd, struct ibv_srq_attr *attr,
			      const struct ibv_xrcd *xrcd, struct ibv_cq *cq)
{
	uint32_t size = sizeof(struct mlx4_srq_header) + attr->max_sge * MLX_UNIT;
	int err = srq_check_limits(pd, attr);
	struct provider_srq *srq;

	if (err)
		return fail_with(err);
	srq = srq_alloc(pd, 1U << log2_up(max_u32(attr->max_wr, 1) + 1),
			log2_up(max_u32(size, MLX4_MIN_SRQ_STRIDE)), attr->max_sge);
	if (!srq)
		return NULL;
	srq->xrc_cq = cq;
	for (uint32_t slot = 0; slot < srq->queue.slots; slot++)
		mlx4_link_srq_slot(srq, slot, (slot + 1) % srq->queue.slots);

	err = create_in_kernel(to_mlx4_context(pd->context), srq, attr->srq_limit, xrcd);
	if (err) {
		srq_free(srq);
		return fail_with(err);
	}
	attr->max_wr = srq_grant(srq, attr->max_wr);
	return &srq->ibv;
}

struct ibv_srq *mlx4_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	return create(pd, &attr->attr, NULL, NULL);
}

struct ibv_srq *mlx4_create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	const uint32_t xrc_fields = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
				    IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
	enum ibv_srq_type type =
		attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? attr->srq_type : IBV_SRQT_BASIC;
	bool xrc = type == IBV_SRQT_XRC;
	struct ibv_srq *srq;
	int err;

	if (!xrc && type != IBV_SRQT_BASIC)
		return fail_with(refuse_feature(context, "srq_type", type));
	err = check_comp_mask(context, "an SRQ", attr->comp_mask,
			      xrc ? xrc_fields : IBV_SRQ_INIT_ATTR_PD, xrc_fields);
	if (err)
		return fail_with(err);

	srq = create(attr->pd, &attr->attr, xrc ? attr->xrcd : NULL, xrc ? attr->cq : NULL);
	if (srq) {
		/* The library does this only for ibv_create_srq(). */
		srq->srq_context = attr->srq_context;
		pthread_mutex_init(&srq->mutex, NULL);
		pthread_cond_init(&srq->cond, NULL);
	}
	return srq;
}

int mlx4_get_srq_num(struct ibv_srq *ibv, uint32_t *number)
{
	const struct provider_srq *srq = to_srq(ibv);

	if (!srq->xrc_cq)
		return -refuse_verb(ibv->context, "ibv_get_srq_num", "numbers for SRQs outside XRC",
				    false);
	*number = srq->number;
	return 0;
}

int mlx4_destroy_srq(struct ibv_srq *ibv)
{
	struct mlx4_context *context = to_mlx4_context(ibv->context);
	struct provider_srq *srq = to_srq(ibv);
	uint32_t events;
	int err;

	pthread_mutex_lock(&context->common.objects_lock);
	err = srq_destroy(srq, &events);
	if (!err && srq->xrc_cq) {
		mlx4_purge_xrc_srq(srq);
		number_table_clear(&context->xrc_srqs, srq->number);
	}
	if (!err)
		record_free(&srq->record);
	pthread_mutex_unlock(&context->common.objects_lock);
	if (err)
		return -err;
	srq_await_acknowledgements(srq, events);
	srq_free(srq);
	return 0;
}

int mlx4_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct provider_srq *srq = to_srq(ibv);
	struct work_queue *queue = &srq->queue;
	uint32_t room = (1U << queue->stride_shift) / MLX_UNIT - 1, counter;
	int slot = 0;

	spin_lock(&queue->lock);
	for (counter = queue_posted(queue); wr; wr = wr->next, counter++) {
		struct mlx4_srq_header *header;

		slot = srq_take_slot(srq, wr);
		if (unlikely(slot < 0)) {
			*bad = wr;
			break;
		}
		header = queue_slot(queue, slot);
		mlx_write_scatter_list((struct mlx_data_segment *)(header + 1), room, wr);
	}
	queue_set_posted(queue, counter);
	dma_publish32(srq->record.words, htobe32(counter & MLX4_WQE_COUNTER_MASK));
	spin_unlock(&queue->lock);
	return slot < 0 ? -slot : 0;
}
