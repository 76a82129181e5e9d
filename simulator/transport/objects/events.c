// SPDX-License-Identifier: MIT
/* Carries events from whichever process raises them to their owner's pipes. */
#include "simulator/transport/objects/events.h"

#include <fcntl.h>
#include <limits.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "simulator/runtime/procfs.h"
#include "simulator/runtime/system.h"
#include "simulator/runtime/threads/thread.h"
#include "simulator/transport/trace.h"

/* Guards the table, and keeps the events of a pipe in order. No other lock is taken under it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct event_pipe **pipes; /* by id - 1 */
static uint32_t pipe_room, open_pipes;

static int list_pipe(struct event_pipe *pipe)
{
	uint32_t place = 0;

	while (place < pipe_room && pipes[place])
		place++;
	if (place == pipe_room) {
		struct event_pipe **grown =
			reallocarray(pipes, 2 * place + 8, sizeof(struct event_pipe *));

		if (!grown)
			return -ENOMEM;
		pipes = grown;
		while (pipe_room < 2 * place + 8)
			pipes[pipe_room++] = NULL;
	}
	pipes[place] = pipe;
	pipe->id = place + 1;
	open_pipes++;
	return 0;
}

int event_pipe_open(struct event_pipe *pipe, bool has_types)
{
	int ends[2] = { -1, -1 };
	int error = pipe2(ends, O_CLOEXEC) ? -errno : 0;

	if (!error) {
		/*
		 * Opened anew with both rights, so that O_NONBLOCK on the program's end is the
		 * program's affair, and its closing that end raises no SIGPIPE.
		 */
		sys_close(ends[1]);
		error = descriptor_adopt(&pipe->descriptor,
					 procfs_reopen(ends[0], O_RDWR | O_NONBLOCK));
	}
	if (!error) {
		pipe->has_types = has_types;
		lock_masked(&mutex);
		error = list_pipe(pipe);
		unlock_masked(&mutex);
	}
	if (!error)
		return ends[0];
	descriptor_close(&pipe->descriptor);
	if (ends[0] >= 0)
		sys_close(ends[0]);
	return diag_refuse(-error, RULE_SETUP, "cannot make a pipe for events: %s; see `ulimit -n`",
			   strerror(-error));
}

void event_pipe_close(struct event_pipe *pipe)
{
	if (!pipe->id)
		return;
	lock_masked(&mutex);
	pipes[pipe->id - 1] = NULL;
	pipe->id = 0;
	if (!--open_pipes) {
		free(pipes);
		pipes = NULL;
		pipe_room = 0;
	}
	unlock_masked(&mutex);
	descriptor_close(&pipe->descriptor);
}

static struct event_pipe *pipe_of(const struct event_sink *sink)
{
	return sink->pipe - 1 < pipe_room ? pipes[sink->pipe - 1] : NULL;
}

static size_t event_size(const struct event_pipe *pipe)
{
	return pipe->has_types ? sizeof(struct ib_uverbs_async_event_desc)
			       : sizeof(struct ib_uverbs_comp_event_desc);
}

/* These run under the locks of queues, so they make system calls that cannot be cancelled. */
static bool write_or_grow(int fd, const void *bytes, size_t length)
{
	while (syscall(SYS_write, fd, bytes, length) < 0) {
		if (errno != EAGAIN || syscall(SYS_fcntl, fd, F_SETPIPE_SZ,
					       2 * syscall(SYS_fcntl, fd, F_GETPIPE_SZ)) < 0)
			return false;
	}
	return true;
}

/* With the mutex held. A completion event is the start of an asynchronous one. */
static void write_event(struct event_sink *sink, enum ibv_event_type type)
{
	const struct ib_uverbs_async_event_desc event = { .element = sink->handle,
							  .event_type = type };
	struct event_pipe *pipe = pipe_of(sink);
	const int fd = pipe ? descriptor_get(&pipe->descriptor) : -1;
	bool is_written;

	if (fd < 0)
		return;
	is_written = write_or_grow(fd, &event, event_size(pipe));
	descriptor_put(&pipe->descriptor);
	sink->sent += is_written;
	if (!is_written)
		diag_report(RULE_LIMIT,
			    "process %d has a pipe full of unread events, and loses the next; read "
			    "them as they come",
			    getpid());
}

