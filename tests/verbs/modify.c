// SPDX-License-Identifier: MIT
/* What ibv_modify_qp() accepts: every transition, every attribute of the mask, and their values. */
#include "tests/support/harness.h"

#define LAST_ATTRIBUTE IBV_QP_DEST_QPN
#define MIGRATION (IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE)
#define RUNNING_UD (IBV_QP_CUR_STATE | IBV_QP_QKEY)
#define RUNNING_UC (IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | MIGRATION)
#define RUNNING_RC (RUNNING_UC | IBV_QP_MIN_RNR_TIMER)
#define DRAINED_UC (IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | MIGRATION)
#define DRAINED_RC                                                                  \
	(DRAINED_UC | IBV_QP_AV | IBV_QP_PORT | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | \
	 IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC |   \
	 IBV_QP_MIN_RNR_TIMER)
#define PLACE (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define READYING (IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX)
#define NOTIFY IBV_QP_EN_SQD_ASYNC_NOTIFY

/* The legal transitions, besides those to RESET and ERR, with their optional attributes. */
static const struct transition {
	enum ibv_qp_state from, to;
	int rc, uc, ud;
} transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, 0, 0, 0 },
	{ IBV_QPS_INIT, IBV_QPS_INIT, PLACE | IBV_QP_ACCESS_FLAGS, PLACE | IBV_QP_ACCESS_FLAGS,
	  PLACE | IBV_QP_QKEY },
	{ IBV_QPS_INIT, IBV_QPS_RTR, READYING, READYING, IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
	{ IBV_QPS_RTR, IBV_QPS_RTS, RUNNING_RC, RUNNING_UC, RUNNING_UD },
	{ IBV_QPS_RTS, IBV_QPS_RTS, RUNNING_RC, RUNNING_UC, RUNNING_UD },
	{ IBV_QPS_RTS, IBV_QPS_SQD, NOTIFY, NOTIFY, NOTIFY },
	{ IBV_QPS_SQD, IBV_QPS_SQD, DRAINED_RC, DRAINED_UC, IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
	{ IBV_QPS_SQD, IBV_QPS_RTS, RUNNING_RC, RUNNING_UC, RUNNING_UD },
};

static void put_in_state(struct link *link, enum ibv_qp_state state)
{
	link_move(link, IBV_QPS_RESET);
	if (state != IBV_QPS_RESET)
		link_raise(link, state < IBV_QPS_RTS ? state : IBV_QPS_RTS);
	if (state > IBV_QPS_RTS)
		link_move(link, state);
}

/* Only the steps up from RESET to RTS require anything but the state. */
static int required(const struct link *link, enum ibv_qp_state from, enum ibv_qp_state to)
{
	struct ibv_qp_attr attr;

	return to == from + 1 ? link_attributes(link, to, &attr) : IBV_QP_STATE;
}

static void try_modify(struct link *link, enum ibv_qp_state from, enum ibv_qp_state to, int mask,
		       bool legal)
{
	struct ibv_qp_attr attr;

	if (link_state(link) != from)
		put_in_state(link, from);
	link_attributes(link, to, &attr);
	attr.cur_qp_state = from;
	attr.alt_ah_attr = attr.ah_attr;
	attr.alt_port_num = END_PORT;
	const int result = ibv_modify_qp(link->qp, &attr, mask);

	if (result != (legal ? 0 : EINVAL))
		harness_fail("state %d to %d with mask %#x gave %d", from, to, mask, result);
	assert_int_equal(link_state(link), legal ? to : from);
}

static bool is_legal(enum ibv_qp_state from, enum ibv_qp_state to)
{
	for (size_t i = 0; i < COUNT_OF(transitions); i++)
		if (transitions[i].from == from && transitions[i].to == to)
			return true;
	return to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
}

static void every_transition(struct end *e)
{
	struct link *link = LINK_CREATE(e);

	assert_int_equal(link_state(link), IBV_QPS_RESET);
	for (enum ibv_qp_state from = IBV_QPS_RESET; from <= IBV_QPS_ERR; from++)
		for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++)
			if (from != IBV_QPS_SQE) /* only an error leads there */
				try_modify(link, from, to, required(link, from, to),
					   is_legal(from, to));
	expect_finding("bad-qp-attr", "RESET");
}

