// SPDX-License-Identifier: MIT
/* What a queue pair does in each state, and that it starts afresh after RESET. */
#include "tests/verbs/transfer.h"

static void send_pattern(struct link *link, uint64_t id)
{
	fill_pattern(link->end->buffer + id * 256, 100, id);
	post_op(link, IBV_WR_SEND, id, id * 256, 100);
}

static void await_receive(struct link *link, uint64_t id)
{
	expect_received(link, id, 100);
	check_pattern(link->end->buffer + id * 256 + link->header, 100, id);
}

/* From the passive end to the active one, which the tests below hold in some state. */
static void send_back(struct link *link, uint64_t id)
{
	struct end *e = link->end;

	if (e->active)
		post_recv(link, id, id * 256, 100);
	end_sync(e);
	if (e->active) {
		await_receive(link, id);
	} else {
		send_pattern(link, id);
		expect_sent(link, id, IBV_WR_SEND);
	}
}

/* A receive may be posted in INIT. The first message in RTR tells that a connection is up. */
static void rtr_receives(struct end *e)
{
	struct link *link = LINK_CREATE(e);

	if (e->active) {
		link_raise(link, IBV_QPS_RTS);
		end_sync(e);
		for (uint64_t id = 1; id <= 2; id++) {
			send_pattern(link, id);
			expect_sent(link, id, IBV_WR_SEND);
		}
		return;
	}
	link_raise(link, IBV_QPS_INIT);
	post_recv(link, 1, 256, 100);
	link_move(link, IBV_QPS_RTR);
	post_recv(link, 2, 512, 100);
	end_sync(e);
	await_receive(link, 1);
	await_receive(link, 2);
	if (e->scenario->type != IBV_QPT_UD)
		expect_async(e, IBV_EVENT_COMM_EST, link->qp);
	assert_int_equal(link_state(link), IBV_QPS_RTR);
}

static void reset_refuses_posts(struct end *e)
{
	struct link *link = LINK_CREATE(e);
	struct ibv_send_wr send = link_request(link, IBV_WR_SEND, 1, NULL, 0), *bad_send = NULL;
	struct ibv_recv_wr recv = { .wr_id = 2 }, *bad_recv = NULL;

	assert_int_equal(ibv_post_send(link->qp, &send, &bad_send), EINVAL);
	assert_ptr_equal(bad_send, &send);
	assert_int_equal(ibv_post_recv(link->qp, &recv, &bad_recv), EINVAL);
	assert_ptr_equal(bad_recv, &recv);
	expect_finding(NULL, "RESET");
	link_prove(link_connect(link));
}

/* The adapter ignores the doorbell. The request stays in the ring, and goes with the next one. */
static void send_before_rts_waits(struct end *e)
{
	struct link *link = LINK_CREATE(e);

	link_raise(link, IBV_QPS_RTR);
	post_recv(link, 1, 256, 100);
	post_recv(link, 2, 512, 100);
	send_pattern(link, 1);
	expect_finding("bad-request", "RTS");
	link_move(link, IBV_QPS_RTS);
	expect_no_wc(link->send_cq);
	expect_no_wc(link->recv_cq);
	send_pattern(link, 2);
	for (uint64_t id = 1; id <= 2; id++) {
		expect_sent(link, id, IBV_WR_SEND);
		await_receive(link, id);
	}
}

