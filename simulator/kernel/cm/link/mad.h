// SPDX-License-Identifier: MIT
/*
 * CM messages as management datagrams, in the formats of chapter 12 of the InfiniBand Architecture
 * Specification and with the IP addressing of its annex A11. Nothing here has state.
 */
#pragma once

#include "simulator/kernel/cm/link.h"
#include "simulator/transport/link/roce/roce_mad.h"

/* Which message a REJ or an MRA is about. */
enum mad_subject {
	MAD_ABOUT_REQ,
	MAD_ABOUT_REP,
	MAD_ABOUT_OTHER,
};

/* A message, whose from and to are communication ids, and what a MAD says besides. */
struct mad {
	struct cm_message message;
	uint64_t transaction;
	__be64 guid;	     /* of the sender's adapter */
	__be64 service;	     /* that a SIDR reply is about */
	uint32_t remote_qpn; /* that a DREQ is about */
	uint32_t eecn;	     /* of a REP that has come: where an XRC target has its QP number */
	enum mad_subject subject;
	bool datagram; /* a MESSAGE_REJ goes as a SIDR reply */
};

/* What an end knows of its connection, beyond what each message says. */
struct mad_context {
	bool passive;
	bool datagram;
	bool has_rep; /* it has sent the REP, or received it */
	uint64_t transaction;
	__be64 service;
	uint32_t peer_qpn;
};

/* The MAD in which the port sends a message. A wire carries it, and a capture shows it. */
struct mad mad_of(const struct cm_message *message, const struct fabric_port *port,
		  const struct mad_context *context);
__be64 mad_service_id(uint16_t port_space, uint16_t port);

void mad_encode(uint8_t bytes[MAD_BYTES], const struct mad *mad);

/*
 * Returns false unless the bytes are a CM message that we know. A request that is not addressed by
 * IPv4 gets port space 0, in which nobody listens.
 */
bool mad_decode(const uint8_t bytes[MAD_BYTES], struct mad *mad);
