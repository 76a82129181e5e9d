// SPDX-License-Identifier: MIT
/*
 * Puts the simulator's fork handlers outside the allocator's, which they need, and inside all
 * others, which may call verbs or wait for a thread that does.
 *
 * A program's libraries register theirs before a preloaded one starts, and would so be innermost.
 * A sanitizer's runtime does that before it is ready, so this file is never instrumented.
 */
#include "simulator/preload/threads/atfork.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

#include "simulator/preload/next.h"

/* What stands behind pthread_atfork, and how dlclose() takes the handlers of a library away. */
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
		      void *library);
void __cxa_finalize(void *library);

enum {
	MOST_EARLY_HANDLERS = 64
};

struct registration {
	struct fork_handlers handlers;
	void *library;
};

/* Constructors run one at a time. Until ours, the list's address stands in for each library. */
static struct registration early[MOST_EARLY_HANDLERS];
static unsigned int early_count;
static bool has_started;

/* Not by NEXT(), which is instrumented. */
static int register_with_libc(const struct fork_handlers *handlers, void *library)
{
	static __typeof__(__register_atfork) *next;

	if (!next)
		next = dlsym(RTLD_NEXT, "__register_atfork");
	return next(handlers->prepare, handlers->parent, handlers->child, library);
}

EXPORT int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
			     void *library)
{
	const struct fork_handlers handlers = { prepare, parent, child };

	if (has_started || early_count == MOST_EARLY_HANDLERS)
		return register_with_libc(&handlers, library);
	early[early_count++] = (struct registration){ handlers, library };
	return register_with_libc(&handlers, early);
}

/* Returns NULL for an address in no file, as when a library has been closed meanwhile. */
static const void *file_with(const void *address)
{
	Dl_info file;

	return dladdr(address, &file) ? file.dli_fbase : NULL;
}

/* The first malloc() may be only a stub in a program that is not position-independent. */
static bool is_allocator(const void *file)
{
	return file == file_with(dlsym(RTLD_DEFAULT, "malloc")) ||
	       file == file_with(dlsym(RTLD_NEXT, "malloc"));
}

static void register_again(bool those_of_the_allocator)
{
	for (const struct registration *entry = early; entry < early + early_count; entry++) {
		const struct fork_handlers *handlers = &entry->handlers;
		const void *file = file_with(handlers->prepare ?: handlers->parent ?: handlers->child);

		if (file && is_allocator(file) == those_of_the_allocator)
			register_with_libc(handlers, entry->library);
	}
}

void atfork_register_own(const struct fork_handlers *own)
{
	/* An allocator registers its handlers on its first call, if its constructor is yet to run.
	 */
	void *volatile block = malloc(1);

	free(block);
	has_started = true;
	if (early_count)
		__cxa_finalize(early);
	register_again(true);
	register_with_libc(own, NULL);
	register_again(false);
}
