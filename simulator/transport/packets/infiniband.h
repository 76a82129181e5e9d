// SPDX-License-Identifier: MIT
/*
 * Which packets stand for a request or an answer in InfiniBand's transport, and the reverse. The
 * RoCE link sends these and a capture of the local link shows them, so the two cannot differ.
 */
#pragma once

#include "simulator/transport/objects/private.h"
#include "simulator/wire/roce/roce_packet.h"

/* What a QP puts in each of its packets. */
struct packet_sender {
	enum roce_service service;
	enum ibv_mtu mtu;
	bool armed;
	uint16_t pkey;
	uint32_t qpn;
	uint32_t peer_qpn; /* for a datagram, the caller sets it from the request */
	uint32_t msn;	   /* for an answer, the caller sets it under the receive side's lock */
};

static inline struct packet_sender packet_sender_of(const struct qp_state *qp)
{
	/* Only entry 0 of a P_Key table names a partition. */
	return (struct packet_sender){ .service = roce_service_of(qp->type),
				       .mtu = qp->attr.path_mtu,
				       .armed = qp->attr.path_mig_state != IBV_MIG_MIGRATED,
				       .pkey = qp->attr.pkey_index ? 0 : DEFAULT_PKEY,
				       .qpn = qp->number,
				       .peer_qpn = qp->attr.dest_qp_num };
}

/* Where the payload of a message's packet number n starts. */
static inline uint32_t packet_offset(const struct packet_sender *sender, uint32_t n)
{
	return n << mtu_shift(sender->mtu);
}

/*
 * Packet number n of a request of that length, whose first PSN is given. A read's asks for all
 * from there on. The last packet of a reliable request asks for an acknowledgement.
 */
struct roce_packet request_packet(const struct packet_sender *sender,
				  const struct request_header *header, uint32_t length,
				  uint32_t first_psn, uint32_t n);

/* Packet number n of the answer to a read request of that length and PSN. */
struct roce_packet read_response_packet(const struct packet_sender *sender, uint32_t length,
					uint32_t first_psn, uint32_t n);
struct roce_packet atomic_response_packet(const struct packet_sender *sender, uint32_t psn,
					  uint64_t original);
struct roce_packet ack_packet(const struct packet_sender *sender, uint32_t psn);
/*
 * For any verdict but ACCEPTED and UNANSWERED. The PSN is that of the packet that was refused, or
 * after OUT_OF_SEQUENCE the one that is expected.
 */
struct roce_packet nak_packet(const struct packet_sender *sender, uint32_t psn,
			      const struct reply *reply);

/* What a request packet tells the responder. */
struct request_header packet_request_header(const struct roce_packet *packet);

/* What an AETH's syndrome says, or UNANSWERED if it is a reserved one. */
enum verdict syndrome_verdict(uint8_t syndrome);
