// SPDX-License-Identifier: MIT
/* Commands for completion queues. */
#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/observe/check/check.h"

static int check_creation(const struct call *call, const struct ib_uverbs_ex_create_cq *command)
{
	const struct adapter_type *type = call->file->context.device.type;
	const uint32_t flags =
		(type->has_timestamps ? IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION : 0) |
		(type->can_ignore_overrun ? IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN : 0);
	const int error =
		call_check_limit(call, "CQ size", command->cqe, 1, call_limits(call)->max_cqe);

	if (error)
		return error;
	if (command->comp_mask || (command->flags & ~flags))
		return call_unsupported(call, "CQs with those flags");
	return call_check_limit(call, "completion vector", command->comp_vector, 0, 0);
}

static int create(const struct call *call, const struct ib_uverbs_ex_create_cq *command)
{
	struct hca_context *context = &call->file->context;
	struct ib_uverbs_create_cq_resp *response = call->out;
	struct object *object;
	int error = check_creation(call, command);

	if (error)
		return error;
	object = object_new(call, OBJECT_CQ);
	if (!object)
		return -ENOMEM;
	if (command->comp_channel >= 0 &&
	    !(object->channel = comp_channel_get(call, command->comp_channel)))
		return object_discard(call, object, -EBADF);
	error = cq_new(&context->device, command->user_handle,
		       object->channel ? &object->channel->pipe : NULL, &object->cq);
	if (!error) {
		object->cq->state->timestamps =
			command->flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
		object->cq->state->ignores_overrun =
			command->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
		error = context->model->driver->create_cq(object->cq, command->cqe, &call->driver);
	}
	if (error) {
		cq_end(call->file, object);
		return object_discard(call, object, error);
	}
	cq_note_asked(object->cq, command->cqe);
	object->cq->has_ring = true;
	object_list(call, object, RESOURCE_CQ, object->cq->state->number);
	response->cq_handle = object->handle;
	response->cqe = object->cq->state->capacity;
	return 0;
}

int command_create_cq(const struct call *call)
{
	const struct ib_uverbs_create_cq *command = call->in;

	return create(call,
		      &(struct ib_uverbs_ex_create_cq){ .user_handle = command->user_handle,
							.cqe = command->cqe,
							.comp_vector = command->comp_vector,
							.comp_channel = command->comp_channel });
}

int command_create_cq_ex(const struct call *call)
{
	struct ib_uverbs_ex_create_cq_resp *response = call->out;

	response->response_length = sizeof(*response);
	return create(call, call->in);
}

int command_resize_cq(const struct call *call)
{
	const struct ib_uverbs_resize_cq *command = call->in;
	const struct driver_ops *driver = call->file->context.model->driver;
	struct ib_uverbs_resize_cq_resp *response = call->out;
	struct object *object;
	int error;

	if (!driver->resize_cq)
		return call_unsupported(call, "way to resize a CQ");
	error = object_get(call, OBJECT_CQ, command->cq_handle, &object)
			?: call_check_limit(call, "CQ size", command->cqe, 1,
					    call_limits(call)->max_cqe);
	if (error)
		return error;
	/* On hardware what has been posted completes sooner than a system call. */
	check_release_sends();
	error = driver->resize_cq(object->cq, command->cqe, &call->driver);
	if (!error)
		cq_note_asked(object->cq, command->cqe);
	response->cqe = object->cq->state->capacity;
	return error;
}

int command_req_notify_cq(const struct call *call)
{
	const struct ib_uverbs_req_notify_cq *command = call->in;
	struct object *object;
	int error;

	if (!call->file->context.device.type->arms_by_command)
		return call_unsupported(call, "command to arm a CQ, only a doorbell");
	error = object_get(call, OBJECT_CQ, command->cq_handle, &object);
	if (error)
		return error;
	if (cq_try_lock(object->cq))
		return -ERESTART;
	cq_arm(object->cq, command->solicited_only ? ARMED_SOLICITED : ARMED_ANY, 0);
	cq_unlock(object->cq);
	return 0;
}

int cq_end(struct uverbs_file *file, struct object *object)
{
	(void)file;
	if (object->cq)
		cq_free(object->cq, object->events);
	if (object->channel)
		file_put(&object->channel->file);
	return 0;
}

int command_destroy_cq(const struct call *call)
{
	const struct ib_uverbs_destroy_cq *command = call->in;
	struct ib_uverbs_destroy_cq_resp *response = call->out;
	uint32_t events[2] = { 0 };
	const int error = object_destroy(call, OBJECT_CQ, command->cq_handle, events);

	response->async_events_reported = events[0];
	response->comp_events_reported = events[1];
	return error;
}
