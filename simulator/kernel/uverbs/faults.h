// SPDX-License-Identifier: MIT
/* The faults that make uverbs commands fail: verb-fail, memlock and device-fatal. */
#pragma once

#include "simulator/kernel/uverbs/uverbs.h"

typedef int command_function(const struct call *call);

/* pinning.c: under the limit of a memlock fault, or else with --check under the real one. */
int run_within_memlock(const struct call *call, command_function *run);

/* Runs the command, unless a fault takes it. Returns 0 or -errno. */
int run_past_faults(const struct call *call, int (*run)(const struct call *call));
