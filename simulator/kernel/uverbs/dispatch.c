// SPDX-License-Identifier: MIT
/* The table of commands, and the running of one, whichever way it came. */
#include "simulator/kernel/uverbs/dispatch.h"

#include <sys/param.h>

#include "simulator/hca/trace.h"
#include "simulator/kernel/uverbs/faults.h"
#include "simulator/transport/faults.h"

#define SIZE(name) sizeof(struct name)

static const struct command commands[] = {
	[IB_USER_VERBS_CMD_GET_CONTEXT] = { "ibv_open_device", command_get_context,
					    SIZE(ib_uverbs_get_context),
					    SIZE(ib_uverbs_get_context_resp) },
	[IB_USER_VERBS_CMD_QUERY_DEVICE] = { "ibv_query_device", command_query_device,
					     SIZE(ib_uverbs_query_device),
					     SIZE(ib_uverbs_query_device_resp) },
	[IB_USER_VERBS_CMD_QUERY_PORT] = { "ibv_query_port", command_query_port,
					   SIZE(ib_uverbs_query_port),
					   SIZE(ib_uverbs_query_port_resp) },
	[IB_USER_VERBS_CMD_ALLOC_PD] = { "ibv_alloc_pd", command_alloc_pd, SIZE(ib_uverbs_alloc_pd),
					 SIZE(ib_uverbs_alloc_pd_resp) },
	[IB_USER_VERBS_CMD_DEALLOC_PD] = { "ibv_dealloc_pd", command_dealloc_pd,
					   SIZE(ib_uverbs_dealloc_pd), 0 },
	[IB_USER_VERBS_CMD_CREATE_AH] = { "ibv_create_ah", command_create_ah,
					  SIZE(ib_uverbs_create_ah),
					  SIZE(ib_uverbs_create_ah_resp) },
	[IB_USER_VERBS_CMD_DESTROY_AH] = { "ibv_destroy_ah", command_destroy_ah,
					   SIZE(ib_uverbs_destroy_ah), 0 },
	[IB_USER_VERBS_CMD_REG_MR] = { "ibv_reg_mr", command_reg_mr, SIZE(ib_uverbs_reg_mr),
				       SIZE(ib_uverbs_reg_mr_resp) },
	[IB_USER_VERBS_CMD_REREG_MR] = { "ibv_rereg_mr", command_rereg_mr, SIZE(ib_uverbs_rereg_mr),
					 SIZE(ib_uverbs_rereg_mr_resp) },
	[IB_USER_VERBS_CMD_DEREG_MR] = { "ibv_dereg_mr", command_dereg_mr, SIZE(ib_uverbs_dereg_mr),
					 0 },
	[IB_USER_VERBS_CMD_ALLOC_MW] = { "ibv_alloc_mw", command_alloc_mw, SIZE(ib_uverbs_alloc_mw),
					 SIZE(ib_uverbs_alloc_mw_resp) },
	[IB_USER_VERBS_CMD_DEALLOC_MW] = { "ibv_dealloc_mw", command_dealloc_mw,
					   SIZE(ib_uverbs_dealloc_mw), 0 },
	[IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL] = { "ibv_create_comp_channel",
						    command_create_channel,
						    SIZE(ib_uverbs_create_comp_channel),
						    SIZE(ib_uverbs_create_comp_channel_resp) },
	[IB_USER_VERBS_CMD_CREATE_CQ] = { "ibv_create_cq", command_create_cq,
					  SIZE(ib_uverbs_create_cq),
					  SIZE(ib_uverbs_create_cq_resp) },
	[IB_USER_VERBS_CMD_RESIZE_CQ] = { "ibv_resize_cq", command_resize_cq,
					  SIZE(ib_uverbs_resize_cq),
					  SIZE(ib_uverbs_resize_cq_resp) },
	[IB_USER_VERBS_CMD_DESTROY_CQ] = { "ibv_destroy_cq", command_destroy_cq,
					   SIZE(ib_uverbs_destroy_cq),
					   SIZE(ib_uverbs_destroy_cq_resp) },
	[IB_USER_VERBS_CMD_REQ_NOTIFY_CQ] = { "ibv_req_notify_cq", command_req_notify_cq,
					      SIZE(ib_uverbs_req_notify_cq), 0 },
	[IB_USER_VERBS_CMD_CREATE_QP] = { "ibv_create_qp", command_create_qp,
					  SIZE(ib_uverbs_create_qp),
					  SIZE(ib_uverbs_create_qp_resp) },
	[IB_USER_VERBS_CMD_QUERY_QP] = { "ibv_query_qp", command_query_qp, SIZE(ib_uverbs_query_qp),
					 SIZE(ib_uverbs_query_qp_resp) },
	[IB_USER_VERBS_CMD_MODIFY_QP] = { "ibv_modify_qp", command_modify_qp,
					  SIZE(ib_uverbs_modify_qp), 0 },
	[IB_USER_VERBS_CMD_DESTROY_QP] = { "ibv_destroy_qp", command_destroy_qp,
					   SIZE(ib_uverbs_destroy_qp),
					   SIZE(ib_uverbs_destroy_qp_resp) },
	[IB_USER_VERBS_CMD_ATTACH_MCAST] = { "ibv_attach_mcast", command_attach_mcast,
					     SIZE(ib_uverbs_attach_mcast), 0 },
	[IB_USER_VERBS_CMD_DETACH_MCAST] = { "ibv_detach_mcast", command_detach_mcast,
					     SIZE(ib_uverbs_detach_mcast), 0 },
	[IB_USER_VERBS_CMD_CREATE_SRQ] = { "ibv_create_srq", command_create_srq,
					   SIZE(ib_uverbs_create_srq),
					   SIZE(ib_uverbs_create_srq_resp) },
	[IB_USER_VERBS_CMD_MODIFY_SRQ] = { "ibv_modify_srq", command_modify_srq,
					   SIZE(ib_uverbs_modify_srq), 0 },
	[IB_USER_VERBS_CMD_QUERY_SRQ] = { "ibv_query_srq", command_query_srq,
					  SIZE(ib_uverbs_query_srq),
					  SIZE(ib_uverbs_query_srq_resp) },
	[IB_USER_VERBS_CMD_DESTROY_SRQ] = { "ibv_destroy_srq", command_destroy_srq,
					    SIZE(ib_uverbs_destroy_srq),
					    SIZE(ib_uverbs_destroy_srq_resp) },
	[IB_USER_VERBS_CMD_OPEN_XRCD] = { "ibv_open_xrcd", command_open_xrcd,
					  SIZE(ib_uverbs_open_xrcd),
					  SIZE(ib_uverbs_open_xrcd_resp) },
	[IB_USER_VERBS_CMD_CLOSE_XRCD] = { "ibv_close_xrcd", command_close_xrcd,
					   SIZE(ib_uverbs_close_xrcd), 0 },
	[IB_USER_VERBS_CMD_CREATE_XSRQ] = { "ibv_create_srq_ex", command_create_xsrq,
					    SIZE(ib_uverbs_create_xsrq),
					    SIZE(ib_uverbs_create_srq_resp) },
	[IB_USER_VERBS_CMD_OPEN_QP] = { "ibv_open_qp", command_open_qp, SIZE(ib_uverbs_open_qp),
					SIZE(ib_uverbs_create_qp_resp) },
};

