// SPDX-License-Identifier: MIT
/* When SIGSEGV must be kept out of the program's signal masks. */
#pragma once

#include <stdbool.h>

/* True from the start, since threads may block signals long before any looks for a device. */
bool doorbells_may_trap(void);
