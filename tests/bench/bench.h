// SPDX-License-Identifier: MIT
/* What the benchmark programs share. */
#pragma once

#include <err.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MUST(condition)                           \
	do {                                      \
		if (!(condition))                 \
			err(1, "%s", #condition); \
	} while (0)

static inline double clock_seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static inline double seconds(void)
{
	return clock_seconds(CLOCK_MONOTONIC);
}

static inline void pin_to(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	MUST(!sched_setaffinity(0, sizeof(set), &set));
}

static inline void *map_memory(size_t length, int flags)
{
	void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE,
			    flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	MUST(memory != MAP_FAILED);
	return memory;
}

#define GIB ((size_t)1 << 30)

static inline char *touched_memory(size_t length)
{
	void *memory =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	MUST(memory != MAP_FAILED);
	return memset(memory, 1, length);
}

static inline int by_value(const void *left, const void *right)
{
	const double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static inline double median(double *values, size_t count)
{
	qsort(values, count, sizeof(values[0]), by_value);
	return values[count / 2];
}

/* From fork() until a child that exits at once has been reaped. */
static inline double fork_milliseconds(void)
{
	double times[9];
	const size_t count = sizeof(times) / sizeof(times[0]);

	for (size_t i = 0; i < count; i++) {
		const double start = seconds();
		const pid_t child = fork();

		if (!child)
			_exit(0);
		MUST(child > 0 && waitpid(child, NULL, 0) == child);
		times[i] = (seconds() - start) * 1e3;
	}
	return median(times, count);
}
