// SPDX-License-Identifier: MIT
/* What other threads, signal handlers and peers do to a buffer as it is registered or released. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "tests/memory/owner.h"

enum {
	PAGES = 16,
	ROUNDS = 40
};

enum writer_kind {
	STORES,
	SYSTEM_CALLS
};

static uint8_t *memory;
static atomic_bool stop;
static atomic_uint sweeps;

static volatile unsigned *counter(size_t page)
{
	return (volatile unsigned *)(memory + page * PAGE + 64);
}

static void start_counting(void)
{
	memory = memset(map_pages(PAGES), 0, PAGES * PAGE);
	sweeps = 0;
	stop = false;
}

static void check_counters(void)
{
	for (size_t page = 0; page < PAGES; page++)
		assert_int_equal(*counter(page), sweeps);
}

static void sweep(void)
{
	for (size_t page = 0; page < PAGES; page++)
		*counter(page) += 1;
	sweeps++;
}

static void *keep_storing(void *unused)
{
	while (!stop)
		sweep();
	return unused;
}

static void *keep_reading(void *unused)
{
	int ends[2];

	OK(pipe(ends));
	for (; !stop; sweeps++) {
		for (size_t page = 0; page < PAGES; page++) {
			const unsigned next = *counter(page) + 1;

			assert_int_equal(write(ends[1], &next, sizeof(next)), sizeof(next));
			assert_int_equal(read(ends[0], (unsigned *)counter(page), sizeof(next)),
					 sizeof(next));
		}
	}
	close(ends[0]);
	close(ends[1]);
	return unused;
}

static void another_thread_loses_nothing(struct link *link, long kind)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct ibv_mr *mr;
		pthread_t thread;

		/* First a region from before the thread, which ends while the thread runs. */
		start_counting();
		mr = register_bytes(link, memory, PAGES * PAGE);
		if (!round)
			assert_int_equal(is_shared(memory), sharing_is_on());
		OK(pthread_create(&thread, NULL, kind == STORES ? keep_storing : keep_reading,
				  NULL));
		AWAIT(sweeps);
		OK(ibv_dereg_mr(mr));
		mr = register_bytes(link, memory + 8, PAGES * PAGE - 8);
		heat(link, mr);
		peer_writes(link, mr, memory + PAGE + 100, 1000, round);
		OK(ibv_dereg_mr(mr));
		stop = true;
		OK(pthread_join(thread, NULL));
		check_counters();
		check_pattern(memory + PAGE + 100, 1000, round);
		OK(munmap(memory, PAGES * PAGE));
	}
}

static void on_alarm(int signal)
{
	(void)signal;
	sweep();
}

static void a_signal_handler_loses_nothing(struct link *link, long microseconds)
{
	const struct itimerval often = { { 0, microseconds }, { 0, microseconds } }, never = { 0 };

	start_counting();
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART },
		     NULL));
	OK(setitimer(ITIMER_REAL, &often, NULL));
	while (sweeps < 200)
		OK(ibv_dereg_mr(register_bytes(link, memory, PAGES * PAGE)));
	OK(setitimer(ITIMER_REAL, &never, NULL));
	check_counters();
}

static void no_dma_after_deregistration(struct link *link, long offset)
{
	const size_t length = PAGES * PAGE - offset;
	uint8_t *start = map_pages(PAGES) + offset;
	struct ibv_mr *mr = register_bytes(link, start, length);

	peer_floods(link, mr, false);
	AWAIT(__atomic_load_n(&start[length - 1], __ATOMIC_ACQUIRE) != POISON);
	OK(ibv_dereg_mr(mr));
	memset(start, POISON, length);
	expect_state(link, IBV_QPS_ERR);
	check_poison(start, length);
}

/* The small region takes the copy path, into a page that the large one would share. */
static void no_page_moves_under_a_peers_copy(struct link *link)
{
	uint8_t *start = map_pages(PAGES);
	struct ibv_mr *before = register_bytes(link, start, PAGES * PAGE), *after;
	struct ibv_mr *small = register_bytes(link, start + 8, 8);

	OK(ibv_dereg_mr(before));
	assert_int_equal(is_shared(start), sharing_is_on());
	check_both_ways(link, small, start + 8, 8, 1);
	OK(ibv_dereg_mr(small));
	assert_false(is_shared(start));

	small = register_bytes(link, start + 8, 8);
	after = register_bytes(link, start, PAGES * PAGE);
	assert_false(is_shared(start));
	OK(ibv_dereg_mr(after));
	OK(ibv_dereg_mr(small));
}

static void last_byte_lands_last(struct link *link, long length)
{
	/* A long region has a partial page at each end, and so takes both paths. */
	uint8_t *start = map_pages(length / PAGE + 2) + (length % PAGE ? 5 : 0);
	struct ibv_mr *mr = register_bytes(link, start, length);

	peer_floods(link, mr, true);
	for (int round = 1; round <= 100; round++) {
		AWAIT(__atomic_load_n(&start[length - 1], __ATOMIC_ACQUIRE) == round);
		for (long i = length - 1; i >= 0; i--)
			if (start[i] != round)
				harness_fail("byte %ld came after the last in write %d", i, round);
		end_sync(link->end);
	}
	OK(ibv_dereg_mr(mr));
}

static const struct scenario scenarios[] = {
	OWNED(another_thread_loses_nothing, STORES),
	OWNED(another_thread_loses_nothing, SYSTEM_CALLS),
	OWNED(a_signal_handler_loses_nothing, 200),
	OWNED(no_dma_after_deregistration, 0),
	OWNED(no_dma_after_deregistration, 100),
	OWNED_ONCE(no_page_moves_under_a_peers_copy),
	OWNED(last_byte_lands_last, 77),
	OWNED(last_byte_lands_last, 65536),
	OWNED(last_byte_lands_last, 100001),
};
HARNESS_MAIN(scenarios)
