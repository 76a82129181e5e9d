// SPDX-License-Identifier: MIT
/* Completion queues: writing entries, arming, and overrun. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/runtime/ids.h"
#include "simulator/runtime/threads/polling.h"
#include "simulator/transport/link/link.h"
#include "simulator/transport/rules/error.h"

static struct ids numbers;
static struct cq *own_cqs[MAX_CQS]; /* by number; guarded by the CQ's doorbell lock */
atomic_uint cqs_armed_late;

int cq_new(struct device_context *context, uint64_t handle, const struct event_pipe *channel,
	   struct cq **cq)
{
	const int id = ids_take(&numbers, context->type->limits.max_cq);
	const uint32_t number = id + 1;
	struct cq_state *state = id < 0 ? NULL : cq_state_at(own_space, number);

	*cq = state ? calloc(1, sizeof(**cq)) : NULL;
	if (!*cq) {
		if (id >= 0)
			ids_give(&numbers, id);
		return diag_refuse(ENOMEM, RULE_LIMIT, "%s has room for %d CQs; destroy some",
				   context->adapter->name, context->type->limits.max_cq);
	}
	(*cq)->context = context;
	(*cq)->state = state;
	fabric_lock(&state->doorbell_lock);
	memcpy(state,
	       &(struct cq_state){
		       .number = number,
		       .model = context->adapter->spec.model,
		       .adapter = context->adapter->index,
		       .channel = { .pipe = channel ? channel->id : 0,
				    .number = FIRST_CHANNEL_SINK + number,
				    .handle = handle },
		       .async = { .pipe = context->async_pipe.id,
				  .number = FIRST_CQ_SINK + number,
				  .handle = handle },
	       },
	       offsetof(struct cq_state, doorbell_lock));
	tables_of(own_space)->cq_count = numbers.issued + 1;
	own_cqs[number] = *cq;
	fabric_unlock(&state->doorbell_lock);
	return 0;
}

/* No QP completes here any more, so no peer can be at it. */
void cq_free(struct cq *cq, uint32_t events[2])
{
	struct cq_state *state = cq->state;

	fabric_lock(&state->doorbell_lock);
	own_cqs[state->number] = NULL;
	state->entries = 0;
	fabric_unlock(&state->doorbell_lock);
	events[0] = event_sink_close(&state->async);
	events[1] = cq_close_channel(state);
	ids_give(&numbers, state->number - 1);
	queue_memory_release(&cq->memory);
	cqs_armed_late -= !!cq->armed_late_at;
	free(cq);
}

void cqs_finish(void)
{
	memset(own_cqs, 0, (numbers.issued + 1) * sizeof(struct cq *));
	ids_clear(&numbers);
}

static uint64_t *cursor_of(struct qp_state *qp)
{
	return qp->srq ? &qp->responder.held : &qp->queue.cursor.both;
}

static void commit(struct cq_state *cq, struct qp_state *receiver)
{
	if (receiver)
		*cursor_of(receiver) = cq->intent.value;
	atomic_signal_fence(memory_order_seq_cst); /* the producer moves last, ending the intent */
	cq->producer = cq->intent.producer;
}

static bool is_mapped(struct space *space, const struct cq_state *cq)
{
	return ring_is_mapped(space, cq->ring) && ring_is_mapped(space, cq->record);
}

/* With the lock held: finishes a dead holder's CQE. Returns false if the owner has died too. */
static __attribute__((noinline)) bool settle(struct space *space, struct cq_state *cq)
{
	const bool has_intent = cq->intent.producer == cq->producer + 1;
	struct qp_entry *entry = NULL;

	while (!is_mapped(space, cq) ||
	       (has_intent && cq->intent.qp && !(entry = qp_entry_at(space, cq->intent.qp - 1)))) {
		if (!space_await_owner(space))
			return false;
	}
	if (has_intent && adapter_types[cq->model]->ops.cqe_written(space, cq))
		commit(cq, entry ? &entry->state : NULL);
	cq->intent.producer = cq->producer;
	return true;
}

