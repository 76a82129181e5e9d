// SPDX-License-Identifier: MIT
/* What mlx5dv tells of the adapter, what the adapter lacks, and its UARs and address handles. */
#include <sys/wait.h>
#include <unistd.h>

#include "api/softhca.h"
#include "tests/mlx5/bare.h"

static void devx_is_refused_silently(struct end *e)
{
	struct mlx5dv_context_attr attr = { .flags = MLX5DV_CONTEXT_FLAGS_DEVX };

	assert_true(mlx5dv_is_supported(e->context->device));
	REFUSED(mlx5dv_open_device(e->context->device, &attr), EOPNOTSUPP);
	attr.flags = 0;
	OK(ibv_close_device(MUST(mlx5dv_open_device(e->context->device, &attr))));
}

static void port_query(struct end *e)
{
	struct mlx5dv_port port = { .flags = UINT64_MAX };

	assert_int_equal(e->device.phys_port_cnt, 1);
	OK(mlx5dv_query_port(e->context, 1, &port));
	assert_int_equal(port.flags, 0);
	assert_int_equal(mlx5dv_query_port(e->context, 2, &port), EINVAL);
	expect_finding("bad-command", "no port 2");
}

static void what_is_lacking_is_not_advertised(struct end *e)
{
	struct ibv_cq *cq = end_cq(e, 4, NULL);
	struct ibv_wq_init_attr wq = {
		.wq_type = IBV_WQT_RQ, .max_wr = 4, .max_sge = 1, .pd = e->pd, .cq = cq
	};
	struct ibv_device_attr_ex attr;

	OK(ibv_query_device_ex(e->context, NULL, &attr));
	assert_int_equal(attr.tm_caps.max_num_tags, 0);
	assert_int_equal(attr.rss_caps.supported_qpts, 0);
	assert_int_equal(attr.max_wq_type_rq, 0);
	assert_int_equal(attr.tso_caps.max_tso, 0);
	assert_int_equal(attr.raw_packet_caps, 0);
	REFUSED(ibv_create_wq(e->context, &wq), EOPNOTSUPP);
	expect_finding("unsupported", NULL);
}

static int free_uar(void *uar)
{
	mlx5dv_devx_free_uar(uar);
	return 0;
}

/* Two of these share a page, so the provider maps several long after opening. */
static void each_uar_is_trapped(struct end *e)
{
	const void *pages[6];

	for (size_t i = 0; i < COUNT_OF(pages); i++) {
		struct mlx5dv_devx_uar *uar =
			MUST(mlx5dv_devx_alloc_uar(e->context, MLX5DV_UAR_ALLOC_TYPE_BF));

		end_defer(e, free_uar, uar);
		struct bare bare = bare_take(LINK_OPEN(e));
		const struct wqe wqe = wqe_begin(&bare, MLX5_OPCODE_NOP);

		bare.qp.bf.reg = uar->reg_addr;
		bare_post(&bare, &wqe);
		bare_poll(&bare.sends, MLX5_CQE_REQ);
		pages[i] = uar->base_addr;
	}
	assert_ptr_not_equal(pages[0], pages[2]);
	assert_ptr_not_equal(pages[2], pages[4]);
}

/* The provider gives its UAR back on closing, so the child must have that too. */
static void child_uses_and_closes_the_context(struct end *e)
{
	struct ibv_context *context = MUST(ibv_open_device(e->context->device));
	const pid_t child = fork();
	int status;

	if (!child) {
		struct ibv_cq *cq = ibv_create_cq(context, 4, NULL, NULL, 0);

		_exit(!cq || ibv_req_notify_cq(cq, 0) || ibv_destroy_cq(cq) ||
		      ibv_close_device(context));
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	OK(ibv_close_device(context));
}

static void address_handle_outlives_the_adapter(struct end *e)
{
	struct ibv_ah_attr path = link_path(LINK_CREATE(e));
	struct ibv_ah *ah = MUST(ibv_create_ah(e->pd, &path));

	allow_finding("fault");
	allow_leftovers(e);
	assert_true(softhca_fault_inject("device-fatal") > 0);
	expect_async(e, IBV_EVENT_DEVICE_FATAL, NULL);
	OK(ibv_destroy_ah(ah));
}

/* On RoCE the kernel has a part in them, as it resolves the MAC. */
static void address_handle_holds_its_pd(struct end *e)
{
	struct ibv_ah_attr path = link_path(LINK_CREATE(e));
	struct ibv_pd *pd = MUST(ibv_alloc_pd(e->context));
	struct ibv_ah *ah = MUST(ibv_create_ah(pd, &path));
	struct mlx5dv_ah own = { 0 };

	OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .ah = { ah, &own } }, MLX5DV_OBJ_AH));
	assert_memory_not_equal(own.av->rmac, (const uint8_t[6]){ 0 }, sizeof(own.av->rmac));
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	expect_finding("in-use", "address handle");
	OK(ibv_destroy_ah(ah));
	OK(ibv_dealloc_pd(pd));
}

static const struct scenario scenarios[] = {
	SOLO(devx_is_refused_silently),
	SOLO(port_query),
	SOLO(what_is_lacking_is_not_advertised),
	SOLO(each_uar_is_trapped),
	SOLO(child_uses_and_closes_the_context),
	SOLO(address_handle_outlives_the_adapter, .type = IBV_QPT_UD),
	SOLO(address_handle_holds_its_pd, .type = IBV_QPT_UD, .needs = TRAIT_ROCE),
};

HARNESS_MAIN(scenarios)