static void start_draining(struct link *link)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	OK(ibv_modify_qp(link->qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
}

static void sqd_holds_sends(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	link_prove(link);
	if (e->active) {
		start_draining(link);
		expect_async(e, IBV_EVENT_SQ_DRAINED, link->qp);
		send_pattern(link, 1);
		send_pattern(link, 2);
	} else {
		post_recv(link, 1, 256, 100);
		post_recv(link, 2, 512, 100);
	}
	send_back(link, 3);
	expect_no_wc(e->active ? link->send_cq : link->recv_cq);
	end_sync(e);
	if (e->active) {
		assert_int_equal(link_state(link), IBV_QPS_SQD);
		link_move(link, IBV_QPS_RTS);
	}
	for (uint64_t id = 1; id <= 2; id++) {
		if (e->active)
			expect_sent(link, id, IBV_WR_SEND);
		else
			await_receive(link, id);
	}
}

/* A send that has started, and waits for a receive, must finish before the queue has drained. */
static void sqd_finishes_what_began(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	allow_finding("no-receive");
	if (e->active) {
		send_pattern(link, 1);
		expect_no_wc(link->send_cq);
		start_draining(link);
		expect_no_async(e);
		end_sync(e);
		expect_sent(link, 1, IBV_WR_SEND);
		expect_async(e, IBV_EVENT_SQ_DRAINED, link->qp);
	} else {
		end_sync(e);
		post_recv(link, 1, 256, 100);
		await_receive(link, 1);
	}
}

/* On the unreliable transports a failed send stops only the send queue. */
static void sqe_still_receives(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_sge sge = end_sge(e, END_BUFFER_SIZE, 8);
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, 1, &sge, 1);

	allow_finding("flushed");
	if (e->active) {
		post_request(link, &wr);
		expect_wc(link->send_cq, 1, IBV_WC_LOC_PROT_ERR);
		expect_finding("protection", NULL);
		expect_state(link, IBV_QPS_SQE);
		send_pattern(link, 2);
		expect_wc(link->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
	}
	send_back(link, 3);
	if (e->active)
		link_move(link, IBV_QPS_RTS);
	link_prove(link);
}

/* The argument is the state from which to reset. */
static void reset_starts_afresh(struct end *e)
{
	struct link *link = LINK_OPEN(e, .inline_size = 32);

	allow_finding("flushed");
	for (unsigned life = 0; life < 4; life++) {
		for (unsigned i = 0; i < 1 + life * 7; i++)
			TRANSFER(link, .length = 1 + i, .flags = i % 2 ? IBV_SEND_INLINE : 0);
		/* An unused receive and an unpolled completion, which must both vanish. */
		post_recv(link, 8, 0, 100);
		post_recv(link, 9, 0, 100);
		end_sync(e);
		if (e->active)
			send_pattern(link, 1);
		else
			expect_received(link, 8, 100);
		end_sync(e);
		link_move(link, e->scenario->arg);
		link_move(link, IBV_QPS_RESET);
		expect_no_wc(link->send_cq);
		expect_no_wc(link->recv_cq);
		link_connect(link);
	}
	link_prove(link);
}

static void reconnect_to_another_partner(struct end *e)
{
	struct link *first = LINK_OPEN(e), *second = LINK_OPEN(e);

	link_prove(first);
	link_prove(second);
	link_move(first, IBV_QPS_RESET);
	link_move(second, IBV_QPS_RESET);
	struct link *crossed = e->active ? first : second;

	crossed->remote = e->active ? second->remote : first->remote;
	link_prove(link_connect(crossed));
}

static const struct scenario scenarios[] = {
	SOLO(reset_refuses_posts, .needs = TRAIT_IB_TRANSPORT | TRAIT_POST_CHECKS_STATE),
	SOLO(send_before_rts_waits, .needs = TRAIT_IB_TRANSPORT | TRAIT_SEND_BEFORE_RTS),
	SOLO(send_before_rts_waits, .type = IBV_QPT_UC, .needs = TRAIT_SEND_BEFORE_RTS),
	PAIR(rtr_receives, .needs = TRAIT_IB_TRANSPORT),
	PAIR(rtr_receives, .type = IBV_QPT_UC),
	PAIR(rtr_receives, .type = IBV_QPT_UD),
	PAIR(sqd_holds_sends, .needs = TRAIT_IB_TRANSPORT),
	PAIR(sqd_holds_sends, .type = IBV_QPT_UC),
	PAIR(sqd_holds_sends, .type = IBV_QPT_UD),
	PAIR(sqd_finishes_what_began, .needs = TRAIT_IB_TRANSPORT),
	PAIR(sqe_still_receives, .type = IBV_QPT_UC),
	PAIR(sqe_still_receives, .type = IBV_QPT_UD),
	PAIR(reset_starts_afresh, .needs = TRAIT_IB_TRANSPORT, .arg = IBV_QPS_RTS),
	PAIR(reset_starts_afresh, .needs = TRAIT_IB_TRANSPORT, .arg = IBV_QPS_ERR),
	PAIR(reset_starts_afresh, .type = IBV_QPT_UD, .arg = IBV_QPS_RTS),
	PAIR(reconnect_to_another_partner, .needs = TRAIT_IB_TRANSPORT),
};

HARNESS_MAIN(scenarios)
