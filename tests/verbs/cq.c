// SPDX-License-Identifier: MIT
/* Completion queues: sizes, polling in batches, resizing with entries pending, and overrun. */
#include "tests/support/harness.h"

/* A queue pair that talks to itself, to put completions on a CQ at will. */
struct source {
	struct link *link;
	struct ibv_cq *cq;
	uint64_t produced, consumed;
};

static struct source open_source(struct end *e, int cq_depth)
{
	struct ibv_cq *cq = end_cq(e, cq_depth, NULL);

	return (struct source){ .link = LINK_OPEN(e, .send_cq = cq, .send_depth = 300), .cq = cq };
}

/* Returns with the completions on the CQ: a later message on the same queue has arrived. */
static void produce(struct source *source, int count)
{
	struct link *link = source->link;
	struct ibv_send_wr marker = link_request(link, IBV_WR_SEND, 0, NULL, 0);

	while (count--)
		post_op(link, IBV_WR_RDMA_WRITE, source->produced++, 0, 0);
	marker.send_flags = 0;
	post_recv_list(link, 0, NULL, 0);
	post_request(link, &marker);
	expect_received(link, 0, 0);
}

static void consume(struct source *source, int count)
{
	while (count--)
		expect_sent(source->link, source->consumed++, IBV_WR_RDMA_WRITE);
}

static void sizes(struct end *e)
{
	const int asked[] = { 1, 2, 3, 15, 16, 17, 1000, 4096 };
	struct ibv_wc wc;

	for (size_t i = 0; i < COUNT_OF(asked); i++) {
		struct ibv_cq *cq = end_cq(e, asked[i], NULL);

		assert_true(cq->cqe >= asked[i]);
		assert_int_equal(ibv_poll_cq(cq, 1, &wc), 0);
	}
}

static void too_large(struct end *e)
{
	errno = 0;
	assert_null(ibv_create_cq(e->context, 2 * e->device.max_cqe + 2, NULL, NULL, 0));
	if (has(e, TRAIT_PROVIDER_ERRNO))
		assert_int_equal(errno, EINVAL);
	allow_finding("limit");
	if (has(e, TRAIT_PROVIDER_FINDINGS))
		expect_finding("limit", NULL);
}

static void no_such_vector(struct end *e)
{
	REFUSED(ibv_create_cq(e->context, 4, NULL, NULL, e->context->num_comp_vectors), EINVAL);
	expect_finding(NULL, "vector");
}

static void polls_in_batches(struct end *e)
{
	enum {
		COUNT = 16,
		BATCH = 5
	};
	struct link *link = LINK_OPEN(e);
	struct ibv_wc wcs[BATCH + 1] = { [BATCH] = { .wr_id = 999 } };

	if (!e->active)
		return;
	for (int i = 0; i < COUNT; i++)
		post_op(link, IBV_WR_RDMA_WRITE, i, 0, 8);
	assert_int_equal(ibv_poll_cq(link->send_cq, 0, wcs), 0);
	for (int done = 0, got; done < COUNT; done += got) {
		AWAIT((got = ibv_poll_cq(link->send_cq, BATCH, wcs)) != 0);
		assert_in_range(got, 1, BATCH);
		for (int i = 0; i < got; i++) {
			assert_int_equal(wcs[i].status, IBV_WC_SUCCESS);
			assert_int_equal(wcs[i].wr_id, done + i);
		}
	}
	assert_int_equal(wcs[BATCH].wr_id, 999);
}

static void holds_all_that_it_granted(struct end *e)
{
	struct source source = open_source(e, 20);

	for (int lap = 0; lap < 5; lap++) {
		produce(&source, source.cq->cqe);
		consume(&source, source.cq->cqe);
	}
}

