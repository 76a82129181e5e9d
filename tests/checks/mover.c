// SPDX-License-Identifier: MIT
/*
 * checks-mover write|read BYTES [killed]
 * Moves that many bytes through a QP that is connected to itself, and then exits or is killed.
 */
#include <infiniband/verbs.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum {
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ
};

static char buffer[2][65536];

static int connect_to_itself(struct ibv_qp *qp)
{
	struct ibv_port_attr port;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .qp_access_flags = ACCESS,
				    .port_num = 1,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = qp->qp_num,
				    .max_rd_atomic = 1,
				    .max_dest_rd_atomic = 1,
				    .timeout = 14,
				    .ah_attr.port_num = 1 };

	if (ibv_query_port(qp->context, 1, &port) ||
	    ibv_modify_qp(qp, &attr,
			  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS))
		return 1;
	attr.ah_attr.dlid = port.lid;
	attr.qp_state = IBV_QPS_RTR;
	if (ibv_modify_qp(qp, &attr,
			  IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER))
		return 1;
	attr.qp_state = IBV_QPS_RTS;
	return ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				     IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

int main(int argc, char **argv)
{
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 2, NULL, NULL, 0);
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof(buffer), ACCESS);
	struct ibv_qp *qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .send_cq = cq,
									  .recv_cq = cq,
									  .cap = { 1, 1, 1, 1, 0 },
									  .qp_type = IBV_QPT_RC });
	struct ibv_sge sge = { (uintptr_t)buffer[0], strtoul(argv[2], NULL, 10), mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = strcmp(argv[1], "read") ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)buffer[1], mr->rkey },
	};
	struct ibv_wc wc;

	if (connect_to_itself(qp) || ibv_post_send(qp, &wr, &bad))
		return 1;
	while (!ibv_poll_cq(cq, 1, &wc))
		continue;
	if (argc > 3)
		raise(SIGKILL);
	return wc.status;
}
