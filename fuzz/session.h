// SPDX-License-Identifier: MIT
// The uverbs file that one input opens, and what it has made there.
#pragma once

#include "fuzz/rig.h"

enum {
	PART_MAX = 256,
	MAX_COMMANDS = 56,
};

/* What a command makes or names. */
enum object {
	NONE,
	PD,
	MR,
	MW,
	CQ,
	QP,
	SRQ,
	XRCD,
	FLOW,
	DESCRIPTOR,
	DM,
	UAR,
	OBJECTS
};

struct session {
	const struct adapter *adapter;
	int fd;
	uint8_t *arena;
	unsigned int slices; /* that commands have been given so far */
	uint32_t response[2 * PART_MAX / 4];
	uint32_t handles[OBJECTS], qpn, key; /* the latest of each */
	enum ibv_qp_type qp_type;
	int descriptors[MAX_COMMANDS];
	unsigned int descriptor_count;
};

extern struct session session;
