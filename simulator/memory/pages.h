// SPDX-License-Identifier: MIT
/*
 * Exchanges the memory behind the program's addresses, keeping the contents. Pages that were never
 * touched stay untouched. Offsets are in the own space's file.
 */
#pragma once

#include "simulator/memory/space.h"
#include "simulator/memory/vma.h"

static inline uint64_t segment_offset(uint32_t serial)
{
	return (uint64_t)serial << SEGMENT_SHIFT;
}

/* The serial of the segment that one of the program's mappings shares, or 0. */
uint32_t pages_segment(const struct vma *vma);

/* Nothing else may write to the pages meanwhile. On failure they are as they were. */
bool pages_move_in(uint64_t address, uint64_t length, uint64_t offset);

/*
 * Makes pages private again, wherever the program has moved them; they were at address. With
 * to_the_end, also those that it has added with mremap(). Other threads may be writing unless
 * alone.
 */
void pages_move_out(uint64_t address, uint64_t length, uint64_t offset, bool to_the_end,
		    bool alone);

void pages_discard(uint64_t address, uint64_t length);

/* Copies every shared page before fork(). Afterwards the child puts the copies in their place. */
void pages_snapshot(void);
void pages_end_snapshot(bool install);

/* Some pages were given back as a private mapping of the file, on which MADV_FREE would fail. */
extern atomic_bool pages_left_mapped;
