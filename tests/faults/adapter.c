// SPDX-License-Identifier: MIT
/* wc-error, verb-fail, memlock and device-fatal. */
#include <stdio.h>
#include <unistd.h>

#include "tests/faults/common.h"

static const char *const status_names[] = {
	[IBV_WC_LOC_LEN_ERR] = "LOC_LEN_ERR",
	[IBV_WC_LOC_QP_OP_ERR] = "loc_qp_op_err",
	[IBV_WC_LOC_PROT_ERR] = "IBV_WC_LOC_PROT_ERR",
	[IBV_WC_WR_FLUSH_ERR] = "WR_FLUSH_ERR",
	[IBV_WC_MW_BIND_ERR] = "MW_BIND_ERR",
	[IBV_WC_BAD_RESP_ERR] = "BAD_RESP_ERR",
	[IBV_WC_LOC_ACCESS_ERR] = "LOC_ACCESS_ERR",
	[IBV_WC_REM_INV_REQ_ERR] = "REM_INV_REQ_ERR",
	[IBV_WC_REM_ACCESS_ERR] = "REM_ACCESS_ERR",
	[IBV_WC_REM_OP_ERR] = "REM_OP_ERR",
	[IBV_WC_RETRY_EXC_ERR] = "RETRY_EXC_ERR",
	[IBV_WC_RNR_RETRY_EXC_ERR] = "RNR_RETRY_EXC_ERR",
	[IBV_WC_REM_ABORT_ERR] = "REM_ABORT_ERR",
	[IBV_WC_GENERAL_ERR] = "GENERAL_ERR",
};

static void expect_responder_after(struct link *link, enum ibv_wc_status status)
{
	if (status == IBV_WC_REM_ACCESS_ERR)
		expect_async(link->end, IBV_EVENT_QP_ACCESS_ERR, link->qp);
	else if (status == IBV_WC_REM_INV_REQ_ERR)
		expect_async(link->end, IBV_EVENT_QP_REQ_ERR, link->qp);
	else if (status == IBV_WC_REM_OP_ERR)
		expect_async(link->end, IBV_EVENT_QP_FATAL, link->qp);
	else
		return expect_state(link, IBV_QPS_RTS);
	expect_state(link, IBV_QPS_ERR);
}

static void third_send_fails(struct end *e)
{
	for (enum ibv_wc_status status = 0; status < COUNT_OF(status_names); status++) {
		if (!status_names[status])
			continue;
		struct link *link = LINK_OPEN(e);

		if (e->active) {
			fill_pattern(e->buffer, 32, status);
			inject("wc-error:status=%s,nth=3", status_names[status]);
			for (unsigned int n = 0; n < 4; n++)
				post_op(link, IBV_WR_RDMA_WRITE, n, 8 * n, 8);
			expect_sent(link, 0, IBV_WR_RDMA_WRITE);
			expect_sent(link, 1, IBV_WR_RDMA_WRITE);
			expect_wc(link->send_cq, 2, status);
			expect_wc(link->send_cq, 3, IBV_WC_WR_FLUSH_ERR);
			expect_state(link, IBV_QPS_ERR);
			expect_finding("fault", status_names[status]);
		}
		end_sync(e);
		if (!e->active) {
			check_pattern(e->buffer, 16, status);
			check_poison(e->buffer + 16, 16);
			expect_responder_after(link, status);
		}
	}
}

static void unreliable_queue_recovers(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	if (e->active) {
		inject("wc-error:status=LOC_PROT_ERR,nth=1");
		post_op(link, IBV_WR_SEND, 1, 0, 8);
		expect_wc(link->send_cq, 1, IBV_WC_LOC_PROT_ERR);
		expect_finding("fault", "IBV_WC_LOC_PROT_ERR");
		expect_state(link, IBV_QPS_SQE);
		link_move(link, IBV_QPS_RTS);
	}
	link_prove(link);
}

