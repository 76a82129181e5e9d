// SPDX-License-Identifier: MIT
// The provider builds a real request while its doorbell is held back; the WQE, other memory of the
// queue or the doorbell is edited; then the adapter hears. Whatever it makes of that, it may touch
// nothing outside the regions.
#pragma once

#include "fuzz/rig.h"

/* Goes on to the end of the input. The sides are connected, and on one adapter. */
void tamper(struct input *in, struct side *sides, unsigned int count);
