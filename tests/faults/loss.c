// SPDX-License-Identifier: MIT
/* drop: RC hides the loss of any packet, and UC and UD lose whole messages. */
#include "tests/faults/common.h"

#define DEPTH 16
#define SLOT 8192 /* DEPTH of them fill the end's buffer */
#define MESSAGES 400
#define TIMEOUT 8 /* 1 ms */
#define SEEDED .options = "--seed 1"

static uint32_t length_of(uint32_t n)
{
	return 1 + n * 2654435761U % SLOT;
}

static size_t slot_of(uint32_t n)
{
	return n % DEPTH * SLOT;
}

static struct link *open_quick(struct end *e)
{
	return LINK_OPEN(e, .timeout = TIMEOUT, .mtu = IBV_MTU_1024);
}

static void expect_repairs(struct end *e, int fault)
{
	assert_true(softhca_fault_count(fault) > 0);
	assert_true(port_number(e, "hw_counters/retransmissions") > 0);
	assert_true(port_number(e, "counters/port_rcv_errors") > 0);
}

/* A window at a time, since iWARP cannot wait for a receive. */
static void every_byte_once_and_in_order(struct end *e)
{
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	const bool is_source = e->active != (opcode == IBV_WR_RDMA_READ);
	const uint32_t messages = has(e, TRAIT_IB_TRANSPORT) ? MESSAGES : MESSAGES / 4;
	struct link *link = open_quick(e);
	const int fault = inject_between(e, "drop:rate=0.05");

	for (uint32_t first = 0; first < messages; first += DEPTH) {
		memset(e->buffer, POISON, END_BUFFER_SIZE);
		for (uint32_t n = first; n < first + DEPTH; n++) {
			if (is_source)
				fill_pattern(e->buffer + slot_of(n), length_of(n), n);
			else if (opcode_takes_receive(opcode))
				post_recv(link, n, slot_of(n), SLOT);
		}
		end_sync(e);
		for (uint32_t n = first; e->active && n < first + DEPTH; n++)
			post_op(link, opcode, n, slot_of(n), length_of(n));
		for (uint32_t n = first; e->active && n < first + DEPTH; n++)
			expect_sent(link, n, opcode);
		end_sync(e);
		for (uint32_t n = first; !is_source && n < first + DEPTH; n++) {
			if (opcode_takes_receive(opcode))
				assert_int_equal(
					expect_wc(link->recv_cq, n, IBV_WC_SUCCESS).byte_len,
					length_of(n));
			check_pattern(e->buffer + slot_of(n), length_of(n), n);
			check_poison(e->buffer + slot_of(n) + length_of(n), SLOT - length_of(n));
		}
	}
	if (e->active)
		expect_repairs(e, fault);
}

/* The argument is how many are under way together. Each must find the count of those before it. */
static void atomics_act_once(struct end *e)
{
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	const uint64_t window = e->scenario->arg;
	uint64_t *words = (uint64_t *)e->buffer;
	struct link *link = open_quick(e);

	words[0] = 0;
	const int fault = inject_between(e, "drop:rate=0.05");

	for (uint64_t first = 0; e->active && first < MESSAGES; first += window) {
		for (uint64_t n = first; n < first + window; n++) {
			struct ibv_sge sge = end_sge(e, 8 * n, 8);
			struct ibv_send_wr wr = link_request(link, opcode, n, &sge, 1);

			wr.wr.atomic.compare_add = opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? n : 1;
			wr.wr.atomic.swap = n + 1;
			post_request(link, &wr);
		}
		for (uint64_t n = first; n < first + window; n++) {
			expect_sent(link, n, opcode);
			assert_int_equal(words[n], n);
		}
	}
	end_sync(e);
	if (e->active) {
		expect_repairs(e, fault);
	} else {
		assert_int_equal(words[0], MESSAGES);
		assert_true(port_number(e, "hw_counters/duplicate_request") > 0);
	}
}

