// SPDX-License-Identifier: MIT
/*
 * mremap() takes one mapping at a time. Shared pages and the marks of --check cut the program's
 * mappings in pieces, which do not always join again, so those are moved one by one.
 */
#pragma once

#include <stddef.h>

typedef void *remap_function(void *start, size_t old_length, size_t new_length, int flags, ...);

struct remapping {
	void *start;
	size_t old_length, new_length;
	int flags;
	void *target;
	remap_function *remap; /* libc's */
};

/* Until this is called, remap() is just libc's. */
void remap_note_split(void);

/* mremap() for the program. */
void *remap(const struct remapping *request);
