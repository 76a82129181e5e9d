// SPDX-License-Identifier: MIT
/* However regions overlap, and in whatever order they come and go, there is one memory. */
#include <glob.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "tests/memory/owner.h"

enum {
	ARENA = END_BUFFER_SIZE,
	REGIONS = 6,
	STEPS = 1500
};

static void repeated(struct link *link, long count)
{
	uint8_t *memory = map_pages(4);
	struct ibv_mr *mrs[count];

	for (long i = 0; i < count; i++)
		mrs[i] = register_bytes(link, memory, 4 * PAGE);
	for (long i = 0; i < count; i++) {
		assert_int_equal(is_shared(memory), sharing_is_on());
		check_both_ways(link, mrs[i], memory, 4 * PAGE, i);
		peer_reads(link, mrs[count - 1], memory, 4 * PAGE, i + 1);
		OK(ibv_dereg_mr(mrs[i]));
	}
	assert_false(is_shared(memory));
	check_pattern(memory, 4 * PAGE, count);
}

static ino_t inode_of_own_memfd(void)
{
	struct stat status = { 0 };
	glob_t fds;

	OK(glob("/proc/self/fd/*", 0, NULL, &fds));
	for (size_t i = 0; i < fds.gl_pathc; i++) {
		char target[64] = "";

		if (readlink(fds.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
		    !strcmp(target, "/memfd:softhca (deleted)"))
			OK(stat(fds.gl_pathv[i], &status));
	}
	globfree(&fds);
	return status.st_ino;
}

/* In all processes. */
static long count_views_of_own_memory(void)
{
	char inode[32], line[512];
	long views = 0;
	glob_t files;

	snprintf(inode, sizeof(inode), " %ju ", (uintmax_t)inode_of_own_memfd());
	OK(glob("/proc/[0-9]*/maps", 0, NULL, &files));
	for (size_t i = 0; i < files.gl_pathc; i++) {
		FILE *maps = fopen(files.gl_pathv[i], "re");

		if (!maps)
			continue;
		while (fgets(line, sizeof(line), maps))
			views += strstr(line, inode) && strstr(line, "/memfd:softhca ");
		OK(fclose(maps));
	}
	globfree(&files);
	return views;
}

static void views_of_past_regions_do_not_pile_up(struct link *link, long count)
{
	uint8_t *memory = map_pages(4);

	for (long i = 0; i < count; i++) {
		struct ibv_mr *mr = register_bytes(link, memory, 4 * PAGE);

		check_both_ways(link, mr, memory, 4 * PAGE, i);
		OK(ibv_dereg_mr(mr));
	}
	assert_in_range(count_views_of_own_memory(), 2, 20);
}

static size_t below(unsigned *seed, size_t limit)
{
	return rand_r(seed) % limit;
}

static struct ibv_mr *register_some(struct link *link, uint8_t *arena, unsigned *seed)
{
	size_t offset = below(seed, ARENA), length = 1 + below(seed, ARENA - offset);

	if (below(seed, 3) == 0) {
		offset -= offset % PAGE;
		length = roundup(length, PAGE);
	} else if (below(seed, 2)) {
		length = MIN(length, 300);
	}
	return register_bytes(link, arena + offset, MIN(length, ARENA - offset));
}

static void fork_and_scribble(uint8_t *arena, const uint8_t *model)
{
	const pid_t child = fork();

	if (!child) {
		const bool differs = memcmp(arena, model, ARENA) != 0;

		memset(arena, 0, ARENA);
		_exit(differs);
	}
	expect_success(child);
}

/* Random steps, against a plain array that no adapter knows of. */
static void random_steps(struct link *link, long first_seed)
{
	uint8_t *arena = map_pages(ARENA / PAGE), *model = map_pages(ARENA / PAGE);
	struct ibv_mr *mrs[REGIONS];
	unsigned seed = first_seed;

	for (int i = 0; i < REGIONS; i++)
		mrs[i] = register_some(link, arena, &seed);
	for (uint32_t step = 0; step < STEPS; step++) {
		struct ibv_mr **mr = &mrs[below(&seed, REGIONS)];
		const size_t skipped = below(&seed, (*mr)->length);
		const size_t length = 1 + below(&seed, (*mr)->length - skipped);
		uint8_t *start = (uint8_t *)(*mr)->addr + skipped;
		const size_t choice = below(&seed, 40);

		if (choice == 0) {
			fork_and_scribble(arena, model);
		} else if (choice < 20) {
			OK(ibv_dereg_mr(*mr));
			*mr = register_some(link, arena, &seed);
		} else {
			check_both_ways(link, *mr, start, length, step);
			fill_pattern(model + (start - arena), length, step + 1);
		}
		if (memcmp(arena, model, ARENA) != 0)
			harness_fail("step %u, of kind %zu, changed other bytes", step, choice);
	}
	for (int i = 0; i < REGIONS; i++)
		OK(ibv_dereg_mr(mrs[i]));
	assert_memory_equal(arena, model, ARENA);
	for (size_t offset = 0; offset < ARENA; offset += PAGE)
		assert_false(is_shared(arena + offset));
}

static const struct scenario scenarios[] = {
	OWNED(repeated, 2),
	OWNED(repeated, 100),
	OWNED(views_of_past_regions_do_not_pile_up, 100),
	OWNED(random_steps, 1),
	OWNED(random_steps, 2),
};
HARNESS_MAIN(scenarios)
