// SPDX-License-Identifier: MIT
/* The service thread's loop: a heap of timers, and a futex that others wake it by. */
#include "simulator/runtime/service.h"
#include "simulator/runtime/guarded_copy.h"

#include <assert.h>
#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/observe/report/diag.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/threads/last_thread.h"
#include "simulator/runtime/threads/service_internal.h"
#include "simulator/runtime/threads/thread.h"

/* The bits of the futex. */
enum {
	ASLEEP = 1 << 0,
	WOKEN = 1 << 1,	    /* by service_wake() */
	LOOK_AGAIN = 1 << 2 /* at the timers, and at whether to stop */
};

static struct service {
	const struct service_ops *ops;
	struct thread thread;
	atomic_bool stopping;

	pthread_mutex_t running; /* held during each callback */
	atomic_uint waiting;	 /* for that, which a polling thread would otherwise always win */

	pthread_mutex_t mutex; /* guards the rest */
	struct timer **heap;   /* from index 1 */
	uint32_t timer_count, heap_size;
	uint64_t alarm; /* when the thread looks at the timers next, or 0 */
} service;

static _Atomic uint32_t *_Atomic futex;
/* Counts the thread's ends. A timer of an earlier one is stopped, whatever its position says. */
static uint32_t epoch;
static _Thread_local bool runs_callbacks __attribute__((tls_model("initial-exec")));

uint64_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

/*
 * Linux sets the bit for a sleeper, in one step with the waking. A caller that was stopped or
 * killed between the two would make all later ones think that the thread was on its way.
 */
static void raise_bit(_Atomic uint32_t *word, uint32_t bit)
{
	/* A write, so that the thread's next exchange sees all that the caller has done. */
	uint32_t seen = atomic_fetch_or(word, 0);

	while (!(seen & bit)) {
		if (seen == ASLEEP) {
			const int saved_errno = errno;

			syscall(SYS_futex, word, FUTEX_WAKE_OP, 1, 0L, word,
				FUTEX_OP(FUTEX_OP_OR, bit, FUTEX_OP_CMP_EQ, 0));
			errno = saved_errno;
			return;
		}
		if (atomic_compare_exchange_weak(word, &seen, seen | bit))
			return;
	}
}

void service_wake(_Atomic uint32_t *word)
{
	raise_bit(word, WOKEN);
}

void service_look_again(void)
{
	_Atomic uint32_t *const word = futex;

	if (word)
		raise_bit(word, LOOK_AGAIN);
}

static void heap_put(struct timer *timer, uint32_t position)
{
	service.heap[position] = timer;
	timer->position = position;
}

/* Moves a timer from the vacant position to where its deadline belongs. */
static void heap_settle(struct timer *timer, uint32_t position)
{
	struct timer **heap = service.heap;

	for (; position > 1 && heap[position / 2]->deadline > timer->deadline; position /= 2)
		heap_put(heap[position / 2], position);
	for (uint32_t child; (child = 2 * position) <= service.timer_count; position = child) {
		if (child < service.timer_count &&
		    heap[child + 1]->deadline < heap[child]->deadline)
			child++;
		if (heap[child]->deadline >= timer->deadline)
			break;
		heap_put(heap[child], position);
	}
	heap_put(timer, position);
}

static void heap_remove(struct timer *timer)
{
	struct timer *last = service.heap[service.timer_count--];

	if (last != timer)
		heap_settle(last, timer->position);
	timer->position = 0;
}

static bool heap_make_room(void)
{
	const uint32_t size = 2 * service.heap_size + 64;
	struct timer **heap;

	if (service.timer_count + 1 < service.heap_size)
		return true;
	heap = reallocarray(service.heap, size, sizeof(struct timer *));
	if (!heap) {
		diag_report(RULE_SETUP, "no memory for a timer, so a request may never complete; "
					"raise the process's memory limit");
		return false;
	}
	service.heap = heap;
	service.heap_size = size;
	return true;
}

static bool is_started(const struct timer *timer)
{
	return timer->position && timer->epoch == epoch;
}

/* An alarm outlasts its timer, so that starting and stopping one for each packet wakes nobody. */
static bool advance_alarm(void)
{
	const uint64_t due = service.timer_count ? service.heap[1]->deadline : 0;

	if (!due || (service.alarm && service.alarm <= due))
		return false;
	service.alarm = due;
	return true;
}

void timer_start(struct timer *timer, uint64_t delay)
{
	bool sooner;

	lock_masked(&service.mutex);
	timer->deadline = clock_now() + delay;
	if (is_started(timer)) {
		heap_settle(timer, timer->position);
	} else if (heap_make_room()) {
		timer->epoch = epoch;
		heap_settle(timer, ++service.timer_count);
	}
	sooner = advance_alarm();
	unlock_masked(&service.mutex);
	if (sooner)
		service_look_again();
}

void timer_stop(struct timer *timer)
{
	lock_masked(&service.mutex);
	if (is_started(timer))
		heap_remove(timer);
	unlock_masked(&service.mutex);
}

static void run_timers(uint64_t now)
{
	lock_masked(&service.mutex);
	while (service.timer_count && service.heap[1]->deadline <= now) {
		struct timer *timer = service.heap[1];

		heap_remove(timer);
		unlock_masked(&service.mutex);
		timer->expired(timer);
		lock_masked(&service.mutex);
	}
	service.alarm = 0;
	advance_alarm();
	unlock_masked(&service.mutex);
}

