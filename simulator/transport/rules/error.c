// SPDX-License-Identifier: MIT
/* The error states: flushing, and how a peer that fails a QP gets its owner to finish the job. */
#include "simulator/transport/rules/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "simulator/runtime/threads/thread.h"
#include "simulator/transport/rules/requester.h"
#include "simulator/transport/rules/responder.h"

/* No doorbell announces a receive, so those posted to a QP in error are found by looking. */
#define FIRST_LOOK (50 * MICROSECOND)
#define LAST_LOOK (50 * MILLISECOND)

static void look_for_receives(struct timer *timer);
static void run_deferred_again(struct timer *timer);

/* Guards the list. It is taken after a QP's locks, which under it are only tried. */
static pthread_mutex_t error_list_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, qp) error_list;
static uint64_t look_interval;
static struct timer look_timer = { .expired = look_for_receives };
static struct timer deferral_timer = { .expired = run_deferred_again };

void target_leave_note(const struct target *target, enum diag_rule rule, const char *format, ...)
{
	struct object_tables *tables = tables_of(target->space);
	struct note *note = &tables->notes[tables->note_count++ % NOTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(note->text, sizeof(note->text), format, arguments);
	va_end(arguments);
	note->rule = rule + 1; /* publishes the text */
	if (target->space == own_space)
		transport_print_notes();
	else
		process_wake(target->space->id);
}

void transport_print_notes(void)
{
	struct object_tables *tables = tables_of(own_space);
	const uint32_t count = tables->note_count;

	for (uint32_t age = MIN(count, NOTES); age > 0; age--) {
		struct note *note = &tables->notes[(count - age) % NOTES];
		const unsigned int rule = note->rule ? atomic_exchange(&note->rule, 0) : 0;

		if (rule && rule <= RULE_COUNT)
			diag_report(rule - 1, "%.*s", (int)sizeof(note->text), note->text);
	}
}

static void mark_deferred(const struct space *space, uint32_t index)
{
	struct object_tables *tables = tables_of(space);

	tables->deferred_qps[index / 64] |= UINT64_C(1) << index % 64;
	tables->has_deferred_qps = true;
}

static void defer(uint32_t index)
{
	mark_deferred(own_space, index);
	timer_start(&deferral_timer, LOCK_RETRY);
}

void qp_run_later(const struct qp *qp)
{
	defer(qp->state->index);
}

void qp_run_or_defer(struct qp *qp)
{
	if (!qp->send_cq || cq_is_ready(own_space, qp->send_cq->state))
		qp_run(qp);
	else
		qp_run_later(qp);
}

void qp_enter_error(const struct target *target, enum ibv_event_type event)
{
	target->qp->state = IBV_QPS_ERR;
	if (event != NO_EVENT)
		async_raise(target->space, &target->qp->async, event);
}

void target_fail(const struct target *target, enum ibv_event_type event)
{
	qp_enter_error(target, event);
	if (!protocol_of(target->qp)->provider_flushes)
		receives_flush(target);
	mark_deferred(target->space, target->qp->index);
	process_wake(target->space->id);
}

static void look_for_receives(struct timer *timer)
{
	struct qp *qp;

	lock_masked(&error_list_mutex);
	look_interval = MIN(look_interval + look_interval / 2, LAST_LOOK);
	LIST_FOREACH(qp, &error_list, error_link) {
		const struct target target = own_target(qp);
		uint32_t taken;

		if (!receive_try_lock(own_space, qp->entry))
			continue;
		taken = qp->state->queue.cursor.taken;
		receives_flush(&target);
		if (qp->state->queue.cursor.taken != taken)
			look_interval = FIRST_LOOK;
		receive_unlock(qp->entry);
	}
	if (!LIST_EMPTY(&error_list))
		timer_start(timer, look_interval);
	unlock_masked(&error_list_mutex);
}

static void watch_for_receives(struct qp *qp)
{
	lock_masked(&error_list_mutex);
	if (!qp->in_error_list)
		LIST_INSERT_HEAD(&error_list, qp, error_link);
	qp->in_error_list = true;
	if (look_interval != FIRST_LOOK || !LIST_NEXT(LIST_FIRST(&error_list), error_link))
		timer_start(&look_timer, FIRST_LOOK);
	look_interval = FIRST_LOOK;
	unlock_masked(&error_list_mutex);
}

void qp_forget_error(struct qp *qp)
{
	if (!qp->in_error_list)
		return;
	lock_masked(&error_list_mutex);
	LIST_REMOVE(qp, error_link);
	qp->in_error_list = false;
	unlock_masked(&error_list_mutex);
}

static void flush_sends(struct qp *qp)
{
	struct qp_state *state = qp->state;
	struct send_request request;

	/* Bounded, since a ring that has been overwritten could look valid for ever. */
	for (uint32_t i = 0; i < qp->sq.slots && qp->was_initialised &&
			     qp->type->ops.read_send(qp, state->sends_done, &request);
	     i++) {
		if (!qp->flush_reported)
			diag_report(RULE_FLUSHED,
				    "a %s on %s QP %#x was flushed, as the QP is in %s; reset and "
				    "connect it "
				    "to use it again",
				    operation_name(&request.header), qp->context->adapter->name,
				    state->number, qp_state_name(state->state));
		qp->flush_reported = true;
		if (request.joined && qp->last_send_failed)
			state->sends_done++;
		else
			send_complete(qp, &request, IBV_WC_WR_FLUSH_ERR, 0);
	}
}

void qp_flush(struct qp *qp)
{
	if (link_settle(qp))
		protocol_of(qp->state)->flush(qp);
	else
		qp_run_later(qp);
}

void qp_flush_with_cqes(struct qp *qp)
{
	const struct target target = own_target(qp);
	bool is_flushed = false;

	flush_sends(qp);
	if (qp->state->state != IBV_QPS_ERR)
		return;
	if (receive_try_lock(own_space, qp->entry)) {
		is_flushed = receives_flush(&target);
		receive_unlock(qp->entry);
	}
	if (!is_flushed)
		qp_run_later(qp);
	if (qp->state->queue.slots)
		watch_for_receives(qp);
}

static bool has_overrun(const struct cq *cq)
{
	return cq && cq->state->overrun;
}

static void run_deferred(uint32_t index)
{
	struct qp_entry *entry = own_qp_entry(index);
	struct qp *qp;

	if (!send_try_lock(entry)) {
		defer(index);
		return;
	}
	qp = own_qps[index];
	if (qp && qp->state->state != IBV_QPS_RESET && qp->state->state != IBV_QPS_ERR &&
	    (has_overrun(qp->send_cq) || has_overrun(qp->receive_cq)))
		qp_fail(qp, IBV_EVENT_QP_FATAL);
	if (qp && qp->flush_is_due)
		qp_flush(qp);
	else if (qp && state_takes_sends(qp->state->state))
		qp_run_or_defer(qp);
	send_unlock(entry);
}

void qps_run_deferred(void)
{
	struct object_tables *tables = tables_of(own_space);
	const bool all = atomic_exchange(&tables->has_overrun, false);

	if (!atomic_exchange(&tables->has_deferred_qps, false) && !all)
		return;
	for (uint32_t first = 0; first < tables->qp_count; first += 64) {
		uint64_t bits = atomic_exchange(&tables->deferred_qps[first / 64], 0);

		for (bits = all ? UINT64_MAX >> (64 - MIN(tables->qp_count - first, 64)) : bits;
		     bits; bits &= bits - 1)
			run_deferred(first + __builtin_ctzll(bits));
	}
}

static void run_deferred_again(struct timer *timer)
{
	(void)timer;
	qps_run_deferred();
}

void errors_finish(void)
{
	pthread_mutex_init(&error_list_mutex, NULL);
	LIST_INIT(&error_list);
}
