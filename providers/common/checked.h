// SPDX-License-Identifier: MIT
// What a provider does for the simulator. No adapter can see a poll, so the provider says when the
// program has found a CQ empty; and under --check only it can spoil what a failed completion leaves
// undefined.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/* For a context whose operations are set. Does nothing without a simulator. */
void checked_open(struct ibv_context *context);

/* Set by that. Returns true if a poll is now worth repeating. */
extern bool (*checked_idle)(const struct ibv_cq *cq);

/* For a failed completion. Does nothing unless the simulator is checking. */
__attribute__((cold)) void checked_spoil(struct ibv_wc *wc);
