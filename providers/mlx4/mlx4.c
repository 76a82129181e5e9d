// SPDX-License-Identifier: MIT
// The ConnectX provider's registration, its context and its address handles.
#include "providers/mlx4/mlx4.h"

#include <rdma/ib_user_ioctl_verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernel-abi/modalias.h"
#include "providers/common/flow.h"
#include "providers/common/lifetime.h"
#include "providers/common/region.h"

enum {
	NO_VLAN = 0xffff
};

/* The clock and BlueFlame are optional, so a page that cannot be mapped is simply not used. */
static void map_clock(struct mlx4_context *context)
{
	struct ibv_context *ibv = &context->common.library.ibv;
	struct mlx4_uverbs_ex_query_device_resp response = { 0 };
	struct ibv_device_attr_ex attr;
	size_t page_size = getpagesize();
	const uint8_t *page;

	if (context_query_device(ibv, &attr, PAYLOAD_OUT(response)) ||
	    !(response.comp_mask & MLX4_IB_QUERY_DEV_RESP_MASK_CORE_CLOCK_OFFSET))
		return;
	page = mmap(NULL, page_size, PROT_READ, MAP_SHARED, ibv->cmd_fd,
		    MLX4_PAGE_CLOCK * page_size);
	if (page == MAP_FAILED)
		return;
	context->clock_page = page;
	context->clock =
		(const struct mlx4_clock *)(page + response.hca_core_clock_offset % page_size);
}

static int open_context(struct ibv_context *ibv, int variant)
{
	struct mlx4_context *context = to_mlx4_context(ibv);
	struct mlx4_ib_alloc_ucontext_resp response;
	int err = context_start(&context->common, PAYLOAD_OUT(response));

	(void)variant;
	if (err)
		return err;
	context->cqe_stride =
		response.dev_caps & MLX4_USER_DEV_CAP_LARGE_CQE ? response.cqe_size : MLX_CQE_SIZE;
	if (context->cqe_stride != MLX_CQE_SIZE && context->cqe_stride != 2 * MLX_CQE_SIZE)
		return -EPROTO;

	err = number_table_init(&context->common.qps, response.qp_tab_size);
	if (!err)
		err = number_table_init(&context->xrc_srqs, response.qp_tab_size);
	if (!err)
		err = context_map_registers(ibv, MLX4_PAGE_UAR, &context->uar);
	if (err)
		return err;

	if (response.bf_reg_size && !context_map_registers(ibv, MLX4_PAGE_BLUEFLAME * getpagesize(),
							   &context->blueflame.page))
		context->blueflame.half_size = response.bf_reg_size / 2;
	map_clock(context);
	return 0;
}

static void free_context(struct ibv_context *ibv)
{
	struct mlx4_context *context = to_mlx4_context(ibv);

	context_unmap_registers(&context->uar);
	context_unmap_registers(&context->blueflame.page);
	if (context->clock_page)
		munmap((void *)context->clock_page, getpagesize());
	context_stop(&context->common);
	record_pool_free(&context->records);
	number_table_free(&context->xrc_srqs);
	free(context);
}

static int query_rt_values(struct ibv_context *ibv, struct ibv_values_ex *values)
{
	const struct mlx4_clock *clock = to_mlx4_context(ibv)->clock;
	__be32 high, low;

	if (values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK)
		return -refuse_query_mask("ibv_query_rt_values_ex",
					  values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK);
	if (!values->comp_mask)
		return 0;
	if (!clock)
		return -refuse_verb(ibv, "ibv_query_rt_values_ex", "clock", false);

	do {
		high = dma_observe32(&clock->high);
		low = dma_observe32(&clock->low);
	} while (dma_observe32(&clock->high) != high);
	/* By convention the raw clock is a count of cycles, all of it in tv_nsec. */
	values->raw_clock =
		(struct timespec){ .tv_nsec = (uint64_t)be32toh(high) << 32 | be32toh(low) };
	return 0;
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, const struct ibv_ah_attr *attr)
{
	struct mlx4_datagram_segment segment = { 0 };
	int err = mlx_write_address_vector(&segment.av, pd, attr);
	struct mlx4_ah *ah;

	if (err)
		return fail_with(err);
	if (attr->static_rate)
		segment.av.rate = attr->static_rate + MLX4_AV_RATE_OFFSET;
	if (to_context(pd->context)->ports[attr->port_num - 1].link_layer ==
	    IBV_LINK_LAYER_ETHERNET) {
		segment.av.sl_class_flow &= htobe32((1U << MLX_AV_SL_SHIFT) - 1);
		segment.av.sl_class_flow |=
			htobe32((uint32_t)attr->sl << MLX4_AV_ETHERNET_SL_SHIFT);
		segment.vlan = htobe16(NO_VLAN);
		err = library_resolve_path(pd->context, attr, segment.mac);
		if (err)
			return fail_with(err);
	}

	ah = calloc(1, sizeof(*ah));
	if (!ah)
		return NULL;
	ah->segment = segment;
	return &ah->ibv;
}

