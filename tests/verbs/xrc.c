// SPDX-License-Identifier: MIT
/* XRC: domains, and one target queue pair that feeds the SRQs of several processes. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/harness.h"

/* The target owns the receiving queue pair. The sibling is another process on the target's host. */
enum role {
	TARGET,
	SENDER,
	SIBLING
};

/* An end's share of a domain. */
struct inbox {
	struct ibv_xrcd *xrcd;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	uint32_t number;
};

/* For create_xrc(), since each end is a thread. */
static _Thread_local struct ibv_xrcd *current_domain;

static int close_domain(void *xrcd)
{
	return ibv_close_xrcd(xrcd);
}

static int destroy_srq(void *srq)
{
	return ibv_destroy_srq(srq);
}

static struct ibv_xrcd *try_domain(const struct end *e, int fd, int flags)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd,
					   flags };

	return ibv_open_xrcd(e->context, &attr);
}

static struct inbox open_inbox(struct end *e, int fd)
{
	struct inbox inbox = { .xrcd = MUST(try_domain(e, fd, O_CREAT)),
			       .cq = end_cq(e, 16, NULL) };
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = 4, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = e->pd,
		.xrcd = inbox.xrcd,
		.cq = inbox.cq,
	};

	end_defer(e, close_domain, inbox.xrcd);
	inbox.srq = MUST(ibv_create_srq_ex(e->context, &attr));
	end_defer(e, destroy_srq, inbox.srq);
	OK(ibv_get_srq_num(inbox.srq, &inbox.number));
	return inbox;
}

static struct ibv_qp *create_xrc(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex sender = { .qp_type = IBV_QPT_XRC_SEND,
					      .send_cq = attr->send_cq,
					      .cap = { .max_send_wr = 16, .max_send_sge = 1 },
					      .comp_mask = IBV_QP_INIT_ATTR_PD,
					      .pd = pd };
	struct ibv_qp_init_attr_ex target = { .qp_type = IBV_QPT_XRC_RECV,
					      .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					      .xrcd = current_domain };

	return ibv_create_qp_ex(pd->context, attr->qp_type == IBV_QPT_XRC_SEND ? &sender : &target);
}

static struct link *open_xrc_link(struct end *e, const struct inbox *inbox)
{
	current_domain = inbox->xrcd;
	return LINK_OPEN(e, .type = e->index == SENDER ? IBV_QPT_XRC_SEND : IBV_QPT_XRC_RECV,
			 .create = create_xrc, .timeout = 12);
}

static void post_to(struct link *link, enum ibv_wr_opcode opcode, uint32_t srq, uint32_t length)
{
	struct ibv_sge sge = end_sge(link->end, 0, length);
	struct ibv_send_wr wr = link_request(link, opcode, 1, &sge, 1);

	wr.qp_type.xrc.remote_srqn = srq;
	if (opcode_is_atomic(opcode))
		wr.wr.atomic.compare_add = 0;
	post_request(link, &wr);
}

static void send_to(struct link *link, uint32_t srq, uint32_t seed)
{
	fill_pattern(link->end->buffer, 100, seed);
	post_to(link, IBV_WR_SEND, srq, 100);
	expect_sent(link, 1, IBV_WR_SEND);
}

static void offer(struct end *e, const struct inbox *inbox, uint64_t id)
{
	struct ibv_sge sge = end_sge(e, 0, 100);
	struct ibv_recv_wr wr = { id, NULL, &sge, 1 }, *bad;

	OK(ibv_post_srq_recv(inbox->srq, &wr, &bad));
}

static void take(const struct end *e, const struct inbox *inbox, uint64_t id)
{
	const struct ibv_wc wc = expect_wc(inbox->cq, id, IBV_WC_SUCCESS);

	assert_int_equal(wc.opcode, IBV_WC_RECV);
	assert_int_equal(wc.byte_len, 100);
	check_pattern(e->buffer, 100, id);
}

/* One-sided operations are checked against the PD of the SRQ that they name. */
static void every_operation(struct end *e)
{
	const struct inbox inbox = open_inbox(e, -1);
	struct link *link = open_xrc_link(e, &inbox);
	const uint32_t srq = end_swap_number(e, inbox.number);

	for (uint32_t i = 0; i < 20; i++) {
		if (e->index == TARGET)
			offer(e, &inbox, i);
		end_sync(e);
		if (e->index == TARGET)
			take(e, &inbox, i);
		else
			send_to(link, srq, i);
	}
	end_sync(e);
	if (e->index == SENDER) {
		fill_pattern(e->buffer, 9000, 99);
		post_to(link, IBV_WR_RDMA_WRITE, srq, 9000);
		expect_sent(link, 1, IBV_WR_RDMA_WRITE);
		memset(e->buffer, POISON, 9000);
		post_to(link, IBV_WR_ATOMIC_FETCH_AND_ADD, srq, 8);
		expect_sent(link, 1, IBV_WR_ATOMIC_FETCH_AND_ADD);
		check_pattern(e->buffer, 8, 99);
		post_to(link, IBV_WR_RDMA_READ, srq, 9000);
		expect_sent(link, 1, IBV_WR_RDMA_READ);
	}
	await_pattern(e->buffer, 9000, 99);
}

