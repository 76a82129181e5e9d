// SPDX-License-Identifier: MIT
/* Mistakes in waiting for events. Each would hang, so a second thread ends the wait. */
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/checks/rig.h"

/* Longer than the simulator takes to report a wait. */
enum {
	LONG_WAIT_MICROSECONDS = 150000
};

static void deliver_message(void)
{
	REQUIRE(!post_receive(MESSAGE) && !POST(.length = MESSAGE));
	REQUIRE(outcome() == IBV_WC_SUCCESS);
}

static void fetch_event(void)
{
	struct ibv_cq *cq;
	void *cq_context;

	REQUIRE(!ibv_get_cq_event(channel, &cq, &cq_context) && cq == receive_cq);
}

static void *rescue_waiter(void *wrong)
{
	if (*(bool *)wrong) {
		await_finding("missed-event");
		REQUIRE(!ibv_req_notify_cq(receive_cq, 0));
	} else {
		usleep(LONG_WAIT_MICROSECONDS);
	}
	deliver_message();
	return NULL;
}

static void sleep_in_poll(void)
{
	struct pollfd fds[] = { { .fd = -1 }, { .fd = channel->fd, .events = POLLIN } };

	REQUIRE(poll(fds, 2, -1) == 1);
}

static void sleep_in_ppoll(void)
{
	REQUIRE(ppoll(&(struct pollfd){ .fd = channel->fd, .events = POLLIN }, 1, NULL, NULL) == 1);
}

static void sleep_in_select(void)
{
	fd_set fds;

	FD_ZERO(&fds);
	FD_SET(channel->fd, &fds);
	REQUIRE(select(channel->fd + 1, &fds, NULL, NULL, NULL) == 1);
}

static int set_with_channel(void)
{
	const int set = epoll_create1(EPOLL_CLOEXEC);

	REQUIRE(!epoll_ctl(set, EPOLL_CTL_ADD, channel->fd,
			   &(struct epoll_event){ .events = EPOLLIN }));
	return set;
}

static void sleep_in_epoll(void)
{
	REQUIRE(epoll_wait(set_with_channel(), &(struct epoll_event){ 0 }, 1, -1) == 1);
}

static void sleep_in_epoll_pwait(void)
{
	REQUIRE(epoll_pwait(set_with_channel(), &(struct epoll_event){ 0 }, 1, -1, NULL) == 1);
}

/* Without a function to sleep in, it sleeps in ibv_get_cq_event(). */
static void wait_for_event(bool wrong, void (*sleep_in)(void))
{
	pthread_t thread;

	REQUIRE(!pthread_create(&thread, NULL, rescue_waiter, &wrong));
	if (sleep_in)
		sleep_in();
	fetch_event();
	ibv_ack_cq_events(receive_cq, 1);
	REQUIRE(!pthread_join(thread, NULL));
}

static void never_armed(bool wrong)
{
	rig_start();
	REQUIRE(wrong || !ibv_req_notify_cq(receive_cq, 0));
	wait_for_event(wrong, NULL);
}

static void start_with_one_event(void)
{
	rig_start();
	REQUIRE(!ibv_req_notify_cq(receive_cq, 0));
	deliver_message();
	fetch_event();
	next_completion(receive_cq);
}

static void wait_for_second_event(bool wrong, void (*sleep_in)(void))
{
	start_with_one_event();
	ibv_ack_cq_events(receive_cq, 1);
	if (wrong)
		deliver_message();
	else
		REQUIRE(!ibv_req_notify_cq(receive_cq, 0));
	wait_for_event(wrong, sleep_in);
}

static void not_armed_again(bool wrong)
{
	wait_for_second_event(wrong, sleep_in_poll);
}

static void unarmed_in_ppoll(bool wrong)
{
	wait_for_second_event(wrong, sleep_in_ppoll);
}

static void unarmed_in_select(bool wrong)
{
	wait_for_second_event(wrong, sleep_in_select);
}

static void unarmed_in_epoll(bool wrong)
{
	wait_for_second_event(wrong, sleep_in_epoll);
}

static void unarmed_in_epoll_pwait(bool wrong)
{
	wait_for_second_event(wrong, sleep_in_epoll_pwait);
}

/* Not a mistake: the channel has left the set, or the set has been closed. */
static void sleeps_elsewhere(bool by_closing)
{
	int set;

	rig_start();
	deliver_message();
	set = set_with_channel();
	if (by_closing)
		REQUIRE(!close(set) && epoll_create1(EPOLL_CLOEXEC) == set);
	else
		REQUIRE(!epoll_ctl(set, EPOLL_CTL_DEL, channel->fd, NULL));
	REQUIRE(!epoll_wait(set, &(struct epoll_event){ 0 }, 1, LONG_WAIT_MICROSECONDS / 1000));
}

