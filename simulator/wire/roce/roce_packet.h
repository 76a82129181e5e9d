// SPDX-License-Identifier: MIT
/*
 * RoCEv2 packets, from the base transport header to the invariant CRC, and the IPv4 and UDP headers
 * that the CRC covers. Nothing here has state or touches a socket. The CRC needs crc_load().
 */
#pragma once

#include <infiniband/verbs.h>
#include <linux/types.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GSI_QKEY 0x80010000U

enum {
	GSI_QPN = 1, /* the general services interface, which carries the CM's MADs */
	MAD_PAYLOAD = 256,
	ROCE_UDP_PORT = 4791,
	ROCE_ENVELOPE_BYTES = 28, /* IPv4 and UDP */
	NETWORK_MAX_HEADERS = 56, /* an LRH, a GRH and UDP, as the ICRC sees them */
	ROCE_BTH_BYTES = 12,
	ROCE_ICRC_BYTES = 4,
	ROCE_MAX_HEADERS = 44,
	ROCE_MAX_PAYLOAD = 4096,
	ROCE_MAX_PACKET = ROCE_MAX_HEADERS + ROCE_MAX_PAYLOAD + ROCE_ICRC_BYTES,
};

/* An opcode is a service plus a kind. */
enum roce_service {
	ROCE_RC = 0x00,
	ROCE_UC = 0x20,
	ROCE_UD = 0x60,
	ROCE_XRC = 0xa0,
	ROCE_SERVICE_MASK = 0xe0,
};

enum roce_kind {
	ROCE_SEND_FIRST,
	ROCE_SEND_MIDDLE,
	ROCE_SEND_LAST,
	ROCE_SEND_LAST_IMMEDIATE,
	ROCE_SEND_ONLY,
	ROCE_SEND_ONLY_IMMEDIATE,
	ROCE_WRITE_FIRST,
	ROCE_WRITE_MIDDLE,
	ROCE_WRITE_LAST,
	ROCE_WRITE_LAST_IMMEDIATE,
	ROCE_WRITE_ONLY,
	ROCE_WRITE_ONLY_IMMEDIATE,
	ROCE_READ_REQUEST,
	ROCE_READ_RESPONSE_FIRST,
	ROCE_READ_RESPONSE_MIDDLE,
	ROCE_READ_RESPONSE_LAST,
	ROCE_READ_RESPONSE_ONLY,
	ROCE_ACKNOWLEDGE,
	ROCE_ATOMIC_ACKNOWLEDGE,
	ROCE_COMPARE_SWAP,
	ROCE_FETCH_ADD,
	ROCE_SEND_LAST_INVALIDATE = 0x16,
	ROCE_SEND_ONLY_INVALIDATE,
	ROCE_KIND_MASK = 0x1f,
};

/* What an opcode means, and which headers follow the BTH. */
enum roce_trait {
	ROCE_FIRST = 1 << 0,
	ROCE_LAST = 1 << 1,
	ROCE_IS_SEND = 1 << 2,
	ROCE_IS_WRITE = 1 << 3,
	ROCE_IS_RESPONSE = 1 << 4,
	ROCE_HAS_PAYLOAD = 1 << 5,
	ROCE_HAS_DETH = 1 << 6,
	ROCE_HAS_XRCETH = 1 << 7,
	ROCE_HAS_RETH = 1 << 8,
	ROCE_HAS_ATOMICETH = 1 << 9,
	ROCE_HAS_AETH = 1 << 10,
	ROCE_HAS_ORIGINAL = 1 << 11,
	ROCE_HAS_IMMEDIATE = 1 << 12,
	ROCE_HAS_IETH = 1 << 13,
};

