// SPDX-License-Identifier: MIT
/* Datagrams that are sent to one port, for a QP that is on the other. */
#include "tests/support/harness.h"

static void send_to_other_port(struct link *link, struct ibv_ah *ah)
{
	struct ibv_sge sge = end_sge(link->end, 0, 8);
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, 1, &sge, 1);

	wr.wr.ud.ah = ah;
	post_request(link, &wr);
	expect_sent(link, 1, IBV_WR_SEND);
}

static void only_repeated_ones_draw_a_warning(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_ah_attr path = link_path(link);
	struct ibv_port_attr other;

	assert_int_equal(ibv_query_port(e->context, 2, &other), 0);
	path.dlid = other.lid;
	struct ibv_ah *ah = end_ah(e, path);

	for (int i = 0; i < e->scenario->arg; i++)
		send_to_other_port(link, ah);
	if (e->scenario->arg < 3)
		return;
	expect_finding("dropped", "is on port 1, and the address is that of port 2");
	assert_int_equal(count_findings("dropped", "--ports 1"), 1);
}

static const struct scenario scenarios[] = {
	SOLO(only_repeated_ones_draw_a_warning, .type = IBV_QPT_UD, .arg = 2),
	SOLO(only_repeated_ones_draw_a_warning, .type = IBV_QPT_UD, .arg = 3),
	SOLO(only_repeated_ones_draw_a_warning, .type = IBV_QPT_UD, .arg = 600),
};

HARNESS_MAIN(scenarios)
