// SPDX-License-Identifier: MIT
/* A user's program: threads that move data, and then the mistake that the argument names. */
#include <limits.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/preload/loopback.h"

enum {
	THREADS = 3,
	ROUNDS = 10,
	/* Enough for the simulator to start sharing the pages. */
	RALLY = 150,
	LONGEST_INLINE = 180,
	PAGE = 4096
};

static volatile int shared;

static void *work(void *unused)
{
	struct loopback loopback;

	loopback_open(&loopback);
	for (int i = 0; i < ROUNDS; i++)
		loopback_exchange(&loopback);
	loopback_close(&loopback);
	return unused;
}

struct player {
	struct loopback loopback;
	struct ibv_mr *mr; /* a page to send from, then one to receive into */
	bool serves;
	bool sends_inline;
};

static void await_completion(const struct player *player)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(player->loopback.cq, 1, &wc)))
		sched_yield();
	REQUIRE(count == 1 && wc.status == IBV_WC_SUCCESS);
}

/* Nothing but the messages orders the two threads. Receives come late, so sends are retried. */
static void *play(void *argument)
{
	const struct player *player = argument;
	/* On mlx5 the first two arrive in their CQE, and the others may wrap round the send ring.
	 */
	static const uint32_t inline_lengths[] = { 20, 60, 100, 150, LONGEST_INLINE };
	uint8_t *out = player->mr->addr, *in = out + PAGE;

	for (int stroke = 0; stroke < RALLY; stroke++) {
		const bool sends = player->serves == (stroke % 2 == 0);
		const uint32_t length = player->sends_inline
						? inline_lengths[stroke % (sizeof(inline_lengths) /
									   sizeof(*inline_lengths))]
						: PAGE;
		struct ibv_sge sge = { (uintptr_t)(sends ? out : in), length, player->mr->lkey };
		struct ibv_send_wr send = { .sg_list = &sge,
					    .num_sge = 1,
					    .opcode = IBV_WR_SEND,
					    .send_flags =
						    player->sends_inline ? IBV_SEND_INLINE : 0 };
		struct ibv_recv_wr receive = { .sg_list = &sge, .num_sge = 1 };
		struct ibv_send_wr *bad_send;
		struct ibv_recv_wr *bad_receive;

		memset(out, stroke, PAGE);
		memset(in, ~stroke, PAGE);
		REQUIRE(sends ? !ibv_post_send(player->loopback.qp, &send, &bad_send)
			      : !ibv_post_recv(player->loopback.qp, &receive, &bad_receive));
		await_completion(player);
		REQUIRE(sends || !memcmp(in, out, length));
	}
	return NULL;
}

static void rally_between_threads(bool sends_inline)
{
	struct player players[2] = { { .serves = true } };
	pthread_t threads[2];

	for (int i = 0; i < 2; i++) {
		players[i].sends_inline = sends_inline;
		loopback_open_inline(&players[i].loopback, sends_inline ? LONGEST_INLINE : 0);
		players[i].mr = ibv_reg_mr(players[i].loopback.pd, aligned_alloc(PAGE, 2 * PAGE),
					   2 * PAGE, IBV_ACCESS_LOCAL_WRITE);
		REQUIRE(players[i].mr);
	}
	for (int i = 0; i < 2; i++)
		reconnect(players[i].loopback.qp, players[!i].loopback.qp->qp_num);
	for (int i = 0; i < 2; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, play, &players[i]));
	for (int i = 0; i < 2; i++)
		REQUIRE(!pthread_join(threads[i], NULL));
	for (int i = 0; i < 2; i++) {
		void *pages = players[i].mr->addr;

		REQUIRE(!ibv_dereg_mr(players[i].mr));
		free(pages);
		loopback_close(&players[i].loopback);
	}
}

/* The child's leak search meets whatever the simulator dropped at the fork. */
static void exit_in_a_child(void)
{
	static struct rdma_cm_id *id;
	struct sockaddr_in any = { .sin_family = AF_INET };
	int status;

	REQUIRE(!rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	REQUIRE(!rdma_bind_addr(id, (struct sockaddr *)&any) && !rdma_listen(id, 1));
	if (!fork())
		exit(0);
	REQUIRE(wait(&status) > 0 && status == 0);
	REQUIRE(!rdma_destroy_id(id));
}

static void *race(void *unused)
{
	shared++;
	return unused;
}

static void in_threads(void *(*body)(void *))
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, body, NULL));
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_join(threads[i], NULL));
}

int main(int argc, char **argv)
{
	const char *mistake = argc > 1 ? argv[1] : "";
	static struct loopback loopback;

	in_threads(work);
	loopback_open(&loopback);
	loopback_exchange(&loopback);
	if (!*mistake || !strcmp(mistake, "inline"))
		rally_between_threads(*mistake);
	if (!strcmp(mistake, "fork"))
		exit_in_a_child();
	if (!strcmp(mistake, "overflow"))
		loopback.buffer[loopback.mr->length] = 1;
	if (!strcmp(mistake, "wild"))
		*(int *)(uintptr_t)(shared + 16) = 1;
	if (!strcmp(mistake, "arithmetic"))
		shared = INT_MAX - 1 + argc;
	if (!strcmp(mistake, "race"))
		in_threads(race);
	loopback_close(&loopback);
	return 0;
}
