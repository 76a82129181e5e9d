// SPDX-License-Identifier: MIT
/* The service thread's loop: an epoll set, and a heap of timers behind one timerfd. */
#include "simulator/runtime/service.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "simulator/fabric/process.h"
#include "simulator/runtime/polling.h"

static struct service {
	pthread_t thread;
	void (*woken)(void);
	atomic_bool stopping;
	int epoll_fd, timer_fd, wake_fd[2];

	pthread_mutex_t running; /* held during each callback */
	atomic_uint waiting;	 /* for that, which a polling thread would otherwise always win */
	_Atomic pthread_t stand_in;
	/* Orders what precedes a watch's start before its callback, in a way that TSan can see. */
	atomic_uint registrations;

	pthread_mutex_t mutex; /* guards the rest */
	pthread_cond_t round_done;
	uint64_t rounds;
	struct timer **heap; /* from index 1 */
	uint32_t timer_count, heap_size;
	uint64_t alarm; /* when timer_fd fires, or 0 */
} service;

struct start {
	unsigned int host;
	int space_fd;
	int error;
	sem_t done;
};

uint64_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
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

static void set_alarm(void)
{
	const uint64_t due = service.timer_count ? service.heap[1]->deadline : 0;
	const struct itimerspec setting = { .it_value = { due / SECOND, due % SECOND } };

	if (!due || (service.alarm && service.alarm <= due))
		return;
	service.alarm = due;
	timerfd_settime(service.timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

void timer_start(struct timer *timer, uint64_t delay)
{
	pthread_mutex_lock(&service.mutex);
	timer->deadline = clock_now() + delay;
	if (timer->position)
		heap_settle(timer, timer->position);
	else if (heap_make_room())
		heap_settle(timer, ++service.timer_count);
	set_alarm();
	pthread_mutex_unlock(&service.mutex);
}

void timer_stop(struct timer *timer)
{
	pthread_mutex_lock(&service.mutex);
	if (timer->position)
		heap_remove(timer);
	pthread_mutex_unlock(&service.mutex);
}

static void run_timers(struct watch *watch, uint32_t events)
{
	const uint64_t now = clock_now();
	uint64_t expirations;

	(void)watch, (void)events;
	(void)!read(service.timer_fd, &expirations, sizeof(expirations));
	pthread_mutex_lock(&service.mutex);
	while (service.timer_count && service.heap[1]->deadline <= now) {
		struct timer *timer = service.heap[1];

		heap_remove(timer);
		pthread_mutex_unlock(&service.mutex);
		timer->expired(timer);
		pthread_mutex_lock(&service.mutex);
	}
	service.alarm = 0;
	set_alarm();
	pthread_mutex_unlock(&service.mutex);
}

static void run_woken(struct watch *watch, uint32_t events)
{
	char wakes[256];

	(void)watch, (void)events;
	(void)!read(service.wake_fd[0], wakes, sizeof(wakes));
	service.woken();
}

static int control(int operation, struct watch *watch, int fd, uint32_t epoll_events)
{
	struct epoll_event event = { .events = epoll_events, .data.ptr = watch };

	atomic_fetch_add_explicit(&service.registrations, 1, memory_order_release);
	return epoll_ctl(service.epoll_fd, operation, fd, &event) ? -errno : 0;
}

int watch_add(struct watch *watch, uint32_t epoll_events)
{
	return control(EPOLL_CTL_ADD, watch, watch->fd, epoll_events);
}

int watch_modify(struct watch *watch, uint32_t epoll_events)
{
	return control(EPOLL_CTL_MOD, watch, watch->fd, epoll_events);
}

int watch_start(struct watch *watch, int fd, uint32_t epoll_events)
{
	return polling_set_events(watch, fd, epoll_events);
}

void watch_stop(int fd)
{
	control(EPOLL_CTL_DEL, NULL, fd, 0);
	polling_withdraw(fd);
}

bool service_stand_in(void)
{
	if (service.waiting || pthread_mutex_trylock(&service.running))
		return false;
	atomic_store_explicit(&service.stand_in, pthread_self(), memory_order_relaxed);
	return true;
}

void service_stand_down(void)
{
	atomic_store_explicit(&service.stand_in, 0, memory_order_relaxed);
	service_resume();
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

/*
 * Programs spin on every CPU while they wait for what this thread delivers. Since Linux 6.12 it
 * preempts them on waking only if its time slice is the shorter. Older kernels ignore the request.
 */
static void shorten_time_slice(void)
{
	struct scheduling scheduling = { 0 };

	if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof(scheduling), 0) ||
	    scheduling.policy != SCHED_OTHER)
		return;
	scheduling.runtime = 100 * MICROSECOND;
	syscall(SYS_sched_setattr, 0, &scheduling, 0);
}

static void *serve(void *argument)
{
	struct start *start = argument;
	const int error = start->error =
		process_enter(start->host, start->space_fd, service.wake_fd[1]);

	sem_post(&start->done);
	if (error)
		return NULL;
	shorten_time_slice();
	while (!service.stopping) {
		/* One event a round, since its callback may free the watch of another. */
		struct epoll_event event;

		if (epoll_wait(service.epoll_fd, &event, 1, -1) == 1) {
			struct watch *watch = event.data.ptr;

			(void)atomic_load_explicit(&service.registrations, memory_order_acquire);
			service_pause();
			watch->ready(watch, event.events);
			service_resume();
		} else if (errno != EINTR) {
			diag_report(RULE_SETUP,
				    "the program closed the simulator's descriptors, so "
				    "the device has stopped; close it first");
			break;
		}
		pthread_mutex_lock(&service.mutex);
		service.rounds++;
		pthread_cond_broadcast(&service.round_done);
		pthread_mutex_unlock(&service.mutex);
	}
	process_leave();
	return NULL;
}

bool service_is_caller(void)
{
	return pthread_equal(pthread_self(), service.thread) ||
	       pthread_equal(pthread_self(), service.stand_in);
}

void service_sync(void)
{
	uint64_t round;

	if (service_is_caller())
		return;
	pthread_mutex_lock(&service.mutex);
	round = service.rounds;
	process_wake(process_self);
	while (service.rounds == round && process_self)
		pthread_cond_wait(&service.round_done, &service.mutex);
	pthread_mutex_unlock(&service.mutex);
	/* A stand-in makes no rounds. */
	service_pause();
	service_resume();
}

static int open_descriptors(void)
{
	static struct watch timers = { .ready = run_timers }, wakes = { .ready = run_woken };
	int error;

	service.epoll_fd = descriptor_set_aside(epoll_create1(EPOLL_CLOEXEC));
	service.timer_fd =
		descriptor_set_aside(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
	if (service.epoll_fd < 0 || service.timer_fd < 0 ||
	    pipe2(service.wake_fd, O_CLOEXEC | O_NONBLOCK))
		return -errno;
	service.wake_fd[0] = descriptor_set_aside(service.wake_fd[0]);
	service.wake_fd[1] = descriptor_set_aside(service.wake_fd[1]);
	error = watch_start(&timers, service.timer_fd, EPOLLIN);
	return error ? error : watch_start(&wakes, service.wake_fd[0], EPOLLIN);
}

static void release(void)
{
	const int fds[] = { service.epoll_fd, service.timer_fd, service.wake_fd[0],
			    service.wake_fd[1] };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		if (fds[i] >= 0)
			close(fds[i]);
	}
	for (uint32_t i = 1; i <= service.timer_count; i++)
		service.heap[i]->position = 0;
	free(service.heap);
	polling_finish();
	service = (struct service){ 0 };
}

/* The program's signals are for the program's threads. */
static int spawn(struct start *start)
{
	sigset_t all, saved;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	error = pthread_create(&service.thread, NULL, serve, start);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return -error;
}

int service_start(unsigned int host, int space_fd, void (*woken)(void))
{
	struct start start = { .host = host, .space_fd = space_fd };
	int error;

	service = (struct service){ .woken = woken,
				    .wake_fd = { -1, -1 },
				    .running = PTHREAD_MUTEX_INITIALIZER,
				    .mutex = PTHREAD_MUTEX_INITIALIZER,
				    .round_done = PTHREAD_COND_INITIALIZER };
	sem_init(&start.done, 0, 0);
	error = open_descriptors();
	if (!error)
		error = spawn(&start);
	if (error) {
		diag_report(RULE_SETUP, "cannot start the device's thread: %s; see `ulimit -a`",
			    strerror(-error));
	} else {
		while (sem_wait(&start.done))
			continue;
		error = start.error;
		if (error)
			pthread_join(service.thread, NULL);
		else
			pthread_setname_np(service.thread, "softhca");
	}
	sem_destroy(&start.done);
	if (error)
		release();
	return error;
}

void service_stop(void)
{
	service.stopping = true;
	(void)!write(service.wake_fd[1], "", 1);
	pthread_join(service.thread, NULL);
	release();
}

void service_after_fork(void)
{
	if (service.woken)
		release();
	process_self = 0;
}

void service_before_fork(void)
{
	pthread_mutex_lock(&service.mutex);
}

void service_forked_parent(void)
{
	pthread_mutex_unlock(&service.mutex);
}
