// SPDX-License-Identifier: MIT
/* Watches, from the service thread, the program's waits for events and for acknowledgements. */
#include "simulator/kernel/uverbs/waits.h"

#include <fcntl.h>
#include <stdio.h>

#include "simulator/kernel/mutex.h"
#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/memory/user.h"
#include "simulator/observe/check/check.h"
#include "simulator/observe/report/stack.h"

/* A wait is reported when two looks in a row find it hopeless, and nothing changed between. */
#define LOOK_INTERVAL (50 * MILLISECOND)

enum {
	MAX_WAITS = 64,
	MOST_IDENTITY_BYTES = 256,
};

/* Not on the waiter's stack, which it may leave by longjmp(). */
struct wait {
	struct timer timer;
	enum {
		WAIT_NONE,
		WAIT_EVENT,
		WAIT_ACKNOWLEDGEMENT
	} kind;
	struct stack *stack;
	uint32_t channel; /* its pipe's id */
	bool alone;
	pthread_t thread;
	bool was_hopeless;
	bool was_reported; /* but not as an error */
	uint32_t polled;   /* from the channel's CQs, at the last look */
	struct unacknowledged destroy;
	uint8_t identity[MOST_IDENTITY_BYTES]; /* as it was at the call */
};

/* Guards the waits. It is taken after the kernel's mutex, and before QPs' locks. */
static pthread_mutex_t waits_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct wait waits[MAX_WAITS];

static _Thread_local bool fetches_completion_events;

struct channel_survey {
	bool any_armed;
	uint32_t polled;
	/* The CQ most likely to be at fault, or 0. */
	uint32_t number, pending, events;
	bool armed;
	pthread_t armed_by; /* last, or 0 if it has never been armed */
};

static struct channel_survey survey(uint32_t channel)
{
	const struct object_tables *tables = tables_of(own_space);
	struct channel_survey found = { 0 };

	for (uint32_t number = 1; number < tables->cq_count; number++) {
		struct cq *locked = cq_try_lock_of_channel(number, channel);
		const struct cq_state *cq = locked ? locked->state : NULL;
		uint32_t pending;

		if (!cq)
			continue;
		pending = adapter_types[cq->model]->ops.cqes_pending(own_space, cq);
		found.polled += cq->producer - pending;
		found.any_armed |= cq->arming != ARMED_NOT;
		if (cq->arming != ARMED_SOLICITED && (!found.number || pending > found.pending)) {
			found.number = number;
			found.pending = pending;
			found.events = cq->events_raised;
			found.armed_by = locked->armed_by;
			found.armed = cq->arming == ARMED_ANY;
		}
		cq_unlock(locked);
	}
	return found;
}

static struct diag_origin origin_of(const struct wait *wait)
{
	return (struct diag_origin){ "waiting at", wait->stack };
}

/*
 * Until a thread has slept through a completion that was its own affair, another may just be slow
 * to arm or to poll.
 */
static bool is_waiters_fault(const struct wait *wait, const struct channel_survey *found)
{
	if (!found->pending)
		return false;
	if (!found->armed_by)
		return wait->alone;
	return pthread_equal(found->armed_by, wait->thread) && (wait->alone || found->armed);
}

static void report_wait(const struct wait *wait, const struct channel_survey *found)
{
	__typeof__(diag_report_from) *const report =
		is_waiters_fault(wait, found) ? diag_risk_from : diag_report_from;

	if (found->armed)
		report(origin_of(wait), RULE_MISSED_EVENT,
		       "a thread waits for an event of CQ %#x, whose %u unpolled completions came "
		       "before it was armed and raise none; poll once more after "
		       "ibv_req_notify_cq()",
		       found->number, found->pending);
	else
		report(origin_of(wait), RULE_MISSED_EVENT,
		       "a thread waits for an event of CQ %#x, which is not armed (events so far: "
		       "%u, "
		       "unpolled completions: %u); call ibv_req_notify_cq() at the start and after "
		       "each event, and then poll before waiting",
		       found->number, found->events, found->pending);
}

/* Returns true to look again. */
static bool look_at_channel(struct wait *wait)
{
	const struct channel_survey found = survey(wait->channel);
	/* An event loop may well keep a channel in its set while it expects nothing there. */
	const bool hopeless = found.number && (found.pending || (wait->alone && !found.any_armed));

	if (!hopeless || !wait->was_hopeless || found.polled != wait->polled) {
		wait->was_hopeless = hopeless;
		wait->polled = found.polled;
		return true;
	}
	if (!wait->was_reported || is_waiters_fault(wait, &found))
		report_wait(wait, &found);
	wait->was_reported = true;
	/* The warning may yet become an error. */
	return diag_is_strict() && wait->alone && !found.pending;
}

/* How many events the program has yet to acknowledge. */
static uint32_t count_missing(const struct wait *wait)
{
	const struct unacknowledged *destroy = &wait->destroy;
	uint8_t identity[MOST_IDENTITY_BYTES];
	uint32_t acknowledged;

	if (copy_from_user(identity, destroy->identity, destroy->identity_length) ||
	    memcmp(identity, wait->identity, destroy->identity_length) != 0 ||
	    copy_from_user(&acknowledged, destroy->counter, sizeof(acknowledged)) ||
	    acknowledged > destroy->delivered)
		return 0;
	return destroy->delivered - acknowledged;
}

