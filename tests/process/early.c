// SPDX-License-Identifier: MIT
/* Registers a fork handler before the simulator has started. */
#include "tests/process/early.h"

#include <pthread.h>
#include <stddef.h>

void (*early_before_fork)(void);

static void prepare(void)
{
	if (early_before_fork)
		early_before_fork();
}

__attribute__((constructor)) static void start(void)
{
	pthread_atfork(prepare, NULL, NULL);
}
