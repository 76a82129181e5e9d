// SPDX-License-Identifier: MIT
/* Finds and maps the file behind a peer's offer, with no help from the peer. */
#pragma once

#include "simulator/memory/space.h"

/* Its inode, or 0 if that cannot be told. */
uint64_t own_ipc_namespace(void);

/* Maps at least the slice's offset and length, and fills in what it has mapped. */
bool offer_map(const struct space *space, const struct offer *offer, struct slice *slice);
