// SPDX-License-Identifier: MIT
/* The network interface that --wire names. */
#pragma once

#include "simulator/fabric/fabric.h"

/* Reads the interface's address, MAC and MTU. Failures have been reported. */
int wire_describe(const char *name, struct wire_spec *wire);
