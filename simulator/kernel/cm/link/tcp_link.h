// SPDX-License-Identifier: MIT
/* The link to iWARP peers outside the fabric. All but the last and mpa_start_of() need cm_mutex. */
#pragma once

#include "simulator/kernel/cm/link.h"
#include "simulator/transport/rules/iwarp.h"

extern const struct cm_link tcp_link;

/*
 * In place of iwarp_connect(): sends the reply, if it is this side's to send, settles the read
 * depths, and gives the socket to the QP. Failures have been reported.
 */
int tcp_link_connect(const struct cm_id *id, const struct cm_message *reply,
		     struct iwarp_connection *connection);

/* The frame for a request, an acceptance or a rejection, if the peer speaks our revision. */
struct mpa_start mpa_start_of(const struct cm_message *message);

/* On a wire iWARP's ports are TCP's, so one that a socket has cannot be chosen for an id. */
bool tcp_link_can_use(uint16_t port);

void tcp_link_after_fork(void);
