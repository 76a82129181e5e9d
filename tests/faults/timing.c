// SPDX-License-Identifier: MIT
/* delay and rate. Load can only make things slower, so an upper bound is one that is far off. */
#include "tests/faults/common.h"

#define DEPTH 256

static void each_way_takes_its_time(struct end *e)
{
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	const bool is_source = e->active != (opcode == IBV_WR_RDMA_READ);
	struct link *link = LINK_OPEN(e);
	double start;

	if (is_source)
		fill_pattern(e->buffer, 100, 1);
	else if (opcode == IBV_WR_SEND)
		post_recv(link, 2, 0, 100);
	inject_between(e, "delay:time=10ms,jitter=2ms");
	start = seconds_now();
	end_sync(e);
	if (e->active) {
		post_op(link, opcode, 1, 0, 100);
		expect_sent(link, 1, opcode);
		assert_true(seconds_now() - start >=
			    (e->scenario->type == IBV_QPT_RC ? 0.02 : 0.01));
	}
	if (is_source)
		return;
	if (opcode == IBV_WR_SEND)
		expect_received(link, 2, 100);
	await_pattern(e->buffer + link->header, 100, 1);
	assert_true(seconds_now() - start >= 0.01);
}

/* One after the other they would take over 25 seconds. */
static void a_full_queue_travels_together(struct end *e)
{
	struct link *link = LINK_OPEN(e, .send_depth = DEPTH);
	const int fault = inject_between(e, "delay:time=50ms,jitter=5ms");
	const double start = seconds_now();

	if (!e->active) {
		await_pattern(e->buffer, DEPTH * 64, 1);
		return;
	}
	fill_pattern(e->buffer, DEPTH * 64, 1);
	for (unsigned int n = 0; n < DEPTH; n++)
		post_op(link, IBV_WR_RDMA_WRITE, n, n * 64, 64);
	for (unsigned int n = 0; n < DEPTH; n++)
		expect_sent(link, n, IBV_WR_RDMA_WRITE);
	assert_true(seconds_now() - start < 10);
	assert_int_equal(softhca_fault_count(fault), 2 * DEPTH);
}

/* The argument is retry_cnt. The round trip is between 4 and 5 timeouts long. */
static void answer_comes_after_the_timeout(struct end *e)
{
	struct link *link = LINK_OPEN(e, .timeout = 10, .retries = e->scenario->arg);

	inject_between(e, "delay:time=9ms");
	if (!e->active) {
		await_pattern(e->buffer, 8, 1);
		return;
	}
	fill_pattern(e->buffer, 8, 1);
	post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 8);
	if (e->scenario->arg >= 4) {
		expect_sent(link, 1, IBV_WR_RDMA_WRITE);
	} else {
		expect_wc(link->send_cq, 1, IBV_WC_RETRY_EXC_ERR);
		expect_finding("unreachable-peer", "the round trip 18 ms");
	}
	assert_int_equal(port_number(e, "hw_counters/retransmissions"), e->scenario->arg);
}

/* Two QPs move 1 MiB in all, which takes 42 ms at 0.2 Gb/s. */
static void queue_pairs_share_the_link(struct end *e)
{
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	struct link *links[2];

	for (unsigned int i = 0; i < 2; i++)
		links[i] = LINK_OPEN(e);
	inject_between(e, "rate:gbps=0.2");
	const double start = seconds_now();

	if (!e->active)
		return;
	for (unsigned int n = 0; n < 16; n++)
		post_op(links[n % 2], opcode, n, 0, 65536);
	for (unsigned int n = 0; n < 16; n++)
		expect_sent(links[n % 2], n, opcode);
	assert_true(seconds_now() - start >= 16 * 65536 * 8 / 0.2e9);
}

static void queue_pair_ends_with_requests_under_way(struct end *e)
{
	struct link *link = LINK_OPEN(e, .timeout = 31);

	inject_between(e, "delay:time=100s");
	if (e->active) {
		post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 8);
		post_op(link, IBV_WR_RDMA_WRITE, 2, 0, 8);
		link_move(link, IBV_QPS_ERR);
		expect_wc(link->send_cq, 1, IBV_WC_WR_FLUSH_ERR);
		expect_wc(link->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
	}
	end_sync(e);
	check_poison(e->buffer, 8);
	inject_between(e, "delay:time=0");
	link_move(link, IBV_QPS_RESET);
	link_prove(link_connect(link));
}

#define IB .needs = TRAIT_IB_TRANSPORT

static const struct scenario scenarios[] = {
	PAIR(each_way_takes_its_time),
	PAIR(each_way_takes_its_time, .opcode = IBV_WR_RDMA_READ),
	PAIR(each_way_takes_its_time, .type = IBV_QPT_UC, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(each_way_takes_its_time, .type = IBV_QPT_UD),
	PAIR(a_full_queue_travels_together),
	PAIR(answer_comes_after_the_timeout, IB, .arg = 4),
	PAIR(answer_comes_after_the_timeout, IB, .arg = 3),
	PAIR(queue_pairs_share_the_link, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(queue_pairs_share_the_link, .opcode = IBV_WR_RDMA_READ),
	PAIR(queue_pair_ends_with_requests_under_way, IB),
};

HARNESS_MAIN(scenarios)
