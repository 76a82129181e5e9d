// SPDX-License-Identifier: MIT
/* Decides which requests are left in flight, and sees to it that none of them is left for long. */
#include "simulator/transport/link/local/pipeline.h"

#include "simulator/memory/assist.h"
#include "simulator/runtime/grace.h"
#include "simulator/runtime/guarded_copy.h"
#include "simulator/transport/rules/error.h"

/* A receiver that has placed nothing for this long is not polling. */
#define RECEIVER_PATIENCE (30 * MICROSECOND)
/* If neither side polls, a request waits for two of these at most. */
#define TICK (500 * MICROSECOND)

enum {
	PIPELINES = 64,
	IDLE_TICKS = 20,
	/* In requests: how many a QP sends in the ordinary way before it tries a pipeline. */
	FIRST_DELAY = 16,
	LONGEST_DELAY = 1 << 16,
	/* Without process_vm_writev(), an ordinary request costs as much as a wait in vain. */
	LONGEST_DELAY_WHEN_BOUNCING = 16,
	/* How many must have gone ahead to make up for one wait in vain: by a poll, or the timer.
	 */
	PRICE_OF_POLL = 64,
	PRICE_OF_TICK = 1024,
	/* In polls: a look at the receiver's count takes its cache line from it. */
	LOOK_SOON = 3,
	LOOK_BEHIND_STREAM = 32,
	LOOK_INSTEAD_OF_ANSWER = 512,
	/* A thread that has found a CQ empty this often since it armed one is spinning. */
	SPINNING = 4,
	OTHERS_TURN = 64,
	/* Up to here staging beats a system call, which a write can also share with others. */
	LARGEST_STAGED_WRITE = 4096,
};

static void tick(struct timer *timer);

static struct pipeline pipelines[PIPELINES];
static _Atomic uint64_t open_pipelines; /* a bit for each */
static struct timer ticker = { .expired = tick };
static atomic_bool is_ticking;
static atomic_bool has_polled; /* since the last tick */

static _Thread_local unsigned int empty_polls __attribute__((tls_model("initial-exec")));

#define PEEK(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define NOTE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)
#define THIS_THREAD ((uintptr_t)&empty_polls)

static void start_ticking(void)
{
	if (!atomic_exchange(&is_ticking, true))
		timer_start(&ticker, TICK);
}

static struct pipeline *pipeline_open(struct qp *qp)
{
	for (uint64_t free = ~open_pipelines; free; free &= free - 1) {
		struct pipeline *pipeline = &pipelines[__builtin_ctzll(free)];
		struct qp_entry *none = NULL;

		if (!atomic_compare_exchange_strong(&pipeline->entry, &none, qp->entry))
			continue;
		pipeline->qp = qp;
		pipeline->idle_ticks = 0;
		pipeline->was_waiting = pipeline->is_held_up = false;
		open_pipelines |= free & -free;
		start_ticking();
		return local_state_of(qp)->pipeline = pipeline;
	}
	return NULL;
}

void pipeline_close(struct qp *qp)
{
	struct local_state *state = local_state_of(qp);
	struct pipeline *pipeline = state->pipeline;

	if (!pipeline)
		return;
	stage_retire(pipeline);
	state->pipeline = NULL;
	state->sent_directly = 0;
	pipeline->polls_to_look = 0;
	open_pipelines &= ~(UINT64_C(1) << (pipeline - pipelines));
	pipeline->entry = NULL;
}

/* Unless the pipeline has paid for this failure, the QP goes without one for longer each time. */
static void give_up(struct qp *qp, uint32_t price)
{
	struct local_state *state = local_state_of(qp);
	const struct space *peer = state->express.target.space;
	const uint32_t longest = peer && !peer->task ? LONGEST_DELAY_WHEN_BOUNCING : LONGEST_DELAY;

	state->delay = state->sent_ahead >= price ? 0 : MIN(2 * state->delay + price, longest);
	state->sent_ahead = 0;
	pipeline_close(qp);
}

static void plan_look(struct pipeline *pipeline)
{
	const uint32_t in_flight = pipeline->qp->progress.in_flight;
	unsigned int polls = !!in_flight;

	if (in_flight && pipeline->stage)
		polls = in_flight > 2		   ? LOOK_BEHIND_STREAM
			: pipeline->expects_answer ? LOOK_INSTEAD_OF_ANSWER
						   : LOOK_SOON;
	NOTE(pipeline->polls_to_look, polls);
}

