// SPDX-License-Identifier: MIT
/* The segments in MPA's frames: DDP's headers (RFC 5041) and RDMAP's messages (RFC 5040). */
#pragma once

#include "simulator/wire/mpa.h"

enum {
	DDP_PAYLOAD = 32768,   /* the most that we put in one segment, however large the MSS */
	DDP_MAX_HEADERS = 48,  /* of a request, from MPA's length on */
	DDP_MAX_OVERHEAD = 76, /* what an FPDU has besides its payload: a TERMINATE has the most */
};

enum rdmap_opcode {
	RDMAP_WRITE,
	RDMAP_READ_REQUEST,
	RDMAP_READ_RESPONSE,
	RDMAP_SEND,
	RDMAP_SEND_INVALIDATE,
	RDMAP_SEND_SOLICITED,
	RDMAP_SEND_SOLICITED_INVALIDATE,
	RDMAP_TERMINATE,
};

/* The first two bytes of a TERMINATE: four bits of layer, four of type, and the code. */
enum terminate_cause {
	TERMINATE_LOCAL_ERROR = 0x0000,
	TERMINATE_BAD_STAG = 0x0100,
	TERMINATE_SOURCE_BOUNDS = 0x0101,
	TERMINATE_NO_RIGHT = 0x0102,
	TERMINATE_FOREIGN_STAG = 0x0103,
	TERMINATE_OFFSET_WRAPS = 0x0104,
	TERMINATE_RDMAP_VERSION = 0x0205,
	TERMINATE_BAD_OPCODE = 0x0206,
	TERMINATE_CANNOT_INVALIDATE = 0x0209,
	TERMINATE_MALFORMED = 0x02ff,
	TERMINATE_BAD_SEGMENT = 0x1000,
	TERMINATE_BAD_SINK = 0x1100,
	TERMINATE_SINK_BOUNDS = 0x1101,
	TERMINATE_FOREIGN_SINK = 0x1102,
	TERMINATE_TAGGED_VERSION = 0x1104,
	TERMINATE_BAD_QUEUE = 0x1201,
	TERMINATE_NO_BUFFER = 0x1202,
	TERMINATE_BAD_MSN = 0x1203,
	TERMINATE_BAD_OFFSET = 0x1204,
	TERMINATE_TOO_LONG = 0x1205,
	TERMINATE_UNTAGGED_VERSION = 0x1206,
	TERMINATE_BAD_CRC = 0x2002,
	TERMINATE_SMALL_IRD = 0x2006,
	TERMINATE_NO_RTR = 0x2007,
	NO_TERMINATE = 0x10000,
};

/* Part of a region. */
struct tagged_buffer {
	uint32_t stag;
	uint64_t offset;
};

struct rdmap_read {
	struct tagged_buffer sink;
	struct tagged_buffer source;
	uint32_t length;
};

/* Fields that its opcode does not use are ignored. */
struct ddp_segment {
	uint8_t opcode; /* enum rdmap_opcode */
	bool last;
	uint32_t stag;	 /* where tagged data goes, or what a send invalidates */
	uint64_t offset; /* in that region, or in the untagged message */
	uint32_t msn;
	struct rdmap_read read;
	uint16_t cause; /* enum terminate_cause */
	uint32_t length;
	const uint8_t *payload;	 /* set by decoding */
	const uint8_t *offender; /* see terminate_segment() */
};

static inline bool rdmap_is_send(unsigned int opcode)
{
	return opcode == RDMAP_SEND || opcode == RDMAP_SEND_INVALIDATE ||
	       opcode == RDMAP_SEND_SOLICITED || opcode == RDMAP_SEND_SOLICITED_INVALIDATE;
}

/*
 * The offender is the FPDU that caused it, or NULL. That need not be sound, and its first
 * DDP_MAX_HEADERS bytes are enough. ddp_encode() quotes as much of it as RFC 5040 wants.
 */
static inline struct ddp_segment terminate_segment(enum terminate_cause cause,
						   const uint8_t *offender)
{
	return (struct ddp_segment){ .opcode = RDMAP_TERMINATE,
				     .last = true,
				     .msn = 1,
				     .cause = cause,
				     .offender = offender };
}

/* The largest payload with which an FPDU fits one TCP segment (RFC 5044's MULPDU). */
uint32_t ddp_max_payload(enum rdmap_opcode opcode, uint32_t mss);

/* Writes an FPDU up to its payload, and returns where that goes. mpa_seal() finishes it. */
uint8_t *ddp_encode(uint8_t *fpdu, const struct ddp_segment *segment);

/* Checks all that a whole FPDU shows by itself. Returns NO_TERMINATE if it is sound. */
enum terminate_cause ddp_decode(const uint8_t *fpdu, struct ddp_segment *segment);
