// SPDX-License-Identifier: MIT
/* Send WQEs that the program writes itself: right ones, and the findings for wrong ones. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/mlx5/bare.h"

#define LANDING 4096

static void expect_done(struct bare *bare, uint16_t index, uint8_t opcode)
{
	const struct mlx5_cqe64 *cqe = bare_poll(&bare->sends, MLX5_CQE_REQ);

	assert_int_equal(be16toh(cqe->wqe_counter), index);
	assert_int_equal(be32toh(cqe->sop_drop_qpn),
			 (uint32_t)opcode << 24 | bare->link->qp->qp_num);
}

/* Sizes of 1 to 16 blocks bring every kind of segment to the ring's end. */
static void run_round_the_end_of_the_ring(struct end *e)
{
	struct bare bare = bare_take(LINK_OPEN(e, .send_depth = 4));

	assert_int_equal(bare.qp.sq.wqe_cnt, 16);
	for (uint32_t i = 0; i < 100; i++) {
		const uint32_t in_wqe = i * 37 % 973, length = in_wqe + 10;
		const uint16_t index = bare.blocks;
		struct wqe wqe = wqe_begin(&bare, MLX5_OPCODE_RDMA_WRITE);

		fill_pattern(e->buffer, length, i);
		memset(e->buffer + LANDING, POISON, 1024);
		wqe_add_remote(&wqe, bare.link, LANDING);
		wqe_add_inline(&wqe, e->buffer, in_wqe);
		wqe_add_data(&wqe, bare.link, in_wqe, 10);
		bare_post(&bare, &wqe);
		expect_done(&bare, index, MLX5_OPCODE_RDMA_WRITE);
		check_pattern(e->buffer + LANDING, length, i);
		check_poison(e->buffer + LANDING + length, 8);
	}
}

/* The counters of blocks have 16 bits. */
static void one_doorbell_for_many_past_the_counter(struct end *e)
{
	struct bare bare = bare_take(LINK_OPEN(e, .send_depth = 256));

	for (uint32_t posted = 0; posted < 70000; posted += 1000) {
		struct wqe wqe;

		for (int i = 0; i < 999; i++) {
			wqe = wqe_begin(&bare, MLX5_OPCODE_NOP);
			wqe.control.fm_ce_se = 0;
			bare_write(&bare, &wqe);
		}
		wqe = wqe_begin(&bare, MLX5_OPCODE_RDMA_WRITE);
		fill_pattern(e->buffer, 8, posted);
		wqe_add_remote(&wqe, bare.link, LANDING);
		wqe_add_data(&wqe, bare.link, 0, 8);
		bare_post(&bare, &wqe);
		expect_done(&bare, posted + 999, MLX5_OPCODE_RDMA_WRITE);
		check_pattern(e->buffer + LANDING, 8, posted);
	}
}

static void expect_failure(struct bare *bare, uint8_t syndrome)
{
	const struct mlx5_err_cqe *cqe = (const void *)bare_poll(&bare->sends, MLX5_CQE_REQ_ERR);

	assert_int_equal(cqe->syndrome, syndrome);
	assert_int_equal(cqe->wqe_counter, 0);
	check_poison(bare->link->end->buffer + LANDING, 128);
}