static void every_attribute(struct end *e)
{
	const enum ibv_qp_type type = e->scenario->type;
	struct link *link = LINK_CREATE(e);

	for (const struct transition *t = transitions; t < transitions + COUNT_OF(transitions);
	     t++) {
		const int needed = required(link, t->from, t->to);
		const int optional = type == IBV_QPT_RC	  ? t->rc
				     : type == IBV_QPT_UC ? t->uc
							  : t->ud;

		for (int bit = IBV_QP_STATE << 1; bit <= LAST_ATTRIBUTE; bit <<= 1)
			if (!(bit & optional & MIGRATION)) /* those have their own suite */
				try_modify(link, t->from, t->to, needed ^ bit, bit & optional);
	}
	expect_finding("bad-qp-attr", NULL);
}

static void finding_names_the_missing_attribute(struct end *e)
{
	struct link *link = LINK_CREATE(e);
	const int mask = required(link, IBV_QPS_INIT, IBV_QPS_RTR) & ~IBV_QP_MIN_RNR_TIMER;

	try_modify(link, IBV_QPS_INIT, IBV_QPS_RTR, mask, false);
	expect_finding("bad-qp-attr", "MIN_RNR_TIMER");
}

static void wrong_current_state(struct end *e)
{
	struct link *link = LINK_CREATE(e);
	struct ibv_qp_attr attr;
	const int mask = link_attributes(link, IBV_QPS_RTS, &attr) | IBV_QP_CUR_STATE;

	link_raise(link, IBV_QPS_RTR);
	for (attr.cur_qp_state = IBV_QPS_RESET; attr.cur_qp_state <= IBV_QPS_ERR;
	     attr.cur_qp_state++)
		if (attr.cur_qp_state != IBV_QPS_RTR)
			assert_int_equal(ibv_modify_qp(link->qp, &attr, mask), EINVAL);
	expect_finding("bad-qp-attr", "cur_qp_state says");
	attr.cur_qp_state = IBV_QPS_RTR;
	OK(ibv_modify_qp(link->qp, &attr, mask));
	link_prove(link);
}

static void values_that_the_adapter_cannot_hold(struct end *e)
{
	struct link *link = LINK_OPEN(e, .retries = 8 + 5, .rnr_retries = 8 + 7, .timeout = 32 + 18,
				      .rnr_timer = 32 + 9, .rd_atomic = 3);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	expect_finding("bad-qp-attr", "retry_cnt 13");
	OK(ibv_query_qp(link->qp, &attr, 2 * LAST_ATTRIBUTE - 1, &init));
	assert_int_equal(attr.timeout, 18);
	assert_int_equal(attr.retry_cnt, 5);
	assert_int_equal(attr.rnr_retry, 7);
	assert_int_equal(attr.min_rnr_timer, 9);
	assert_int_equal(attr.max_rd_atomic, 4);
	assert_int_equal(attr.max_dest_rd_atomic, 4);
	link_prove(link);
}

static void alternate_timeout_is_trimmed(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_qp_attr attr = { .alt_ah_attr = link_path(link),
				    .alt_port_num = END_PORT,
				    .alt_timeout = 32 + 18 };
	struct ibv_qp_init_attr init;

	OK(ibv_modify_qp(link->qp, &attr, IBV_QP_ALT_PATH));
	expect_finding("bad-qp-attr", "alt_timeout 50");
	OK(ibv_query_qp(link->qp, &attr, IBV_QP_ALT_PATH, &init));
	assert_int_equal(attr.alt_timeout, 18);
}

enum bad_value {
	PORT_ZERO,
	PORT_BEYOND,
	PKEY_INDEX,
	PATH_PORT,
	PATH_MTU,
	SOURCE_GID,
	RESPONDER_DEPTH,
	INITIATOR_DEPTH,
};

