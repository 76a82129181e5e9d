// SPDX-License-Identifier: MIT
/* Destroying objects: EBUSY while they are in use, and nothing left behind once they are not. */
#include <dirent.h>

#include "tests/verbs/transfer.h"

/* The harness destroys each object afterwards, which shows that the refusal did it no harm. */
static void expect_busy(int result)
{
	assert_int_equal(result, EBUSY);
	expect_finding("in-use", NULL);
}

static void pd_with_a_region(struct end *e)
{
	expect_busy(ibv_dealloc_pd(e->pd));
}

static void pd_with_a_qp(struct end *e)
{
	struct ibv_pd *pd = end_pd(e);

	LINK_CREATE(e, .pd = pd);
	expect_busy(ibv_dealloc_pd(pd));
}

static void pd_with_an_srq(struct end *e)
{
	end_srq(e, 4, 1);
	end_release(e, e->mr);
	expect_busy(ibv_dealloc_pd(e->pd));
}

static void cq_with_a_qp(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	expect_busy(ibv_destroy_cq(link->send_cq));
	expect_busy(ibv_destroy_cq(link->recv_cq));
	link_prove(link);
}

static void srq_with_a_qp(struct end *e)
{
	struct link *link = LINK_OPEN(e, .srq = end_srq(e, 4, 1));

	expect_busy(ibv_destroy_srq(link->options.srq));
	link_prove(link);
}

/* libibverbs refuses this one by itself. */
static void channel_with_a_cq(struct end *e)
{
	struct ibv_comp_channel *channel = end_channel(e);

	end_cq(e, 4, channel);
	assert_int_equal(ibv_destroy_comp_channel(channel), EBUSY);
}

/* Destroying a QP takes its completions off a shared CQ, and keeps the others in order. */
static void completions_of_a_destroyed_qp(struct end *e)
{
	struct ibv_cq *cq = end_cq(e, 15, NULL);
	struct link *kept = LINK_OPEN(e, .send_cq = cq);

	for (int lap = 0; lap < 5; lap++) {
		struct link *doomed = LINK_OPEN(e, .send_cq = cq);
		struct link *both[] = { doomed, kept };

		for (size_t i = 0; e->active && i < 10; i++)
			fill_pattern(e->buffer + i * 8, 8, lap * 10 + i);
		for (size_t i = 0; e->active && i < 10; i++)
			post_op(both[i % 2], IBV_WR_RDMA_WRITE, i, i * 8, 8);
		for (size_t i = 0; i < 10; i++)
			await_pattern(e->buffer + i * 8, 8, lap * 10 + i);
		end_sync(e);
		end_release(e, doomed);
		for (size_t i = 1; e->active && i < 10; i += 2)
			expect_sent(kept, i, IBV_WR_RDMA_WRITE);
		end_sync(e);
	}
}

static size_t count_descriptors(void)
{
	DIR *directory = MUST(opendir("/proc/self/fd"));
	size_t count = 0;

	while (readdir(directory))
		count++;
	OK(closedir(directory));
	return count;
}

static void one_life(struct end *e)
{
	struct ibv_comp_channel *channel = end_channel(e);
	struct ibv_cq *cq = end_cq(e, 8, channel);
	struct link *link = LINK_OPEN(e, .send_cq = cq, .recv_cq = cq);

	OK(ibv_req_notify_cq(cq, 0));
	link_prove(link);
	end_release(e, link);
	end_release(e, cq);
	end_release(e, channel);
	end_sync(e);
}

/* Numbers and slots are reused, with an unread event pending on each channel. */
static void churn(struct end *e)
{
	one_life(e);
	const size_t descriptors = count_descriptors();

	for (int i = 0; i < 60; i++)
		one_life(e);
	/* A cache may hold a few, but not one for each life. */
	assert_in_range(count_descriptors(), 0, descriptors + 20);
}

static const struct scenario scenarios[] = {
	SOLO(pd_with_a_region),
	SOLO(pd_with_a_qp),
	SOLO(pd_with_an_srq, .needs = TRAIT_SRQ),
	PAIR(cq_with_a_qp),
	PAIR(srq_with_a_qp, .needs = TRAIT_SRQ),
	SOLO(channel_with_a_cq),
	PAIR(completions_of_a_destroyed_qp, .needs = TRAIT_IB_TRANSPORT),
	EACH_TYPE(PAIR, churn),
};

HARNESS_MAIN(scenarios)
