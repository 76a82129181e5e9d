// SPDX-License-Identifier: MIT
/*
 * What the programs here share. Each holds named cases, and runs the one that its argument names.
 * A case is mostly two processes, a side each, one of which does something unusual.
 */
#pragma once

#include "tests/support/endpoint.h"

enum {
	SIDE_BYTES = 64 << 10
};

struct side {
	struct endpoint endpoint;
	int socket;
	pid_t child; /* 0 in the child */
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t *buffer; /* SIDE_BYTES to send from, as many to receive in, and as many to be
			    written */
	uint8_t round;
};

/* Returns in both processes, which have a socket between them and no device yet. */
void side_fork(struct side *side);

/* Opens the device, and registers the buffer. */
void side_open(struct side *side);

/* Both sides call these. The last writes and sends both ways, and checks the events and bytes. */
void side_sync(const struct side *side);
void side_connect(struct side *side);
void side_trade(struct side *side);

/* Ends the child, and has the parent wait for that. */
void side_finish(const struct side *side);

struct named_case {
	const char *name;
	void (*run)(void);
};

/* The list ends with an empty entry. */
int run_named_case(int argc, char **argv, const struct named_case *cases);

/* The status of a case that this machine cannot run. */
#define EXIT_SKIPPED 77
