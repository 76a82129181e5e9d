// SPDX-License-Identifier: MIT
/* Path migration: on request, and by itself when the primary path stops working. */
#include "tests/verbs/failure.h"

/* The alternate path differs only in its service level, by which a query tells them apart. */
#define ALTERNATE_SL 3

static struct ibv_qp_attr query(const struct link *link)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(link->qp, &attr, IBV_QP_AV | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
			&init));
	return attr;
}

/* Each side is armed once it has heard, in traffic, that the other is rearming too. */
static void arm(struct link *link, uint8_t sl)
{
	struct ibv_qp_attr attr = { .alt_ah_attr = link_path(link),
				    .alt_port_num = END_PORT,
				    .alt_timeout = 16,
				    .path_mig_state = IBV_MIG_REARM };

	attr.alt_ah_attr.sl = sl;
	OK(ibv_modify_qp(link->qp, &attr, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE));
	link_prove(link);
	link_prove(link);
	attr = query(link);
	assert_int_equal(attr.path_mig_state, IBV_MIG_ARMED);
	assert_int_equal(attr.alt_ah_attr.sl, sl);
	assert_int_equal(attr.alt_ah_attr.dlid, link->remote.lid);
	end_sync(link->end);
}

static void expect_migrated(struct link *link, uint8_t sl)
{
	link_prove(link);
	expect_async(link->end, IBV_EVENT_PATH_MIG, link->qp);
	const struct ibv_qp_attr attr = query(link);

	assert_int_equal(attr.path_mig_state, IBV_MIG_MIGRATED);
	assert_int_equal(attr.ah_attr.sl, sl);
	assert_int_equal(attr.ah_attr.dlid, link->remote.lid);
}

static void on_request(struct end *e)
{
	struct ibv_qp_attr attr = { .path_mig_state = IBV_MIG_MIGRATED };
	struct link *link = LINK_OPEN(e);

	assert_int_equal(query(link).path_mig_state, IBV_MIG_MIGRATED);
	for (uint8_t sl = ALTERNATE_SL; sl <= ALTERNATE_SL + 1; sl++) {
		arm(link, sl);
		if (e->active)
			OK(ibv_modify_qp(link->qp, &attr, IBV_QP_PATH_MIG_STATE));
		expect_migrated(link, sl);
	}
}

static void when_retries_run_out(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_qp_attr attr = { .ah_attr = path_to_nowhere(link), .timeout = 8 };

	allow_finding("unreachable-peer");
	arm(link, ALTERNATE_SL);
	if (e->active) {
		link_move(link, IBV_QPS_SQD);
		OK(ibv_modify_qp(link->qp, &attr, IBV_QP_AV | IBV_QP_TIMEOUT));
		link_move(link, IBV_QPS_RTS);
	}
	expect_migrated(link, ALTERNATE_SL);
}

static void alternate_on_no_port(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_qp_attr attr = { .alt_ah_attr = link_path(link) };

	attr.alt_port_num = attr.alt_ah_attr.port_num = e->device.phys_port_cnt + 1;
	assert_int_equal(ibv_modify_qp(link->qp, &attr, IBV_QP_ALT_PATH), EINVAL);
	expect_finding("bad-qp-attr", NULL);
}

static const struct scenario scenarios[] = {
	PAIR(on_request, .needs = TRAIT_PATH_MIGRATION),
	PAIR(when_retries_run_out, .needs = TRAIT_PATH_MIGRATION),
	SOLO(alternate_on_no_port, .needs = TRAIT_PATH_MIGRATION),
};

HARNESS_MAIN(scenarios)
