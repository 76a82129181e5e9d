// SPDX-License-Identifier: MIT
/* Runs of small writes, which share system calls or are staged, as the target polls or not. */
#include "tests/staging/warm.h"

enum {
	WRITES = 100,
	STRIDE = 512,
	BAD = 70
};

enum target {
	NEVER_POLLS,
	HAS_POLLED,
	KEEPS_POLLING,
};

static uint32_t length_of(unsigned i)
{
	return 1 + i * 37 % STRIDE;
}

static void post_writes(struct link *link, bool with_bad_key)
{
	struct end *e = link->end;

	for (unsigned i = 0; i < WRITES; i++) {
		struct ibv_sge sge = end_sge(e, i * STRIDE, length_of(i));
		struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_WRITE, i, &sge, 1);

		fill_pattern(e->buffer + i * STRIDE, sge.length, i);
		aim_request(&wr, link->remote.buffer.addr + i * STRIDE,
			    link->remote.buffer.rkey ^ (with_bad_key && i == BAD));
		if (i % 2 && sge.length <= link->cap.max_inline_data)
			wr.send_flags |= IBV_SEND_INLINE;
		post_request(link, &wr);
	}
}

static struct link *open_link(struct end *e)
{
	return warm_up(LINK_OPEN(e, .send_depth = WRITES, .inline_size = 200),
		       e->scenario->arg != NEVER_POLLS);
}

static void check_writes(const struct end *e, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		await_pattern(e->buffer + i * STRIDE, length_of(i), i);
		check_poison(e->buffer + i * STRIDE + length_of(i), STRIDE - length_of(i));
	}
}

static void poll_as_target(struct link *link, unsigned count)
{
	const struct end *e = link->end;

	for (unsigned i = 0; !e->active && e->scenario->arg == KEEPS_POLLING && i < count; i++)
		spin_for_pattern(link->recv_cq, e->buffer + i * STRIDE, length_of(i), i);
}

static void they_land_though_the_sender_does_not_poll(struct end *e)
{
	struct link *link = open_link(e);

	poll_as_target(link, WRITES);
	if (e->active)
		post_writes(link, false);
	else
		check_writes(e, WRITES);
	end_sync(e);
	for (unsigned i = 0; e->active && i < WRITES; i++)
		expect_sent(link, i, IBV_WR_RDMA_WRITE);
}

static void a_bad_one_stops_the_rest(struct end *e)
{
	struct link *link = open_link(e);

	poll_as_target(link, BAD);
	if (e->active) {
		post_writes(link, true);
		for (unsigned i = 0; i < WRITES; i++)
			expect_wc(link->send_cq, i,
				  i < BAD    ? IBV_WC_SUCCESS
				  : i == BAD ? IBV_WC_REM_ACCESS_ERR
					     : IBV_WC_WR_FLUSH_ERR);
	}
	end_sync(e);
	expect_finding("protection", NULL);
	allow_finding("flushed");
	if (e->active)
		return;
	expect_async(e, IBV_EVENT_QP_ACCESS_ERR, link->qp);
	check_writes(e, BAD);
	check_poison(e->buffer + BAD * STRIDE, (WRITES - BAD) * STRIDE);
}

static void they_go_before_the_qp_changes(struct end *e)
{
	struct link *link = open_link(e);

	if (e->active) {
		post_writes(link, false);
		link_move(link, IBV_QPS_ERR);
		for (unsigned i = 0; i < WRITES; i++)
			expect_sent(link, i, IBV_WR_RDMA_WRITE);
	}
	end_sync(e);
	if (!e->active)
		check_writes(e, WRITES);
}

static const struct scenario scenarios[] = {
	APART(they_land_though_the_sender_does_not_poll, .arg = NEVER_POLLS),
	APART(they_land_though_the_sender_does_not_poll, .arg = HAS_POLLED),
	APART(they_land_though_the_sender_does_not_poll, .arg = KEEPS_POLLING),
	APART(a_bad_one_stops_the_rest, .arg = NEVER_POLLS),
	APART(a_bad_one_stops_the_rest, .arg = HAS_POLLED),
	APART(a_bad_one_stops_the_rest, .arg = KEEPS_POLLING),
	APART(they_go_before_the_qp_changes, .arg = NEVER_POLLS),
	APART(they_go_before_the_qp_changes, .arg = HAS_POLLED),
};
HARNESS_MAIN(scenarios)
