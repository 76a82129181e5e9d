// SPDX-License-Identifier: MIT
// Creates, arms and destroys T3 CQs.
#include <sys/mman.h>

#include "providers/common/lifetime.h"
#include "providers/cxgb3/cxgb3.h"

/* The caller holds objects_lock. */
static int create_in_kernel(struct ibv_context *context, struct cxgb3_cq *cq, int cqe,
			    const struct ibv_comp_channel *channel, int vector)
{
	struct cxgb3_create_cq request = { .read_counter_address =
						   (uintptr_t)cq->read_counter.words };
	struct cxgb3_create_cq_resp response;
	struct event_counts events;
	int err = cq_create(context, &cq->ibv, cqe, channel, vector, 0, PAYLOAD(request, response));

	if (err)
		return err;
	cq->number = response.cq_id;
	cq->depth = 1U << response.log_depth;
	cq->map_size = response.map_size;
	cq->ring = cxgb3_map_ring(context, response.ring_key, cq->map_size);
	if (!cq->ring) {
		err = -errno;
		cq_destroy(&cq->ibv, &events);
	}
	return err;
}

struct ibv_cq *cxgb3_create_cq(struct ibv_context *ibv, int cqe, struct ibv_comp_channel *channel,
			       int vector)
{
	struct cxgb3_context *context = to_cxgb3_context(ibv);
	int err = cq_check_size(ibv, cqe);
	struct cxgb3_cq *cq;

	if (err)
		return fail_with(err);
	cq = alloc_lines(sizeof(*cq));
	if (!cq)
		return NULL;
	TAILQ_INIT(&cq->ready);
	TAILQ_INIT(&cq->failing);

	pthread_mutex_lock(&context->common.objects_lock);
	err = record_alloc(&context->read_counters, UINT32_MAX, &cq->read_counter)
		      ?: create_in_kernel(ibv, cq, cqe, channel, vector);
	if (err)
		record_free(&cq->read_counter);
	pthread_mutex_unlock(&context->common.objects_lock);
	if (err) {
		free(cq);
		return fail_with(err);
	}
	return &cq->ibv;
}

int cxgb3_destroy_cq(struct ibv_cq *ibv)
{
	struct provider_context *context = to_context(ibv->context);
	struct cxgb3_cq *cq = to_cxgb3_cq(ibv);
	struct event_counts events;
	int err;

	pthread_mutex_lock(&context->objects_lock);
	err = cq_destroy(ibv, &events);
	if (!err) {
		munmap(cq->ring, cq->map_size);
		record_free(&cq->read_counter);
	}
	pthread_mutex_unlock(&context->objects_lock);
	if (!err) {
		cq_await_acknowledgements(ibv, events);
		object_free(cq);
	}
	return -err;
}

int cxgb3_arm_cq(struct ibv_cq *cq, int solicited_only)
{
	struct ib_uverbs_req_notify_cq request = { .cq_handle = cq->handle,
						   .solicited_only = !!solicited_only };

	return -command_run(cq->context, IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, PAYLOAD_IN(request),
			    NO_PAYLOAD);
}
