// SPDX-License-Identifier: MIT
/*
 * Tells memcheck or AddressSanitizer that a buffer is the adapter's, so that the tool reports a
 * read that comes before the completion. Afterwards the tool knows what it knew before.
 *
 * Only a strict run does this. Neither tool has warnings: AddressSanitizer ends the program, and
 * memcheck's reports count for --error-exitcode.
 */
#include <dlfcn.h>
#include <sys/param.h>

#include "simulator/observe/check/internal.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/system.h"

enum {
	/* Memcheck's knowledge of a byte takes a byte to keep. */
	MOST_FOR_MEMCHECK = 64 << 10,
	POISONED_BY_USER = 0xf7, /* in AddressSanitizer's shadow */
};

/* All NULL unless the program has that runtime. */
static struct {
	void (*poison)(const volatile void *start, size_t length);
	void (*unpoison)(const volatile void *start, size_t length);
	void *(*find_poison)(void *start, size_t length);
	size_t scale, offset; /* of its shadow */
} asan;

static bool has_memcheck;

static void find_tools(void)
{
	void (*get_mapping)(size_t * scale, size_t * offset) =
		dlsym(RTLD_DEFAULT, "__asan_get_shadow_mapping");

	has_memcheck = WITH_VALGRIND && under_valgrind();
	if (!get_mapping) {
		dlerror(); /* it is not the program's error */
		return;
	}
	get_mapping(&asan.scale, &asan.offset);
	asan.find_poison = dlsym(RTLD_DEFAULT, "__asan_region_is_poisoned");
	asan.unpoison = dlsym(RTLD_DEFAULT, "__asan_unpoison_memory_region");
	asan.poison = dlsym(RTLD_DEFAULT, "__asan_poison_memory_region");
}

void poison_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (diag_is_strict())
		pthread_once(&once, find_tools);
}

bool poison_is_possible(void)
{
	return asan.poison || has_memcheck;
}

/* The whole granules of the shadow that a buffer covers, so that no neighbour is touched. */
static size_t granules_of(uint64_t address, uint32_t length, void **start)
{
	const uint64_t size = UINT64_C(1) << asan.scale;
	const uint64_t first = roundup(address, size), end = (address + length) / size * size;

	*start = as_pointer(first);
	return first < end ? end - first : 0;
}

/* A buffer that the program has freed meanwhile has the allocator's poison, which is to stay. */
static __attribute__((no_sanitize("address"))) bool has_our_poison(const void *start)
{
	return *(const uint8_t *)(((uintptr_t)start >> asan.scale) + asan.offset) ==
	       POISONED_BY_USER;
}

static bool make_undefined(struct poison *poison, void *start, uint32_t length)
{
	poison->validity = calloc(1, length);
	if (poison->validity && VALGRIND_GET_VBITS(start, poison->validity, length) == 1) {
		VALGRIND_MAKE_MEM_UNDEFINED(start, length);
		return true;
	}
	free(poison->validity);
	poison->validity = NULL;
	return false;
}

/* A bit is defined if it was before, or has become so since. */
static void restore_validity(struct poison *poison, void *start, uint32_t length)
{
	uint8_t *now = calloc(1, length);

	if (now && VALGRIND_GET_VBITS(start, now, length) == 1) {
		for (uint32_t i = 0; i < length; i++)
			now[i] &= poison->validity[i];
		(void)VALGRIND_SET_VBITS(start, now, length);
	}
	free(now);
	free(poison->validity);
	poison->validity = NULL;
}

void poison_begin(struct poison *poison, const struct region *region, uint64_t address,
		  uint32_t length)
{
	size_t size;
	void *start;

	if (has_memcheck) {
		poison->is_on =
			make_undefined(poison, as_pointer(address), MIN(length, MOST_FOR_MEMCHECK));
		return;
	}
	size = granules_of(address, length, &start);
	/* The adapter fills shared pages with memmove(), which the sanitizer would see. */
	poison->is_on = size && !region->span.segment && !asan.find_poison(start, size);
	if (poison->is_on)
		asan.poison(start, size);
}

void poison_end(struct poison *poison, uint64_t address, uint32_t length)
{
	size_t size;
	void *start;

	if (!poison->is_on)
		return;
	poison->is_on = false;
	if (has_memcheck) {
		restore_validity(poison, as_pointer(address), MIN(length, MOST_FOR_MEMCHECK));
		return;
	}
	size = granules_of(address, length, &start);
	if (has_our_poison(start))
		asan.unpoison(start, size);
}
