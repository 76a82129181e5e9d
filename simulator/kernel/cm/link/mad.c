// SPDX-License-Identifier: MIT
/*
 * Encodes and decodes the CM's MADs. One function lays out each message, and serves both
 * directions, so the two cannot disagree.
 */
#include "simulator/kernel/cm/link/mad.h"

#include <endian.h>
#include <limits.h>
#include <string.h>

#include "simulator/kernel/cm/address/route.h"

enum {
	HEADER_BYTES = 24,
	/* Base version 1, the CM's class, class version 2, method Send */
	CM_SEND = 0x01070203,

	ATTRIBUTE_REQ = 0x10,
	ATTRIBUTE_MRA,
	ATTRIBUTE_REJ,
	ATTRIBUTE_REP,
	ATTRIBUTE_RTU,
	ATTRIBUTE_DREQ,
	ATTRIBUTE_DREP,
	ATTRIBUTE_SIDR_REQ,
	ATTRIBUTE_SIDR_REP,

	/* Times are 4.096 microseconds times 2 to these powers. */
	RESPONSE_TIMEOUT = 20,
	SERVICE_TIMEOUT = 24,
	ACK_DELAY = 15,
	CM_RETRIES = 15,

	TRANSPORT_RC = 0,
	TRANSPORT_UC = 1,
	TRANSPORT_EXTENDED = 3,
	EXTENDED_XRC = 1,
	PERMISSIVE_LID = 0xffff,
	SIDR_NO_LISTENER = 1,
	SIDR_REJECTED = 2,
	IP_HEADER_BYTES = 36,
	IP_HEADER_V4 = 0x0040, /* version 0.0 of the header, then the IP version */
};

/* Points at a message's own part of the MAD. Exactly one is set. */
struct codec {
	const uint8_t *in;
	uint8_t *out;
};

/* Stores the value and returns it, or returns what is stored. Bit 0 is a byte's highest. */
static uint64_t field(struct codec codec, size_t byte, unsigned int first_bit, unsigned int width,
		      uint64_t value)
{
	const size_t start = byte * CHAR_BIT + first_bit;
	uint64_t stored = 0;

	for (unsigned int i = 0; i < width; i++) {
		const size_t at = (start + i) / CHAR_BIT;
		const uint8_t mask = 0x80 >> (start + i) % CHAR_BIT;

		if (!codec.out)
			stored = stored << 1 | !!(codec.in[at] & mask);
		else if (value >> (width - 1 - i) & 1)
			codec.out[at] |= mask;
	}
	return codec.out ? value : stored;
}

#define FIELD(codec, byte, first_bit, width, variable) \
	((variable) = field(codec, byte, first_bit, width, variable))

static void block(struct codec codec, size_t byte, void *bytes, size_t length)
{
	if (codec.in)
		memcpy(bytes, codec.in + byte, length);
	else
		memcpy(codec.out + byte, bytes, length);
}

/* It fills the rest of the MAD. */
static void private_data(struct codec codec, size_t byte, struct cm_message *message)
{
	message->data_length = MAD_BYTES - HEADER_BYTES - byte;
	block(codec, byte, message->data, message->data_length);
}

static void both_ids(struct codec codec, struct mad *mad)
{
	FIELD(codec, 0, 0, 32, mad->message.from);
	FIELD(codec, 4, 0, 32, mad->message.to);
}

__be64 mad_service_id(uint16_t port_space, uint16_t port)
{
	return htobe64((uint64_t)port_space << 16 | port);
}

/* The service id holds the server's port, and the start of the private data all the rest. */
static void addresses(struct codec codec, size_t service_byte, size_t data_byte, struct mad *mad)
{
	struct cm_request *request = &mad->message.request;
	struct sockaddr_in *source = &request->source.ipv4,
			   *destination = &request->destination.ipv4;
	const bool by_ipv4 =
		field(codec, data_byte, 0, 12, IP_HEADER_V4 >> 4) == IP_HEADER_V4 >> 4 &&
		!field(codec, service_byte, 0, 32, 0);

	FIELD(codec, service_byte + 4, 0, 16, request->port_space);
	block(codec, service_byte + 6, &destination->sin_port, sizeof(in_port_t));
	block(codec, data_byte + 2, &source->sin_port, sizeof(in_port_t));
	block(codec, data_byte + 16, &source->sin_addr, sizeof(struct in_addr));
	block(codec, data_byte + 32, &destination->sin_addr, sizeof(struct in_addr));
	private_data(codec, data_byte + IP_HEADER_BYTES, &mad->message);
	source->sin_family = destination->sin_family = AF_INET;
	mad->service = mad_service_id(request->port_space, ntohs(destination->sin_port));
	if (!by_ipv4)
		request->port_space = 0;
}

