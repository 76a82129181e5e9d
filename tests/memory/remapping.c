// SPDX-License-Identifier: MIT
/* What the program may do to its memory while it is registered, and afterwards. */
#include <stdio.h>
#include <sys/mman.h>

#include "tests/memory/owner.h"

enum {
	PAGES = 8,
	READ_WRITE = PROT_READ | PROT_WRITE
};

/* Shared pages are not given back while the process has several threads. */
enum company {
	ALONE,
	WITH_A_THREAD
};

/* Leaves pattern 2 in the first `length` bytes. */
static void use_and_release(struct link *link, uint8_t *memory, size_t size, size_t length,
			    long company)
{
	struct ibv_mr *mr = register_bytes(link, memory, size);

	check_both_ways(link, mr, memory, length, 1);
	if (company == WITH_A_THREAD)
		start_idle_thread();
	OK(ibv_dereg_mr(mr));
}

static void realloc_and_free(struct link *link, size_t size, long company)
{
	uint8_t *memory = MUST(malloc(size));

	use_and_release(link, memory, size, 30000, company);
	memory = MUST(realloc(memory, 50 * size));
	check_pattern(memory, 30000, 2);
	memset(memory, 1, 50 * size);
	free(memory);
	memory = MUST(calloc(1, size));
	check_zeros(memory, size);
	free(memory);
}

static void in_the_heap(struct link *link, long company)
{
	realloc_and_free(link, 30000, company);
}

/* malloc() maps a block of this size, and realloc() remaps it. */
static void in_a_mapped_block(struct link *link, long company)
{
	realloc_and_free(link, 1 << 20, company);
}

static void protect_and_discard_afterwards(struct link *link, long company)
{
	uint8_t *memory = map_pages(PAGES);
	int ends[2];

	use_and_release(link, memory, PAGES * PAGE, PAGE, company);
	OK(mprotect(memory, PAGES * PAGE, PROT_READ));
	OK(pipe(ends));
	assert_int_equal(write(ends[1], "x", 1), 1);
	assert_int_equal(read(ends[0], memory, 1), -1);
	check_pattern(memory, PAGE, 2);
	OK(mprotect(memory, PAGES * PAGE, READ_WRITE));
	OK(madvise(memory, PAGES * PAGE, MADV_DONTNEED));
	check_zeros(memory, PAGES * PAGE);
	memset(memory, 1, PAGES * PAGE);
	OK(madvise(memory, PAGES * PAGE, MADV_FREE));
}

static void protection_outlasts_the_region(struct link *link, long protection)
{
	uint8_t *memory = map_pages(PAGES);
	struct ibv_mr *mr = register_bytes(link, memory, PAGES * PAGE);
	int ends[2];

	peer_writes(link, mr, memory, 3 * PAGE, 1);
	OK(mprotect(memory + PAGE, PAGE, protection));
	OK(ibv_dereg_mr(mr));
	OK(pipe(ends));
	assert_int_equal(write(ends[1], "x", 1), 1);
	assert_int_equal(read(ends[0], memory + PAGE, 1), -1);
	OK(mprotect(memory + PAGE, PAGE, READ_WRITE));
	check_pattern(memory, 3 * PAGE, 1);
}

enum replacement {
	MAP_AGAIN,
	DISCARD
};

