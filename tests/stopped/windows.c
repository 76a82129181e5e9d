// SPDX-License-Identifier: MIT
/* Rebinding or invalidating a window against a peer that writes through it without a pause. */
#include "tests/support/harness.h"

enum {
	ROUNDS = 100,
	HALF = END_BUFFER_SIZE / 2,
	BYTE = 0x11,
};

struct grant {
	uint64_t address;
	uint32_t key;
};

static int free_window(void *mw)
{
	return ibv_dealloc_mw(mw);
}

/* A length of 0 takes the binding away. */
static void bind_window(struct link *link, struct ibv_mw *mw, struct ibv_mr *mr,
			const uint8_t *start, size_t length)
{
	const struct ibv_mw_bind_info info = { mr, (uintptr_t)start, length,
					       IBV_ACCESS_REMOTE_WRITE };
	struct ibv_send_wr wr =
		link_request(link, length ? IBV_WR_BIND_MW : IBV_WR_LOCAL_INV, 1, NULL, 0);

	if (mw->type == IBV_MW_TYPE_1) {
		OK(ibv_bind_mw(link->qp, mw, &(struct ibv_mw_bind){ 1, IBV_SEND_SIGNALED, info }));
	} else {
		if (length) {
			wr.bind_mw.mw = mw;
			wr.bind_mw.rkey = mw->rkey = ibv_inc_rkey(mw->rkey);
			wr.bind_mw.bind_info = info;
		} else {
			wr.invalidate_rkey = mw->rkey;
		}
		post_request(link, &wr);
	}
	expect_wc(link->send_cq, 1, IBV_WC_SUCCESS);
}

/* A UC QP drops what the window refuses, so the writer can go on. */
static void write_until_told(struct link *link, struct link *control, struct grant grant)
{
	struct ibv_sge sge = end_sge(link->end, 0, HALF);
	struct ibv_wc wc;

	do {
		struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_WRITE, 2, &sge, 1);

		aim_request(&wr, grant.address, grant.key);
		post_request(link, &wr);
		expect_sent(link, 2, IBV_WR_RDMA_WRITE);
	} while (!ibv_poll_cq(control->recv_cq, 1, &wc));
}

static void no_write_follows_the_completion(struct end *e)
{
	struct link *link = LINK_OPEN(e), *control = LINK_OPEN(e, .type = IBV_QPT_RC);
	struct ibv_mr *mr = end_mr(e, e->pd, e->buffer, END_BUFFER_SIZE,
				   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	struct ibv_mw *mw = MUST(ibv_alloc_mw(e->pd, e->scenario->arg));

	end_defer(e, free_window, mw);
	if (e->active)
		memset(e->buffer, BYTE, HALF);
	for (unsigned round = 0; round < ROUNDS; round++) {
		uint8_t *area = e->buffer + round % 2 * HALF;
		struct grant grant = { (uintptr_t)area, 0 };

		if (e->active)
			post_recv(control, 3, HALF, 0);
		else
			bind_window(link, mw, mr, area, HALF);
		grant.key = mw->rkey;
		end_swap(e, e->peer, &grant, &grant, sizeof(grant));
		if (e->active) {
			write_until_told(link, control, grant);
		} else {
			AWAIT(__atomic_load_n(&area[HALF - 1], __ATOMIC_ACQUIRE) == BYTE);
			bind_window(link, mw, mr, area, 0);
			memset(area, POISON, HALF);
			post_op(control, IBV_WR_SEND, 4, 0, 0);
			expect_sent(control, 4, IBV_WR_SEND);
		}
		end_sync(e);
		if (!e->active)
			check_poison(e->buffer, END_BUFFER_SIZE);
	}
}

#define WINDOW(kind)                                                             \
	PAIR(no_write_follows_the_completion, .arg = (kind), .type = IBV_QPT_UC, \
	     .needs = TRAIT_WINDOWS)

static const struct scenario scenarios[] = { WINDOW(IBV_MW_TYPE_1), WINDOW(IBV_MW_TYPE_2) };
HARNESS_MAIN(scenarios)