static void spoil(const struct end *e, struct ibv_qp_attr *attr)
{
	switch ((enum bad_value)e->scenario->arg) {
	case PORT_ZERO:
		attr->port_num = 0;
		break;
	case PORT_BEYOND:
		attr->port_num = e->device.phys_port_cnt + 1;
		break;
	case PKEY_INDEX:
		attr->pkey_index = e->port.pkey_tbl_len;
		break;
	case PATH_PORT:
		attr->ah_attr.port_num = e->device.phys_port_cnt + 1;
		break;
	case PATH_MTU:
		attr->path_mtu = IBV_MTU_4096 + 1;
		break;
	case SOURCE_GID:
		attr->ah_attr.grh.sgid_index = 255;
		break;
	case RESPONDER_DEPTH:
		attr->max_dest_rd_atomic = e->device.max_qp_rd_atom + 1;
		break;
	case INITIATOR_DEPTH:
		attr->max_rd_atomic = e->device.max_qp_init_rd_atom + 1;
		break;
	}
}

/* A refusal changes nothing, so the right value then works. */
static void bad_value(struct end *e)
{
	const enum ibv_qp_state step = e->scenario->arg <= PKEY_INDEX	     ? IBV_QPS_INIT
				       : e->scenario->arg <= RESPONDER_DEPTH ? IBV_QPS_RTR
									     : IBV_QPS_RTS;
	struct link *link = LINK_CREATE(e, .global = true);
	struct ibv_qp_attr attr;
	const int mask = link_attributes(link, step, &attr);

	put_in_state(link, step - 1);
	spoil(e, &attr);
	assert_int_equal(ibv_modify_qp(link->qp, &attr, mask), EINVAL);
	/* The stock libmlx4 queries the port first, and that is the command which is refused. */
	if (e->scenario->arg <= PORT_BEYOND && !has(e, TRAIT_PROVIDER_FINDINGS))
		expect_finding(NULL, "port");
	else
		expect_finding("bad-qp-attr", NULL);
	assert_int_equal(link_state(link), step - 1);
	for (enum ibv_qp_state state = step; state <= IBV_QPS_RTS; state++)
		link_move(link, state);
	link_prove(link);
}

static void path_without_a_grh(struct end *e)
{
	struct link *link = LINK_CREATE(e);
	struct ibv_qp_attr attr;
	const int mask = link_attributes(link, IBV_QPS_RTR, &attr);

	link_raise(link, IBV_QPS_INIT);
	attr.ah_attr.is_global = 0;
	assert_int_equal(ibv_modify_qp(link->qp, &attr, mask), has(e, TRAIT_LIDS) ? 0 : EINVAL);
	if (!has(e, TRAIT_LIDS))
		expect_finding("bad-qp-attr", "GRH");
}

static void no_alternate_path_without_lids(struct end *e)
{
	struct link *link = LINK_CREATE(e);
	struct ibv_qp_attr attr;
	int mask;

	link_raise(link, IBV_QPS_INIT);
	mask = link_attributes(link, IBV_QPS_RTR, &attr) | IBV_QP_ALT_PATH;
	attr.alt_ah_attr = attr.ah_attr;
	attr.alt_port_num = END_PORT;
	assert_int_equal(ibv_modify_qp(link->qp, &attr, mask), has(e, TRAIT_LIDS) ? 0 : EINVAL);
	if (!has(e, TRAIT_LIDS))
		expect_finding("bad-qp-attr", "only on InfiniBand");
}

