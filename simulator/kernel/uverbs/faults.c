// SPDX-License-Identifier: MIT
/* Refuses commands as a kernel does that is short of something, or has lost its adapter. */
#include "simulator/kernel/uverbs/faults.h"

#include <unistd.h>

#include "simulator/transport/faults.h"

enum {
	PHYSICAL_DISABLED = 3
};

typedef int command_function(const struct call *call);

static bool destroys(const struct method *method)
{
	for (size_t i = 0; i < method->attribute_count; i++) {
		if (method->attributes[i].type == ATTRIBUTE_IDR &&
		    method->attributes[i].access == ACCESS_DESTROY)
			return true;
	}
	return false;
}

/* A driver lets go of things without its adapter, and keeps the others here in software. */
static bool needs_adapter(const struct call *call, command_function *run)
{
	static command_function *const independent[] = {
		command_query_device,	command_query_device_ex, command_alloc_pd,
		command_create_channel, command_req_notify_cq,	 command_dealloc_pd,
		command_dereg_mr,	command_dealloc_mw,	 command_destroy_cq,
		command_destroy_qp,	command_destroy_srq,	 command_detach_mcast,
		command_close_xrcd,
	};
	const struct ib_uverbs_modify_qp *change = call->in;

	if (call->method)
		return !destroys(call->method->method);
	if (run == command_modify_qp || run == command_modify_qp_ex)
		return !(change->attr_mask & IBV_QP_STATE) ||
		       (change->qp_state != IBV_QPS_ERR && change->qp_state != IBV_QPS_RESET);
	for (size_t i = 0; i < ARRAY_SIZE(independent); i++) {
		if (run == independent[i])
			return false;
	}
	return true;
}

/* Providers ask while they open a device, so this does not fail. */
static int query_dead_port(const struct call *call)
{
	struct ib_uverbs_query_port_resp *response = call->out;
	const int error = command_query_port(call);

	response->state = IBV_PORT_DOWN;
	response->phys_state = PHYSICAL_DISABLED;
	return error;
}

static uint64_t whole_pages(uint64_t address, uint64_t length)
{
	const uint64_t page = getpagesize();

	return length ? (address % page + length + page - 1) / page * page : 0;
}

static uint64_t pinned_by(const struct object *object)
{
	if (!object)
		return 0;
	switch (object->kind) {
	case OBJECT_MR:
		return object->region->backing == BACKING_PINNED
			       ? whole_pages(object->region->address, object->region->length)
			       : 0;
	case OBJECT_CQ:
		return whole_pages(0, object->cq->memory.buffer.charge);
	case OBJECT_SRQ:
		return whole_pages(0, object->srq->memory.buffer.charge);
	case OBJECT_QP:
		return object->qp ? whole_pages(0, object->qp->memory.buffer.charge) : 0;
	default:
		return 0;
	}
}

/* As in Linux, a page counts once for each object that has it. */
static uint64_t pinned_by_process(void)
{
	uint64_t bytes = 0;

	for (const struct device_context *device = NULL; (device = faults_next_context(device));) {
		const struct uverbs_file *file =
			container_of(device, struct uverbs_file, context.device);

		for (uint32_t handle = 0; handle < file->handles.issued; handle++)
			bytes += pinned_by(file->objects[handle]);
	}
	return bytes;
}

static int check_memlock(const struct call *call, uint64_t others, uint64_t wanted)
{
	return fault_refuses_pinning(call->name, call->file->context.device.adapter->host, others,
				     wanted);
}

static int check_registration(const struct call *call, command_function *run)
{
	const struct ib_uverbs_reg_mr *first = call->in;
	const struct ib_uverbs_rereg_mr *again = call->in;
	struct object *old;
	unsigned int access;
	int error;

	if (run == command_reg_mr && !(first->access_flags & IBV_ACCESS_ON_DEMAND))
		return check_memlock(call, pinned_by_process(),
				     whole_pages(first->start, first->length));
	if (run != command_rereg_mr || !(again->flags & IBV_REREG_MR_CHANGE_TRANSLATION))
		return 0;
	error = object_get(call, OBJECT_MR, again->mr_handle, &old);
	if (error)
		return error;
	access = again->flags & IBV_REREG_MR_CHANGE_ACCESS ? again->access_flags
							   : old->region->access;
	return access & IBV_ACCESS_ON_DEMAND
		       ? 0
		       : check_memlock(call, pinned_by_process() - pinned_by(old),
				       whole_pages(again->start, again->length));
}

/* Only the model knows how large a ring is, so the queue is made first and taken apart again. */
static int check_queue(const struct call *call, command_function *run)
{
	static command_function *const makers[] = { command_create_cq,	command_create_cq_ex,
						    command_create_qp,	command_create_qp_ex,
						    command_create_srq, command_create_xsrq };
	const uint32_t *handle = call->out; /* with which each of their responses starts */

	for (size_t i = 0; i < ARRAY_SIZE(makers); i++) {
		const struct object *object =
			run == makers[i] ? call->file->objects[*handle] : NULL;
		const uint64_t wanted = pinned_by(object);
		const int error =
			wanted ? check_memlock(call, pinned_by_process() - wanted, wanted) : 0;

		if (error) {
			object_destroy(call, object->kind, *handle, NULL);
			return error;
		}
	}
	return 0;
}

/* A provider may ask for its context several times over, which is all one ibv_open_device(). */
static int verb_fault(const struct call *call, command_function *run)
{
	struct uverbs_file *file = call->file;
	const struct fabric_adapter *adapter = file->context.device.adapter;
	int error;

	if (call->is_restarted)
		return 0;
	if (run == command_get_context && file->has_tried_to_open)
		return file->opening_fault;
	error = -fault_fails_verb(call->name, adapter->host, adapter);
	if (run == command_get_context) {
		file->has_tried_to_open = true;
		file->opening_fault = error;
	}
	return error;
}

int run_past_faults(const struct call *call, command_function *run)
{
	const struct device_context *device = &call->file->context.device;
	int error;

	if (likely(!faults_exist()))
		return run(call);
	faults_attend();
	if (call->file->has_context && context_has_failed(device) && needs_adapter(call, run))
		return run == command_query_port
			       ? query_dead_port(call)
			       : diag_refuse(EIO, RULE_FAULT,
					     "%s() failed, as device-fatal has struck %s; close it "
					     "and open it again",
					     call->name, call_device(call));
	error = verb_fault(call, run);
	if (error)
		return error;
	if (!faults_limit_pinning(device->adapter->host))
		return run(call);
	return check_registration(call, run) ?: run(call) ?: check_queue(call, run);
}
