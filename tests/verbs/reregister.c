// SPDX-License-Identifier: MIT
/* Re-registration: a region's memory, rights and PD change, and the old ones stop applying. */
#include "tests/support/harness.h"

#define LENGTH 10000

/* Writes to the passive end's region, where `bytes` must then change, or must not. */
static void write_to(struct link *link, const struct ibv_mr *mr, uint8_t *bytes, bool works)
{
	struct end *e = link->end;

	memset(bytes, POISON, LENGTH);
	link->remote.buffer.addr = end_swap_number(e, (uintptr_t)bytes);
	link->remote.buffer.rkey = end_swap_number(e, mr->rkey);
	if (e->active) {
		fill_pattern(e->buffer, LENGTH, 1);
		post_op(link, IBV_WR_RDMA_WRITE, 1, 0, LENGTH);
		expect_wc(link->send_cq, 1, works ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
	} else if (works) {
		await_pattern(bytes, LENGTH, 1);
	} else {
		expect_async(e, IBV_EVENT_QP_ACCESS_ERR, link->qp);
		expect_finding("protection", NULL);
		check_poison(bytes, LENGTH);
	}
	end_sync(e);
}

static void other_memory(struct end *e)
{
	uint8_t *before = end_memory(e, LENGTH), *after = end_memory(e, LENGTH + 7) + 7;
	struct ibv_mr *mr = end_mr(e, e->pd, before, LENGTH, ACCESS_ALL);
	struct link *link = LINK_OPEN(e);

	write_to(link, mr, before, true);
	OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, after, LENGTH, 0));
	assert_ptr_equal(mr->addr, after);
	write_to(link, mr, after, true);
	write_to(link, mr, before, false);
}

static void other_rights(struct end *e)
{
	uint8_t *bytes = end_memory(e, LENGTH);
	struct ibv_mr *mr = end_mr(e, e->pd, bytes, LENGTH, IBV_ACCESS_LOCAL_WRITE);
	struct link *link = LINK_OPEN(e);

	OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ACCESS_ALL));
	write_to(link, mr, bytes, true);
	OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_LOCAL_WRITE));
	write_to(link, mr, bytes, false);
}

static void other_pd(struct end *e)
{
	uint8_t *bytes = end_memory(e, LENGTH);
	struct ibv_pd *before = end_pd(e), *after = end_pd(e);
	struct ibv_mr *mr = end_mr(e, before, bytes, LENGTH, ACCESS_ALL);
	struct link *link = LINK_OPEN(e);

	OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, e->pd, NULL, 0, 0));
	end_release(e, before);
	write_to(link, mr, bytes, true);
	OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, after, NULL, 0, 0));
	assert_int_equal(ibv_dealloc_pd(after), EBUSY);
	expect_finding("in-use", NULL);
	write_to(link, mr, bytes, false);
}

/* Whatever the cause, the region can still be deregistered. */
static void refused(struct end *e)
{
	allow_finding(NULL);
	assert_int_equal(ibv_rereg_mr(e->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
				      IBV_ACCESS_REMOTE_WRITE),
			 IBV_REREG_MR_ERR_CMD);
	if (has(e, TRAIT_REREGISTER))
		expect_finding(NULL, NULL);
}

static const struct scenario scenarios[] = {
	PAIR(other_memory, .needs = TRAIT_REREGISTER),
	PAIR(other_rights, .needs = TRAIT_REREGISTER),
	PAIR(other_pd, .needs = TRAIT_REREGISTER),
	SOLO(refused),
};

HARNESS_MAIN(scenarios)
