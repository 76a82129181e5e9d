// SPDX-License-Identifier: MIT
/*
 * A stream's socket, from the CM's handing it over to its close. It has a linger time of 0, so that
 * a process which is killed resets its connections, as an adapter's driver does. A reset discards
 * what the peer has not acknowledged, so every other way of ending first sees that delivered.
 */
#include "simulator/transport/link/iwarp/iwarp_stream.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/faults/faults.h"
#include "simulator/runtime/threads/polling.h"
#include "simulator/runtime/threads/thread.h"
#include "simulator/wire/tcp.h"

#define ENDING_POLL (2 * MILLISECOND)
#define ENDING_PATIENCE (60 * SECOND)

/*
 * Linux's siw sends its MPA reply before it listens to the socket, and overlooks what arrives in
 * between until more follows. So a client that has heard nothing for this long sends more, once.
 */
#define EMPTY_WRITE_DELAY SECOND

enum {
	BUFFERS_SIZE = 2 * STREAM_BUFFER
};

/* Guards the list, which changes only under a QP's locks or on the service thread. */
static pthread_mutex_t streams_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, stream) streams;

static void capture_end(struct stream *stream, enum tcp_side from, uint8_t flag)
{
	if (capture_is_on())
		capture_tcp_end(&own_capture, &stream->flow, from, flag);
}

static void set_watch(struct stream *stream)
{
	if (!stream->peer_is_done)
		watch_descriptor(&stream->watch, &stream->socket,
				 EPOLLIN | (stream->is_full ? EPOLLOUT : 0));
}

void stream_watch_for_room(struct stream *stream)
{
	if (stream->is_full)
		return;
	stream->is_full = true;
	set_watch(stream);
}

/* This runs in the program's threads, which must not be cancelled while they hold a QP's lock. */
bool stream_flush(struct stream *stream)
{
	const int saved_errno = errno;
	long sent;

	if (stream->out_start == stream->out_end)
		return true;
	sent = tcp_send(&stream->socket, stream->out + stream->out_start,
			stream->out_end - stream->out_start);
	if (sent > 0)
		stream->out_start += sent;
	else if (sent != -EAGAIN && sent != -EINTR)
		stream->is_broken = true;
	if (stream->out_start == stream->out_end)
		stream->out_start = stream->out_end = 0;
	else
		stream_watch_for_room(stream);
	errno = saved_errno;
	return !stream->out_end;
}

void stream_shut(struct stream *stream)
{
	if (stream->is_shut)
		return;
	stream->is_shut = true;
	capture_end(stream, TCP_OURS, TH_FIN);
	tcp_shut(&stream->socket);
}

static void close_in_order(struct qp *qp)
{
	struct stream *stream = stream_of(qp);

	if (stream->phase != STREAM_OPEN)
		return;
	stream->phase = STREAM_CLOSING;
	tcp_deliver_on_close(&stream->socket);
	timer_start(&stream->timer, 0);
}

/* Takes a stream without a QP one step towards its end. Returns true when it is there. */
static bool wind_down(struct stream *stream)
{
	const bool late = clock_now() >= stream->deadline;

	if (stream->is_broken)
		return true;
	if (late || (stream->phase == STREAM_ABORTING && tcp_is_delivered(&stream->socket))) {
		capture_end(stream, TCP_OURS, TH_RST);
		tcp_abort(&stream->socket);
		stream->is_broken = true;
		return true;
	}
	if (stream->phase != STREAM_ABORTING && stream_flush(stream))
		stream_shut(stream);
	return stream->is_shut && stream->peer_is_done;
}

/* With both locks held. Unless the stream is closing or terminating, it is aborted. */
static void detach(struct qp *qp)
{
	struct stream *stream = stream_of(qp);
	const int saved_errno = errno;

	stream->qp = NULL;
	if (stream->phase == STREAM_OPEN)
		stream->phase = STREAM_ABORTING;
	stream->deadline = clock_now() + ENDING_PATIENCE;
	/* The process may be gone before the service thread runs. */
	tcp_deliver_on_close(&stream->socket);
	wind_down(stream);
	timer_start(&stream->timer, 0);
	errno = saved_errno;
}