static void write_pending(struct event_sink *sink)
{
	const uint64_t pending = sink->pending ? atomic_exchange(&sink->pending, 0) : 0;

	for (int shift = 64 - CHAR_BIT; pending && shift >= 0; shift -= CHAR_BIT) {
		const uint8_t code = pending >> shift;

		if (code)
			write_event(sink, code - 1);
	}
}

static void take_turn(const struct space *space, struct event_sink *sink)
{
	sink->turn = (tables_of(space)->turns += 2) + 1;
}

static void tell_owner(const struct space *space, struct event_sink *sink)
{
	struct object_tables *tables = tables_of(space);
	const uint32_t word = sink->number % EVENT_SINKS / 64;

	if (!sink->turn)
		take_turn(space, sink);
	/* The owner clears these in the other order, so it misses none. */
	tables->raised[word] |= UINT64_C(1) << sink->number % 64;
	tables->raised_words[word / 64] |= UINT64_C(1) << word % 64;
	process_wake(space->id);
}

/* A sink has room for eight, and no object raises as many before its owner has to act on it. */
static void leave_for_owner(const struct space *space, struct event_sink *sink,
			    enum ibv_event_type type)
{
	uint64_t pending = sink->pending;

	while (!atomic_compare_exchange_weak(&sink->pending, &pending,
					     pending << CHAR_BIT | (type + 1U)))
		continue;
	tell_owner(space, sink);
}

static void write_peers_events(void);

/* What peers have raised comes first, whichever thread gets to write it. */
static void lock_in_order(void)
{
	lock_masked(&mutex);
	write_peers_events();
}

static void raise_event(const struct space *space, struct event_sink *sink,
			enum ibv_event_type type)
{
	const int saved_errno = errno;

	if (!sink->pipe)
		return;
	if (space == own_space) {
		lock_in_order();
		write_pending(sink);
		write_event(sink, type);
		unlock_masked(&mutex);
	} else {
		leave_for_owner(space, sink, type);
	}
	errno = saved_errno;
}

void async_raise(const struct space *space, struct event_sink *sink, enum ibv_event_type type)
{
	if (tracing)
		trace_async_event(space, type);
	raise_event(space, sink, type);
}

void cq_raise_event(const struct space *space, struct cq_state *cq)
{
	raise_event(space, &cq->channel, 0);
}

void cq_count_event(const struct space *space, struct cq_state *cq)
{
	/* Whoever sees the new count sees the new turn, and not that of the event before. */
	take_turn(space, &cq->channel);
	cq->events_raised++;
}

static void write_completion_events(struct cq_state *cq, uint32_t until)
{
	while ((int32_t)(until - cq->events_written) > 0) {
		cq->events_written++;
		write_event(&cq->channel, 0);
	}
}

void cq_announce_slowly(const struct space *space, struct cq_state *cq)
{
	const int saved_errno = errno;

	if (space != own_space) {
		tell_owner(space, &cq->channel);
		return;
	}
	lock_in_order();
	write_completion_events(cq, cq->events_raised);
	unlock_masked(&mutex);
	errno = saved_errno;
}

void event_sink_flush(struct event_sink *sink)
{
	const int saved_errno = errno;

	if (likely(!sink->pending))
		return;
	lock_in_order();
	write_pending(sink);
	unlock_masked(&mutex);
	errno = saved_errno;
}

static struct event_sink *sink_at(uint32_t number)
{
	if (number < FIRST_CQ_SINK)
		return &qp_entry_at(own_space, number - FIRST_QP_SINK)->state.async;
	if (number < FIRST_CHANNEL_SINK)
		return &cq_state_at(own_space, number - FIRST_CQ_SINK)->async;
	if (number < FIRST_SRQ_SINK)
		return &cq_state_at(own_space, number - FIRST_CHANNEL_SINK)->channel;
	return &srq_state_at(own_space, number - FIRST_SRQ_SINK)->async;
}

static struct cq_state *cq_of_channel_sink(uint32_t number)
{
	return number >= FIRST_CHANNEL_SINK && number < FIRST_SRQ_SINK
		       ? cq_state_at(own_space, number - FIRST_CHANNEL_SINK)
		       : NULL;
}

