// SPDX-License-Identifier: MIT
// Tells valgrind's memcheck about bytes that an adapter wrote, which it cannot see by itself.
// Without WITH_VALGRIND all of it compiles to nothing.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#if WITH_VALGRIND
#include <valgrind/memcheck.h>
#endif

struct provider_mr;

static inline bool memcheck_is_running(void)
{
#if WITH_VALGRIND
	return RUNNING_ON_VALGRIND;
#else
	return false;
#endif
}

static inline void memcheck_mark_defined(const void *address, size_t size)
{
#if WITH_VALGRIND
	VALGRIND_MAKE_MEM_DEFINED(address, size);
#else
	(void)address;
	(void)size;
#endif
}

/*
 * libibverbs and librdmacm keep devices and contexts until exit, by pointers into their middle,
 * which memcheck reports as possibly lost. An anchor is a pointer to the start.
 */
void memcheck_add_anchor(const void *block);
void memcheck_remove_anchor(const void *block);

/* Scatter entries name a region's I/O addresses, which need not be the process's. */
void memcheck_add_region(struct ibv_context *context, struct provider_mr *mr, const void *address,
			 uint64_t iova);
void memcheck_remove_region(struct ibv_context *context, struct provider_mr *mr);

/* Marks the bytes from start up to end of the buffer that a scatter list describes. */
void memcheck_mark_scattered(struct ibv_context *context, const struct ibv_sge *list,
			     uint32_t count, uint32_t start, uint32_t end);
