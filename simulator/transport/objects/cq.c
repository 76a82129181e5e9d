// SPDX-License-Identifier: MIT
/* Completion queues: writing entries, arming, and overrun. */
#include <errno.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/runtime/ids.h"
#include "simulator/runtime/polling.h"
#include "simulator/transport/internal.h"

static struct ids numbers;
static struct cq *own_cqs[MAX_CQS]; /* by number; an entry changes only while the space is halted */

int cq_new(struct device_context *context, uint64_t handle, const struct remote_file *channel,
	   struct cq **cq)
{
	struct object_tables *tables = tables_of(own_space);
	const int id = ids_take(&numbers, context->type->limits.max_cq);
	const uint32_t number = id + 1;

	*cq = id < 0 ? NULL : calloc(1, sizeof(**cq));
	if (!*cq) {
		if (id >= 0)
			ids_give(&numbers, id);
		return diag_refuse(ENOMEM, RULE_LIMIT, "%s has room for %d CQs; destroy some",
				   context->adapter->name, context->type->limits.max_cq);
	}
	(*cq)->context = context;
	(*cq)->state = &tables->cqs[number];
	space_halt();
	tables->cqs[number] = (struct cq_state){
		.number = number,
		.model = context->adapter->spec.model,
		.channel = { .pipe = *channel, .handle = handle },
		.async = { .pipe = context->async_pipe, .handle = handle },
	};
	tables->cq_count = numbers.issued + 1;
	own_cqs[number] = *cq;
	space_resume();
	return 0;
}

void cq_free(struct cq *cq)
{
	space_halt();
	own_cqs[cq->state->number] = NULL;
	cq->state->entries = 0;
	space_resume();
	ids_give(&numbers, cq->state->number - 1);
	holdings_release(&cq->memory);
	free(cq);
}

void cqs_finish(void)
{
	memset(own_cqs, 0, (numbers.issued + 1) * sizeof(struct cq *));
	ids_clear(&numbers);
}

static void commit(const struct space *space, struct cq_state *cq)
{
	if (cq->intent.offset)
		*(uint64_t *)((char *)tables_of(space) + cq->intent.offset) = cq->intent.value;
	atomic_signal_fence(memory_order_seq_cst); /* the producer moves last, ending the intent */
	cq->producer = cq->intent.producer;
}

static void lock(const struct space *space, struct cq_state *cq)
{
	if (likely(!fabric_lock(&cq->lock)) || cq->intent.producer != cq->producer + 1)
		return;
	if (cq->entries && adapter_types[cq->model]->ops.cqe_written(space, cq))
		commit(space, cq);
	cq->intent.producer = cq->producer;
}

/* The dead process's intent may concern a QP of the lane, so it is settled before that is used. */
void cqs_recover(struct space *space)
{
	struct object_tables *tables = tables_of(space);

	for (uint32_t number = 1; number < tables->cq_count; number++) {
		struct cq_state *cq = &tables->cqs[number];

		if (cq->lock.holder) {
			lock(space, cq);
			fabric_unlock(&cq->lock);
		}
	}
}

void cq_lock(struct cq *cq)
{
	lane_lock(own_space, cq->state->number % LANES);
	lock(own_space, cq->state);
}

void cq_unlock(struct cq *cq)
{
	fabric_unlock(&cq->state->lock);
	cq_let_go(cq);
}

struct cq *cq_hold_by_number(const struct device_context *context, uint32_t number)
{
	struct cq *cq;

	/* A forked child has its parent's CQs, but not the device behind them. */
	if (!own_space)
		return NULL;
	lane_lock(own_space, number % LANES);
	cq = number < MAX_CQS ? own_cqs[number] : NULL;
	if (cq && cq->context == context && cq->has_ring)
		return cq;
	lane_unlock(own_space, number % LANES);
	diag_report(
		RULE_BAD_DOORBELL,
		"a doorbell of %s names CQ %#x, which its context does not have; was it destroyed?",
		context->adapter->name, number);
	return NULL;
}

void cq_let_go(const struct cq *cq)
{
	lane_unlock(own_space, cq->state->number % LANES);
}

struct cq *cq_lock_by_number(const struct device_context *context, uint32_t number)
{
	struct cq *cq = cq_hold_by_number(context, number);

	if (cq)
		lock(own_space, cq->state);
	return cq;
}

void cq_raise_event(const struct space *space, struct cq_state *cq)
{
	const struct ib_uverbs_comp_event_desc event = { .cq_handle = cq->channel.handle };

	event_send(space, &cq->channel, &event, sizeof(event));
}

static void disarm(struct cq_state *cq)
{
	cq->arming = ARMED_NOT;
	cq->events_raised++;
}

void cq_arm(struct cq *cq, enum arming arming, uint32_t unseen)
{
	struct cq_state *state = cq->state;

	polling_end();
	if (arming > state->arming)
		state->arming = arming;
	if (state->arming == ARMED_ANY ? unseen > 0
				       : state->producer - state->solicited_until < unseen) {
		disarm(state);
		cq_raise_event(own_space, state);
	}
}

static void overrun(struct space *space, struct cq_state *cq)
{
	const struct target owner = { .space = space };

	cq->overrun = true;
	target_leave_note(
		&owner, RULE_CQ_OVERRUN,
		"CQ %#x overran: it holds %u completions, none of them polled, and the queues "
		"that feed it hold %u requests; poll sooner or make it larger",
		cq->number, cq->capacity, cq->depth_feeding);
	async_raise(space, &cq->async, IBV_EVENT_CQ_ERR);
	tables_of(space)->has_overrun = true;
	process_wake(space->id);
}

/* The consumer's counter is on a cache line that it writes, so it is read only when it matters. */
static __attribute__((noinline)) bool find_room(struct space *space, struct cq_state *cq)
{
	uint32_t pending;

	if (cq->overrun)
		return false;
	pending = adapter_types[cq->model]->ops.cqes_pending(space, cq);
	if (pending >= cq->capacity) {
		overrun(space, cq);
		return false;
	}
	cq->consumer_seen = cq->producer - pending;
	return true;
}

void cq_complete(struct space *space, struct cq_state *cq, const struct completion *completion,
		 uint64_t *cursor, uint64_t value)
{
	const bool solicited = completion->status != IBV_WC_SUCCESS ||
			       (!completion->is_send && completion->header->solicited);
	const uintptr_t offset = (uintptr_t)cursor - (uintptr_t)tables_of(space);
	bool event = false;

	lock(space, cq);
	if (likely(cq->producer - cq->consumer_seen < cq->capacity) || find_room(space, cq)) {
		cq->intent.offset = offset < sizeof(struct object_tables) ? offset : 0;
		cq->intent.value = value;
		/* Against a kill only the compiler's order matters: the intent, then the CQE. */
		atomic_signal_fence(memory_order_seq_cst);
		cq->intent.producer = cq->producer + 1;
		atomic_signal_fence(memory_order_seq_cst);
		adapter_types[cq->model]->ops.write_cqe(space, cq, completion);
		commit(space, cq);
		if (solicited)
			cq->solicited_until = cq->producer;
		event = cq->arming == ARMED_ANY || (cq->arming == ARMED_SOLICITED && solicited);
		if (event)
			disarm(cq);
	}
	if (cursor)
		*cursor = value;
	fabric_unlock(&cq->lock);
	if (unlikely(event))
		cq_raise_event(space, cq);
}
