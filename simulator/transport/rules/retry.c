// SPDX-License-Identifier: MIT
/* Loss recovery, for every link: what an RNR NAK, a sequence NAK and a timeout do. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/runtime/grace.h"
#include "simulator/runtime/threads/thread.h"
#include "simulator/transport/rules/requester.h"

enum {
	RETRY_FOREVER = 7,
	MAX_RTOS = 64,
};

/* A receiver that is merely a little behind catches up within this. */
#define CREDIT_WAIT (30 * MICROSECOND)
#define CREDIT_STEP (2 * MICROSECOND)
#define LONG_STALL (2 * SECOND)
#define LONG_RNR_TIMER (100 * MILLISECOND)
/* TCP's retransmission timer: it doubles from the first value to the second. */
#define FIRST_RTO (50 * MILLISECOND)
#define LAST_RTO SECOND

/* The specification's table: 10 us for code 1, then 20, 30, 40, 60, 80 ...; code 0 is code 32. */
static uint64_t rnr_delay(unsigned int code)
{
	const unsigned int n = code ? code : 32;

	if (n == 1)
		return 10 * MICROSECOND;
	return (n % 2 ? 15 : 10) * MICROSECOND << n / 2;
}

static uint64_t ack_timeout(const struct qp *qp)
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

/* A responder on the fabric sees only whole messages, so its NAKs are counted for it. */
static void count_nak(const struct qp *qp, enum port_event_counter ours,
		      enum port_event_counter theirs)
{
	const struct ibv_ah_attr path = send_path(qp);
	struct fabric_port *peer = qp_destination(qp->state, qp_port(qp), &path);

	port_count(qp_port(qp), ours);
	if (peer)
		port_count(peer, theirs);
}

static void send_again(struct qp *qp)
{
	if (!qp->link->counts_retransmissions)
		port_count(qp_port(qp), PORT_RETRANSMISSIONS);
	send_rewind(qp);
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
static bool probes_for_credit(const struct qp *qp)
{
	return !qp->link->sits_out_rnr_timer && grace_period(GRACE_RNR_EARLY_RETRY);
}

/* By default a receive ends the wait at once, so the program would never learn of it. */
static void warn_of_long_timer(const struct qp *qp, const struct send_request *request,
			       const struct reply *reply)
{
	if (diag_options.check)
		diag_risk_from(
			transport_observer->send_origin(qp), RULE_LUCK,
			"a %s on %s QP %#x came before its receive, and the peer's "
			"min_rnr_timer %u makes an adapter wait %.0f ms before it tries "
			"again; post receives first, or set min_rnr_timer there to 12 (0.64 ms)%s",
			operation_name(&request->header), qp->context->adapter->name,
			qp->state->number, reply->rnr_timer,
			(double)rnr_delay(reply->rnr_timer) / MILLISECOND,
			qp->state->cm_call ? " with ibv_modify_qp(), once the CM has connected"
					   : "");
}

/* Through the CM, each side says how often the other is to try. */
static const char *endless_rnr_setting(const struct qp_state *qp)
{
	if (!qp->cm_call)
		return "rnr_retry to 7";
	return qp->cm_call == CM_CALL_CONNECT ? "rnr_retry_count to 7 in rdma_accept() there"
					      : "rnr_retry_count to 7 in rdma_connect() there";
}

void retry_no_receive(struct qp *qp, const struct send_request *request, const struct reply *reply)
{
	const unsigned int allowed = qp->state->attr.rnr_retry;
	const uint64_t now = begin_stall(qp), delay = rnr_delay(reply->rnr_timer);
	struct stall *stall = &qp->stall;
	const uint64_t waited = now - stall->since;

	send_rewind(qp);
	if (stall->kind != STALL_NO_RECEIVE || now >= stall->deadline) {
		count_nak(qp, PORT_RNR_NAKS, PORT_RQ_RNR_NAKS);
		if (allowed != RETRY_FOREVER && stall->rnr_naks++ >= allowed) {
			send_fail(qp, request, verdicts[NO_RECEIVE].status, RULE_NO_RECEIVE,
				  "%s, with rnr_retry %u here and min_rnr_timer %u (%.2f ms) "
				  "there; post "
				  "receives before the peer sends, or set %s",
				  reply->cause, allowed, reply->rnr_timer,
				  (double)delay / MILLISECOND, endless_rnr_setting(qp->state));
			return;
		}
		if (delay >= LONG_RNR_TIMER && stall->kind != STALL_NO_RECEIVE)
			warn_of_long_timer(qp, request, reply);
		stall->kind = STALL_NO_RECEIVE;
		stall->retries = 0;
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
	if (!probes_for_credit(qp)) {
		retry_wait(qp, stall->deadline - now);
		return;
	}
	/* An endless wait has nothing to count, so it can slow down until it costs no CPU. */
	retry_wait(qp, MIN(MIN(20 * MICROSECOND + waited / 4, 20 * MILLISECOND),
			   allowed == RETRY_FOREVER ? UINT64_MAX : stall->deadline - now));
}

void retry_hold(struct qp *qp, uint64_t now, uint64_t until)
{
	qp->stall.kind = STALL_UNDER_WAY;
	qp->stall.deadline = until;
	retry_wait(qp, until - now);
}

void retry_when_free(struct qp *qp)
{
	const uint64_t now = begin_stall(qp);

	retry_hold(qp, now,
		   now + MIN(20 * MICROSECOND + (now - qp->stall.since) / 4, 20 * MILLISECOND));
}

void retry_count_nak(const struct qp *qp)
{
	count_nak(qp, PORT_SEQUENCE_NAKS, PORT_RQ_OUT_OF_SEQUENCE);
}

static bool gaps_are_free(const struct qp *qp)
{
	return protocol_of(qp->state)->is_stream || qp->link->overflows;
}

/* A wait for the timeout has taken its retry already. */
static bool gap_costs_retry(const struct qp *qp)
{
	return !gaps_are_free(qp) && !retry_awaits_answer(qp);
}

bool retry_may_go_back(const struct qp *qp)
{
	return gaps_are_free(qp) ||
	       qp->stall.retries + gap_costs_retry(qp) <= qp->state->attr.retry_cnt;
}

void retry_go_back(struct qp *qp)
{
	struct stall *stall = &qp->stall;

	stall->retries += gap_costs_retry(qp);
	if (stall->kind == STALL_NO_ANSWER)
		*stall = (struct stall){ .retries = stall->retries, .rnr_naks = stall->rnr_naks };
	send_again(qp);
}

uint64_t retry_stream_timeout(struct qp *qp, const struct send_request *request,
			      const struct reply *reply)
{
	const unsigned int before = qp->stall.retries++;

	if (before == MAX_RTOS) {
		send_fail(qp, request, verdicts[UNANSWERED].status, reply->rule,
			  "TCP gave up, because %s", reply->cause);
		return 0;
	}
	port_count(qp_port(qp), PORT_ACK_TIMEOUTS);
	send_again(qp);
	return MIN(FIRST_RTO << MIN(before, 8), LAST_RTO);
}

/* Answers that come too late are taken for lost, although the first to come still counts. */
uint64_t retry_late_answer(const struct qp *qp, uint64_t round_trip)
{
	const struct ibv_qp_attr *attr = &qp->state->attr;
	uint64_t timeouts;

	if (protocol_of(qp->state)->is_stream || !attr->timeout)
		return 0;
	timeouts = MIN(round_trip / ack_timeout(qp), attr->retry_cnt + 1U);
	qp_port(qp)->counters[PORT_ACK_TIMEOUTS] += timeouts;
	qp_port(qp)->counters[PORT_RETRANSMISSIONS] += MIN(timeouts, attr->retry_cnt);
	return timeouts > attr->retry_cnt ? timeouts * ack_timeout(qp) : 0;
}

/* The last timeout ends a request without another try. */
void retry_keep_cause(struct qp *qp, const struct reply *reply)
{
	if (qp->last_cause && !strcmp(qp->last_cause, reply->cause))
		return;
	signals_hold();
	free(qp->last_cause);
	qp->last_cause = strdup(reply->cause);
	signals_release();
}

void retry_no_answer(struct qp *qp, const struct send_request *request, const struct reply *reply)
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
		return;
	}
	retry_keep_cause(qp, reply);
	stall->retries++;
	stall->deadline = now + ack_timeout(qp);
	retry_wait(qp, ack_timeout(qp));
}

