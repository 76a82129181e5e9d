// SPDX-License-Identifier: MIT
// The T3 cannot reach its own host, so its QPs connect to a copy of this program on a second host.
#pragma once

#include "fuzz/rig.h"

/* Starts the peer, which ends with this process. In the peer, it does not return. */
void peer_setup(char *const *argv);

/* Connects a new side on the T3. */
void peer_connect(struct side *side);
void peer_disconnect(void);
