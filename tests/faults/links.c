// SPDX-License-Identifier: MIT
/* link-down, link-up, partition and lid-change. The active end's host has the fault. */
#include "tests/faults/common.h"

#define TIMEOUT 10
#define RETRIES 2

static struct link *open_impatient(struct end *e)
{
	return LINK_OPEN(e, .timeout = TIMEOUT, .retries = RETRIES);
}

static enum ibv_port_state port_state(const struct end *e, uint8_t port)
{
	struct ibv_port_attr attr;

	OK(ibv_query_port(e->context, port, &attr));
	return attr.state;
}

/* Enough traffic for the transport to take its short cut, which a fault has to close. */
static void warm_up(struct link *link)
{
	for (unsigned int n = 0; link->end->active && n < 2000; n++) {
		post_op(link, IBV_WR_RDMA_WRITE, n, 0, 8);
		expect_sent(link, n, IBV_WR_RDMA_WRITE);
	}
	end_sync(link->end);
}

static void time_out_and_flush(struct link *link, const char *cause)
{
	const double start = seconds_now();

	post_recv(link, 3, 0, 8);
	post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 8);
	post_op(link, IBV_WR_SEND, 2, 0, 8);
	expect_wc(link->send_cq, 1, IBV_WC_RETRY_EXC_ERR);
	assert_true(seconds_now() - start >= (RETRIES + 1) * timeout_seconds(TIMEOUT));
	expect_wc(link->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
	expect_wc(link->recv_cq, 3, IBV_WC_WR_FLUSH_ERR);
	expect_state(link, IBV_QPS_ERR);
	expect_finding("unreachable-peer", cause);
}

static void cut_and_mend(struct end *e)
{
	struct link *link = open_impatient(e);

	warm_up(link);
	inject_between(e, "link-down:port=1");
	assert_int_equal(take_async(e, IBV_EVENT_PORT_ERR, NULL), e->active);
	assert_int_equal(port_state(e, 1), e->active ? IBV_PORT_DOWN : IBV_PORT_ACTIVE);
	assert_int_equal(port_state(e, 2), IBV_PORT_ACTIVE);
	time_out_and_flush(link, "port 1 on host 1 is down");
	assert_int_equal(port_number(e, "counters/link_downed"), e->active);
	assert_int_equal(port_number(e, "counters/port_xmit_discards"), RETRIES + 1);
	assert_int_equal(port_number(e, "hw_counters/retransmissions"), RETRIES);

	inject_between(e, "link-up");
	assert_int_equal(take_async(e, IBV_EVENT_PORT_ACTIVE, NULL), e->active);
	assert_int_equal(port_state(e, 1), IBV_PORT_ACTIVE);
	link_prove(LINK_OPEN(e));
}

