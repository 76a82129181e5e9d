// SPDX-License-Identifier: MIT
/*
 * Delayed acknowledgements. Where a program answers each message at once, the ACK travels with that
 * answer, which halves the system calls on both sides. One QP of a process may delay one at a time,
 * and a QP whose ACKs often time out does not delay them again soon.
 */
#include "simulator/transport/link/roce/roce_internal.h"

#define QUICK_ANSWER (50 * MICROSECOND)
#define LONGEST_DELAY (500 * MICROSECOND)

/* In quick answers. One late ACK costs about what TIMEOUT_PENALTY of them have saved. */
enum {
	ENOUGH_QUICK_ANSWERS = 4,
	TIMEOUT_PENALTY = 64,
	MOST_QUICK_ANSWERS = 8 * TIMEOUT_PENALTY,
};

static void expire(struct timer *timer);

/* Changed only by the service's callbacks. */
static struct {
	const struct fabric_adapter *adapter;
	_Atomic uint32_t qpn; /* 0 for none */
	uint64_t since;
	bool timing;
	struct timer timer;
} delayed = { .timer.expired = expire };

void ack_send_delayed(struct qp *qp, struct roce_batch *batch)
{
	struct roce_flow *flow = flow_of(qp);
	struct packet_sender sender = packet_sender_of(qp->state);
	struct roce_packet packet;

	sender.msn = flow->delayed_msn;
	packet = ack_packet(&sender, flow->delayed_psn);
	roce_batch_reserve(batch, &packet);
	roce_emit(qp, batch, &packet);
	flow->has_delayed_ack = false;
}

void ack_note_answer(struct roce_flow *flow, uint64_t now)
{
	if (now - flow->asked_at < QUICK_ANSWER && flow->quick_answers < MOST_QUICK_ANSWERS)
		flow->quick_answers++;
	flow->asked_at = 0;
}

bool ack_delay(struct qp *qp)
{
	struct roce_flow *flow = flow_of(qp);

	flow->asked_at = clock_now();
	if (flow->quick_answers < ENOUGH_QUICK_ANSWERS ||
	    (delayed.qpn && delayed.qpn != qp->state->number))
		return false;
	flow->has_delayed_ack = true;
	flow->delayed_psn = qp->state->responder.expected_psn - 1;
	flow->delayed_msn = qp->state->responder.messages & PSN_MASK;
	delayed.adapter = qp->context->adapter;
	delayed.qpn = qp->state->number;
	delayed.since = flow->asked_at;
	if (!delayed.timing)
		timer_start(&delayed.timer, LONGEST_DELAY);
	delayed.timing = true;
	return true;
}

/* A QP that still waits for an ACK itself is not about to answer. */
static void send_if_due(bool overdue)
{
	struct qp *qp;
	struct roce_flow *flow;

	if (qp_try_lock_own(delayed.adapter, delayed.qpn, &qp))
		return;
	flow = qp && qp->link == &roce_link_ops ? flow_of(qp) : NULL;
	if (flow && flow->has_delayed_ack && (overdue || flow->sent)) {
		struct roce_batch *batch = roce_begin(&qp->state->attr.ah_attr);

		ack_send_delayed(qp, batch);
		roce_end(batch);
		flow->quick_answers -= overdue ? TIMEOUT_PENALTY : 1;
	}
	if (!flow || !flow->has_delayed_ack)
		delayed.qpn = 0;
	if (qp)
		qp_unlock(qp);
}

void ack_review_delayed(bool after_packets)
{
	if (!delayed.qpn)
		return;
	if (after_packets)
		send_if_due(false);
	else if (clock_now() - delayed.since > QUICK_ANSWER)
		send_if_due(true);
}

static void expire(struct timer *timer)
{
	ack_review_delayed(false);
	delayed.timing = delayed.qpn;
	if (delayed.timing)
		timer_start(timer, LONGEST_DELAY);
}

bool ack_is_delayed(void)
{
	return delayed.qpn;
}

void acks_finish(void)
{
	delayed.qpn = 0;
	delayed.timing = false;
}
