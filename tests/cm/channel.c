// SPDX-License-Identifier: MIT
/* The channel as a descriptor: polling, waiting, signals, migration and fork. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cm/cm_end.h"

static void cause_event(struct cm_end *cm)
{
	OK(rdma_resolve_addr(cm->id = new_id(cm), NULL, &cm->server.any, RESOLVE_MS));
}

static int poll_events(const struct cm_end *cm)
{
	struct pollfd entry = { .fd = cm->channel->fd, .events = POLLIN | POLLRDNORM | POLLOUT };

	assert_return_code(poll(&entry, 1, 0), errno);
	return entry.revents;
}

static void readable_only_while_events_are_queued(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	const int epoll = epoll_create1(0);
	struct epoll_event ready = { .events = EPOLLIN };
	struct rdma_cm_event *event;

	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, cm->channel->fd, &ready));
	OK(fcntl(cm->channel->fd, F_SETFL, O_NONBLOCK));
	assert_int_equal(poll_events(cm), 0);
	FAILS(rdma_get_cm_event(cm->channel, &event), EAGAIN);
	cause_event(cm);
	cm->listener = cm->id;
	cause_event(cm);
	assert_int_equal(poll_events(cm), POLLIN | POLLRDNORM);
	assert_ptr_equal(next_event(cm)->event.id, cm->listener);
	assert_int_equal(epoll_wait(epoll, &ready, 1, 0), 1);
	drop_id(cm);
	assert_int_equal(poll_events(cm), 0);
	assert_int_equal(epoll_wait(epoll, &ready, 1, 0), 0);
	OK(close(epoll));
}

struct waiter {
	struct cm_end *cm;
	pthread_t thread;
	int error;
	atomic_bool has_fetched;
};

static atomic_int signals_seen;

static void count_signal(int number)
{
	(void)number;
	signals_seen++;
}

static void *wait_for_event(void *argument)
{
	struct waiter *waiter = argument;
	struct rdma_cm_event *event;

	if (rdma_get_cm_event(waiter->cm->channel, &event))
		waiter->error = errno;
	else
		OK(rdma_ack_cm_event(event));
	return NULL;
}

static void count_signals(int flags)
{
	const struct sigaction action = { .sa_handler = count_signal, .sa_flags = flags };

	OK(sigaction(SIGUSR1, &action, NULL));
}

static void start_waiter(struct waiter *waiter, struct cm_end *cm, int signal_flags)
{
	count_signals(signal_flags);
	*waiter = (struct waiter){ .cm = cm };
	OK(pthread_create(&waiter->thread, NULL, wait_for_event, waiter));
}

static bool signal_ends_waiter(const struct waiter *waiter)
{
	pthread_kill(waiter->thread, SIGUSR1);
	usleep(1000);
	return !pthread_tryjoin_np(waiter->thread, NULL);
}

static void signal_interrupts_the_wait(struct end *e)
{
	struct waiter waiter;

	start_waiter(&waiter, cm_end_open(e), 0);
	AWAIT(signal_ends_waiter(&waiter));
	assert_int_equal(waiter.error, EINTR);
}

static void restarting_signal_does_not(struct end *e)
{
	struct waiter waiter;

	start_waiter(&waiter, cm_end_open(e), SA_RESTART);
	while (signals_seen < 10)
		assert_false(signal_ends_waiter(&waiter));
	cause_event(waiter.cm);
	OK(pthread_join(waiter.thread, NULL));
	assert_int_equal(waiter.error, 0);
}

static void each_waiter_gets_one_event(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	struct rdma_cm_id *ids[8];
	struct waiter waiters[COUNT_OF(ids)];

	for (size_t i = 0; i < COUNT_OF(ids); i++)
		start_waiter(&waiters[i], cm, 0);
	for (size_t i = 0; i < COUNT_OF(ids); i++)
		OK(rdma_resolve_addr(ids[i] = new_id(cm), NULL, &cm->server.any, RESOLVE_MS));
	for (size_t i = 0; i < COUNT_OF(ids); i++) {
		OK(pthread_join(waiters[i].thread, NULL));
		assert_int_equal(waiters[i].error, 0);
	}
	assert_int_equal(poll_events(cm), 0);
	for (size_t i = 0; i < COUNT_OF(ids); i++)
		OK(rdma_destroy_id(ids[i]));
}

static atomic_bool reader_has_polled;

/* As rping's CM thread does, but slow to get from the poll to the read. */
static void *poll_then_read(void *waiter)
{
	const struct cm_end *cm = ((struct waiter *)waiter)->cm;

	wait_for_event(waiter);
	assert_int_equal(poll(&(struct pollfd){ .fd = cm->channel->fd, .events = POLLIN }, 1, -1),
			 1);
	reader_has_polled = true;
	usleep(2000);
	assert_true(poll_events(cm) & POLLIN);
	return wait_for_event(waiter);
}

static void destroying_an_id_does_not_strand_the_reader(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);
	struct waiter waiter = { .cm = cm };
	struct rdma_cm_id *other;

	if (e->index) {
		end_sync(e);
		drop_id(cm);
		return;
	}
	OK(rdma_resolve_addr(other = new_id(cm), NULL, &cm->server.any, RESOLVE_MS));
	OK(pthread_create(&waiter.thread, NULL, poll_then_read, &waiter));
	end_sync(e);
	AWAIT(reader_has_polled);
	drop_id(cm);
	OK(pthread_join(waiter.thread, NULL));
	assert_int_equal(waiter.error, 0);
	OK(rdma_destroy_id(other));
}