/* After a look that has found no progress. */
static bool receiver_is_away(struct pipeline *pipeline)
{
	const uint64_t now = clock_now();

	if (!pipeline->waiting_since)
		pipeline->waiting_since = now;
	return now - pipeline->waiting_since > RECEIVER_PATIENCE;
}

/* Returns false if a stopped process is in the way. Otherwise the caller runs the QP. */
static bool step_in(struct pipeline *pipeline, uint32_t price)
{
	struct qp *qp = pipeline->qp;

	if (pipeline->stage) {
		pipeline->target.space->file->is_polling = false;
		if (!stage_withdraw(pipeline))
			return false;
	} else {
		writes_send(qp);
	}
	give_up(qp, price);
	return true;
}

static void send_writes(struct pipeline *pipeline)
{
	struct qp *qp = pipeline->qp;
	const uint32_t waiting = qp->progress.in_flight, done = qp->state->sends_done;

	writes_send(qp);
	plan_look(pipeline);
	if (waiting == 1 || qp->state->sends_done - done != waiting)
		give_up(qp, PRICE_OF_POLL);
}

/* Waits until at most so many are in flight, which may close the pipeline. Fails as step_in(). */
static bool drain(struct pipeline *pipeline, uint32_t most)
{
	if (!pipeline->stage) {
		if (pipeline->qp->progress.in_flight)
			send_writes(pipeline);
		return true;
	}
	while (pipeline->qp->progress.in_flight > most) {
		if (stage_look(pipeline))
			continue;
		if (receiver_is_away(pipeline))
			return step_in(pipeline, PRICE_OF_POLL);
		/* Two processes that each wait here would otherwise wait in vain. */
		stages_poll(0);
		for (unsigned int i = 0; i < 4; i++)
			cpu_relax();
	}
	plan_look(pipeline);
	return true;
}

/* A message that comes before its receive waits in the stage, as if it were sent again. */
static bool suits_stage(const struct qp *qp, const struct send_request *request, uint64_t length)
{
	const struct request_header *header = &request->header;

	if (header->operation == OP_READ ||
	    length > (takes_receive(header) ? LARGEST_STAGED : LARGEST_STAGED_WRITE))
		return false;
	return !takes_receive(header) || !qp_type_of(qp->state)->reliable ||
	       qp->state->attr.rnr_retry;
}

static bool peer_is_polling(const struct express *express)
{
	struct space *space = express->target.space;
	bool is_polling;

	if (space == own_space || !space_get_again(space, express->peer))
		return false;
	is_polling = PEEK(space->file->is_polling);
	space_put(space);
	return is_polling;
}

/* Gives the QP a pipeline, if the request could use one. */
static struct pipeline *consider_pipeline(struct qp *qp, const struct send_request *request,
					  uint64_t length)
{
	struct local_state *state = local_state_of(qp);
	const bool stages = suits_stage(qp, request, length) && peer_is_polling(&state->express) &&
			    grace_period(GRACE_RNR_EARLY_RETRY);
	struct pipeline *pipeline;

	if (!stages && !write_can_wait(qp, request, length))
		return NULL;
	pipeline = pipeline_open(qp);
	if (pipeline && (!stages || stage_open(pipeline)))
		return pipeline;
	give_up(qp, PRICE_OF_POLL);
	state->sent_directly = 0;
	return NULL;
}

/* An armed CQ means that the program is about to sleep, and so will not come for the completion. */
static bool may_stay_in_flight(const struct qp *qp)
{
	return __atomic_load_n(&qp->send_cq->state->arming, __ATOMIC_RELAXED) == ARMED_NOT &&
	       qp->state->state == IBV_QPS_RTS && !qp->stall.kind;
}

/* The CM ends an iWARP connection without waiting for what is in flight. */
static bool has_earned_pipeline(const struct qp *qp, struct local_state *state)
{
	return ++state->sent_directly > state->delay + FIRST_DELAY && qp->context->has_poll_hook &&
	       !protocol_of(qp->state)->is_stream;
}

static inline void note_in_flight(struct pipeline *pipeline)
{
	local_state_of(pipeline->qp)->sent_ahead++;
	NOTE(pipeline->poster, THIS_THREAD);
	if (!PEEK(pipeline->polls_to_look))
		plan_look(pipeline);
}

