// SPDX-License-Identifier: MIT
/* A user's program: threads that move data, and then the mistake that the argument names. */
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/preload/loopback.h"

enum {
	THREADS = 3,
	ROUNDS = 10
};

static volatile int shared;

static void *work(void *unused)
{
	struct loopback loopback;

	loopback_open(&loopback);
	for (int i = 0; i < ROUNDS; i++)
		loopback_exchange(&loopback);
	loopback_close(&loopback);
	return unused;
}

static void *race(void *unused)
{
	shared++;
	return unused;
}

static void in_threads(void *(*body)(void *))
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, body, NULL));
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_join(threads[i], NULL));
}

int main(int argc, char **argv)
{
	const char *mistake = argc > 1 ? argv[1] : "";
	struct loopback loopback;

	in_threads(work);
	loopback_open(&loopback);
	loopback_exchange(&loopback);
	if (!strcmp(mistake, "overflow"))
		loopback.buffer[loopback.mr->length] = 1;
	if (!strcmp(mistake, "wild"))
		*(int *)(uintptr_t)(shared + 16) = 1;
	if (!strcmp(mistake, "arithmetic"))
		shared = INT_MAX - 1 + argc;
	if (!strcmp(mistake, "race"))
		in_threads(race);
	loopback_close(&loopback);
	return 0;
}
