// SPDX-License-Identifier: MIT
/* How a wrapper is exported, and how it reaches the function that it hides. */
#pragma once

#include <assert.h>
#include <errno.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/types.h>

#define EXPORT __attribute__((visibility("default")))

/* Another name for a wrapper, such as its large-file spelling. */
#define EXPORT_ALIAS(name, wrapper) \
	EXPORT __typeof__(name) name __attribute__((alias(#wrapper))) // NOLINT(*-parentheses)

static_assert(sizeof(long) == 8, "open64() and its like are the same as open() only with 64 bits");

struct next_symbol {
	alignas(32) const char *name; /* so that the section is an array, with no gaps */
	const char *version;	      /* of libc's present function, if it keeps an older one too */
	_Atomic(void *) address;
};

void *next_resolve(struct next_symbol *symbol);
void next_resolve_all(void);

/*
 * The next definition in the search order: libc's, or that of a sanitizer or another preload. Each
 * use puts an entry in one section, and a constructor resolves them all, since dlsym() is unsafe in
 * signal handlers and disturbs dlerror(). Calls that come before the constructor resolve their own.
 */
#define NEXT(function) NEXT_IN_VERSION(function, NULL)
#define NEXT_IN_VERSION(function, wanted)                                                         \
	({                                                                                        \
		static struct next_symbol symbol                                                  \
			__attribute__((section("softhca_next"), used)) = { .name = #function,     \
									   .version = (wanted) }; \
		(__typeof__(&(function)))(atomic_load_explicit(&symbol.address,                   \
							       memory_order_relaxed)              \
						  ?: next_resolve(&symbol));                      \
	})

/* Turns a result or negative errno into libc's convention. */
static inline ssize_t libc_result(ssize_t result)
{
	if (result >= 0)
		return result;
	errno = -result;
	return -1;
}
