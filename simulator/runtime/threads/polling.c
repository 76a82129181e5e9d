// SPDX-License-Identifier: MIT
/*
 * While a program polls, the service thread does not listen to the socket. Nothing says that the
 * program has stopped, so a timer looks, and input can wait for about one of its periods. A program
 * that lets this happen often is not trusted again for a while.
 */
#include "simulator/runtime/threads/polling.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/observe/report/diag.h"
#include "simulator/runtime/threads/service_internal.h"
#include "simulator/runtime/threads/thread.h"

#define REVIEW_PERIOD (500 * MICROSECOND)
#define DISTRUST (20 * REVIEW_PERIOD)
/* Polls that are closer together than this are a spin. */
#define SPIN_GAP (5 * MICROSECOND)
/* A program that has not polled for this long has stopped. */
#define PAUSE (100 * MICROSECOND)
/* A socket that has been quiet for longer is not worth a system call at each poll. */
#define QUIET (10 * MILLISECOND)
/* Enough for a round trip to a peer that has to be woken. */
#define LINGER (100 * MICROSECOND)

enum {
	SPIN_POLLS = 8,
	/* In inputs that the program has taken. One wait costs about what this many have saved. */
	FINE = 32,
	MOST_CREDIT = 8 * FINE,
	MOST_WAITS_SKIPPED = 255,
};

static void review(struct timer *timer);

/* Guards changes to these two, and to the socket's events. Only the service's mutex follows it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct watch *_Atomic offered;
static atomic_bool lent;

/* Guarded by the right to run callbacks. */
static uint64_t last_input, last_poll, trusted_from;
static unsigned int polls, credit;
static struct timer reviewer = { .expired = review };

static uint32_t listened_events(const struct watch *watch)
{
	return watch == offered && lent ? 0 : watch->events;
}

static int control(int operation, struct watch *watch)
{
	const int fd = descriptor_get(watch->descriptor);
	int error;

	if (fd < 0)
		return fd;
	error = watches_control(operation, watch, fd, listened_events(watch));
	descriptor_put(watch->descriptor);
	return error;
}

static int apply_events(struct watch *watch)
{
	return control(EPOLL_CTL_MOD, watch);
}

/* The caller has the table of descriptors, for which the mutex's holder may wait in a finding. */
static bool follow_move(struct descriptor *descriptor, int from, int to)
{
	const uint64_t start = clock_now();
	struct watch *watch;

	while (pthread_mutex_trylock(&mutex)) {
		if (clock_now() - start > SECOND)
			return false;
		thread_give_way(start);
	}
	watch = descriptor->watch;
	if (watch && !watches_control(EPOLL_CTL_DEL, NULL, from, 0))
		watches_control(EPOLL_CTL_ADD, watch, to, listened_events(watch));
	descriptor_renumber(descriptor, to);
	pthread_mutex_unlock(&mutex);
	return true;
}

int watch_descriptor(struct watch *watch, struct descriptor *descriptor, uint32_t epoll_events)
{
	int error = watches_prepare();

	if (error)
		return error;
	descriptor_follow(descriptor, follow_move);
	lock_masked(&mutex);
	if (watch->descriptor != descriptor)
		watch->descriptor = descriptor;
	descriptor->watch = watch;
	watch->events = epoll_events;
	error = apply_events(watch);
	if (error == -ENOENT)
		error = control(EPOLL_CTL_ADD, watch);
	unlock_masked(&mutex);
	return error;
}

void watch_cancel(struct watch *watch)
{
	lock_masked(&mutex);
	if (watch->descriptor && watch->descriptor->watch == watch) {
		control(EPOLL_CTL_DEL, watch);
		watch->descriptor->watch = NULL;
	}
	if (offered == watch) {
		offered = NULL;
		lent = false;
	}
	unlock_masked(&mutex);
}

static void set_lent(bool value)
{
	lock_masked(&mutex);
	if (offered && lent != value) {
		lent = value;
		apply_events(offered);
	}
	unlock_masked(&mutex);
}

void polling_end(void)
{
	if (unlikely(lent))
		set_lent(false);
}

