// SPDX-License-Identifier: MIT
/*
 * The service thread: the one thread that the simulator adds to a process. It sleeps until a timer
 * is due, a descriptor is ready or another process wakes it. All callbacks run on it, one at a
 * time, with no lock held and all signals blocked. polling.h has the one exception.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

/* Zeroed, apart from the callback, before first use. */
struct timer {
	void (*expired)(struct timer *timer);
	uint64_t deadline;
	uint32_t position; /* in the heap, from 1; 0 while stopped */
};

struct watch {
	void (*ready)(struct watch *watch, uint32_t epoll_events);
	/* Set by watch_start(). */
	int fd;
	_Atomic uint32_t events; /* a polling thread reads them with no lock */
};

/* Starts the thread and enters the process in the fabric. woken runs after each process_wake(). */
int service_start(unsigned int host, int space_fd, void (*woken)(void));
void service_stop(void);

/* Around fork(). The child has no such thread, and forgets it with all timers and watches. */
void service_before_fork(void);
void service_forked_parent(void);
void service_after_fork(void);

/* CLOCK_MONOTONIC in nanoseconds. */
uint64_t clock_now(void);

/* Starts the timer, or moves it. Any thread may call this, with any lock held. */
void timer_start(struct timer *timer, uint64_t delay);

/* The callback may be running, or about to, when this returns. */
void timer_stop(struct timer *timer);

/* Adds the descriptor, or changes its events. */
int watch_start(struct watch *watch, int fd, uint32_t epoll_events);
void watch_stop(int fd);

/* Keeps the thread from touching any memory but its own. The same rule on locks holds as below. */
void service_pause(void);
void service_resume(void);

/* For polling.c: runs callbacks in the thread's place, unless somebody else is or wants to. */
bool service_stand_in(void);
void service_stand_down(void);
int watch_add(struct watch *watch, uint32_t epoll_events);
int watch_modify(struct watch *watch, uint32_t epoll_events);

bool service_is_caller(void);

/*
 * Waits for callbacks that have begun, so that a stopped timer or watch can be freed. The caller
 * holds no lock that a callback takes. On the service thread it returns at once.
 */
void service_sync(void);