/* Its 16 bytes have no room for a GID, so RoCE cannot do with them. */
static void short_address_vector(struct end *e)
{
	struct bare bare = bare_take(LINK_OPEN(e));
	struct wqe wqe = wqe_begin(&bare, MLX5_OPCODE_SEND);
	const struct mlx5_wqe_av av = { .key.qkey.qkey = htobe32(LINK_QKEY),
					.dqp_dct = htobe32(bare.link->remote.qpn),
					.rlid = htobe16(bare.link->remote.lid) };

	post_recv(bare.link, 1, LANDING, 100);
	fill_pattern(e->buffer, 100, 1);
	wqe_add(&wqe, &av, 16);
	wqe_add_data(&wqe, bare.link, 0, 100);
	bare_post(&bare, &wqe);
	if (has(e, TRAIT_LIDS)) {
		expect_done(&bare, 0, MLX5_OPCODE_SEND);
		bare_poll(&bare.receives, MLX5_CQE_RESP_SEND);
		check_pattern(e->buffer + LANDING + GRH_SIZE, 100, 1);
	} else {
		expect_failure(&bare, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
		expect_finding("bad-request",
			       "MLX5_EXTENDED_UD_AV [WQE at block 0: opcode 0x0a SEND");
	}
}

enum flaw {
	STALE_INDEX,
	OTHER_QP,
	NO_SIZE,
	TOO_SHORT,
	UNKNOWN_OPCODE,
	INLINE_BEYOND_SIZE,
	RECORD_TOO_SMALL,
	RECORD_TOO_LARGE,
};

static void malformed(struct end *e)
{
	static const char *const texts[][2] = {
		[STALE_INDEX] = { "index is not the counter", "RDMA_WRITE, index 7, " },
		[OTHER_QP] = { "names another QP", "qpn 0x1234, ds 9, fm_ce_se 0x08]" },
		[NO_SIZE] = { "size is out of range", "ds 0, " },
		[TOO_SHORT] = { "too short for its opcode", "ds 1, " },
		[UNKNOWN_OPCODE] = { "opcode that the adapter lacks", "opcode 0x14 unknown, " },
		[INLINE_BEYOND_SIZE] = { "inline data runs past", "ds 4, fm_ce_se 0x08 | raddr: " },
		[RECORD_TOO_SMALL] = { "record ends within its WQE", "ds 9, " },
		[RECORD_TOO_LARGE] = { "more blocks than the ring has", "[WQE at block 0: " },
	};
	/* The CQ has room for a flush of every block. */
	struct bare bare = bare_take(LINK_OPEN(e, .send_cq = end_cq(e, 256, NULL)));
	const enum flaw flaw = e->scenario->arg;
	const uint32_t qpn = flaw == OTHER_QP ? 0x1234 : bare.link->qp->qp_num;
	struct wqe wqe = wqe_begin(&bare, MLX5_OPCODE_RDMA_WRITE);
	const uint8_t units = flaw == NO_SIZE		   ? 0
			      : flaw == TOO_SHORT	   ? 1
			      : flaw == INLINE_BEYOND_SIZE ? 4
							   : 9;

	fill_pattern(e->buffer, 100, 1);
	wqe_add_remote(&wqe, bare.link, LANDING);
	wqe_add_inline(&wqe, e->buffer, 100);
	mlx5dv_set_ctrl_seg(&wqe.control, flaw == STALE_INDEX ? 7 : 0,
			    flaw == UNKNOWN_OPCODE ? 0x14 : MLX5_OPCODE_RDMA_WRITE, 0, qpn,
			    MLX5_WQE_CTRL_CQ_UPDATE, units, 0, 0);
	bare_write(&bare, &wqe);
	if (flaw == RECORD_TOO_SMALL)
		bare.blocks = 1;
	else if (flaw == RECORD_TOO_LARGE)
		bare.blocks = bare.qp.sq.wqe_cnt + 1;
	bare_ring(&bare);
	expect_failure(&bare, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
	expect_finding("bad-request", texts[flaw][0]);
	expect_finding("bad-request", texts[flaw][1]);
}

static void empty_data_segment_is_huge(struct end *e)
{
	struct bare bare = bare_take(LINK_OPEN(e));
	struct wqe wqe = wqe_begin(&bare, MLX5_OPCODE_RDMA_WRITE);

	wqe_add_remote(&wqe, bare.link, LANDING);
	wqe_add_data(&wqe, bare.link, 0, 0);
	bare_post(&bare, &wqe);
	expect_failure(&bare, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR);
	expect_finding("protection", "data: length 0, which means 2 GiB");
}

static void refused_wqe_is_shown_whole(struct end *e)
{
	struct bare bare = bare_take(LINK_OPEN(e));
	const struct link *link = bare.link;
	struct wqe wqe = wqe_begin(&bare, MLX5_OPCODE_RDMA_WRITE);
	char text[256];

	wqe_add_remote(&wqe, link, END_BUFFER_SIZE);
	wqe_add_inline(&wqe, e->buffer, 5);
	wqe_add_data(&wqe, link, 0, 20);
	bare_post(&bare, &wqe);
	expect_failure(&bare, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	snprintf(text, sizeof(text),
		 "[WQE at block 0: opcode 0x08 RDMA_WRITE, index 0, qpn %#x, ds 4, fm_ce_se 0x08 | "
		 "raddr: %#" PRIx64
		 ", rkey %#x | inline: 5 bytes | data: 20 bytes at %p, lkey %#x]",
		 link->qp->qp_num, link->remote.buffer.addr + END_BUFFER_SIZE, e->mr->rkey,
		 (void *)e->buffer, e->mr->lkey);
	expect_finding("protection", text);
}

/* BlueFlame is off, so a copy of the WQE to the register is a mistake. */
static void blueflame_copy(struct end *e)
{
	struct bare bare = bare_take(LINK_OPEN(e));

	assert_int_equal(bare.qp.bf.size, 0);
	((volatile uint64_t *)bare.qp.bf.reg)[1] = 0;
	expect_finding("bad-doorbell", "at 0x808");
}

static const struct scenario scenarios[] = {
	SOLO(run_round_the_end_of_the_ring),
	SOLO(one_doorbell_for_many_past_the_counter),
	SOLO(short_address_vector, .type = IBV_QPT_UD),
	SOLO(malformed, .arg = STALE_INDEX),
	SOLO(malformed, .arg = OTHER_QP),
	SOLO(malformed, .arg = NO_SIZE),
	SOLO(malformed, .arg = TOO_SHORT),
	SOLO(malformed, .arg = UNKNOWN_OPCODE),
	SOLO(malformed, .arg = INLINE_BEYOND_SIZE),
	SOLO(malformed, .arg = RECORD_TOO_SMALL),
	SOLO(malformed, .arg = RECORD_TOO_LARGE),
	SOLO(empty_data_segment_is_huge),
	SOLO(refused_wqe_is_shown_whole),
	SOLO(blueflame_copy),
};

HARNESS_MAIN(scenarios)
