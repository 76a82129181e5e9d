// SPDX-License-Identifier: MIT
/*
 * Counts the calls that copy between processes, to show that each way of sparing them is taken.
 * A timer or the scheduler can spoil any one try, so each scenario tries until its deadline.
 */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/staging/warm.h"

enum {
	LENGTH = 300,
	WRITES = 8,
	LARGE = 16 << 20,
	MOST_ARGUMENTS = 6,
};

static atomic_uint copy_calls;

/* Takes the place of libc's, for the simulator too. Like that, it reads all six arguments. */
__attribute__((visibility("default"), no_sanitize("address", "thread"))) long syscall(long number,
										      ...)
{
	static long (*_Atomic next)(long number, ...);
	long words[MOST_ARGUMENTS];
	va_list list;

	if (!next)
		next = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	va_start(list, number);
	for (unsigned i = 0; i < MOST_ARGUMENTS; i++)
		words[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_process_vm_readv || number == SYS_process_vm_writev)
		copy_calls++;
	return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

static uint64_t calls_of_both_since(struct end *e, unsigned before)
{
	const unsigned calls = copy_calls - before;

	return calls + end_swap_number(e, calls);
}

static uint64_t calls_for_a_send(struct end *e)
{
	struct link *link = warm_up(LINK_OPEN(e), true);
	const unsigned before = copy_calls;

	if (e->active)
		fill_pattern(e->buffer, LENGTH, link->qp->qp_num);
	else
		post_recv(link, 2, 0, LENGTH);
	end_sync(e);
	if (e->active) {
		post_op(link, IBV_WR_SEND, 1, 0, LENGTH);
	} else {
		expect_received(link, 2, LENGTH);
		check_pattern(e->buffer, LENGTH, link->remote.qpn);
	}
	end_sync(e);
	if (e->active)
		expect_sent(link, 1, IBV_WR_SEND);
	end_release(e, link);
	return calls_of_both_since(e, before);
}

static void a_staged_send_needs_none(struct end *e)
{
	AWAIT(calls_for_a_send(e) == 0);
}

static uint64_t calls_for_writes(struct end *e)
{
	struct link *link = LINK_OPEN(e, .send_depth = WRITES);
	unsigned before;

	/* These show the QP that a write to this peer takes a call. */
	for (unsigned i = 0; e->active && i < 3; i++) {
		post_op(link, IBV_WR_RDMA_WRITE, i, 0, LENGTH);
		expect_sent(link, i, IBV_WR_RDMA_WRITE);
	}
	warm_up(link, false);
	before = copy_calls;
	for (unsigned i = 0; e->active && i < WRITES; i++)
		post_op(link, IBV_WR_RDMA_WRITE, i, 0, LENGTH);
	for (unsigned i = 0; e->active && i < WRITES; i++)
		expect_sent(link, i, IBV_WR_RDMA_WRITE);
	end_sync(e);
	end_release(e, link);
	return calls_of_both_since(e, before);
}

static void small_writes_share_one(struct end *e)
{
	AWAIT(calls_for_writes(e) == 1);
}

/* The write is so long that the target gets a turn during it, even if there is only one CPU. */
static void a_polling_target_makes_some(struct end *e)
{
	uint8_t *memory = end_memory(e, LARGE);
	const struct ibv_mr *mr = end_mr(e, e->pd, memory, LARGE, ACCESS_ALL);
	const struct remote remote = end_swap_region(e, mr);
	struct link *link = LINK_OPEN(e);
	struct ibv_sge sge = { (uintptr_t)memory, LARGE, mr->lkey };
	struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_WRITE, 1, &sge, 1);
	bool has_helped = false;

	aim_request(&wr, remote.addr, remote.rkey);
	if (e->active)
		fill_pattern(memory, LARGE, 1);
	for (struct wait wait = { 0 }; !has_helped; keep_waiting(&wait, "the target's copy")) {
		const unsigned before = copy_calls;

		if (!e->active)
			post_recv(link, 2, 0, 0);
		end_sync(e);
		if (e->active) {
			for (unsigned i = 0; i < 2; i++) {
				post_request(link, &wr);
				expect_sent(link, 1, IBV_WR_RDMA_WRITE);
			}
			post_op(link, IBV_WR_SEND, 1, 0, 0);
			expect_sent(link, 1, IBV_WR_SEND);
		} else {
			assert_int_equal(spin_for_wc(link->recv_cq).status, IBV_WC_SUCCESS);
			has_helped = copy_calls != before;
		}
		has_helped |= end_swap_number(e, has_helped);
	}
	check_pattern(memory, LARGE, 1);
}

static const struct scenario scenarios[] = {
	APART(a_staged_send_needs_none),
	APART(small_writes_share_one),
	APART(a_polling_target_makes_some),
};
HARNESS_MAIN(scenarios)
