// SPDX-License-Identifier: MIT
/*
 * Runs a send queue under --check, and finds the requests whose buffers change: buffer-in-flight.
 *
 * A request normally completes within its doorbell, so no program could touch its buffer too soon.
 * Here the doorbell only takes a digest of the buffer. The request waits until the program itself
 * waits, and a digest that differs then means that the peer gets other bytes than were posted, or
 * that a read overwrites what the program has put there. The peer has seen nothing so far, so no
 * reply of its own can have told the program that the buffer was free.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "simulator/observe/check/internal.h"
#include "simulator/observe/report/stack.h"
#include "simulator/transport/link/link.h"
#include "simulator/transport/strict/strict.h"

struct posting {
	uint32_t number; /* of the WQE */
	bool watched;
	uint64_t digest;
	uint64_t time;		   /* of the digest */
	uint64_t writes;	   /* to this process's memory, that had ended by then */
	struct diag_origin origin; /* without a label if it has no backtrace */
};

/* Guarded by the QP's send lock. The counts are of WQEs, like sends_done. */
struct postings {
	struct hold hold;
	struct order order;
	struct budget looks;
	bool is_filling; /* its responses count as a write that has begun */
	uint32_t noted, verified;
	uint32_t fetches_until; /* just past the last read or atomic */
	struct posting slots[];
};

static struct posting *posting_at(const struct qp *qp, uint32_t number)
{
	return &qp->postings->slots[number % qp->sq.slots];
}

/* Returns false if the request has no buffer that the adapter comes back for, or a bad one. */
static bool digest_request(const struct qp *qp, const struct send_request *request,
			   uint64_t *digest)
{
	return !request->malformed && !is_local_operation(&request->header) &&
	       digest_list(own_space, qp->state->pd, &request->list, UINT64_MAX, digest);
}

static void watch(const struct qp *qp, struct posting *posting, const struct send_request *request,
		  uint64_t now)
{
	posting->time = now;
	posting->writes = tables_of(own_space)->writes_ended;
	posting->watched = digest_request(qp, request, &posting->digest);
}

/* Some programs, benchmarks above all, receive into the buffer that they send from. */
static bool adapter_may_have_written(const struct posting *posting)
{
	return tables_of(own_space)->writes_begun != posting->writes ||
	       had_uncounted_writes(posting->time);
}

static void report_change(const struct qp *qp, const struct posting *posting,
			  const struct send_request *request)
{
	const char *const more = request->list.count > 1 ? " and further entries" : "";
	const char *const end = request->signaled || qp->signal_all ? "its completion"
								    : "a later, signalled request";
	const uint64_t address = request->list.buffers[0].address;

	if (is_fetch(&request->header))
		diag_risk_from(
			posting->origin, RULE_BUFFER_IN_FLIGHT,
			"the program changed the %" PRIu64 " bytes at %#" PRIx64
			"%s while a %s into them on %s QP %#x had not completed, and the "
			"answer overwrites that; leave a buffer alone until %s has been polled",
			request_length(request), address, more, operation_name(&request->header),
			qp->context->adapter->name, qp->state->number, end);
	else
		diag_report_from(posting->origin, RULE_BUFFER_IN_FLIGHT,
				 "the program changed the %" PRIu64 " bytes at %#" PRIx64
				 "%s while a %s of them on %s QP %#x had not completed; leave a "
				 "buffer alone until %s has been polled, or use IBV_SEND_INLINE",
				 request_length(request), address, more,
				 operation_name(&request->header), qp->context->adapter->name,
				 qp->state->number, end);
}

/* Returns NULL unless the request is being watched. */
static struct posting *read_watched(const struct qp *qp, uint32_t number,
				    struct send_request *request)
{
	struct posting *posting = posting_at(qp, number);

	return posting->number == number && posting->watched &&
			       qp->type->ops.read_send(qp, number, request)
		       ? posting
		       : NULL;
}

static void verify(struct qp *qp, uint32_t number)
{
	struct send_request request;
	struct posting *posting = read_watched(qp, number, &request);
	uint64_t digest;

	if (!posting || !digest_request(qp, &request, &digest) || digest == posting->digest)
		return;
	posting->watched = false;
	if (!adapter_may_have_written(posting))
		report_change(qp, posting, &request);
}

/* Looks at the requests that were posted before this doorbell, and are about to run. */
static void verify_until(struct qp *qp, uint32_t end)
{
	struct postings *postings = qp->postings;

	/* The oldest of a stalled queue is read again at each try. */
	if (qp->stall.kind && postings->verified != qp->state->sends_done)
		verify(qp, qp->state->sends_done);
	while (postings->verified != end)
		verify(qp, postings->verified++);
}

/* Returns true if holding the new requests could show a mistake. */
static bool note_new_requests(struct qp *qp, uint64_t *now)
{
	struct postings *postings = qp->postings;
	const uint32_t done = qp->state->sends_done;
	struct stack *posted_at = NULL;
	struct send_request request;
	bool is_worth_hold = false;

	while (postings->noted - done < qp->sq.slots &&
	       qp->type->ops.read_send(qp, postings->noted, &request)) {
		const uint32_t number = postings->noted++;
		const bool fetches = is_fetch(&request.header);
		struct posting *posting = posting_at(qp, number);

		if (!*now) {
			*now = coarse_time();
			posted_at = stack_sample(*now);
		}
		*posting =
			(struct posting){ .number = number,
					  .origin = { posted_at ? "posted at" : NULL, posted_at } };
		budget_charge(&postings->looks, *now, look_charge(request_length(&request)));
		order_note(&postings->order, qp, number, &request);
		/* Behind a read or an atomic, a request may rightly send what that fetches. */
		if ((fetches || postings->fetches_until == done) &&
		    !diag_ignores(RULE_BUFFER_IN_FLIGHT))
			watch(qp, posting, &request, *now);
		if (fetches)
			postings->fetches_until = postings->noted;
		is_worth_hold |= posting->watched || fetches || diag_is_strict();
	}
	return is_worth_hold;
}

