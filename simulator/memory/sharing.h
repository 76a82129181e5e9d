// SPDX-License-Identifier: MIT
/*
 * Moves the whole pages of a region into the space's file, where peers map them, and back again.
 * The program must not be able to tell, so any case in doubt is left to the copy path.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct region;

/* False with --dma copy, and under valgrind. */
extern bool sharing_enabled;

/*
 * These set and clear the region's span, with the space halted and the service thread paused.
 * Promotion is for a region in heavy use: it may take the mappings that are kept in reserve, and
 * borrow the pages at its ends, which it has in common with other data.
 */
void sharing_begin(struct region *region);
void sharing_end(struct region *region);

void sharing_finish(void);

/*
 * The program is about to discard these pages with MADV_DONTNEED or MADV_FREE. Shared ones become
 * fresh anonymous memory, and the adapter keeps the old pages. Costs one load while none is shared.
 */
void sharing_discard(void *start, size_t length);

/* Around fork(), likewise: the child gets a private copy of every shared page. */
void sharing_before_fork(void);
void sharing_after_fork(bool child);
