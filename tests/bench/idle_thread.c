// SPDX-License-Identifier: MIT
/* Preloaded, it gives a program a second thread that does nothing, as most real programs have. */
#include <pthread.h>
#include <signal.h>

#include "tests/bench/bench.h"

static void *idle(void *unused)
{
	for (;;)
		pause();
	return unused;
}

__attribute__((constructor)) static void start_idle_thread(void)
{
	pthread_t thread;
	sigset_t all, before;

	/* The program's signals stay with its own threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	MUST(!pthread_create(&thread, NULL, idle, NULL));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
