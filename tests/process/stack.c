// SPDX-License-Identifier: MIT
/* The adapter runs on its caller's stack, and takes no more of it than docs/process.md says. */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

#include "tests/support/harness.h"

enum {
	MOST_TAKEN = 64 << 10,
	STACK_BYTES = 1 << 20,
	LARGE = 40000,
};

struct run {
	struct end *end;
	uintptr_t first_frame;
};

static void fetch_and_store(struct link *link)
{
	uint8_t *bytes = link->end->buffer;

	fill_pattern(bytes, LARGE, 1);
	post_op(link, IBV_WR_RDMA_WRITE, 1, 0, LARGE);
	expect_sent(link, 1, IBV_WR_RDMA_WRITE);
	memset(bytes, POISON, LARGE);
	post_op(link, IBV_WR_RDMA_READ, 2, 0, LARGE);
	expect_sent(link, 2, IBV_WR_RDMA_READ);
	check_pattern(bytes, LARGE, 1);
}

/* A finding goes deepest. */
static void fail_a_write(struct link *link)
{
	struct ibv_sge sge = end_sge(link->end, 0, 8);
	struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_WRITE, 3, &sge, 1);

	wr.wr.rdma.rkey ^= 0x100000;
	post_request(link, &wr);
	next_wc(link->send_cq);
}

static void *use_verbs(void *argument)
{
	struct run *run = argument;
	struct end *e = run->end;
	struct link *link = LINK_OPEN(e);

	run->first_frame = (uintptr_t)__builtin_frame_address(0);
	OK(ibv_dereg_mr(MUST(ibv_reg_mr(e->pd, e->buffer, LARGE, ACCESS_ALL))));
	/* Enough of them to take the fast paths too. */
	for (int i = 0; i < 40; i++)
		link_prove(link);
	end_sync(e);
	for (int i = 0; i < 40 && e->active; i++)
		fetch_and_store(link);
	if (e->active)
		fail_a_write(link);
	expect_finding("protection", NULL);
	allow_finding(NULL);
	allow_leftovers(e);
	return NULL;
}

static void verbs_fit_the_stated_stack(struct end *e)
{
	uint8_t *stack =
		mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const uint8_t *deepest = stack;
	struct run run = { .end = e };
	pthread_attr_t attr;
	pthread_t thread;

	assert_ptr_not_equal(stack, MAP_FAILED);
	memset(stack, POISON, STACK_BYTES);
	OK(pthread_attr_init(&attr));
	OK(pthread_attr_setstack(&attr, stack, STACK_BYTES));
	OK(pthread_create(&thread, &attr, use_verbs, &run));
	OK(pthread_join(thread, NULL));
	OK(pthread_attr_destroy(&attr));
	while (*deepest == POISON)
		deepest++;
	printf("%zu bytes of the stack were used\n", run.first_frame - (uintptr_t)deepest);
	assert_in_range(run.first_frame - (uintptr_t)deepest, 1, MOST_TAKEN);
	OK(munmap(stack, STACK_BYTES));
}

static const struct scenario scenarios[] = {
	PAIR(verbs_fit_the_stated_stack),
	PAIR(verbs_fit_the_stated_stack, .options = "--check=strict", .status = 3),
};

HARNESS_MAIN(scenarios)
