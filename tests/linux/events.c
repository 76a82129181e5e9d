// SPDX-License-Identifier: MIT
/* Completion events and asynchronous events: what raises them, how often, and in which order. */
#include "tests/linux/probe.h"

#include <fcntl.h>

/* An RC QP that is connected to itself. Its receives complete on a CQ with a channel. */
static struct ibv_qp *open_qp(struct ibv_comp_channel *channel, int cq_size, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr init = new_qp_attributes(IBV_QPT_RC);
	struct ibv_qp *qp;

	NEED(!ibv_destroy_cq(init.recv_cq));
	init.recv_cq = ibv_create_cq(probe.context, cq_size, NULL, channel, 0);
	init.srq = srq;
	NEED(init.recv_cq);
	qp = ibv_create_qp(probe.pd, &init);
	NEED(qp);
	advance_qp(qp, loopback_attributes(qp), IBV_QPS_RTS);
	return qp;
}

static enum ibv_wc_status send_to_self(struct ibv_qp *qp, unsigned int flags)
{
	struct ibv_sge sge = buffer_sge(0, random_between(1, 100));
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_SIGNALED | flags };
	struct ibv_wc wc;

	NEED(qp->srq || !post_receive(qp, buffer_sge(PAGE, PAGE)));
	NEED(!post_send(qp, &wr) && WAIT_FOR(CERTAIN, ibv_poll_cq(qp->send_cq, 1, &wc) == 1));
	return wc.status;
}

static void fail_qp(struct ibv_qp *qp)
{
	NEED(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
}

static int fetch_events(struct ibv_comp_channel *channel, enum odds odds)
{
	struct ibv_cq *cq;
	void *context;
	int count = 0;

	while (WAIT_FOR(count ? UNLIKELY : odds, !ibv_get_cq_event(channel, &cq, &context))) {
		ibv_ack_cq_events(cq, 1);
		count++;
	}
	return count;
}

/*
 * The steps: Arm for any or for Solicited completions; receive a message that is unsolicited (m) or
 * solicited (s); flush a receive (f); poll (p); count the events, where one is likely (!) or not
 * (?).
 */
static void try_arming(struct ibv_comp_channel *channel, const char *steps)
{
	struct ibv_qp *qp = open_qp(channel, QUEUE_DEPTH, NULL);
	struct ibv_wc wc;

	for (const char *step = steps; *step; step++) {
		switch (*step) {
		case 'A':
		case 'S':
			NEED(!ibv_req_notify_cq(qp->recv_cq, *step == 'S'));
			break;
		case 'm':
		case 's':
			NEED(!send_to_self(qp, *step == 's' ? IBV_SEND_SOLICITED : 0));
			break;
		case 'f':
			NEED(!post_receive(qp, buffer_sge(PAGE, PAGE)));
			fail_qp(qp);
			break;
		case 'p':
			NEED(WAIT_FOR(CERTAIN, ibv_poll_cq(qp->recv_cq, 1, &wc) == 1));
			break;
		default:
			note_number("events",
				    fetch_events(channel, *step == '!' ? LIKELY : UNLIKELY));
		}
	}
	destroy_qp(qp);
	report("arming %s", steps);
}

static void try_srq(unsigned int limit, int messages, bool then_fail)
{
	enum {
		RECEIVES = 4
	};
	struct ibv_srq_init_attr init = { .attr = { QUEUE_DEPTH, 1, 0 } };
	struct ibv_srq *srq = ibv_create_srq(probe.pd, &init);
	struct ibv_sge sge = buffer_sge(PAGE, PAGE);
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;
	struct ibv_srq_attr attr = { .srq_limit = limit };
	struct ibv_qp *qp;

	NEED(srq);
	qp = open_qp(NULL, QUEUE_DEPTH, srq);
	for (int i = 0; i < RECEIVES; i++)
		NEED(!ibv_post_srq_recv(srq, &wr, &bad));
	NEED(!ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT));
	for (int i = 0; i < messages; i++)
		note("requests", status_name(send_to_self(qp, 0)));
	if (then_fail)
		fail_qp(qp);
	note_events(then_fail || RECEIVES - messages < (int)limit ? LIKELY : UNLIKELY);
	NEED(!ibv_query_srq(srq, &attr));
	note_number("limit", attr.srq_limit);
	destroy_qp(qp);
	NEED(!ibv_destroy_srq(srq));
	report("SRQ of %d with limit %u, %d taken%s", RECEIVES, limit, messages,
	       then_fail ? ", then ERR" : "");
}

static void try_draining(enum ibv_qp_type type, bool notify)
{
	struct ibv_qp *qp = loopback_qp(type, IBV_QPS_RTS);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = notify };

	NEED(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	note_events(notify ? LIKELY : UNLIKELY);
	destroy_qp(qp);
	report("%s to SQD %s notice", type_name(type), notify ? "with" : "without");
}

static void try_overrun(void)
{
	struct ibv_qp *qp = open_qp(NULL, 1, NULL);
	struct ibv_async_event event;

	for (int i = 0; i < QUEUE_DEPTH; i++)
		NEED(!post_receive(qp, buffer_sge(PAGE, PAGE)));
	fail_qp(qp);
	NEED(WAIT_FOR(CERTAIN, !ibv_get_async_event(probe.context, &event)));
	note("first", event_name(event.event_type));
	ibv_ack_async_event(&event);
	destroy_qp(qp);
	report("CQ overrun");
}

void try_events(void)
{
	static const char *const sequences[] = {
		"m?",	  "A?",	     "Am!",    "As!",	 "Af!",	   "Amm!",
		"AAm!",	  "Am!m?",   "Am!A?",  "Am!Ap?", "Am!Am!", "Am!pAm!",
		"Amm!A!", "Amm!pA!", "Am!mA!", "mA!",	 "mpA?",   "mS?",
		"sS!",	  "Sm?",     "Ss!",    "Sf!",	 "Sm?s!",  "SAm!",
		"ASm!",	  "Ss!S?",   "Ss!A?",  "Sms!A?", "Am!Sm?", "Am!Apm!Apm!Apm!Apm!Ap?",
	};
	struct ibv_comp_channel *channel;

	if (probe.is_iwarp)
		return;
	channel = ibv_create_comp_channel(probe.context);
	NEED(channel && !fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	FOR_EACH(steps, sequences)
		try_arming(channel, *steps);
	NEED(!ibv_destroy_comp_channel(channel));

	for (int messages = 1; messages <= 4; messages++)
		try_srq(2, messages, false);
	try_srq(4, 1, false);
	try_srq(0, 4, false);
	try_srq(0, 0, true);
	try_srq(2, 3, true);
	FOR_EACH_TYPE(type) {
		try_draining(*type, false);
		try_draining(*type, true);
	}
	try_overrun();
}