static int destroy_ah(struct ibv_ah *ah)
{
	object_free(container_of(ah, struct mlx4_ah, ibv));
	return 0;
}

static const struct provider_ops ops = {
	.alloc_mw = provider_alloc_mw,
	.alloc_parent_domain = provider_alloc_parent_domain,
	.alloc_pd = provider_alloc_pd,
	.alloc_td = provider_alloc_td,
	.attach_mcast = provider_attach_mcast,
	.bind_mw = mlx4_bind_mw,
	.close_xrcd = provider_close_xrcd,
	.cq_event = mlx_cq_event,
	.create_ah = create_ah,
	.create_cq = mlx4_create_cq,
	.create_cq_ex = mlx4_create_cq_ex,
	.create_flow = provider_create_flow,
	.create_qp = mlx4_create_qp,
	.create_qp_ex = mlx4_create_qp_ex,
	.create_srq = mlx4_create_srq,
	.create_srq_ex = mlx4_create_srq_ex,
	.dealloc_mw = provider_dealloc_mw,
	.dealloc_pd = provider_dealloc_pd,
	.dealloc_td = provider_dealloc_td,
	.dereg_mr = provider_dereg_mr,
	.destroy_ah = destroy_ah,
	.destroy_cq = mlx4_destroy_cq,
	.destroy_flow = provider_destroy_flow,
	.destroy_qp = mlx4_destroy_qp,
	.destroy_srq = mlx4_destroy_srq,
	.detach_mcast = provider_detach_mcast,
	.free_context = free_context,
	.get_srq_num = mlx4_get_srq_num,
	.modify_qp = mlx4_modify_qp,
	.modify_srq = provider_modify_srq,
	.open_qp = mlx4_open_qp,
	.open_xrcd = provider_open_xrcd,
	.poll_cq = mlx4_poll_cq,
	.post_recv = mlx4_post_recv,
	.post_send = mlx4_post_send,
	.post_srq_recv = mlx4_post_srq_recv,
	.query_device_ex = provider_query_device,
	.query_port = provider_query_port,
	.query_qp = provider_query_qp,
	.query_rt_values = query_rt_values,
	.query_srq = provider_query_srq,
	.reg_mr = provider_reg_mr,
	.req_notify_cq = mlx4_arm_cq,
	.rereg_mr = provider_rereg_mr,
	.resize_cq = mlx4_resize_cq,
};

static const struct provider_match matches[] = {
	{ .modalias = SOFTHCA_MODALIAS_MLX4 },
	{ .modalias = "pci:v000015B3d000063[456][04A8]sv*", .real = true }, /* ConnectX */
	{ .modalias = "pci:v000015B3d000067[3-6]?sv*", .real = true },	    /* ConnectX-2 */
	{ .modalias = "pci:v000015B3d0000100[2-7]sv*", .real = true },	    /* ConnectX-3 */
	{ 0 },
};

static const struct provider provider = {
	.name = "softhca_mlx4",
	.kernel_abi = MLX4_IB_UVERBS_ABI_VERSION,
	.driver_id = RDMA_DRIVER_MLX4,
	.real_by_driver_id = true,
	.matches = matches,
	.ops = &ops,
	.context_size = sizeof(struct mlx4_context),
	.open = open_context,
};

__attribute__((constructor)) static void register_provider(void)
{
	library_register(&provider);
}
