// SPDX-License-Identifier: MIT
/*
 * --dma share: moves the whole pages of a region into the space's file, where peers map them, and
 * back again. Any case in doubt is left to the copy path.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct region;

/* True with --dma share, except under valgrind. */
extern bool sharing_enabled;

/*
 * These set and clear the span of a region that no request can be using, under the kernel's mutex.
 * Every region goes through both, since no page may move while the copy path can reach it.
 */
void sharing_begin(struct region *region);
void sharing_end(struct region *region);

/* Like sharing_end(), but the region goes on, and its pages are given back now if they may be. */
void sharing_withdraw(struct region *region);

/* The space has ended. */
void sharing_finish(void);

/* Around every fork(), under the kernel's mutex: the child gets a private copy of shared pages. */
void sharing_before_fork(void);
void sharing_after_fork(bool child);
/* Later in the child, once descriptors may be closed. */
void sharing_forget(void);

typedef int advise_function(void *start, size_t length, int advice);

/* madvise() for the program, given libc's. Costs one load while nothing is shared. */
int sharing_advise(void *start, size_t length, int advice, advise_function *advise);
