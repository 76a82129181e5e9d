// SPDX-License-Identifier: MIT
// A provider's part in `softhca run --check`. No adapter can see a poll, so the provider says when
// the program has found a CQ empty; and only it can spoil what a failed completion leaves
// undefined.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/* For a context whose operations are set. Does nothing unless the simulator is checking. */
void checked_open(struct ibv_context *context);

/* Set by that. Lets held requests go, and returns true if a poll is now worth repeating. */
extern bool (*checked_idle)(void);

/* For a failed completion. Does nothing unless the simulator is checking. */
__attribute__((cold)) void checked_spoil(struct ibv_wc *wc);
