// SPDX-License-Identifier: MIT
/* Cuts the files that hold rings into the extents that peers map. The kernel's mutex is held. */
#pragma once

#include "simulator/memory/space.h"

/* Finds or makes an extent around these bytes, mapped in this process. Returns 0 if it cannot. */
ring_ref extent_get(const struct remote_file *file, uint64_t offset, uint64_t length);
void extent_put(ring_ref ring);

/* Where the ring lies in its file. */
uint64_t extent_file_offset(ring_ref ring);

/* The file has no ring left, and is about to be closed. */
void extents_drop(const struct remote_file *file);
void extents_finish(void);
