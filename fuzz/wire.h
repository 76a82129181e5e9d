// SPDX-License-Identifier: MIT
// What the targets for the wire share. Each plays a program on the simulator and, through ordinary
// sockets, a hostile machine that it talks to.
#pragma once

#include <netinet/in.h>

#include "fuzz/launch.h"
#include "fuzz/ledger.h"

/* The last byte of an address on the isolated network. */
enum machine {
	SIMULATED = 1,
	HOSTILE,
	ABSENT
};

enum {
	SERVICE_PORT = 7000,
	MAX_WIRE_STEPS = 100
};

struct sockaddr_in address_of(enum machine machine, uint16_t port);
union ibv_gid gid_of(enum machine machine);

/* Returns a non-blocking socket of the hostile machine. */
int hostile_socket(int type, uint16_t port);

/* For fuzz_setup(). The adapter's path leads to the hostile machine. */
struct adapter *wire_setup(char *const *argv, enum model model);

struct remote_buffer {
	uint32_t key;
	uint64_t address;
};

/*
 * Mostly within the side's region. Otherwise at its edge, or in a secret region that has no remote
 * rights, with either one's key.
 */
struct remote_buffer take_remote_buffer(struct input *in, const struct side *side);

/* Checks that bytes which the simulator has sent hold nothing from beyond the regions. */
void wire_check_output(const uint8_t *bytes, size_t size);

/* After an input: checks the secret, the bytes around the regions, and the descriptors. */
void wire_check_aftermath(const struct adapter *adapter);

/* The program posts a send or a receive, or polls. */
void wire_use_qp(struct ledger *ledger, struct input *in);
