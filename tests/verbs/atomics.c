// SPDX-License-Identifier: MIT
/* Compare-and-swap and fetch-and-add: their values, and their atomicity between processes. */
#include "tests/support/harness.h"

/* Acts on the word at the start of the peer's buffer, and gives its old value. */
static uint64_t apply(struct link *link, enum ibv_wr_opcode opcode, uint64_t compare_add,
		      uint64_t swap)
{
	struct ibv_sge sge = end_sge(link->end, 64, 8);
	struct ibv_send_wr wr = link_request(link, opcode, swap, &sge, 1);
	uint64_t old;

	wr.wr.atomic.compare_add = compare_add;
	wr.wr.atomic.swap = swap;
	post_request(link, &wr);
	assert_int_equal(expect_sent(link, swap, opcode).byte_len, 8);
	memcpy(&old, link->end->buffer + 64, sizeof(old));
	return old;
}

static uint64_t *word_of(const struct end *e)
{
	return (uint64_t *)e->buffer;
}

static void values(struct end *e)
{
	static const struct step {
		enum ibv_wr_opcode opcode;
		uint64_t compare_add, swap, after;
	} steps[] = {
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, 0x01020304ffffffff, 99, 0x01020304ffffffff },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0, 0x0102030500000000 },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0, 0x0102030500000000 },
		{ IBV_WR_ATOMIC_CMP_AND_SWP, 0x0102030500000001, 5, 0x0102030500000000 },
		{ IBV_WR_ATOMIC_CMP_AND_SWP, 0x8102030500000000, 5, 0x0102030500000000 },
		{ IBV_WR_ATOMIC_CMP_AND_SWP, 0x0102030500000000, UINT64_MAX - 1, UINT64_MAX - 1 },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, 5, 0, 3 },
	};
	uint64_t before = *word_of(e) = 0;
	struct link *link = LINK_OPEN(e);

	for (const struct step *step = steps; step < steps + COUNT_OF(steps); step++) {
		if (e->active)
			assert_int_equal(apply(link, step->opcode, step->compare_add, step->swap),
					 before);
		end_sync(e);
		if (!e->active)
			assert_int_equal(*word_of(e), step->after);
		end_sync(e);
		before = step->after;
	}
	check_poison(e->buffer + 8, 56);
	check_poison(e->buffer + 72, 56);
}

static void list_of_adds(struct end *e)
{
	enum {
		COUNT = 16
	};
	struct ibv_send_wr wrs[COUNT];
	struct ibv_sge sges[COUNT];

	*word_of(e) = 0;
	struct link *link = LINK_OPEN(e, .rd_atomic = 2);

	if (!e->active)
		return;
	for (size_t i = 0; i < COUNT; i++) {
		sges[i] = end_sge(e, 8 * i, 8);
		wrs[i] = link_request(link, IBV_WR_ATOMIC_FETCH_AND_ADD, i, &sges[i], 1);
		wrs[i].wr.atomic.compare_add = 10;
		wrs[i].send_flags = i + 1 < COUNT ? 0 : IBV_SEND_SIGNALED;
		wrs[i].next = i + 1 < COUNT ? &wrs[i + 1] : NULL;
	}
	post_request(link, wrs);
	expect_sent(link, COUNT - 1, IBV_WR_ATOMIC_FETCH_AND_ADD);
	for (size_t i = 0; i < COUNT; i++)
		assert_int_equal(word_of(e)[i], 10 * i);
}

/* Adds one to the peer's word, and gives the value that it had. */
static uint64_t take_ticket(struct link *link, bool by_swap, uint64_t guess)
{
	if (!by_swap)
		return apply(link, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0);
	for (;;) {
		uint64_t old = apply(link, IBV_WR_ATOMIC_CMP_AND_SWP, guess, guess + 1);

		if (old == guess)
			return old;
		guess = old;
	}
}

/* Each ticket must be drawn exactly once. The argument is the length of the word's region. */
static void contention(struct end *e)
{
	enum {
		TICKETS = 1500
	};
	const uint64_t total = (uint64_t)TICKETS * (e->scenario->ends - 1);
	uint64_t sum = 0, ticket = 0;

	*word_of(e) = 0;
	struct ibv_mr *mr = end_mr(e, e->pd, e->buffer, e->scenario->arg, ACCESS_ALL);

	if (e->active) {
		for (unsigned peer = 1; peer < e->scenario->ends; peer++) {
			LINK_OPEN(e, .peer = peer);
			end_swap(e, peer, &mr->rkey, &(uint32_t){ 0 }, sizeof(mr->rkey));
		}
		end_sync(e);
		for (unsigned peer = 1; peer < e->scenario->ends; peer++) {
			end_swap(e, peer, &sum, &ticket, sizeof(ticket));
			sum += ticket;
		}
		assert_int_equal(*word_of(e), total);
		assert_int_equal(sum, total * (total - 1) / 2);
		return;
	}
	struct link *link = LINK_OPEN(e);

	end_swap(e, 0, &mr->rkey, &link->remote.buffer.rkey, sizeof(mr->rkey));
	end_sync(e);
	for (unsigned i = 0; i < TICKETS; i++) {
		ticket = take_ticket(link, (i + e->index) % 2, ticket + 1);
		sum += ticket;
	}
	end_swap_number(e, sum);
}

static void misaligned(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	if (e->active) {
		post_op(link, e->scenario->opcode, 1, 4, 8);
		expect_wc(link->send_cq, 1, IBV_WC_REM_INV_REQ_ERR);
	} else {
		expect_async(e, IBV_EVENT_QP_REQ_ERR, link->qp);
	}
	expect_finding("bad-request", NULL);
	expect_state(link, IBV_QPS_ERR);
	check_poison(e->buffer, 16);
}

static const struct scenario scenarios[] = {
	PAIR(values, .needs = TRAIT_ATOMICS),
	PAIR(list_of_adds, .needs = TRAIT_ATOMICS),
	GROUP(5, contention, .needs = TRAIT_ATOMICS, .arg = END_BUFFER_SIZE),
	GROUP(5, contention, .needs = TRAIT_ATOMICS, .arg = 8),
	PAIR(misaligned, .opcode = IBV_WR_ATOMIC_CMP_AND_SWP),
	PAIR(misaligned, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD),
};

HARNESS_MAIN(scenarios)
