// SPDX-License-Identifier: MIT
// Creates, resizes and destroys a completion queue in the kernel.
#include "providers/common/cq.h"

#include "providers/common/checked.h"
#include "providers/common/report.h"

int cq_check_size(struct ibv_context *context, int cqe)
{
	if (cqe < 1)
		return refuse(context, EINVAL, SOFTHCA_RULE_LIMIT,
			      "a CQ's cqe is %d; ask for at least 1", cqe);
	return check_limit(context, "a CQ's cqe", cqe, to_context(context)->limits.max_cqe);
}

int cq_create(struct ibv_context *context, struct ibv_cq *cq, uint32_t cqe,
	      const struct ibv_comp_channel *channel, uint32_t vector, uint32_t flags,
	      struct payload driver)
{
	struct ib_uverbs_create_cq plain = {
		.user_handle = (uintptr_t)cq,
		.cqe = cqe,
		.comp_vector = vector,
		.comp_channel = channel ? channel->fd : -1,
	};
	struct ib_uverbs_ex_create_cq extended = {
		.user_handle = plain.user_handle,
		.cqe = cqe,
		.comp_vector = vector,
		.comp_channel = plain.comp_channel,
		.flags = flags,
	};
	struct ib_uverbs_ex_create_cq_resp response;
	int err = flags ? command_run(context, EXTENDED(IB_USER_VERBS_EX_CMD_CREATE_CQ),
				      PAYLOAD(extended, response), driver)
			: command_run(context, IB_USER_VERBS_CMD_CREATE_CQ,
				      PAYLOAD(plain, response.base), driver);

	if (err)
		return err;
	cq->context = context;
	cq->handle = response.base.cq_handle;
	cq->cqe = checked_strictly ? cqe : response.base.cqe;
	return 0;
}

int cq_resize(struct ibv_cq *cq, uint32_t cqe, struct payload driver)
{
	struct ib_uverbs_resize_cq request = { .cq_handle = cq->handle, .cqe = cqe };
	struct ib_uverbs_resize_cq_resp response;
	int err = command_run(cq->context, IB_USER_VERBS_CMD_RESIZE_CQ, PAYLOAD(request, response),
			      driver);

	if (!err)
		cq->cqe = checked_strictly ? cqe : response.cqe;
	return err;
}

int cq_destroy(struct ibv_cq *cq, struct event_counts *events)
{
	struct ib_uverbs_destroy_cq request = { .cq_handle = cq->handle };
	struct ib_uverbs_destroy_cq_resp response = { 0 };
	int err = command_run(cq->context, IB_USER_VERBS_CMD_DESTROY_CQ, PAYLOAD(request, response),
			      NO_PAYLOAD);

	events->completion = response.comp_events_reported;
	events->async = response.async_events_reported;
	return err;
}

void await_acknowledgements(pthread_mutex_t *mutex, pthread_cond_t *cond,
			    const uint32_t *acknowledged, uint32_t delivered)
{
	pthread_mutex_lock(mutex);
	while ((int32_t)(delivered - *acknowledged) > 0)
		pthread_cond_wait(cond, mutex);
	pthread_mutex_unlock(mutex);
}

void cq_await_acknowledgements(struct ibv_cq *cq, struct event_counts events)
{
	await_acknowledgements(&cq->mutex, &cq->cond, &cq->comp_events_completed,
			       events.completion);
	await_acknowledgements(&cq->mutex, &cq->cond, &cq->async_events_completed, events.async);
}
