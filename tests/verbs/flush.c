// SPDX-License-Identifier: MIT
/* The error state: each outstanding request is flushed once and in order, late posts included. */
#include "tests/verbs/transfer.h"

static void expect_flushes(struct link *link, struct ibv_cq *cq, uint64_t first, uint64_t count)
{
	for (uint64_t id = first; id < first + count; id++)
		assert_int_equal(expect_wc(cq, id, IBV_WC_WR_FLUSH_ERR).qp_num, link->qp->qp_num);
}

/* One call with a list of sends, of which only some are signalled. */
static void post_list(struct link *link, uint64_t first, size_t count)
{
	struct ibv_sge sge = end_sge(link->end, 0, 8);
	struct ibv_send_wr wrs[8];

	for (size_t i = 0; i < count; i++) {
		wrs[i] = link_request(link, IBV_WR_SEND, first + i, &sge, 1);
		wrs[i].send_flags = (first + i) % 3 ? 0 : IBV_SEND_SIGNALED;
		wrs[i].next = i + 1 < count ? &wrs[i + 1] : NULL;
	}
	post_request(link, wrs);
}

/* The traffic before moves the queue's head away from the start of its ring. */
static void receives(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	for (int i = 0; i < 11; i++)
		link_prove(link);
	for (uint64_t id = 0; id < 16; id++)
		post_recv(link, id, 0, 8);
	end_sync(e);
	/* On iWARP the one end's error resets the connection, which flushes the other. */
	if (!e->active || has(e, TRAIT_IB_TRANSPORT))
		link_move(link, IBV_QPS_ERR);
	else
		allow_finding("connection");
	expect_flushes(link, link->recv_cq, 0, 16);
	allow_finding("flushed");
}

static void stalled_sends(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	allow_finding("no-receive");
	for (int i = 0; i < 11; i++)
		link_prove(link);
	if (!e->active)
		return;
	post_list(link, 0, 5);
	post_list(link, 5, 1);
	post_list(link, 6, 8);
	link_move(link, IBV_QPS_ERR);
	expect_flushes(link, link->send_cq, 0, 14);
	allow_finding("flushed");
}

/* Successes first, then the one error, then flushes, on the send queue and the receive queue. */
static void after_a_failure(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_send_wr wrs[7];
	struct ibv_sge sges[7];

	if (!e->active) {
		await_pattern(e->buffer + 200, 100, 2);
		end_sync(e);
		check_poison(e->buffer + 300, 400);
		return;
	}
	for (size_t i = 0; i < COUNT_OF(wrs); i++) {
		fill_pattern(e->buffer + i * 100, 100, i);
		sges[i] = end_sge(e, i == 3 ? END_BUFFER_SIZE : i * 100, 100);
		wrs[i] = link_request(link, IBV_WR_RDMA_WRITE, i, &sges[i], 1);
		wrs[i].wr.rdma.remote_addr += i * 100;
		wrs[i].send_flags = i == 1 || i == 5 ? IBV_SEND_SIGNALED : 0;
		wrs[i].next = i + 1 < COUNT_OF(wrs) ? &wrs[i + 1] : NULL;
		post_recv(link, 10 + i, 1000, 8);
	}
	post_request(link, wrs);
	expect_sent(link, 1, IBV_WR_RDMA_WRITE);
	expect_wc(link->send_cq, 3, IBV_WC_LOC_PROT_ERR);
	expect_flushes(link, link->send_cq, 4, 3);
	expect_flushes(link, link->recv_cq, 10, COUNT_OF(wrs));
	expect_finding("protection", NULL);
	allow_finding("flushed");
	end_sync(e);
}

/* Several laps of both rings. A receive has no doorbell on most adapters, and is flushed too. */
static void late_posts(struct end *e)
{
	struct link *link = LINK_OPEN(e, .send_depth = 8, .recv_depth = 8);

	link_move(link, IBV_QPS_ERR);
	for (uint64_t id = 0, count = 1; id < 80; id += count, count = count % 8 + 1) {
		post_list(link, id, count);
		expect_flushes(link, link->send_cq, id, count);
	}
	for (uint64_t id = 0; id < 24; id += 8) {
		for (uint64_t i = id; i < id + 8; i++)
			post_recv(link, i, 0, 8);
		expect_flushes(link, link->recv_cq, id, 8);
	}
	allow_finding("flushed");
}

/* The way that programs drain a queue pair: post a marker, and sleep until it is flushed. */
static void late_receive_wakes_a_sleeper(struct end *e)
{
	struct link *link = LINK_OPEN(e, .channel = end_channel(e));

	link_move(link, IBV_QPS_ERR);
	OK(ibv_req_notify_cq(link->recv_cq, 0));
	post_recv(link, 1, 0, 8);
	expect_cq_event(link->recv_cq);
	expect_flushes(link, link->recv_cq, 1, 1);
	allow_finding("flushed");
}

static void success_before_the_error_stays(struct end *e)
{
	struct link *link = LINK_OPEN(e), *behind = LINK_OPEN(e);

	allow_finding("flushed");
	allow_finding("connection");
	for (uint64_t id = 1; !e->active && id <= 2; id++)
		post_recv(link, id, 0, 100);
	end_sync(e);
	if (e->active) {
		fill_pattern(e->buffer, 100, 1);
		post_op(link, IBV_WR_SEND, 1, 0, 100);
		expect_sent(link, 1, IBV_WR_SEND);
	} else {
		await_pattern(e->buffer, 100, 1);
	}
	link_prove(behind);
	if (!e->active) {
		link_move(link, IBV_QPS_ERR);
		expect_received(link, 1, 100);
		expect_flushes(link, link->recv_cq, 2, 1);
	}
}

static const struct scenario scenarios[] = {
	EACH_TYPE(PAIR, receives),
	PAIR(stalled_sends, .needs = TRAIT_IB_TRANSPORT),
	PAIR(after_a_failure, .needs = TRAIT_IB_TRANSPORT),
	SOLO(late_posts, .needs = TRAIT_LATE_FLUSH),
	SOLO(late_posts, .needs = TRAIT_LATE_FLUSH, .type = IBV_QPT_UD),
	SOLO(late_receive_wakes_a_sleeper, .needs = TRAIT_LATE_FLUSH),
	PAIR(success_before_the_error_stays),
};

HARNESS_MAIN(scenarios)