static uint64_t next_alarm(void)
{
	uint64_t alarm;

	lock_masked(&service.mutex);
	alarm = service.alarm;
	unlock_masked(&service.mutex);
	return alarm;
}

bool service_stand_in(void)
{
	if (service.waiting)
		return false;
	signals_hold();
	if (pthread_mutex_trylock(&service.running)) {
		signals_release();
		return false;
	}
	runs_callbacks = true;
	return true;
}

void service_stand_down(void)
{
	runs_callbacks = false;
	service_resume();
	signals_release();
}

void service_pause(void)
{
	service.waiting++;
	pthread_mutex_lock(&service.running);
	service.waiting--;
}

void service_resume(void)
{
	pthread_mutex_unlock(&service.running);
}

bool service_is_caller(void)
{
	return runs_callbacks;
}

void service_sync(void)
{
	if (service_is_caller())
		return;
	service_pause();
	service_resume();
}

/* Linux's struct sched_attr, whose header clashes with libc's. */
struct scheduling {
	uint32_t size;
	uint32_t policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime, deadline, period;
};
static_assert(sizeof(struct scheduling) == 48, "SCHED_ATTR_SIZE_VER0");

static void use_any_cpu(void)
{
	cpu_set_t all;

	memset(&all, 0xff, sizeof(all));
	sched_setaffinity(0, sizeof(all), &all);
}

/*
 * Programs spin on every CPU while they wait for what this thread delivers. Since Linux 6.12 it
 * preempts them on waking only if its time slice is the shorter; older kernels ignore that request.
 * A real-time spinner gives way only to a higher priority.
 */
static void get_ahead_of_spinners(void)
{
	struct scheduling scheduling = { 0 };

	if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof(scheduling), 0))
		return;
	if (scheduling.policy == SCHED_OTHER) {
		scheduling.runtime = 100 * MICROSECOND;
		syscall(SYS_sched_setattr, 0, &scheduling, 0);
	} else if (scheduling.policy == SCHED_FIFO || scheduling.policy == SCHED_RR) {
		scheduling.priority++;
		if (syscall(SYS_sched_setattr, 0, &scheduling, 0))
			use_any_cpu();
	}
}

void service_enrol_thread(const char *name)
{
	runs_callbacks = true;
	/* For good, so that the holds of callbacks cost no system call. */
	signals_hold();
	prctl(PR_SET_NAME, name);
	/* Otherwise Linux ends each sleep up to 50 us late. */
	prctl(PR_SET_TIMERSLACK, 1UL);
	get_ahead_of_spinners();
	guarded_copy_enrol_thread();
}

static void serve_once(_Atomic uint32_t *word)
{
	uint64_t alarm, now;
	uint32_t idle = 0;

	if (atomic_exchange(word, 0) & WOKEN) {
		service.ops->woken_first();
		service_pause();
		service.ops->woken();
		service_resume();
	}
	last_thread_review();
	alarm = next_alarm();
	now = clock_now();
	if (alarm && alarm <= now) {
		service_pause();
		run_timers(now);
		service_resume();
	} else if (!service.stopping && atomic_compare_exchange_strong(word, &idle, ASLEEP)) {
		futex_wait(word, ASLEEP, alarm);
	}
}

struct start {
	int error;
	sem_t done;
};

static void *serve(void *argument)
{
	struct start *start = argument;
	_Atomic uint32_t *word = NULL;
	const int error = start->error = service.ops->enter(&word);

	service_enrol_thread("softhca");
	futex = word;
	sem_post(&start->done);
	if (error)
		return NULL;
	while (!service.stopping)
		serve_once(word);
	watches_stop();
	futex = NULL;
	service.ops->leave();
	return NULL;
}

static void forget(void)
{
	watches_forget();
	last_thread_forget();
	futex = NULL;
	epoch++;
	service = (struct service){ 0 };
}

int service_start(const struct service_ops *ops)
{
	struct start start = { 0 };
	int error;

	service = (struct service){ .ops = ops,
				    .running = PTHREAD_MUTEX_INITIALIZER,
				    .mutex = PTHREAD_MUTEX_INITIALIZER };
	sem_init(&start.done, 0, 0);
	/* The thread's own first malloc() would reserve 64 MiB for an arena. */
	heap_make_room();
	error = thread_start(&service.thread, SERVICE_STACK_SIZE, serve, &start);
	if (error) {
		diag_report(RULE_SETUP, "cannot start the device's thread: %s; see `ulimit -a`",
			    strerror(-error));
	} else {
		while (sem_wait(&start.done))
			continue;
		error = start.error;
		if (error)
			thread_join(&service.thread);
	}
	sem_destroy(&start.done);
	if (error)
		forget();
	return error;
}

void service_stop(void)
{
	service.stopping = true;
	service_look_again();
	thread_join(&service.thread);
	free(service.heap);
	forget();
}

void service_after_fork(void)
{
	if (!service.ops)
		return;
	service.ops->forked();
	/* Another thread may have been in the middle of moving it. */
	abandon(service.heap);
	forget();
}