/* A resize may have changed the ring since cq_is_ready(). The lock is taken even on failure. */
static inline bool lock(struct space *space, struct cq_state *cq)
{
	return likely(!fabric_lock(&cq->lock) && (space == own_space || is_mapped(space, cq))) ||
	       settle(space, cq);
}

bool cq_is_ready(struct space *space, struct cq_state *cq)
{
	return (space == own_space || is_mapped(space, cq)) && fabric_lock_is_available(&cq->lock);
}

void cq_recover(struct space *space, uint32_t number)
{
	struct cq_state *cq;

	while (!(cq = cq_state_at(space, number))) {
		if (!space_await_owner(space))
			return;
	}
	lock(space, cq);
	fabric_unlock(&cq->lock);
	cq_announce(space, cq);
}

/* With the doorbell lock held, which on failure it is no more. */
static bool try_second_lock(struct cq *cq)
{
	const enum lock_result result = fabric_try_lock(&cq->state->lock);

	if (result == LOCK_TAKEN_FROM_DEAD)
		settle(own_space, cq->state);
	if (result == LOCK_BUSY)
		cq_let_go(cq);
	return result != LOCK_BUSY;
}

int cq_try_lock(struct cq *cq)
{
	return fabric_try_lock(&cq->state->doorbell_lock) != LOCK_BUSY && try_second_lock(cq)
		       ? 0
		       : -ERESTART;
}

struct cq *cq_try_lock_of_channel(uint32_t number, uint32_t pipe)
{
	struct cq_state *state = cq_state_at(own_space, number);
	struct cq *cq;

	if (fabric_try_lock(&state->doorbell_lock) == LOCK_BUSY)
		return NULL;
	cq = own_cqs[number];
	if (cq && cq->has_ring && state->channel.pipe == pipe)
		return try_second_lock(cq) ? cq : NULL;
	fabric_unlock(&state->doorbell_lock);
	return NULL;
}

void cq_unlock(struct cq *cq)
{
	const bool was_armed = cq->is_newly_armed;

	cq->is_newly_armed = false;
	fabric_unlock(&cq->state->lock);
	cq_let_go(cq);
	if (was_armed)
		links_before_wait();
}

struct cq *cq_hold_by_number(const struct device_context *context, uint32_t number)
{
	/* A forked child has its parent's CQs, but not the device behind them. */
	if (!own_space)
		return NULL;
	if (likely(number < tables_of(own_space)->cq_count)) {
		struct cq_state *state = cq_state_at(own_space, number);
		struct cq *cq;

		fabric_lock(&state->doorbell_lock);
		cq = own_cqs[number];
		if (likely(cq && cq->context == context && cq->has_ring))
			return cq;
		fabric_unlock(&state->doorbell_lock);
	}
	diag_report(
		RULE_BAD_DOORBELL,
		"a doorbell of %s names CQ %#x, which its context does not have; was it destroyed?",
		context->adapter->name, number);
	return NULL;
}

void cq_let_go(const struct cq *cq)
{
	fabric_unlock(&cq->state->doorbell_lock);
}

struct cq *cq_lock_by_number(const struct device_context *context, uint32_t number)
{
	struct cq *cq = cq_hold_by_number(context, number);

	if (cq)
		lock(own_space, cq->state);
	return cq;
}

static void disarm(const struct space *space, struct cq_state *cq)
{
	/* A kill between these two leaves the CQ armed, which is better than deaf. */
	cq_count_event(space, cq);
	cq->arming = ARMED_NOT;
	cq->announced = cq->producer;
}

void cq_arm(struct cq *cq, enum arming arming, uint32_t unseen)
{
	struct cq_state *state = cq->state;

	polling_end();
	cq->is_newly_armed = true;
	cq_announce(own_space, state);
	/* A CQE that was there at the last event raises no second one. */
	if (unseen > state->producer - state->announced)
		unseen = state->producer - state->announced;
	/* Nothing but these adapters' habit promises an event for what came before. */
	if (diag_is_strict()) {
		unseen = 0;
		cq->armed_by = pthread_self();
	}
	if (arming > state->arming)
		state->arming = arming;
	if (state->arming == ARMED_ANY ? unseen > 0
				       : state->producer - state->solicited_until < unseen) {
		if (unlikely(diag_options.check)) {
			cqs_armed_late += !!state->producer - !!cq->armed_late_at;
			cq->armed_late_at = state->producer;
		}
		disarm(own_space, state);
		cq_announce(own_space, state);
	}
}