static uint64_t take_bits(_Atomic uint64_t *word)
{
	return *word ? atomic_exchange(word, 0) : 0;
}

/* Sinks with events, in the order in which they were raised. */
struct batch {
	unsigned int count;
	struct raised_sink {
		uint32_t number, turn;
		/* The program may cause more while the batch is written, and those come after it.
		 */
		uint32_t completion_events;
	} sinks[256];
};

static void batch_deliver(struct batch *batch)
{
	for (unsigned int i = 0; i < batch->count; i++) {
		const struct raised_sink *raised = &batch->sinks[i];
		struct cq_state *cq = cq_of_channel_sink(raised->number);

		write_pending(sink_at(raised->number));
		if (cq)
			write_completion_events(cq, raised->completion_events);
	}
	batch->count = 0;
}

static void batch_add(struct batch *batch, uint32_t number)
{
	const struct cq_state *cq = cq_of_channel_sink(number);
	struct raised_sink sink = { .number = number,
				    .completion_events = cq ? cq->events_raised : 0 };
	unsigned int place;

	sink.turn = atomic_exchange(&sink_at(number)->turn, 0);
	if (batch->count == ARRAY_SIZE(batch->sinks))
		batch_deliver(batch);
	for (place = batch->count++;
	     place && (int32_t)(batch->sinks[place - 1].turn - sink.turn) > 0; place--)
		batch->sinks[place] = batch->sinks[place - 1];
	batch->sinks[place] = sink;
}

static void batch_collect(struct batch *batch)
{
	struct object_tables *tables = tables_of(own_space);

	for (uint32_t i = 0; i < ARRAY_SIZE(tables->raised_words); i++) {
		for (uint64_t words = take_bits(&tables->raised_words[i]); words;
		     words &= words - 1) {
			const uint32_t word = i * 64 + __builtin_ctzll(words);

			for (uint64_t bits = take_bits(&tables->raised[word]); bits;
			     bits &= bits - 1)
				batch_add(batch, word * 64 + __builtin_ctzll(bits));
		}
	}
}

static void write_peers_events(void)
{
	struct batch batch;
	unsigned int known;

	batch.count = 0;
	/* An earlier event than those found may have been raised just behind the search. */
	do {
		known = batch.count;
		batch_collect(&batch);
	} while (batch.count > known);
	batch_deliver(&batch);
}

void events_deliver(void)
{
	lock_in_order();
	unlock_masked(&mutex);
}

/* Every event goes round once, which keeps their order. Each starts with its handle. */
static uint32_t withdraw(int fd, size_t size, uint64_t handle)
{
	uint32_t withdrawn = 0;
	int unread = 0;

	syscall(SYS_ioctl, fd, FIONREAD, &unread);
	while (unread > 0) {
		uint8_t events[PIPE_BUF];
		const ssize_t count =
			syscall(SYS_read, fd, events, MIN((size_t)unread, sizeof(events)));
		size_t kept = 0;

		if (count <= 0)
			break;
		unread -= count;
		for (size_t at = 0; at + size <= (size_t)count; at += size) {
			if (!memcmp(events + at, &handle, sizeof(handle))) {
				withdrawn++;
				continue;
			}
			memmove(events + kept, events + at, size);
			kept += size;
		}
		if (kept)
			write_or_grow(fd, events, kept);
	}
	return withdrawn;
}

uint32_t event_sink_close(struct event_sink *sink)
{
	struct event_pipe *pipe;
	uint32_t delivered;
	int fd;

	lock_masked(&mutex);
	pipe = pipe_of(sink);
	delivered = sink->sent;
	sink->pipe = sink->sent = 0;
	sink->pending = 0;
	fd = pipe && delivered ? descriptor_get(&pipe->descriptor) : -1;
	if (fd >= 0) {
		delivered -= withdraw(fd, event_size(pipe), sink->handle);
		descriptor_put(&pipe->descriptor);
	}
	unlock_masked(&mutex);
	return delivered;
}

uint32_t cq_close_channel(struct cq_state *cq)
{
	/* A late delivery must not find one count zeroed for the next CQ, and the other not yet. */
	lock_masked(&mutex);
	cq->events_raised = cq->events_written = 0;
	unlock_masked(&mutex);
	return event_sink_close(&cq->channel);
}

void events_after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
}
