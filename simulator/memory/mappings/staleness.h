// SPDX-License-Identifier: MIT
/*
 * Tells whether a region's addresses still lead to the memory that was registered.
 *
 * Shared pages are known by their file. One private mapping looks like the next, so under --check a
 * region that starts in private memory gets a mark: advice that makes its first page a mapping of
 * its own, which whatever replaces it will not be.
 */
#pragma once

#include "simulator/memory/region.h"

enum staleness {
	MEMORY_INTACT, /* or nothing can be told */
	MEMORY_UNMAPPED,
	MEMORY_REPLACED,
};

/* Looks at part of a region of any process, with a QP's lock held. *where is the first stale byte.
 */
enum staleness region_staleness(const struct space *space, const struct region *region,
				uint64_t address, uint64_t length, uint64_t *where);

/* Needs no lock. */
bool marks_lie_in(uint64_t address, uint64_t length);

/* The rest need the kernel's mutex. A region is marked once it has its span. */
void region_mark(struct region *region);
void region_unmark(struct region *region);

/* Does without the marks of all pages that this range touches. */
void marks_remove(uint64_t address, uint64_t length);
void marks_finish(void);