static void second_receive_fails(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	if (!e->active) {
		inject("wc-error:queue=recv,status=LOC_LEN_ERR,nth=2");
		for (unsigned int n = 0; n < 3; n++)
			post_recv(link, n, 0, 8);
	}
	end_sync(e);
	if (e->active) {
		post_op(link, IBV_WR_SEND, 0, 0, 8);
		post_op(link, IBV_WR_SEND, 1, 0, 8);
		expect_sent(link, 0, IBV_WR_SEND);
		expect_wc(link->send_cq, 1,
			  e->scenario->type == IBV_QPT_RC ? IBV_WC_REM_INV_REQ_ERR
							  : IBV_WC_SUCCESS);
	} else {
		expect_received(link, 0, 8);
		expect_wc(link->recv_cq, 1, IBV_WC_LOC_LEN_ERR);
		expect_wc(link->recv_cq, 2, IBV_WC_WR_FLUSH_ERR);
		expect_finding("fault", "a receive of QP");
	}
}

static struct ibv_mr *try_region(struct end *e, size_t offset, size_t length)
{
	return ibv_reg_mr(e->pd, e->buffer + offset, length, IBV_ACCESS_LOCAL_WRITE);
}

/* The other end is spared, even on the same host. */
static void nth_call_fails(struct end *e)
{
	const int fault = inject_between(e, "verb-fail:verb=ibv_reg_mr,nth=2,count=2,errno=EAGAIN");

	for (unsigned int call = 1; call <= 4; call++) {
		if (e->active && (call == 2 || call == 3))
			REFUSED(try_region(e, 0, 8), EAGAIN);
		else
			OK(ibv_dereg_mr(MUST(try_region(e, 0, 8))));
	}
	expect_finding("fault", "ibv_reg_mr() failed with EAGAIN");
	if (e->active)
		assert_int_equal(softhca_fault_count(fault), 2);
}

/* The call fails once, with errno or with an error number, and leaves nothing amiss for a second.
 */
