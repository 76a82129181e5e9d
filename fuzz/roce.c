// SPDX-License-Identifier: MIT
// Fuzzes RoCEv2 packets to a QP of any type. Requests start out in sequence, and responses as
// answers to what the QP has sent.
#include <arpa/inet.h>
#include <sys/param.h>

#include "fuzz/roce_peer.h"

enum {
	MTU = 256, /* as side_connect() has it */
	PEER_QPN = 0x77,
	MULTICAST_QPN = 0xffffff,
	PSN_BITS = 0xffffff,
};

static struct adapter *adapter;

static struct session {
	struct side side;
	struct ledger ledger;
	enum roce_service service;
	bool attached;
	uint32_t srqn;
	uint32_t request_psn;  /* of our next request */
	uint32_t write_left;   /* of the write that we have begun */
	uint32_t response_psn; /* that our next response answers */
	uint32_t read_left;    /* of the latest read that the QP has asked for */
} session;

static struct in_addr group(void)
{
	return (struct in_addr){ inet_addr("239.1.1.1") };
}

static void listen_to_qp(void)
{
	struct roce_packet packet;

	while (roce_peer_receive(&packet))
		if ((packet.opcode & ROCE_KIND_MASK) == ROCE_READ_REQUEST)
			session.read_left = packet.dma_length;
}

static uint32_t take_psn(struct input *in, uint32_t *next, uint32_t packets)
{
	uint32_t psn = *next;

	if (take_rarely(in))
		return (take_bool(in) ? psn + take_number(in) : psn - take_number(in)) & PSN_BITS;
	*next += packets;
	return psn & PSN_BITS;
}

static void suggest_request(struct input *in, struct roce_packet *packet, unsigned int traits)
{
	const struct remote_buffer buffer = take_remote_buffer(in, &session.side);
	const bool is_read = (packet->opcode & ROCE_KIND_MASK) == ROCE_READ_REQUEST;

	packet->qpn = session.side.responder->qp_num;
	packet->ack_request = !take_rarely(in);
	packet->rkey = packet->invalidate_key = buffer.key;
	packet->address = buffer.address;
	packet->length = traits & ROCE_LAST ? take_byte(in) : MTU;
	packet->dma_length =
		traits & ROCE_LAST && !is_read ? packet->length : take_below(in, 8 * MTU);
	if (traits & ROCE_IS_WRITE) {
		if (traits & ROCE_FIRST)
			session.write_left = packet->dma_length;
		else if (traits & ROCE_LAST)
			packet->length = MIN(session.write_left, MTU);
		session.write_left -= packet->length;
	}
	packet->psn = take_psn(in, &session.request_psn,
			       is_read ? MAX(howmany(packet->dma_length, MTU), 1) : 1);
}

static struct roce_packet blank_packet(uint8_t kind)
{
	static const uint8_t zeros[ROCE_MAX_PAYLOAD];

	/* Not every service has every kind. */
	return (struct roce_packet){
		.opcode = session.service |
			  (roce_traits(session.service | kind) ? kind : ROCE_SEND_ONLY),
		.pkey = 0xffff,
		.qkey = RIG_QKEY,
		.source_qpn = PEER_QPN,
		.srqn = session.srqn,
		.payload = zeros
	};
}

static void send_packet(struct input *in, struct roce_packet *packet)
{
	if (!(roce_traits(packet->opcode) & ROCE_HAS_PAYLOAD))
		packet->length = 0;
	else if (take_rarely(in))
		packet->length = take_number(in) % (ROCE_MAX_PAYLOAD + 1);
	roce_peer_send(in, packet,
		       packet->qpn == MULTICAST_QPN ? group() : address_of(SIMULATED, 0).sin_addr);
}

static void send_request(struct input *in)
{
	struct roce_packet packet = blank_packet(take_below(in, ROCE_SEND_ONLY_INVALIDATE + 1));

	suggest_request(in, &packet, roce_traits(packet.opcode));
	if (session.attached && take_bool(in))
		packet.qpn = MULTICAST_QPN;
	send_packet(in, &packet);
}

static void send_response(struct input *in)
{
	static const uint8_t syndromes[] = { ROCE_ACK,		ROCE_ACK,	    ROCE_ACK,
					     ROCE_ACK,		ROCE_CLASS_RNR | 1, ROCE_CLASS_RNR,
					     ROCE_NAK_SEQUENCE, ROCE_NAK_ACCESS };
	struct roce_packet packet = blank_packet(
		take_bool(in) ? ROCE_READ_RESPONSE_FIRST + take_below(in, 6) : ROCE_ACKNOWLEDGE);

	packet.qpn = session.side.qp->qp_num;
	packet.syndrome =
		take_rarely(in) ? take_byte(in) : syndromes[take_below(in, COUNT_OF(syndromes))];
	packet.psn = take_psn(in, &session.response_psn, packet.syndrome <= ROCE_ACK);
	if (roce_traits(packet.opcode) & ROCE_HAS_PAYLOAD) {
		packet.length = MIN(session.read_left, MTU);
		session.read_left -= packet.length;
	}
	send_packet(in, &packet);
}

/* The program joins the group, or leaves it. */
static void change_membership(void)
{
	const struct in_addr address = group();
	union ibv_gid gid = gid_of(HOSTILE);

	memcpy(&gid.raw[sizeof(gid) - sizeof(address)], &address, sizeof(address));
	CHECK(!(session.attached ? ibv_detach_mcast : ibv_attach_mcast)(session.side.qp, &gid, 0));
	session.attached = !session.attached;
}

static void connect_afresh(void)
{
	side_move(&session.side, IBV_QPS_RESET);
	side_connect_to(&session.side, PEER_QPN);
	session.request_psn = session.response_psn = RIG_PSN;
}

static void step(struct input *in)
{
	const uint32_t action = take_below(in, 16);

	if (action < 4)
		send_request(in);
	else if (action < 8)
		send_response(in);
	else if (action < 14)
		wire_use_qp(&session.ledger, in);
	else if (action == 14)
		connect_afresh();
	else if (session.service == ROCE_UD)
		change_membership();
	else
		side_move(&session.side, IBV_QPS_ERR);
	listen_to_qp();
}

void fuzz_setup(char *const *argv)
{
	adapter = wire_setup(argv, MLX4_ROCE);
	roce_peer_setup();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const enum roce_service services[] = { [IBV_QPT_RC] = ROCE_RC,
						      [IBV_QPT_UC] = ROCE_UC,
						      [IBV_QPT_UD] = ROCE_UD,
						      [IBV_QPT_XRC_SEND] = ROCE_XRC };
	struct input in = { data, size };
	const enum ibv_qp_type type = take_type(&in, adapter);

	session = (struct session){ .ledger.side = &session.side, .service = services[type] };
	side_create(&session.side, adapter, take_bool(&in), type, &in);
	CHECK(type != IBV_QPT_XRC_SEND || !ibv_get_srq_num(session.side.srq, &session.srqn));
	connect_afresh();
	for (int i = 0; i < MAX_WIRE_STEPS && in.size; i++)
		step(&in);
	if (session.attached)
		change_membership();
	side_destroy(&session.side);
	listen_to_qp();
	wire_check_aftermath(adapter);
	return 0;
}