static void catch_up(const struct qp *qp, uint32_t *count)
{
	if (*count - qp->state->sends_done > qp->sq.slots)
		*count = qp->state->sends_done;
}

void check_response_comes(const struct qp *qp)
{
	if (!qp->postings || qp->postings->is_filling)
		return;
	qp->postings->is_filling = true;
	tables_of(own_space)->writes_begun++;
}

static void end_filling(struct postings *postings)
{
	if (postings->is_filling)
		tables_of(own_space)->writes_ended++;
	postings->is_filling = false;
}

/* A try may have placed some of the answer, so a read that still waits is watched afresh. */
static void watch_stalled_fetch(const struct qp *qp)
{
	struct send_request request;
	struct posting *posting = read_watched(qp, qp->state->sends_done, &request);

	if (posting && is_fetch(&request.header))
		watch(qp, posting, &request, coarse_time());
}

/* Returns true if the requests are to wait. */
static bool look_at_requests(struct qp *qp)
{
	struct postings *postings = qp->postings;
	struct hold *hold = &postings->hold;
	uint32_t noted_before;
	uint64_t now = 0;
	bool wants_hold;

	catch_up(qp, &postings->noted);
	catch_up(qp, &postings->verified);
	catch_up(qp, &postings->fetches_until);
	noted_before = postings->noted;
	wants_hold = !hold->release && note_new_requests(qp, &now) &&
		     noted_before == qp->state->sends_done;
	if (hold->since ? !hold->release : wants_hold && hold_begin(hold, now))
		return true;
	verify_until(qp, noted_before);
	check_memory_after_pause();
	return false;
}

static void run_checked(struct qp *qp)
{
	struct postings *postings = qp->postings;

	if (qp->state->state == IBV_QPS_RTS && look_at_requests(qp))
		return;
	if (!diag_is_strict())
		qp_run_unchecked(qp);
	else if (overtaking_run(qp, postings->hold.release == RELEASE_BY_POLL))
		hold_again(&postings->hold);
	end_filling(postings);
	if (qp->stall.kind)
		watch_stalled_fetch(qp);
	else if (!diag_is_strict() && stacks_are_sampled() &&
		 !budget_allows(&postings->looks, coarse_time(), LOOK_CREDIT))
		qp->unchecked_until = postings->looks.paid_off;
}

/* Requests that the link has been given are not looked at. */
static void resume_checking(struct qp *qp)
{
	struct postings *postings = qp->postings;

	qp->unchecked_until = 0;
	if (qp->link->drop_shortcut)
		qp->link->drop_shortcut(qp);
	postings->looks.paid_off = 0;
	postings->order.fetch_count = 0;
	postings->noted = qp->state->sends_done + qp->progress.started;
	postings->verified = postings->fetches_until = postings->noted;
}

/*
 * A request that gets no answer fails later on the service thread, which has no backtrace. Whether
 * a suppression matches must not depend on whether its post was sampled.
 */
static void trace_unanswered(const struct qp *qp)
{
	const uint32_t oldest = qp->state->sends_done;
	struct posting *posting = posting_at(qp, oldest);
	struct stack *sent_at;

	if (posting->number != oldest)
		*posting = (struct posting){ .number = oldest };
	if (!posting->origin.label && (sent_at = stack_capture()))
		posting->origin = (struct diag_origin){ "sent at", sent_at };
}

void check_run(struct qp *qp)
{
	const bool was_unanswered = qp->stall.kind == STALL_NO_ANSWER;

	if (!qp->postings && qp->sq.slots && qp->state->state == IBV_QPS_RTS) {
		qp->postings =
			calloc(1, sizeof(*qp->postings) + qp->sq.slots * sizeof(struct posting));
		if (qp->postings)
			qp->postings->hold.qp = qp;
	}
	if (!qp->postings) {
		qp_run_unchecked(qp);
		return;
	}
	if (qp->unchecked_until && coarse_time() >= qp->unchecked_until)
		resume_checking(qp);
	if (qp->unchecked_until) {
		qp_run_unchecked(qp);
		end_filling(qp->postings);
	} else {
		run_checked(qp);
	}
	if (unlikely(qp->stall.kind == STALL_NO_ANSWER) && !was_unanswered)
		trace_unanswered(qp);
}

struct hold *check_hold_of(const struct qp *qp)
{
	return qp->postings ? &qp->postings->hold : NULL;
}

struct diag_origin check_send_origin(const struct qp *qp)
{
	const uint32_t number = qp->state->sends_done;
	const struct posting *posting = qp->postings ? posting_at(qp, number) : NULL;

	return posting && posting->number == number ? posting->origin : (struct diag_origin){ 0 };
}

void check_forget_sends(struct qp *qp)
{
	if (!qp->postings)
		return;
	hold_end(&qp->postings->hold);
	end_filling(qp->postings);
	overtaking_forget(qp);
	free(qp->postings);
	qp->postings = NULL;
	qp->unchecked_until = 0;
}