void retry_give_up(struct qp *qp, const struct send_request *request, const char *cause)
{
	send_fail(qp, request, verdicts[UNANSWERED].status, RULE_UNREACHABLE_PEER,
		  "no answer to %u tries, %.3g ms apart, because %s", qp->state->attr.retry_cnt + 1,
		  (double)ack_timeout(qp) / MILLISECOND, cause);
}

static void time_out(struct qp *qp)
{
	const struct ibv_qp_attr *attr = &qp->state->attr;
	struct send_request request;

	qp->stall.deadline = 0;
	port_count(qp_port(qp), PORT_ACK_TIMEOUTS);
	if (qp->stall.retries <= attr->retry_cnt) {
		send_again(qp);
	} else if (attr->path_mig_state == IBV_MIG_ARMED) {
		qp_migrate(qp);
		qp->stall.retries = 0;
		send_rewind(qp);
	} else if (send_read(qp, 0, &request)) {
		retry_give_up(qp, &request,
			      qp->last_cause ?: "the peer is unreachable; check its state");
	}
}

/* Whether nothing is tried before the stall's deadline. */
static bool waits_for_deadline(const struct qp *qp)
{
	return qp->stall.kind == STALL_NO_RECEIVE ? !probes_for_credit(qp)
						  : qp->stall.kind != STALL_NONE;
}

bool retry_is_early(struct qp *qp)
{
	if (qp->link->ends_timeout && qp->link->ends_timeout(qp)) {
		retry_count_nak(qp);
		retry_go_back(qp);
	}
	return retry_awaits_answer(qp) ||
	       (waits_for_deadline(qp) && clock_now() < qp->stall.deadline);
}

static void act_on_timer(struct qp *qp)
{
	const uint64_t now = clock_now(), deadline = qp->stall.deadline;

	if (qp->link->timer_expired && qp->link->timer_expired(qp)) {
		qp_run(qp);
		return;
	}
	if (!qp->stall.kind)
		return;
	/* The timer is early if it was started again for want of the lock, over a newer start. */
	if (now < deadline && deadline != UINT64_MAX && waits_for_deadline(qp))
		timer_start(&qp->timer, deadline - now);
	else if (now >= deadline && retry_awaits_answer(qp) && state_sends(qp->state->state))
		time_out(qp);
	qp_run(qp);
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
