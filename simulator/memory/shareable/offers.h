// SPDX-License-Identifier: MIT
/* The owner's side of shareable memory. All of this needs the kernel's mutex. */
#pragma once

#include "simulator/memory/region.h"

/* Tells peers which files lie behind the region. If that fails, they copy by system call. */
void offers_begin(struct region *region);
void offers_end(struct region *region);
void offers_finish(void);