/* Returns how many of the messages arrived, each whole and after the last, and adds up which. */
static uint32_t stream_unreliably(struct link *link, uint32_t length, uint64_t *digest)
{
	struct end *e = link->end;
	uint32_t arrived = 0;

	if (!e->active)
		post_recv(link, 0, 0, length);
	for (uint32_t n = 0; n < MESSAGES; n++) {
		struct ibv_wc wc;

		if (e->active)
			fill_pattern(e->buffer, length, n);
		else
			memset(e->buffer, POISON, link->header + length);
		end_sync(e);
		if (e->active) {
			post_op(link, IBV_WR_SEND, n, 0, length);
			expect_sent(link, n, IBV_WR_SEND);
		}
		end_sync(e);
		if (e->active)
			continue;
		if (!ibv_poll_cq(link->recv_cq, 1, &wc)) {
			check_poison(e->buffer, link->header + length);
			continue;
		}
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.byte_len, link->header + length);
		check_pattern(e->buffer + link->header, length, n);
		*digest = *digest * 1000003 + n;
		arrived++;
		post_recv(link, 0, 0, length);
	}
	return arrived;
}

/* One lost packet of four loses a UC message: 1 - 0.95^4 is 18.5%. The bounds are 4 sigma. */
static void whole_messages_are_lost(struct end *e)
{
	const bool is_datagram = e->scenario->type == IBV_QPT_UD;
	struct link *link = open_quick(e);
	const int fault = inject_between(e, "drop:rate=5%");
	uint64_t digest = 0;
	const uint32_t lost =
		MESSAGES - stream_unreliably(link, is_datagram ? 1024 : 4096, &digest);
	const uint64_t fired = end_swap_number(e, e->active ? softhca_fault_count(fault) : 0);

	if (e->active)
		return;
	assert_in_range(lost, is_datagram ? 3 : 43, is_datagram ? 37 : 105);
	assert_int_equal(lost, fired);
	assert_int_equal(lost, port_number(e, "counters/port_rcv_errors"));
}

/* The same QP, reset, meets the same fault twice. */
static void decisions_repeat(struct end *e)
{
	struct link *link = open_quick(e);
	uint64_t digests[2] = { 0 };

	for (unsigned int round = 0; round < 2; round++) {
		const int fault = inject_between(e, "drop:rate=0.3");

		assert_true(stream_unreliably(link, 100, &digests[round]) < MESSAGES);
		if (e->active)
			OK(softhca_fault_remove(fault));
		link_move(link, IBV_QPS_RESET);
		link_connect(link);
	}
	assert_int_equal(digests[0], digests[1]);
}

/* The argument is the packet: 1 is the request, and 2 its ACK. Nothing follows to show the gap. */
static void lone_loss_costs_a_timeout(struct end *e)
{
	struct link *link = LINK_OPEN(e, .timeout = 12);
	const double start = seconds_now();

	if (e->active)
		inject("drop:nth=%ld", e->scenario->arg);
	link_prove(link);
	end_sync(e);
	if (!e->active) {
		assert_int_equal(port_number(e, "hw_counters/duplicate_request"),
				 e->scenario->arg == 2);
		return;
	}
	assert_true(seconds_now() - start >= timeout_seconds(12));
	assert_int_equal(port_number(e, "hw_counters/local_ack_timeout_err"), 1);
	if (!strncmp(MUST(getenv("SOFTHCA_HCA")), "mlx4", strlen("mlx4")))
		assert_int_equal(port_number(e, "hw_counters/sq_num_to"), 1);
	assert_int_equal(port_number(e, "hw_counters/retransmissions"), 1);
}

/* With a timeout of hours, only a NAK can bring the second of four packets back. */
static void gap_is_repaired_at_once(struct end *e)
{
	struct link *link = LINK_OPEN(e, .timeout = 31, .mtu = IBV_MTU_1024);

	inject_between(e, "drop:nth=2");
	if (!e->active) {
		await_pattern(e->buffer, 4096, 1);
		return;
	}
	fill_pattern(e->buffer, 4096, 1);
	post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 4096);
	expect_sent(link, 1, IBV_WR_RDMA_WRITE);
	assert_int_equal(port_number(e, "hw_counters/packet_seq_err"), 1);
}

static void later_request_shows_the_gap(struct end *e)
{
	struct link *link = LINK_OPEN(e, .timeout = 31);

	inject_between(e, "drop:nth=1");
	if (!e->active)
		return;
	post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 8);
	expect_no_wc(link->send_cq);
	post_op(link, IBV_WR_RDMA_WRITE, 2, 8, 8);
	expect_sent(link, 1, IBV_WR_RDMA_WRITE);
	expect_sent(link, 2, IBV_WR_RDMA_WRITE);
}

