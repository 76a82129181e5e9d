// SPDX-License-Identifier: MIT
/* Traffic from a QP to itself. */
#include "tests/preload/loopback.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	SMALL = 24,
	LARGE = 3000,
	PATIENCE_MS = 60000
};

void require(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "failed: %s (errno: %s)\n", what, strerror(errno));
	_exit(EXIT_FAILURE);
}

static void connect_to(struct ibv_qp *qp, uint32_t peer)
{
	int init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	int receiving = IBV_QP_STATE, sending = IBV_QP_STATE | IBV_QP_SQ_PSN;
	struct ibv_port_attr port;
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qkey = LOOPBACK_QKEY,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer,
		.max_dest_rd_atomic = 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = 1,
		.timeout = 16,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	REQUIRE(!ibv_query_port(qp->context, 1, &port));
	attr.ah_attr = (struct ibv_ah_attr){ .dlid = port.lid, .port_num = 1 };
	init |= qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
	if (qp->qp_type != IBV_QPT_UD)
		receiving |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	if (qp->qp_type == IBV_QPT_RC) {
		receiving |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		sending |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			   IBV_QP_MAX_QP_RD_ATOMIC;
	}
	attr.qp_state = IBV_QPS_INIT;
	REQUIRE(!ibv_modify_qp(qp, &attr, init));
	attr.qp_state = IBV_QPS_RTR;
	REQUIRE(!ibv_modify_qp(qp, &attr, receiving));
	attr.qp_state = IBV_QPS_RTS;
	REQUIRE(!ibv_modify_qp(qp, &attr, sending));
}

void connect_to_itself(struct ibv_qp *qp)
{
	connect_to(qp, qp->qp_num);
}

void reconnect(struct ibv_qp *qp, uint32_t peer)
{
	REQUIRE(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
			       IBV_QP_STATE));
	connect_to(qp, peer);
}

void loopback_open_inline(struct loopback *loopback, uint32_t max_inline_data)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = true,
		.cap = { .max_send_wr = 4,
			 .max_recv_wr = 4,
			 .max_send_sge = 1,
			 .max_recv_sge = 1,
			 .max_inline_data = max_inline_data },
	};

	REQUIRE(devices && devices[0]);
	*loopback = (struct loopback){ .context = ibv_open_device(devices[0]) };
	ibv_free_device_list(devices);
	REQUIRE(loopback->context);
	loopback->pd = ibv_alloc_pd(loopback->context);
	loopback->channel = ibv_create_comp_channel(loopback->context);
	loopback->buffer = calloc(2, LARGE);
	REQUIRE(loopback->pd && loopback->channel && loopback->buffer);
	loopback->mr =
		ibv_reg_mr(loopback->pd, loopback->buffer, 2 * LARGE, IBV_ACCESS_LOCAL_WRITE);
	loopback->cq = ibv_create_cq(loopback->context, 8, NULL, loopback->channel, 0);
	REQUIRE(loopback->mr && loopback->cq);
	attr.send_cq = attr.recv_cq = loopback->cq;
	loopback->qp = ibv_create_qp(loopback->pd, &attr);
	REQUIRE(loopback->qp);
	connect_to_itself(loopback->qp);
}

void loopback_open(struct loopback *loopback)
{
	loopback_open_inline(loopback, SMALL);
}

static void await_both_completions(struct loopback *loopback)
{
	struct pollfd event = { .fd = loopback->channel->fd, .events = POLLIN };
	struct ibv_cq *cq;
	void *cq_context;

	REQUIRE(poll(&event, 1, PATIENCE_MS) == 1);
	REQUIRE(!ibv_get_cq_event(loopback->channel, &cq, &cq_context));
	ibv_ack_cq_events(cq, 1);
	for (int seen = 0; seen < 2;) {
		struct ibv_wc wc;
		const int count = ibv_poll_cq(cq, 1, &wc);

		REQUIRE(count == 0 || (count == 1 && wc.status == IBV_WC_SUCCESS));
		seen += count;
	}
}

static void send_one(struct loopback *loopback, uint32_t length, unsigned int flags)
{
	uint8_t *from = loopback->buffer, *to = from + LARGE;
	struct ibv_sge gather = { (uintptr_t)from, length, loopback->mr->lkey };
	struct ibv_sge scatter = { (uintptr_t)to, length, loopback->mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &scatter, .num_sge = 1 }, *bad_receive;
	struct ibv_send_wr *bad_send, send = {
		.sg_list = &gather, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = flags
	};

	loopback->round++;
	for (uint32_t i = 0; i < length; i++)
		from[i] = loopback->round + i;
	REQUIRE(!ibv_post_recv(loopback->qp, &receive, &bad_receive));
	REQUIRE(!ibv_req_notify_cq(loopback->cq, 0));
	REQUIRE(!ibv_post_send(loopback->qp, &send, &bad_send));
	await_both_completions(loopback);
	REQUIRE(!memcmp(from, to, length));
}

void loopback_exchange(struct loopback *loopback)
{
	send_one(loopback, SMALL, IBV_SEND_INLINE);
	send_one(loopback, LARGE, 0);
}

void loopback_close(struct loopback *loopback)
{
	REQUIRE(!ibv_destroy_qp(loopback->qp) && !ibv_destroy_cq(loopback->cq));
	REQUIRE(!ibv_dereg_mr(loopback->mr) && !ibv_destroy_comp_channel(loopback->channel));
	REQUIRE(!ibv_dealloc_pd(loopback->pd) && !ibv_close_device(loopback->context));
	free(loopback->buffer);
}

void loopback_prove(void)
{
	struct loopback loopback;

	loopback_open(&loopback);
	loopback_exchange(&loopback);
	loopback_close(&loopback);
}
