// SPDX-License-Identifier: MIT
// A program that listens and connects through librdmacm, for the hostile machine to talk to. The
// input chooses how it answers. All its ids share one QP.
#pragma once

#include "fuzz/wire.h"

enum {
	PROGRAM_MAX_IDS = 8
};

struct program {
	struct side side;
	struct ledger ledger;
	bool datagram;
	struct rdma_cm_id *listener;
	struct rdma_cm_id *ids[PROGRAM_MAX_IDS]; /* the latest is last; NULL once destroyed */
	unsigned int id_count;
};

/* It listens on SERVICE_PORT. */
void program_start(struct program *program, struct adapter *adapter, bool datagram,
		   struct input *in);
void program_connect(struct program *program, enum machine machine, struct input *in);

/* Takes all events, and accepts, rejects or ignores each request. */
void program_take_events(struct program *program, struct input *in);

/* Disconnects, or destroys an id. */
void program_hang_up(struct program *program, struct input *in);
void program_stop(struct program *program);
