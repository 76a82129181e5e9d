// SPDX-License-Identifier: MIT
/* Starts and stops the transport in a process, and carries it across fork(). */
#include <errno.h>
#include <rdma/ib_user_verbs.h>

#include "simulator/memory/sharing.h"
#include "simulator/observe/check/check.h"
#include "simulator/transport/internal.h"
#include "simulator/transport/trace.h"

const struct adapter_type *adapter_types[MAX_MODELS];

static const struct transport_hooks *kernel_hooks;

void event_send(const struct space *space, struct event_sink *sink, const void *event, size_t size)
{
	const int error =
		sink->pipe.inode ? process_write_pipe(space->id, &sink->pipe, event, size) : -EBADF;

	sink->sent += !error;
	if (error == -ENOSPC)
		diag_report(RULE_LIMIT,
			    "process %d has a pipe full of unread events, and loses the next; read "
			    "them as they come",
			    space->process->pid);
}

void async_raise(const struct space *space, struct event_sink *sink, enum ibv_event_type type)
{
	const struct ib_uverbs_async_event_desc event = { .element = sink->handle,
							  .event_type = type };

	if (tracing)
		trace_async_event(space, type);
	event_send(space, sink, &event, sizeof(event));
}

void holdings_release(struct holdings *memory)
{
	ring_release(&memory->buffer);
	for (unsigned int i = 0; i < 2; i++) {
		ring_release(&memory->records[i]);
		ring_release(&memory->tables[i]);
	}
}

void transport_share_hot_region(void)
{
	kernel_hooks->share_hot_region();
}

static void woken(void)
{
	transport_print_notes();
	faults_attend();
	errors_attend();
	iwarp_tell_cm();
	kernel_hooks->woken();
}

int transport_start(unsigned int host, const struct transport_hooks *hooks)
{
	static const struct space_hooks space_hooks = { .woken = woken, .recover = cqs_recover };
	int error;

	kernel_hooks = hooks;
	error = space_start(host, &space_hooks);
	if (!error)
		capture_announce();
	return error;
}

static void forget_objects(void)
{
	qp_numbers_finish();
	cqs_finish();
	srqs_finish();
	errors_finish();
	faults_finish();
	check_sends_finish();
	iwarp_finish();
	roce_finish();
	regions_finish();
}

void transport_finish(void)
{
	transport_print_notes();
	space_finish();
	forget_objects();
	rings_finish();
}

void transport_before_fork(void)
{
	service_pause();
	space_halt();
	service_before_fork();
	sharing_before_fork();
}

void transport_after_fork(bool child)
{
	if (child) {
		rings_after_fork();
		space_after_fork();
		forget_objects();
	} else {
		sharing_after_fork(false);
		service_forked_parent();
		space_resume();
		service_resume();
	}
}
