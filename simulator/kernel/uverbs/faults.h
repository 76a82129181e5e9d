// SPDX-License-Identifier: MIT
/* The faults that make uverbs commands fail: verb-fail, memlock and device-fatal. */
#pragma once

#include "simulator/kernel/uverbs/uverbs.h"

/* Runs the command, unless a fault takes it. Returns 0 or -errno. */
int run_past_faults(const struct call *call, int (*run)(const struct call *call));