static void destroying_an_id_outwaits_no_absent_reader(struct end *e)
{
	struct waiter waiter;

	start_waiter(&waiter, cm_end_open(e), 0);
	cause_event(waiter.cm);
	OK(pthread_join(waiter.thread, NULL));
	OK(rdma_resolve_route(waiter.cm->id, RESOLVE_MS));
	drop_id(waiter.cm);
	assert_int_equal(poll_events(waiter.cm), 0);
}

/* As older rpings' CM threads do, but slow to come back for the next event. */
static void *fetch_for_ever(void *argument)
{
	struct waiter *waiter = argument;

	for (wait_for_event(waiter); !waiter->error; wait_for_event(waiter)) {
		waiter->has_fetched = true;
		usleep(2000);
	}
	return NULL;
}

static void *fetch_then_idle(void *argument)
{
	struct waiter *waiter = argument;

	wait_for_event(waiter);
	waiter->has_fetched = true;
	pause();
	return NULL;
}

/* Returns once the thread has fetched an event. */
static void start_event_thread(struct waiter *waiter, struct cm_end *cm, void *(*run)(void *))
{
	*waiter = (struct waiter){ .cm = cm };
	OK(pthread_create(&waiter->thread, NULL, run, waiter));
	cause_event(cm);
	AWAIT(waiter->has_fetched);
}

static void cancel_waiter(const struct waiter *waiter)
{
	void *result;

	OK(pthread_cancel(waiter->thread));
	OK(pthread_join(waiter->thread, &result));
	assert_ptr_equal(result, PTHREAD_CANCELED);
	assert_int_equal(waiter->error, 0);
}

/* A read() that a signal restarts would look the number up again, and find the directory. */
static void closing_leaves_the_event_thread_asleep(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	const int fd = cm->channel->fd, spare = dup(fd), directory = open("/", O_RDONLY);
	struct waiter waiter;

	count_signals(SA_RESTART);
	start_event_thread(&waiter, cm, fetch_for_ever);
	drop_id(cm);
	OK(close(fd));
	assert_int_equal(dup2(directory, fd), fd);
	while (signals_seen < 10)
		assert_false(signal_ends_waiter(&waiter));
	count_signals(0);
	AWAIT(signal_ends_waiter(&waiter));
	assert_int_equal(waiter.error, EINTR);
	assert_int_equal(dup2(spare, fd), fd);
	OK(close(spare));
	OK(close(directory));
}

static void closing_gives_up_on_an_idle_reader(struct end *e)
{
	struct waiter waiter;

	start_event_thread(&waiter, cm_end_open(e), fetch_then_idle);
	OK(close(dup(waiter.cm->channel->fd)));
	cancel_waiter(&waiter);
}

static void destroying_an_id_gives_up_on_an_idle_reader(struct end *e)
{
	struct waiter waiter;

	start_event_thread(&waiter, cm_end_open(e), fetch_then_idle);
	OK(rdma_resolve_route(waiter.cm->id, RESOLVE_MS));
	drop_id(waiter.cm);
	assert_int_equal(poll_events(waiter.cm), 0);
	cancel_waiter(&waiter);
}

static void migration_takes_queued_events_along(struct end *e)
{
	struct cm_end *from = cm_end_open(e), *to = cm_end_open(e);

	cause_event(from);
	expect_event(from, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	OK(rdma_resolve_route(from->id, RESOLVE_MS));
	cause_event(to);
	OK(rdma_migrate_id(from->id, to->channel));
	assert_int_equal(poll_events(from), 0);
	assert_ptr_equal(expect_event(to, RDMA_CM_EVENT_ADDR_RESOLVED, 0)->event.id, to->id);
	assert_ptr_equal(expect_event(to, RDMA_CM_EVENT_ROUTE_RESOLVED, 0)->event.id, from->id);
	drop_id(from);
}

static __attribute__((noreturn)) void be_the_child(struct cm_end *cm)
{
	struct rdma_event_channel *own = MUST(rdma_create_event_channel());
	struct rdma_cm_id *id;

	FAILS(rdma_create_id(cm->channel, &id, NULL, RDMA_PS_TCP), EACCES);
	rdma_destroy_event_channel(cm->channel);
	OK(rdma_create_id(own, &id, NULL, RDMA_PS_TCP));
	OK(rdma_listen(id, 0));
	_exit(0);
}

static void child_does_not_disturb_its_parent(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);
	const pid_t child = fork();
	int status;

	assert_return_code(child, errno);
	if (!child)
		be_the_child(cm);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	expect_finding("bad-command", "create another after fork()");
	cm_end_talk(cm);
	expect_no_event(cm);
}

static const struct scenario scenarios[] = {
	SOLO(readable_only_while_events_are_queued),
	SOLO(signal_interrupts_the_wait),
	SOLO(restarting_signal_does_not),
	SOLO(each_waiter_gets_one_event),
	PAIR(destroying_an_id_does_not_strand_the_reader),
	SOLO(destroying_an_id_outwaits_no_absent_reader),
	SOLO(closing_leaves_the_event_thread_asleep),
	SOLO(closing_gives_up_on_an_idle_reader),
	SOLO(destroying_an_id_gives_up_on_an_idle_reader),
	SOLO(migration_takes_queued_events_along),
	PAIR(child_does_not_disturb_its_parent, .apart = LAYOUT_PROCESSES),
};

HARNESS_MAIN(scenarios)
