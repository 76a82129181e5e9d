// SPDX-License-Identifier: MIT
/* Steps that make, change and look at the areas. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/transparency/program.h"

/* Opened beforehand, so that flags can be read while no descriptor is free. */
static FILE *smaps;

static struct range all_of(const struct area *area)
{
	return (struct range){ area->start, area->length };
}

static size_t random_length(bool from_malloc)
{
	return from_malloc ? 1 + random_below(AREA_PAGES * PAGE)
			   : (2 + random_below(AREA_PAGES - 1)) * PAGE;
}

static uint8_t *map(size_t length, int protection)
{
	uint8_t *start = mmap(NULL, length, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(start != MAP_FAILED);
	return start;
}

static void allocate(struct area *area)
{
	area->from_malloc = !random_below(3);
	area->length = random_length(area->from_malloc);
	area->start = area->from_malloc ? malloc(area->length)
					: map(area->length, PROT_READ | PROT_WRITE);
	REQUIRE(area->start);
	fill_randomly(all_of(area));
}

void memory_start(void)
{
	smaps = fopen("/proc/self/smaps", "re");
	REQUIRE(smaps);
	keep_descriptor(fileno(smaps));
	for (size_t i = 0; i < AREAS; i++)
		allocate(&areas[i]);
}

void step_store(void)
{
	fill_randomly(random_part(quiet_bytes(random_area())));
}

void step_replace_area(void)
{
	struct area *area = random_area();

	if (area->busy)
		return;
	retire_regions(area);
	if (area->from_malloc)
		free(area->start);
	else
		observe_call("munmap", munmap(area->start, area->length));
	allocate(area);
}

static void reallocate(struct area *area, size_t length)
{
	area->start = realloc(area->start, length);
	REQUIRE(area->start);
	if (length > area->length)
		fill_randomly((struct range){ area->start + area->length, length - area->length });
	area->length = length;
}

/*
 * A named target is used only for growth: whether Linux moves several mappings in one call, and
 * what it has unmapped when it refuses, depends on its version.
 */
static void remap(struct area *area, size_t length)
{
	uint8_t *target = length > area->length && random_below(2) ? map(length, PROT_NONE) : NULL;
	uint8_t *start = mremap(area->start, area->length, length,
				MREMAP_MAYMOVE | (target ? MREMAP_FIXED : 0), target);

	observe_call("mremap", start == MAP_FAILED ? -1 : 0);
	if (start == MAP_FAILED)
		return;
	REQUIRE(!target || start == target);
	area->start = start;
	area->length = length;
}

void step_resize(void)
{
	struct area *area = random_area();

	if (area->busy)
		return;
	retire_regions(area);
	if (area->from_malloc)
		reallocate(area, random_length(true));
	else
		remap(area, random_length(false));
}

/* Gives NULL if the choice falls on one whose pages are not the step's to change. */
static struct area *random_mapped_area(void)
{
	struct area *area = random_area();

	return area->from_malloc || area->busy ? NULL : area;
}

static struct range some_or_all_pages(const struct area *area)
{
	return random_below(3) ? all_of(area) : random_pages(all_of(area));
}

void step_advise(void)
{
	static const int advice[] = { MADV_DONTFORK,   MADV_DOFORK,	MADV_WIPEONFORK,
				      MADV_KEEPONFORK, MADV_DONTDUMP,	MADV_DODUMP,
				      MADV_HUGEPAGE,   MADV_NOHUGEPAGE, MADV_WILLNEED };
	const struct area *area = random_mapped_area();
	const int choice = advice[random_below(COUNT_OF(advice))];
	struct range range;

	if (!area)
		return;
	range = some_or_all_pages(area);
	observe("  advice %d for area %td", choice, area - areas);
	observe_call("madvise", madvise(range.start, range.length, choice));
}

void step_discard(void)
{
	const struct area *area = random_mapped_area();
	const int advice = random_below(3) ? MADV_DONTNEED : MADV_FREE;
	struct range range;

	if (!area)
		return;
	range = random_pages(all_of(area));
	retire_regions(area);
	observe_call("madvise", madvise(range.start, range.length, advice));
	/* Linux takes such pages when it pleases, until they are written. */
	if (advice == MADV_FREE)
		fill_randomly(range);
}

void step_lock(void)
{
	const struct area *area = random_mapped_area();
	struct range range;

	if (!area)
		return;
	range = some_or_all_pages(area);
	if (random_below(2))
		observe_call("mlock", mlock(range.start, range.length));
	else
		observe_call("munlock", munlock(range.start, range.length));
}

static void observe_flags_at(uintptr_t address)
{
	bool inside = false;
	char line[512];

	rewind(smaps);
	while (fgets(line, sizeof(line), smaps)) {
		char *rest;
		const uintptr_t start = strtoul(line, &rest, 16);

		if (*rest == '-') {
			inside = start <= address && address < strtoul(rest + 1, NULL, 16);
		} else if (inside && !strncmp(line, "VmFlags:", strlen("VmFlags:"))) {
			observe("  %.*s", (int)strcspn(line, "\n"), line);
			inside = false;
		}
	}
}

void step_read_flags(void)
{
	const struct area *area = random_area();

	observe_flags_at((uintptr_t)area->start + random_below(area->length));
}

/* Pages under MADV_DONTFORK are absent. */
static bool is_mapped(const uint8_t *address)
{
	return !syscall(SYS_msync, (uintptr_t)address & -PAGE, 1, MS_ASYNC);
}

static void observe_and_overwrite(const struct area *area)
{
	const struct range quiet = quiet_bytes(area);
	uint64_t hash = 0;
	size_t absent = 0;

	for (size_t done = 0; done < quiet.length; done += PAGE) {
		const struct range page = { quiet.start + done, MIN(PAGE, quiet.length - done) };

		if (is_mapped(page.start)) {
			hash = 3 * hash + hash_of(page);
			memset(page.start, 0xdd, page.length);
		} else {
			absent++;
		}
	}
	observe("  the child's area %td holds %016" PRIx64 " and lacks %zu pages", area - areas,
		hash, absent);
}

static void exercise_heap(void)
{
	uint8_t *blocks[64];

	for (size_t i = 0; i < COUNT_OF(blocks); i++) {
		blocks[i] = malloc(1100 + 100 * i);
		REQUIRE(blocks[i]);
		memset(blocks[i], (int)i, 1100);
	}
	for (size_t i = 0; i < COUNT_OF(blocks); i++) {
		REQUIRE(blocks[i][0] == i && blocks[i][1099] == i);
		free(blocks[i]);
	}
}

void step_fork(void)
{
	const pid_t child = child_start();
	int status;

	if (!child) {
		for (size_t i = 0; i < AREAS; i++)
			observe_and_overwrite(&areas[i]);
		exercise_heap();
		observe_files();
		_exit(EXIT_SUCCESS);
	}
	REQUIRE(waitpid(child, &status, 0) == child);
	observe("  the child's status is %#x", status);
}
