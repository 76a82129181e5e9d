// SPDX-License-Identifier: MIT
/* Posting requests on a link and checking their completions. */
#include <unistd.h>

#include "tests/support/internal.h"

bool opcode_is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

bool opcode_has_immediate(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

bool opcode_is_send(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_SEND_WITH_INV;
}

bool opcode_takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode_is_send(opcode) || opcode_has_immediate(opcode);
}

uint32_t mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

void aim_request(struct ibv_send_wr *wr, uint64_t addr, uint32_t rkey)
{
	if (opcode_is_atomic(wr->opcode)) {
		wr->wr.atomic.remote_addr = addr;
		wr->wr.atomic.rkey = rkey;
	} else {
		wr->wr.rdma.remote_addr = addr;
		wr->wr.rdma.rkey = rkey;
	}
}

static struct ibv_send_wr request_at(const struct link *link, enum ibv_wr_opcode opcode,
				     uint64_t id, size_t offset)
{
	struct ibv_send_wr wr = { .wr_id = id, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED };

	if (link->options.type == IBV_QPT_UD) {
		wr.wr.ud.ah = link->ah;
		wr.wr.ud.remote_qpn = link->remote.qpn;
		wr.wr.ud.remote_qkey = link->options.qkey;
	} else {
		aim_request(&wr, link->remote.buffer.addr + offset, link->remote.buffer.rkey);
	}
	return wr;
}

struct ibv_send_wr link_request(const struct link *link, enum ibv_wr_opcode opcode, uint64_t id,
				struct ibv_sge *sges, int count)
{
	struct ibv_send_wr wr = request_at(link, opcode, id, 0);

	wr.sg_list = sges;
	wr.num_sge = count;
	return wr;
}

void post_request(struct link *link, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	OK(ibv_post_send(link->qp, wr, &bad));
}

void post_op(struct link *link, enum ibv_wr_opcode opcode, uint64_t id, size_t offset,
	     uint32_t length)
{
	struct ibv_sge sge = end_sge(link->end, offset, length);
	struct ibv_send_wr wr = request_at(link, opcode, id, offset);

	wr.sg_list = &sge;
	wr.num_sge = 1;
	post_request(link, &wr);
}

void post_recv_list(struct link *link, uint64_t id, struct ibv_sge *sges, int count)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = sges, .num_sge = count }, *bad;

	if (link->options.srq)
		OK(ibv_post_srq_recv(link->options.srq, &wr, &bad));
	else
		OK(ibv_post_recv(link->qp, &wr, &bad));
}

void post_recv(struct link *link, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = end_sge(link->end, offset, link->header + length);

	post_recv_list(link, id, &sge, 1);
}

struct ibv_wc next_wc(struct ibv_cq *cq)
{
	struct wait wait = { 0 };
	struct ibv_wc wc;
	int count;

	/* So that a field which the provider should set, and does not, shows. */
	memset(&wc, POISON, sizeof(wc));
	wc.wc_flags = 0;
	while (!(count = ibv_poll_cq(cq, 1, &wc)))
		keep_waiting(&wait, "a completion");
	assert_int_equal(count, 1);
	/* A NAK does not say which rule was broken. The responder's own finding does. */
	if (wc.status == IBV_WC_REM_INV_REQ_ERR && traits_lacking(TRAIT_SHARED_FABRIC))
		allow_finding("bad-request");
	return wc;
}

struct ibv_wc expect_wc(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc = next_wc(cq);

	if (wc.wr_id != id || wc.status != status)
		harness_fail("request %llu completed with \"%s\"; expected %llu with \"%s\"",
			     (unsigned long long)wc.wr_id, ibv_wc_status_str(wc.status),
			     (unsigned long long)id, ibv_wc_status_str(status));
	return wc;
}

struct ibv_wc expect_sent(struct link *link, uint64_t id, enum ibv_wr_opcode opcode)
{
	static const enum ibv_wc_opcode completed_as[] = {
		[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
		[IBV_WR_SEND] = IBV_WC_SEND,
		[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
		[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
		[IBV_WR_LOCAL_INV] = IBV_WC_LOCAL_INV,
		[IBV_WR_BIND_MW] = IBV_WC_BIND_MW,
		[IBV_WR_SEND_WITH_INV] = IBV_WC_SEND,
	};
	struct ibv_wc wc = expect_wc(link->send_cq, id, IBV_WC_SUCCESS);

	assert_int_equal(wc.opcode, completed_as[opcode]);
	assert_int_equal(wc.qp_num, link->qp->qp_num);
	return wc;
}

struct ibv_wc expect_received(struct link *link, uint64_t id, uint32_t length)
{
	struct ibv_wc wc = expect_wc(link->recv_cq, id, IBV_WC_SUCCESS);

	assert_true(wc.opcode == IBV_WC_RECV || wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM);
	assert_int_equal(wc.byte_len, link->header + length);
	assert_int_equal(wc.qp_num, link->qp->qp_num);
	return wc;
}

void expect_no_wc(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	usleep(QUIET_MS * 1000);
	int count = ibv_poll_cq(cq, 1, &wc);

	if (count > 0)
		harness_fail("request %llu completed unexpectedly: %s",
			     (unsigned long long)wc.wr_id, ibv_wc_status_str(wc.status));
	OK(count);
}

void link_prove(struct link *link)
{
	enum {
		ID = 0x600d,
		LENGTH = 200
	};
	const size_t source = END_BUFFER_SIZE - 256, sink = END_BUFFER_SIZE - 512;
	struct end *e = link->end;
	const bool receives = !e->active || link->options.peer == e->index;

	if (receives) {
		memset(e->buffer + sink, POISON, link->header + LENGTH);
		post_recv(link, ID, sink, LENGTH);
	}
	end_meet(e, link->options.peer);
	if (e->active) {
		fill_pattern(e->buffer + source, LENGTH, ID);
		post_op(link, IBV_WR_SEND, ID, source, LENGTH);
		expect_sent(link, ID, IBV_WR_SEND);
	}
	if (receives) {
		expect_received(link, ID, LENGTH);
		check_pattern(e->buffer + sink + link->header, LENGTH, ID);
	}
	end_meet(e, link->options.peer);
}
