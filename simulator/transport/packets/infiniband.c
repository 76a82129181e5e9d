// SPDX-License-Identifier: MIT
/* Chooses the opcodes, flags, PSNs and syndromes of InfiniBand's packets. */
#include "simulator/transport/packets/infiniband.h"

#include <sys/param.h>

static struct roce_packet base_packet(const struct packet_sender *sender, enum roce_kind kind,
				      uint32_t psn)
{
	return (struct roce_packet){ .opcode = (uint8_t)sender->service | kind,
				     .armed = sender->armed,
				     .pkey = sender->pkey,
				     .qpn = sender->peer_qpn,
				     .psn = psn & PSN_MASK };
}

static uint32_t payload_length(const struct packet_sender *sender, uint32_t length, uint32_t n)
{
	return MIN(length - packet_offset(sender, n), 1U << mtu_shift(sender->mtu));
}

static enum roce_kind request_kind(const struct request_header *header, bool first, bool last)
{
	switch (header->operation) {
	case OP_READ:
		return ROCE_READ_REQUEST;
	case OP_COMPARE_SWAP:
		return ROCE_COMPARE_SWAP;
	case OP_FETCH_ADD:
		return ROCE_FETCH_ADD;
	default:
		return roce_data_kind(
			(header->operation == OP_WRITE ? ROCE_IS_WRITE : ROCE_IS_SEND) |
			(first ? ROCE_FIRST : 0) | (last ? ROCE_LAST : 0) |
			(header->has_immediate ? ROCE_HAS_IMMEDIATE : 0) |
			(header->has_invalidate ? ROCE_HAS_IETH : 0));
	}
}

struct roce_packet request_packet(const struct packet_sender *sender,
				  const struct request_header *header, uint32_t length,
				  uint32_t first_psn, uint32_t n)
{
	const uint32_t offset = packet_offset(sender, n);
	const bool last = is_fetch(header) || n + 1 == packets_for(length, sender->mtu);
	struct roce_packet packet =
		base_packet(sender, request_kind(header, n == 0, last), first_psn + n);

	/* Only a message that takes a receive can solicit an event. */
	packet.solicited = last && header->solicited && takes_receive(header);
	packet.ack_request = last && (sender->service == ROCE_RC || sender->service == ROCE_XRC);
	packet.qkey = header->qkey;
	packet.source_qpn = sender->qpn;
	packet.srqn = header->srqn;
	packet.rkey = header->rkey;
	packet.address = header->remote_address + offset;
	packet.dma_length = length - offset;
	packet.swap_or_add = header->swap_or_add;
	packet.compare = header->operation == OP_COMPARE_SWAP ? header->compare : 0;
	packet.immediate = header->immediate;
	packet.invalidate_key = header->invalidate_key;
	packet.length = is_fetch(header) ? 0 : payload_length(sender, length, n);
	return packet;
}

static struct roce_packet response_packet(const struct packet_sender *sender, enum roce_kind kind,
					  uint32_t psn, uint8_t syndrome)
{
	struct roce_packet packet = base_packet(sender, kind, psn);

	packet.syndrome = syndrome;
	packet.msn = sender->msn & PSN_MASK;
	return packet;
}

struct roce_packet read_response_packet(const struct packet_sender *sender, uint32_t length,
					uint32_t first_psn, uint32_t n)
{
	const enum roce_kind kind =
		roce_read_response_kind(n == 0, n + 1 == packets_for(length, sender->mtu));
	struct roce_packet packet = response_packet(sender, kind, first_psn + n, ROCE_ACK);

	packet.length = payload_length(sender, length, n);
	return packet;
}

struct roce_packet atomic_response_packet(const struct packet_sender *sender, uint32_t psn,
					  uint64_t original)
{
	struct roce_packet packet = response_packet(sender, ROCE_ATOMIC_ACKNOWLEDGE, psn, ROCE_ACK);

	packet.original = original;
	return packet;
}

struct roce_packet ack_packet(const struct packet_sender *sender, uint32_t psn)
{
	return response_packet(sender, ROCE_ACKNOWLEDGE, psn, ROCE_ACK);
}

static uint8_t nak_syndrome(const struct reply *reply)
{
	const uint8_t syndrome = verdicts[reply->verdict].syndrome ?: ROCE_NAK_OPERATION;

	return syndrome | (syndrome == ROCE_CLASS_RNR ? reply->rnr_timer : 0);
}

struct roce_packet nak_packet(const struct packet_sender *sender, uint32_t psn,
			      const struct reply *reply)
{
	return response_packet(sender, ROCE_ACKNOWLEDGE, psn, nak_syndrome(reply));
}

enum verdict syndrome_verdict(uint8_t syndrome)
{
	if ((syndrome & ROCE_CLASS_MASK) == ROCE_CLASS_ACK)
		return ACCEPTED;
	if ((syndrome & ROCE_CLASS_MASK) == ROCE_CLASS_RNR)
		return NO_RECEIVE;
	for (enum verdict verdict = 0; verdict < VERDICTS; verdict++) {
		if (verdicts[verdict].syndrome == syndrome)
			return verdict;
	}
	return UNANSWERED;
}

static enum operation packet_operation(const struct roce_packet *packet, unsigned int traits)
{
	switch (packet->opcode & ROCE_KIND_MASK) {
	case ROCE_READ_REQUEST:
		return OP_READ;
	case ROCE_COMPARE_SWAP:
		return OP_COMPARE_SWAP;
	case ROCE_FETCH_ADD:
		return OP_FETCH_ADD;
	default:
		return traits & ROCE_IS_WRITE ? OP_WRITE : OP_SEND;
	}
}

struct request_header packet_request_header(const struct roce_packet *packet)
{
	const unsigned int traits = roce_traits(packet->opcode);

	return (struct request_header){ .operation = packet_operation(packet, traits),
					.has_immediate = traits & ROCE_HAS_IMMEDIATE,
					.has_invalidate = traits & ROCE_HAS_IETH,
					.solicited = packet->solicited,
					.immediate = packet->immediate,
					.invalidate_key = packet->invalidate_key,
					.rkey = packet->rkey,
					.remote_address = packet->address,
					.swap_or_add = packet->swap_or_add,
					.compare = packet->compare,
					.qkey = packet->qkey,
					.srqn = packet->srqn };
}
