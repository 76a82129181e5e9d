// SPDX-License-Identifier: MIT
/* What the suites of errors share. */
#pragma once

#include "tests/support/harness.h"

/*
 * iWARP has no NAKs: any error ends the connection. Waits for the event that says so, and for
 * the flush of a receive that the caller has posted last, under this number.
 */
#define WITNESS 0xf1u
void expect_termination(struct link *link);

/* The request failed with this status. So the queue pair has stopped, and the next is flushed. */
void expect_send_failure(struct link *link, uint64_t id, enum ibv_wc_status status);

/* A path like the link's, to a host that does not exist. */
struct ibv_ah_attr path_to_nowhere(const struct link *link);
