// SPDX-License-Identifier: MIT
/* A message that finds no receive: RNR timers and counts on RC, loss on UC and UD, and iWARP. */
#include "tests/verbs/failure.h"

/* Codes of min_rnr_timer, from the specification. The longest is the one that reads as none. */
#define TIMER_10_US 1
#define TIMER_5_MS 18
#define TIMER_655_MS 0

/* The argument is the count of retries. The timer is the responder's, so the requester's is tiny.
 */
static void retries_run_out(struct end *e)
{
	struct link *link = LINK_OPEN(e, .rnr_retries = e->scenario->arg,
				      .rnr_timer = e->active ? TIMER_10_US : TIMER_5_MS);

	if (e->active) {
		const double start = seconds_now();

		post_op(link, e->scenario->opcode, 1, 0, 8);
		expect_send_failure(link, 1, IBV_WC_RNR_RETRY_EXC_ERR);
		assert_true(seconds_now() - start >= e->scenario->arg * 5.12e-3);
		expect_finding("no-receive", NULL);
	}
	end_sync(e);
	if (!e->active)
		expect_state(link, IBV_QPS_RTS);
}

static void timer_zero_is_the_longest(struct end *e)
{
	struct link *link = LINK_OPEN(e, .rnr_retries = 1, .rnr_timer = TIMER_655_MS);
	const double start = seconds_now();
	struct ibv_wc wc;

	allow_finding("no-receive");
	allow_leftovers(e);
	post_op(link, IBV_WR_SEND, 1, 0, 8);
	AWAIT(seconds_now() - start > 0.02);
	assert_true(ibv_poll_cq(link->send_cq, 1, &wc) == 0 || seconds_now() - start >= 0.655);
}

/* Seven retries means for ever. The sender calls no verb meanwhile, and nothing overtakes. */
static void late_receive(struct end *e)
{
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	struct link *link = LINK_OPEN(e, .rnr_timer = TIMER_10_US);

	allow_finding("no-receive");
	if (e->active) {
		for (size_t i = 0; i < 3; i++) {
			fill_pattern(e->buffer + i * 10000, 10000, i);
			post_op(link, i == 1 ? IBV_WR_RDMA_WRITE : opcode, i, i * 10000, 10000);
		}
		expect_no_wc(link->send_cq);
		end_sync(e);
		end_sync(e);
		for (size_t i = 0; i < 3; i++)
			expect_sent(link, i, i == 1 ? IBV_WR_RDMA_WRITE : opcode);
		return;
	}
	end_sync(e);
	check_poison(e->buffer + 10000, 20000);
	for (size_t i = 0; i < 3; i += 2) {
		post_recv(link, i, i * 10000, 10000);
		expect_received(link, i, 10000);
	}
	for (size_t i = 0; i < 3; i++)
		check_pattern(e->buffer + i * 10000, 10000, i);
	end_sync(e);
}

/* The receiver keeps only one receive posted, and each message arrives once and in order. */
static void starved_stream(struct end *e)
{
	enum {
		COUNT = 100
	};
	struct link *link = LINK_OPEN(e, .send_depth = COUNT, .rnr_timer = TIMER_10_US);

	allow_finding("no-receive");
	for (size_t i = 0; e->active && i < COUNT; i++) {
		fill_pattern(e->buffer + i * 64, 64, i);
		post_op(link, IBV_WR_SEND, i, i * 64, 64);
	}
	for (size_t i = 0; i < COUNT; i++) {
		if (e->active) {
			expect_sent(link, i, IBV_WR_SEND);
			continue;
		}
		post_recv(link, i, 0, 64);
		expect_received(link, i, 64);
		check_pattern(e->buffer, 64, i);
	}
}

static void unreliable_loses_it(struct end *e)
{
	struct link *link = LINK_OPEN(e), *behind = LINK_OPEN(e);

	allow_finding("dropped");
	allow_finding("no-receive");
	if (e->active) {
		post_op(link, IBV_WR_SEND, 1, 0, 8);
		expect_sent(link, 1, IBV_WR_SEND);
	}
	/* On the same path, so the first message has come and gone once this one is in. */
	link_prove(behind);
	link_prove(link);
}

static void without_retries(struct end *e)
{
	struct link *link = LINK_OPEN(e, .rnr_retries = 0);

	if (e->active)
		post_recv(link, WITNESS, 0, 8);
	end_sync(e);
	if (e->active) {
		post_op(link, IBV_WR_SEND, 1, 0, 8);
		if (has(e, TRAIT_IB_TRANSPORT)) {
			expect_send_failure(link, 1, IBV_WC_RNR_RETRY_EXC_ERR);
			expect_wc(link->recv_cq, WITNESS, IBV_WC_WR_FLUSH_ERR);
		} else {
			expect_termination(link);
		}
	} else if (!has(e, TRAIT_IB_TRANSPORT)) {
		expect_async(e, IBV_EVENT_QP_FATAL, link->qp);
	}
	expect_finding("no-receive", NULL);
}

#define IB .needs = TRAIT_IB_TRANSPORT

static const struct scenario scenarios[] = {
	PAIR(without_retries),
	PAIR(retries_run_out, IB, .arg = 1),
	PAIR(retries_run_out, IB, .arg = 6),
	PAIR(retries_run_out, .arg = 2, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM),
	SOLO(timer_zero_is_the_longest, IB),
	PAIR(late_receive, IB),
	PAIR(late_receive, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM),
	PAIR(starved_stream, IB),
	PAIR(unreliable_loses_it, .type = IBV_QPT_UC),
	PAIR(unreliable_loses_it, .type = IBV_QPT_UD),
};

HARNESS_MAIN(scenarios)
