// SPDX-License-Identifier: MIT
// Allocates a shared receive queue, and creates, modifies, queries and destroys it in the kernel.
#include "providers/common/srq.h"

#include "providers/common/checked.h"
#include "providers/common/cq.h"
#include "providers/common/lifetime.h"
#include "providers/common/region.h"
#include "providers/common/report.h"

int srq_refuse_receive(const struct provider_srq *srq, int count)
{
	if ((uint32_t)count > srq->queue.max_sge)
		return refuse(srq->ibv.context, EINVAL, SOFTHCA_RULE_LIMIT,
			      "a request has %d scatter entries, but SRQ 0x%x asked for and was "
			      "granted max_sge %u; use fewer, or ask for more",
			      count, srq->number, srq->queue.max_sge);
	return refuse(srq->ibv.context, ENOMEM, SOFTHCA_RULE_RQ_OVERFLOW,
		      "SRQ 0x%x of depth %u is full of pending or unpolled requests; poll the "
		      "receive CQs before posting more, or raise max_wr",
		      srq->number, srq->queue.depth);
}

int srq_check_limits(struct ibv_pd *pd, const struct ibv_srq_attr *attr)
{
	const struct ibv_device_attr *limits = &to_context(pd->context)->limits;

	return check_limit(pd->context, "an SRQ's max_wr", attr->max_wr, limits->max_srq_wr)
		       ?: check_limit(pd->context, "an SRQ's max_sge", attr->max_sge,
				      limits->max_srq_sge);
}

struct provider_srq *srq_alloc(struct ibv_pd *pd, uint32_t slots, uint32_t stride_shift,
			       uint32_t max_sge)
{
	struct provider_srq *srq = alloc_lines(sizeof(*srq));
	int err;

	if (!srq)
		return NULL;
	srq->ibv.context = pd->context;
	srq->ibv.pd = pd;
	srq->queue.slots = slots;
	srq->queue.depth = slots - 1;
	srq->queue.stride_shift = stride_shift;
	srq->queue.max_sge = max_sge;
	srq->queue.lock.elided = pd_is_single_threaded(pd);
	srq->last_free = slots - 1;
	srq->next_free = calloc(slots, sizeof(*srq->next_free));

	err = srq->next_free ? queue_alloc_tables(&srq->queue) : -ENOMEM;
	if (!err)
		err = ring_alloc(&srq->memory, (size_t)slots << stride_shift, pd, RING_SRQ);
	if (err) {
		srq_free(srq);
		return fail_with(err);
	}
	srq->queue.ring = srq->memory.base;
	for (uint32_t slot = 0; slot < srq->last_free; slot++)
		srq->next_free[slot] = slot + 1;
	return srq;
}

void srq_free(struct provider_srq *srq)
{
	if (srq->mr)
		provider_dereg_mr(srq->mr);
	ring_free(&srq->memory);
	queue_free_tables(&srq->queue);
	free(srq->next_free);
	object_free(srq);
}

int srq_create(struct provider_srq *srq, uint32_t limit, const struct ibv_xrcd *xrcd,
	       struct payload driver)
{
	struct ibv_srq *ibv = &srq->ibv;
	struct ib_uverbs_create_srq plain = {
		.user_handle = (uintptr_t)ibv,
		.pd_handle = ibv->pd->handle,
		.max_wr = srq->queue.depth,
		.max_sge = srq->queue.max_sge,
		.srq_limit = limit,
	};
	struct ib_uverbs_create_srq_resp response;
	int err;

	if (xrcd) {
		struct ib_uverbs_create_xsrq extended = {
			.user_handle = plain.user_handle,
			.srq_type = IBV_SRQT_XRC,
			.pd_handle = plain.pd_handle,
			.max_wr = plain.max_wr,
			.max_sge = plain.max_sge,
			.srq_limit = limit,
			.xrcd_handle = xrcd_handle(xrcd),
			.cq_handle = srq->xrc_cq->handle,
		};

		err = command_run(ibv->context, IB_USER_VERBS_CMD_CREATE_XSRQ,
				  PAYLOAD(extended, response), driver);
	} else {
		err = command_run(ibv->context, IB_USER_VERBS_CMD_CREATE_SRQ,
				  PAYLOAD(plain, response), driver);
	}
	if (!err)
		ibv->handle = response.srq_handle;
	return err;
}

uint32_t srq_grant(struct provider_srq *srq, uint32_t asked)
{
	queue_grant(&srq->queue, (struct softhca_queue){ .kind = SOFTHCA_SHARED_QUEUE,
							 .device = srq->ibv.context->device->name,
							 .number = srq->number,
							 .asked_depth = max_u32(asked, 1),
							 .asked_sge = srq->queue.max_sge });
	/* The slots beyond never join the list. */
	srq->last_free = srq->queue.depth;
	return srq->queue.depth;
}

int srq_destroy(struct provider_srq *srq, uint32_t *events)
{
	struct ib_uverbs_destroy_srq request = { .srq_handle = srq->ibv.handle };
	struct ib_uverbs_destroy_srq_resp response = { 0 };
	int err = command_run(srq->ibv.context, IB_USER_VERBS_CMD_DESTROY_SRQ,
			      PAYLOAD(request, response), NO_PAYLOAD);

	*events = response.events_reported;
	return err;
}

void srq_await_acknowledgements(struct provider_srq *srq, uint32_t events)
{
	await_acknowledgements(&srq->ibv.mutex, &srq->ibv.cond, &srq->ibv.events_completed, events);
}

int provider_modify_srq(struct ibv_srq *srq, const struct ibv_srq_attr *attr, int mask)
{
	struct ib_uverbs_modify_srq request = {
		.srq_handle = srq->handle,
		.attr_mask = mask,
		.max_wr = mask & IBV_SRQ_MAX_WR ? attr->max_wr : 0,
		.srq_limit = mask & IBV_SRQ_LIMIT ? attr->srq_limit : 0,
	};

	/* The kernel knows only the ring's size. */
	if (checked_strictly && check_limit(srq->context, "an SRQ's srq_limit", request.srq_limit,
					    to_srq(srq)->queue.depth))
		return EINVAL;
	return -command_run(srq->context, IB_USER_VERBS_CMD_MODIFY_SRQ, PAYLOAD_IN(request),
			    NO_PAYLOAD);
}

int provider_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct ib_uverbs_query_srq request = { .srq_handle = srq->handle };
	struct ib_uverbs_query_srq_resp response;
	int err = command_run(srq->context, IB_USER_VERBS_CMD_QUERY_SRQ, PAYLOAD(request, response),
			      NO_PAYLOAD);

	if (!err)
		*attr = (struct ibv_srq_attr){ .max_wr = checked_strictly ? to_srq(srq)->queue.depth
									  : response.max_wr,
					       .max_sge = response.max_sge,
					       .srq_limit = response.srq_limit };
	return -err;
}
