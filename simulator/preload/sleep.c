// SPDX-License-Identifier: MIT
/*
 * Wrappers that tell the kernel when a thread sleeps on a completion channel. Without --check or a
 * wire each is a test and a jump.
 */
#include "simulator/preload/sleep.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/select.h>
#include <sys/time.h>
#include <unistd.h>

#include "simulator/kernel/file.h"
#include "simulator/kernel/uverbs/waits.h"
#include "simulator/observe/report/diag.h"
#include "simulator/preload/next.h"
#include "simulator/runtime/threads/cleanup.h"
#include "simulator/runtime/threads/polling.h"
#include "simulator/runtime/threads/thread.h"

/* Channels beyond these go unwatched. */
enum {
	CHANNELS_PER_SLEEP = 8,
	MAX_MEMBERSHIPS = 64
};

struct sleep {
	enum sleep_kind kind;
	unsigned int count;
	struct wait *waits[CHANNELS_PER_SLEEP];
};

/* Which epoll set has which channel: membership(), or 0 in a free entry. */
static _Atomic uint64_t memberships[MAX_MEMBERSHIPS];

static uint64_t membership(int set, int fd)
{
	return (uint64_t)(uint32_t)set << 32 | (uint32_t)fd;
}

static void sleep_on(struct sleep *sleep, int fd, bool alone)
{
	struct wait *wait;

	if (sleep->count == CHANNELS_PER_SLEEP || !file_is_listed(fd))
		return;
	/* A handler that leaves by siglongjmp() must find no lock held, and the wait noted. */
	signals_hold();
	wait = wait_begin(fd, alone, sleep->kind);
	if (wait)
		sleep->waits[sleep->count++] = wait;
	signals_release();
}

static void wake_up(struct sleep *sleep)
{
	if (!sleep->count)
		return;
	signals_hold();
	while (sleep->count)
		wait_end(sleep->waits[--sleep->count]);
	signals_release();
}

static void abandon_sleep(void *sleep)
{
	forget_dropped_frames();
	wake_up(sleep);
}

/* Has the value of the call, in which the thread may be cancelled. */
#define ASLEEP(call, find_channels, ...)                                  \
	({                                                                \
		struct sleep sleep_ = { 0 };                              \
		struct _pthread_cleanup_buffer cleanup_;                  \
		__typeof__(call) result_;                                 \
		_pthread_cleanup_push(&cleanup_, abandon_sleep, &sleep_); \
		find_channels(&sleep_, __VA_ARGS__);                      \
		result_ = (call);                                         \
		wake_up(&sleep_);                                         \
		_pthread_cleanup_pop(&cleanup_, false);                   \
		result_;                                                  \
	})

#define WATCHED(name) (unlikely(diag_options.check) ? watched_##name : NEXT(name))

static void on_descriptor(struct sleep *sleep, int fd)
{
	sleep->kind = SLEEP_IN_READ;
	sleep_on(sleep, fd, true);
}

static ssize_t watched_read(int fd, void *buffer, size_t length)
{
	return ASLEEP(NEXT(read)(fd, buffer, length), on_descriptor, fd);
}

static __attribute__((noinline)) void linger_if_channel(int fd)
{
	if (is_comp_channel(fd))
		polling_linger(fd);
}

EXPORT ssize_t read(int fd, void *buffer, size_t length)
{
	if (unlikely(polling_is_offered()))
		linger_if_channel(fd);
	return WATCHED(read)(fd, buffer, length);
}

static void on_list(struct sleep *sleep, const struct pollfd *fds, nfds_t count, bool blocks)
{
	sleep->kind = blocks ? SLEEP_IN_POLL : SLEEP_NONE;
	for (nfds_t i = 0; fds && i < count; i++) {
		if (fds[i].events & POLLIN)
			sleep_on(sleep, fds[i].fd, count == 1);
	}
}

static int watched_poll(struct pollfd *fds, nfds_t count, int timeout)
{
	return ASLEEP(NEXT(poll)(fds, count, timeout), on_list, fds, count, timeout);
}

