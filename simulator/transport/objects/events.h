// SPDX-License-Identifier: MIT
/*
 * Completion events and asynchronous events. The program reads them from pipes, to which only its
 * own process writes: a peer leaves an event with the object, and wakes the service thread.
 */
#pragma once

#include "simulator/transport/objects/state.h"

/* Zeroed before first use. */
struct event_pipe {
	struct descriptor descriptor; /* ours, for both ends; it never blocks */
	uint32_t id;		      /* what a sink knows it by; 0 while it is closed */
	bool has_types;		      /* its events are asynchronous ones */
};

/* Returns the program's descriptor. Failures have been reported. */
int event_pipe_open(struct event_pipe *pipe, bool has_types);
void event_pipe_close(struct event_pipe *pipe);

/* Any process, with any lock held. */
void async_raise(const struct space *space, struct event_sink *sink, enum ibv_event_type type);
/* With the CQ's lock held. cq_announce() is to follow. */
void cq_count_event(const struct space *space, struct cq_state *cq);
/* A completion event beside those that events_raised counts. */
void cq_raise_event(const struct space *space, struct cq_state *cq);

void cq_announce_slowly(const struct space *space, struct cq_state *cq);

/*
 * Sees to it that the events which events_raised counts get written. Doing so twice is harmless, so
 * the next to come makes up for a process that was stopped or killed before it got here.
 */
static inline void cq_announce(const struct space *space, struct cq_state *cq)
{
	if (unlikely(cq->events_raised != cq->events_written) && cq->channel.pipe)
		cq_announce_slowly(space, cq);
}

/* For the owner: writes the events that peers have left, of one object or of all. */
void event_sink_flush(struct event_sink *sink);
void events_deliver(void);

/* No more events go there. Withdraws those not yet read, and returns how many the program has. */
uint32_t event_sink_close(struct event_sink *sink);
uint32_t cq_close_channel(struct cq_state *cq);

void events_after_fork(void);