static bool look_at_destroy(struct wait *wait)
{
	const struct unacknowledged *destroy = &wait->destroy;
	const uint32_t missing = count_missing(wait);
	__typeof__(diag_report_from) *const report =
		destroy->fetched_by_another ? diag_report_from : diag_risk_from;

	if (missing && !wait->was_hopeless) {
		wait->was_hopeless = true;
		return true;
	}
	if (missing)
		report(origin_of(wait), RULE_MISSED_EVENT,
		       "%s is blocked, as the program has not acknowledged %u of the %u %s "
		       "events that it fetched%s%s; call %s() first",
		       destroy->subject, missing, destroy->delivered, destroy->kind,
		       destroy->latest ? ", the last of them " : "", destroy->latest ?: "",
		       destroy->cure);
	wait->kind = WAIT_NONE;
	return false;
}

static void look(struct timer *timer)
{
	struct wait *wait = container_of(timer, struct wait, timer);

	pthread_mutex_lock(&waits_mutex);
	if (wait->kind &&
	    (wait->kind == WAIT_EVENT ? look_at_channel(wait) : look_at_destroy(wait)))
		timer_start(timer, LOOK_INTERVAL);
	pthread_mutex_unlock(&waits_mutex);
}

/* With a running device. Returns NULL if too many are being watched. */
static struct wait *watch(const struct wait *wanted)
{
	struct wait *wait = NULL;

	pthread_mutex_lock(&waits_mutex);
	for (unsigned int i = 0; i < MAX_WAITS && !wait; i++)
		wait = waits[i].kind ? NULL : &waits[i];
	if (wait) {
		/* All but the timer, which the service thread reads without this mutex. */
		memcpy(&wait->kind, &wanted->kind, sizeof(*wait) - offsetof(struct wait, kind));
		if (!wait->timer.expired)
			wait->timer.expired = look;
		timer_start(&wait->timer, LOOK_INTERVAL);
	}
	pthread_mutex_unlock(&waits_mutex);
	return wait;
}

/* The adapter has raised an event for completions that were there when it was armed. */
static void find_late_arming(uint32_t channel, int fd, bool is_read)
{
	for (uint32_t number = 1; cqs_armed_late && number < tables_of(own_space)->cq_count;
	     number++) {
		struct cq *cq = cq_try_lock_of_channel(number, channel);
		uint32_t pending = 0;

		if (!cq)
			continue;
		if (cq->armed_late_at && cq->armed_late_at == cq->state->producer)
			pending = cq->context->type->ops.cqes_pending(own_space, cq->state);
		cqs_armed_late -= !!cq->armed_late_at;
		cq->armed_late_at = 0;
		cq_unlock(cq);
		if (pending && !(is_read && (fcntl(fd, F_GETFL) & O_NONBLOCK)))
			diag_risk(RULE_MISSED_EVENT,
				  "a thread waits for an event of CQ %#x, whose %u unpolled "
				  "completions came before it was armed; this adapter raises one, "
				  "but "
				  "none is owed, so poll once more after ibv_req_notify_cq()",
				  number, pending);
	}
}

struct wait *wait_begin(int fd, bool alone, enum sleep_kind kind)
{
	struct comp_channel *channel = comp_channel_find(fd);
	const int saved_errno = errno;
	struct wait *wait = NULL;

	if (!channel)
		return NULL;
	fetches_completion_events |= kind == SLEEP_IN_READ;
	check_release_sends();
	kernel_lock();
	if (own_space && kind != SLEEP_NONE)
		find_late_arming(channel->pipe.id, fd, kind == SLEEP_IN_READ);
	if (own_space && kind != SLEEP_NONE && !diag_ignores(RULE_MISSED_EVENT))
		wait = watch(&(struct wait){ .kind = WAIT_EVENT,
					     .stack = stack_sample(clock_now()),
					     .channel = channel->pipe.id,
					     .alone = alone,
					     .thread = pthread_self() });
	kernel_unlock();
	file_put(&channel->file);
	errno = saved_errno;
	return wait;
}

void wait_end(struct wait *wait)
{
	if (!wait)
		return;
	kernel_lock();
	pthread_mutex_lock(&waits_mutex);
	wait->kind = WAIT_NONE;
	timer_stop(&wait->timer);
	pthread_mutex_unlock(&waits_mutex);
	kernel_unlock();
}

void wait_for_counter(const struct unacknowledged *destroy)
{
	struct wait wait = { .kind = WAIT_ACKNOWLEDGEMENT, .destroy = *destroy };

	if (destroy->identity_length > sizeof(wait.identity) ||
	    copy_from_user(wait.identity, destroy->identity, destroy->identity_length) ||
	    !count_missing(&wait))
		return;
	wait.stack = stack_capture();
	watch(&wait);
}

void wait_for_acknowledgements(const struct call *call, const struct object *object,
			       uint64_t user_handle)
{
	static const uint32_t counters[OBJECT_KINDS][2] = {
		[OBJECT_QP] = { offsetof(struct ibv_qp, events_completed) },
		[OBJECT_SRQ] = { offsetof(struct ibv_srq, events_completed) },
		[OBJECT_CQ] = { offsetof(struct ibv_cq, async_events_completed),
				offsetof(struct ibv_cq, comp_events_completed) },
	};

	for (unsigned int i = 0; i < 2; i++) {
		struct unacknowledged destroy = {
			.identity = user_handle, /* its context */
			.identity_length = sizeof(struct ibv_context *),
			.counter = user_handle + counters[object->kind][i],
			.delivered = object->events[i],
			.fetched_by_another = i && !fetches_completion_events,
			.kind = i ? "completion" : "asynchronous",
			.cure = i ? "ibv_ack_cq_events" : "ibv_ack_async_event",
		};

		if (!destroy.delivered)
			continue;
		snprintf(destroy.subject, sizeof(destroy.subject), "%s() on %s", call->name,
			 call_device(call));
		wait_for_counter(&destroy);
	}
}

void waits_after_fork(void)
{
	if (diag_options.check)
		memset(waits, 0, sizeof(waits));
}
