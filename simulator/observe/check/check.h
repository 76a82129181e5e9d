// SPDX-License-Identifier: MIT
/* What --check adds to the transport: requests that run late, and a look at what DMA reaches. */
#pragma once

#include "kernel-abi/kick.h"
#include "simulator/transport/objects/objects.h"

/* For transport_start(). */
extern const struct transport_observer check_observer;

/* For softhca's providers. */
extern const struct softhca_loan_ops check_loan_ops;

/* The program has found a CQ empty. Returns false if no request has run. No lock is held. */
bool check_poll(void);

/* The program sleeps or makes a call on a QP, so all that is held runs. No lock is held. */
void check_release_sends(void);

/* The same at exit, where the caller may have interrupted the holder of a lock. */
void check_release_sends_at_exit(void);

/* The key is about to go, so no adapter will fill the buffers that it names. */
void check_region_ends(uint32_t key);
