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
static void exercise(struct link *link, uint8_t *memory, size_t size)
{
	uint8_t *start = memory + MARGIN;
	const size_t length = size - 2 * MARGIN;
	struct ibv_mr *mr;

	memset(memory, POISON, size);
	fill_pattern(start, length, 9);
	mr = register_bytes(link, start, length);
	check_pattern(start, length, 9);
	check_both_ways(link, mr, start, length, 1);
	OK(ibv_dereg_mr(mr));
	assert_false(is_shared(start + length / 2));
	check_pattern(start, length, 2);
	check_poison(memory, MARGIN);
	check_poison(start + length, MARGIN);
}

static void only_whole_pages_are_shared(struct link *link)
{
	uint8_t *memory = map_pages(3);
	struct ibv_mr *mr = register_bytes(link, memory + 1, 3 * PAGE - 2);

	heat(link, mr);
	assert_false(is_shared(memory));
	assert_int_equal(is_shared(memory + PAGE), sharing_is_on());
	assert_false(is_shared(memory + 2 * PAGE));
	OK(ibv_dereg_mr(mr));
	exercise(link, memory, 3 * PAGE);
}

static void heavy_use_moves_nothing(struct link *link)
{
	uint8_t *memory = map_pages(3);
	const pthread_t thread = start_idle_thread();
	struct ibv_mr *mr = register_bytes(link, memory, 3 * PAGE);

	end_idle_thread(thread);
	heat(link, mr);
	assert_false(is_shared(memory));
	OK(ibv_dereg_mr(mr));
}

static void stack(struct link *link)
{
	uint8_t memory[BYTES];

	exercise(link, memory, sizeof(memory));
}

static void statics(struct link *link)
{
	static uint8_t zeroed[BYTES], initialised[BYTES] = { 1 };
	static __thread uint8_t local[BYTES];

	exercise(link, zeroed, BYTES);
	exercise(link, initialised, BYTES);
	exercise(link, local, BYTES);
}

static void heap(struct link *link)
{
	for (size_t size = 2 * MARGIN + 1; size < END_BUFFER_SIZE; size *= 3) {
		uint8_t *memory = MUST(malloc(size));

		exercise(link, memory, size);
		free(memory);
	}
}

static void read_only(struct link *link)
{
	uint8_t *memory = map_pages(4);
	struct ibv_mr *mr;
	int ends[2];

	fill_pattern(memory, 4 * PAGE, 1);
	OK(mprotect(memory, 4 * PAGE, PROT_READ));
	allow_finding("protection");
	REFUSED(ibv_reg_mr(link->end->pd, memory, 4 * PAGE, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	mr = MUST(ibv_reg_mr(link->end->pd, memory, 4 * PAGE, IBV_ACCESS_REMOTE_READ));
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

static void files(struct link *link)
{
	const int fd = fileno(MUST(tmpfile()));
	static uint8_t contents[BYTES];

	OK(ftruncate(fd, BYTES));
	exercise(link, map_file(fd, MAP_PRIVATE), BYTES);
	assert_int_equal(pread(fd, contents, BYTES, 0), BYTES);
	for (size_t i = 0; i < BYTES; i++)
		assert_int_equal(contents[i], 0);

	exercise(link, map_file(fd, MAP_SHARED), BYTES);
	assert_int_equal(pread(fd, contents, BYTES, 0), BYTES);
	check_pattern(contents + MARGIN, BYTES - 2 * MARGIN, 2);
}

static void shared_mapping_keeps_its_alias(struct link *link)
{
	uint8_t *memory = map_file(-1, MAP_SHARED | MAP_ANONYMOUS);
	uint8_t *alias = mremap(memory, 0, BYTES, MREMAP_MAYMOVE);
	struct ibv_mr *mr = register_bytes(link, memory, BYTES);

	assert_ptr_not_equal(alias, MAP_FAILED);
	fill_pattern(alias, BYTES, 1);
	peer_reads(link, mr, memory, BYTES, 1);
	peer_writes(link, mr, memory, BYTES, 2);
	check_pattern(alias, BYTES, 2);
	OK(ibv_dereg_mr(mr));
}

static void one_region_over_several_kinds(struct link *link)
{
	uint8_t *memory = map_pages(8);

	assert_ptr_equal(mmap(memory + 2 * PAGE, PAGE, PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 memory + 2 * PAGE);
	exercise(link, memory, 8 * PAGE);
}

static void untouched_memory_stays_so(struct link *link, long mebibytes)
{
	const size_t size = (size_t)mebibytes << 20;
	uint8_t *memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t *residence = MUST(malloc(size / PAGE));
	struct ibv_mr *mr;

	assert_ptr_not_equal(memory, MAP_FAILED);
	mr = register_bytes(link, memory, size);
	assert_int_equal(is_shared(memory), sharing_is_on());
	peer_writes(link, mr, memory + size - 100, 100, 1);
	for (int registered = 1; registered >= 0; registered--) {
		OK(mincore(memory, size, residence));
		/* The one write may have brought in a huge page. */
		assert_null(memchr(residence, 1, (size - (512 << 20)) / PAGE));
		check_pattern(memory + size - 100, 100, 1);
		if (registered)
			OK(ibv_dereg_mr(mr));
	}
	free(residence);
}

static const struct scenario scenarios[] = {
	OWNED_ONCE(only_whole_pages_are_shared),
	OWNED_ONCE(heavy_use_moves_nothing),
	OWNED_ONCE(stack),
	OWNED_ONCE(statics),
	OWNED_ONCE(heap),
	OWNED_ONCE(read_only),
	OWNED_ONCE(files),
	OWNED_ONCE(shared_mapping_keeps_its_alias),
	OWNED_ONCE(one_region_over_several_kinds),
	OWNED(untouched_memory_stays_so, 1024),
};
HARNESS_MAIN(scenarios)
