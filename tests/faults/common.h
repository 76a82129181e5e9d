// SPDX-License-Identifier: MIT
/* What the tests of faults share. They inject through the installed API. */
#pragma once

#include <softhca.h>

#include "tests/support/harness.h"

#define BETWEEN_HOSTS .apart = LAYOUT_HOSTS

/* Returns the handle. */
__attribute__((format(printf, 1, 2))) int inject(const char *format, ...);
/* The active end injects, and returns the handle. Both ends call it, and wait for each other. */
int inject_between(struct end *e, const char *fault);

/* A file of the end's port in sysfs, such as "counters/link_downed". */
uint64_t port_number(const struct end *e, const char *file);

static inline double timeout_seconds(unsigned int exponent)
{
	return 4.096e-6 * (1 << exponent);
}