#define MAKES(verb, ...)                                               \
	({                                                             \
		inject("verb-fail:verb=" #verb ",nth=1,errno=EDQUOT"); \
		REFUSED((verb)(__VA_ARGS__), EDQUOT);                  \
		MUST((verb)(__VA_ARGS__));                             \
	})
#define DOES(verb, ...)                                                \
	do {                                                           \
		inject("verb-fail:verb=" #verb ",nth=1,errno=EDQUOT"); \
		assert_int_equal(verb(__VA_ARGS__), EDQUOT);           \
		OK(verb(__VA_ARGS__));                                 \
	} while (0)

static void verbs_fail_cleanly(struct end *e)
{
	struct ibv_context *context = MAKES(ibv_open_device, e->context->device);
	struct ibv_pd *pd = MAKES(ibv_alloc_pd, context);
	struct ibv_mr *mr = MAKES(ibv_reg_mr, pd, e->buffer, 8, 0);
	struct ibv_comp_channel *channel = MAKES(ibv_create_comp_channel, context);
	struct ibv_cq *cq = MAKES(ibv_create_cq, context, 4, NULL, channel, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = MAKES(ibv_create_qp, pd, &init);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET };

	DOES(ibv_query_device, context, &e->device);
	DOES(ibv_query_port, context, END_PORT, &e->port);
	DOES(ibv_modify_qp, qp, &attr, IBV_QP_STATE);
	if (has(e, TRAIT_QUERY_QP))
		DOES(ibv_query_qp, qp, &attr, IBV_QP_STATE, &init);
	if (has(e, TRAIT_RESIZE_CQ))
		DOES(ibv_resize_cq, cq, 100);
	if (has(e, TRAIT_SRQ)) {
		struct ibv_srq_init_attr wanted = { .attr = { 4, 1, 0 } };
		struct ibv_srq *srq = MAKES(ibv_create_srq, pd, &wanted);

		DOES(ibv_query_srq, srq, &wanted.attr);
		DOES(ibv_modify_srq, srq, &wanted.attr, IBV_SRQ_LIMIT);
		DOES(ibv_destroy_srq, srq);
	}
	if (has(e, TRAIT_WINDOWS)) {
		struct ibv_mw *mw = MAKES(ibv_alloc_mw, pd, IBV_MW_TYPE_1);

		DOES(ibv_dealloc_mw, mw);
	}
	DOES(ibv_destroy_qp, qp);
	DOES(ibv_destroy_cq, cq);
	DOES(ibv_dereg_mr, mr);
	DOES(ibv_dealloc_pd, pd);
	OK(ibv_destroy_comp_channel(channel));
	OK(ibv_close_device(context));
	expect_finding("fault", "ibv_dealloc_pd() failed with EDQUOT");
}

/* A post that fails has posted nothing, and a poll that fails has taken nothing. */
static void posts_and_polls_fail(struct end *e)
{
	struct link *link = LINK_OPEN(e, .srq = e->scenario->arg ? end_srq(e, 4, 1) : NULL);
	struct ibv_sge sge = end_sge(e, 0, 8);
	struct ibv_send_wr send = link_request(link, IBV_WR_SEND, 1, &sge, 1), *bad_send = NULL;
	struct ibv_recv_wr receive = { .wr_id = 2, .sg_list = &sge, .num_sge = 1 }, *bad = NULL;
	struct ibv_wc wc;

	if (!e->active && link->options.srq)
		DOES(ibv_post_srq_recv, link->options.srq, &receive, &bad);
	else if (!e->active)
		DOES(ibv_post_recv, link->qp, &receive, &bad);
	end_sync(e);
	if (!e->active) {
		assert_ptr_equal(bad, &receive);
		expect_received(link, 2, 8);
		return;
	}
	DOES(ibv_post_send, link->qp, &send, &bad_send);
	assert_ptr_equal(bad_send, &send);
	inject("verb-fail:verb=ibv_poll_cq,nth=1,errno=EIO");
	assert_int_equal(ibv_poll_cq(link->send_cq, 1, &wc), -EIO);
	expect_sent(link, 1, IBV_WR_SEND);
	expect_finding("fault", "ibv_post_send() failed with EDQUOT");
}

/* In a bare scenario nothing is pinned yet but what the provider needs for a context. */
static void pages_are_counted(struct end *e)
{
	struct ibv_device **devices = MUST(ibv_get_device_list(NULL));
	struct ibv_context *context = MUST(ibv_open_device(devices[0]));
	struct ibv_pd *pd = MUST(ibv_alloc_pd(context));
	const size_t page = getpagesize();
	uint8_t *bytes = MUST(aligned_alloc(page, 4 * page));
	struct ibv_mr *first, *second;
	const int fault = inject("memlock:bytes=%zuK", 3 * page / 1024);

	(void)e;
	first = MUST(ibv_reg_mr(pd, bytes + page - 1, 2, 0));
	REFUSED(ibv_reg_mr(pd, bytes + page - 1, 2, 0), ENOMEM);
	expect_finding("fault", "ibv_reg_mr() failed to pin");
	second = MUST(ibv_reg_mr(pd, bytes, page, 0));
	/* cxgb3's rings are the kernel's own memory. */
	if (devices[0]->transport_type == IBV_TRANSPORT_IB)
		assert_null(ibv_create_cq(context, 1000, NULL, NULL, 0));
	OK(ibv_dereg_mr(first));
	OK(ibv_dereg_mr(second));
	OK(ibv_dereg_mr(MUST(ibv_reg_mr(pd, bytes, 3 * page, 0))));
	assert_true(softhca_fault_count(fault) > 0);
	inject("memlock:bytes=0");
	REFUSED(ibv_reg_mr(pd, bytes, 1, 0), EPERM);
	inject("clear:kind=memlock");
	OK(ibv_dereg_mr(MUST(ibv_reg_mr(pd, bytes, 4 * page, 0))));
	OK(ibv_dealloc_pd(pd));
	OK(ibv_close_device(context));
	ibv_free_device_list(devices);
	free(bytes);
}

static void adapter_dies_and_returns(struct end *e)
{
	struct link *link = LINK_OPEN(e, .timeout = 10, .retries = 1);
	struct ibv_port_attr port;

	link_prove(link);
	post_recv(link, 1, 0, 8);
	inject_between(e, "device-fatal");
	if (!e->active && has(e, TRAIT_IB_TRANSPORT)) {
		post_op(link, IBV_WR_RDMA_WRITE, 2, 0, 8);
		expect_wc(link->send_cq, 2, IBV_WC_RETRY_EXC_ERR);
		expect_finding("unreachable-peer", "is in ERR");
	}
	expect_wc(link->recv_cq, 1, IBV_WC_WR_FLUSH_ERR);
	if (!e->active)
		return;
	assert_true(take_async(e, IBV_EVENT_DEVICE_FATAL, NULL));
	expect_finding("fault", "has failed, as device-fatal asks");
	if (has(e, TRAIT_LATE_FLUSH)) {
		post_op(link, IBV_WR_SEND, 2, 0, 8);
		expect_wc(link->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
	}
	REFUSED(try_region(e, 0, 8), EIO);
	OK(ibv_query_port(e->context, END_PORT, &port));
	assert_int_equal(port.state, IBV_PORT_DOWN);

	struct ibv_context *context = MUST(ibv_open_device(e->context->device));

	OK(ibv_query_port(context, END_PORT, &port));
	assert_int_equal(port.state, IBV_PORT_ACTIVE);
	OK(ibv_destroy_cq(MUST(ibv_create_cq(context, 4, NULL, NULL, 0))));
	OK(ibv_close_device(context));
}

static void adapter_dies_at_the_nth_message(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	inject_between(e, "device-fatal:nth=2");
	if (!e->active)
		return;
	post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 8);
	post_op(link, IBV_WR_RDMA_WRITE, 2, 0, 8);
	expect_sent(link, 1, IBV_WR_RDMA_WRITE);
	expect_wc(link->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
	expect_async(e, IBV_EVENT_DEVICE_FATAL, NULL);
	expect_finding("fault", "has failed");
}

static void death_waits_for_a_context(struct end *e)
{
	struct ibv_device **devices = MUST(ibv_get_device_list(NULL));
	struct ibv_context *context = MUST(ibv_open_device(devices[0]));
	struct ibv_async_event event;

	(void)e;
	OK(ibv_get_async_event(context, &event));
	assert_int_equal(event.event_type, IBV_EVENT_DEVICE_FATAL);
	ibv_ack_async_event(&event);
	expect_finding("fault", "has failed");
	OK(ibv_close_device(context));
	ibv_free_device_list(devices);
}

#define IB .needs = TRAIT_IB_TRANSPORT
#define OURS .needs = TRAIT_PROVIDER_FINDINGS, .apart = LAYOUT_PROCESSES

static const struct scenario scenarios[] = {
	PAIR(third_send_fails, IB),
	PAIR(unreliable_queue_recovers, .type = IBV_QPT_UC),
	PAIR(unreliable_queue_recovers, .type = IBV_QPT_UD),
	PAIR(second_receive_fails, IB),
	PAIR(second_receive_fails, .type = IBV_QPT_UD),
	PAIR(nth_call_fails, .apart = LAYOUT_PROCESSES),
	SOLO(verbs_fail_cleanly),
	PAIR(posts_and_polls_fail, OURS),
	PAIR(posts_and_polls_fail, OURS, .arg = true, .needs = TRAIT_PROVIDER_FINDINGS | TRAIT_SRQ),
	SOLO(pages_are_counted, .bare = true),
	PAIR(adapter_dies_and_returns, BETWEEN_HOSTS),
	PAIR(adapter_dies_at_the_nth_message, BETWEEN_HOSTS),
	SOLO(death_waits_for_a_context, .bare = true, .options = "--fault device-fatal"),
};

HARNESS_MAIN(scenarios)
