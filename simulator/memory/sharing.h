// SPDX-License-Identifier: MIT
/* What the libc wrappers must tell the layer that moves registered pages into shared memory. */
#pragma once

#include <stddef.h>

/*
 * The program is about to discard these pages with MADV_DONTNEED or MADV_FREE. Shared ones become
 * fresh anonymous memory, and the adapter keeps the old pages. Costs one load while none is shared.
 */
void sharing_discard(void *start, size_t length);
