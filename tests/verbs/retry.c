// SPDX-License-Identifier: MIT
/* Retries exceeded: a peer that is missing, unready, wrongly addressed, out of sequence or dead. */
#include "tests/verbs/failure.h"

#define TIMEOUT 9
#define TIMEOUT_SECONDS (4.096e-6 * (1 << TIMEOUT))
#define RETRIES 2

static void expect_unreachable(struct link *link, uint64_t id, const char *cause)
{
	expect_send_failure(link, id, IBV_WC_RETRY_EXC_ERR);
	expect_finding("unreachable-peer", cause);
}

/* Sends into silence, which must cost the first try and every retry a whole timeout. */
static void time_out(struct link *link, const char *cause)
{
	const double start = seconds_now();

	post_op(link, link->end->scenario->opcode, 1, 0, 8);
	expect_wc(link->send_cq, 1, IBV_WC_RETRY_EXC_ERR);
	assert_true(seconds_now() - start >= (RETRIES + 1) * TIMEOUT_SECONDS);
	expect_state(link, IBV_QPS_ERR);
	expect_finding("unreachable-peer", cause);
}

static struct link *create_impatient(struct end *e)
{
	return LINK_CREATE(e, .timeout = TIMEOUT, .retries = RETRIES);
}

/* The argument is the state of the peer. */
static void unready(struct end *e)
{
	static const char *const names[] = {
		[IBV_QPS_RESET] = "RESET", [IBV_QPS_INIT] = "INIT", [IBV_QPS_ERR] = "ERR"
	};
	const enum ibv_qp_state state = e->scenario->arg;
	struct link *link = create_impatient(e);

	if (e->active || state == IBV_QPS_ERR)
		link_raise(link, IBV_QPS_RTS);
	if (!e->active)
		link_move(link, state);
	end_sync(e);
	if (e->active)
		time_out(link, has(e, TRAIT_SHARED_FABRIC) ? names[state] : "is silent");
}

static void destroyed(struct end *e)
{
	struct link *link = link_connect(create_impatient(e));

	link_prove(link);
	if (!e->active)
		end_release(e, link);
	end_sync(e);
	if (e->active)
		time_out(link, NULL);
}

enum mistake {
	NO_SUCH_QP,
	NO_SUCH_HOST,
	NO_SUCH_GID,
	OTHER_TRANSPORT,
	OTHER_PARTNER
};

static void wrongly_addressed(struct end *e)
{
	const enum mistake mistake = e->scenario->arg;
	const struct link *other =
		LINK_OPEN(e, .type = mistake == OTHER_TRANSPORT ? IBV_QPT_UC : IBV_QPT_RC);
	struct link *link = create_impatient(e);
	struct ibv_qp_attr attr;

	link->options.global = mistake == NO_SUCH_GID;
	const int mask = link_attributes(link, IBV_QPS_RTR, &attr);

	if (e->active && mistake == NO_SUCH_QP)
		attr.dest_qp_num ^= 0x5000;
	else if (e->active && mistake == NO_SUCH_HOST)
		attr.ah_attr = path_to_nowhere(link);
	else if (e->active && mistake == NO_SUCH_GID)
		attr.ah_attr.grh.dgid.raw[15] ^= 0x40;
	else if (e->active)
		attr.dest_qp_num = other->remote.qpn;
	link_raise(link, IBV_QPS_INIT);
	OK(ibv_modify_qp(link->qp, &attr, mask));
	link_move(link, IBV_QPS_RTS);
	end_sync(e);
	if (e->active)
		time_out(link, NULL);
}

/* The argument is how far the sender's PSN is ahead of what the receiver expects. */
static void psn_mismatch(struct end *e)
{
	struct link *link = create_impatient(e);

	link->options.psn = (link->options.psn + e->scenario->arg) & 0xffffff;
	link_connect(link);
	if (!e->active)
		post_recv(link, 2, 0, 100);
	end_sync(e);
	if (e->active) {
		fill_pattern(e->buffer, 100, 1);
		post_op(link, IBV_WR_SEND, 1, 0, 100);
		expect_unreachable(link, 1, "PSN");
	}
	end_sync(e);
	if (!e->active)
		check_poison(e->buffer, 100);
}

/* UC takes any PSN that starts a message. */
static void psn_resynchronises(struct end *e)
{
	struct link *link = LINK_CREATE(e);

	link->options.psn += 1000;
	link_prove(link_connect(link));
}

/* The usual race of programs that do not wait for each other: a retry makes it good. */
static void ready_before_the_retries_end(struct end *e)
{
	struct link *link = LINK_CREATE(e, .timeout = 16);

	if (e->active) {
		link_raise(link, IBV_QPS_RTS);
		fill_pattern(e->buffer, 100, 1);
		post_op(link, IBV_WR_SEND, 1, 0, 100);
		end_sync(e);
		expect_sent(link, 1, IBV_WR_SEND);
		return;
	}
	link_raise(link, IBV_QPS_INIT);
	post_recv(link, 2, 0, 100);
	end_sync(e);
	link_move(link, IBV_QPS_RTR);
	expect_received(link, 2, 100);
	check_pattern(e->buffer, 100, 1);
	expect_async(e, IBV_EVENT_COMM_EST, link->qp);
}