static void total_loss_exhausts_the_retries(struct end *e)
{
	struct link *link = LINK_OPEN(e, .timeout = TIMEOUT, .retries = 3);
	const int fault = inject_between(e, "drop:rate=1");
	const double start = seconds_now();

	if (!e->active)
		return;
	post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 8);
	post_op(link, IBV_WR_RDMA_WRITE, 2, 0, 8);
	expect_wc(link->send_cq, 1, IBV_WC_RETRY_EXC_ERR);
	assert_true(seconds_now() - start >= 4 * timeout_seconds(TIMEOUT));
	expect_wc(link->send_cq, 2, IBV_WC_WR_FLUSH_ERR);
	expect_finding("unreachable-peer", "the fault drop:rate=1, with seed 1, took");
	assert_int_equal(softhca_fault_count(fault), 4);
}

/* The argument is whether --check is on. */
static void last_ack_is_lost_and_the_peer_leaves(struct end *e)
{
	struct link *link = LINK_OPEN(e, .timeout = 31, .retries = 1);

	inject_between(e, "drop:nth=2");
	if (e->active) {
		fill_pattern(e->buffer, 8, 1);
		post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 8);
	} else {
		await_pattern(e->buffer, 8, 1);
		end_release(e, link);
	}
	end_sync(e);
	if (!e->active)
		return;
	/* This stands in for the timeout, which load could not be kept from coming too early. */
	post_op(link, IBV_WR_RDMA_WRITE, 2, 8, 8);
	if (e->scenario->arg)
		expect_no_wc(link->send_cq);
	else
		expect_sent(link, 1, IBV_WR_RDMA_WRITE);
	allow_finding(NULL);
}

static void multicast_members_lose_their_own(struct end *e)
{
	const union ibv_gid gid = { .raw = { 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [15] = 1 } };
	struct link *link = LINK_OPEN(e, .peer = e->index);
	struct ibv_ah_attr path = {
		.grh.dgid = gid, .dlid = 0xc001, .is_global = 1, .port_num = END_PORT
	};
	struct ibv_sge sge = end_sge(e, 0, 8);
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, 1, &sge, 1);

	OK(ibv_attach_mcast(link->qp, &gid, path.dlid));
	post_recv(link, 2, 4096, 8);
	if (!e->active)
		inject("drop:count=1");
	end_sync(e);
	if (e->active) {
		wr.wr.ud.ah = end_ah(e, path);
		wr.wr.ud.remote_qpn = 0xffffff;
		post_request(link, &wr);
		expect_sent(link, 1, IBV_WR_SEND);
		expect_received(link, 2, 8);
	}
	end_sync(e);
	expect_no_wc(link->recv_cq);
	OK(ibv_detach_mcast(link->qp, &gid, path.dlid));
}

#define IB .needs = TRAIT_IB_TRANSPORT

static const struct scenario scenarios[] = {
	PAIR(every_byte_once_and_in_order, SEEDED),
	PAIR(every_byte_once_and_in_order, SEEDED, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(every_byte_once_and_in_order, SEEDED, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM),
	PAIR(every_byte_once_and_in_order, SEEDED, .opcode = IBV_WR_RDMA_READ),
	PAIR(atomics_act_once, SEEDED, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .arg = 1),
	PAIR(atomics_act_once, SEEDED, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .arg = 8),
	PAIR(atomics_act_once, SEEDED, .opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .arg = 8),
	PAIR(whole_messages_are_lost, SEEDED, .type = IBV_QPT_UC),
	PAIR(whole_messages_are_lost, SEEDED, .type = IBV_QPT_UD),
	PAIR(decisions_repeat, .type = IBV_QPT_UC),
	PAIR(lone_loss_costs_a_timeout, IB, .arg = 1),
	PAIR(lone_loss_costs_a_timeout, IB, .arg = 2),
	PAIR(gap_is_repaired_at_once, IB),
	PAIR(later_request_shows_the_gap, IB),
	PAIR(total_loss_exhausts_the_retries, IB, SEEDED),
	PAIR(last_ack_is_lost_and_the_peer_leaves, IB),
	PAIR(last_ack_is_lost_and_the_peer_leaves, IB, .arg = true, .options = "--check"),
	PAIR(multicast_members_lose_their_own, BETWEEN_HOSTS, .type = IBV_QPT_UD,
	     .needs = TRAIT_MULTICAST | TRAIT_LIDS),
};

HARNESS_MAIN(scenarios)
