// SPDX-License-Identifier: MIT
/* Requests of odd shapes, datagrams and SRQs, each on a QP that is connected to itself. */
#include "tests/linux/probe.h"

enum {
	TARGET_AT = PAGE,
	RECEIVE_AT = 2 * PAGE
};

static struct ibv_send_wr request_for(enum ibv_wr_opcode opcode, struct ibv_sge *entries, int count)
{
	const uint64_t target = (uintptr_t)probe.buffer + TARGET_AT;
	struct ibv_send_wr wr = { .sg_list = entries,
				  .num_sge = count,
				  .opcode = opcode,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { target, probe.mr->rkey } };

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		wr.wr.atomic.rkey = probe.mr->rkey;
	return wr;
}

static bool note_request(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_wc wc;

	return note_errno("post", post_send(qp, wr)) &&
	       note_completion("request", qp->send_cq, LIKELY, &wc) && wc.status == IBV_WC_SUCCESS;
}

static void try_shape(enum ibv_wr_opcode opcode, uint32_t first, uint32_t second,
		      unsigned int flags, const char *name)
{
	struct ibv_qp *qp = loopback_qp(IBV_QPT_RC, IBV_QPS_RTS);
	struct ibv_sge entries[] = { buffer_sge(0, first), buffer_sge(64, second) };
	struct ibv_send_wr wr = request_for(opcode, entries, second ? 2 : 1);

	wr.send_flags |= flags;
	NEED(!post_receive(qp, buffer_sge(RECEIVE_AT, PAGE)));
	note_request(qp, &wr);
	destroy_qp(qp);
	report("%s %s", opcode_name(opcode), name);
}

static void try_shapes(void)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ,
						      IBV_WR_ATOMIC_FETCH_AND_ADD };

	FOR_EACH(opcode, opcodes) {
		try_shape(*opcode, 8, 0, IBV_SEND_FENCE, "fenced");
		try_shape(*opcode, 8, 0, IBV_SEND_SOLICITED, "solicited");
		try_shape(*opcode, 8, 0, 1 << 10, "with an unknown flag");
		try_shape(*opcode, 4, 4, 0, "in two halves");
	}
	try_shape(IBV_WR_ATOMIC_FETCH_AND_ADD, 16, 0, 0, "of 16 bytes");
}

/* The receive's entry runs past its region, and the message may or may not reach that far. */
static void try_overhanging_receive(uint32_t length)
{
	struct ibv_qp *qp = loopback_qp(IBV_QPT_RC, IBV_QPS_RTS);
	struct ibv_sge sge = buffer_sge(0, length);
	struct ibv_send_wr wr = request_for(IBV_WR_SEND, &sge, 1);

	NEED(!post_receive(qp, buffer_sge(BUFFER_SIZE - 64, 128)));
	NEED(!post_send(qp, &wr));
	note_completion("receive", qp->recv_cq, LIKELY, NULL);
	destroy_qp(qp);
	report("SEND of %u bytes to a receive with 64 in its region", length);
}

static void try_datagram(const char *name, struct ibv_pd *pd, uint32_t qp_number, uint32_t qkey,
			 enum odds odds)
{
	struct ibv_qp *qp = loopback_qp(IBV_QPT_UD, IBV_QPS_RTS);
	struct ibv_sge sge = buffer_sge(0, 8);
	struct ibv_send_wr wr = request_for(IBV_WR_SEND, &sge, 1);

	wr.wr.ud.ah = ibv_create_ah(pd, &probe.own_path);
	wr.wr.ud.remote_qpn = qp_number ? qp_number : qp->qp_num;
	wr.wr.ud.remote_qkey = qkey;
	NEED(wr.wr.ud.ah && !post_receive(qp, buffer_sge(RECEIVE_AT, PAGE)));
	if (note_request(qp, &wr))
		note_completion("receive", qp->recv_cq, odds, NULL);
	destroy_qp(qp);
	NEED(!ibv_destroy_ah(wr.wr.ud.ah));
	report("datagram %s", name);
}

static void try_datagrams(void)
{
	struct ibv_qp *connected = loopback_qp(IBV_QPT_RC, IBV_QPS_RTS);

	try_datagram("by a handle of another PD", probe.other_pd, 0, QKEY, UNLIKELY);
	try_datagram("to no QP", probe.pd, random_between(0xf00000, 0xfffff0), QKEY, UNLIKELY);
	try_datagram("to an RC QP", probe.pd, connected->qp_num, QKEY, UNLIKELY);
	try_datagram("with the top bit of its Q_Key set", probe.pd, 0, 0x80000000, LIKELY);
	destroy_qp(connected);
}

static struct ibv_qp *qp_on_srq(struct ibv_srq *srq)
{
	struct ibv_qp_init_attr init = new_qp_attributes(IBV_QPT_RC);
	struct ibv_qp *qp;

