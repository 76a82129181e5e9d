// SPDX-License-Identifier: MIT
/* Encodes and parses the transport headers of InfiniBand, as RoCEv2 carries them. */
#include "simulator/wire/roce/roce_packet.h"

#include <stdatomic.h>
#include <string.h>

#include "simulator/fabric/fabric.h"

enum {
	ONLY = ROCE_FIRST | ROCE_LAST,
	SEND = ROCE_IS_SEND | ROCE_HAS_PAYLOAD,
	WRITE = ROCE_IS_WRITE | ROCE_HAS_PAYLOAD,
	READ_RESPONSE = ROCE_IS_RESPONSE | ROCE_HAS_PAYLOAD,

	/* The second byte of the BTH, and the ninth. */
	BTH_SOLICITED = 0x80,
	BTH_MIGRATED = 0x40,
	BTH_PAD_SHIFT = 4,
	BTH_VERSION_MASK = 0x0f,
	BTH_ACK_REQUEST = 0x80,
};

static const uint16_t kinds[ROCE_KIND_MASK + 1] = {
	[ROCE_SEND_FIRST] = SEND | ROCE_FIRST,
	[ROCE_SEND_MIDDLE] = SEND,
	[ROCE_SEND_LAST] = SEND | ROCE_LAST,
	[ROCE_SEND_LAST_IMMEDIATE] = SEND | ROCE_LAST | ROCE_HAS_IMMEDIATE,
	[ROCE_SEND_ONLY] = SEND | ONLY,
	[ROCE_SEND_ONLY_IMMEDIATE] = SEND | ONLY | ROCE_HAS_IMMEDIATE,
	[ROCE_WRITE_FIRST] = WRITE | ROCE_FIRST | ROCE_HAS_RETH,
	[ROCE_WRITE_MIDDLE] = WRITE,
	[ROCE_WRITE_LAST] = WRITE | ROCE_LAST,
	[ROCE_WRITE_LAST_IMMEDIATE] = WRITE | ROCE_LAST | ROCE_HAS_IMMEDIATE,
	[ROCE_WRITE_ONLY] = WRITE | ONLY | ROCE_HAS_RETH,
	[ROCE_WRITE_ONLY_IMMEDIATE] = WRITE | ONLY | ROCE_HAS_RETH | ROCE_HAS_IMMEDIATE,
	[ROCE_READ_REQUEST] = ONLY | ROCE_HAS_RETH,
	[ROCE_READ_RESPONSE_FIRST] = READ_RESPONSE | ROCE_FIRST | ROCE_HAS_AETH,
	[ROCE_READ_RESPONSE_MIDDLE] = READ_RESPONSE,
	[ROCE_READ_RESPONSE_LAST] = READ_RESPONSE | ROCE_LAST | ROCE_HAS_AETH,
	[ROCE_READ_RESPONSE_ONLY] = READ_RESPONSE | ONLY | ROCE_HAS_AETH,
	[ROCE_ACKNOWLEDGE] = ROCE_IS_RESPONSE | ONLY | ROCE_HAS_AETH,
	[ROCE_ATOMIC_ACKNOWLEDGE] = ROCE_IS_RESPONSE | ONLY | ROCE_HAS_AETH | ROCE_HAS_ORIGINAL,
	[ROCE_COMPARE_SWAP] = ONLY | ROCE_HAS_ATOMICETH,
	[ROCE_FETCH_ADD] = ONLY | ROCE_HAS_ATOMICETH,
	[ROCE_SEND_LAST_INVALIDATE] = SEND | ROCE_LAST | ROCE_HAS_IETH,
	[ROCE_SEND_ONLY_INVALIDATE] = SEND | ONLY | ROCE_HAS_IETH,
};

