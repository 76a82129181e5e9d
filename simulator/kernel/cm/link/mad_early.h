// SPDX-License-Identifier: MIT
/* Requests from a wire that have come before their listener. cm_mutex guards them. */
#pragma once

#include "simulator/kernel/cm/link/mad.h"

/* Keeps the request for a moment. Returns false if there is no room, or no grace. */
bool early_hold(struct in_addr source, const struct mad *request);

/* The sender has withdrawn the request with this communication id. */
void early_forget(struct in_addr source, uint32_t theirs);

/* Takes out a request whose listener has come, or whose time is up. Returns false if none is. */
bool early_take(struct in_addr *source, struct mad *request);

bool early_any(void);
void early_after_fork(void);