static bool hold_up(struct pipeline *pipeline)
{
	pipeline->is_held_up = true;
	retry_when_free(pipeline->qp);
	return true;
}

bool pipeline_send(struct qp *qp, const struct send_request *request)
{
	struct local_state *state = local_state_of(qp);
	struct pipeline *pipeline = state->pipeline;
	const bool is_cached = express_allows(qp, &state->express, request);
	const bool may_stay = is_cached && may_stay_in_flight(qp);
	const uint64_t length = request_length(request);
	const uint32_t in_flight = qp->progress.in_flight;

	if (!pipeline && may_stay && has_earned_pipeline(qp, state))
		pipeline = consider_pipeline(qp, request, length);
	if (pipeline && pipeline->stage &&
	    unlikely(!PEEK(pipeline->target.space->file->is_polling)))
		return step_in(pipeline, PRICE_OF_TICK) || hold_up(pipeline);
	if (pipeline && may_stay && pipeline->stage && suits_stage(qp, request, length)) {
		const enum stage_result result = stage_request(pipeline, request, length);

		if (likely(result == STAGED)) {
			note_in_flight(pipeline);
			return true;
		}
		if (result == STAGE_FULL && in_flight)
			return drain(pipeline, in_flight * 3 / 4) || hold_up(pipeline);
	} else if (pipeline && may_stay && !pipeline->stage &&
		   write_can_wait(qp, request, length)) {
		qp->progress.started = ++qp->progress.in_flight;
		note_in_flight(pipeline);
		if (qp->progress.in_flight == WRITE_BATCH)
			send_writes(pipeline);
		return true;
	}
	/* Whatever goes another way comes after those in flight, and is then the oldest. */
	if (pipeline && in_flight)
		return drain(pipeline, 0) || hold_up(pipeline);
	if (pipeline && (!is_cached || !pipeline->stage))
		pipeline_close(qp);
	return is_cached && express_send(qp, request);
}

bool pipeline_settle(struct qp *qp)
{
	struct pipeline *pipeline = local_state_of(qp)->pipeline;
	const bool has_requests = pipeline && (qp->progress.in_flight || pipeline->is_held_up);

	stages_drain(qp->entry);
	if (has_requests && (!cq_is_ready(own_space, qp->send_cq->state) || !drain(pipeline, 0)))
		return false;
	pipeline_close(qp);
	if (has_requests && state_sends(qp->state->state))
		qp_run(qp);
	/* A long queue may have earned it another. */
	return !local_state_of(qp)->pipeline || pipeline_settle(qp);
}

/* Returns the pipeline's QP with its send lock held, unless somebody else is at work there. */
static struct qp *lock_pipeline(struct pipeline *pipeline, bool waits)
{
	struct qp_entry *entry = pipeline->entry;

	if (!entry || !(waits ? send_try_lock(entry) : fabric_lock_quickly(&entry->send_lock)))
		return NULL;
	if (likely(pipeline->entry == entry &&
		   cq_is_ready(own_space, pipeline->qp->send_cq->state)))
		return pipeline->qp;
	send_unlock(entry);
	return NULL;
}

static void look(struct pipeline *pipeline, struct qp *qp)
{
	const uint32_t ack = atomic_load_explicit(&qp->entry->ack_heard, memory_order_acquire);
	const bool has_news = ack != PEEK(pipeline->ack_seen);
	bool must_run = pipeline->is_held_up;

	NOTE(pipeline->ack_seen, ack);
	if (!pipeline->stage) {
		must_run = true;
		drain(pipeline, 0);
	} else if (has_news) {
		if (stage_take_ack(pipeline, ack))
			plan_look(pipeline);
	} else if (qp->progress.in_flight && !stage_look(pipeline) && receiver_is_away(pipeline)) {
		must_run |= step_in(pipeline, PRICE_OF_POLL);
	} else {
		plan_look(pipeline);
	}
	if (unlikely(must_run) && local_state_of(qp)->pipeline && !qp->progress.in_flight)
		pipeline->is_held_up = false;
	if (unlikely(must_run || qp->state->state != IBV_QPS_RTS))
		qp_run(qp);
}