static const struct command extended_commands[] = {
	[IB_USER_VERBS_EX_CMD_QUERY_DEVICE] = { "ibv_query_device_ex", command_query_device_ex,
						SIZE(ib_uverbs_ex_query_device),
						offsetof(struct ib_uverbs_ex_query_device_resp,
							 odp_caps) },
	[IB_USER_VERBS_EX_CMD_CREATE_CQ] = { "ibv_create_cq_ex", command_create_cq_ex,
					     offsetof(struct ib_uverbs_ex_create_cq, flags),
					     SIZE(ib_uverbs_ex_create_cq_resp) },
	[IB_USER_VERBS_EX_CMD_CREATE_QP] = { "ibv_create_qp_ex", command_create_qp_ex,
					     offsetof(struct ib_uverbs_ex_create_qp, create_flags),
					     SIZE(ib_uverbs_ex_create_qp_resp) },
	[IB_USER_VERBS_EX_CMD_CREATE_FLOW] = { "ibv_create_flow", command_create_flow,
					       SIZE(ib_uverbs_create_flow),
					       SIZE(ib_uverbs_create_flow_resp) },
	[IB_USER_VERBS_EX_CMD_DESTROY_FLOW] = { "ibv_destroy_flow", command_destroy_flow,
						SIZE(ib_uverbs_destroy_flow), 0 },
	[IB_USER_VERBS_EX_CMD_MODIFY_QP] = { "ibv_modify_qp", command_modify_qp_ex,
					     SIZE(ib_uverbs_modify_qp), 0 },
};

