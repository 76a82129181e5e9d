// SPDX-License-Identifier: MIT
/*
 * The service thread sleeps until a timer is due or another process wakes it. The first watch adds
 * a thread that waits for sockets. Callbacks run on these two, one at a time, with no lock held and
 * no signal of the program's. polling.h has the one exception.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "simulator/runtime/descriptor.h"

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

/* Zeroed, apart from the callback, before first use. */
struct timer {
	void (*expired)(struct timer *timer);
	uint64_t deadline;
	uint32_t position; /* in the heap, from 1; 0 while stopped */
	uint32_t epoch;
};

struct watch {
	void (*ready)(struct watch *watch, uint32_t epoll_events);
	/* Set by watch_descriptor(). */
	struct descriptor *descriptor;
	_Atomic uint32_t events; /* a polling thread reads them with no lock */
};

struct service_ops {
	/* The thread's first act, which gives it its futex, and its last. */
	int (*enter)(_Atomic uint32_t **futex);
	void (*leave)(void);
	/* In place of leave(), in a forked child. */
	void (*forked)(void);
	/* After each service_wake(). The first is no callback: it runs even during a pause. */
	void (*woken_first)(void);
	void (*woken)(void);
};

/* Starts the thread. A failure has been reported. */
int service_start(const struct service_ops *ops);
void service_stop(void);

/* In a forked child, which has no such thread and forgets it with all timers and watches. */
void service_after_fork(void);

/* Wakes the thread of any process by its futex. Only a sleeping one costs a system call. */
void service_wake(_Atomic uint32_t *futex);

/* CLOCK_MONOTONIC in nanoseconds. */
uint64_t clock_now(void);

/* Starts the timer, or moves it. Any thread may call this, with any lock held. */
void timer_start(struct timer *timer, uint64_t delay);

/* The callback may be running, or about to, when this returns. */
void timer_stop(struct timer *timer);

/* Adds the descriptor, or changes its events. */
int watch_descriptor(struct watch *watch, struct descriptor *descriptor, uint32_t epoll_events);
/* Comes before the descriptor is closed, while the service runs. The callback may be running. */
void watch_cancel(struct watch *watch);

/* Keeps the thread from touching any memory but its own. The same rule on locks holds as below. */
void service_pause(void);
void service_resume(void);

bool service_is_caller(void);

/*
 * Waits for callbacks that have begun, so that a stopped timer or watch can be freed. The caller
 * holds no lock that a callback takes. On the service thread it returns at once.
 */
void service_sync(void);
