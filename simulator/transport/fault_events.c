// SPDX-License-Identifier: MIT
/* Tells this process's contexts what has happened to their ports and adapters. */
#include "simulator/transport/faults.h"
#include "simulator/transport/rules/error.h"

static void expired(struct timer *timer);

_Atomic unsigned int adapters_lost;

/*
 * Guards all that follows, and what the contexts have seen. It is taken before QPs' locks.
 * Changing the list takes the kernel's mutex too.
 */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, device_context) contexts;
static uint32_t changes_seen;
static void (*listener)(void);
static struct timer next_change = { .expired = expired };

static struct port_view view_of(const struct fabric_port *port)
{
	const struct link_state link = port->link_state;

	return (struct port_view){ link.downs, port->lid, link.up };
}

static void publish_adapters(void)
{
	const struct device_context *context;
	unsigned int adapters = 0;

	LIST_FOREACH(context, &contexts, seen.link)
		adapters |= !context_has_failed(context) << context->adapter->index;
	fault_subject_publish(adapters);
}

void faults_watch_context(struct device_context *context)
{
	struct context_view *seen = &context->seen;

	pthread_mutex_lock(&mutex);
	/* A forked child goes on from what its parent had seen. */
	if (!seen->is_set) {
		seen->resets = context->adapter->resets;
		for (unsigned int i = 0; i < context->adapter->spec.ports; i++)
			seen->ports[i] = view_of(&context->adapter->ports[i]);
	}
	seen->is_set = seen->is_listed = true;
	LIST_INSERT_HEAD(&contexts, context, seen.link);
	publish_adapters();
	changes_seen = fabric->port_changes - 1;
	pthread_mutex_unlock(&mutex);
	/* device-fatal may have been waiting for this. */
	faults_settle();
	faults_attend();
}

void faults_forget_context(struct device_context *context)
{
	pthread_mutex_lock(&mutex);
	if (context->seen.is_listed) {
		LIST_REMOVE(context, seen.link);
		publish_adapters();
	}
	pthread_mutex_unlock(&mutex);
}

struct device_context *faults_next_context(const struct device_context *context)
{
	return context ? LIST_NEXT(context, seen.link) : LIST_FIRST(&contexts);
}

static void raise_event(const struct device_context *context, enum ibv_event_type type,
			unsigned int port)
{
	async_raise(own_space,
		    &(struct event_sink){ .pipe = context->async_pipe.id, .handle = port }, type);
}

static void tell_of_port(struct device_context *context, const struct fabric_port *port)
{
	struct port_view *seen = &context->seen.ports[port->number - 1];
	const struct port_view now = view_of(port);

	/* A link may have flapped several times since this thread last ran. */
	for (; seen->downs < now.downs; seen->downs++) {
		if (!seen->up)
			raise_event(context, IBV_EVENT_PORT_ACTIVE, port->number);
		raise_event(context, IBV_EVENT_PORT_ERR, port->number);
		seen->up = false;
	}
	if (now.up && !seen->up)
		raise_event(context, IBV_EVENT_PORT_ACTIVE, port->number);
	if (now.lid != seen->lid)
		raise_event(context, IBV_EVENT_LID_CHANGE, port->number);
	*seen = now;
}

/* Linux's drivers complete in software what a dead adapter still owes. */
static void fail_context(struct device_context *context)
{
	context->seen.has_heard_of_failure = true;
	diag_report(
		RULE_FAULT,
		"%s has failed, as device-fatal asks; destroy its objects, close it and open it "
		"again",
		context->adapter->name);
	for (uint32_t index = 0; index < tables_of(own_space)->qp_count; index++) {
		struct qp *qp;

		send_lock(own_qp_entry(index));
		qp = own_qps[index];
		if (qp && qp->context == context && qp->state->state != IBV_QPS_RESET) {
			qp_fail(qp, NO_EVENT);
			qp->flush_reported = true;
			qp_flush(qp);
		}
		send_unlock(own_qp_entry(index));
	}
	raise_event(context, IBV_EVENT_DEVICE_FATAL, 0);
	adapters_lost |= 1U << context->adapter->index;
	process_wake(process_self);
}

static void tell_contexts(void)
{
	struct device_context *context;
	uint64_t due, now;

	changes_seen = fabric->port_changes;
	due = faults_next_due();
	LIST_FOREACH(context, &contexts, seen.link) {
		for (unsigned int i = 0;
		     i < context->adapter->spec.ports && !context_has_failed(context); i++)
			tell_of_port(context, &context->adapter->ports[i]);
	}
	LIST_FOREACH(context, &contexts, seen.link) {
		if (context_has_failed(context) && !context->seen.has_heard_of_failure)
			fail_context(context);
	}
	publish_adapters();
	if (listener)
		listener();
	now = clock_now();
	if (due)
		timer_start(&next_change, due > now ? due - now : 0);
}

void faults_listen(void (*function)(void))
{
	pthread_mutex_lock(&mutex);
	listener = function;
	listener();
	pthread_mutex_unlock(&mutex);
}

void faults_attend(void)
{
	if (likely(!faults_exist()))
		return;
	faults_catch_up();
	pthread_mutex_lock(&mutex);
	if (changes_seen != fabric->port_changes)
		tell_contexts();
	pthread_mutex_unlock(&mutex);
}

static void expired(struct timer *timer)
{
	(void)timer;
	faults_attend();
}

void faults_finish(void)
{
	struct device_context *context;

	pthread_mutex_init(&mutex, NULL);
	LIST_FOREACH(context, &contexts, seen.link)
		context->seen.is_listed = false;
	LIST_INIT(&contexts);
	adapters_lost = 0;
}