static void *acknowledge_late(void *cq)
{
	await_finding("missed-event");
	ibv_ack_cq_events(cq, 1);
	return NULL;
}

static void unacknowledged_event(bool wrong)
{
	pthread_t thread;

	start_with_one_event();
	if (wrong)
		REQUIRE(!pthread_create(&thread, NULL, acknowledge_late, receive_cq));
	else
		ibv_ack_cq_events(receive_cq, 1);
	REQUIRE(!ibv_destroy_qp(receiver) && !ibv_destroy_cq(receive_cq));
	receiver = NULL;
	receive_cq = NULL;
	REQUIRE(!wrong || !pthread_join(thread, NULL));
}

static pthread_barrier_t fetched;

static void *handle_event(void *slowly)
{
	fetch_event();
	if (!*(bool *)slowly)
		ibv_ack_cq_events(receive_cq, 1);
	pthread_barrier_wait(&fetched);
	return *(bool *)slowly ? acknowledge_late(receive_cq) : NULL;
}

/* The destruction only waits for another thread, which is worth no more than a warning. */
static void slow_handler(bool slowly)
{
	pthread_t thread;

	rig_start();
	REQUIRE(!ibv_req_notify_cq(receive_cq, 0) && !pthread_barrier_init(&fetched, NULL, 2));
	deliver_message();
	REQUIRE(!pthread_create(&thread, NULL, handle_event, &slowly));
	pthread_barrier_wait(&fetched);
	REQUIRE(!ibv_destroy_qp(receiver) && !ibv_destroy_cq(receive_cq));
	REQUIRE(!pthread_join(thread, NULL));
	receiver = NULL;
	receive_cq = NULL;
}

static void *dispatch_event(void *unused)
{
	fetch_event();
	ibv_ack_cq_events(receive_cq, 1);
	return unused;
}

/* One thread only waits for events. Another, which is slow, arms and polls. */
static void slow_worker(bool slowly)
{
	pthread_t thread;

	start_with_one_event();
	ibv_ack_cq_events(receive_cq, 1);
	if (slowly) {
		deliver_message();
		REQUIRE(!pthread_create(&thread, NULL, dispatch_event, NULL));
		await_finding("missed-event");
		next_completion(receive_cq);
	}
	REQUIRE(!ibv_req_notify_cq(receive_cq, 0));
	REQUIRE(slowly || !pthread_create(&thread, NULL, dispatch_event, NULL));
	deliver_message();
	REQUIRE(!pthread_join(thread, NULL));
}

static void *acknowledge_async_late(void *event)
{
	await_finding("missed-event");
	ibv_ack_async_event(event);
	return NULL;
}

static void unacknowledged_async(bool wrong)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = true };
	struct ibv_async_event event;
	pthread_t thread;

	rig_start();
	REQUIRE(!ibv_modify_qp(sender, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	REQUIRE(!ibv_get_async_event(context, &event));
	if (wrong)
		REQUIRE(!pthread_create(&thread, NULL, acknowledge_async_late, &event));
	else
		ibv_ack_async_event(&event);
	REQUIRE(!ibv_destroy_qp(sender));
	sender = NULL;
	REQUIRE(!wrong || !pthread_join(thread, NULL));
}

const struct program event_programs[] = {
	{ "missed-event", "never-armed", never_armed, "check warning" },
	{ "missed-event", "not-armed-again", not_armed_again, "check warning" },
	{ "missed-event", "unarmed-in-ppoll", unarmed_in_ppoll, "risk unlisted mlx4" },
	{ "missed-event", "unarmed-in-select", unarmed_in_select, "check warning unlisted mlx4" },
	{ "missed-event", "unarmed-in-epoll", unarmed_in_epoll, "check warning unlisted mlx4" },
	{ "missed-event", "unarmed-in-epoll-pwait", unarmed_in_epoll_pwait,
	  "check warning unlisted mlx4" },
	{ NULL, "sleeps-elsewhere", sleeps_elsewhere, "check mlx4" },
	{ "missed-event", "unacknowledged-event", unacknowledged_event, "risk" },
	{ "missed-event", "slow-worker", slow_worker, "check warning unlisted mlx4" },
	{ "missed-event", "slow-handler", slow_handler, "check warning unlisted mlx4" },
	{ "missed-event", "unacknowledged-async", unacknowledged_async, "risk unlisted" },
	{ 0 },
};
