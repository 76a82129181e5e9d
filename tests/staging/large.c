// SPDX-License-Identifier: MIT
/* Large messages, of which a polling peer copies a part, while that peer is stopped again and
 * again. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/staging/warm.h"
#include "tests/stopped/control.h"

enum {
	SIZE = (1 << 20) + 77,
	ROUNDS = 40
};

static void transfer(struct link *link, enum ibv_wr_opcode opcode, struct ibv_sge sge,
		     struct remote remote)
{
	struct ibv_send_wr wr = link_request(link, opcode, 1, &sge, 1);

	aim_request(&wr, remote.addr, remote.rkey);
	post_request(link, &wr);
	expect_sent(link, 1, opcode);
}

static pid_t peer;

static void stop_peer(int number)
{
	(void)number;
	kill(peer, SIGSTOP);
}

/* A copy that the peer finished after it was continued would undo the write that follows. */
static void a_stopped_helper_is_not_waited_for(struct end *e)
{
	uint8_t *memory = end_memory(e, 3 * SIZE), *first = memory, *second = first + SIZE,
		*back = second + SIZE;
	const struct ibv_mr *mr = end_mr(e, e->pd, memory, 3 * SIZE, ACCESS_ALL);
	const struct remote remote = end_swap_region(e, mr);
	struct link *link = LINK_OPEN(e);

	peer = swap_pids(e, e->peer);
	if (!e->active) {
		post_recv(link, 2, 0, 0);
		assert_int_equal(spin_for_wc(link->recv_cq).status, IBV_WC_SUCCESS);
		check_pattern(memory, SIZE, 2);
		return;
	}
	fill_pattern(first, SIZE, 1);
	fill_pattern(second, SIZE, 2);
	signal(SIGALRM, stop_peer);
	for (unsigned round = 0; round < ROUNDS; round++) {
		ualarm(300 + 13 * round, 0);
		for (unsigned i = 0; i < 12; i++)
			transfer(link, IBV_WR_RDMA_WRITE,
				 (struct ibv_sge){ (uintptr_t)first, SIZE, mr->lkey }, remote);
		ualarm(0, 0);
		stop_process(peer);
		transfer(link, IBV_WR_RDMA_WRITE,
			 (struct ibv_sge){ (uintptr_t)second, SIZE, mr->lkey }, remote);
		continue_process(peer);
		usleep(500);
		memset(back, POISON, SIZE);
		transfer(link, IBV_WR_RDMA_READ,
			 (struct ibv_sge){ (uintptr_t)back, SIZE, mr->lkey }, remote);
		OK(memcmp(back, second, SIZE));
	}
	post_op(link, IBV_WR_SEND, 1, 0, 0);
	expect_sent(link, 1, IBV_WR_SEND);
}

/* The page is in the half that the receiver copies. */
static void a_protected_page_gives_its_finding(struct end *e)
{
	uint8_t *memory = end_memory(e, SIZE);
	const struct ibv_mr *mr = end_mr(e, e->pd, memory, SIZE, ACCESS_ALL);
	struct ibv_sge sge = { (uintptr_t)memory, SIZE, mr->lkey };
	struct link *link = warm_up(LINK_OPEN(e), true);
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, 1, &sge, 1);

	if (!e->active) {
		OK(mprotect(memory, getpagesize(), PROT_NONE));
		post_recv_list(link, 2, &sge, 1);
	}
	end_sync(e);
	if (e->active)
		post_request(link, &wr);
	assert_int_equal(spin_for_wc(e->active ? link->send_cq : link->recv_cq).status,
			 e->active ? IBV_WC_REM_OP_ERR : IBV_WC_LOC_PROT_ERR);
	expect_finding("stale-registration", NULL);
	OK(mprotect(memory, getpagesize(), PROT_READ | PROT_WRITE));
}

static const struct scenario scenarios[] = {
	APART(a_stopped_helper_is_not_waited_for),
	APART(a_protected_page_gives_its_finding),
};
HARNESS_MAIN(scenarios)
