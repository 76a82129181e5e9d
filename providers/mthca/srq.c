// SPDX-License-Identifier: MIT
// InfiniHost shared receive queues.
#include "providers/mthca/mthca.h"

static int create_in_kernel(struct mthca_context *context, struct provider_srq *srq, uint32_t limit)
{
	struct mthca_create_srq request = { .lkey = srq->mr->lkey };
	struct mthca_create_srq_resp response = { 0 };
	int err;

	pthread_mutex_lock(&context->common.objects_lock);
	err = mthca_alloc_record(context, MTHCA_RECORD_SRQ, &srq->record, &request.db_page,
				 &request.db_index)
		      ?: srq_create(srq, limit, NULL, PAYLOAD(request, response));
	if (err)
		record_free(&srq->record);
	srq->number = response.srqn;
	mthca_tag_record(&srq->record, MTHCA_RECORD_SRQ, srq->number);
	pthread_mutex_unlock(&context->common.objects_lock);
	return err;
}

struct ibv_srq *mthca_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct mthca_context *context = to_mthca_context(pd->context);
	struct ibv_srq_attr *attr = &init->attr;
	int err = srq_check_limits(pd, attr);
	struct provider_srq *srq;

	if (err)
		return fail_with(err);
	srq = srq_alloc(pd, mthca_slots(context->memfree, max_u32(attr->max_wr, 1) + 1),
			mthca_stride_shift(mthca_receive_size(attr->max_sge)), attr->max_sge);
	if (!srq)
		return NULL;
	for (uint32_t slot = 0; slot < srq->last_free; slot++)
		mthca_link_srq_slot(srq, slot, slot + 1);
	srq->last_posted = srq->last_free;

	srq->mr = mthca_register_ring(pd, &srq->memory, RING_SRQ);
	err = srq->mr ? create_in_kernel(context, srq, attr->srq_limit) : -errno;
	if (err) {
		srq_free(srq);
		return fail_with(err);
	}
	attr->max_wr = srq_grant(srq, attr->max_wr);
	return &srq->ibv;
}

int mthca_destroy_srq(struct ibv_srq *ibv)
{
	pthread_mutex_t *objects_lock = &to_context(ibv->context)->objects_lock;
	struct provider_srq *srq = to_srq(ibv);
	uint32_t events;
	int err;

	pthread_mutex_lock(objects_lock);
	err = srq_destroy(srq, &events);
	if (!err)
		record_free(&srq->record);
	pthread_mutex_unlock(objects_lock);
	if (!err) {
		srq_await_acknowledgements(srq, events);
		srq_free(srq);
	}
	return -err;
}

static void announce(struct mthca_context *context, struct provider_srq *srq, uint32_t first_slot,
		     uint32_t count)
{
	uint32_t posted = queue_posted(&srq->queue) + count;

	queue_set_posted(&srq->queue, posted);
	if (context->memfree)
		dma_publish32(srq->record.words, htobe32(posted & MTHCA_WQE_COUNTER_MASK));
	else
		ring_receive_doorbell(context, srq->number, first_slot << srq->queue.stride_shift,
				      count);
}

static void link_on_tavor(struct provider_srq *srq, uint32_t slot)
{
	struct mthca_wqe_header *own = queue_slot(&srq->queue, slot);
	struct mthca_wqe_header *before = queue_slot(&srq->queue, srq->last_posted);

	own->next_size = 0;
	dma_publish32(&before->next_size, htobe32(MTHCA_LINK_DOORBELL));
	srq->last_posted = slot;
}

int mthca_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct mthca_context *context = to_mthca_context(ibv->context);
	struct provider_srq *srq = to_srq(ibv);
	uint32_t first_slot = 0, count = 0;
	int slot = 0;

	spin_lock(&srq->queue.lock);
	for (; wr; wr = wr->next) {
		slot = srq_take_slot(srq, wr);
		if (unlikely(slot < 0)) {
			*bad = wr;
			break;
		}
		mthca_write_terminated_receive(&srq->queue, slot, wr);
		if (!context->memfree)
			link_on_tavor(srq, slot);
		if (!count++)
			first_slot = slot;
		if (count == MTHCA_TAVOR_MAX_RECEIVES) {
			announce(context, srq, first_slot, count);
			count = 0;
		}
	}
	if (count)
		announce(context, srq, first_slot, count);
	spin_unlock(&srq->queue.lock);
	return slot < 0 ? -slot : 0;
}
