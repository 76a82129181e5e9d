// SPDX-License-Identifier: MIT
/* What the suites of errors share. */
#include "tests/verbs/failure.h"

void expect_termination(struct link *link)
{
	struct end *e = link->end;
	struct ibv_wc wc;

	AWAIT(take_async(e, IBV_EVENT_QP_ACCESS_ERR, link->qp) ||
	      take_async(e, IBV_EVENT_QP_REQ_ERR, link->qp) ||
	      take_async(e, IBV_EVENT_QP_FATAL, link->qp));
	do {
		wc = next_wc(link->recv_cq);
		assert_int_not_equal(wc.status, IBV_WC_SUCCESS);
	} while (wc.wr_id != WITNESS);
	allow_finding("flushed");
	allow_finding("connection");
	allow_leftovers(e);
}

void expect_send_failure(struct link *link, uint64_t id, enum ibv_wc_status status)
{
	assert_int_equal(expect_wc(link->send_cq, id, status).qp_num, link->qp->qp_num);
	expect_state(link, link->options.type == IBV_QPT_RC ? IBV_QPS_ERR : IBV_QPS_SQE);
	allow_finding("flushed");
	post_op(link, IBV_WR_SEND, id + 1, 0, 8);
	expect_wc(link->send_cq, id + 1, IBV_WC_WR_FLUSH_ERR);
}

struct ibv_ah_attr path_to_nowhere(const struct link *link)
{
	struct ibv_ah_attr path = link_path(link);

	if (has(link->end, TRAIT_LIDS)) {
		path.dlid = 0xbeef;
		return path;
	}
	/* Linux resolves every other kind of RoCE path, and would refuse it. */
	path.grh.sgid_index = 0;
	OK(ibv_query_gid(link->end->context, END_PORT, 0, &path.grh.dgid));
	path.grh.dgid.raw[15] ^= 0x40;
	return path;
}