static void replace_offer(struct watch *watch)
{
	lock_masked(&mutex);
	/* This fails for a watch that has been stopped meanwhile, and may soon be freed. */
	if (!lent && (!watch || !apply_events(watch)))
		offered = watch;
	unlock_masked(&mutex);
}

void polling_offer(struct watch *watch)
{
	if (watch != offered)
		replace_offer(watch);
	if (watch != offered)
		return;
	last_input = clock_now();
	credit += lent && credit < MOST_CREDIT;
}

static void review(struct timer *timer)
{
	const uint64_t now = clock_now();

	if (lent && now - last_poll > PAUSE) {
		if (credit < FINE)
			trusted_from = now + DISTRUST;
		else
			credit -= FINE;
		polling_end();
	}
	if (now - last_input > QUIET)
		polling_end();
	if (lent)
		timer_start(timer, REVIEW_PERIOD);
}

static void consider_lending(void)
{
	const uint64_t now = clock_now();

	polls = now - last_poll < SPIN_GAP ? polls + 1 : 0;
	last_poll = now;
	if (now - last_input > QUIET) {
		replace_offer(NULL);
	} else if (polls >= SPIN_POLLS && now >= trusted_from) {
		polls = 0;
		set_lent(true);
		timer_start(&reviewer, REVIEW_PERIOD);
	}
}

static_assert(POLLIN == (int)EPOLLIN && POLLOUT == (int)EPOLLOUT, "Linux has one set of events");

/* Not libc's poll(), which is a cancellation point, and which this library wraps. */
static uint32_t events_of(int fd, uint32_t wanted)
{
	struct pollfd entry = { .fd = fd, .events = wanted };

	syscall(SYS_ppoll, &entry, 1UL, &(struct timespec){ 0 }, NULL, 0UL);
	return entry.revents;
}

static uint32_t events_of_watch(struct watch *watch, uint32_t wanted)
{
	const int fd = descriptor_get(watch->descriptor);
	uint32_t events;

	if (fd < 0)
		return 0;
	events = events_of(fd, wanted);
	descriptor_put(watch->descriptor);
	return events;
}

bool polling_poll(void)
{
	const int saved_errno = errno;
	struct watch *watch;

	if (!atomic_load_explicit(&offered, memory_order_relaxed) || !service_stand_in())
		return false;
	if (!lent)
		consider_lending();
	watch = lent ? offered : NULL;
	if (watch) {
		const uint32_t wanted = watch->events;
		/* A read is its own test, but a write would fill each little gap as it opens. */
		const uint32_t events =
			wanted & EPOLLOUT ? events_of_watch(watch, wanted) : EPOLLIN;

		if (events)
			watch->ready(watch, events);
		last_poll = clock_now();
	}
	service_stand_down();
	errno = saved_errno;
	return watch;
}

bool polling_is_offered(void)
{
	return atomic_load_explicit(&offered, memory_order_relaxed);
}

static bool linger(int channel_fd)
{
	const uint64_t deadline = clock_now() + LINGER;

	do {
		polling_poll();
		if (events_of(channel_fd, POLLIN))
			return true;
	} while (clock_now() < deadline);
	return false;
}

/* Each failure doubles the waits that go straight to sleep, so slow traffic costs no CPU. */
void polling_linger(int channel_fd)
{
	static _Thread_local unsigned int to_skip, last_skipped;
	const int saved_errno = errno;

	if (to_skip) {
		to_skip--;
		polling_end();
	} else if (events_of(channel_fd, POLLIN) ||
		   (syscall(SYS_fcntl, channel_fd, F_GETFL) & O_NONBLOCK)) {
		/* The read will not block. */
	} else if (linger(channel_fd)) {
		last_skipped /= 2;
	} else {
		polling_end();
		to_skip = last_skipped = MIN(2 * last_skipped + 1, MOST_WAITS_SKIPPED);
	}
	errno = saved_errno;
}

void polling_finish(void)
{
	pthread_mutex_init(&mutex, NULL);
	offered = NULL;
	lent = false;
}
