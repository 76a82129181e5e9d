// SPDX-License-Identifier: MIT
/* Preloaded into a stock program: a thread that keeps taking the simulator's numbers from it. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/process/hidden.h"

static atomic_uint taken;

static void *meddle(void *unused)
{
	for (;;) {
		for (int fd = NUMBERS - 1; fd >= NUMBERS / 2; fd--) {
			if (!is_hidden(fd))
				continue;
			if (dup2(STDIN_FILENO, fd) != fd || close(fd)) {
				perror("taking a number");
				abort();
			}
			taken++;
		}
		usleep(500);
	}
	return unused;
}

static __attribute__((constructor)) void start(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, meddle, NULL))
		abort();
}

static __attribute__((destructor)) void finish(void)
{
	fprintf(stderr, "took %u numbers\n", taken);
}
