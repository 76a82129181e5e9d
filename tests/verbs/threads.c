// SPDX-License-Identifier: MIT
/* Threads that post, poll and make objects on one context at the same time. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/harness.h"

#define THREADS 4
#define EACH 250
#define TOTAL (THREADS * EACH)
#define SLOT 64UL

struct crew {
	struct end *end;
	struct link *links[THREADS];
	void (*work)(struct crew *crew, unsigned thread);
	pthread_barrier_t start;
	atomic_uint started, completed;
	atomic_bool seen[TOTAL];
};

static void *start_worker(void *argument)
{
	struct crew *crew = argument;
	const unsigned thread = crew->started++;

	pthread_barrier_wait(&crew->start);
	crew->work(crew, thread);
	return NULL;
}

static void run_crew(struct crew *crew, void (*work)(struct crew *crew, unsigned thread))
{
	pthread_t threads[THREADS];

	crew->work = work;
	crew->started = 0;
	OK(pthread_barrier_init(&crew->start, NULL, THREADS));
	for (size_t i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, start_worker, crew));
	for (size_t i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
	OK(pthread_barrier_destroy(&crew->start));
}

/* A message starts with its number, which also seeds the rest and fixes the length. */
static uint32_t length_of(uint32_t number)
{
	return sizeof(number) + number % 50;
}

static uint32_t check_message(const struct end *e, const struct ibv_wc *wc)
{
	const uint8_t *bytes = e->buffer + wc->wr_id * SLOT;
	uint32_t number;

	memcpy(&number, bytes, sizeof(number));
	assert_int_equal(wc->byte_len, length_of(number));
	check_pattern(bytes + sizeof(number), length_of(number) - sizeof(number), number);
	return number;
}

/* Takes some completions, each of which no thread may have seen. Says whether all are in. */
static bool reap(struct crew *crew, struct ibv_cq *cq)
{
	struct ibv_wc wcs[3];
	const int count = ibv_poll_cq(cq, COUNT_OF(wcs), wcs);

	assert_in_range(count, 0, COUNT_OF(wcs));
	for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
		assert_int_equal(wc->status, IBV_WC_SUCCESS);
		const uint64_t number =
			crew->end->active ? wc->wr_id : check_message(crew->end, wc);

		assert_in_range(number, 0, TOTAL - 1);
		assert_false(atomic_exchange(&crew->seen[number], true));
		crew->completed++;
	}
	return crew->completed == TOTAL;
}

static void reap_all(struct crew *crew, struct ibv_cq *cq)
{
	for (unsigned before; (before = crew->completed) < TOTAL;)
		AWAIT(reap(crew, cq) || crew->completed != before);
}

static void send_and_reap(struct crew *crew, unsigned thread)
{
	struct link *link = crew->links[thread];

	for (uint32_t number = thread * EACH; number < (thread + 1) * EACH; number++) {
		uint8_t *bytes = crew->end->buffer + number * SLOT;
		struct ibv_sge sge = end_sge(crew->end, number * SLOT, length_of(number));
		struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, number, &sge, 1);

		memcpy(bytes, &number, sizeof(number));
		fill_pattern(bytes + sizeof(number), sge.length - sizeof(number), number);
		if (number % 2)
			wr.send_flags |= IBV_SEND_INLINE;
		post_request(link, &wr);
		if (number % 4 == 0)
			reap(crew, link->send_cq);
	}
	reap_all(crew, link->send_cq);
}

static void post_receives(struct crew *crew, unsigned thread)
{
	for (size_t slot = (size_t)thread * EACH; slot < (thread + 1UL) * EACH; slot++)
		post_recv(crew->links[thread], slot, slot * SLOT, SLOT);
}

static void reap_receives(struct crew *crew, unsigned thread)
{
	reap_all(crew, crew->links[thread]->recv_cq);
}

enum sharing {
	ONE_QP,
	A_QP_EACH,
	ONE_SRQ
};

static void post_and_poll(struct end *e)
{
	struct ibv_cq *cq = end_cq(e, TOTAL, NULL);
	struct ibv_srq *srq = e->scenario->arg == ONE_SRQ ? end_srq(e, TOTAL, 1) : NULL;
	struct crew crew = { .end = e };

	for (size_t i = 0; i < THREADS; i++)
		crew.links[i] = i && e->scenario->arg == ONE_QP
					? crew.links[0]
					: LINK_OPEN(e, .send_cq = cq, .recv_cq = cq, .srq = srq,
						    .send_depth = TOTAL, .recv_depth = TOTAL,
						    .inline_size = SLOT);
	if (!e->active)
		run_crew(&crew, post_receives);
	end_sync(e);
	run_crew(&crew, e->active ? send_and_reap : reap_receives);
}

static void make_use_and_destroy(struct crew *crew, unsigned thread)
{
	struct end *e = crew->end;
	struct link *link = crew->links[thread];
	uint8_t *bytes = e->buffer + thread * 1024UL;

	for (uint32_t i = 0; i < 25; i++) {
		struct ibv_mr *mr = MUST(ibv_reg_mr(e->pd, bytes, 1024, ACCESS_ALL));
		struct ibv_cq *cq = MUST(ibv_create_cq(e->context, 8, NULL, NULL, 0));
		struct ibv_qp_init_attr init = { .send_cq = cq,
						 .recv_cq = cq,
						 .cap = { 4, 4, 1, 1, 0 },
						 .qp_type = IBV_QPT_RC };
		struct ibv_qp *qp = MUST(ibv_create_qp(e->pd, &init));
		struct ibv_sge sge = { (uintptr_t)bytes, 1024, mr->lkey };
		struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_READ, i, &sge, 1);

		if (e->active) {
			memset(bytes, POISON, 1024);
			wr.wr.rdma.remote_addr += 8192;
			post_request(link, &wr);
			expect_sent(link, i, IBV_WR_RDMA_READ);
			check_pattern(bytes, 1024, 1);
		}
		OK(ibv_destroy_qp(qp));
		OK(ibv_destroy_cq(cq));
		OK(ibv_dereg_mr(mr));
	}
}

static void objects_come_and_go(struct end *e)
{
	struct crew crew = { .end = e };

	fill_pattern(e->buffer + 8192, 1024, 1);
	for (size_t i = 0; i < THREADS; i++)
		crew.links[i] = LINK_OPEN(e);
	run_crew(&crew, make_use_and_destroy);
}

static void arm_and_write(struct crew *crew, unsigned thread)
{
	struct link *link = crew->links[thread];

	for (uint32_t i = 0; i < EACH; i++) {
		OK(ibv_req_notify_cq(link->send_cq, 0));
		post_op(link, IBV_WR_RDMA_WRITE, i, thread * SLOT, 8);
		expect_cq_event(link->send_cq);
		expect_sent(link, i, IBV_WR_RDMA_WRITE);
	}
}

/* All threads' 64-bit arming doorbells go to one register. */
static void arming(struct end *e)
{
	struct crew crew = { .end = e };

	for (size_t i = 0; i < THREADS; i++)
		crew.links[i] = LINK_OPEN(e, .channel = end_channel(e));
	if (e->active)
		run_crew(&crew, arm_and_write);
}

static const struct scenario scenarios[] = {
	PAIR(post_and_poll, .arg = ONE_QP),
	PAIR(post_and_poll, .arg = A_QP_EACH),
	PAIR(post_and_poll, .arg = ONE_SRQ, .needs = TRAIT_SRQ),
	PAIR(objects_come_and_go),
	PAIR(arming),
};

HARNESS_MAIN(scenarios)
