// SPDX-License-Identifier: MIT
/* A process ends when its last own thread does: not before, with status 0, and through exit(). */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/process/side.h"

static struct side side;
static pthread_t main_thread;

/* The parent must hear these in order, once each, and then that the child has gone. */
enum mark {
	WORKED = 1,
	EXITED
};

static void leave_mark(char mark)
{
	socket_send(side.socket, &mark, 1);
}

static void close_device(void)
{
	if (side.endpoint.context)
		REQUIRE(!ibv_close_device(side.endpoint.context));
	side.endpoint.context = NULL;
}

static void at_exit(void)
{
	close_device();
	leave_mark(EXITED);
}

static void watch_child(void (*run)(void))
{
	char mark;

	side_fork(&side);
	if (!side.child) {
		main_thread = pthread_self();
		REQUIRE(!atexit(at_exit));
		run();
		pthread_exit(NULL);
	}
	REQUIRE(socket_receive(side.socket, &mark, 1) && mark == WORKED);
	REQUIRE(socket_receive(side.socket, &mark, 1) && mark == EXITED);
	REQUIRE(!socket_receive(side.socket, &mark, 1));
	child_expect_success(side.child);
}

/* The pause is several of the simulator's counts of threads. */
static void *outlive_main(void *closes)
{
	REQUIRE(!pthread_join(main_thread, NULL));
	if (!side.endpoint.context)
		side_open(&side);
	usleep(100000);
	if (closes)
		close_device();
	leave_mark(WORKED);
	return NULL;
}

static void start_worker(void *closes)
{
	pthread_t thread;

	REQUIRE(!pthread_create(&thread, NULL, outlive_main, closes) && !pthread_detach(thread));
}

static void open_and_work(void)
{
	side_open(&side);
	leave_mark(WORKED);
}

static void open_and_delegate(void)
{
	side_open(&side);
	start_worker(NULL);
}

static void delegate_opening(void)
{
	start_worker(NULL);
}

static void delegate_closing(void)
{
	start_worker(&side);
}

static void main_is_last(void)
{
	watch_child(open_and_work);
}

static void worker_is_last(void)
{
	watch_child(open_and_delegate);
}

static void opened_after_main(void)
{
	watch_child(delegate_opening);
}

static void closed_after_main(void)
{
	watch_child(delegate_closing);
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{ "main-is-last", main_is_last },
		{ "worker-is-last", worker_is_last },
		{ "opened-after-main", opened_after_main },
		{ "closed-after-main", closed_after_main },
		{ 0 },
	};

	return run_named_case(argc, argv, cases);
}
