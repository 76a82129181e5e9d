// SPDX-License-Identifier: MIT
/* The simulator's requests to valgrind. They cost nothing in a build without it. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if WITH_VALGRIND
#include <valgrind/memcheck.h>
#else
#define VALGRIND_DISABLE_ERROR_REPORTING (void)0
#define VALGRIND_ENABLE_ERROR_REPORTING (void)0
#define VALGRIND_MAKE_MEM_DEFINED(start, length) ((void)(start), (void)(length))
#define VALGRIND_MAKE_MEM_UNDEFINED(start, length) ((void)(start), (void)(length))
#define VALGRIND_GET_VBITS(start, bits, length) ((void)(start), (void)(bits), (void)(length), 0)
#define VALGRIND_SET_VBITS(start, bits, length) ((void)(start), (void)(bits), (void)(length), 0)
#endif

/* Valgrind needs other DMA paths even in a build without its requests, so ask its preload. */
static inline bool under_valgrind(void)
{
	const char *preload = getenv("LD_PRELOAD");

	return preload && strstr(preload, "vgpreload_core");
}

/*
 * For a sparse mapping that holds no pointer to the heap. Memcheck's leak search reads all that is
 * mapped readable, which would fill the holes. Linux lets a writable page be read regardless.
 */
static inline int sparse_protection(void)
{
	return under_valgrind() ? PROT_WRITE : PROT_READ | PROT_WRITE;
}

/*
 * For a heap block that a forked child must forget but cannot safely take apart. It stays
 * reachable, so that no leak checker blames the child for it or for what it points to.
 */
static inline void abandon(const void *block)
{
	static struct abandoned {
		const void *block;
		struct abandoned *next;
	} *volatile list;
	struct abandoned *entry = block ? malloc(sizeof(*entry)) : NULL;

	if (!entry)
		return;
	*entry = (struct abandoned){ block, list };
	list = entry;
}
