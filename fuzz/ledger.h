// SPDX-License-Identifier: MIT
// Posts and polls on one side, and checks that no request completes twice, or without being posted.
#pragma once

#include "fuzz/rig.h"

enum {
	LEDGER_MAX_REQUESTS = 256
};

/* Zeroed, apart from the side, before first use. */
struct ledger {
	struct side *side;
	uint32_t count;
	bool outstanding[LEDGER_MAX_REQUESTS];
};

void ledger_post_send(struct ledger *ledger, struct input *in);
void ledger_post_receive(struct ledger *ledger, struct input *in);
void ledger_poll(struct ledger *ledger, unsigned int cq, struct input *in);

/* For a completion that the caller has polled. */
void ledger_complete(struct ledger *ledger, uint64_t id, uint32_t qpn, enum ibv_wc_status status);
