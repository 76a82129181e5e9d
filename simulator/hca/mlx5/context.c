// SPDX-License-Identifier: MIT
/* What the ConnectX-5's kernel driver tells a provider about the adapter. */
#include <errno.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "simulator/hca/mlx5/mlx5.h"

enum {
	CQE_VERSION = 1, /* CQEs carry the user index */
	MOST_COMPRESSED_CQES = 64,
};

#define TIMESTAMP_MASK (UINT64_MAX >> 1)

/* With these constants the provider turns a timestamp into the time of day. */
static int write_clock_info(struct hca_context *context)
{
	struct descriptor *file = &context->device.pool.descriptor;
	struct mlx5_ib_clock_info info = { .mult = 1,
					   .mask = TIMESTAMP_MASK,
					   .overflow_period = TIMESTAMP_MASK / 2 };
	const int fd = descriptor_get(file);
	struct timespec now;
	int error;

	if (fd < 0)
		return fd;
	clock_gettime(CLOCK_REALTIME, &now);
	info.cycles = clock_now();
	info.nsec = now.tv_sec * SECOND + now.tv_nsec;
	error = pwrite(fd, &info, sizeof(info), (off_t)MLX5_PAGE_CLOCK_INFO * getpagesize()) < 0
			? errno
			: 0;
	descriptor_put(file);
	if (!error)
		return 0;
	return diag_refuse(error, RULE_SETUP, "cannot write the clock page of %s: %s; free memory",
			   context->device.adapter->name, strerror(error));
}

int mlx5_open(struct hca_context *context, const struct driver_data *data)
{
	/* With no BlueFlame registers of either size, the provider asks for its UARs one by one. */
	const struct mlx5_ib_alloc_ucontext_resp response = {
		.qp_tab_size = MLX5_QP_TABLE,
		.cache_line_size = CACHE_LINE,
		.max_sq_desc_sz = MLX5_MAX_SEND_BYTES,
		.max_rq_desc_sz = MLX5_MAX_RECEIVE_BYTES,
		.max_send_wqebb = MLX5_MAX_SLOTS,
		.max_recv_wr = MLX5_MAX_SLOTS,
		.max_srq_recv_wr = MLX5_MAX_SLOTS,
		.num_ports = context->device.adapter->spec.ports,
		.response_length = MIN(data->out_length, sizeof(response)),
		.cqe_version = CQE_VERSION,
		.cmds_supp_uhw =
			MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
		.eth_min_inline = MLX5_USER_INLINE_MODE_NONE,
		.clock_info_versions = 1 << MLX5_IB_CLOCK_INFO_V1,
		.log_uar_size = __builtin_ctz(getpagesize()),
		.num_uars_per_page = 1,
	};
	struct mlx5_ib_alloc_ucontext_req_v2 request;
	const int error = driver_data_read_growing(
		data, &request, sizeof(request),
		offsetof(struct mlx5_ib_alloc_ucontext_req_v2, max_cqe_version));

	if (error)
		return error;
	/* Every open asks for DEVX first, and then does without. */
	if (request.flags & MLX5_IB_ALLOC_UCTX_DEVX)
		return -EOPNOTSUPP;
	if (request.max_cqe_version < CQE_VERSION || !(request.lib_caps & MLX5_LIB_CAP_DYN_UAR))
		return diag_refuse(
			EOPNOTSUPP, RULE_UNSUPPORTED,
			"%s needs a provider with dynamic UARs; use libmlx5 of rdma-core "
			"29 or later",
			context->device.adapter->name);
	driver_data_write_growing(data, &response, sizeof(response));
	return write_clock_info(context);
}

/* Whether to compress a CQE is the adapter's choice, and this one never does. */
void mlx5_query_device(struct ib_uverbs_ex_query_device_resp *core, const struct driver_data *data)
{
	const struct mlx5_ib_query_device_resp response = {
		.response_length = MIN(data->out_length, sizeof(response)),
		.cqe_comp_caps = { .max_num = MOST_COMPRESSED_CQES,
				   .supported_format = MLX5_IB_CQE_RES_FORMAT_HASH |
						       MLX5_IB_CQE_RES_FORMAT_CSUM |
						       MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX },
		.flags = MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_COMP |
			 MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_PAD |
			 MLX5_IB_QUERY_DEV_RESP_FLAGS_SCAT2CQE_DCT,
	};

	core->timestamp_mask = TIMESTAMP_MASK;
	driver_data_write_growing(data, &response, sizeof(response));
}
