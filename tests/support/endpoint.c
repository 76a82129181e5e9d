// SPDX-License-Identifier: MIT
/* RC connections for tests that do without the harness. */
#include "tests/support/endpoint.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	PORT = 1,
	QUEUE_DEPTH = 4,
	CQ_DEPTH = 64,
};

void requirement_failed(const char *file, int line, const char *text)
{
	dprintf(STDERR_FILENO, "FAILED: %s:%d: %s (errno: %s)\n", file, line, text,
		strerror(errno));
	_exit(EXIT_FAILURE);
}

void endpoint_open(struct endpoint *endpoint)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_port_attr port;

	REQUIRE(devices && devices[0]);
	endpoint->context = ibv_open_device(devices[0]);
	REQUIRE(endpoint->context);
	ibv_free_device_list(devices);
	endpoint->pd = ibv_alloc_pd(endpoint->context);
	endpoint->channel = ibv_create_comp_channel(endpoint->context);
	REQUIRE(endpoint->pd && endpoint->channel);
	endpoint->cq = ibv_create_cq(endpoint->context, CQ_DEPTH, NULL, endpoint->channel, 0);
	REQUIRE(endpoint->cq);
	REQUIRE(!ibv_req_notify_cq(endpoint->cq, 0));
	REQUIRE(!ibv_query_port(endpoint->context, PORT, &port));
	endpoint->lid = port.lid;
}

void endpoint_close(const struct endpoint *endpoint)
{
	REQUIRE(!ibv_destroy_cq(endpoint->cq));
	REQUIRE(!ibv_destroy_comp_channel(endpoint->channel));
	REQUIRE(!ibv_dealloc_pd(endpoint->pd));
	REQUIRE(!ibv_close_device(endpoint->context));
}

struct ibv_mr *endpoint_register(const struct endpoint *endpoint, void *start, size_t length)
{
	struct ibv_mr *mr = ibv_reg_mr(endpoint->pd, start, length, ENDPOINT_ACCESS);

	REQUIRE(mr);
	return mr;
}

struct ibv_qp *endpoint_create_qp(const struct endpoint *endpoint)
{
	struct ibv_qp_init_attr init = { .send_cq = endpoint->cq,
					 .recv_cq = endpoint->cq,
					 .cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };
	struct ibv_qp *qp = ibv_create_qp(endpoint->pd, &init);

	REQUIRE(qp);
	return qp;
}

void endpoint_connect(struct ibv_qp *qp, uint16_t lid, uint32_t qpn)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qpn,
		.ah_attr = { .dlid = lid, .port_num = PORT },
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = 8,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	REQUIRE(!ibv_modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	REQUIRE(!ibv_modify_qp(qp, &attr,
			       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				       IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	REQUIRE(!ibv_modify_qp(qp, &attr,
			       IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				       IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

struct ibv_qp *endpoint_meet(const struct endpoint *endpoint, int socket)
{
	struct ibv_qp *qp = endpoint_create_qp(endpoint);
	const struct {
		uint32_t lid, qpn;
	} mine = { endpoint->lid, qp->qp_num };
	struct {
		uint32_t lid, qpn;
	} theirs;
	char ready = 0;

	socket_swap(socket, &mine, &theirs, sizeof(mine));
	endpoint_connect(qp, theirs.lid, theirs.qpn);
	socket_swap(socket, &ready, &ready, sizeof(ready));
	return qp;
}

void endpoint_post_send(struct ibv_qp *qp, enum ibv_wr_opcode opcode, struct extent local,
			struct extent remote)
{
	struct ibv_sge sge = { local.address, local.length, local.key };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = opcode,
					.wr.rdma = { remote.address, remote.key } };

	REQUIRE(!ibv_post_send(qp, &wr, &bad));
}

void endpoint_post_recv(struct ibv_qp *qp, struct extent local)
{
	struct ibv_sge sge = { local.address, local.length, local.key };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	REQUIRE(!ibv_post_recv(qp, &wr, &bad));
}

void endpoint_complete(const struct endpoint *endpoint)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(endpoint->cq, 1, &wc))) {
		struct ibv_cq *cq;
		void *context;

		REQUIRE(!ibv_get_cq_event(endpoint->channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
		REQUIRE(!ibv_req_notify_cq(cq, 0));
	}
	REQUIRE(count == 1);
	if (wc.status != IBV_WC_SUCCESS)
		requirement_failed(__FILE__, __LINE__, ibv_wc_status_str(wc.status));
}

void socket_send(int socket, const void *message, size_t size)
{
	REQUIRE(send(socket, message, size, MSG_NOSIGNAL) == (ssize_t)size);
}

bool socket_receive(int socket, void *message, size_t size)
{
	const ssize_t count = recv(socket, message, size, MSG_WAITALL);

	REQUIRE(!count || count == (ssize_t)size);
	return count;
}

void socket_swap(int socket, const void *mine, void *theirs, size_t size)
{
	socket_send(socket, mine, size);
	REQUIRE(socket_receive(socket, theirs, size));
}

pid_t child_start(void)
{
	const pid_t child = fork();

	REQUIRE(child >= 0);
	if (!child)
		REQUIRE(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	return child;
}

void child_expect_success(pid_t child)
{
	int status;

	REQUIRE(waitpid(child, &status, 0) == child);
	REQUIRE(!status);
}
