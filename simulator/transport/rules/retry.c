// SPDX-License-Identifier: MIT
/* A reliable requester's waits: for a receive, with the peer's RNR timer, and for an answer. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/runtime/grace.h"
#include "simulator/transport/rules/requester.h"

enum {
	RETRY_FOREVER = 7
};

/* A receiver that is merely a little behind catches up within this. */
#define CREDIT_WAIT (30 * MICROSECOND)
#define CREDIT_STEP (2 * MICROSECOND)
#define LONG_STALL (2 * SECOND)

/* The specification's table: 10 us for code 1, then 20, 30, 40, 60, 80 ...; code 0 is code 32. */
uint64_t rnr_delay(unsigned int code)
{
	const unsigned int n = code ? code : 32;

	if (n == 1)
		return 10 * MICROSECOND;
	return (n % 2 ? 15 : 10) * MICROSECOND << n / 2;
}

uint64_t ack_timeout(const struct qp *qp)
{
	return UINT64_C(4096) << qp->state->attr.timeout;
}

static uint64_t begin_stall(struct qp *qp)
{
	const uint64_t now = clock_now();

	if (!qp->stall.since)
		qp->stall.since = now;
	return now;
}

void retry_end(struct qp *qp)
{
	qp->stall = (struct stall){ 0 };
	qp->state->sends_waiting = 0;
}

static void count_waiting(struct qp *qp)
{
	struct qp_state *state = qp->state;
	struct send_request request;

	while (send_read(qp, state->sends_waiting, &request))
		state->sends_waiting++;
}

void retry_wait(struct qp *qp, uint64_t delay)
{
	count_waiting(qp);
	timer_start(&qp->timer, delay);
}

/*
 * Hardware paces a sender by the credits in acknowledgements, and its wire is slower than any
 * receiver. Here the sender can be the faster, so one that has just outrun its peer waits a moment.
 */
bool retry_awaits_credit(struct qp *qp)
{
	uint64_t now;

	if (!qp->flowing || (qp_type_of(qp->state)->reliable && !qp->state->attr.rnr_retry) ||
	    !grace_period(GRACE_RNR_EARLY_RETRY))
		return false;
	now = begin_stall(qp);
	if (now - qp->stall.since >= CREDIT_WAIT) {
		qp->flowing = false;
		return false;
	}
	/* Looking more often would only take the counter's cache line from the receiver. */
	while (clock_now() < now + CREDIT_STEP)
		cpu_relax();
	return true;
}

/* Tries between the RNR NAKs stand for credits: they can succeed, but do not count. */
bool retry_no_receive(struct qp *qp, const struct send_request *request, const struct reply *reply)
{
	const unsigned int allowed = qp->state->attr.rnr_retry;
	const uint64_t now = begin_stall(qp), delay = rnr_delay(reply->rnr_timer);
	struct stall *stall = &qp->stall;
	const uint64_t waited = now - stall->since;

	if (stall->kind != STALL_NO_RECEIVE || now >= stall->deadline) {
		struct fabric_port *peer =
			qp_destination(qp->state, qp_port(qp), &qp->state->attr.ah_attr);

		port_count(qp_port(qp), PORT_RNR_NAKS);
		/* A responder on the fabric cannot tell which of its refusals are NAKs. */
		if (peer)
			port_count(peer, PORT_RQ_RNR_NAKS);
		if (allowed != RETRY_FOREVER && stall->rnr_naks++ >= allowed) {
			send_fail(qp, request, verdicts[NO_RECEIVE].status, RULE_NO_RECEIVE,
				  "%s, with rnr_retry %u here and min_rnr_timer %u (%.2f ms) "
				  "there; post "
				  "receives before the peer sends, or set rnr_retry to 7",
				  reply->cause, allowed, reply->rnr_timer,
				  (double)delay / MILLISECOND);
			return false;
		}
		stall->kind = STALL_NO_RECEIVE;
		stall->timeouts = 0;
		stall->deadline = now + delay;
	}
	if (diag_options.check && waited > LONG_STALL && !stall->warned) {
		stall->warned = true;
		diag_warn(RULE_NO_RECEIVE,
			  "a %s on %s QP %#x has waited for %.0f s: %s, with rnr_retry %u here and "
			  "min_rnr_timer %u there; post a receive there",
			  operation_name(&request->header), qp->context->adapter->name,
			  qp->state->number, (double)waited / SECOND, reply->cause, allowed,
			  reply->rnr_timer);
	}
	if (!grace_period(GRACE_RNR_EARLY_RETRY)) {
		retry_wait(qp, stall->deadline - now);
		return false;
	}
	/* An endless wait has nothing to count, so it can slow down until it costs no CPU. */
	retry_wait(qp, MIN(MIN(20 * MICROSECOND + waited / 4, 20 * MILLISECOND),
			   allowed == RETRY_FOREVER ? UINT64_MAX : stall->deadline - now));
	return false;
}

