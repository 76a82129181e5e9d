// SPDX-License-Identifier: MIT
/* Length errors: a message too long for its receive, its MTU or its port. */
#include <sys/mman.h>

#include "tests/verbs/failure.h"

/* The argument is the room in the receive. The message is one byte longer. */
static void receive_too_short(struct end *e)
{
	const uint32_t room = e->scenario->arg;
	struct link *link = LINK_OPEN(e);

	if (!e->active)
		post_recv(link, 2, 0, room);
	post_recv(link, WITNESS, 65536, 20000);
	end_sync(e);
	if (e->active) {
		fill_pattern(e->buffer, room + 1, 1);
		post_op(link, IBV_WR_SEND, 1, 0, room + 1);
	}
	if (!has(e, TRAIT_IB_TRANSPORT))
		expect_termination(link);
	else if (!e->active)
		expect_wc(link->recv_cq, 2, IBV_WC_LOC_LEN_ERR);
	else if (e->scenario->type == IBV_QPT_RC)
		expect_send_failure(link, 1, IBV_WC_REM_INV_REQ_ERR);
	else
		expect_sent(link, 1, IBV_WR_SEND);
	if (has(e, TRAIT_IB_TRANSPORT) && e->scenario->type == IBV_QPT_RC) {
		expect_wc(link->recv_cq, WITNESS, IBV_WC_WR_FLUSH_ERR);
		expect_state(link, IBV_QPS_ERR);
	} else {
		/* Adapters differ on whether an unreliable receiver survives this. */
		allow_leftovers(e);
	}
	allow_finding("flushed");
	expect_finding("length", NULL);
	if (!e->active)
		check_poison(e->buffer + link->header + room, 4096);
}

/* The receive stays for the next datagram. */
static void datagram_is_dropped(struct end *e)
{
	const uint32_t room = 100;
	struct link *link = LINK_OPEN(e);

	if (!e->active)
		post_recv(link, 2, 0, room);
	end_sync(e);
	if (e->active) {
		post_op(link, IBV_WR_SEND, 1, 0, room + 1);
		expect_sent(link, 1, IBV_WR_SEND);
		post_op(link, IBV_WR_SEND, 3, 0, room);
		expect_sent(link, 3, IBV_WR_SEND);
	} else {
		expect_wc(link->recv_cq, 2, IBV_WC_SUCCESS);
		check_poison(e->buffer + link->header + room, 4096);
	}
	expect_state(link, IBV_QPS_RTS);
	expect_finding("length", "40 of them");
}

static void datagram_beyond_the_mtu(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	post_recv(link, 2, 8192, 8192);
	post_op(link, IBV_WR_SEND, 1, 0, mtu_bytes(e->port.max_mtu) + 1);
	expect_send_failure(link, 1, IBV_WC_LOC_LEN_ERR);
	expect_finding("limit", "MTU");
}

/* The entries name the same memory again and again, which is never touched. */
static void message_beyond_the_port(struct end *e)
{
	enum {
		PIECES = 20
	};
	const uint32_t piece = e->port.max_msg_sz / PIECES + 1;
	void *memory = mmap(NULL, piece, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct link *link = LINK_OPEN(e, .send_sges = PIECES);
	struct ibv_sge sges[PIECES];

	MUST(memory != MAP_FAILED);
	const struct ibv_mr *mr = end_mr(e, e->pd, memory, piece, 0);

	for (size_t i = 0; i < PIECES; i++)
		sges[i] = (struct ibv_sge){ (uintptr_t)memory, piece, mr->lkey };
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, 1, sges, PIECES);

	post_request(link, &wr);
	expect_send_failure(link, 1, IBV_WC_LOC_LEN_ERR);
	expect_finding("limit", NULL);
}

static void atomic_with_little_room(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	if (e->active) {
		post_op(link, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0, 4);
		expect_send_failure(link, 1, IBV_WC_LOC_LEN_ERR);
		check_poison(e->buffer + 4, 4);
	}
	expect_finding("length", NULL);
}

static const struct scenario scenarios[] = {
	PAIR(receive_too_short, .arg = 100),
	PAIR(receive_too_short, .arg = 10000),
	PAIR(receive_too_short, .arg = 100, .type = IBV_QPT_UC),
	PAIR(datagram_is_dropped, .type = IBV_QPT_UD),
	SOLO(datagram_beyond_the_mtu, .type = IBV_QPT_UD),
	SOLO(message_beyond_the_port, .needs = TRAIT_IB_TRANSPORT),
	PAIR(atomic_with_little_room, .needs = TRAIT_ATOMICS | TRAIT_ATOMIC_LENGTH),
};

HARNESS_MAIN(scenarios)
