// SPDX-License-Identifier: MIT
/* A child gets its own copy of registered memory, and the adapter stays with the parent's. */
#include <sys/wait.h>

#include "tests/memory/owner.h"

enum {
	BYTES = 20000
};

static void fork_parts_the_two(struct link *link, long temperature)
{
	uint8_t *memory = MUST(malloc(BYTES)), *neighbour = MUST(malloc(100));
	static uint8_t before[BYTES];
	struct ibv_mr *mr = register_bytes(link, memory, BYTES);
	int to_child[2], to_parent[2];
	char token;
	pid_t child;

	if (temperature == HOT)
		heat(link, mr);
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
		free(neighbour);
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
	free(neighbour);
	free(memory);
}

static void system_and_exit_disturb_nothing(struct link *link, long temperature)
{
	uint8_t *memory = MUST(malloc(BYTES));
	struct ibv_mr *mr = register_bytes(link, memory, BYTES);
	pid_t child;

	if (temperature == HOT)
		heat(link, mr);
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
	free(memory);
}

static const struct scenario scenarios[] = {
	COLD_AND_HOT(fork_parts_the_two),
	COLD_AND_HOT(system_and_exit_disturb_nothing),
};
HARNESS_MAIN(scenarios)
