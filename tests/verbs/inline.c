// SPDX-License-Identifier: MIT
/* Inline data: each size, lists, and the freedom from keys and from keeping the buffer. */
#include "tests/verbs/transfer.h"

/* Past several of mlx4's 64-byte segments and past what BlueFlame takes; the T3 stops at 64. */
static uint32_t ample_inline(const struct end *e)
{
	return has(e, TRAIT_IB_TRANSPORT) ? 300 : 64;
}

static void each_size(struct end *e)
{
	struct link *link = LINK_OPEN(e, .inline_size = ample_inline(e), .send_sges = 3);

	assert_true(link->cap.max_inline_data >= ample_inline(e));
	for (uint32_t length = 1; length <= link->cap.max_inline_data; length++)
		TRANSFER(link, .length = length, .flags = IBV_SEND_INLINE,
			 .send_pieces = 1 + length % 3, .misalign = length % 5);
}

/* Whatever size of WQE a request leads to, all of the grant must be usable. */
static void whole_grant(struct end *e)
{
	const uint32_t most = !has(e, TRAIT_IB_TRANSPORT) ? 64
			      : has(e, TRAIT_LARGEST_WQE) ? 800
							  : 400;

	for (uint32_t asked = most; asked; asked /= 2) {
		struct link *link = LINK_OPEN(e, .inline_size = asked);

		assert_true(link->cap.max_inline_data >= asked);
		TRANSFER(link, .length = link->cap.max_inline_data, .flags = IBV_SEND_INLINE);
	}
}

static void post_from_stack(struct link *link, uint32_t id, uint32_t length)
{
	uint8_t bytes[64];
	struct ibv_sge sge = { (uintptr_t)bytes, length, 0xbad };
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, id, &sge, 1);

	wr.send_flags |= IBV_SEND_INLINE;
	fill_pattern(bytes, length, id);
	post_request(link, &wr);
	explicit_bzero(bytes, sizeof(bytes));
}

/* Where it can, the test withholds the receives, so the data leaves long after the post. */
static void copied_by_the_post(struct end *e)
{
	enum {
		COUNT = 8,
		LENGTH = 50,
		SLOT = 128
	};
	const bool late = has(e, TRAIT_IB_TRANSPORT) && e->scenario->type == IBV_QPT_RC;
	struct link *link = LINK_OPEN(e, .inline_size = 64);

	if (late)
		allow_finding("no-receive");
	if (e->active != late)
		end_sync(e);
	for (uint32_t i = 0; i < COUNT; i++) {
		if (e->active)
			post_from_stack(link, i, LENGTH);
		else
			post_recv(link, i, (size_t)i * SLOT, LENGTH);
	}
	if (e->active == late)
		end_sync(e);
	for (uint32_t i = 0; i < COUNT; i++) {
		if (e->active) {
			expect_sent(link, i, IBV_WR_SEND);
		} else {
			expect_received(link, i, LENGTH);
			check_pattern(e->buffer + i * SLOT + link->header, LENGTH, i);
		}
	}
}

/* Slots are reused, and what a longer request left in one must not leak into a shorter. */
static void mixed_with_gathers(struct end *e)
{
	struct link *link =
		LINK_OPEN(e, .inline_size = ample_inline(e), .send_sges = 4, .send_depth = 2);

	for (uint32_t i = 0; i < 100; i++)
		TRANSFER(link, .length = 1 + i * 37 % ample_inline(e),
			 .flags = i % 3 ? IBV_SEND_INLINE : 0, .send_pieces = 1 + i % 4,
			 .opcode = i % 5 < 2 ? IBV_WR_RDMA_WRITE : IBV_WR_SEND);
}

static const struct scenario scenarios[] = {
	/* One for each layout of WQE. */
	PAIR(each_size),
	PAIR(each_size, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(each_size, .type = IBV_QPT_UC, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM),
	PAIR(each_size, .type = IBV_QPT_UD, .opcode = IBV_WR_SEND_WITH_IMM),
	EACH_PUSH(whole_grant),
	EACH_TYPE(PAIR, copied_by_the_post),
	PAIR(mixed_with_gathers),
};

HARNESS_MAIN(scenarios)