static void timeout_zero_waits_for_ever(struct end *e)
{
	struct link *link = LINK_CREATE(e, .timeout = 0, .retries = 0);

	allow_finding("unreachable-peer");
	allow_finding("flushed");
	link->remote.qpn ^= 0x5000;
	link_connect(link);
	post_op(link, IBV_WR_SEND, 1, 0, 8);
	expect_no_wc(link->send_cq);
	link_move(link, IBV_QPS_ERR);
	expect_wc(link->send_cq, 1, IBV_WC_WR_FLUSH_ERR);
}

/* The dead end's receive and memory must not go on working without it. */
static void killed(struct end *e)
{
	struct link *link = link_connect(create_impatient(e));

	link_prove(link);
	if (!e->active) {
		post_recv(link, 2, 0, 8);
		end_die(e);
	}
	end_await_death(e, 1);
	time_out(link, NULL);
}

static void killed_while_awaited(struct end *e)
{
	struct link *link = link_connect(create_impatient(e));

	allow_finding("no-receive");
	if (e->active)
		post_op(link, IBV_WR_SEND, 1, 0, 8);
	end_sync(e);
	if (!e->active)
		end_die(e);
	end_await_death(e, 1);
	expect_unreachable(link, 1, NULL);
}

/* End 1 dies in the middle of a stream. End 2 shows that the fabric still works. */
static void killed_under_traffic(struct end *e)
{
	struct wait wait = { 0 };
	struct ibv_wc wc;

	if (e->index == 2) {
		link_prove(LINK_OPEN(e));
		return;
	}
	struct link *link = LINK_OPEN(e, .timeout = 12, .retries = RETRIES);

	post_recv(link, WITNESS, 65536, 8);
	if (!e->active) {
		await_pattern(e->buffer, 20000, 1);
		end_die(e);
	}
	allow_finding("flushed");
	fill_pattern(e->buffer, 20000, 1);
	do {
		struct ibv_sge sge = end_sge(e, 0, 20000);
		struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_WRITE, 1, &sge, 1), *bad;

		if (ibv_post_send(link->qp, &wr, &bad)) {
			assert_false(has(e, TRAIT_LATE_FLUSH));
			break;
		}
		wc = next_wc(link->send_cq);
		if (wc.status && has(e, TRAIT_IB_TRANSPORT))
			assert_int_equal(wc.status, IBV_WC_RETRY_EXC_ERR);
		keep_waiting(&wait, "a write to fail");
	} while (wc.status == IBV_WC_SUCCESS);
	expect_wc(link->recv_cq, WITNESS, IBV_WC_WR_FLUSH_ERR);
	/* On iWARP no request fails: the connection closes, and the rest are flushed. */
	if (has(e, TRAIT_IB_TRANSPORT))
		expect_finding("unreachable-peer", NULL);
	allow_finding("unreachable-peer");
	allow_finding("connection");
	end_await_death(e, 1);
	link_prove(LINK_OPEN(e, .peer = 2));
}

#define IB .needs = TRAIT_IB_TRANSPORT
#define APART .apart = LAYOUT_PROCESSES

static const struct scenario scenarios[] = {
	PAIR(unready, IB, .arg = IBV_QPS_RESET),
	PAIR(unready, IB, .arg = IBV_QPS_INIT),
	PAIR(unready, IB, .arg = IBV_QPS_ERR, .opcode = IBV_WR_RDMA_READ),
	PAIR(destroyed, IB, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(wrongly_addressed, IB, .arg = NO_SUCH_QP),
	PAIR(wrongly_addressed, IB, .arg = NO_SUCH_HOST),
	PAIR(wrongly_addressed, .needs = TRAIT_LIDS, .arg = NO_SUCH_GID),
	PAIR(wrongly_addressed, IB, .arg = OTHER_TRANSPORT),
	PAIR(wrongly_addressed, IB, .arg = OTHER_PARTNER, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(psn_mismatch, IB, .arg = 1),
	PAIR(psn_mismatch, IB, .arg = 0x400000),
	PAIR(psn_resynchronises, .type = IBV_QPT_UC),
	PAIR(ready_before_the_retries_end, IB, .apart = LAYOUT_HOSTS),
	SOLO(timeout_zero_waits_for_ever, IB),
	PAIR(killed, IB, APART),
	PAIR(killed, IB, APART, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(killed, IB, APART, .opcode = IBV_WR_RDMA_READ),
	PAIR(killed, APART, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD),
	PAIR(killed_while_awaited, IB, APART),
	GROUP(3, killed_under_traffic, APART),
};

HARNESS_MAIN(scenarios)
