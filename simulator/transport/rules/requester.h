// SPDX-License-Identifier: MIT
/*
 * The requester, as the links call it. All here needs the QP's send lock. Requests are counted from
 * the oldest that has not completed, which is number 0.
 */
#pragma once

#include "simulator/transport/link/link.h"
#include "simulator/transport/objects/private.h"
#include "simulator/transport/rules/qp_type.h"

/* requester.c */

static inline bool send_read(const struct qp *qp, uint32_t n, struct send_request *request)
{
	return n < qp->sq.slots && qp->type->ops.read_send(qp, qp->state->sends_done + n, request);
}

/* The path of the oldest request, or of the QP if there is none. */
static inline struct ibv_ah_attr send_path(const struct qp *qp)
{
	struct send_request request;

	return requests_have_addresses(qp->state) && send_read(qp, 0, &request) &&
			       !request.malformed && !is_local_operation(&request.header)
		       ? request.datagram.path
		       : qp->state->attr.ah_attr;
}

/*
 * Gives the link's carry() the first request that is not in flight, if the rules let it go. Returns
 * true if the one after it may follow.
 */
bool send_next(struct qp *qp);

/* The local checks, for a request that is not to fail yet. The list has been begun. */
bool send_prepare_ahead(struct qp *qp, struct outgoing *out);

/* Go-back-N: nothing counts as in flight any more, so send_next() starts at the oldest request. */
static inline void send_rewind(struct qp *qp)
{
	qp->progress.in_flight = qp->progress.fetches = 0;
	if (qp->link->rewind)
		qp->link->rewind(qp);
}

/* Whether another read or atomic request may leave. The link counts them in progress.fetches. */
static inline bool send_may_fetch(const struct qp *qp)
{
	return !qp->progress.fetches || qp->progress.fetches < qp->state->attr.max_rd_atomic;
}

/* Puts part of a response into the request's buffers. Returns false if that has failed it. */
bool send_place_response(struct qp *qp, const struct send_request *request, uint32_t offset,
			 const void *bytes, uint32_t length);

/* These end the oldest request. The first also moves the PSN past it. */
void send_succeed(struct qp *qp, const struct send_request *request, uint32_t length);
void send_complete(struct qp *qp, const struct send_request *request, enum ibv_wc_status status,
		   uint32_t byte_count);
/* Nothing tells an unreliable requester that its message was lost, so it succeeds. */
void send_lose(struct qp *qp, const struct send_request *request, const struct reply *reply);
/* With a finding, and the QP goes out of service. It does nothing while older ones are in flight.
 */
void send_fail(struct qp *qp, const struct send_request *request, enum ibv_wc_status status,
	       enum diag_rule rule, const char *format, ...)
	__attribute__((cold, format(printf, 5, 6)));
/* The same, because its buffer could not be read or written. */
void send_fail_on_memory(struct qp *qp, const struct send_request *request) __attribute__((cold));

/* The oldest request has been refused, or not answered. Returns true to send it again at once. */
bool send_recover(struct qp *qp, const struct send_request *request, const struct reply *reply);

/* retry.c: loss recovery. A link reports what has happened, and the rules rewind, wait or fail. */

/* For send_recover(). Returns true, after a moment, to try again at once. */
bool retry_awaits_credit(struct qp *qp);
void retry_no_receive(struct qp *qp, const struct send_request *request, const struct reply *reply);
void retry_no_answer(struct qp *qp, const struct send_request *request, const struct reply *reply);
void retry_when_free(struct qp *qp);

/* Whether the QP is sitting out its timeout. */
static inline bool retry_awaits_answer(const struct qp *qp)
{
	return qp->stall.kind == STALL_NO_ANSWER && qp->stall.deadline;
}

/* Whether a retry is left to answer a gap with. Without one, the timeout ends the request. */
bool retry_may_go_back(const struct qp *qp);
/* A sequence NAK has come, whether or not it is news. */
void retry_count_nak(const struct qp *qp);
/* A NAK, or a response out of turn, has shown a new gap. Needs retry_may_go_back(). */
void retry_go_back(struct qp *qp);
/* A stream has lost a segment unnoticed. Returns TCP's wait, or 0 if the request has failed. */
uint64_t retry_stream_timeout(struct qp *qp, const struct send_request *request,
			      const struct reply *reply);
/*
 * Counts the timeouts that precede an answer so late. Returns how long after the first try the
 * retries run out, or 0 if they do not.
 */
uint64_t retry_late_answer(const struct qp *qp, uint64_t round_trip);
void retry_give_up(struct qp *qp, const struct send_request *request, const char *cause);
/* The request is under way until then, and no try counts meanwhile. */
void retry_hold(struct qp *qp, uint64_t now, uint64_t until);

/* More of the request has got through than ever before, so the tries count afresh. */
static inline void retry_note_progress(struct qp *qp)
{
	qp->stall.retries = 0;
}

/* The responder has been heard from, which also ends any wait. */
static inline void retry_end(struct qp *qp)
{
	if (likely(!qp->stall.since && !qp->stall.kind && !qp->stall.retries))
		return;
	qp->stall = (struct stall){ 0 };
	qp->state->sends_waiting = 0;
}

/* Whether a stalled QP has to go on waiting. */
bool retry_is_early(struct qp *qp);
void retry_keep_cause(struct qp *qp, const struct reply *reply);
void retry_wait(struct qp *qp, uint64_t delay);
void retry_timer_expired(struct timer *timer);
