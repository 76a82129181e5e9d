// SPDX-License-Identifier: MIT
/* Stops and continues the process of another end, as Ctrl-Z or a debugger would. */
#pragma once

#include <sys/types.h>

#include "tests/support/harness.h"

/* Both ends call it. */
pid_t swap_pids(struct end *e, unsigned peer);

/* Returns once every thread of it has stopped. */
void stop_process(pid_t pid);
void continue_process(pid_t pid);