/* Every process of the host hears of it, and of each flap however quick. */
static void all_processes_hear(struct end *e)
{
	end_sync(e);
	for (unsigned int flap = 0; e->active && flap < 300; flap++) {
		inject("link-down:port=1,host=%d", (int)(ntohl(e->address[1].s_addr) & 0xff));
		inject("link-up:host=%d", (int)(ntohl(e->address[1].s_addr) & 0xff));
	}
	end_sync(e);
	if (e->address[e->index].s_addr != e->address[1].s_addr)
		return;
	for (unsigned int n = 0; n < 600; n++) {
		struct ibv_async_event event;

		AWAIT(!ibv_get_async_event(e->context, &event));
		assert_int_equal(event.event_type,
				 n % 2 ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
		assert_int_equal(event.element.port_num, 1);
		ibv_ack_async_event(&event);
	}
}

static void retries_outlast_a_flap(struct end *e)
{
	struct link *link = LINK_OPEN(e, .timeout = 13);
	const double start = seconds_now();

	if (e->active)
		inject("link-down:port=1,nth=1,for=20ms");
	link_prove(link);
	if (!e->active)
		return;
	assert_true(seconds_now() - start >= 0.02);
	expect_async(e, IBV_EVENT_PORT_ERR, NULL);
	expect_async(e, IBV_EVENT_PORT_ACTIVE, NULL);
}

static void cut_at_the_nth_message(struct end *e)
{
	struct link *link = open_impatient(e);

	inject_between(e, "link-down:port=1,nth=2001");
	warm_up(link);
	if (!e->active)
		return;
	expect_no_async(e);
	time_out_and_flush(link, "is down");
	expect_async(e, IBV_EVENT_PORT_ERR, NULL);
}

/* Nothing but the service thread's timer can bring this about. */
static void cut_after_a_time(struct end *e)
{
	const double start = seconds_now();
	const int fault = inject("link-down:after=30ms");

	expect_async(e, IBV_EVENT_PORT_ERR, NULL);
	expect_async(e, IBV_EVENT_PORT_ERR, NULL);
	assert_true(seconds_now() - start >= 0.03);
	inject("link-up:port=2");
	expect_async(e, IBV_EVENT_PORT_ACTIVE, NULL);
	assert_int_equal(port_state(e, 1), IBV_PORT_DOWN);
	assert_int_equal(port_state(e, 2), IBV_PORT_ACTIVE);
	OK(softhca_fault_remove(fault));
	expect_async(e, IBV_EVENT_PORT_ACTIVE, NULL);
	assert_int_equal(port_state(e, 1), IBV_PORT_ACTIVE);
}

static void partition_is_silent(struct end *e)
{
	struct link *link = open_impatient(e), *own = LINK_OPEN(e, .peer = e->index);

	warm_up(link);
	inject_between(e, "partition");
	time_out_and_flush(link, "the fault partition keeps host");
	assert_int_equal(port_state(e, 1), IBV_PORT_ACTIVE);
	post_op(own, IBV_WR_RDMA_WRITE, 1, 0, 8);
	expect_sent(own, 1, IBV_WR_RDMA_WRITE);
	inject_between(e, "link-up");
	link_prove(LINK_OPEN(e));
}

static void partition_spares_other_hosts(struct end *e)
{
	struct link *first = open_impatient(e);
	struct link *second =
		e->active ? LINK_OPEN(e, .peer = 2, .timeout = TIMEOUT, .retries = RETRIES) : first;

	inject_between(e, "partition:peer=3");
	if (!e->active)
		return;
	post_op(first, IBV_WR_RDMA_WRITE, 1, 0, 8);
	expect_sent(first, 1, IBV_WR_RDMA_WRITE);
	time_out_and_flush(second, "keeps host 1 from host 3");
}

static void old_lid_leads_nowhere(struct end *e)
{
	struct link *link = open_impatient(e);
	const uint16_t old = e->port.lid;

	warm_up(link);
	inject_between(e, "lid-change:port=1");
	assert_int_equal(take_async(e, IBV_EVENT_LID_CHANGE, NULL), e->active);
	OK(ibv_query_port(e->context, END_PORT, &e->port));
	assert_int_equal(e->port.lid != old, e->active);
	assert_int_equal(port_number(e, "lid"), e->port.lid);
	time_out_and_flush(link, "no port on the fabric has LID 1;");
	link_prove(LINK_OPEN(e));
}

static void path_migrates_to_the_other_port(struct end *e)
{
	struct link *link = open_impatient(e);
	struct ibv_qp_attr attr = { .alt_port_num = 2,
				    .alt_timeout = TIMEOUT,
				    .alt_ah_attr.port_num = 2,
				    .path_mig_state = IBV_MIG_REARM };
	struct ibv_port_attr second;

	OK(ibv_query_port(e->context, 2, &second));
	attr.alt_ah_attr.dlid = end_swap_number(e, second.lid);
	OK(ibv_modify_qp(link->qp, &attr, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE));
	inject_between(e, "link-down:port=1");
	link_prove(link);
	expect_async(e, IBV_EVENT_PATH_MIG, link->qp);
	assert_int_equal(take_async(e, IBV_EVENT_PORT_ERR, NULL), e->active);
}

#define IB .needs = TRAIT_IB_TRANSPORT

static const struct scenario scenarios[] = {
	PAIR(cut_and_mend, IB, BETWEEN_HOSTS),
	PAIR(all_processes_hear, .apart = LAYOUT_PROCESSES),
	PAIR(retries_outlast_a_flap, BETWEEN_HOSTS),
	PAIR(cut_at_the_nth_message, IB, BETWEEN_HOSTS),
	SOLO(cut_after_a_time),
	PAIR(partition_is_silent, IB, BETWEEN_HOSTS),
	GROUP(3, partition_spares_other_hosts, IB, BETWEEN_HOSTS),
	PAIR(old_lid_leads_nowhere, BETWEEN_HOSTS, .needs = TRAIT_LIDS),
	PAIR(path_migrates_to_the_other_port, BETWEEN_HOSTS,
	     .needs = TRAIT_PATH_MIGRATION | TRAIT_LIDS),
};

HARNESS_MAIN(scenarios)
