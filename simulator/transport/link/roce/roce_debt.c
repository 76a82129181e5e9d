// SPDX-License-Identifier: MIT
/*
 * Delayed acknowledgements. Where a program answers each message at once, the ACK travels with that
 * answer, which halves the system calls on both sides. One QP of a process may owe one at a time,
 * and a QP whose ACKs often have to be sent late is not let into debt again soon.
 */
#include "simulator/transport/link/roce/roce_internal.h"

#define QUICK_ANSWER (50 * MICROSECOND)
#define LONGEST_DELAY (500 * MICROSECOND)

/* In quick answers. One late ACK costs about what a fine of them has saved. */
enum {
	ENOUGH_CREDIT = 4,
	FINE = 64,
	MOST_CREDIT = 8 * FINE,
};

static void expire(struct timer *timer);

/* Changed only by the service's callbacks. */
static struct {
	const struct fabric_adapter *adapter;
	_Atomic uint32_t qpn; /* 0 for none */
	uint64_t since;
	bool timing;
	struct timer timer;
} debt = { .timer.expired = expire };

void debt_pay(struct qp *qp, struct roce_batch *batch)
{
	struct roce_flow *flow = &qp->roce;
	struct roce_packet packet = roce_answer_of(qp, ROCE_ACKNOWLEDGE, flow->owed_psn, ROCE_ACK);

	packet.msn = flow->owed_msn;
	roce_batch_reserve(batch, &packet);
	roce_emit(qp, batch, &packet);
	flow->owes_ack = false;
}

void debt_note_answer(struct roce_flow *flow, uint64_t now)
{
	if (now - flow->asked_at < QUICK_ANSWER && flow->credit < MOST_CREDIT)
		flow->credit++;
	flow->asked_at = 0;
}

bool debt_incur(struct qp *qp)
{
	struct roce_flow *flow = &qp->roce;

	flow->asked_at = clock_now();
	if (flow->credit < ENOUGH_CREDIT || (debt.qpn && debt.qpn != qp->state->number))
		return false;
	flow->owes_ack = true;
	flow->owed_psn = qp->state->responder.expected_psn - 1;
	flow->owed_msn = qp->state->responder.messages & PSN_MASK;
	debt.adapter = qp->context->adapter;
	debt.qpn = qp->state->number;
	debt.since = flow->asked_at;
	if (!debt.timing)
		timer_start(&debt.timer, LONGEST_DELAY);
	debt.timing = true;
	return true;
}

/* A QP that still waits for an ACK itself is not about to answer. */
static void collect(bool overdue)
{
	struct qp *qp = qp_lock_own(debt.adapter, debt.qpn);

	if (qp && qp->roce.owes_ack && (overdue || qp->roce.sent)) {
		struct roce_batch *batch = roce_begin(&qp->state->attr.ah_attr);

		debt_pay(qp, batch);
		roce_end(batch);
		qp->roce.credit -= overdue ? FINE : 1;
	}
	if (!qp || !qp->roce.owes_ack)
		debt.qpn = 0;
	if (qp)
		qp_unlock(qp);
}

void debt_review(bool after_packets)
{
	if (!debt.qpn)
		return;
	if (after_packets)
		collect(false);
	else if (clock_now() - debt.since > QUICK_ANSWER)
		collect(true);
}

static void expire(struct timer *timer)
{
	debt_review(false);
	debt.timing = debt.qpn;
	if (debt.timing)
		timer_start(timer, LONGEST_DELAY);
}

bool debt_is_open(void)
{
	return debt.qpn;
}

void debt_finish(void)
{
	debt.qpn = 0;
	debt.timing = false;
}
