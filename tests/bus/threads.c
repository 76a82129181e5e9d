// SPDX-License-Identifier: MIT
/* Threads that share a context's register pages break no rule of the bus, and lose no doorbell. */
#include <pthread.h>

#include "tests/support/harness.h"

enum {
	THREADS = 4,
	ROUNDS = 300,
	SMALL = 32,
	LARGE = 200,
	SHARE = 256
};

struct poster {
	struct link *link;
	size_t offset;
	pthread_t thread;
};

/* Inline requests go by BlueFlame where there is one, and the others by doorbell. */
static void *post_and_arm(void *argument)
{
	const struct poster *poster = argument;
	struct link *link = poster->link;

	for (uint32_t round = 1; round <= ROUNDS; round++) {
		const uint32_t length = round % 2 ? SMALL : LARGE;
		struct ibv_sge sge = end_sge(link->end, poster->offset, length);
		struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_WRITE, round, &sge, 1);

		fill_pattern(link->end->buffer + poster->offset, length, round);
		aim_request(&wr, link->remote.buffer.addr + poster->offset,
			    link->remote.buffer.rkey);
		wr.send_flags |= length == SMALL ? IBV_SEND_INLINE : 0;
		OK(ibv_req_notify_cq(link->send_cq, 0));
		post_request(link, &wr);
		expect_cq_event(link->send_cq);
		expect_sent(link, round, IBV_WR_RDMA_WRITE);
	}
	return NULL;
}

static void threads_share_a_context(struct end *e)
{
	struct poster posters[THREADS];

	for (size_t i = 0; i < THREADS; i++) {
		posters[i].link = LINK_OPEN(e, .inline_size = SMALL, .channel = end_channel(e));
		posters[i].offset = i * SHARE;
	}
	for (size_t i = 0; e->active && i < THREADS; i++)
		OK(pthread_create(&posters[i].thread, NULL, post_and_arm, &posters[i]));
	for (size_t i = 0; e->active && i < THREADS; i++)
		OK(pthread_join(posters[i].thread, NULL));
	end_sync(e);
	for (size_t i = 0; i < THREADS; i++)
		check_pattern(e->buffer + posters[i].offset, LARGE, ROUNDS);
	assert_int_equal(count_findings(NULL, NULL), 0);
}

static const struct scenario scenarios[] = {
	PAIR(threads_share_a_context),
};

HARNESS_MAIN(scenarios)
