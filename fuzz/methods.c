// SPDX-License-Identifier: MIT
// Builds and spoils the attributes of RDMA_VERBS_IOCTL.
#include "fuzz/methods.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include "fuzz/session.h"
#include "kernel-abi/cxgb3.h"

struct ib_uverbs_attr input_attribute(uint16_t id, const void *bytes, size_t size)
{
	struct ib_uverbs_attr attribute = { .attr_id = id, .len = size, .data = (uintptr_t)bytes };

	if (size <= sizeof(attribute.data)) {
		attribute.data = 0;
		memcpy(&attribute.data, bytes, size);
	}
	return attribute;
}

bool call_ioctl(struct input *in, uint16_t object, uint16_t method,
		struct ib_uverbs_attr *attributes, size_t size)
{
	static const uint32_t drivers[MODELS] = { RDMA_DRIVER_MLX4,  RDMA_DRIVER_MLX4,
						  RDMA_DRIVER_MTHCA, RDMA_DRIVER_MTHCA,
						  CXGB3_DRIVER_ID,   RDMA_DRIVER_MLX5,
						  RDMA_DRIVER_MLX5 };
	struct ib_uverbs_ioctl_hdr header = { .object_id = object, .method_id = method };
	uint64_t call[64] = { 0 };
	int error;

	header.driver_id = drivers[session.adapter->model];
	header.length = sizeof(header) + size;
	header.num_attrs = size / sizeof(*attributes);
	if (take_rarely(in))
		take_edits(in, &header, sizeof(header));
	memcpy(mempcpy(call, &header, sizeof(header)), attributes, size);
	error = ioctl(session.fd, RDMA_VERBS_IOCTL, call);
	CHECK(!error || errno != ERESTART);
	memcpy(attributes, (const uint8_t *)call + sizeof(header), size);
	return !error;
}

/* Spoils one in a way that cannot turn a value into an address, or make a buffer longer. */
static void spoil(struct input *in, struct ib_uverbs_attr *attributes, size_t count)
{
	struct ib_uverbs_attr *attribute = &attributes[take_below(in, count)];

	switch (take_below(in, 5)) {
	case 0:
		attribute->attr_id = 100;
		attribute->flags = take_byte(in);
		break;
	case 1:
		attribute->len = take_below(in, attribute->len + 1);
		break;
	case 2:
		attribute->attr_data.reserved = take_number(in);
		break;
	case 3:
		attribute->data |= UINT64_C(1) << 63;
		break;
	default:
		*attribute = attributes[take_below(in, count)];
	}
}

bool call_method(struct input *in, uint16_t object, uint16_t method,
		 struct ib_uverbs_attr *attributes, size_t count)
{
	while (take_rarely(in))
		spoil(in, attributes, count);
	return call_ioctl(in, object, method, attributes, count * sizeof(*attributes));
}

static struct ib_uverbs_attr number_attribute(uint16_t id, uint16_t size, uint64_t number)
{
	return (struct ib_uverbs_attr){ .attr_id = id, .len = size, .data = number };
}

static struct ib_uverbs_attr output_attribute(uint16_t id, uint16_t size)
{
	return number_attribute(id, size, (uintptr_t)session.response);
}

/* The first attribute is the new handle. */
static void make_by_method(struct input *in, enum object made, uint16_t object, uint16_t method,
			   struct ib_uverbs_attr *attributes, size_t count)
{
	if (call_method(in, object, method, attributes, count))
		session.handles[made] = attributes[0].data;
}

static void allocate_dm(struct input *in)
{
	const uint32_t length = take_number(in), alignment = take_byte(in);
	struct ib_uverbs_attr attributes[] = {
		{ .attr_id = UVERBS_ATTR_ALLOC_DM_HANDLE },
		number_attribute(UVERBS_ATTR_ALLOC_DM_LENGTH, 8, length),
		input_attribute(UVERBS_ATTR_ALLOC_DM_ALIGNMENT, &alignment, 4),
		number_attribute(MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE, 8, take_rarely(in)),
		output_attribute(MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, 8),
		output_attribute(MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX, 2),
	};

	make_by_method(in, DM, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, attributes,
		       COUNT_OF(attributes));
}

static void register_dm(struct input *in)
{
	const uint32_t offset = take_number(in), length = take_number(in), access = take_byte(in);
	struct ib_uverbs_attr attributes[] = {
		{ .attr_id = UVERBS_ATTR_REG_DM_MR_HANDLE },
		number_attribute(UVERBS_ATTR_REG_DM_MR_OFFSET, 8, offset),
		number_attribute(UVERBS_ATTR_REG_DM_MR_LENGTH, 8, length),
		number_attribute(UVERBS_ATTR_REG_DM_MR_PD_HANDLE, 0, session.handles[PD]),
		number_attribute(UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, 8, access),
		number_attribute(UVERBS_ATTR_REG_DM_MR_DM_HANDLE, 0, session.handles[DM]),
		output_attribute(UVERBS_ATTR_REG_DM_MR_RESP_LKEY, 4),
		output_attribute(UVERBS_ATTR_REG_DM_MR_RESP_RKEY, 4),
	};

	make_by_method(in, MR, UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG, attributes,
		       COUNT_OF(attributes));
}

static void allocate_uar(struct input *in)
{
	struct ib_uverbs_attr attributes[] = {
		{ .attr_id = MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE },
		number_attribute(MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE, 8, take_below(in, 3)),
		output_attribute(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, 8),
		output_attribute(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, 4),
		output_attribute(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, 4),
	};

	make_by_method(in, UAR, MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, attributes,
		       COUNT_OF(attributes));
}

static void free_dm(struct input *in)
{
	struct ib_uverbs_attr handle =
		number_attribute(UVERBS_ATTR_FREE_DM_HANDLE, 0, session.handles[DM]);

	call_method(in, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE, &handle, 1);
}

static void free_uar(struct input *in)
{
	struct ib_uverbs_attr handle =
		number_attribute(MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE, 0, session.handles[UAR]);

	call_method(in, MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, &handle, 1);
}

void call_mlx5_method(struct input *in)
{
	static void (*const calls[])(struct input *) = { allocate_dm, register_dm, free_dm,
							 allocate_uar, free_uar };

	calls[take_below(in, COUNT_OF(calls))](in);
}
