// SPDX-License-Identifier: MIT
/* Unpacks commands from write() and from the ioctl INVOKE_WRITE, and runs the same handlers. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/param.h>

#include "simulator/hca/trace.h"
#include "simulator/kernel/uverbs/faults.h"
#include "simulator/memory/user.h"
#include "simulator/transport/faults.h"

enum {
	PART_MAX = 512,
	MAX_ATTRIBUTES = 16
};

struct command {
	const char *name;
	int (*run)(const struct call *call);
	/* The sizes of the core parts. An extended command may have longer ones. */
	uint16_t in, out;
};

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

/* Part of a command or response, in the program's memory. */
struct part {
	uint64_t address;
	size_t length;
};

struct parts {
	struct part core_in, driver_in, core_out, driver_out;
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

static int malformed(int error, const char *name, const char *what)
{
	return diag_refuse(error, RULE_BAD_COMMAND,
			   "the uverbs command for %s %s; the provider is at fault", name, what);
}

static const struct command *find_command(uint64_t number)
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

static int write_response(const struct parts *parts, const void *core, const void *driver)
{
	const int error = copy_to_user(parts->core_out.address, core, parts->core_out.length);

	return error ? error
		     : copy_to_user(parts->driver_out.address, driver, parts->driver_out.length);
}

static int run_to_the_end(struct call *call, const struct command *command)
{
	int error = run_past_faults(call, command->run);

	for (unsigned int attempt = 0; error == -ERESTART; attempt++) {
		uverbs_back_off(attempt);
		call->is_restarted = true;
		/* A signal handler may have forked meanwhile, and this be the child. */
		error = uverbs_hold_device(call->file) ?: run_past_faults(call, command->run);
	}
	return error;
}

static int execute(struct call *call, const struct command *command)
{
	struct uverbs_file *file = call->file;
	const uint64_t start = tracing ? trace_clock() : 0;
	const int error = run_to_the_end(call, command);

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

static int run(struct uverbs_file *file, const struct command *command, const struct parts *parts)
{
	struct {
		alignas(8) uint8_t core_in[PART_MAX], driver_in[PART_MAX];
		alignas(8) uint8_t core_out[PART_MAX], driver_out[PART_MAX];
	} copy = { 0 };
	struct call call = {
		.file = file,
		.name = command->name,
		.in = copy.core_in,
		.out = copy.core_out,
		.in_length = parts->core_in.length,
		.out_length = parts->core_out.length,
		.driver = { copy.driver_in, parts->driver_in.length, copy.driver_out,
			    parts->driver_out.length },
	};
	int error;

	if (parts->core_in.length < command->in || parts->core_out.length < command->out)
		return malformed(ENOSPC, command->name, "or its response is too short");
	if (MAX(MAX(parts->core_in.length, parts->driver_in.length),
		MAX(parts->core_out.length, parts->driver_out.length)) > PART_MAX)
		return malformed(EINVAL, command->name, "or its response is too long");
	/* Trying the response now means that no object is made whose handle would be lost. */
	if (copy_from_user(copy.core_in, parts->core_in.address, parts->core_in.length) ||
	    copy_from_user(copy.driver_in, parts->driver_in.address, parts->driver_in.length) ||
	    write_response(parts, copy.core_out, copy.driver_out))
		return malformed(EFAULT, command->name, "has a bad address");
	if (file->has_context == (command->run == command_get_context))
		return malformed(EINVAL, command->name,
				 file->has_context ? "comes twice"
						   : "comes before there is a context");
	error = execute(&call, command);
	return error ? error : write_response(parts, copy.core_out, copy.driver_out);
}

/* Cuts a buffer where its core part ends. */
static void split(struct part whole, size_t core_length, struct part *core, struct part *driver)
{
	*core = (struct part){ whole.address, MIN(whole.length, core_length) };
	*driver = (struct part){ whole.address + core->length, whole.length - core->length };
}

static int unpack_plain(const struct command *command, const struct ib_uverbs_cmd_hdr *header,
			struct part body, struct parts *parts)
{
	struct part response = { .length = command->out ? header->out_words * 4U : 0 };

	if (header->in_words * 4U != sizeof(*header) + body.length)
		return malformed(EINVAL, command->name, "is not as long as its header says");
	if (command->out && body.length >= sizeof(response.address) &&
	    copy_from_user(&response.address, body.address, sizeof(response.address)))
		return malformed(EFAULT, command->name, "has a bad address");
	split(body, command->in, &parts->core_in, &parts->driver_in);
	split(response, command->out, &parts->core_out, &parts->driver_out);
	return 0;
}

static int unpack_extended(const struct command *command, const struct ib_uverbs_cmd_hdr *header,
			   struct part body, struct parts *parts)
{
	struct ib_uverbs_ex_cmd_hdr more;

	if (body.length < sizeof(more) || copy_from_user(&more, body.address, sizeof(more)) ||
	    (header->in_words + more.provider_in_words) * 8U != body.length - sizeof(more))
		return malformed(EINVAL, command->name, "is not as long as its header says");
	split((struct part){ body.address + sizeof(more), body.length - sizeof(more) },
	      header->in_words * 8U, &parts->core_in, &parts->driver_in);
	split((struct part){ more.response, (header->out_words + more.provider_out_words) * 8U },
	      header->out_words * 8U, &parts->core_out, &parts->driver_out);
	return 0;
}

ssize_t uverbs_write(struct uverbs_file *file, uint64_t address, size_t length)
{
	struct ib_uverbs_cmd_hdr header;
	const struct part body = { address + sizeof(header), length - sizeof(header) };
	const struct command *command;
	struct parts parts;
	int error;

	if (length < sizeof(header))
		return malformed(EINVAL, "a verb", "is shorter than a header");
	if (copy_from_user(&header, address, sizeof(header)))
		return malformed(EFAULT, "a verb", "has a bad address");
	command = find_command(header.command);
	if (!command)
		return -EOPNOTSUPP;
	if (header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED)
		error = unpack_extended(command, &header, body, &parts);
	else
		error = unpack_plain(command, &header, body, &parts);
	if (!error)
		error = run(file, command, &parts);
	return error ? error : (ssize_t)length;
}

/* An input of up to 8 bytes lies in its attribute, which is at address. */
static struct part input_of(const struct ib_uverbs_attr *attribute, uint64_t address)
{
	return (struct part){ attribute->len <= sizeof(attribute->data)
				      ? address + offsetof(struct ib_uverbs_attr, data)
				      : attribute->data,
			      attribute->len };
}

static int invoke_write(struct uverbs_file *file, uint64_t address, unsigned int count)
{
	struct ib_uverbs_attr attributes[MAX_ATTRIBUTES];
	const struct command *command;
	struct parts parts = { 0 };
	uint64_t number = UINT64_MAX;

	if (count > MAX_ATTRIBUTES ||
	    copy_from_user(attributes, address, count * sizeof(attributes[0])))
		return malformed(EINVAL, "a verb", "has attributes that cannot be read");
	for (unsigned int i = 0; i < count; i++, address += sizeof(attributes[0])) {
		const struct ib_uverbs_attr *attribute = &attributes[i];

		switch (attribute->attr_id) {
		case UVERBS_ATTR_WRITE_CMD:
			number = attribute->data;
			break;
		case UVERBS_ATTR_CORE_IN:
			parts.core_in = input_of(attribute, address);
			break;
		case UVERBS_ATTR_UHW_IN:
			parts.driver_in = input_of(attribute, address);
			break;
		case UVERBS_ATTR_CORE_OUT:
			parts.core_out = (struct part){ attribute->data, attribute->len };
			break;
		case UVERBS_ATTR_UHW_OUT:
			parts.driver_out = (struct part){ attribute->data, attribute->len };
			break;
		default:
			if (attribute->flags & UVERBS_ATTR_F_MANDATORY)
				return -EPROTONOSUPPORT;
		}
	}
	/* libibverbs learns that this method exists by sending a query with no buffers. */
	if (number == IB_USER_VERBS_CMD_QUERY_DEVICE && !parts.core_in.length)
		return -ENOSPC;
	command = find_command(number);
	return command ? run(file, command, &parts) : -EOPNOTSUPP;
}

/* libibverbs would fall back on write(), but a provider's cleanup would then lose its errno. */
static int destroy_region(struct uverbs_file *file, uint64_t address, unsigned int count)
{
	const struct command *command = &commands[IB_USER_VERBS_CMD_DEREG_MR];
	struct ib_uverbs_attr attribute;
	struct ib_uverbs_dereg_mr plain;

	if (count != 1 || copy_from_user(&attribute, address, sizeof(attribute)) ||
	    attribute.attr_id != UVERBS_ATTR_DESTROY_MR_HANDLE)
		return malformed(EINVAL, command->name, "has the wrong attributes");
	plain.mr_handle = attribute.data;
	return run(file, command,
		   &(struct parts){ .core_in = { (uintptr_t)&plain, sizeof(plain) } });
}

int uverbs_ioctl(struct uverbs_file *file, unsigned long request, uint64_t address)
{
	struct ib_uverbs_ioctl_hdr header;

	if ((uint32_t)request != RDMA_VERBS_IOCTL)
		return -ENOTTY;
	if (copy_from_user(&header, address, sizeof(header)))
		return malformed(EFAULT, "a verb", "has a bad address");
	if (header.object_id == UVERBS_OBJECT_MR && header.method_id == UVERBS_METHOD_MR_DESTROY)
		return destroy_region(file, address + sizeof(header), header.num_attrs);
	/* libibverbs tries the native methods first, and falls back on this answer. */
	if (header.object_id != UVERBS_OBJECT_DEVICE ||
	    header.method_id != UVERBS_METHOD_INVOKE_WRITE)
		return -EPROTONOSUPPORT;
	if (header.length != sizeof(header) + header.num_attrs * sizeof(header.attrs[0]))
		return malformed(EINVAL, "a verb", "is not as long as its header says");
	return invoke_write(file, address + sizeof(header), header.num_attrs);
}
