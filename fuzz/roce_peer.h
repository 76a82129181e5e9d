// SPDX-License-Identifier: MIT
// The hostile machine's end of RoCEv2.
#pragma once

#include "fuzz/wire.h"
#include "simulator/wire/roce/roce_packet.h"

void roce_peer_setup(void);

/* The input may edit the packet, cut it, or spoil its ICRC. Returns once it has been dealt with. */
void roce_peer_send(struct input *in, const struct roce_packet *packet, struct in_addr destination);

/* Takes and checks a packet of the simulator's, if any waits. Its payload lasts until the next. */
bool roce_peer_receive(struct roce_packet *packet);
