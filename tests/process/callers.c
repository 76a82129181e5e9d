// SPDX-License-Identifier: MIT
/* Verbs work in the places from which a program may call them, and in its ways of leaving them. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <time.h>
#include <unistd.h>

#include "tests/process/early.h"
#include "tests/process/side.h"

static struct side side;
static sem_t done;

static void begin(void)
{
	side_open(&side);
	side.qp = endpoint_create_qp(&side.endpoint);
	endpoint_connect(side.qp, side.endpoint.lid, side.qp->qp_num);
	REQUIRE(!sem_init(&done, false, 0));
}

static struct extent part(unsigned int number)
{
	return (struct extent){ (uintptr_t)side.buffer + (size_t)number * SIDE_BYTES, 1,
				side.mr->lkey };
}

static void write_a_byte(void)
{
	side.buffer[0]++;
	endpoint_post_send(side.qp, IBV_WR_RDMA_WRITE, part(0), part(1));
	endpoint_complete(&side.endpoint);
	REQUIRE(side.buffer[SIDE_BYTES] == side.buffer[0]);
}

static void register_once(void)
{
	REQUIRE(!ibv_dereg_mr(endpoint_register(&side.endpoint, side.buffer, 1)));
	sem_post(&done);
}

static void fork_handler(void)
{
	pid_t child;

	begin();
	early_before_fork = register_once;
	child = child_start();
	if (!child)
		_exit(EXIT_SUCCESS);
	child_expect_success(child);
	REQUIRE(!sem_trywait(&done));
}

static void write_on_time(union sigval value)
{
	sigset_t mask;

	write_a_byte();
	REQUIRE(!pthread_sigmask(SIG_BLOCK, NULL, &mask) && sigismember(&mask, SIGSEGV));
	sem_post(value.sival_ptr);
}

static void timer_callback(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD, .sigev_value.sival_ptr = &done };
	timer_t timer;

	begin();
	event.sigev_notify_function = write_on_time;
	REQUIRE(!timer_create(CLOCK_MONOTONIC, &event, &timer));
	REQUIRE(!timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 }, NULL));
	REQUIRE(!sem_wait(&done) && !timer_delete(timer));
}

/* The send is tried again by the simulator's thread, while the program spins on its only CPU. */
static void real_time_spinner(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	REQUIRE(!sched_setaffinity(0, sizeof(one), &one));
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 })) {
		REQUIRE(errno == EPERM);
		exit(EXIT_SKIPPED);
	}
	begin();
	side.buffer[0] = 1;
	endpoint_post_send(side.qp, IBV_WR_SEND, part(0), part(0));
	endpoint_post_recv(side.qp, part(1));
	while (!((volatile uint8_t *)side.buffer)[SIDE_BYTES])
		continue;
}

static void executable_heap(void)
{
	if (personality(personality(UINT32_MAX) | READ_IMPLIES_EXEC) < 0)
		exit(EXIT_SKIPPED); /* as under Docker's filter */
	begin();
	write_a_byte();
}

static sigjmp_buf timeout;
static pid_t waiter;

static void time_out(int number)
{
	siglongjmp(timeout, number);
}

static __attribute__((noinline)) void overwrite_stack(void)
{
	volatile uint8_t bytes[32 << 10];

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = 0x55;
}

static void *wait_in_vain(void *channel)
{
	struct rdma_cm_event *event;
	struct ibv_cq *cq;
	void *context;

	if (!sigsetjmp(timeout, true)) {
		waiter = gettid();
		sem_post(&done);
		if (channel)
			rdma_get_cm_event(channel, &event);
		else
			ibv_get_cq_event(side.endpoint.channel, &cq, &context);
		abort();
	}
	overwrite_stack();
	pthread_exit(NULL);
}

static bool is_asleep(pid_t thread)
{
	char path[40], line[512];
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", thread);
	REQUIRE((file = fopen(path, "re")) && fgets(line, sizeof(line), file) && !fclose(file));
	return strrchr(line, ')')[2] == 'S';
}

static void jump_out_of_wait(struct rdma_event_channel *channel)
{
	pthread_t thread;

	REQUIRE(signal(SIGUSR1, time_out) != SIG_ERR);
	REQUIRE(!pthread_create(&thread, NULL, wait_in_vain, channel) && !sem_wait(&done));
	/* For longer than it would sleep on a lock. */
	for (int looks = 0; looks < 5; looks = is_asleep(waiter) ? looks + 1 : 0)
		usleep(5000);
	REQUIRE(!pthread_kill(thread, SIGUSR1) && !pthread_join(thread, NULL));
}

static void *wait_repeatedly(void *alarm)
{
	struct pollfd channel = { .fd = side.endpoint.channel->fd, .events = POLLIN };
	int state;

	if (!sigsetjmp(timeout, true)) {
		pthread_sigmask(SIG_UNBLOCK, alarm, NULL);
		for (;;)
			poll(&channel, 1, 0);
	}
	REQUIRE(!pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state));
	REQUIRE(state == PTHREAD_CANCEL_ENABLE);
	return NULL;
}

/* Most of these signals are held off while the wait begins, and delivered before it sleeps. */
static void jump_out_of_beginnings(void)
{
	sigset_t alarm;
	pthread_t thread;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGUSR1);
	REQUIRE(!pthread_sigmask(SIG_BLOCK, &alarm, NULL));
	for (int round = 0; round < 100; round++) {
		REQUIRE(!pthread_create(&thread, NULL, wait_repeatedly, &alarm));
		usleep(500);
		REQUIRE(!pthread_kill(thread, SIGUSR1) && !pthread_join(thread, NULL));
	}
}

static void longjmp_from_waits(void)
{
	struct rdma_event_channel *channel;

	/* Only then is a wait for a completion watched. */
	setenv("SOFTHCA_CHECK", "1", true);
	setenv("SOFTHCA_IGNORE", "leak,missed-event", true);
	begin();
	REQUIRE((channel = rdma_create_event_channel()));
	jump_out_of_wait(channel);
	jump_out_of_wait(NULL);
	jump_out_of_beginnings();
	rdma_destroy_event_channel(channel);
	write_a_byte();
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{ "fork-handler", fork_handler },
		{ "timer-callback", timer_callback },
		{ "real-time-spinner", real_time_spinner },
		{ "executable-heap", executable_heap },
		{ "longjmp-from-waits", longjmp_from_waits },
		{ 0 },
	};

	return run_named_case(argc, argv, cases);
}
