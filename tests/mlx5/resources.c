// SPDX-License-Identifier: MIT
/* iproute2's rdma lists the objects that only a ConnectX-5 has as it does on Linux. */
#include <infiniband/mlx5dv.h>
#include <stdio.h>

#include "tests/support/harness.h"

static bool prints(const char *command, const char *wanted)
{
	FILE *output = MUST(popen(command, "r"));
	char text[4096] = "";

	assert_true(fread(text, 1, sizeof(text) - 1, output) > 0);
	OK(pclose(output));
	return strstr(text, wanted);
}

static void dc_is_the_drivers_type(struct end *e)
{
	struct ibv_cq *cq = end_cq(e, 4, NULL);
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_DRIVER,
					    .comp_mask = IBV_QP_INIT_ATTR_PD,
					    .pd = e->pd,
					    .send_cq = cq,
					    .recv_cq = cq };
	struct mlx5dv_qp_init_attr dv = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
					  .dc_init_attr.dc_type = e->scenario->arg };
	struct ibv_qp *qp;

	if (e->scenario->arg == MLX5DV_DCTYPE_DCT)
		init.srq = end_srq(e, 4, 1);
	else
		init.cap.max_send_wr = 4;
	qp = MUST(mlx5dv_create_qp(e->context, &init, &dv));
	assert_true(prints("rdma resource show qp", " type DRIVER "));
	OK(ibv_destroy_qp(qp));
}

static void a_region_of_device_memory_is_listed(struct end *e)
{
	struct ibv_dm *dm =
		MUST(ibv_alloc_dm(e->context, &(struct ibv_alloc_dm_attr){ .length = 2048 }));
	struct ibv_mr *mr = MUST(ibv_reg_dm_mr(e->pd, dm, 0, 1234, IBV_ACCESS_ZERO_BASED));

	assert_true(prints("rdma resource show mr", " mrlen 1234 "));
	OK(ibv_dereg_mr(mr));
	assert_false(prints("rdma resource show mr", " mrlen 1234 "));
	OK(ibv_free_dm(dm));
}

static const struct scenario scenarios[] = {
	SOLO(dc_is_the_drivers_type, .arg = MLX5DV_DCTYPE_DCI),
	SOLO(dc_is_the_drivers_type, .arg = MLX5DV_DCTYPE_DCT),
	SOLO(a_region_of_device_memory_is_listed),
};

HARNESS_MAIN(scenarios)