	init.srq = srq;
	qp = ibv_create_qp(probe.pd, &init);
	NEED(qp);
	advance_qp(qp, loopback_attributes(qp), IBV_QPS_RTS);
	return qp;
}

/* A receive's keys belong to the SRQ's PD, which need not be the QP's. */
static void try_srq_receive(bool srq_is_apart, bool region_is_apart)
{
	struct ibv_srq_init_attr init = { .attr = { QUEUE_DEPTH, 1, 0 } };
	struct ibv_srq *srq = ibv_create_srq(srq_is_apart ? probe.other_pd : probe.pd, &init);
	struct ibv_mr *mr = ibv_reg_mr(region_is_apart ? probe.other_pd : probe.pd, probe.buffer,
				       BUFFER_SIZE, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_sge source = buffer_sge(0, 8), sink = buffer_sge(RECEIVE_AT, PAGE);
	struct ibv_recv_wr receive = { .sg_list = &sink, .num_sge = 1 }, *bad;
	struct ibv_send_wr wr = request_for(IBV_WR_SEND, &source, 1);
	struct ibv_qp *qp;

	NEED(srq && mr);
	qp = qp_on_srq(srq);
	sink.lkey = mr->lkey;
	NEED(!ibv_post_srq_recv(srq, &receive, &bad) && !post_send(qp, &wr));
	note_completion("receive", qp->recv_cq, LIKELY, NULL);
	destroy_qp(qp);
	NEED(!ibv_destroy_srq(srq) && !ibv_dereg_mr(mr));
	report("SEND to an SRQ in %s PD, with a region in %s",
	       srq_is_apart ? "another" : "the QP's", region_is_apart ? "another" : "the QP's");
}

static void try_srq_posts(void)
{
	struct ibv_srq_init_attr init = { .attr = { QUEUE_DEPTH, 1, 0 } };
	struct ibv_srq *srq = ibv_create_srq(probe.other_pd, &init);
	struct ibv_sge entries[64] = { buffer_sge(RECEIVE_AT, PAGE) };
	struct ibv_recv_wr receive = { .sg_list = entries, .num_sge = COUNT_OF(entries) }, *bad;
	struct ibv_send_wr wr = request_for(IBV_WR_SEND, NULL, 0);
	struct ibv_qp *qp;
	int error = 0, posted = 0;

	NEED(srq);
	note_errno("result", ibv_dealloc_pd(probe.other_pd));
	report("dealloc_pd of an SRQ");
	qp = qp_on_srq(srq);
	note_errno("post", post_receive(qp, entries[0]));
	report("receive on a QP with an SRQ");
	note_request(qp, &wr);
	report("SEND to an empty SRQ");
	destroy_qp(qp);
	note_errno("post", ibv_post_srq_recv(srq, &receive, &bad));
	report("SRQ receive with too many entries");
	receive.num_sge = 1;
	while (!error && posted++ < 100 * QUEUE_DEPTH)
		error = ibv_post_srq_recv(srq, &receive, &bad);
	note_errno("post", error);
	note_flag("fits", posted > QUEUE_DEPTH);
	report("SRQ receives until it is full");
	NEED(!ibv_destroy_srq(srq));
}

static void try_shrinking_a_cq(void)
{
	struct ibv_qp *qp = loopback_qp(IBV_QPT_RC, IBV_QPS_RTS);
	struct ibv_sge sge = buffer_sge(0, 8);
	struct ibv_send_wr wr = request_for(IBV_WR_SEND, &sge, 1);
	struct ibv_wc wcs[QUEUE_DEPTH];

	for (int i = 0; i < QUEUE_DEPTH; i++) {
		NEED(!post_receive(qp, buffer_sge(RECEIVE_AT, PAGE)) && !post_send(qp, &wr));
		NEED(WAIT_FOR(CERTAIN, ibv_poll_cq(qp->send_cq, 1, wcs) == 1));
	}
	note_errno("below_pending", ibv_resize_cq(qp->recv_cq, 1));
	note_errno("to_pending", ibv_resize_cq(qp->recv_cq, QUEUE_DEPTH));
	note_number("polled", ibv_poll_cq(qp->recv_cq, QUEUE_DEPTH, wcs));
	destroy_qp(qp);
	report("resize_cq with %d completions in it", QUEUE_DEPTH);
}

void try_requests(void)
{
	if (probe.is_iwarp)
		return;
	try_shapes();
	try_overhanging_receive(64);
	try_overhanging_receive(65);
	try_datagrams();
	for (int apart = 0; apart < 4; apart++)
		try_srq_receive(apart & 1, apart & 2);
	try_srq_posts();
	try_shrinking_a_cq();
}
