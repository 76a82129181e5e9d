// SPDX-License-Identifier: MIT
// The T3 cannot reach its own host, so its QPs connect to a copy of this program on a second host.
#pragma once

#include "fuzz/rig.h"

#define PEER_ADDRESS "127.83.0.2" /* port 1 of the fourth adapter */

enum {
	PEER_PORT = 7000
};

/* Starts the peer, which ends with this process. In the peer, it does not return. */
void peer_setup(char *const *argv);

/* Connects a new side on the T3. */
void peer_connect(struct side *side);
void peer_disconnect(void);