static void primary_path(struct codec codec, struct ib_user_path_rec *path)
{
	const uint8_t ack_timeout = field(codec, 95, 0, 5, path_ack_timeout(path));

	field(codec, 48, 0, 16, DEFAULT_PKEY);
	FIELD(codec, 50, 0, 4, path->mtu);
	field(codec, 52, 0, 16, PERMISSIVE_LID);
	field(codec, 54, 0, 16, PERMISSIVE_LID);
	block(codec, 56, path->sgid, sizeof(path->sgid));
	block(codec, 72, path->dgid, sizeof(path->dgid));
	path->flow_label = htonl(field(codec, 88, 0, 20, ntohl(path->flow_label)));
	FIELD(codec, 91, 2, 6, path->rate);
	FIELD(codec, 92, 0, 8, path->traffic_class);
	FIELD(codec, 93, 0, 8, path->hop_limit);
	FIELD(codec, 94, 0, 4, path->sl);
	path->packet_life_time = ack_timeout - !!ack_timeout;
	path->pkey = htons(DEFAULT_PKEY);
	path->reversible = 1;
}

static void transport(struct codec codec, uint8_t *qp_type)
{
	const bool xrc = *qp_type == IBV_QPT_XRC_SEND;
	const unsigned int plain = *qp_type == IBV_QPT_UC ? TRANSPORT_UC : TRANSPORT_RC;
	const unsigned int type = field(codec, 43, 5, 2, xrc ? TRANSPORT_EXTENDED : plain);
	const unsigned int extended = field(codec, 51, 5, 3, xrc ? EXTENDED_XRC : 0);

	if (type == TRANSPORT_EXTENDED && extended == EXTENDED_XRC)
		*qp_type = IBV_QPT_XRC_SEND;
	else if (type == TRANSPORT_RC || type == TRANSPORT_UC)
		*qp_type = type == TRANSPORT_RC ? IBV_QPT_RC : IBV_QPT_UC;
}

static void req(struct codec codec, struct mad *mad)
{
	struct qp_offer *offer = &mad->message.offer;

	FIELD(codec, 0, 0, 32, mad->message.from);
	FIELD(codec, 5, 0, 24, offer->ece.vendor_id);
	block(codec, 16, &mad->guid, sizeof(mad->guid));
	FIELD(codec, 32, 0, 24, offer->qpn);
	FIELD(codec, 35, 0, 8, offer->responder_resources);
	FIELD(codec, 39, 0, 8, offer->initiator_depth);
	field(codec, 43, 0, 5, RESPONSE_TIMEOUT);
	FIELD(codec, 43, 7, 1, offer->flow_control);
	FIELD(codec, 44, 0, 24, offer->psn);
	field(codec, 47, 0, 5, RESPONSE_TIMEOUT);
	FIELD(codec, 47, 5, 3, offer->retry_count);
	FIELD(codec, 50, 5, 3, offer->rnr_retry_count);
	field(codec, 51, 0, 4, CM_RETRIES);
	FIELD(codec, 51, 4, 1, offer->srq);
	transport(codec, &mad->message.request.qp_type);
	primary_path(codec, &mad->message.request.path);
	addresses(codec, 8, 140, mad);
}

static void mra(struct codec codec, struct mad *mad)
{
	both_ids(codec, mad);
	FIELD(codec, 8, 0, 2, mad->subject);
	field(codec, 9, 0, 5, SERVICE_TIMEOUT);
}

/* One who gives up may not know its peer's id, and names itself by its GUID. */
static void rej(struct codec codec, struct mad *mad)
{
	both_ids(codec, mad);
	FIELD(codec, 8, 0, 2, mad->subject);
	if (FIELD(codec, 10, 0, 16, mad->message.reason) == REJECT_TIMEOUT) {
		field(codec, 9, 0, 7, sizeof(mad->guid));
		block(codec, 12, &mad->guid, sizeof(mad->guid));
	}
	private_data(codec, 84, &mad->message);
}

/* The vendor's id came late, and took three bytes that were free. */
static void rep(struct codec codec, struct mad *mad)
{
	struct qp_offer *offer = &mad->message.offer;
	const uint32_t vendor = offer->ece.vendor_id;
	const bool xrc_target = mad->message.request.qp_type == IBV_QPT_XRC_RECV;

	both_ids(codec, mad);
	mad->eecn = field(codec, 16, 0, 24, xrc_target ? offer->qpn : 0);
	offer->qpn = field(codec, 12, 0, 24, xrc_target ? 0 : offer->qpn);
	FIELD(codec, 20, 0, 24, offer->psn);
	offer->ece.vendor_id = field(codec, 15, 0, 8, vendor >> 16) << 16 |
			       field(codec, 19, 0, 8, vendor >> 8 & 0xff) << 8 |
			       field(codec, 23, 0, 8, vendor & 0xff);
	FIELD(codec, 24, 0, 8, offer->responder_resources);
	FIELD(codec, 25, 0, 8, offer->initiator_depth);
	field(codec, 26, 0, 5, ACK_DELAY);
	FIELD(codec, 26, 7, 1, offer->flow_control);
	FIELD(codec, 27, 0, 3, offer->rnr_retry_count);
	FIELD(codec, 27, 3, 1, offer->srq);
	block(codec, 28, &mad->guid, sizeof(mad->guid));
	private_data(codec, 36, &mad->message);
}