int call_unsupported(const struct call *call, const char *what)
{
	/* Programs find out what an adapter has by trying, so this alone is no error. */
	diag_warn(RULE_UNSUPPORTED,
		  "%s() failed, as %s has no %s; do without, or choose another --hca", call->name,
		  call_device(call), what);
	return -EOPNOTSUPP;
}

int call_check_limit(const struct call *call, const char *name, uint32_t asked, uint32_t least,
		     uint32_t most)
{
	if (asked >= least && asked <= most)
		return 0;
	return diag_refuse(EINVAL, RULE_LIMIT, "%s() asked %s for a %s of %d; it grants %u to %u",
			   call->name, call_device(call), name, (int)asked, least, most);
}

int command_malformed(int error, const char *name, const char *what)
{
	return diag_refuse(error, RULE_BAD_COMMAND,
			   "the uverbs command for %s %s; the provider is at fault", name, what);
}

const struct command *command_find(uint64_t number)
{
	const bool extended = number & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	const uint64_t index = number & ~(uint64_t)IB_USER_VERBS_CMD_FLAG_EXTENDED;
	const struct command *table = extended ? extended_commands : commands;

	if (index < (extended ? ARRAY_SIZE(extended_commands) : ARRAY_SIZE(commands)) &&
	    table[index].run)
		return &table[index];
	diag_warn(RULE_UNSUPPORTED,
		  "no simulated adapter has %suverbs command %llu; do without that verb",
		  extended ? "the extended " : "", (unsigned long long)index);
	return NULL;
}

static int run_to_the_end(struct call *call, int (*run)(const struct call *call))
{
	int error = run_past_faults(call, run);

	for (unsigned int attempt = 0; error == -ERESTART; attempt++) {
		uverbs_back_off(attempt);
		call->is_restarted = true;
		/* A signal handler may have forked meanwhile, and this be the child. */
		error = uverbs_hold_device(call->file) ?: run_past_faults(call, run);
	}
	return error;
}

int call_dispatch(struct call *call, int (*run)(const struct call *call))
{
	struct uverbs_file *file = call->file;
	const uint64_t start = tracing ? trace_clock() : 0;
	const int error = run_to_the_end(call, run);

	/* A new context, or one that a forked child has begun to use. */
	if (file->has_context && !file->context.device.seen.is_listed) {
		faults_watch_context(&file->context.device);
		if (tracing)
			hca_trace_context(&file->context);
	}
	if (tracing) {
		trace_name_process(file->context.device.adapter->host);
		trace_verb(call->name, start, call_device(call), error);
	}
	return error;
}

int command_check_sizes(const struct command *command, const struct command_parts *parts)
{
	if (parts->in_length < command->in || parts->out_length < command->out)
		return command_malformed(ENOSPC, command->name, "or its response is too short");
	if (MAX(MAX(parts->in_length, parts->driver.in_length),
		MAX(parts->out_length, parts->driver.out_length)) > PART_MAX)
		return command_malformed(EINVAL, command->name, "or its response is too long");
	return 0;
}

int command_dispatch(struct uverbs_file *file, const struct command *command,
		     const struct command_parts *parts)
{
	alignas(8) uint8_t in[PART_MAX] = { 0 };
	alignas(8) uint8_t out[PART_MAX] = { 0 };
	struct call call = { .file = file,
			     .name = command->name,
			     .in = in,
			     .out = out,
			     .in_length = parts->in_length,
			     .out_length = parts->out_length,
			     .driver = parts->driver };
	int error = command_check_sizes(command, parts);

	if (error)
		return error;
	if (file->has_context == (command->run == command_get_context))
		return command_malformed(EINVAL, command->name,
					 file->has_context ? "comes twice"
							   : "comes before there is a context");
	memcpy(in, parts->in, parts->in_length);
	error = call_dispatch(&call, command->run);
	if (!error && parts->out_length)
		memcpy(parts->out, out, parts->out_length);
	return error;
}