unsigned int roce_traits(uint8_t opcode)
{
	const enum roce_kind kind = opcode & ROCE_KIND_MASK;
	const unsigned int traits = kinds[kind];

	switch (opcode & ROCE_SERVICE_MASK) {
	case ROCE_RC:
		return traits;
	case ROCE_UC:
		return kind < ROCE_READ_REQUEST ? traits : 0;
	case ROCE_UD:
		return kind == ROCE_SEND_ONLY || kind == ROCE_SEND_ONLY_IMMEDIATE
			       ? traits | ROCE_HAS_DETH
			       : 0;
	case ROCE_XRC:
		return !traits || (traits & ROCE_IS_RESPONSE) ? traits : traits | ROCE_HAS_XRCETH;
	default:
		return 0;
	}
}

enum roce_kind roce_data_kind(unsigned int traits)
{
	const enum roce_kind base = traits & ROCE_IS_WRITE ? ROCE_WRITE_FIRST : ROCE_SEND_FIRST;
	const bool first = traits & ROCE_FIRST;

	if (!(traits & ROCE_LAST))
		return base + (first ? ROCE_SEND_FIRST : ROCE_SEND_MIDDLE);
	if (traits & ROCE_HAS_IETH)
		return first ? ROCE_SEND_ONLY_INVALIDATE : ROCE_SEND_LAST_INVALIDATE;
	return base + (first ? ROCE_SEND_ONLY : ROCE_SEND_LAST) + !!(traits & ROCE_HAS_IMMEDIATE);
}

enum roce_kind roce_read_response_kind(bool first, bool last)
{
	if (last)
		return first ? ROCE_READ_RESPONSE_ONLY : ROCE_READ_RESPONSE_LAST;
	return first ? ROCE_READ_RESPONSE_FIRST : ROCE_READ_RESPONSE_MIDDLE;
}

struct roce_packet gsi_packet(void)
{
	static _Atomic uint32_t sent;

	return (struct roce_packet){ .opcode = ROCE_UD | ROCE_SEND_ONLY,
				     .pkey = DEFAULT_PKEY,
				     .qpn = GSI_QPN,
				     .psn = sent++ & 0xffffff,
				     .qkey = GSI_QKEY,
				     .source_qpn = GSI_QPN,
				     .length = MAD_PAYLOAD };
}

static size_t header_bytes(unsigned int traits)
{
	return ROCE_BTH_BYTES + (traits & ROCE_HAS_DETH ? 8 : 0) +
	       (traits & ROCE_HAS_XRCETH ? 4 : 0) + (traits & ROCE_HAS_RETH ? 16 : 0) +
	       (traits & ROCE_HAS_ATOMICETH ? 28 : 0) + (traits & ROCE_HAS_AETH ? 4 : 0) +
	       (traits & ROCE_HAS_ORIGINAL ? 8 : 0) +
	       (traits & (ROCE_HAS_IMMEDIATE | ROCE_HAS_IETH) ? 4 : 0);
}

static unsigned int padding(uint32_t length)
{
	return -length % 4;
}

size_t roce_packet_size(const struct roce_packet *packet)
{
	return header_bytes(roce_traits(packet->opcode)) + packet->length +
	       padding(packet->length) + ROCE_ICRC_BYTES;
}

/* These two move a big-endian number of so many bytes, and step over it. */
static inline void put(uint8_t **cursor, uint64_t value, unsigned int size)
{
	const __be64 bytes = htobe64(value << (64 - 8 * size));

	memcpy(*cursor, &bytes, size);
	*cursor += size;
}

static inline uint64_t take(const uint8_t **cursor, unsigned int size)
{
	__be64 bytes = 0;

	memcpy(&bytes, *cursor, size);
	*cursor += size;
	return be64toh(bytes) >> (64 - 8 * size);
}

