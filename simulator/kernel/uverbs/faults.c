// SPDX-License-Identifier: MIT
/* Refuses commands as a kernel does that is short of something, or has lost its adapter. */
#include "simulator/kernel/uverbs/faults.h"

#include "simulator/transport/faults.h"

enum {
	PHYSICAL_DISABLED = 3
};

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
		command_close_xrcd,	command_create_ah,	 command_destroy_ah,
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

	if (likely(!faults_exist()))
		return unlikely(diag_options.check) ? run_within_memlock(call, run) : run(call);
	faults_attend();
	if (call->file->has_context && context_has_failed(device) && needs_adapter(call, run))
		return run == command_query_port
			       ? query_dead_port(call)
			       : diag_refuse(EIO, RULE_FAULT,
					     "%s() failed, as device-fatal has struck %s; close it "
					     "and open it again",
					     call->name, call_device(call));
	return verb_fault(call, run) ?: run_within_memlock(call, run);
}
