// SPDX-License-Identifier: MIT
/* The place of the simulator's fork handlers among those of the program's libraries. */
#pragma once

#include "simulator/runtime/steps.h"

/* Once, from the constructor. */
void atfork_register_own(const struct fork_handlers *own);
