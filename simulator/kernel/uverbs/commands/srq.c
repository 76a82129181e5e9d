// SPDX-License-Identifier: MIT
/* Commands for shared receive queues, plain and XRC. */
#include "simulator/kernel/uverbs/uverbs.h"

static int check_creation(const struct call *call, const struct ib_uverbs_create_xsrq *command)
{
	const struct ibv_device_attr *limits = call_limits(call);
	int error;

	if (!limits->max_srq)
		return call_unsupported(call, "SRQs");
	if (command->srq_type >
	    (limits->device_cap_flags & IBV_DEVICE_XRC ? IBV_SRQT_XRC : IBV_SRQT_BASIC))
		return call_unsupported(call, "SRQs of that type");
	error = call_check_limit(call, "max_wr", command->max_wr, 0, limits->max_srq_wr);
	return error ? error
		     : call_check_limit(call, "max_sge", command->max_sge, 0, limits->max_srq_sge);
}

static int create(const struct call *call, const struct ib_uverbs_create_xsrq *command)
{
	struct hca_context *context = &call->file->context;
	struct ib_uverbs_create_srq_resp *response = call->out;
	struct object *object, *pd, *domain = NULL, *cq = NULL;
	struct ibv_srq_attr attr = { .max_wr = command->max_wr, .max_sge = command->max_sge };
	int error = check_creation(call, command);

	if (error)
		return error;
	error = object_get(call, OBJECT_PD, command->pd_handle, &pd);
	if (!error && command->srq_type == IBV_SRQT_XRC)
		error = object_get(call, OBJECT_XRCD, command->xrcd_handle, &domain)
				?: object_get(call, OBJECT_CQ, command->cq_handle, &cq);
	if (error)
		return error;
	object = object_new(call, OBJECT_SRQ);
	if (!object)
		return -ENOMEM;
	error = srq_new(&context->device, pd->pd, command->user_handle, &object->srq);
	if (error)
		return object_discard(call, object, error);
	if (cq)
		error = srq_make_xrc(object->srq, domain->domain, cq->cq);
	if (!error)
		error = context->model->driver->create_srq(object->srq, &attr, &call->driver);
	if (error) {
		while (srq_end(call->file, object))
			continue; /* only a request with a stale number can be at a new queue */
		return object_discard(call, object, error);
	}
	object->srq->attr = attr;
	object_use(object, pd);
	object_use(object, domain);
	object_use(object, cq);
	object_list(call, object, RESOURCE_SRQ, object->srq->index);
	*response =
		(struct ib_uverbs_create_srq_resp){ .srq_handle = object->handle,
						    .max_wr = attr.max_wr,
						    .max_sge = attr.max_sge,
						    .srqn = cq ? object->srq->state->number : 0 };
	return 0;
}

int command_create_srq(const struct call *call)
{
	const struct ib_uverbs_create_srq *command = call->in;

	return create(call, &(struct ib_uverbs_create_xsrq){ .user_handle = command->user_handle,
							     .srq_type = IBV_SRQT_BASIC,
							     .pd_handle = command->pd_handle,
							     .max_wr = command->max_wr,
							     .max_sge = command->max_sge });
}

int command_create_xsrq(const struct call *call)
{
	return create(call, call->in);
}

int command_modify_srq(const struct call *call)
{
	const struct ib_uverbs_modify_srq *command = call->in;
	struct object *object;
	const int error = object_get(call, OBJECT_SRQ, command->srq_handle, &object);

	if (error)
		return error;
	/* Linux's drivers for these adapters say EINVAL here, and programs test for it. */
	if (command->attr_mask & ~IBV_SRQ_LIMIT) {
		call_unsupported(call, "way to resize an SRQ");
		return -EINVAL;
	}
	if (!command->attr_mask)
		return 0;
	if (call_check_limit(call, "srq_limit", command->srq_limit, 0, object->srq->attr.max_wr))
		return -EINVAL;
	srq_set_limit(object->srq, command->srq_limit);
	return 0;
}

int command_query_srq(const struct call *call)
{
	const struct ib_uverbs_query_srq *command = call->in;
	struct ib_uverbs_query_srq_resp *response = call->out;
	struct object *object;
	const int error = object_get(call, OBJECT_SRQ, command->srq_handle, &object);

	if (error)
		return error;
	response->max_wr = object->srq->attr.max_wr;
	response->max_sge = object->srq->attr.max_sge;
	response->srq_limit = object->srq->state->limit;
	return 0;
}

int srq_end(struct uverbs_file *file, struct object *object)
{
	(void)file;
	return srq_free(object->srq, &object->events[0]);
}

int command_destroy_srq(const struct call *call)
{
	const struct ib_uverbs_destroy_srq *command = call->in;
	struct ib_uverbs_destroy_srq_resp *response = call->out;
	uint32_t events[2] = { 0 };
	const int error = object_destroy(call, OBJECT_SRQ, command->srq_handle, events);

	response->events_reported = events[0];
	return error;
}
