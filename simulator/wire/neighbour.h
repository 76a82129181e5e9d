// SPDX-License-Identifier: MIT
/* Who is there on the wire. */
#pragma once

#include "simulator/fabric/fabric.h"

/*
 * Has Linux resolve the address, for up to a second. Returns 0, -ETIMEDOUT if nobody answers, or
 * another -errno, and reports nothing. The MAC is zero where none is needed or a router is in
 * between.
 */
int wire_find_neighbour(const struct wire_spec *wire, struct in_addr address, uint8_t mac[6]);
