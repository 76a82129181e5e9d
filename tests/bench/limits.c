// SPDX-License-Identifier: MIT
/*
 * The machine's own limits, which the simulator is compared with.
 *
 *	bench-limits line	microseconds for a store on CPU 0 to be seen on CPU 1
 *	bench-limits copy	gigabytes per second of 1 MiB memcpy() calls
 */
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>

#include "tests/bench/bench.h"

enum {
	ROUND_TRIPS = 1000000,
	COPY_BYTES = 1 << 20,
	COPIES = 10000
};

/* Each side polls a line that the other writes, as the two ends of ib_write_lat do. */
static double cache_line(void)
{
	struct {
		_Alignas(4096) atomic_uint count;
	} *lines = map_memory(2 * sizeof(*lines), MAP_SHARED);
	const bool child = !fork();
	double start = 0;

	pin_to(child);
	for (unsigned int i = 1; i <= ROUND_TRIPS; i++) {
		if (i == 2)
			start = seconds();
		if (!child)
			atomic_store_explicit(&lines[1].count, i, memory_order_release);
		while (atomic_load_explicit(&lines[child].count, memory_order_acquire) != i)
			continue;
		if (child)
			atomic_store_explicit(&lines[0].count, i, memory_order_release);
	}
	if (child)
		_exit(0);
	start = seconds() - start;
	wait(NULL);
	return start / ROUND_TRIPS / 2 * 1e6;
}

static double copy(void)
{
	char *from = map_memory(COPY_BYTES, MAP_PRIVATE), *to = map_memory(COPY_BYTES, MAP_PRIVATE);
	double start;

	pin_to(1);
	memset(from, 1, COPY_BYTES);
	memset(to, 2, COPY_BYTES);
	start = seconds();
	for (unsigned int i = 0; i < COPIES; i++) {
		memcpy(to, from, COPY_BYTES);
		__asm__ volatile("" : : "r"(to) : "memory");
	}
	return (double)COPY_BYTES * COPIES / (seconds() - start) / 1e9;
}

int main(int argc, char **argv)
{
	if (argc != 2 || (strcmp(argv[1], "line") != 0 && strcmp(argv[1], "copy") != 0))
		errx(2, "say line or copy");
	printf("%g\n", argv[1][0] == 'l' ? cache_line() : copy());
	return 0;
}
