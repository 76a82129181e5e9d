// SPDX-License-Identifier: MIT
/* The ioctl methods that every adapter has. Most lead to a handler that write() reaches too. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include "simulator/kernel/uverbs/dispatch.h"
#include "simulator/memory/user.h"

static const struct attribute_spec invoke_write_attributes[] = {
	{ UVERBS_ATTR_WRITE_CMD, ATTRIBUTE_CONST_IN, .is_mandatory = true },
	{ UVERBS_ATTR_CORE_IN, ATTRIBUTE_PTR_IN, .size = SIZE_AT_LEAST(sizeof(uint32_t)) },
	{ UVERBS_ATTR_CORE_OUT, ATTRIBUTE_PTR_OUT, .size = SIZE_AT_LEAST(0) },
};

static int invoke_write(struct method_call *call)
{
	const uint64_t number = method_value(call, UVERBS_ATTR_WRITE_CMD);
	const struct attribute *in = method_attribute(call, UVERBS_ATTR_CORE_IN);
	const struct attribute *out = method_attribute(call, UVERBS_ATTR_CORE_OUT);
	const struct attribute *driver_out = method_attribute(call, UVERBS_ATTR_UHW_OUT);
	uint8_t response[PART_MAX] = { 0 };
	const struct command_parts parts = { .in = in ? in->in : NULL,
					     .in_length = in ? in->raw->len : 0,
					     .out = response,
					     .out_length = out ? out->raw->len : 0,
					     .driver = call->driver };
	const struct command *command;
	int error;

	/* libibverbs learns that this method exists by sending a query with no buffers. */
	if (number == IB_USER_VERBS_CMD_QUERY_DEVICE && !in)
		return -ENOSPC;
	command = command_find(number);
	error = command ? command_check_sizes(command, &parts) : -EOPNOTSUPP;
	if (error)
		return error;
	/* Trying the response now means that no object is made whose handle would be lost. */
	if ((out && copy_to_user(out->raw->data, response, out->raw->len)) ||
	    (driver_out && copy_to_user(driver_out->raw->data, response, driver_out->raw->len)))
		return command_malformed(EFAULT, command->name, "has a bad address");
	return command_dispatch(method_file(call), command, &parts)
		       ?: method_output(call, UVERBS_ATTR_CORE_OUT, response, parts.out_length);
}

static int run_command(struct method_call *call, uint32_t number, const void *in, size_t in_length,
		       void *out, size_t out_length)
{
	return command_dispatch(
		method_file(call), command_find(number),
		&(struct command_parts){ in, in_length, out, out_length, call->driver });
}

static const struct attribute_spec get_context_attributes[] = {
	{ UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, ATTRIBUTE_PTR_OUT, .size = SIZE_OF(uint32_t) },
	{ UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, ATTRIBUTE_PTR_OUT, .size = SIZE_OF(uint64_t) },
};

/*
 * Only after this answer does libibverbs pass on IBV_ACCESS_RELAXED_ORDERING, which only a strict
 * adapter heeds. Otherwise it falls back on the command.
 */
static int get_context(struct method_call *call)
{
	const uint64_t support = IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS;
	const struct ib_uverbs_get_context command = { 0 };
	struct ib_uverbs_get_context_resp response;
	int error;

	if (!diag_is_strict())
		return -EPROTONOSUPPORT;
	error = run_command(call, IB_USER_VERBS_CMD_GET_CONTEXT, &command, sizeof(command),
			    &response, sizeof(response));
	if (error)
		return error;
	method_file(call)->owes_async_fd = true;
	return method_output(call, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS,
			     &response.num_comp_vectors, sizeof(response.num_comp_vectors))
		       ?: method_output(call, UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, &support,
					sizeof(support));
}

static const struct attribute_spec async_event_attributes[] = {
	{ UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, ATTRIBUTE_FD, .is_mandatory = true,
	  .object_id = UVERBS_OBJECT_ASYNC_EVENT, .access = ACCESS_NEW },
};

/* A context has one such descriptor, which that method has made and had no place for. */
static int take_async_fd(struct method_call *call)
{
	struct uverbs_file *file = method_file(call);

	if (!file->owes_async_fd)
		return -EPROTONOSUPPORT;
	file->owes_async_fd = false;
	method_attribute(call, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE)->value =
		file->program_async_fd;
	return 0;
}

static const struct attribute_spec create_cq_attributes[] = {
	METHOD_HANDLE(UVERBS_ATTR_CREATE_CQ_HANDLE, UVERBS_OBJECT_CQ, ACCESS_NEW),
	METHOD_INPUT(UVERBS_ATTR_CREATE_CQ_CQE, uint32_t),
	METHOD_INPUT(UVERBS_ATTR_CREATE_CQ_USER_HANDLE, uint64_t),
	{ UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, ATTRIBUTE_FD,
	  .object_id = UVERBS_OBJECT_COMP_CHANNEL },
	METHOD_INPUT(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, uint32_t),
	{ UVERBS_ATTR_CREATE_CQ_FLAGS, ATTRIBUTE_FLAGS_IN,
	  .allowed_flags =
		  IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN },
	METHOD_OUTPUT(UVERBS_ATTR_CREATE_CQ_RESP_CQE, uint32_t),
};

