// SPDX-License-Identifier: MIT
// What a provider does for the simulator. No adapter can see a poll, so the provider says when the
// program has found a CQ empty; and under --check only it can spoil what a failed completion leaves
// undefined, or tell how long a buffer is the adapter's.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "kernel-abi/kick.h"

/* For a context whose operations are set. Does nothing without a simulator. */
void checked_open(struct ibv_context *context);

/* Set by that. Returns true if a poll is now worth repeating. */
extern bool (*checked_idle)(const struct ibv_cq *cq);

/* Likewise. NULL without --check. */
extern const struct softhca_loan_ops *checked_loans;

/* Likewise. Under --check=strict a queue holds just what was asked for. */
extern bool checked_strictly;

/* For a failed completion. Does nothing unless the simulator is checking. */
__attribute__((cold)) void checked_spoil(struct ibv_wc *wc);
