// SPDX-License-Identifier: MIT
/* A child gets its own copy of registered memory, and the adapter stays with the parent's. */
#include <malloc.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "tests/memory/owner.h"

enum {
	BYTES = 20000
};

static void fork_parts_the_two(struct link *link)
{
	uint8_t *memory = map_pages(BYTES / PAGE + 2) + 100, *neighbour = memory - 100;
	static uint8_t before[BYTES];
	struct ibv_mr *mr = register_bytes(link, memory, BYTES);
	int to_child[2], to_parent[2];
	char token;
	pid_t child;

	peer_writes(link, mr, memory, BYTES, 1);
	memcpy(before, memory, BYTES);
	fill_pattern(neighbour, 100, 5);
	OK(pipe(to_child));
	OK(pipe(to_parent));
	child = fork();
	if (!child) {
		bool good = read(to_child[0], &token, 1) == 1 && !memcmp(memory, before, BYTES);

		memset(memory, 0, BYTES);
		memset(neighbour, 0, 100);
		good = good && write(to_parent[1], &token, 1) == 1;
		good = good && read(to_child[0], &token, 1) == 1 && !memory[BYTES / 2];
		_exit(!good);
	}
	close(to_parent[1]);
	check_both_ways(link, mr, memory, BYTES, 2);
	assert_int_equal(write(to_child[1], "", 1), 1);
	assert_int_equal(read(to_parent[0], &token, 1), 1);
	check_pattern(memory, BYTES, 3);
	check_pattern(neighbour, 100, 5);
	check_both_ways(link, mr, memory, BYTES, 4);
	assert_int_equal(write(to_child[1], "", 1), 1);
	expect_success(child);
	OK(ibv_dereg_mr(mr));
}

static void system_and_exit_disturb_nothing(struct link *link)
{
	uint8_t *memory = map_pages(BYTES / PAGE + 1);
	struct ibv_mr *mr = register_bytes(link, memory, BYTES);
	pid_t child;

	peer_writes(link, mr, memory, BYTES, 1);
	assert_int_equal(system("exit 7"), W_EXITCODE(7, 0));
	/* exit() runs the simulator's destructors in the child. */
	child = fork();
	if (!child)
		exit(0);
	expect_success(child);
	check_pattern(memory, BYTES, 1);
	check_both_ways(link, mr, memory, BYTES, 2);
	OK(ibv_dereg_mr(mr));
}

static atomic_bool forks_are_done;

static void *keep_forking(void *block_of_main_heap)
{
	for (int i = 0; i < 30; i++) {
		const pid_t child = fork();

		if (!child) {
			/* Both walk the links of that heap. */
			free(MUST(realloc(block_of_main_heap, 50000)));
			malloc_trim(0);
			_exit(0);
		}
		expect_success(child);
	}
	forks_are_done = true;
	return NULL;
}

/* As under a cache of registrations, the region outlives its block, and holds the heap's links. */
static void threaded_child_gets_a_whole_heap(struct link *link)
{
	uint8_t *freed = MUST(calloc(1, 100000)), *guard = MUST(malloc(2000));
	struct ibv_mr *mr = register_bytes(link, freed, 100000);
	void *blocks[32] = { 0 };
	unsigned seed = 1;
	pthread_t thread;

#ifndef __SANITIZE_ADDRESS__ /* whose allocator keeps no links in freed blocks */
	assert_false(is_shared(freed + 50000));
#endif
	free(freed);
	OK(pthread_create(&thread, NULL, keep_forking, guard));
	while (!forks_are_done) {
		void **block = &blocks[rand_r(&seed) % COUNT_OF(blocks)];

		free(*block);
		*block = malloc(1100 + rand_r(&seed) % 2000);
	}
	OK(pthread_join(thread, NULL));
	for (size_t i = 0; i < COUNT_OF(blocks); i++)
		free(blocks[i]);
	free(guard);
	OK(ibv_dereg_mr(mr));
}

/* With another thread about, shared pages stay so after their region and their device have gone. */
static void fork_after_the_device_is_closed(struct end *e)
{
	struct ibv_device **devices = MUST(ibv_get_device_list(NULL));
	uint8_t *memory = map_pages(4);

	(void)e;
	fill_pattern(memory, 4 * PAGE, 1);
	for (int round = 0; round < 2; round++) {
		struct ibv_context *context = MUST(ibv_open_device(devices[0]));
		struct ibv_pd *pd = MUST(ibv_alloc_pd(context));
		struct ibv_mr *mr = MUST(ibv_reg_mr(pd, memory, 4 * PAGE, ACCESS_ALL));
		const pthread_t thread = start_idle_thread();

		/* The second time round, the thread is gone in time. */
		if (round)
			end_idle_thread(thread);
		OK(ibv_dereg_mr(mr));
		OK(ibv_dealloc_pd(pd));
		OK(ibv_close_device(context));
		assert_int_equal(is_shared(memory), sharing_is_on() && !round);
		check_fork(memory, 4 * PAGE, 1);
		if (!round)
			end_idle_thread(thread);
	}
	ibv_free_device_list(devices);
}

static const struct scenario scenarios[] = {
	OWNED_ONCE(fork_parts_the_two),
	OWNED_ONCE(system_and_exit_disturb_nothing),
	OWNED_ONCE(threaded_child_gets_a_whole_heap),
	SOLO(fork_after_the_device_is_closed, .bare = true),
};
HARNESS_MAIN(scenarios)
