// SPDX-License-Identifier: MIT
/* The thread that waits for watched descriptors. Only a process on a wire comes to have it. */
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "simulator/runtime/system.h"
#include "simulator/runtime/threads/service_internal.h"
#include "simulator/runtime/threads/thread.h"

enum {
	/* Nothing else would end the wait if the program closed the set past libc. */
	CHECK_PERIOD_MS = 1000
};

static struct descriptor set, kick;
static struct thread thread;
static atomic_bool started, stopping;
/* Until then it has its starter's priority, and would never run beside a real-time spinner. */
static _Atomic uint32_t enrolled;
/* Orders what precedes a watch's start before its callback, in a way that TSan can see. */
static atomic_uint registrations;
/* An event that was fetched before a removal may be for a watch that has been freed. */
static atomic_uint removals;
/* Odd while the thread relies on the set's number, which is too long for descriptor_get(). */
static atomic_uint waits;

static void use_kick(long call)
{
	const int fd = descriptor_get(&kick);
	uint64_t count = 1;

	if (fd < 0)
		return;
	syscall(call, fd, &count, sizeof(count));
	descriptor_put(&kick);
}

/* One event a round, since its callback may free the watch of another. */
static int fetch_event(struct epoll_event *event)
{
	int fd, count;

	waits++;
	count = fd = descriptor_get(&set);
	if (fd >= 0) {
		descriptor_put(&set);
		count = syscall(SYS_epoll_pwait, fd, event, 1, CHECK_PERIOD_MS, NULL,
				sizeof(uint64_t)) == 1;
	}
	waits++;
	return count;
}

/* Returns false if the set is lost. */
static bool wait_once(void)
{
	const unsigned int removed = removals;
	struct epoll_event event;
	const int count = fetch_event(&event);
	struct watch *watch;

	if (count != 1)
		return !count;
	watch = event.data.ptr;
	if (!watch) {
		use_kick(SYS_read);
		return !kick.lost;
	}
	(void)atomic_load_explicit(&registrations, memory_order_acquire);
	service_pause();
	if (removals == removed)
		watch->ready(watch, event.events);
	service_resume();
	return true;
}

static void *serve(void *unused)
{
	service_enrol_thread("softhca-wire");
	enrolled = true;
	futex_wake(&enrolled);
	while (!stopping && wait_once())
		continue;
	/* It is counted among the process's threads until it is stopped. */
	while (!stopping)
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 100 * MILLISECOND }, NULL);
	return unused;
}

int watches_control(int operation, struct watch *watch, int fd, uint32_t epoll_events)
{
	struct epoll_event event = { .events = epoll_events, .data.ptr = watch };
	const int set_fd = descriptor_get(&set);
	int error;

	if (set_fd < 0)
		return descriptor_is_open(&set) ? set_fd : -ENOENT;
	atomic_fetch_add_explicit(&registrations, 1, memory_order_release);
	error = syscall(SYS_epoll_ctl, set_fd, operation, fd, &event) ? -errno : 0;
	descriptor_put(&set);
	if (operation == EPOLL_CTL_DEL)
		removals++;
	return error;
}

static bool set_moving(struct descriptor *descriptor, int from, int to)
{
	const uint64_t start = clock_now();
	unsigned int wait;

	(void)from;
	descriptor_renumber(descriptor, to);
	wait = waits;
	use_kick(SYS_write);
	while (wait % 2 && waits == wait)
		thread_give_way(start);
	return true;
}

static bool kick_moving(struct descriptor *descriptor, int from, int to)
{
	watches_control(EPOLL_CTL_ADD, NULL, to, EPOLLIN);
	watches_control(EPOLL_CTL_DEL, NULL, from, 0);
	descriptor_renumber(descriptor, to);
	return true;
}

static int start(void)
{
	int error = descriptor_adopt(&set, syscall(SYS_epoll_create1, EPOLL_CLOEXEC))
			    ?: descriptor_adopt(
				       &kick, syscall(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK));
	int kick_fd;

	if (error)
		return error;
	descriptor_follow(&set, set_moving);
	descriptor_follow(&kick, kick_moving);
	kick_fd = descriptor_get(&kick);
	if (kick_fd < 0)
		return kick_fd;
	error = watches_control(EPOLL_CTL_ADD, NULL, kick_fd, EPOLLIN);
	descriptor_put(&kick);
	enrolled = false;
	error = error ?: thread_start(&thread, SERVICE_STACK_SIZE, serve, NULL);
	while (!error && !enrolled)
		futex_wait(&enrolled, false, 0);
	return error;
}

static void close_descriptors(void)
{
	descriptor_close(&kick);
	descriptor_close(&set);
}

static pthread_mutex_t start_mutex = PTHREAD_MUTEX_INITIALIZER; /* one starts it, others wait */

int watches_prepare(void)
{
	int error = 0;

	if (started)
		return 0;
	pthread_mutex_lock(&start_mutex);
	if (!started)
		error = start();
	if (error)
		close_descriptors();
	started = !error;
	pthread_mutex_unlock(&start_mutex);
	return error;
}

bool watches_have_thread(void)
{
	return started;
}

void watches_stop(void)
{
	if (!started)
		return;
	stopping = true;
	use_kick(SYS_write);
	thread_join(&thread);
}

void watches_forget(void)
{
	pthread_mutex_init(&start_mutex, NULL);
	started = stopping = false;
	waits = 0;
	close_descriptors();
	polling_finish();
}