void retry_when_free(struct qp *qp)
{
	const uint64_t now = begin_stall(qp);
	const uint64_t delay =
		MIN(20 * MICROSECOND + (now - qp->stall.since) / 4, 20 * MILLISECOND);

	qp->stall.kind = STALL_UNDER_WAY;
	qp->stall.deadline = now + delay;
	retry_wait(qp, delay);
}

/* The last timeout ends a request without another try. */
void retry_keep_cause(struct qp *qp, const struct reply *reply)
{
	free(qp->last_cause);
	qp->last_cause = strdup(reply->cause);
}

bool retry_no_answer(struct qp *qp, const struct send_request *request, const struct reply *reply)
{
	const struct ibv_qp_attr *attr = &qp->state->attr;
	const uint64_t now = begin_stall(qp);
	struct stall *stall = &qp->stall;

	stall->kind = STALL_NO_ANSWER;
	if (!attr->timeout) {
		stall->deadline = UINT64_MAX;
		diag_report(RULE_UNREACHABLE_PEER,
			    "a %s on %s QP %#x will never complete, as its timeout is 0: %s",
			    operation_name(&request->header), qp->context->adapter->name,
			    qp->state->number, reply->cause);
		return false;
	}
	retry_keep_cause(qp, reply);
	stall->timeouts++;
	stall->deadline = now + ack_timeout(qp);
	retry_wait(qp, ack_timeout(qp));
	return false;
}

static void give_up(struct qp *qp)
{
	const struct ibv_qp_attr *attr = &qp->state->attr;

	struct send_request request;

	if (attr->path_mig_state == IBV_MIG_ARMED) {
		qp_migrate(qp);
		qp->stall.timeouts = 0;
	} else if (send_read(qp, 0, &request)) {
		send_fail(qp, &request, verdicts[UNANSWERED].status, RULE_UNREACHABLE_PEER,
			  "no answer to %u tries, %.3g ms apart, because %s", attr->retry_cnt + 1,
			  (double)ack_timeout(qp) / MILLISECOND,
			  qp->last_cause ? qp->last_cause
					 : "the peer is unreachable; check its state");
	}
}

static void time_out(struct qp *qp)
{
	qp->stall.deadline = 0;
	port_count(qp_port(qp), PORT_ACK_TIMEOUTS);
	if (qp->stall.timeouts > qp->state->attr.retry_cnt)
		give_up(qp);
	else if (!qp->link->counts_retransmissions)
		port_count(qp_port(qp), PORT_RETRANSMISSIONS);
}

bool retry_is_early(struct qp *qp)
{
	if (qp->link->ends_timeout && qp->link->ends_timeout(qp))
		qp->stall.deadline = 0;
	if (qp->stall.kind == STALL_UNDER_WAY ||
	    (qp->stall.kind == STALL_NO_RECEIVE && !grace_period(GRACE_RNR_EARLY_RETRY)))
		return clock_now() < qp->stall.deadline;
	return qp->stall.kind == STALL_NO_ANSWER && qp->stall.deadline;
}

static void act_on_timer(struct qp *qp)
{
	const struct stall *stall = &qp->stall;

	if (qp->link->timer_expired && qp->link->timer_expired(qp)) {
		qp_run(qp);
	} else if (stall->kind) {
		if (stall->kind == STALL_NO_ANSWER && state_sends(qp->state->state) &&
		    clock_now() >= stall->deadline)
			time_out(qp);
		qp_run(qp);
	}
}

void retry_timer_expired(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, timer);

	if (!send_try_lock(qp->entry)) {
		timer_start(timer, LOCK_RETRY);
		return;
	}
	if (state_takes_sends(qp->state->state)) {
		if (cq_is_ready(own_space, qp->send_cq->state))
			act_on_timer(qp);
		else
			timer_start(timer, LOCK_RETRY);
	}
	send_unlock(qp->entry);
}
