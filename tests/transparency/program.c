// SPDX-License-Identifier: MIT
/*
 * usage: transparency-program rdma|memcpy SEED STEPS DIRECTORY
 *
 * Chooses the steps, and prints what the program's memory and files hold after each.
 */
#include "tests/transparency/program.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct step {
	const char *name;
	void (*run)(void);
	unsigned weight;
};

static const struct step steps[] = {
	{ "store", step_store, 3 },
	{ "replace an area", step_replace_area, 4 },
	{ "resize", step_resize, 4 },
	{ "advise", step_advise, 3 },
	{ "discard", step_discard, 2 },
	{ "lock", step_lock, 2 },
	{ "read flags", step_read_flags, 4 },
	{ "fork", step_fork, 2 },
	{ "storing thread", step_storing_thread, 1 },
	{ "futex waiter", step_futex_waiter, 1 },
	{ "asynchronous read", step_asynchronous_read, 1 },
	{ "direct I/O", step_direct_io, 1 },
	{ "reopen a file", step_reopen_file, 1 },
	{ "use a file", step_use_file, 2 },
	{ "close strangers", step_close_strangers, 1 },
	{ "dup over strangers", step_dup_over_strangers, 1 },
	{ "exhaust descriptors", step_exhaust_descriptors, 1 },
	{ "register", step_register, 12 },
	{ "deregister", step_deregister, 4 },
	{ "loopback", step_loopback, 6 },
	{ "with the peer", step_with_peer, 10 },
};

struct area areas[AREAS];

static unsigned short random_state[3];

size_t random_below(size_t limit)
{
	return limit ? nrand48(random_state) % limit : 0;
}

struct area *random_area(void)
{
	return &areas[random_below(AREAS)];
}

struct range random_part(struct range range)
{
	const size_t skipped = random_below(2) ? random_below(range.length) : 0;
	const size_t rest = range.length - skipped;
	const size_t longest = random_below(4) ? rest : MIN(rest, 200);

	return (struct range){ range.start + skipped,
			       longest - (random_below(2) ? random_below(longest) : 0) };
}

/* The range is of whole pages. */
struct range random_pages(struct range range)
{
	const struct range part = random_part((struct range){ range.start, range.length / PAGE });

	return (struct range){ range.start + (part.start - range.start) * PAGE,
			       part.length * PAGE };
}

struct range quiet_bytes(const struct area *area)
{
	return (struct range){ area->start + area->busy, area->length - area->busy };
}

void fill_randomly(struct range range)
{
	uint32_t value = random_below(UINT32_MAX);

	for (size_t i = 0; i < range.length; i++) {
		value = value * 1664525 + 1013904223;
		range.start[i] = value >> 24;
	}
}

uint64_t hash_of(struct range range)
{
	uint64_t hash = range.length;

	for (size_t done = 0; done < range.length; done += sizeof(hash)) {
		uint64_t word = 0;

		if (range.length - done >= sizeof(word))
			memcpy(&word, range.start + done, sizeof(word));
		else
			memcpy(&word, range.start + done, range.length - done);
		hash = (hash ^ hash >> 29 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	}
	return hash;
}

/* Unbuffered, since children print too. */
void observe(const char *format, ...)
{
	char line[512];
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	length = strlen(line);
	line[length++] = '\n';
	REQUIRE(write(STDOUT_FILENO, line, length) == (ssize_t)length);
}

void observe_call(const char *name, long result)
{
	observe("  %s: %s", name, result < 0 ? strerror(errno) : "done");
}

static const struct step *random_step(void)
{
	const struct step *step = steps;
	size_t total = 0, choice;

	for (size_t i = 0; i < COUNT_OF(steps); i++)
		total += steps[i].weight;
	for (choice = random_below(total); choice >= step->weight; step++)
		choice -= step->weight;
	return step;
}

static void observe_areas(void)
{
	static uint64_t last[AREAS];

	for (size_t i = 0; i < AREAS; i++) {
		const uint64_t hash = hash_of(quiet_bytes(&areas[i]));

		if (hash != last[i])
			observe("  area %zu holds %016" PRIx64, i, hash);
		last[i] = hash;
	}
}

int main(int argc, char **argv)
{
	unsigned long seed, count;

	if (argc != 5) {
		fprintf(stderr, "usage: %s rdma|memcpy SEED STEPS DIRECTORY\n", argv[0]);
		return 2;
	}
	seed = strtoul(argv[2], NULL, 0);
	count = strtoul(argv[3], NULL, 0);
	random_state[1] = seed;
	random_state[2] = seed >> 16;
	descriptors_start(argv[4]);
	traffic_start(!strcmp(argv[1], "rdma"));
	memory_start();
	background_start();
	for (unsigned long i = 0; i < count; i++) {
		const struct step *step = random_step();

		observe("step %lu: %s", i, step->name);
		step->run();
		observe_areas();
	}
	background_finish();
	traffic_finish();
	observe_areas();
	observe_files();
	step_fork();
	observe("finished");
	return EXIT_SUCCESS;
}
