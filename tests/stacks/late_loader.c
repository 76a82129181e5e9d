// SPDX-License-Identifier: MIT
/* A program that is not linked to libibverbs, and loads it with dlopen(), twice over. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                           \
	({                                                           \
		__auto_type value_ = (condition);                    \
		if (!value_) {                                       \
			fprintf(stderr, "failed: %s\n", #condition); \
			exit(EXIT_FAILURE);                          \
		}                                                    \
		value_;                                              \
	})

/* By version, as NCCL does. */
#define VERB(name) ((__typeof__(name) *)find(#name))

static void *library;

static void *find(const char *name)
{
	return REQUIRE(dlvsym(library, name, "IBVERBS_1.1"));
}

static void connect_to_itself(struct ibv_qp *qp)
{
	struct ibv_port_attr port = { 0 };

	REQUIRE(!VERB(ibv_query_port)(qp->context, 1, (struct _compat_ibv_port_attr *)&port));
	struct ibv_qp_attr attr = { .port_num = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = qp->qp_num,
				    .ah_attr = { .dlid = port.lid, .port_num = 1 } };
	const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		REQUIRE(!VERB(ibv_modify_qp)(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]));
}

static void copy_through(struct ibv_context *context)
{
	char text[2][32] = { "through the adapter" };
	struct ibv_pd *pd = REQUIRE(VERB(ibv_alloc_pd)(context));
	struct ibv_mr *mr = REQUIRE(VERB(ibv_reg_mr)(
		pd, text, sizeof(text), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
	struct ibv_cq *cq = REQUIRE(VERB(ibv_create_cq)(context, 4, NULL, NULL, 0));
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UC
	};
	struct ibv_qp *qp = REQUIRE(VERB(ibv_create_qp)(pd, &init));
	struct ibv_sge sge = { (uintptr_t)text[0], sizeof(text[0]), mr->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_RDMA_WRITE,
					.send_flags = IBV_SEND_SIGNALED,
					.wr.rdma = { (uintptr_t)text[1], mr->rkey } };
	struct ibv_wc wc;

	connect_to_itself(qp);
	REQUIRE(!ibv_post_send(qp, &wr, &bad));
	while (!ibv_poll_cq(cq, 1, &wc))
		;
	REQUIRE(wc.status == IBV_WC_SUCCESS);
	REQUIRE(!VERB(ibv_destroy_qp)(qp) && !VERB(ibv_destroy_cq)(cq));
	REQUIRE(!VERB(ibv_dereg_mr)(mr) && !VERB(ibv_dealloc_pd)(pd));
	REQUIRE(!strcmp(text[0], text[1]));
}

int main(void)
{
	REQUIRE(!dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD));
	for (int round = 0; round < 2; round++) {
		library = REQUIRE(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL));
		struct ibv_device **devices = REQUIRE(VERB(ibv_get_device_list)(NULL));
		struct ibv_device *device = REQUIRE(devices[0]);
		struct ibv_context *context = REQUIRE(VERB(ibv_open_device)(device));

		VERB(ibv_free_device_list)(devices);
		copy_through(context);
		REQUIRE(!VERB(ibv_close_device)(context));
		REQUIRE(!dlclose(library));
	}
	return 0;
}
