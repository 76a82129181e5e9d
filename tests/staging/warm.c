// SPDX-License-Identifier: MIT
/* A QP first sends some requests in the ordinary way, and its peer must have been seen to spin. */
#include "tests/staging/warm.h"

#include <stdlib.h>

enum {
	/* Two for the rules to be cached, and as many as a QP then sends directly. */
	WARM_REQUESTS = 18,
	SPINS = 20000,
};

struct link *warm_up(struct link *link, bool spins)
{
	struct end *e = link->end;
	struct ibv_wc wc;

	for (unsigned i = 0; e->active && i < WARM_REQUESTS; i++) {
		post_op(link, IBV_WR_RDMA_READ, i, END_BUFFER_SIZE - 8, 8);
		expect_sent(link, i, IBV_WR_RDMA_READ);
	}
	for (unsigned i = 0; !e->active && spins && i < 16; i++)
		OK(ibv_poll_cq(link->recv_cq, 1, &wc));
	end_sync(e);
	return link;
}

struct ibv_wc spin_for_wc(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	for (struct wait wait = { 0 };; keep_waiting(&wait, "a completion")) {
		for (unsigned i = 0; i < SPINS; i++) {
			const int count = ibv_poll_cq(cq, 1, &wc);

			assert_in_range(count, 0, 1);
			if (count)
				return wc;
		}
	}
}

void spin_for_pattern(struct ibv_cq *cq, const uint8_t *bytes, size_t length, uint32_t seed)
{
	uint8_t *expected = MUST(malloc(length));
	const volatile uint8_t *last = bytes + length - 1;
	struct ibv_wc wc;

	fill_pattern(expected, length, seed);
	for (struct wait wait = { 0 }; *last != expected[length - 1];
	     keep_waiting(&wait, "the last byte")) {
		for (unsigned i = 0; i < SPINS && *last != expected[length - 1]; i++)
			OK(ibv_poll_cq(cq, 1, &wc));
	}
	free(expected);
	await_pattern(bytes, length, seed);
}