static int create_cq(struct method_call *call)
{
	const struct attribute *channel =
		method_attribute(call, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL);
	const struct ib_uverbs_ex_create_cq extended = {
		.user_handle = method_value(call, UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
		.cqe = method_value(call, UVERBS_ATTR_CREATE_CQ_CQE),
		.comp_vector = method_value(call, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR),
		.comp_channel = channel ? (int32_t)channel->value : -1,
		.flags = method_value(call, UVERBS_ATTR_CREATE_CQ_FLAGS),
	};
	const struct ib_uverbs_create_cq plain = { .user_handle = extended.user_handle,
						   .cqe = extended.cqe,
						   .comp_vector = extended.comp_vector,
						   .comp_channel = extended.comp_channel };
	struct ib_uverbs_ex_create_cq_resp response = { 0 };
	int error;

	/* Findings, traces and faults name the verb, and only ibv_create_cq_ex() has flags. */
	if (extended.flags)
		error = run_command(
			call, IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_CQ,
			&extended, sizeof(extended), &response, sizeof(response));
	else
		error = run_command(call, IB_USER_VERBS_CMD_CREATE_CQ, &plain, sizeof(plain),
				    &response.base, sizeof(response.base));
	if (error)
		return error;
	method_attribute(call, UVERBS_ATTR_CREATE_CQ_HANDLE)->value = response.base.cq_handle;
	error = method_output(call, UVERBS_ATTR_CREATE_CQ_RESP_CQE, &response.base.cqe,
			      sizeof(response.base.cqe));
	if (error)
		object_destroy(
			&(struct call){ .file = method_file(call), .name = call->method->name },
			OBJECT_CQ, response.base.cq_handle, NULL);
	return error;
}

static const struct attribute_spec destroy_cq_attributes[] = {
	METHOD_HANDLE(UVERBS_ATTR_DESTROY_CQ_HANDLE, UVERBS_OBJECT_CQ, ACCESS_DESTROY),
	METHOD_OUTPUT(UVERBS_ATTR_DESTROY_CQ_RESP, struct ib_uverbs_destroy_cq_resp),
};

static int destroy_cq(struct method_call *call)
{
	const struct ib_uverbs_destroy_cq command = {
		.cq_handle = method_value(call, UVERBS_ATTR_DESTROY_CQ_HANDLE)
	};
	struct ib_uverbs_destroy_cq_resp response;

	return run_command(call, IB_USER_VERBS_CMD_DESTROY_CQ, &command, sizeof(command), &response,
			   sizeof(response))
		       ?: method_output(call, UVERBS_ATTR_DESTROY_CQ_RESP, &response,
					sizeof(response));
}

static const struct attribute_spec destroy_mr_attributes[] = {
	METHOD_HANDLE(UVERBS_ATTR_DESTROY_MR_HANDLE, UVERBS_OBJECT_MR, ACCESS_DESTROY),
};

/* libibverbs would fall back on write(), but a provider's cleanup would then lose its errno. */
static int destroy_mr(struct method_call *call)
{
	const struct ib_uverbs_dereg_mr command = { .mr_handle = method_value(
							    call, UVERBS_ATTR_DESTROY_MR_HANDLE) };

	return run_command(call, IB_USER_VERBS_CMD_DEREG_MR, &command, sizeof(command), NULL, 0);
}

/* For a method that no command stands for. */
static int run_alone(struct method_call *call, int (*run)(const struct call *call))
{
	return call_dispatch(&(struct call){ .file = method_file(call),
					     .name = call->method->name,
					     .method = call },
			     run);
}

static const struct attribute_spec reg_dm_mr_attributes[] = {
	METHOD_HANDLE(UVERBS_ATTR_REG_DM_MR_HANDLE, UVERBS_OBJECT_MR, ACCESS_NEW),
	METHOD_INPUT(UVERBS_ATTR_REG_DM_MR_OFFSET, uint64_t),
	METHOD_INPUT(UVERBS_ATTR_REG_DM_MR_LENGTH, uint64_t),
	METHOD_HANDLE(UVERBS_ATTR_REG_DM_MR_PD_HANDLE, UVERBS_OBJECT_PD, ACCESS_KEEP),
	{ UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, ATTRIBUTE_FLAGS_IN, .allowed_flags = UINT32_MAX },
	METHOD_HANDLE(UVERBS_ATTR_REG_DM_MR_DM_HANDLE, UVERBS_OBJECT_DM, ACCESS_KEEP),
	METHOD_OUTPUT(UVERBS_ATTR_REG_DM_MR_RESP_LKEY, uint32_t),
	METHOD_OUTPUT(UVERBS_ATTR_REG_DM_MR_RESP_RKEY, uint32_t),
};

static int reg_dm_mr(struct method_call *call)
{
	return run_alone(call, method_reg_dm_mr);
}

static const struct attribute_spec advise_mr_attributes[] = {
	METHOD_HANDLE(UVERBS_ATTR_ADVISE_MR_PD_HANDLE, UVERBS_OBJECT_PD, ACCESS_READ),
	{ UVERBS_ATTR_ADVISE_MR_ADVICE, ATTRIBUTE_CONST_IN, .is_mandatory = true },
	{ UVERBS_ATTR_ADVISE_MR_FLAGS, ATTRIBUTE_FLAGS_IN, .is_mandatory = true,
	  .allowed_flags = IB_UVERBS_ADVISE_MR_FLAG_FLUSH },
	{ UVERBS_ATTR_ADVISE_MR_SGE_LIST, ATTRIBUTE_PTR_IN, .is_mandatory = true,
	  .size = SIZE_AT_LEAST(0) },
};

static int advise_mr(struct method_call *call)
{
	return run_alone(call, method_advise_mr);
}

static const struct attribute_spec reg_dmabuf_mr_attributes[] = {
	METHOD_HANDLE(UVERBS_ATTR_REG_DMABUF_MR_HANDLE, UVERBS_OBJECT_MR, ACCESS_NEW),
	METHOD_HANDLE(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, UVERBS_OBJECT_PD, ACCESS_READ),
	METHOD_INPUT(UVERBS_ATTR_REG_DMABUF_MR_OFFSET, uint64_t),
	METHOD_INPUT(UVERBS_ATTR_REG_DMABUF_MR_LENGTH, uint64_t),
	METHOD_INPUT(UVERBS_ATTR_REG_DMABUF_MR_IOVA, uint64_t),
	METHOD_INPUT(UVERBS_ATTR_REG_DMABUF_MR_FD, int32_t),
	{ UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, ATTRIBUTE_FLAGS_IN, .allowed_flags = UINT32_MAX },
	METHOD_OUTPUT(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, uint32_t),
	METHOD_OUTPUT(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, uint32_t),
};

/* Libraries try it on every adapter, and with no descriptor only ask whether it exists. */
static int reg_dmabuf_mr(struct method_call *call)
{
	int32_t fd;

	memcpy(&fd, method_attribute(call, UVERBS_ATTR_REG_DMABUF_MR_FD)->in, sizeof(fd));
	if (fd >= 0 && diag_options.check)
		diag_warn(RULE_UNSUPPORTED,
			  "ibv_reg_dmabuf_mr() failed, as no model has dma-buf regions; use "
			  "ibv_reg_mr()");
	return -EOPNOTSUPP;
}

static const struct attribute_spec gid_entry_attributes[] = {
	{ UVERBS_ATTR_QUERY_GID_ENTRY_PORT, ATTRIBUTE_CONST_IN, .is_mandatory = true },
	{ UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, ATTRIBUTE_CONST_IN, .is_mandatory = true },
	{ UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, ATTRIBUTE_FLAGS_IN, .is_mandatory = true },
	{ UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, ATTRIBUTE_PTR_OUT, .is_mandatory = true,
	  .size = SIZE_AT_LEAST(sizeof(struct ib_uverbs_gid_entry)) },
};

static const struct attribute_spec gid_table_attributes[] = {
	{ UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, ATTRIBUTE_CONST_IN, .is_mandatory = true },
	{ UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, ATTRIBUTE_FLAGS_IN, .allowed_flags = 0 },
	{ UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, ATTRIBUTE_PTR_OUT, .is_mandatory = true,
	  .size = SIZE_AT_LEAST(0) },
	METHOD_OUTPUT(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, uint64_t),
};

static const struct method methods[] = {
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, "a verb", invoke_write,
	  METHOD_ATTRIBUTES(invoke_write_attributes), .has_driver_data = true },
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT, "ibv_open_device", get_context,
	  METHOD_ATTRIBUTES(get_context_attributes), .has_driver_data = true },
	{ UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC, "ibv_open_device",
	  take_async_fd, METHOD_ATTRIBUTES(async_event_attributes) },
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, "ibv_query_gid_ex",
	  method_query_gid_entry, METHOD_ATTRIBUTES(gid_entry_attributes) },
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, "ibv_query_gid_table",
	  method_query_gid_table, METHOD_ATTRIBUTES(gid_table_attributes) },
	{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, "ibv_create_cq", create_cq,
	  METHOD_ATTRIBUTES(create_cq_attributes), .has_driver_data = true },
	{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, "ibv_destroy_cq", destroy_cq,
	  METHOD_ATTRIBUTES(destroy_cq_attributes) },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, "ibv_dereg_mr", destroy_mr,
	  METHOD_ATTRIBUTES(destroy_mr_attributes) },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG, "ibv_reg_dm_mr", reg_dm_mr,
	  METHOD_ATTRIBUTES(reg_dm_mr_attributes) },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, "ibv_reg_dmabuf_mr", reg_dmabuf_mr,
	  METHOD_ATTRIBUTES(reg_dmabuf_mr_attributes) },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR, "ibv_advise_mr", advise_mr,
	  METHOD_ATTRIBUTES(advise_mr_attributes) },
};

const struct method_table core_methods = { .methods = methods,
					   .method_count = ARRAY_SIZE(methods) };
