// SPDX-License-Identifier: MIT
/* mremap() works on a mapping that --dma share or --check has cut in pieces. */
#include <sys/mman.h>

#include "tests/memory/owner.h"

enum {
	PAGES = 8
};

enum moment {
	WHILE_REGISTERED,
	AFTERWARDS,
	AFTERWARDS_WITH_A_THREAD,
	IN_A_CHILD
};

static bool grows(uint8_t *memory)
{
	uint8_t *expected = MUST(calloc(2, PAGES * PAGE));
	const uint8_t *grown = mremap(memory, PAGES * PAGE, 2 * PAGES * PAGE, MREMAP_MAYMOVE);
	bool good;

	fill_pattern(expected, PAGES * PAGE, 1);
	good = grown != MAP_FAILED && !memcmp(grown, expected, 2 * PAGES * PAGE);
	free(expected);
	return good;
}

static void partly_registered_mapping_grows(struct link *link, long moment)
{
	uint8_t *memory = map_pages(PAGES);
	struct ibv_mr *mr = register_bytes(link, memory + PAGE + 100, 4 * PAGE);

	fill_pattern(memory, PAGES * PAGE, 1);
	if (moment == AFTERWARDS_WITH_A_THREAD)
		start_idle_thread();
	if (moment == AFTERWARDS || moment == AFTERWARDS_WITH_A_THREAD) {
		OK(ibv_dereg_mr(mr));
		mr = NULL;
	}
	if (moment == IN_A_CHILD) {
		const pid_t child = fork();

		if (!child)
			_exit(!grows(memory));
		expect_success(child);
	} else {
		assert_true(grows(memory));
	}
	if (mr)
		OK(ibv_dereg_mr(mr));
}

/* The pages that stay where they are stay registered. */
static void shrunk_mapping_regrows_with_zeros(struct link *link, long kept_pages)
{
	const size_t kept = kept_pages * PAGE;
	uint8_t *memory = map_pages(PAGES);
	struct ibv_mr *mr = register_bytes(link, memory, PAGES * PAGE);

	assert_ptr_equal(mremap(memory, PAGES * PAGE, kept, 0), memory);
	assert_ptr_equal(mremap(memory, kept, PAGES * PAGE, 0), memory);
	check_poison(memory, kept);
	check_zeros(memory + kept, PAGES * PAGE - kept);
	check_both_ways(link, mr, memory, kept, 1);
	OK(ibv_dereg_mr(mr));
}

static void refused_remapping_changes_nothing(struct link *link)
{
	uint8_t *memory = map_pages(PAGES);
	struct ibv_mr *mr = register_bytes(link, memory + PAGE, (PAGES - 1) * PAGE);

	assert_ptr_equal(mremap(memory, PAGES * PAGE, 2 * PAGES * PAGE, 0), MAP_FAILED);
	assert_int_equal(errno, ENOMEM);
	OK(madvise(memory + 4 * PAGE, PAGE, MADV_DONTDUMP));
	assert_ptr_equal(mremap(memory, PAGES * PAGE, 2 * PAGES * PAGE, MREMAP_MAYMOVE),
			 MAP_FAILED);
	assert_int_equal(errno, EFAULT);
	check_poison(memory, PAGES * PAGE);
	check_both_ways(link, mr, memory + PAGE, PAGE, 1);
	OK(ibv_dereg_mr(mr));
}

static const struct scenario scenarios[] = {
	OWNED(partly_registered_mapping_grows, WHILE_REGISTERED),
	OWNED(partly_registered_mapping_grows, AFTERWARDS),
	OWNED(partly_registered_mapping_grows, AFTERWARDS_WITH_A_THREAD),
	OWNED(partly_registered_mapping_grows, IN_A_CHILD),
	OWNED(shrunk_mapping_regrows_with_zeros, 1),
	OWNED(shrunk_mapping_regrows_with_zeros, 4),
	OWNED_ONCE(refused_remapping_changes_nothing),
};
HARNESS_MAIN(scenarios)