EXPORT int poll(struct pollfd *fds, nfds_t count, int timeout)
{
	return WATCHED(poll)(fds, count, timeout);
}

static int watched_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
			 const sigset_t *mask)
{
	return ASLEEP(NEXT(ppoll)(fds, count, timeout, mask), on_list, fds, count,
		      !timeout || timeout->tv_sec || timeout->tv_nsec);
}

EXPORT int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
		 const sigset_t *mask)
{
	return WATCHED(ppoll)(fds, count, timeout, mask);
}

static void on_bits(struct sleep *sleep, const fd_set *fds, int count, bool blocks)
{
	sleep->kind = blocks ? SLEEP_IN_POLL : SLEEP_NONE;
	for (int fd = 0; fds && fd < MIN(count, FD_SETSIZE); fd++) {
		if (FD_ISSET(fd, fds))
			sleep_on(sleep, fd, false);
	}
}

static int watched_select(int count, fd_set *reading, fd_set *writing, fd_set *exceptional,
			  struct timeval *timeout)
{
	return ASLEEP(NEXT(select)(count, reading, writing, exceptional, timeout), on_bits, reading,
		      count, !timeout || timerisset(timeout));
}

EXPORT int select(int count, fd_set *reading, fd_set *writing, fd_set *exceptional,
		  struct timeval *timeout)
{
	return WATCHED(select)(count, reading, writing, exceptional, timeout);
}

/* In the first entry that has it, if any. */
static void replace_membership(uint64_t old, uint64_t new)
{
	for (unsigned int i = 0; i < MAX_MEMBERSHIPS; i++) {
		uint64_t expected = old;

		if (memberships[i] == old &&
		    atomic_compare_exchange_strong(&memberships[i], &expected, new))
			return;
	}
}

static int watched_epoll_ctl(int set, int operation, int fd, struct epoll_event *event)
{
	const int result = NEXT(epoll_ctl)(set, operation, fd, event);

	if (result || !is_comp_channel(fd))
		return result;
	replace_membership(membership(set, fd), 0);
	if (operation != EPOLL_CTL_DEL && (event->events & EPOLLIN))
		replace_membership(0, membership(set, fd));
	return 0;
}

EXPORT int epoll_ctl(int set, int operation, int fd, struct epoll_event *event)
{
	return WATCHED(epoll_ctl)(set, operation, fd, event);
}

void sleep_forget_descriptors(unsigned int first, unsigned int last)
{
	for (unsigned int i = 0; diag_options.check && i < MAX_MEMBERSHIPS; i++) {
		uint64_t entry = memberships[i];
		const uint32_t set = entry >> 32, fd = entry;

		if (entry && ((set >= first && set <= last) || (fd >= first && fd <= last)))
			atomic_compare_exchange_strong(&memberships[i], &entry, 0);
	}
}

static void on_set(struct sleep *sleep, int set, bool blocks)
{
	sleep->kind = blocks ? SLEEP_IN_POLL : SLEEP_NONE;
	for (unsigned int i = 0; i < MAX_MEMBERSHIPS; i++) {
		const uint64_t entry = memberships[i];

		if (entry && entry == membership(set, (int)entry))
			sleep_on(sleep, (int)entry, false);
	}
}

static int watched_epoll_wait(int set, struct epoll_event *events, int count, int timeout)
{
	return ASLEEP(NEXT(epoll_wait)(set, events, count, timeout), on_set, set, timeout);
}

EXPORT int epoll_wait(int set, struct epoll_event *events, int count, int timeout)
{
	return WATCHED(epoll_wait)(set, events, count, timeout);
}

static int watched_epoll_pwait(int set, struct epoll_event *events, int count, int timeout,
			       const sigset_t *mask)
{
	return ASLEEP(NEXT(epoll_pwait)(set, events, count, timeout, mask), on_set, set, timeout);
}

EXPORT int epoll_pwait(int set, struct epoll_event *events, int count, int timeout,
		       const sigset_t *mask)
{
	return WATCHED(epoll_pwait)(set, events, count, timeout, mask);
}
