// SPDX-License-Identifier: MIT
/* Gives a forked child private pages in the place of shared ones. */
#pragma once

#include <stdbool.h>

/* Copies every shared page before fork(). Afterwards the child puts the copies in their place. */
void snapshot_take(void);
void snapshot_end(bool install);
