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

/*
 * Gives the link's carry() the first request that is not in flight, if the rules let it go. Returns
 * true if the one after it may follow.
 */
bool send_next(struct qp *qp);

/* Go-back-N: nothing counts as in flight any more, so send_next() starts at the oldest request. */
static inline void send_rewind(struct qp *qp)
{
	qp->progress.in_flight = qp->progress.fetches = 0;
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

/* retry.c. Each of the first three returns true to try again at once. */
bool retry_awaits_credit(struct qp *qp);
bool retry_no_receive(struct qp *qp, const struct send_request *request, const struct reply *reply);
bool retry_no_answer(struct qp *qp, const struct send_request *request, const struct reply *reply);
void retry_when_free(struct qp *qp);
/* The responder has been heard from, so the tries count afresh. */
void retry_end(struct qp *qp);
/* Whether a stalled QP has to go on waiting. */
bool retry_is_early(struct qp *qp);
void retry_keep_cause(struct qp *qp, const struct reply *reply);
void retry_wait(struct qp *qp, uint64_t delay);
void retry_timer_expired(struct timer *timer);
uint64_t rnr_delay(unsigned int code);
uint64_t ack_timeout(const struct qp *qp);