static void query_gives_back_what_was_set(struct end *e)
{
	struct link *link =
		LINK_OPEN(e, .global = true, .mtu = IBV_MTU_512, .psn = 0xabcdef, .timeout = 19,
			  .retries = 5, .rnr_retries = 3, .rnr_timer = 21, .rd_atomic = 2,
			  .access = IBV_ACCESS_REMOTE_WRITE, .signal_all = true, .inline_size = 20);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(link->qp, &attr, 2 * LAST_ATTRIBUTE - 1, &init));
	assert_int_equal(attr.qp_state, IBV_QPS_RTS);
	assert_int_equal(attr.port_num, END_PORT);
	assert_int_equal(attr.pkey_index, 0);
	assert_int_equal(attr.sq_psn, 0xabcdef);
	assert_memory_equal(&attr.cap, &link->cap, sizeof(attr.cap));
	assert_int_equal(init.qp_type, e->scenario->type);
	assert_true(init.sq_sig_all);
	if (e->scenario->type == IBV_QPT_UD) {
		assert_int_equal(attr.qkey, LINK_QKEY);
		return;
	}
	assert_int_equal(attr.path_mtu, IBV_MTU_512);
	assert_int_equal(attr.rq_psn, 0xabcdef);
	assert_int_equal(attr.dest_qp_num, link->remote.qpn);
	assert_int_equal(attr.qp_access_flags & ACCESS_REMOTE, IBV_ACCESS_REMOTE_WRITE);
	assert_int_equal(attr.ah_attr.dlid, link->remote.lid);
	assert_true(attr.ah_attr.is_global);
	assert_memory_equal(&attr.ah_attr.grh.dgid, &link->remote.gid, sizeof(union ibv_gid));
	if (e->scenario->type == IBV_QPT_UC)
		return;
	assert_int_equal(attr.timeout, 19);
	assert_int_equal(attr.retry_cnt, 5);
	assert_int_equal(attr.rnr_retry, 3);
	assert_int_equal(attr.min_rnr_timer, 21);
	assert_int_equal(attr.max_rd_atomic, 2);
	assert_int_equal(attr.max_dest_rd_atomic, 2);
}

static const struct scenario scenarios[] = {
	SOLO(every_transition, .needs = TRAIT_IB_TRANSPORT),
	SOLO(every_transition, .type = IBV_QPT_UC),
	SOLO(every_transition, .type = IBV_QPT_UD),
	SOLO(alternate_timeout_is_trimmed, .needs = TRAIT_PATH_MIGRATION),
	SOLO(every_attribute, .needs = TRAIT_IB_TRANSPORT),
	SOLO(every_attribute, .type = IBV_QPT_UC),
	SOLO(every_attribute, .type = IBV_QPT_UD),
	SOLO(finding_names_the_missing_attribute, .needs = TRAIT_IB_TRANSPORT),
	SOLO(wrong_current_state, .needs = TRAIT_IB_TRANSPORT),
	SOLO(wrong_current_state, .type = IBV_QPT_UD),
	SOLO(values_that_the_adapter_cannot_hold, .needs = TRAIT_IB_TRANSPORT),
	SOLO(bad_value, .needs = TRAIT_IB_TRANSPORT, .arg = PORT_ZERO),
	SOLO(bad_value, .needs = TRAIT_IB_TRANSPORT, .arg = PORT_BEYOND),
	SOLO(bad_value, .needs = TRAIT_IB_TRANSPORT, .arg = PKEY_INDEX),
	SOLO(bad_value, .needs = TRAIT_IB_TRANSPORT, .arg = PATH_PORT),
	SOLO(bad_value, .needs = TRAIT_IB_TRANSPORT, .arg = PATH_MTU),
	SOLO(bad_value, .needs = TRAIT_IB_TRANSPORT, .arg = SOURCE_GID),
	SOLO(bad_value, .needs = TRAIT_IB_TRANSPORT, .arg = RESPONDER_DEPTH),
	SOLO(bad_value, .needs = TRAIT_IB_TRANSPORT, .arg = INITIATOR_DEPTH),
	SOLO(path_without_a_grh, .needs = TRAIT_IB_TRANSPORT),
	SOLO(no_alternate_path_without_lids),
	SOLO(query_gives_back_what_was_set, .needs = TRAIT_QUERY_QP),
	SOLO(query_gives_back_what_was_set, .type = IBV_QPT_UC),
	SOLO(query_gives_back_what_was_set, .type = IBV_QPT_UD),
};

HARNESS_MAIN(scenarios)
