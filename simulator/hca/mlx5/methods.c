// SPDX-License-Identifier: MIT
/* The ConnectX-5's own ioctl methods: UARs, device memory, and the port query of mlx5dv. */
#include <errno.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <unistd.h>

#include "simulator/hca/mlx5/mlx5.h"
#include "simulator/memory/backing/device.h"

static const struct attribute_spec alloc_uar_attributes[] = {
	METHOD_HANDLE(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, MLX5_IB_OBJECT_UAR, ACCESS_NEW),
	{ MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE, ATTRIBUTE_CONST_IN, .is_mandatory = true },
	METHOD_OUTPUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, uint64_t),
	METHOD_OUTPUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, uint32_t),
	METHOD_OUTPUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, uint32_t),
};

/* libmlx5 keeps every UAR until it closes the device, so no page is given out twice. */
static int alloc_uar(struct method_call *call)
{
	struct hca_context *context = call->context;
	const uint32_t id = context->pages_issued, length = getpagesize();
	const uint64_t offset = (uint64_t)(MLX5_PAGE_FIRST_UAR + id) * length;
	int error;

	if (method_value(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE) > MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC)
		return diag_refuse(EOPNOTSUPP, RULE_UNSUPPORTED,
				   "%s has no UARs of that type; use MLX5DV_UAR_ALLOC_TYPE_NC",
				   context->device.adapter->name);
	if (id == MLX5_MAX_UARS)
		return diag_refuse(ENOMEM, RULE_LIMIT,
				   "a context of %s has room for %d UARs; use fewer thread domains",
				   context->device.adapter->name, MLX5_MAX_UARS);
	error = method_output(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, &offset, sizeof(offset))
			?: method_output(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, &length,
					 sizeof(length))
			?: method_output(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, &id, sizeof(id));
	if (error)
		return error;
	/* The first is the page that the provider maps on opening. */
	if (context->pages_issued++)
		hca_expect_page(context);
	return 0;
}

static const struct attribute_spec destroy_uar_attributes[] = {
	METHOD_HANDLE(MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE, MLX5_IB_OBJECT_UAR, ACCESS_DESTROY),
};

static const struct attribute_spec query_port_attributes[] = {
	METHOD_INPUT(MLX5_IB_ATTR_QUERY_PORT_PORT_NUM, uint32_t),
	{ MLX5_IB_ATTR_QUERY_PORT, ATTRIBUTE_PTR_OUT, .is_mandatory = true,
	  .size = SIZE_AT_LEAST(sizeof(struct mlx5_ib_uapi_query_port)) },
};

/* All that it can tell is of ports in switchdev mode, so no field is valid. */
static int query_port(struct method_call *call)
{
	const struct fabric_adapter *adapter = call->context->device.adapter;
	const uint32_t port = method_value(call, MLX5_IB_ATTR_QUERY_PORT_PORT_NUM);
	const struct mlx5_ib_uapi_query_port answer = { 0 };

	if (port < 1 || port > adapter->spec.ports)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "%s has no port %u; count from 1 to phys_port_cnt",
				   adapter->name, port);
	return method_output(call, MLX5_IB_ATTR_QUERY_PORT, &answer, sizeof(answer));
}

static const struct attribute_spec alloc_dm_attributes[] = {
	METHOD_HANDLE(UVERBS_ATTR_ALLOC_DM_HANDLE, UVERBS_OBJECT_DM, ACCESS_NEW),
	METHOD_INPUT(UVERBS_ATTR_ALLOC_DM_LENGTH, uint64_t),
	METHOD_INPUT(UVERBS_ATTR_ALLOC_DM_ALIGNMENT, uint32_t),
	{ MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE, ATTRIBUTE_CONST_IN, .is_mandatory = false },
	METHOD_OUTPUT(MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, uint64_t),
	{ MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX, ATTRIBUTE_PTR_OUT, .size = SIZE_OF(uint16_t) },
};

static const struct attribute_spec free_dm_attributes[] = {
	METHOD_HANDLE(UVERBS_ATTR_FREE_DM_HANDLE, UVERBS_OBJECT_DM, ACCESS_DESTROY),
};

static const struct method methods[] = {
	{ UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, "ibv_alloc_dm", mlx5_alloc_dm,
	  METHOD_ATTRIBUTES(alloc_dm_attributes) },
	{ UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE, "ibv_free_dm", NULL,
	  METHOD_ATTRIBUTES(free_dm_attributes) },
	{ MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, "mlx5dv_devx_alloc_uar", alloc_uar,
	  METHOD_ATTRIBUTES(alloc_uar_attributes) },
	{ MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, "mlx5dv_devx_free_uar", NULL,
	  METHOD_ATTRIBUTES(destroy_uar_attributes) },
	{ UVERBS_OBJECT_DEVICE, MLX5_IB_METHOD_QUERY_PORT, "mlx5dv_query_port", query_port,
	  METHOD_ATTRIBUTES(query_port_attributes) },
};

static const struct object_class classes[] = {
	{ UVERBS_OBJECT_DM, "device memory", "ibv_free_dm", sizeof(struct device_memory),
	  mlx5_end_dm },
	{ .id = MLX5_IB_OBJECT_UAR, .name = "UAR" },
};

const struct method_table mlx5_methods = { methods, ARRAY_SIZE(methods), classes,
					   ARRAY_SIZE(classes) };
