// SPDX-License-Identifier: MIT
/* The wrap of a CQ's consumer counter, which has 24 bits in mlx4's records and doorbells. */
#include "tests/support/harness.h"

#define BATCH 251
#define COUNTER_WRAP (1U << 24)

static void consumer_counter(struct end *e)
{
	struct ibv_cq *cq = end_cq(e, BATCH, end_channel(e));
	struct link *link = LINK_OPEN(e, .send_cq = cq, .send_depth = BATCH);
	struct ibv_send_wr wrs[BATCH];
	struct ibv_wc wcs[BATCH];

	for (uint32_t first = 0; e->active && first < COUNTER_WRAP + 8 * BATCH; first += BATCH) {
		const bool near_the_wrap = first > COUNTER_WRAP - 8 * BATCH;

		for (uint32_t i = 0; i < BATCH; i++) {
			wrs[i] = link_request(link, IBV_WR_RDMA_WRITE, first + i, NULL, 0);
			wrs[i].next = i + 1 < BATCH ? &wrs[i + 1] : NULL;
		}
		if (near_the_wrap) {
			OK(ibv_req_notify_cq(cq, 0));
			expect_no_cq_event(cq->channel);
		}
		post_request(link, wrs);
		if (near_the_wrap)
			expect_cq_event(cq);
		for (int done = 0, got; done < BATCH; done += got) {
			AWAIT((got = ibv_poll_cq(cq, BATCH - done, &wcs[done])) != 0);
			assert_true(got > 0);
		}
		for (uint32_t i = 0; i < BATCH; i++)
			assert_true(wcs[i].status == IBV_WC_SUCCESS && wcs[i].wr_id == first + i);
	}
	link_prove(link);
}

static const struct scenario scenarios[] = {
	PAIR(consumer_counter, .apart = LAYOUT_HOSTS),
};

HARNESS_MAIN(scenarios)
