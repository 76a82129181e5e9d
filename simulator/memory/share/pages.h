// SPDX-License-Identifier: MIT
/*
 * Exchanges the memory behind the program's addresses, keeping the contents and the mapping's
 * flags. Pages that were never touched stay untouched, and a step that fails leaves all as it was.
 */
#pragma once

#include "simulator/memory/mappings/vma.h"
#include "simulator/memory/space.h"

static inline uint64_t segment_offset(uint32_t serial)
{
	return (uint64_t)serial << SEGMENT_SHIFT;
}

/* Holds on to the own space's file, which may be needed after the space has ended. */
bool pages_start(void);
void pages_finish(void);
bool pages_are_started(void);

/* The serial of the segment that a mapping shows, or 0. */
uint32_t pages_segment(const struct vma *vma);

/* The flags (enum vma_flag) that the program believes a mapping to have. */
unsigned int pages_flags(const struct vma *vma);

/* Whether Linux has been told where to put the pages at an address. */
bool pages_have_policy(uint64_t address);

/* For these two nothing else may use the pages meanwhile. Mappings come with their flags. */
bool pages_move_in(uint64_t address, uint64_t length, uint64_t offset);
bool pages_move_out(const struct vma *vma);

/* Frees the pages of a segment that nothing in this process maps. */
void pages_free(uint32_t serial);

/* Copies what a shared mapping holds into zeroed memory. */
bool pages_copy(uint64_t to, const struct vma *vma);

/* Puts zeroed private memory with the mapping's attributes at its addresses. */
bool pages_map_private(const struct vma *vma, int placement);

/* Gives a new private mapping at those addresses the attributes of this one. */
void pages_restore(const struct vma *vma);

/* Stands in for MADV_WIPEONFORK and MADV_KEEPONFORK, which Linux has for private memory only. */
bool pages_wipe_on_fork(const struct vma *vma, bool wipe);
