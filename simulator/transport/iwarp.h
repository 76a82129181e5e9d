// SPDX-License-Identifier: MIT
/*
 * iWARP connections. The CM names the QPs; the transport applies iWARP's rules from then on.
 * Each call concerns a QP of this process, and is made with no lane held.
 */
#pragma once

#include "simulator/fabric/fabric.h"

struct iwarp_connection {
	const struct fabric_port *port;
	const struct fabric_port *peer_port;
	uint32_t qpn;
	uint32_t peer_qpn;
	uint8_t ord;
	uint8_t ird;
	bool active;
};

/*
 * Moves the QP to RTS. Gives -EINVAL, with a finding, unless it is an idle QP of that adapter.
 * Sends wait until the peer's QP has been connected too.
 */
int iwarp_connect(const struct iwarp_connection *connection);

/* Whether iwarp_connect() would find the QP, and find it idle. */
bool iwarp_qp_is_idle(const struct fabric_adapter *adapter, uint32_t qpn);

/* The connection is over: the QP is flushed, and is idle after an orderly close, else in error. */
void iwarp_disconnect(const struct fabric_adapter *adapter, uint32_t qpn, bool orderly);

/*
 * Called on the service thread when a connected QP leaves RTS other than by iwarp_disconnect().
 * Moving it to SQD is orderly; an error, a TERMINATE, moving it to ERR or destroying it is not.
 * The CM then ends the connection at both ends.
 */
extern void (*iwarp_connection_ended)(const struct fabric_adapter *adapter, uint32_t qpn,
				      bool orderly);
