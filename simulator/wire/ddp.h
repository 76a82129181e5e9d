// SPDX-License-Identifier: MIT
/* The segments in MPA's frames: DDP's headers (RFC 5041) and RDMAP's messages (RFC 5040). */
#pragma once

#include "simulator/wire/mpa.h"

enum {
	DDP_PAYLOAD = 32768,   /* the most that we put in one segment */
	DDP_MAX_OVERHEAD = 52, /* what an FPDU has besides its payload */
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
	const uint8_t *payload; /* set by decoding */
};

static inline bool rdmap_is_send(unsigned int opcode)
{
	return opcode >= RDMAP_SEND && opcode <= RDMAP_SEND_SOLICITED_INVALIDATE;
}

/* Writes an FPDU up to its payload, and returns where that goes. mpa_seal() finishes it. */
uint8_t *ddp_encode(uint8_t *fpdu, const struct ddp_segment *segment);

/* Checks all that a whole FPDU shows by itself. Returns NO_TERMINATE if it is sound. */
enum terminate_cause ddp_decode(const uint8_t *fpdu, struct ddp_segment *segment);