/* Growing and shrinking, with the pending entries at each place in the ring and across its end. */
static void resize_with_entries_pending(struct end *e)
{
	static const int depths[] = { 31, 7, 127, 15, 15, 63, 7 };
	struct source source = open_source(e, 7);

	for (int round = 0; round < 100; round++) {
		const int depth = depths[round % COUNT_OF(depths)];
		const int pending = round % 8;

		produce(&source, round % 5);
		consume(&source, round % 5);
		produce(&source, pending);
		OK(ibv_resize_cq(source.cq, depth));
		assert_true(source.cq->cqe >= depth);
		produce(&source, depth - pending);
		consume(&source, depth);
		assert_int_equal(ibv_poll_cq(source.cq, 1, &(struct ibv_wc){ 0 }), 0);
	}
}

static void resize_twice_without_polling(struct end *e)
{
	struct source source = open_source(e, 7);

	produce(&source, 6);
	OK(ibv_resize_cq(source.cq, 100));
	produce(&source, 6);
	OK(ibv_resize_cq(source.cq, 15));
	produce(&source, 3);
	consume(&source, 15);
}

static void resize_below_the_pending_entries(struct end *e)
{
	struct source source = open_source(e, 63);

	produce(&source, 40);
	assert_int_equal(ibv_resize_cq(source.cq, 7), EINVAL);
	allow_finding(NULL);
	if (has(e, TRAIT_PROVIDER_FINDINGS))
		expect_finding(NULL, NULL);
	assert_true(source.cq->cqe >= 63);
	produce(&source, 20);
	consume(&source, 60);
}

static void resize_under_traffic(struct end *e)
{
	enum {
		COUNT = 500
	};
	struct ibv_cq *cq = end_cq(e, COUNT, NULL);
	struct link *link = LINK_OPEN(e, .recv_cq = cq, .recv_depth = COUNT);

	for (size_t i = 0; !e->active && i < COUNT; i++)
		post_recv(link, i, i * 8, 8);
	end_sync(e);
	for (size_t i = 0; i < COUNT; i++) {
		if (e->active) {
			fill_pattern(e->buffer, 8, i);
			post_op(link, IBV_WR_SEND, i, 0, 8);
			expect_sent(link, i, IBV_WR_SEND);
			continue;
		}
		if (i % 10 == 0)
			OK(ibv_resize_cq(cq, i % 20 ? COUNT : 4 * COUNT));
		expect_received(link, i, 8);
		check_pattern(e->buffer + i * 8, 8, i);
	}
}

/* The argument says whether it is the receiver's CQ that overflows. */
static void overrun(struct end *e)
{
	const bool victim = e->active != e->scenario->arg;
	struct ibv_cq *cq = end_cq(e, victim ? 7 : 64, NULL);
	struct link *link = LINK_OPEN(e, .send_cq = cq, .recv_cq = cq, .send_depth = 32,
				      .recv_depth = 32, .timeout = 8);

	for (int i = 0; !e->active && i < 20; i++)
		post_recv(link, i, 0, 8);
	end_sync(e);
	for (int i = 0; e->active && i < 20; i++)
		post_op(link, IBV_WR_SEND, i, 0, 8);
	if (victim) {
		expect_async(e, IBV_EVENT_CQ_ERR, cq);
		expect_async(e, IBV_EVENT_QP_FATAL, link->qp);
		expect_state(link, IBV_QPS_ERR);
	}
	expect_finding("cq-overrun", NULL);
	allow_finding("unreachable-peer");
	allow_finding("flushed");
	allow_leftovers(e);
	link_prove(LINK_OPEN(e));
}

static const struct scenario scenarios[] = {
	SOLO(sizes),
	SOLO(too_large),
	SOLO(no_such_vector),
	PAIR(polls_in_batches),
	SOLO(holds_all_that_it_granted, .needs = TRAIT_LOOPBACK),
	SOLO(resize_with_entries_pending, .needs = TRAIT_RESIZE_CQ),
	SOLO(resize_twice_without_polling, .needs = TRAIT_RESIZE_CQ),
	SOLO(resize_below_the_pending_entries, .needs = TRAIT_RESIZE_CQ),
	PAIR(resize_under_traffic, .needs = TRAIT_RESIZE_CQ),
	PAIR(overrun, .needs = TRAIT_CQ_OVERRUN, .arg = false),
	PAIR(overrun, .needs = TRAIT_CQ_OVERRUN, .arg = true),
};

HARNESS_MAIN(scenarios)
