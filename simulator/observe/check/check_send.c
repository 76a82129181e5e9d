// SPDX-License-Identifier: MIT
/*
 * The rule buffer-in-flight, and the late reading of buffers that it rests on.
 *
 * A request normally completes within its doorbell, so no program could touch its buffer too soon.
 * Here the doorbell only takes a digest of the buffer. The request waits until the program itself
 * waits, and a digest that differs then means that the peer gets other bytes than were posted. The
 * peer has seen nothing so far, so no reply of its own can have told the program that the buffer
 * was free.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "simulator/observe/check/check.h"
#include "simulator/observe/report/budget.h"
#include "simulator/observe/report/stack.h"
#include "simulator/transport/objects/private.h"

/*
 * A program may wait in a way that the simulator cannot see, such as by spinning on memory. Each
 * hold then lasts its longest, so after the first few only one in a while is made.
 */
#define LONGEST_HOLD (10 * MILLISECOND)
#define FULL_HOLD_CHARGE (500 * MILLISECOND)
#define FULL_HOLD_CREDIT (8 * FULL_HOLD_CHARGE)

enum {
	CHUNK = 4096,
	LEAST_FOR_BLOCKS = 128,
	EXIT_WAIT_STEPS = 200,
	EXIT_WAIT_MICROSECONDS = 1000,
};

struct posting {
	uint32_t number; /* of the WQE */
	bool watched;
	uint64_t digest;
	uint64_t writes; /* to this process's memory, that had ended before the digest was taken */
	struct stack *posted_at;
};

/* Guarded by the QP's send lock. The counts are of WQEs, like sends_done. */
struct postings {
	struct qp *qp;
	uint64_t held_since; /* 0 unless it is in the list */
	TAILQ_ENTRY(postings) link;
	bool releasing;
	uint32_t noted, verified;
	uint32_t fetches_until; /* just past the last read or atomic */
	struct posting slots[];
};

static void release_overdue(struct timer *timer);

/* Guards the list. It is taken after a QP's locks. */
static pthread_mutex_t held_mutex = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, postings) held = TAILQ_HEAD_INITIALIZER(held);
static atomic_uint held_count;
static struct timer release_timer = { .expired = release_overdue };
static atomic_bool timer_is_started, exiting;
static struct budget full_holds;

/* Good to a few milliseconds, and far cheaper than clock_now(). */
static uint64_t coarse_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

