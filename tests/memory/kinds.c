// SPDX-License-Identifier: MIT
/* Each kind of memory keeps its meaning while it is registered, and afterwards. */
#include <stdio.h>
#include <sys/mman.h>

#include "tests/memory/owner.h"

enum {
	BYTES = 70000,
	MARGIN = 333
};

/* Registers all but the margins, which must stay as they are, and leaves pattern 2. */
static void exercise(struct link *link, uint8_t *memory, size_t size, long temperature)
{
	uint8_t *start = memory + MARGIN;
	const size_t length = size - 2 * MARGIN;
	struct ibv_mr *mr;

	memset(memory, POISON, size);
	fill_pattern(start, length, 9);
	mr = register_bytes(link, start, length);
	if (temperature == HOT)
		heat(link, mr);
	check_pattern(start, length, 9);
	check_both_ways(link, mr, start, length, 1);
	OK(ibv_dereg_mr(mr));
	assert_false(is_shared(start + length / 2));
	check_pattern(start, length, 2);
	check_poison(memory, MARGIN);
	check_poison(start + length, MARGIN);
}

static void whole_pages_are_shared(struct link *link, long temperature)
{
	uint8_t *memory = map_pages(3);
	struct ibv_mr *mr = register_bytes(link, memory + 1, 3 * PAGE - 2);

	if (temperature == HOT)
		heat(link, mr);
	assert_int_equal(is_shared(memory + PAGE), sharing_is_on());
	assert_int_equal(is_shared(memory), sharing_is_on() && temperature == HOT);
	OK(ibv_dereg_mr(mr));
	exercise(link, memory, 3 * PAGE, temperature);
}

static void stack(struct link *link, long temperature)
{
	uint8_t memory[BYTES];

	exercise(link, memory, sizeof(memory), temperature);
}

static void statics(struct link *link, long temperature)
{
	static uint8_t zeroed[BYTES], initialised[BYTES] = { 1 };
	static __thread uint8_t local[BYTES];

	exercise(link, zeroed, BYTES, temperature);
	exercise(link, initialised, BYTES, temperature);
	exercise(link, local, BYTES, temperature);
}

static void heap(struct link *link, long temperature)
{
	for (size_t size = 2 * MARGIN + 1; size < END_BUFFER_SIZE; size *= 3) {
		uint8_t *memory = MUST(malloc(size));

		exercise(link, memory, size, temperature);
		free(memory);
	}
}

static void read_only(struct link *link, long temperature)
{
	uint8_t *memory = map_pages(4);
	struct ibv_mr *mr;
	int ends[2];

	fill_pattern(memory, 4 * PAGE, 1);
	OK(mprotect(memory, 4 * PAGE, PROT_READ));
	allow_finding("protection");
	REFUSED(ibv_reg_mr(link->end->pd, memory, 4 * PAGE, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	mr = MUST(ibv_reg_mr(link->end->pd, memory, 4 * PAGE, IBV_ACCESS_REMOTE_READ));
	if (temperature == HOT)
		heat(link, mr);
	peer_reads(link, mr, memory, 4 * PAGE, 1);

	OK(pipe(ends));
	assert_int_equal(write(ends[1], "x", 1), 1);
	assert_int_equal(read(ends[0], memory + PAGE, 1), -1);
	OK(ibv_dereg_mr(mr));
	assert_int_equal(read(ends[0], memory + PAGE, 1), -1);
}

static uint8_t *map_file(int fd, int flags)
{
	uint8_t *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, flags, fd, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static void files(struct link *link, long temperature)
{
	const int fd = fileno(MUST(tmpfile()));
	static uint8_t contents[BYTES];

	OK(ftruncate(fd, BYTES));
	exercise(link, map_file(fd, MAP_PRIVATE), BYTES, temperature);
	assert_int_equal(pread(fd, contents, BYTES, 0), BYTES);
	for (size_t i = 0; i < BYTES; i++)
		assert_int_equal(contents[i], 0);

	exercise(link, map_file(fd, MAP_SHARED), BYTES, temperature);
	assert_int_equal(pread(fd, contents, BYTES, 0), BYTES);
	check_pattern(contents + MARGIN, BYTES - 2 * MARGIN, 2);
}

static void shared_mapping_keeps_its_alias(struct link *link, long temperature)
{
	uint8_t *memory = map_file(-1, MAP_SHARED | MAP_ANONYMOUS);
	uint8_t *alias = mremap(memory, 0, BYTES, MREMAP_MAYMOVE);
	struct ibv_mr *mr = register_bytes(link, memory, BYTES);

	assert_ptr_not_equal(alias, MAP_FAILED);
	if (temperature == HOT)
		heat(link, mr);
	fill_pattern(alias, BYTES, 1);
	peer_reads(link, mr, memory, BYTES, 1);
	peer_writes(link, mr, memory, BYTES, 2);
	check_pattern(alias, BYTES, 2);
	OK(ibv_dereg_mr(mr));
}

static void one_region_over_several_kinds(struct link *link, long temperature)
{
	uint8_t *memory = map_pages(8);

	assert_ptr_equal(mmap(memory + 2 * PAGE, PAGE, PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 memory + 2 * PAGE);
	exercise(link, memory, 8 * PAGE, temperature);
}

static void untouched_memory_stays_so(struct link *link, long gibibytes)
{
	const size_t size = (size_t)gibibytes << 30;
	uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	uint8_t *residence = MUST(malloc(size / PAGE));
	struct ibv_mr *mr;

	assert_ptr_not_equal(memory, MAP_FAILED);
	mr = register_bytes(link, memory, size);
	peer_writes(link, mr, memory + size - 100, 100, 1);
	for (int registered = 1; registered >= 0; registered--) {
		OK(mincore(memory, size, residence));
		/* The one write may have brought in a huge page. */
		assert_null(memchr(residence, 1, (size - (1 << 30)) / PAGE));
		check_pattern(memory + size - 100, 100, 1);
		if (registered)
			OK(ibv_dereg_mr(mr));
	}
	free(residence);
}

static const struct scenario scenarios[] = {
	COLD_AND_HOT(whole_pages_are_shared),
	COLD_AND_HOT(stack),
	COLD_AND_HOT(statics),
	COLD_AND_HOT(heap),
	COLD_AND_HOT(read_only),
	COLD_AND_HOT(files),
	COLD_AND_HOT(shared_mapping_keeps_its_alias),
	COLD_AND_HOT(one_region_over_several_kinds),
	OWNED(untouched_memory_stays_so, 8),
};
HARNESS_MAIN(scenarios)