static void old_key_keeps_the_old_pages(struct link *link, long replacement)
{
	uint8_t *memory = map_pages(PAGES);
	struct ibv_mr *old = register_bytes(link, memory, PAGES * PAGE), *new;

	fill_pattern(memory, 2 * PAGE, 1);
	if (replacement == DISCARD) {
		OK(madvise(memory, PAGES * PAGE, MADV_DONTNEED));
	} else {
		OK(munmap(memory, PAGES * PAGE));
		assert_ptr_equal(mmap(memory, PAGES * PAGE, READ_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
				 memory);
	}
	check_zeros(memory, PAGES * PAGE);
	new = register_bytes(link, memory, PAGES * PAGE);
	if (sharing_is_on()) {
		peer_reads(link, old, memory, 2 * PAGE, 1);
		peer_writes(link, old, memory, 2 * PAGE, 2);
		check_zeros(memory, PAGES * PAGE);
		check_both_ways(link, new, memory, 2 * PAGE, 3);
		peer_reads(link, old, memory, 2 * PAGE, 2);
	} else {
		/* The limit that docs/memory.md states: the copy path goes by address. */
		check_both_ways(link, old, memory, 2 * PAGE, 3);
	}
	OK(ibv_dereg_mr(old));
	peer_reads(link, new, memory, 2 * PAGE, 4);
	OK(ibv_dereg_mr(new));
	check_pattern(memory, 2 * PAGE, 4);
}

static void unmapped_memory_harms_nobody(struct link *link, long pages)
{
	uint8_t *memory = map_pages(pages);
	struct ibv_mr *mr = register_bytes(link, memory, pages * PAGE);

	OK(munmap(memory, pages * PAGE));
	if (sharing_is_on()) {
		peer_writes(link, mr, memory, PAGE, 1);
		peer_reads(link, mr, memory, PAGE, 1);
	} else {
		peer_is_refused(link, mr, memory);
		expect_finding("stale-registration", NULL);
	}
	OK(ibv_dereg_mr(mr));
}

static void moved_memory_keeps_its_bytes(struct link *link, long pages)
{
	uint8_t *memory = map_pages(PAGES), *moved;
	struct ibv_mr *mr = register_bytes(link, memory, PAGES * PAGE);

	peer_writes(link, mr, memory, 2 * PAGE, 1);
	moved = mremap(memory, PAGES * PAGE, pages * PAGE, MREMAP_MAYMOVE);
	assert_ptr_not_equal(moved, MAP_FAILED);
	check_zeros(moved + PAGES * PAGE, (pages - PAGES) * PAGE);
	fill_pattern(moved + PAGES * PAGE, (pages - PAGES) * PAGE, 2);
	OK(ibv_dereg_mr(mr));
	assert_false(is_shared(moved));
	check_pattern(moved, 2 * PAGE, 1);
	check_pattern(moved + PAGES * PAGE, (pages - PAGES) * PAGE, 2);
}

static long bytes_read_so_far(void)
{
	FILE *counts = MUST(fopen("/proc/self/io", "re"));
	char line[64];

	assert_non_null(fgets(line, sizeof(line), counts));
	OK(fclose(counts));
	return strtol(line + strlen("rchar:"), NULL, 10);
}

/* The simulator looks for moved pages in /proc, so what it reads there measures its work. */
static long cost_of_deregistering_unmapped(const struct link *link, size_t count)
{
	struct ibv_mr *mrs[count];
	long before;

	for (size_t i = 0; i < count; i++)
		mrs[i] = register_bytes(link, map_pages(1), PAGE);
	assert_int_equal(is_shared(mrs[count - 1]->addr), sharing_is_on());
	before = bytes_read_so_far();
	for (size_t i = 0; i < count; i++) {
		OK(munmap((uint8_t *)mrs[i]->addr - PAGE, 3 * PAGE));
		OK(ibv_dereg_mr(mrs[i]));
	}
	return bytes_read_so_far() - before;
}

static void deregistering_unmapped_memory_scales(struct link *link, long count)
{
	const long few = cost_of_deregistering_unmapped(link, count);

	assert_in_range(cost_of_deregistering_unmapped(link, 4 * count), 0, 4 * few + 1000);
}

static const struct scenario scenarios[] = {
	OWNED(in_the_heap, ALONE),
	OWNED(in_the_heap, WITH_A_THREAD),
	OWNED(in_a_mapped_block, ALONE),
	OWNED(in_a_mapped_block, WITH_A_THREAD),
	OWNED(protect_and_discard_afterwards, ALONE),
	OWNED(protect_and_discard_afterwards, WITH_A_THREAD),
	OWNED(protection_outlasts_the_region, PROT_READ),
	OWNED(protection_outlasts_the_region, PROT_NONE),
	OWNED(old_key_keeps_the_old_pages, MAP_AGAIN),
	OWNED(old_key_keeps_the_old_pages, DISCARD),
	OWNED(unmapped_memory_harms_nobody, 4),
	OWNED(moved_memory_keeps_its_bytes, 100),
	OWNED(deregistering_unmapped_memory_scales, 100),
};
HARNESS_MAIN(scenarios)
