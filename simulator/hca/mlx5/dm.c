// SPDX-License-Identifier: MIT
/*
 * The ConnectX-5's device memory. The provider maps an allocation by a page index, and each has a
 * run of indexes that would hold all of the memory.
 */
#include <errno.h>
#include <inttypes.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <sys/param.h>
#include <unistd.h>

#include "simulator/hca/mlx5/mlx5.h"
#include "simulator/memory/backing/device.h"

enum {
	GRANULE = 64,
	SMALLEST_PAGE_SHIFT = 12,
	INDEXES_EACH = MLX5_DEVICE_MEMORY >> SMALLEST_PAGE_SHIFT,
	RUNS = (UINT16_MAX + 1) / INDEXES_EACH,
	HIGH_INDEX_SHIFT = 16, /* where an index's high byte goes in the number of a page */
};
static_assert(MLX5_PAGES_PER_COMMAND % INDEXES_EACH == 0, "a run is in one piece in the file");
static_assert(MLX5_DEVICE_MEMORY / GRANULE <= RUNS, "there are enough");

static uint64_t bytes_taken[HOST_MAX_ADAPTERS];
static uint16_t next_index; /* the runs take turns, so that the first to be tried is mostly free */

static uint64_t offset_of(uint16_t index)
{
	return ((uint64_t)(index / MLX5_PAGES_PER_COMMAND) << HIGH_INDEX_SHIFT |
		(MLX5_IB_MMAP_DEVICE_MEM * MLX5_PAGES_PER_COMMAND +
		 index % MLX5_PAGES_PER_COMMAND)) *
	       getpagesize();
}

static int check_request(struct method_call *call, uint64_t length)
{
	const struct fabric_adapter *adapter = call->context->device.adapter;
	const uint32_t alignment = method_value(call, UVERBS_ATTR_ALLOC_DM_ALIGNMENT);

	if (method_value(call, MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE) != MLX5_IB_UAPI_DM_TYPE_MEMIC) {
		diag_warn(RULE_UNSUPPORTED,
			  "%s has no device memory for steering; use MLX5DV_DM_TYPE_MEMIC",
			  adapter->name);
		return -EOPNOTSUPP;
	}
	if (!length || length > MLX5_DEVICE_MEMORY)
		return diag_refuse(EINVAL, RULE_LIMIT,
				   "ibv_alloc_dm() asked %s for %" PRIu64
				   " bytes; it grants 1 to %d",
				   adapter->name, length, MLX5_DEVICE_MEMORY);
	if (alignment > SMALLEST_PAGE_SHIFT)
		return diag_refuse(EINVAL, RULE_LIMIT,
				   "ibv_alloc_dm() asked %s for a log_align_req of %u; it grants 0 "
				   "to %d",
				   adapter->name, alignment, SMALLEST_PAGE_SHIFT);
	return 0;
}

static int take(struct hca_context *context, struct device_memory *memory, uint64_t length,
		uint16_t *index)
{
	const struct fabric_adapter *adapter = context->device.adapter;
	uint64_t *taken = &bytes_taken[adapter->index];

	for (uint32_t tried = 0; *taken + length <= MLX5_DEVICE_MEMORY && tried < RUNS; tried++) {
		const int error = device_memory_take(memory, &context->device.pool.descriptor,
						     offset_of(next_index), length);

		*index = next_index;
		next_index += INDEXES_EACH;
		if (!error)
			*taken += roundup(length, GRANULE);
		if (error != -EBUSY)
			return error;
	}
	return diag_refuse(ENOMEM, RULE_LIMIT,
			   "ibv_alloc_dm() asked %s for %" PRIu64 " bytes, and %" PRIu64
			   " of its %d are taken; call ibv_free_dm() on some",
			   adapter->name, length, *taken, MLX5_DEVICE_MEMORY);
}

int mlx5_alloc_dm(struct method_call *call)
{
	struct device_memory *memory = method_attribute(call, UVERBS_ATTR_ALLOC_DM_HANDLE)->state;
	const uint64_t length = method_value(call, UVERBS_ATTR_ALLOC_DM_LENGTH), start = 0;
	uint16_t index;
	int error = check_request(call, length) ?: take(call->context, memory, length, &index);

	if (error)
		return error;
	error = method_output(call, MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX, &index, sizeof(index))
			?: method_output(call, MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, &start,
					 sizeof(start));
	if (error)
		mlx5_end_dm(call->context, memory);
	return error;
}

int mlx5_end_dm(struct hca_context *context, void *state)
{
	const struct device_memory *memory = state;

	bytes_taken[context->device.adapter->index] -= roundup(memory->length, GRANULE);
	device_memory_give(memory, &context->device.pool.descriptor);
	return 0;
}
