// SPDX-License-Identifier: MIT
/* What the program has told Linux about a mapping outlasts a registration. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/memory/owner.h"

enum {
	PAGES = 4,
	/* Beside madvise()'s numbers. */
	LOCK = -1,
	PROTECTION_KEY = -2,
};

struct flags {
	char text[400];
};

static struct flags flags_at(const uint8_t *address)
{
	FILE *smaps = MUST(fopen("/proc/self/smaps", "re"));
	struct flags flags = { "" };
	bool inside = false;
	char line[200];

	while (fgets(line, sizeof(line), smaps)) {
		const size_t used = strlen(flags.text);
		char *rest;
		const uintptr_t start = strtoul(line, &rest, 16);

		if (*rest == '-')
			inside = start <= (uintptr_t)address &&
				 (uintptr_t)address < strtoul(rest + 1, NULL, 16);
		else if (inside && (strstr(line, "VmFlags:") || strstr(line, "ProtectionKey:")))
			snprintf(flags.text + used, sizeof(flags.text) - used, "%s", line);
	}
	OK(fclose(smaps));
	return flags;
}

/* Gives false if this machine lacks the feature. */
static bool set_flag(uint8_t *memory, long flag)
{
	static int key;

	/* The sanitizers' mlock() does nothing. */
	if (flag == LOCK)
		return !syscall(SYS_mlock, memory, PAGES * PAGE);
	if (flag != PROTECTION_KEY)
		return !madvise(memory, PAGES * PAGE, (int)flag);
	key = key ?: pkey_alloc(0, 0);
	return key > 0 && !pkey_mprotect(memory, PAGES * PAGE, PROT_READ | PROT_WRITE, key);
}

static void flagged_mapping_is_left_alone(struct link *link, long flag)
{
	uint8_t *memory = map_pages(PAGES);
	const bool is_set = set_flag(memory, flag);
	const struct flags before = flags_at(memory);
	struct ibv_mr *mr = register_bytes(link, memory, PAGES * PAGE);

	assert_int_equal(is_shared(memory), sharing_is_on() && !is_set);
	check_both_ways(link, mr, memory, PAGES * PAGE, 1);
	OK(ibv_dereg_mr(mr));
	assert_string_equal(flags_at(memory).text, before.text);
}

/* What a child finds: 0 for no page, 1 for zeros, 2 for data. */
static int childs_view(const uint8_t *memory)
{
	const pid_t child = fork();
	int status;

	if (!child)
		_exit(syscall(SYS_msync, memory, PAGE, MS_ASYNC) ? 0 : 1 + !!memory[0]);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

/* The twin gets the same calls, but is never registered. */
static void flag_set_meanwhile_stays(struct link *link, long flag)
{
	uint8_t *memory = map_pages(PAGES), *twin = map_pages(PAGES);
	struct ibv_mr *mr = register_bytes(link, memory, PAGES * PAGE);

	assert_int_equal(is_shared(memory), sharing_is_on());
	assert_int_equal(set_flag(memory, flag), set_flag(twin, flag));
	assert_int_equal(childs_view(memory), childs_view(twin));
	check_both_ways(link, mr, memory, PAGES * PAGE, 1);
	OK(ibv_dereg_mr(mr));
	assert_false(is_shared(memory));
	assert_string_equal(flags_at(memory).text, flags_at(twin).text);
	check_pattern(memory, PAGES * PAGE, 2);
}

static void flag_outlasts_discarding(struct link *link, long flag)
{
	uint8_t *memory = map_pages(PAGES), *twin = map_pages(PAGES);
	struct ibv_mr *mr = register_bytes(link, memory, PAGES * PAGE);

	assert_int_equal(set_flag(memory, flag), set_flag(twin, flag));
	assert_int_equal(madvise(memory, PAGES * PAGE, MADV_DONTNEED),
			 madvise(twin, PAGES * PAGE, MADV_DONTNEED));
	assert_memory_equal(memory, twin, PAGES * PAGE);
	OK(ibv_dereg_mr(mr));
	assert_string_equal(flags_at(memory).text, flags_at(twin).text);
}

#define FOR_EACH_FLAG(function)                                                                   \
	OWNED(function, LOCK), OWNED(function, PROTECTION_KEY), OWNED(function, MADV_WIPEONFORK), \
		OWNED(function, MADV_DONTFORK), OWNED(function, MADV_DONTDUMP),                   \
		OWNED(function, MADV_HUGEPAGE)

static const struct scenario scenarios[] = {
	FOR_EACH_FLAG(flagged_mapping_is_left_alone),
	FOR_EACH_FLAG(flag_set_meanwhile_stays),
	OWNED(flag_outlasts_discarding, LOCK),
	OWNED(flag_outlasts_discarding, MADV_WIPEONFORK),
};
HARNESS_MAIN(scenarios)