static void stream_free(struct stream *stream)
{
	lock_masked(&streams_mutex);
	LIST_REMOVE(stream, link);
	unlock_masked(&streams_mutex);
	descriptor_close(&stream->socket);
	munmap(stream->in, BUFFERS_SIZE);
	free(stream);
}

static void stop_reading(struct stream *stream, bool by_reset)
{
	send_lock(stream->entry);
	if (!stream->is_broken)
		capture_end(stream, TCP_THEIRS, by_reset ? TH_RST : TH_FIN);
	stream->is_broken |= by_reset;
	stream->peer_is_done = true;
	watch_cancel(&stream->watch);
	by_reset = stream->is_broken || stream->phase == STREAM_ABORTING;
	if (!stream->qp)
		timer_start(&stream->timer, 0);
	send_unlock(stream->entry);
	iwarp_stream_ended(stream->name, !by_reset);
}

/* With the send lock held, in a callback. It does not wait for a process that holds the send CQ. */
static void stream_run(struct qp *qp)
{
	if (!cq_is_ready(own_space, qp->send_cq->state)) {
		timer_start(&stream_of(qp)->timer, LOCK_RETRY);
		return;
	}
	stream_transmit(qp);
	if (qp->state->state == IBV_QPS_ERR)
		qp_flush(qp);
}

static void pause_input(struct stream *stream)
{
	if (!stream->peer_is_done)
		watch_cancel(&stream->watch);
	stream->is_paused = true;
	timer_start(&stream->timer, LOCK_RETRY);
}

/* TCP cannot drop a segment, so while a stopped process holds a lock, input stays in the socket. */
static bool pause_if_held_up(struct stream *stream)
{
	if (likely(fabric_lock_is_available(&stream->entry->send_lock) &&
		   fabric_lock_is_available(&stream->entry->receive_lock) &&
		   fabric_lock_is_available(&stream->send_cq->lock) &&
		   fabric_lock_is_available(&stream->receive_cq->lock)))
		return false;
	pause_input(stream);
	return true;
}

static void carry_on(struct timer *timer)
{
	struct stream *stream = container_of(timer, struct stream, timer);
	const uint64_t now = clock_now();
	bool over = false;

	if (pause_if_held_up(stream))
		return;
	send_lock(stream->entry);
	if (stream->is_paused)
		set_watch(stream);
	stream->is_paused = false;
	if (stream->qp && stream->empty_write_due && now >= stream->empty_write_due) {
		stream->empty_write_due = 0;
		stream_send_empty_write(stream);
	}
	if (stream->qp)
		stream_run(stream->qp);
	else if (!(over = wind_down(stream)))
		timer_start(timer, ENDING_POLL + (now + ENDING_PATIENCE - stream->deadline) / 8);
	send_unlock(stream->entry);
	if (!over)
		return;
	watch_cancel(&stream->watch);
	timer_stop(timer);
	if (!stream->peer_is_done)
		iwarp_stream_ended(stream->name, false);
	stream_free(stream);
}

static void read_socket(struct stream *stream)
{
	const ssize_t got = tcp_receive(&stream->socket, stream->in + stream->in_length,
					STREAM_BUFFER - stream->in_length);
	size_t used;

	if (got <= 0) {
		if (got != -EAGAIN)
			stop_reading(stream, got || stream->in_length);
		return;
	}
	polling_offer(&stream->watch);
	stream->in_length += got;
	used = stream_receive(stream, stream->in, stream->in_length);
	stream->in_length -= used;
	if (used)
		memmove(stream->in, stream->in + used, stream->in_length);
}