static bool is_due(struct pipeline *pipeline)
{
	const struct qp_entry *entry = PEEK(pipeline->entry);
	const unsigned int polls = PEEK(pipeline->polls_to_look);

	if (!entry || (PEEK(pipeline->poster) != THIS_THREAD && empty_polls % OTHERS_TURN))
		return false;
	if (polls == 1 || PEEK(entry->ack_heard) != PEEK(pipeline->ack_seen))
		return true;
	if (polls)
		NOTE(pipeline->polls_to_look, polls - 1);
	return false;
}

bool pipelines_poll(uint64_t cq_handle)
{
	struct space_file *file = own_space->file;
	bool any = stages_poll(cq_handle);

	if (++empty_polls >= SPINNING && unlikely(!PEEK(file->is_polling)) &&
	    guarded_copy_is_possible())
		file->is_polling = true;
	if (unlikely(!PEEK(has_polled)))
		NOTE(has_polled, true);
	any |= assist_poll();
	for (uint64_t open = PEEK(open_pipelines); open; open &= open - 1) {
		struct pipeline *pipeline = &pipelines[__builtin_ctzll(open)];
		struct qp *qp = is_due(pipeline) ? lock_pipeline(pipeline, false) : NULL;

		if (qp) {
			look(pipeline, qp);
			qp_unlock(qp);
			any = true;
		}
	}
	return any;
}

static void review(struct pipeline *pipeline, struct qp *qp)
{
	const bool was_still = qp->state->sends_done == pipeline->done_at_tick;

	if (pipeline->stage && qp->progress.in_flight)
		stage_look(pipeline);
	pipeline->idle_ticks = was_still ? pipeline->idle_ticks + 1 : 0;
	if (qp->progress.in_flight && pipeline->was_waiting &&
	    qp->state->sends_done == pipeline->done_at_tick) {
		step_in(pipeline, PRICE_OF_TICK);
	} else if (!qp->progress.in_flight && pipeline->idle_ticks > IDLE_TICKS) {
		pipeline_close(qp);
	} else {
		pipeline->done_at_tick = qp->state->sends_done;
		pipeline->was_waiting = qp->progress.in_flight;
		if (!pipeline->is_held_up && qp->state->state == IBV_QPS_RTS)
			return;
	}
	qp_run(qp);
}

static void for_each_pipeline(void (*act)(struct pipeline *pipeline, struct qp *qp), bool waits)
{
	for (uint64_t open = open_pipelines; open; open &= open - 1) {
		struct pipeline *pipeline = &pipelines[__builtin_ctzll(open)];
		struct qp *qp = lock_pipeline(pipeline, waits);

		if (qp) {
			act(pipeline, qp);
			qp_unlock(qp);
		}
	}
}

static void tick(struct timer *timer)
{
	(void)timer;
	for_each_pipeline(review, false);
	if (!atomic_exchange(&has_polled, false)) {
		own_space->file->is_polling = false;
		stages_drain(NULL);
	}
	/* In this order, so that either this or pipeline_open() sees what the other has done. */
	is_ticking = false;
	if (stages_review() || open_pipelines)
		start_ticking();
}

void pipelines_woken(void)
{
	if (tables_of(own_space)->stages_open)
		start_ticking();
}

static void settle(struct pipeline *pipeline, struct qp *qp)
{
	(void)pipeline;
	if (qp->progress.in_flight)
		pipeline_settle(qp);
}

static void settle_for_event(struct pipeline *pipeline, struct qp *qp)
{
	if (__atomic_load_n(&qp->send_cq->state->arming, __ATOMIC_RELAXED) != ARMED_NOT ||
	    PEEK(pipeline->poster) == THIS_THREAD)
		settle(pipeline, qp);
}

void pipelines_before_wait(void)
{
	empty_polls = 0;
	if (PEEK(own_space->file->is_polling))
		own_space->file->is_polling = false;
	stages_drain(NULL);
	for_each_pipeline(settle_for_event, true);
}

void pipelines_settle(void)
{
	if (!own_space)
		return;
	stages_drain(NULL);
	for_each_pipeline(settle, true);
}

void pipelines_finish(void)
{
	for (unsigned int i = 0; i < PIPELINES; i++) {
		if (pipelines[i].entry)
			memset(&pipelines[i], 0, offsetof(struct pipeline, requests));
	}
	open_pipelines = 0;
	is_ticking = false;
	stages_finish();
}
