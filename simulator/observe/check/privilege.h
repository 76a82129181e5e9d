// SPDX-License-Identifier: MIT
/*
 * What Linux refuses for lack of privilege, or for the kind of memory. It passes by default, draws
 * a warning under --check, and is refused under strict. Each returns 0 or Linux's negative errno.
 */
#pragma once

#include <linux/capability.h>

#include "simulator/memory/region.h"

/* As Linux's capable(): being root of a user namespace is not enough. */
bool process_is_capable(unsigned int capability);

/* The deed reads as in "making a raw packet QP", and the cure as in "use a UD QP". */
int check_net_raw(const char *verb, const char *deed, const char *cure);

int check_pinnable(const char *verb, const struct registration *wanted);
