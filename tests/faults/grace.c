// SPDX-License-Identifier: MIT
/* The transport's grace periods, and what the same programs meet under SOFTHCA_GRACE=0. */
#include "tests/faults/common.h"

enum {
	WITHOUT_GRACE,
	WITH_GRACE,
	TIMER_164_MS = 28, /* codes of min_rnr_timer */
	TIMER_655_MS = 0,
};

/* The switch is read at its first use, so each end sets it before it has a QP. */
static bool choose_grace(const struct end *e)
{
	OK(setenv("SOFTHCA_GRACE", e->scenario->arg == WITH_GRACE ? "1" : "0", true));
	return e->scenario->arg == WITH_GRACE;
}

/* The second request is there to show the gap, so no timeout decides when the first goes again. */
static void last_ack_is_lost(struct end *e)
{
	const bool has_grace = choose_grace(e);
	struct link *link = LINK_OPEN(e, .timeout = 31, .retries = 1);

	inject_between(e, "drop:nth=2");
	if (e->active) {
		fill_pattern(e->buffer, 8, 1);
		post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 8);
	} else {
		await_pattern(e->buffer, 8, 1);
		end_release(e, link);
	}
	end_sync(e);
	if (!e->active)
		return;
	post_op(link, IBV_WR_RDMA_WRITE, 2, 8, 8);
	assert_int_equal(port_number(e, "hw_counters/retransmissions"), 1);
	if (has_grace)
		expect_sent(link, 1, IBV_WR_RDMA_WRITE);
	expect_no_wc(link->send_cq);
}

/* A doorbell gives the requester its chance to try early, however late its timer is. */
static void receive_comes_late(struct end *e)
{
	const bool has_grace = choose_grace(e);
	struct link *link = LINK_OPEN(e, .rnr_timer = has_grace ? TIMER_655_MS : TIMER_164_MS);
	const double start = seconds_now();

	if (e->active) {
		fill_pattern(e->buffer, 8, 1);
		post_op(link, IBV_WR_SEND, 1, 0, 8);
	}
	end_sync(e);
	if (!e->active)
		post_recv(link, 1, 0, 8);
	end_sync(e);
	if (!e->active) {
		expect_received(link, 1, 8);
		check_pattern(e->buffer, 8, 1);
		return;
	}
	post_op(link, IBV_WR_RDMA_WRITE, 2, 8, 8);
	if (has_grace) {
		struct ibv_wc wc;

		assert_int_equal(ibv_poll_cq(link->send_cq, 1, &wc), 1);
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
	} else {
		expect_sent(link, 1, IBV_WR_SEND);
		assert_true(seconds_now() - start >= 0.16384);
	}
	expect_sent(link, 2, IBV_WR_RDMA_WRITE);
}

#define IB .needs = TRAIT_IB_TRANSPORT, BETWEEN_HOSTS

static const struct scenario scenarios[] = {
	PAIR(last_ack_is_lost, IB, .arg = WITH_GRACE),
	PAIR(last_ack_is_lost, IB, .arg = WITHOUT_GRACE),
	PAIR(receive_comes_late, IB, .arg = WITH_GRACE),
	PAIR(receive_comes_late, IB, .arg = WITHOUT_GRACE),
};

HARNESS_MAIN(scenarios)
