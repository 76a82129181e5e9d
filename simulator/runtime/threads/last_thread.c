// SPDX-License-Identifier: MIT
/* Notices that main() has exited, counts threads from then on, and calls exit() after the last. */
#include "simulator/runtime/threads/last_thread.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "simulator/runtime/procfs.h"
#include "simulator/runtime/system.h"
#include "simulator/runtime/threads/service_internal.h"
#include "simulator/runtime/threads/thread.h"

#define COUNT_PERIOD (20 * MILLISECOND)

static sigset_t main_mask;
static atomic_bool main_has_exited; /* publishes main_mask */
static bool counting;		    /* the service thread's */

static void main_exits(void *unused)
{
	(void)unused;
	pthread_sigmask(SIG_BLOCK, NULL, &main_mask);
	main_has_exited = true;
	service_look_again();
}

void last_thread_mark_main(void)
{
	static pthread_key_t key;
	static bool has_key;

	main_has_exited = false;
	has_key = has_key || !pthread_key_create(&key, main_exits);
	if (has_key)
		pthread_setspecific(key, &key);
}

static bool only_ours_are_left(void)
{
	const nlink_t ours = 1 + watches_have_thread();
	struct stat tasks;
	char byte;

	/* The main thread stays listed as a zombie, which has no working directory. */
	if (procfs_readlink("self/cwd", &byte, 1) >= 0 || errno != ENOENT)
		return false;
	/* The directory has a link for each thread, beside the usual two. */
	return !procfs_stat("self/task", &tasks) && tasks.st_nlink == 2 + 1 + ours;
}

static void *run_exit_handlers(void *unused)
{
	(void)unused;
	pthread_sigmask(SIG_SETMASK, &main_mask, NULL);
	exit(EXIT_SUCCESS);
}

/* The handlers get a thread like the program's own, since they may use the device or close it. */
static void count(struct timer *timer)
{
	pthread_t thread;

	if (only_ours_are_left() && !pthread_create(&thread, NULL, run_exit_handlers, NULL))
		pthread_detach(thread);
	else
		timer_start(timer, COUNT_PERIOD);
}

static void *stay(void *unused)
{
	static _Atomic uint32_t never;

	while (!never)
		futex_wait(&never, 0, 0);
	return unused;
}

void last_thread_keep_count(void)
{
	static struct thread thread;

	if (main_has_exited && !thread_start(&thread, SERVICE_STACK_SIZE, stay, NULL))
		pthread_detach(thread.handle);
}

void last_thread_review(void)
{
	static struct timer counter = { .expired = count };

	if (!main_has_exited || counting)
		return;
	counting = true;
	timer_start(&counter, 0);
}

void last_thread_forget(void)
{
	counting = false;
}
