// SPDX-License-Identifier: MIT
/* A peer's side of shareable memory: its mappings of what others offer. */
#pragma once

#include "simulator/memory/space.h"

/*
 * Our address for a byte of a peer's region that the caller is using, or NULL. It is only for
 * guarded_copy(), since the file may shrink. Shortens the length to what has the same answer.
 */
uint8_t *slice_at(struct space *space, struct offer_range offers, uint64_t address,
		  uint32_t *length);

/* Unmaps what is no longer offered, or all if the space has no users. One caller at a time. */
void slices_drop(struct space *space, bool all);
