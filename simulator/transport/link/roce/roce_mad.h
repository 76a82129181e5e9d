// SPDX-License-Identifier: MIT
/* QP 1 of a RoCE port on a wire: management datagrams, which may be lost or repeated. */
#pragma once

#include "simulator/fabric/fabric.h"

enum {
	MAD_BYTES = 256
};

/*
 * Makes this process one of those that receive at its host's wire port, until the transport
 * finishes. Does nothing the second time. Needs no lock, and failures have been reported.
 */
int roce_open(void);

/* Both need roce_open(), and neither calls the listener itself. One thread sends at a time.
 */
void roce_send_mad(struct in_addr destination, const uint8_t mad[MAD_BYTES]);
/* Hands a MAD on to another process of the host, as if it had arrived there. */
void roce_pass_mad(process_id process, struct in_addr source, const uint8_t mad[MAD_BYTES]);

/* Called from the service's callbacks, with no lock held. */
struct mad_listener {
	/*
	 * In any one of the host's processes that have opened the port. That may be one which has
	 * only QPs, and has never used the CM.
	 */
	void (*received)(struct in_addr source, const uint8_t mad[MAD_BYTES]);
	/* In the sender of a MAD, if no process at the destination has the port open. */
	void (*bounced)(struct in_addr destination, const uint8_t mad[MAD_BYTES]);
};

void roce_listen_for_mads(const struct mad_listener *listener);
