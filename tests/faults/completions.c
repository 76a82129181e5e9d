// SPDX-License-Identifier: MIT
/* What wc-error does on every link. This suite also runs across both wires. */
#include "tests/faults/common.h"
#include "tests/verbs/failure.h"

static struct link *open_with_receives(struct end *e, unsigned int receives)
{
	struct link *link = LINK_OPEN(e);

	for (unsigned int n = 0; n < receives && !e->active; n++)
		post_recv(link, n, 0, 8);
	post_recv(link, WITNESS, 4096, 8);
	return link;
}

static void second_send_fails(struct end *e)
{
	struct link *link = open_with_receives(e, 1);

	if (e->active)
		inject("wc-error:status=LOC_PROT_ERR,nth=2");
	end_sync(e);
	if (e->active) {
		post_op(link, IBV_WR_SEND, 0, 0, 8);
		expect_sent(link, 0, IBV_WR_SEND);
	} else {
		expect_received(link, 0, 8);
	}
	end_sync(e);
	if (e->active)
		post_op(link, IBV_WR_SEND, 1, 0, 8);
	if (!has(e, TRAIT_IB_TRANSPORT))
		expect_termination(link);
	else if (e->active)
		expect_send_failure(link, 1, IBV_WC_LOC_PROT_ERR);
	if (e->active)
		expect_finding("fault", "wc-error");
	allow_leftovers(e);
}

static void second_receive_fails(struct end *e)
{
	struct link *link = open_with_receives(e, 2);

	if (!e->active)
		inject("wc-error:queue=recv,status=LOC_LEN_ERR,nth=2");
	end_sync(e);
	if (e->active) {
		post_op(link, IBV_WR_SEND, 0, 0, 8);
		expect_sent(link, 0, IBV_WR_SEND);
	} else {
		expect_received(link, 0, 8);
	}
	end_sync(e);
	if (e->active)
		post_op(link, IBV_WR_SEND, 1, 0, 8);
	if (!has(e, TRAIT_IB_TRANSPORT))
		expect_termination(link);
	else if (e->active)
		expect_send_failure(link, 1, IBV_WC_REM_INV_REQ_ERR);
	else
		expect_wc(link->recv_cq, 1, IBV_WC_LOC_LEN_ERR);
	if (!e->active)
		expect_finding("fault", "a receive of QP");
	/* What the requester makes of a wire's NAK or TERMINATE. */
	allow_finding("bad-request");
	allow_finding("fault");
	allow_leftovers(e);
}

static const struct scenario scenarios[] = {
	PAIR(second_send_fails),
	PAIR(second_receive_fails),
};

HARNESS_MAIN(scenarios)
