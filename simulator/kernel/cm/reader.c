// SPDX-License-Identifier: MIT
/*
 * A reader sleeps on a semaphore, and not on the program's descriptor, whose number another thread
 * may close and reuse. sem_wait() has read()'s regard for SA_RESTART and for cancellation.
 */
#include "simulator/kernel/cm/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "simulator/kernel/cm/channel.h"
#include "simulator/runtime/grace.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/threads/cleanup.h"
#include "simulator/runtime/threads/thread.h"

#define NAP (100 * MICROSECOND)

void readers_init(struct readers *readers)
{
	*readers = (struct readers){ .opener = gettid() };
	sem_init(&readers->alarm, false, 0);
}

/* All of them, since the one that comes first may fail to take the event. */
void readers_wake(struct readers *readers)
{
	int posted;

	sem_getvalue(&readers->alarm, &posted);
	for (; posted < readers->asleep; posted++)
		sem_post(&readers->alarm);
}

void reader_fetched(struct readers *readers)
{
	readers->last = gettid();
}

static bool is_nonblocking(struct cm_channel *channel, int fd)
{
	const int flags = fcntl(fd, F_GETFL);

	/* Asked afterwards: a file leaves the table before its descriptor is closed. */
	if (flags >= 0 && file_is_behind(&channel->file, fd))
		channel->readers.nonblocking = flags & O_NONBLOCK;
	return channel->readers.nonblocking;
}

static void cancel_sleep(void *readers)
{
	forget_dropped_frames();
	cm_lock();
	((struct readers *)readers)->asleep--;
	cm_unlock();
}

int reader_sleep(struct cm_channel *channel, int fd)
{
	struct _pthread_cleanup_buffer cleanup;
	int error = 0;

	if (is_nonblocking(channel, fd))
		return -EAGAIN;
	channel->readers.asleep++;
	cm_unlock();
	_pthread_cleanup_push(&cleanup, cancel_sleep, &channel->readers);
	signals_release();
	if (sem_wait(&channel->readers.alarm))
		error = -errno;
	signals_hold();
	_pthread_cleanup_pop(&cleanup, false);
	cm_lock();
	channel->readers.asleep--;
	return error;
}

/* Whether another thread, which still lives, reads the channel with calls that block. */
static bool has_other_reader(struct cm_channel *channel, int fd)
{
	const pid_t last = channel->readers.last;

	return last && last != gettid() && !is_nonblocking(channel, fd) &&
	       !tgkill(getpid(), last, 0);
}

/* A reader that has once missed its deadline is not waited for again. */
static void nap(struct readers *readers, uint64_t deadline)
{
	cm_unlock();
	usleep(NAP / MICROSECOND);
	cm_lock();
	if (clock_now() > deadline)
		readers->last = 0;
}

static bool has_events(const struct cm_channel *channel, uint32_t id_number)
{
	const struct cm_id *id = id_by_number(id_number);

	return id && id->channel == channel && id->events_queued;
}

/* A thread that has seen poll() succeed blocks for ever if the event is withdrawn first. */
void reader_await_fetch(struct cm_channel *channel, int fd, uint32_t id_number)
{
	const uint64_t grace = grace_period(GRACE_EVENT_FETCH);
	const uint64_t deadline = clock_now() + grace;

	while (grace && has_events(channel, id_number) && has_other_reader(channel, fd))
		nap(&channel->readers, deadline);
}

/*
 * A thread that comes back for the next event too late finds the descriptor gone. The opener is
 * not waited for: it is no event thread, but has set up a synchronous id and handed it on.
 */
void reader_await_sleep(struct cm_channel *channel, int fd)
{
	const uint64_t grace = grace_period(GRACE_CHANNEL_CLOSE);
	const uint64_t deadline = clock_now() + grace;
	struct readers *readers = &channel->readers;

	/* This is also the last look at the flag, for a reader that is just arriving. */
	if (is_nonblocking(channel, fd) || !grace)
		return;
	while (!readers->asleep && readers->last != readers->opener &&
	       has_other_reader(channel, fd))
		nap(readers, deadline);
}