static void dreq(struct codec codec, struct mad *mad)
{
	both_ids(codec, mad);
	FIELD(codec, 8, 0, 24, mad->remote_qpn);
}

static void sidr_req(struct codec codec, struct mad *mad)
{
	FIELD(codec, 0, 0, 32, mad->message.from);
	field(codec, 4, 0, 16, DEFAULT_PKEY);
	addresses(codec, 8, 16, mad);
	mad->message.request.qp_type = IBV_QPT_UD;
	mad->datagram = true;
}

static void sidr_rep(struct codec codec, struct mad *mad)
{
	struct cm_message *message = &mad->message;
	unsigned int status =
		message->reason == REJECT_NO_LISTENER ? SIDR_NO_LISTENER : SIDR_REJECTED;

	FIELD(codec, 0, 0, 32, message->to);
	status = field(codec, 4, 0, 8, message->type == MESSAGE_REJ ? status : 0);
	FIELD(codec, 8, 0, 24, message->offer.qpn);
	block(codec, 12, &mad->service, sizeof(mad->service));
	FIELD(codec, 20, 0, 32, message->offer.qkey);
	private_data(codec, 96, message);
	mad->datagram = true;
	if (status) {
		message->type = MESSAGE_REJ;
		message->reason = status == SIDR_NO_LISTENER ? REJECT_NO_LISTENER : REJECT_CONSUMER;
	}
}

static const struct layout {
	uint16_t attribute;
	enum cm_message_type type;
	void (*walk)(struct codec codec, struct mad *mad);
} layouts[] = {
	{ ATTRIBUTE_REQ, MESSAGE_REQ, req },
	{ ATTRIBUTE_MRA, MESSAGE_MRA, mra },
	{ ATTRIBUTE_REJ, MESSAGE_REJ, rej },
	{ ATTRIBUTE_REP, MESSAGE_REP, rep },
	{ ATTRIBUTE_RTU, MESSAGE_RTU, both_ids },
	{ ATTRIBUTE_DREQ, MESSAGE_DREQ, dreq },
	{ ATTRIBUTE_DREP, MESSAGE_DREP, both_ids },
	{ ATTRIBUTE_SIDR_REQ, MESSAGE_SIDR_REQ, sidr_req },
	{ ATTRIBUTE_SIDR_REP, MESSAGE_SIDR_REP, sidr_rep },
};

/* Returns the attribute, or 0 if this is no message of the CM's. */
static uint16_t header(struct codec codec, uint16_t attribute, struct mad *mad)
{
	const bool has_ece = attribute == ATTRIBUTE_REQ || attribute == ATTRIBUTE_REP;
	uint32_t *options = &mad->message.offer.ece.attr_mod;

	FIELD(codec, 8, 0, 64, mad->transaction);
	*options = field(codec, 20, 0, 32, has_ece ? *options : 0);
	return field(codec, 0, 0, 32, CM_SEND) == CM_SEND ? field(codec, 16, 0, 16, attribute) : 0;
}

static enum mad_subject subject_of(const struct mad_context *context)
{
	if (context->passive)
		return context->has_rep ? MAD_ABOUT_OTHER : MAD_ABOUT_REQ;
	return context->has_rep ? MAD_ABOUT_REP : MAD_ABOUT_OTHER;
}

struct mad mad_of(const struct cm_message *message, const struct fabric_port *port,
		  const struct mad_context *context)
{
	return (struct mad){ .message = *message,
			     .transaction = context->transaction,
			     .guid = port_adapter(port)->guid,
			     .service = context->service,
			     .remote_qpn = context->peer_qpn,
			     .subject = subject_of(context),
			     .datagram = context->datagram };
}

void mad_encode(uint8_t bytes[MAD_BYTES], const struct mad *mad)
{
	const enum cm_message_type type = mad->message.type == MESSAGE_REJ && mad->datagram
						  ? MESSAGE_SIDR_REP
						  : mad->message.type;
	struct mad copy = *mad;

	memset(bytes, 0, MAD_BYTES);
	for (const struct layout *layout = layouts; layout < layouts + ARRAY_SIZE(layouts);
	     layout++) {
		if (layout->type == type) {
			header((struct codec){ .out = bytes }, layout->attribute, &copy);
			layout->walk((struct codec){ .out = bytes + HEADER_BYTES }, &copy);
		}
	}
}

bool mad_decode(const uint8_t bytes[MAD_BYTES], struct mad *mad)
{
	uint16_t attribute;

	memset(mad, 0, sizeof(*mad));
	attribute = header((struct codec){ .in = bytes }, 0, mad);
	for (const struct layout *layout = layouts; layout < layouts + ARRAY_SIZE(layouts);
	     layout++) {
		if (layout->attribute == attribute) {
			mad->message.type = layout->type;
			layout->walk((struct codec){ .in = bytes + HEADER_BYTES }, mad);
			return true;
		}
	}
	return false;
}
