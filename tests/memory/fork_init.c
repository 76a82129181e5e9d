// SPDX-License-Identifier: MIT
/* After ibv_fork_init(), libibverbs keeps registered pages out of children by itself. */
#include "tests/memory/owner.h"

enum {
	BYTES = 20000
};

static void fork_init_keeps_dma_with_the_parent(struct link *link)
{
	uint8_t *memory = map_pages(8) + 1;
	struct ibv_mr *mr;
	pid_t child;

	assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
	mr = register_bytes(link, memory, BYTES);
	assert_false(is_shared(memory + PAGE));
	child = fork();
	if (!child)
		_exit(0);
	check_both_ways(link, mr, memory, BYTES, 1);
	expect_success(child);
	OK(ibv_dereg_mr(mr));

	/* libibverbs has now let children have the pages again. */
	child = fork();
	if (!child)
		_exit(memory[BYTES / 2] == POISON);
	expect_success(child);
}

static const struct scenario scenarios[] = { OWNED_ONCE(fork_init_keeps_dma_with_the_parent) };

int main(int argc, char **argv)
{
	/* It must come before the harness registers anything. */
	return ibv_fork_init() ? 1 : harness_main(argc, argv, scenarios, COUNT_OF(scenarios));
}
