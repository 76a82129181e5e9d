// SPDX-License-Identifier: MIT
/* Which of the sockets that share a host's UDP port gets a packet. */
#pragma once

#include "simulator/fabric/fabric.h"

/* In place of an opcode; InfiniBand leaves these to manufacturers. */
enum {
	ROCE_ROLL_CALL = 0xfe
};

/* The CM's communication ids have their process's slot from this bit up. */
enum {
	COMMUNICATION_ID_SLOT_SHIFT = 20
};

/* Reaches the socket in that place, which thereby learns where it is. */
struct roll_call {
	uint8_t opcode;
	uint8_t unused;
	__be16 place;
};

/* How many of the host's processes have a socket. */
unsigned int steering_count(unsigned int host);

/* Brings the program of the socket's group up to date. */
void steering_install(int fd, const struct fabric_port *port);