static void ready(struct watch *watch, uint32_t events)
{
	struct stream *stream = container_of(watch, struct stream, watch);

	if (pause_if_held_up(stream))
		return;
	if (unlikely(!stream->port->up)) {
		pause_input(stream);
		return;
	}
	/* A polling thread may have seen the end since this event was fetched. */
	if (events != EPOLLOUT && !stream->peer_is_done)
		read_socket(stream);
	if (!(events & EPOLLOUT) && !stream->has_work)
		return;
	stream->has_work = false;
	if (events & EPOLLOUT)
		polling_offer(watch);
	send_lock(stream->entry);
	if (events & EPOLLOUT)
		stream->is_full = false;
	if (stream->qp)
		stream_run(stream->qp);
	if ((events & EPOLLOUT) && !stream->is_full)
		set_watch(stream);
	send_unlock(stream->entry);
}

int stream_open(struct qp *qp, const struct iwarp_connection *connection)
{
	struct stream *stream = malloc(sizeof(*stream));
	uint8_t *buffers = mmap(NULL, BUFFERS_SIZE, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (stream && buffers != MAP_FAILED) {
		*stream = (struct stream){
			.entry = qp->entry,
			.send_cq = qp->send_cq->state,
			.receive_cq = qp->receive_cq->state,
			.name = connection->name,
			.port = fabric_port(port_index(connection->port)),
			.qp = qp,
			.watch.ready = ready,
			.timer.expired = carry_on,
			.flow = connection->flow,
			.handed = qp->state->sends_done,
			.rtr = connection->rtr,
			.empty_write_due = connection->active ? clock_now() + EMPTY_WRITE_DELAY : 0,
			.in = buffers,
			.out = buffers + STREAM_BUFFER,
		};
		tcp_flow_measure(&stream->flow, connection->socket);
		if (!descriptor_adopt(&stream->socket, connection->socket) &&
		    !watch_descriptor(&stream->watch, &stream->socket, EPOLLIN)) {
			lock_masked(&streams_mutex);
			LIST_INSERT_HEAD(&streams, stream, link);
			unlock_masked(&streams_mutex);
			if (connection->active)
				timer_start(&stream->timer, EMPTY_WRITE_DELAY);
			link_attach(qp, &iwarp_link_ops);
			*(struct iwarp_link_state *)qp->link_state =
				(struct iwarp_link_state){ stream };
			return 0;
		}
		descriptor_close(&stream->socket);
	} else {
		syscall(SYS_close, connection->socket);
	}
	if (buffers != MAP_FAILED)
		munmap(buffers, BUFFERS_SIZE);
	free(stream);
	return diag_refuse(ENOMEM, RULE_SETUP,
			   "no memory for an iWARP connection; raise the process's memory limit");
}

/* There is no service thread any more, or this is a child and the sockets are its parent's too. */
static void finish(void)
{
	/* A child may have caught the list in the middle of a change, and then leaves it alone. */
	const bool is_sound = !pthread_mutex_trylock(&streams_mutex);

	if (is_sound)
		pthread_mutex_unlock(&streams_mutex);
	pthread_mutex_init(&streams_mutex, NULL);
	for (struct stream *stream = LIST_FIRST(&streams), *next; is_sound && stream;
	     stream = next) {
		next = LIST_NEXT(stream, link);
		stream_free(stream);
	}
	LIST_INIT(&streams);
}

/* A program may exit as soon as it has polled its last completion. */
static void deliver_at_exit(void)
{
	struct stream *stream;

	if (pthread_mutex_trylock(&streams_mutex))
		return;
	LIST_FOREACH(stream, &streams, link) {
		if (!tcp_is_delivered(&stream->socket))
			tcp_deliver_on_close(&stream->socket);
	}
	pthread_mutex_unlock(&streams_mutex);
}

static void terminate(struct qp *qp)
{
	stream_terminate(stream_of(qp), qp->iwarp.cause, stream_of(qp)->response);
}

const struct link_ops iwarp_link_ops = {
	.state_size = sizeof(struct iwarp_link_state),
	.closes_in_order = true,
	.refused_faults =
		1U << FAULT_DELAY | 1U << FAULT_RATE | 1U << FAULT_DROP | 1U << FAULT_PARTITION,
	.refusal = WIRE_REFUSAL,
	.carry = stream_carry,
	.run = stream_transmit,
	.detach = detach,
	.close = close_in_order,
	.terminate = terminate,
	.at_exit = deliver_at_exit,
	.finish = finish,
};