static void srq_of_another_domain(struct end *e)
{
	const struct inbox inbox = open_inbox(e, -1), foreign = open_inbox(e, -1);
	struct link *link = open_xrc_link(e, &inbox);

	offer(e, &foreign, 1);
	const uint32_t srq = end_swap_number(e, foreign.number);

	if (e->index == SENDER) {
		post_to(link, IBV_WR_SEND, srq, 100);
		expect_wc(link->send_cq, 1, IBV_WC_REM_INV_REQ_ERR);
	} else {
		expect_async(e, IBV_EVENT_QP_REQ_ERR, link->qp);
		take_async(e, IBV_EVENT_QP_LAST_WQE_REACHED, link->qp);
	}
	expect_finding(NULL, "SRQ");
}

/* What the target tells the others. */
struct meeting {
	char path[64];
	uint32_t qpn, srqs[2];
};

static void run_target(struct end *e)
{
	const int fd = memfd_create("domain", MFD_CLOEXEC);
	const struct inbox inbox = open_inbox(e, fd);
	struct link *link = open_xrc_link(e, &inbox);
	struct meeting meeting = { .qpn = link->qp->qp_num, .srqs = { inbox.number } };

	snprintf(meeting.path, sizeof(meeting.path), "/proc/%d/fd/%d", getpid(), fd);
	offer(e, &inbox, 1);
	end_swap(e, SIBLING, &meeting, &(struct meeting){ 0 }, sizeof(meeting));
	end_swap(e, SIBLING, &(uint32_t){ 0 }, &meeting.srqs[1], sizeof(uint32_t));
	end_swap(e, SENDER, &meeting, &(struct meeting){ 0 }, sizeof(meeting));
	take(e, &inbox, 1);
	end_sync(e);
	end_release(e, link);
	end_sync(e);
	end_sync(e);
	end_sync(e);
	OK(close(fd));
}

static void run_sibling(struct end *e)
{
	struct meeting meeting = { 0 };

	end_swap(e, TARGET, &meeting, &meeting, sizeof(meeting));
	const int fd = open(meeting.path, O_RDONLY | O_CLOEXEC);

	assert_return_code(fd, errno);
	const struct inbox inbox = open_inbox(e, fd);
	struct ibv_qp_open_attr attr = { .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
						      IBV_QP_OPEN_ATTR_TYPE,
					 .qp_num = meeting.qpn,
					 .xrcd = inbox.xrcd,
					 .qp_type = IBV_QPT_XRC_RECV };
	struct ibv_qp *qp = MUST(ibv_open_qp(e->context, &attr));

	offer(e, &inbox, 2);
	end_swap(e, TARGET, &inbox.number, &(uint32_t){ 0 }, sizeof(inbox.number));
	take(e, &inbox, 2);
	offer(e, &inbox, 3);
	end_sync(e);
	end_sync(e);
	take(e, &inbox, 3);
	offer(e, &inbox, 4);
	OK(ibv_destroy_qp(qp));
	REFUSED(ibv_open_qp(e->context, &attr), EINVAL);
	expect_finding("bad-command", "XRC_RECV");
	end_sync(e);
	end_sync(e);
	OK(close(fd));
}

static void run_sender(struct end *e)
{
	struct link *link = open_xrc_link(e, &(struct inbox){ 0 });
	struct meeting meeting = { 0 };

	end_swap(e, TARGET, &meeting, &meeting, sizeof(meeting));
	send_to(link, meeting.srqs[0], 1);
	send_to(link, meeting.srqs[1], 2);
	end_sync(e);
	end_sync(e);
	send_to(link, meeting.srqs[1], 3);
	end_sync(e);
	post_to(link, IBV_WR_SEND, meeting.srqs[1], 100);
	expect_wc(link->send_cq, 1, IBV_WC_RETRY_EXC_ERR);
	expect_finding("unreachable-peer", NULL);
	end_sync(e);
}

/* The queue pair outlives its maker's handle, and ends with the sibling's. */
static void across_processes(struct end *e)
{
	if (e->index == TARGET)
		run_target(e);
	else if (e->index == SENDER)
		run_sender(e);
	else
		run_sibling(e);
}

static void opening_a_domain(struct end *e)
{
	const int fd = memfd_create("domain", MFD_CLOEXEC);

	allow_finding(NULL);
	if (has(e, TRAIT_XRC)) {
		REFUSED(try_domain(e, fd, 0), EAGAIN);
		const struct inbox inbox = open_inbox(e, fd);

		REFUSED(try_domain(e, fd, O_CREAT | O_EXCL), EINVAL);
		OK(ibv_close_xrcd(MUST(try_domain(e, fd, 0))));
		assert_int_equal(ibv_close_xrcd(inbox.xrcd), EBUSY);
		assert_int_equal(ibv_destroy_cq(inbox.cq), EBUSY);
		expect_finding("in-use", NULL);
	} else {
		REFUSED(try_domain(e, fd, O_CREAT), EOPNOTSUPP);
	}
	OK(close(fd));
}

static const struct scenario scenarios[] = {
	PAIR(every_operation, .needs = TRAIT_XRC),
	PAIR(srq_of_another_domain, .needs = TRAIT_XRC),
	GROUP(3, across_processes, .needs = TRAIT_XRC | TRAIT_CLOSE_OPENED_QP,
	      .apart = LAYOUT_HOSTS, .end_options[SIBLING] = "--host 1"),
	SOLO(opening_a_domain),
};

HARNESS_MAIN(scenarios)
