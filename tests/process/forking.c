// SPDX-License-Identifier: MIT
/*
 * fork() returns in a signal handler, whatever verb that has interrupted. Only the interrupted loop
 * takes the signal, and it makes no call in which libc itself would hold a lock that fork() wants.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/process/side.h"

enum {
	FORKS = 100
};

static struct side side;
static atomic_int forks;

static void set_alarm(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 200 + forks * 3 }, NULL);
}

static void fork_and_wait(int signal_number)
{
	const int saved_errno = errno;
	const pid_t child = fork();
	int status;

	(void)signal_number;
	if (!child)
		_exit(0);
	REQUIRE(child > 0 && waitpid(child, &status, 0) == child && !status);
	if (++forks < FORKS)
		set_alarm();
	errno = saved_errno;
}

static void begin(void)
{
	side_open(&side);
	side.qp = endpoint_create_qp(&side.endpoint);
	endpoint_connect(side.qp, side.endpoint.lid, side.qp->qp_num);
}

static void interrupt(void (*step)(void))
{
	REQUIRE(!sigaction(SIGALRM, &(struct sigaction){ .sa_handler = fork_and_wait }, NULL));
	set_alarm();
	while (forks < FORKS)
		step();
}

static void write_and_poll(void)
{
	const uint64_t start = (uintptr_t)side.buffer;
	struct ibv_wc wc;
	int count;

	side.buffer[0]++;
	endpoint_post_send(side.qp, IBV_WR_RDMA_WRITE,
			   (struct extent){ start, SIDE_BYTES, side.mr->lkey },
			   (struct extent){ start + SIDE_BYTES, SIDE_BYTES, side.mr->rkey });
	while (!(count = ibv_poll_cq(side.endpoint.cq, 1, &wc)))
		continue;
	REQUIRE(count == 1 && wc.status == IBV_WC_SUCCESS);
	REQUIRE(side.buffer[SIDE_BYTES] == side.buffer[0]);
}

static void modify_qp(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .min_rnr_timer = 1 };

	REQUIRE(!ibv_modify_qp(side.qp, &attr, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER));
}

static void in_a_post(void)
{
	begin();
	interrupt(write_and_poll);
}

static void in_a_command(void)
{
	begin();
	interrupt(modify_qp);
}

static void *keep_modifying(void *unused)
{
	while (forks < FORKS)
		modify_qp();
	return unused;
}

/* The commands run on a second thread, which does not take the signal. */
static void interrupt_beside(void (*step)(void), void *(*commands)(void *))
{
	sigset_t alarm;
	pthread_t thread;

	begin();
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	REQUIRE(!pthread_create(&thread, NULL, commands, NULL));
	pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
	interrupt(step);
	REQUIRE(!pthread_join(thread, NULL));
}

static void in_a_post_that_a_command_awaits(void)
{
	interrupt_beside(write_and_poll, keep_modifying);
}

static void write_and_take_event(void)
{
	struct ibv_cq *cq;
	void *context;

	REQUIRE(!ibv_req_notify_cq(side.endpoint.cq, 0));
	write_and_poll();
	REQUIRE(!ibv_get_cq_event(side.endpoint.channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
}

/* Destroying a CQ withdraws its events, and so meets whoever is writing one. */
static void *keep_making_cqs(void *unused)
{
	while (forks < FORKS) {
		struct ibv_cq *cq = ibv_create_cq(side.endpoint.context, 1, NULL, NULL, 0);

		REQUIRE(cq && !ibv_destroy_cq(cq));
	}
	return unused;
}

static void in_a_post_that_raises_an_event(void)
{
	interrupt_beside(write_and_take_event, keep_making_cqs);
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{ "in-a-post", in_a_post },
		{ "in-a-command", in_a_command },
		{ "in-a-post-that-a-command-awaits", in_a_post_that_a_command_awaits },
		{ "in-a-post-that-raises-an-event", in_a_post_that_raises_an_event },
		{ 0 },
	};

	return run_named_case(argc, argv, cases);
}