/* An AETH's syndrome: a class, and in the low bits credits, an RNR timer or a NAK's code. */
enum roce_syndrome {
	ROCE_CLASS_ACK = 0x00,
	ROCE_CLASS_RNR = 0x20,
	ROCE_CLASS_NAK = 0x60,
	ROCE_CLASS_MASK = 0xe0,
	ROCE_VALUE_MASK = 0x1f,
	ROCE_ACK = ROCE_CLASS_ACK | ROCE_VALUE_MASK, /* without end-to-end credits */
	ROCE_NAK_SEQUENCE = ROCE_CLASS_NAK,
	ROCE_NAK_INVALID_REQUEST,
	ROCE_NAK_ACCESS,
	ROCE_NAK_OPERATION,
};

/* Only the fields of the headers that the opcode has count. */
struct roce_packet {
	uint8_t opcode;
	bool solicited;
	bool armed; /* for a path migration; MigReq is its opposite */
	bool ack_request;
	uint8_t syndrome; /* AETH */
	uint16_t pkey;
	uint32_t qpn;
	uint32_t psn;
	uint32_t msn;	     /* AETH */
	uint32_t qkey;	     /* DETH */
	uint32_t source_qpn; /* DETH */
	uint32_t srqn;	     /* XRCETH */
	uint32_t rkey;	     /* RETH and AtomicETH */
	uint64_t address;    /* RETH and AtomicETH */
	uint32_t dma_length; /* RETH */
	uint64_t swap_or_add;
	uint64_t compare;
	uint64_t original;
	__be32 immediate;
	uint32_t invalidate_key;
	const uint8_t *payload; /* set by the parser, and ignored by the encoder */
	uint32_t length;	/* of the payload */
};

/* The IPv4 and UDP headers of a packet. "Don't fragment" is always set. */
struct roce_envelope {
	struct in_addr source, destination;
	__be16 source_port;
	uint16_t identification;
	uint8_t tos, ttl;
};

/* A hop limit of 0 stands for the usual one. */
static inline uint8_t roce_ttl(uint8_t hop_limit)
{
	return hop_limit ?: IPDEFTTL;
}

/* Returns a set of enum roce_trait, or 0 if there is no such opcode. */
unsigned int roce_traits(uint8_t opcode);

/* ROCE_IS_SEND or ROCE_IS_WRITE, with any of FIRST, LAST, HAS_IMMEDIATE and HAS_IETH. */
enum roce_kind roce_data_kind(unsigned int traits);
enum roce_kind roce_read_response_kind(bool first, bool last);

/* The next packet that this process sends from QP 1 to QP 1. Its payload is one MAD. */
struct roce_packet gsi_packet(void);

/* From the BTH to the ICRC. */
size_t roce_packet_size(const struct roce_packet *packet);

/* Writes the headers and the padding. Returns where the caller puts the payload before sealing. */
uint8_t *roce_encode(uint8_t *bytes, const struct roce_packet *packet);

/*
 * Writes the ICRC into the last bytes of an encoded packet. It covers the headers from the LRH on,
 * with ones in the fields that may change on the way.
 */
void icrc_seal(uint8_t *bytes, size_t size, const void *invariant, size_t invariant_size);
/* The same over IPv4. */
void roce_seal(uint8_t *bytes, size_t size, const struct roce_envelope *envelope);

/* The headers before a packet of that size, with the IP checksum and without a UDP one. */
void roce_encode_envelope(uint8_t bytes[ROCE_ENVELOPE_BYTES], const struct roce_envelope *envelope,
			  size_t size);

/* Returns false unless the bytes have the form of a packet. It does not look at the ICRC. */
bool roce_parse(const uint8_t *bytes, size_t size, struct roce_packet *packet);

/*
 * Checks the ICRC of a packet that has been parsed. A UDP socket does not tell the identification
 * field, so this finds the one value that makes the ICRC right, and fails if there is none.
 */
bool roce_verify(const uint8_t *bytes, size_t size, struct roce_envelope *envelope);

static inline enum roce_service roce_service_of(unsigned int qp_type)
{
	switch (qp_type) {
	case IBV_QPT_RC:
		return ROCE_RC;
	case IBV_QPT_UC:
		return ROCE_UC;
	case IBV_QPT_UD:
		return ROCE_UD;
	default:
		return ROCE_XRC;
	}
}