static void overrun(struct space *space, struct cq_state *cq)
{
	const struct target owner = { .space = space };

	cq->overrun = true;
	port_count(fabric_host(space->process->host)->adapters[cq->adapter].ports,
		   PORT_CQ_OVERRUNS);
	target_leave_note(
		&owner, RULE_CQ_OVERRUN,
		"CQ %#x overran: it holds %u completions, none of them polled, and the queues "
		"that feed it hold %u requests; poll sooner or make it larger",
		cq->number, cq->capacity - cq->surplus, cq->depth_feeding);
	async_raise(space, &cq->async, IBV_EVENT_CQ_ERR);
	tables_of(space)->has_overrun = true;
	process_wake(space->id);
}

void cq_note_asked(struct cq *cq, uint32_t entries)
{
	struct cq_state *state = cq->state;

	if (!diag_options.check || state->ignores_overrun)
		return;
	lock(own_space, state);
	state->surplus = entries < state->capacity ? state->capacity - entries : 0;
	state->is_exact = diag_is_strict();
	/* So that the next completion looks for room. */
	state->consumer_seen = state->producer - state->capacity;
	fabric_unlock(&state->lock);
}

static __attribute__((cold)) void use_surplus(struct space *space, struct cq_state *cq)
{
	target_leave_note(&(struct target){ .space = space }, RULE_LUCK,
			  "CQ %#x holds more completions than the cqe of %u that it asked for; ask "
			  "for what is used, as another adapter may round up less",
			  cq->number, cq->capacity - cq->surplus);
	cq->surplus = 0;
}

/* The consumer's counter is on a cache line that it writes, so it is read only when it matters. */
static __attribute__((noinline)) bool find_room(struct space *space, struct cq_state *cq)
{
	uint32_t pending;

	if (cq->overrun)
		return false;
	pending = adapter_types[cq->model]->ops.cqes_pending(space, cq);
	if (unlikely(cq->surplus) && !cq->is_exact && pending >= cq->capacity - cq->surplus)
		use_surplus(space, cq);
	if (pending >= cq->capacity && cq->ignores_overrun) {
		pending = cq->capacity - 1;
	} else if (pending >= cq->capacity - cq->surplus) {
		overrun(space, cq);
		return false;
	}
	cq->consumer_seen = cq->producer - pending - cq->surplus;
	return true;
}

void cq_complete(struct space *space, struct cq_state *cq, const struct completion *completion,
		 struct qp_state *receiver, uint64_t cursor)
{
	const bool solicited = completion->status != IBV_WC_SUCCESS ||
			       (!completion->is_send && completion->header->solicited);

	if (lock(space, cq) &&
	    (likely(cq->producer - cq->consumer_seen < cq->capacity) || find_room(space, cq))) {
		/* An XRC target works as a copy of itself, which would die with this process. */
		cq->intent.qp =
			receiver && receiver->type != IBV_QPT_XRC_RECV ? receiver->index + 1 : 0;
		cq->intent.value = cursor;
		/* Against a kill only the compiler's order matters: the intent, then the CQE. */
		atomic_signal_fence(memory_order_seq_cst);
		cq->intent.producer = cq->producer + 1;
		atomic_signal_fence(memory_order_seq_cst);
		adapter_types[cq->model]->ops.write_cqe(space, cq, completion);
		commit(cq, receiver);
		if (solicited)
			cq->solicited_until = cq->producer;
		if (cq->arming == ARMED_ANY || (cq->arming == ARMED_SOLICITED && solicited))
			disarm(space, cq);
	}
	if (receiver)
		*cursor_of(receiver) = cursor;
	fabric_unlock(&cq->lock);
	cq_announce(space, cq);
}