uint8_t *roce_encode(uint8_t *bytes, const struct roce_packet *packet)
{
	const unsigned int traits = roce_traits(packet->opcode), pad = padding(packet->length);

	put(&bytes, packet->opcode, 1);
	put(&bytes,
	    (packet->solicited ? BTH_SOLICITED : 0) | (packet->armed ? 0 : BTH_MIGRATED) |
		    pad << BTH_PAD_SHIFT,
	    1);
	put(&bytes, packet->pkey, 2);
	put(&bytes, 0, 1);
	put(&bytes, packet->qpn, 3);
	put(&bytes, packet->ack_request ? BTH_ACK_REQUEST : 0, 1);
	put(&bytes, packet->psn, 3);
	if (traits & ROCE_HAS_DETH) {
		put(&bytes, packet->qkey, 4);
		put(&bytes, 0, 1);
		put(&bytes, packet->source_qpn, 3);
	}
	if (traits & ROCE_HAS_XRCETH) {
		put(&bytes, 0, 1);
		put(&bytes, packet->srqn, 3);
	}
	if (traits & (ROCE_HAS_RETH | ROCE_HAS_ATOMICETH)) {
		put(&bytes, packet->address, 8);
		put(&bytes, packet->rkey, 4);
	}
	if (traits & ROCE_HAS_RETH)
		put(&bytes, packet->dma_length, 4);
	if (traits & ROCE_HAS_ATOMICETH) {
		put(&bytes, packet->swap_or_add, 8);
		put(&bytes, packet->compare, 8);
	}
	if (traits & ROCE_HAS_AETH) {
		put(&bytes, packet->syndrome, 1);
		put(&bytes, packet->msn, 3);
	}
	if (traits & ROCE_HAS_ORIGINAL)
		put(&bytes, packet->original, 8);
	if (traits & ROCE_HAS_IMMEDIATE)
		put(&bytes, be32toh(packet->immediate), 4);
	if (traits & ROCE_HAS_IETH)
		put(&bytes, packet->invalidate_key, 4);
	memset(bytes + packet->length, 0, pad);
	return bytes;
}

static void parse_extensions(const uint8_t *bytes, unsigned int traits, struct roce_packet *packet)
{
	if (traits & ROCE_HAS_DETH) {
		packet->qkey = take(&bytes, 4);
		bytes++;
		packet->source_qpn = take(&bytes, 3);
	}
	if (traits & ROCE_HAS_XRCETH) {
		bytes++;
		packet->srqn = take(&bytes, 3);
	}
	if (traits & (ROCE_HAS_RETH | ROCE_HAS_ATOMICETH)) {
		packet->address = take(&bytes, 8);
		packet->rkey = take(&bytes, 4);
	}
	if (traits & ROCE_HAS_RETH)
		packet->dma_length = take(&bytes, 4);
	if (traits & ROCE_HAS_ATOMICETH) {
		packet->swap_or_add = take(&bytes, 8);
		packet->compare = take(&bytes, 8);
	}
	if (traits & ROCE_HAS_AETH) {
		packet->syndrome = take(&bytes, 1);
		packet->msn = take(&bytes, 3);
	}
	if (traits & ROCE_HAS_ORIGINAL)
		packet->original = take(&bytes, 8);
	if (traits & ROCE_HAS_IMMEDIATE)
		packet->immediate = htobe32(take(&bytes, 4));
	if (traits & ROCE_HAS_IETH)
		packet->invalidate_key = take(&bytes, 4);
	packet->payload = bytes;
}

bool roce_parse(const uint8_t *bytes, size_t size, struct roce_packet *packet)
{
	unsigned int traits, flags;
	size_t overhead;

	if (size < ROCE_BTH_BYTES + ROCE_ICRC_BYTES || size % 4)
		return false;
	*packet = (struct roce_packet){ .opcode = take(&bytes, 1) };
	traits = roce_traits(packet->opcode);
	flags = take(&bytes, 1);
	overhead = header_bytes(traits) + (flags >> BTH_PAD_SHIFT) % 4 + ROCE_ICRC_BYTES;
	if (!traits || (flags & BTH_VERSION_MASK) || size < overhead ||
	    size - overhead > (traits & ROCE_HAS_PAYLOAD ? ROCE_MAX_PAYLOAD : 0))
		return false;
	packet->length = size - overhead;
	packet->solicited = flags & BTH_SOLICITED;
	packet->armed = !(flags & BTH_MIGRATED);
	packet->pkey = take(&bytes, 2);
	bytes++;
	packet->qpn = take(&bytes, 3);
	packet->ack_request = take(&bytes, 1) & BTH_ACK_REQUEST;
	packet->psn = take(&bytes, 3);
	parse_extensions(bytes, traits, packet);
	return true;
}