static uint64_t mix(uint64_t digest, uint64_t word)
{
	digest = (digest ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return digest ^ digest >> 32;
}

/* Fletcher's two sums, several at a time, which keeps up with a copy. Returns the bytes used. */
static uint32_t digest_blocks(uint64_t *digest, const uint8_t *bytes, uint32_t length)
{
	typedef uint64_t pair __attribute__((vector_size(16)));
	pair sums[4] = { 0 }, sums_of_sums[4] = { 0 }, words;
	uint32_t done = 0;

	while (length - done >= sizeof(sums)) {
#pragma GCC unroll 4
		for (unsigned int i = 0; i < ARRAY_SIZE(sums); i++, done += sizeof(words)) {
			memcpy(&words, bytes + done, sizeof(words));
			sums[i] += words;
			sums_of_sums[i] += sums[i];
		}
	}
#pragma GCC unroll 4
	for (unsigned int i = 0; i < ARRAY_SIZE(sums); i++)
		*digest = mix(*digest, mix(sums[i][0], 0) + mix(sums_of_sums[i][0], 1)) +
			  mix(mix(sums[i][1], 2), sums_of_sums[i][1]);
	return done;
}

static uint64_t digest_bytes(uint64_t digest, const uint8_t *bytes, uint32_t length)
{
	uint32_t done = length >= LEAST_FOR_BLOCKS ? digest_blocks(&digest, bytes, length) : 0;
	uint64_t word;

	for (; length - done >= sizeof(word); done += sizeof(word)) {
		memcpy(&word, bytes + done, sizeof(word));
		digest = mix(digest, word);
	}
	while (done < length)
		digest = mix(digest, bytes[done++]);
	return digest;
}

/* The chunks are the same whichever way the memory is reached, and that can change. */
static bool digest_buffer(const struct qp *qp, const struct buffer *buffer, uint64_t *digest)
{
	DMA_LIST(list, own_space);

	if (dma_add(&list, &(struct access){ .key = buffer->key,
					     .pd = qp->state->pd,
					     .iova = buffer->address,
					     .length = buffer->length }) != ACCESS_GRANTED)
		return false;
	for (uint64_t done = 0; done < buffer->length; done += CHUNK) {
		const uint32_t step = MIN(buffer->length - done, CHUNK);
		const uint8_t *mapped = list.pieces[0].mapped;
		uint8_t copy[CHUNK];

		if (!mapped && dma_read(copy, &list, done, step) != DMA_DONE)
			return false;
		*digest = digest_bytes(*digest, mapped ? mapped + done : copy, step);
	}
	return true;
}

/* Returns false if the adapter has no buffer to read for the request, or cannot read one. */
static bool digest_request(const struct qp *qp, const struct send_request *request,
			   uint64_t *digest)
{
	bool has_buffer = false;

	*digest = 0;
	if (request->malformed || is_fetch(&request->header) ||
	    is_local_operation(&request->header))
		return false;
	for (uint32_t i = 0; i < request->list.count; i++) {
		const struct buffer *buffer = &request->list.buffers[i];

		if (buffer->inline_data || !buffer->length)
			continue;
		if (!digest_buffer(qp, buffer, digest))
			return false;
		has_buffer = true;
	}
	return has_buffer;
}

/* Some programs, benchmarks above all, receive into the buffer that they send from. */
static bool peer_may_have_written(const struct posting *posting)
{
	return tables_of(own_space)->writes_begun != posting->writes;
}

static struct diag_origin origin_of(const struct posting *posting)
{
	return (struct diag_origin){ posting->posted_at ? "posted at" : NULL, posting->posted_at };
}

static void report_change(const struct qp *qp, const struct posting *posting,
			  const struct send_request *request)
{
	const uint64_t length = request_length(request);

	diag_report_from(origin_of(posting), RULE_BUFFER_IN_FLIGHT,
			 "the program changed the %" PRIu64 " bytes at %#" PRIx64
			 "%s while a %s of them on %s QP %#x had not completed; leave a buffer "
			 "alone until %s has been polled, or use IBV_SEND_INLINE",
			 length, request->list.buffers[0].address,
			 request->list.count > 1 ? " and further entries" : "",
			 operation_name(&request->header), qp->context->adapter->name,
			 qp->state->number,
			 request->signaled || qp->signal_all ? "its completion"
							     : "a later, signalled request");
}

static void verify(struct qp *qp, uint32_t number)
{
	struct posting *posting = &qp->postings->slots[number % qp->sq.slots];
	struct send_request request;
	uint64_t digest;

	if (posting->number != number || !posting->watched ||
	    !qp->type->ops.read_send(qp, number, &request) ||
	    !digest_request(qp, &request, &digest) || digest == posting->digest)
		return;
	posting->watched = false;
	if (!peer_may_have_written(posting))
		report_change(qp, posting, &request);
}

/* Looks at the requests that were posted before this doorbell, and are about to be read. */
static void verify_until(struct qp *qp, uint32_t end)
{
	struct postings *postings = qp->postings;

	/* The oldest of a stalled queue is read again at each try. */
	if (qp->stall.kind && postings->verified != qp->state->sends_done)
		verify(qp, qp->state->sends_done);
	while (postings->verified != end)
		verify(qp, postings->verified++);
}

/* Returns true if one of the new requests has a buffer to be watched. */
static bool note_new_requests(struct qp *qp, uint64_t *now)
{
	struct postings *postings = qp->postings;
	const uint32_t done = qp->state->sends_done;
	struct stack *posted_at = NULL;
	struct send_request request;
	bool any_watched = false;

	while (postings->noted - done < qp->sq.slots &&
	       qp->type->ops.read_send(qp, postings->noted, &request)) {
		struct posting *posting = &postings->slots[postings->noted % qp->sq.slots];

		if (!*now) {
			*now = coarse_time();
			posted_at = stack_sample(*now);
		}
		*posting = (struct posting){ .number = postings->noted++, .posted_at = posted_at };
		if (is_fetch(&request.header))
			postings->fetches_until = postings->noted;
		/* Behind a read or an atomic, a request may rightly send what that fetches. */
		if (postings->fetches_until != done || diag_ignores(RULE_BUFFER_IN_FLIGHT))
			continue;
		posting->writes = tables_of(own_space)->writes_ended;
		posting->watched = digest_request(qp, &request, &posting->digest);
		any_watched |= posting->watched;
	}
	return any_watched;
}

static void start_timer(void)
{
	if (!timer_is_started && !atomic_exchange(&timer_is_started, true))
		timer_start(&release_timer, LONGEST_HOLD);
}

static void hold(struct postings *postings, uint64_t now)
{
	pthread_mutex_lock(&held_mutex);
	postings->held_since = now;
	TAILQ_INSERT_TAIL(&held, postings, link);
	held_count++;
	pthread_mutex_unlock(&held_mutex);
	start_timer();
}

static void end_hold(struct postings *postings)
{
	if (!postings->held_since)
		return;
	pthread_mutex_lock(&held_mutex);
	postings->held_since = 0;
	TAILQ_REMOVE(&held, postings, link);
	held_count--;
	pthread_mutex_unlock(&held_mutex);
}

static void catch_up(uint32_t *count, uint32_t done, uint32_t slots)
{
	if (*count - done > slots)
		*count = done;
}

bool check_holds_sends(struct qp *qp)
{
	const uint32_t done = qp->state->sends_done, slots = qp->sq.slots;
	struct postings *postings = qp->postings;
	uint32_t noted_before;
	uint64_t now = 0;
	bool wants_hold;

	if (!slots || qp->state->state != IBV_QPS_RTS)
		return false;
	if (!postings) {
		postings = qp->postings =
			calloc(1, sizeof(*postings) + slots * sizeof(struct posting));
		if (!postings)
			return false;
		postings->qp = qp;
	}
	catch_up(&postings->noted, done, slots);
	catch_up(&postings->verified, done, slots);
	catch_up(&postings->fetches_until, done, slots);
	noted_before = postings->noted;
	wants_hold = !postings->releasing && note_new_requests(qp, &now) && noted_before == done;
	if (postings->held_since && !postings->releasing)
		return true;
	if (wants_hold && !exiting && budget_allows(&full_holds, now, FULL_HOLD_CREDIT)) {
		hold(postings, now);
		return true;
	}
	verify_until(qp, noted_before);
	check_memory_after_pause();
	return false;
}

/* Moves the first in the list to its end, and returns its QP's entry if that is due. */
static struct qp_entry *take_turn(uint64_t latest)
{
	struct qp_entry *entry = NULL;
	struct postings *first;

	pthread_mutex_lock(&held_mutex);
	first = TAILQ_FIRST(&held);
	if (first) {
		TAILQ_REMOVE(&held, first, link);
		TAILQ_INSERT_TAIL(&held, first, link);
		entry = first->held_since <= latest ? first->qp->entry : NULL;
	}
	pthread_mutex_unlock(&held_mutex);
	return entry;
}

/* Returns true if some QP had been held since that time or earlier. */
static bool release_held_since(uint64_t latest)
{
	bool released = false;

	for (unsigned int left = held_count; left; left--) {
		struct qp_entry *entry = take_turn(latest);
		struct postings *postings;
		const struct qp *qp;

		if (!entry || !send_try_lock(entry))
			continue;
		qp = own_qps[entry->state.index];
		postings = qp ? qp->postings : NULL;
		if (postings && postings->held_since &&
		    cq_is_ready(own_space, qp->send_cq->state)) {
			postings->releasing = released = true;
			qp_run(postings->qp);
			postings->releasing = false;
			end_hold(postings);
		}
		send_unlock(entry);
	}
	return released;
}

static void release_overdue(struct timer *timer)
{
	const uint64_t now = coarse_time();

	(void)timer;
	if (release_held_since(exiting ? UINT64_MAX : now - LONGEST_HOLD))
		budget_charge(&full_holds, now, FULL_HOLD_CHARGE);
	/* In this order, so that either this or hold() sees what the other has done. */
	timer_is_started = false;
	if (held_count)
		start_timer();
}

bool check_release_sends(void)
{
	return release_held_since(UINT64_MAX);
}

void check_release_sends_at_exit(void)
{
	exiting = true;
	for (unsigned int step = 0; held_count && step < EXIT_WAIT_STEPS; step++)
		usleep(EXIT_WAIT_MICROSECONDS);
}

struct diag_origin check_send_origin(const struct qp *qp)
{
	const uint32_t number = qp->state->sends_done;
	const struct posting *posting =
		qp->postings ? &qp->postings->slots[number % qp->sq.slots] : NULL;

	return posting && posting->number == number ? origin_of(posting)
						    : (struct diag_origin){ 0 };
}

void check_forget_sends(struct qp *qp)
{
	if (qp->postings)
		end_hold(qp->postings);
	free(qp->postings);
	qp->postings = NULL;
}

void check_sends_finish(void)
{
	pthread_mutex_init(&held_mutex, NULL);
	TAILQ_INIT(&held);
	held_count = 0;
	timer_is_started = false;
}
