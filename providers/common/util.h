// SPDX-License-Identifier: MIT
// Small helpers for all providers.
#pragma once

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define FAST_PATH __attribute__((always_inline)) static inline

enum {
	CACHE_LINE = 64
};

static inline uint32_t min_u32(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static inline uint32_t max_u32(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

/* The alignment is a power of two. */
static inline size_t align_up(size_t value, size_t alignment)
{
	return (value + alignment - 1) & ~(alignment - 1);
}

/* The exponent of the smallest power of two that is not below the value. */
static inline uint32_t log2_up(uint32_t value)
{
	return value <= 1 ? 0 : 32 - __builtin_clz(value - 1);
}

/* Zeroed, and sharing no cache line with another allocation. */
static inline void *alloc_lines(size_t size)
{
	void *block = aligned_alloc(CACHE_LINE, align_up(size, CACHE_LINE));

	return block ? memset(block, 0, size) : NULL;
}

/* How a verb that returns a pointer passes on a negative errno. */
static inline void *fail_with(int error)
{
	errno = -error;
	return NULL;
}
