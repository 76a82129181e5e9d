// SPDX-License-Identifier: MIT
/* Encodes and decodes DDP segments. */
#include "simulator/wire/ddp.h"

#include <assert.h>
#include <endian.h>
#include <linux/types.h>
#include <string.h>
#include <sys/param.h>

enum {
	DDP_TAGGED = 0x80,
	DDP_LAST = 0x40,
	DDP_VERSION_MASK = 0x03,
	DDP_VERSION = 0x01,
	RDMAP_VERSION_MASK = 0xc0,
	RDMAP_VERSION = 0x40,
	RDMAP_OPCODE_MASK = 0x0f,
	LEAST_MULPDU = 128,

	/* In a TERMINATE's cause. */
	LAYER_MASK = 0xf000,
	LAYER_RDMAP = 0x0000,
	LAYER_LLP = 0x2000,
	ERROR_TYPE_MASK = 0x0f00, /* 0 for a local catastrophic error */

	/* Its M, D and R bits: which parts of the offender follow. */
	QUOTES_LENGTH = 0x8000,
	QUOTES_DDP = 0x4000,
	QUOTES_RDMAP = 0x2000,
};

enum untagged_queue {
	QUEUE_SEND,
	QUEUE_READ,
	QUEUE_TERMINATE
};

/* An FPDU has as much of this as its opcode calls for. */
struct headers {
	__be16 segment_length;
	uint8_t ddp_control;
	uint8_t rdmap_control;
	__be32 stag;
	union {
		__be64 tagged_offset;
		struct {
			__be32 queue;
			__be32 msn;
		};
	};
	__be32 message_offset;
	union {
		__be16 cause; /* and two bytes that say what is quoted */
		__be32 sink_stag;
	};
	__be64 sink_offset;
	__be32 read_length;
	__be32 source_stag;
	__be64 source_offset;
};
static_assert(sizeof(struct headers) == DDP_MAX_HEADERS, "a read request");

enum {
	TAGGED_BYTES = offsetof(struct headers, message_offset),
	UNTAGGED_BYTES = offsetof(struct headers, cause),
	TERMINATE_BYTES = offsetof(struct headers, sink_offset),
};
static_assert(TERMINATE_BYTES + DDP_MAX_HEADERS + MPA_CRC_BYTES == DDP_MAX_OVERHEAD,
	      "a TERMINATE that quotes a read request");

static bool is_tagged(unsigned int opcode)
{
	return opcode == RDMAP_WRITE || opcode == RDMAP_READ_RESPONSE;
}

static uint32_t header_bytes(unsigned int opcode)
{
	if (is_tagged(opcode))
		return TAGGED_BYTES;
	if (rdmap_is_send(opcode))
		return UNTAGGED_BYTES;
	return opcode == RDMAP_TERMINATE ? TERMINATE_BYTES : sizeof(struct headers);
}

static enum untagged_queue queue_of(unsigned int opcode)
{
	if (rdmap_is_send(opcode))
		return QUEUE_SEND;
	return opcode == RDMAP_TERMINATE ? QUEUE_TERMINATE : QUEUE_READ;
}

uint32_t ddp_max_payload(enum rdmap_opcode opcode, uint32_t mss)
{
	const uint32_t fpdu = MAX(mss & ~3U, MPA_LENGTH_BYTES + LEAST_MULPDU + 2 + MPA_CRC_BYTES);

	return MIN(fpdu - header_bytes(opcode) - MPA_CRC_BYTES, DDP_PAYLOAD);
}

/*
 * How much of its offender a TERMINATE quotes. The segment's length, DDP's header and a read
 * request's own come in the order that they have in an FPDU. No segment is to blame for a local
 * error, and one that MPA has refused never reached DDP.
 */
static uint32_t quoted_bytes(const struct ddp_segment *segment)
{
	const uint8_t *offender = segment->offender;
	const unsigned int layer = segment->cause & LAYER_MASK;
	struct headers headers;
	uint32_t length;

	if (!offender || layer == LAYER_LLP || !(segment->cause & ERROR_TYPE_MASK))
		return 0;
	length = MPA_LENGTH_BYTES + mpa_segment_length(offender);
	if (length < TAGGED_BYTES)
		return 0;
	memcpy(&headers, offender, TAGGED_BYTES);
	if (headers.ddp_control & DDP_TAGGED)
		return TAGGED_BYTES;
	if (layer == LAYER_RDMAP && headers.rdmap_control == (RDMAP_VERSION | RDMAP_READ_REQUEST) &&
	    length >= sizeof(headers))
		return sizeof(headers);
	return length >= UNTAGGED_BYTES ? UNTAGGED_BYTES : 0;
}

static uint32_t terminate_control(enum terminate_cause cause, uint32_t quoted)
{
	return (uint32_t)cause << 16 | (quoted ? QUOTES_LENGTH | QUOTES_DDP : 0) |
	       (quoted > UNTAGGED_BYTES ? QUOTES_RDMAP : 0);
}

uint8_t *ddp_encode(uint8_t *fpdu, const struct ddp_segment *segment)
{
	const bool terminates = segment->opcode == RDMAP_TERMINATE;
	const uint32_t size = header_bytes(segment->opcode);
	const uint32_t quoted = terminates ? quoted_bytes(segment) : 0;
	struct headers headers = {
		.segment_length = htobe16(size - MPA_LENGTH_BYTES + quoted + segment->length),
		.ddp_control = DDP_VERSION | (segment->last ? DDP_LAST : 0),
		.rdmap_control = RDMAP_VERSION | segment->opcode,
		.stag = htobe32(segment->stag),
		.message_offset = htobe32(segment->offset),
		.sink_offset = htobe64(segment->read.sink.offset),
		.read_length = htobe32(segment->read.length),
		.source_stag = htobe32(segment->read.source.stag),
		.source_offset = htobe64(segment->read.source.offset),
	};

	if (is_tagged(segment->opcode)) {
		headers.ddp_control |= DDP_TAGGED;
		headers.tagged_offset = htobe64(segment->offset);
	} else {
		headers.queue = htobe32(queue_of(segment->opcode));
		headers.msn = htobe32(segment->msn);
	}
	headers.sink_stag = htobe32(terminates ? terminate_control(segment->cause, quoted)
					       : segment->read.sink.stag);
	memcpy(fpdu, &headers, size);
	if (quoted)
		memcpy(fpdu + size, segment->offender, quoted);
	return fpdu + size + quoted;
}

static enum terminate_cause check_control(const struct headers *headers)
{
	const bool tagged = headers->ddp_control & DDP_TAGGED;
	const unsigned int opcode = headers->rdmap_control & RDMAP_OPCODE_MASK;

	if ((headers->ddp_control & DDP_VERSION_MASK) != DDP_VERSION)
		return tagged ? TERMINATE_TAGGED_VERSION : TERMINATE_UNTAGGED_VERSION;
	if ((headers->rdmap_control & RDMAP_VERSION_MASK) != RDMAP_VERSION)
		return TERMINATE_RDMAP_VERSION;
	if (opcode > RDMAP_TERMINATE)
		return TERMINATE_BAD_OPCODE;
	return tagged == is_tagged(opcode) ? NO_TERMINATE : TERMINATE_BAD_SEGMENT;
}

static enum terminate_cause decode_untagged(const struct headers *headers,
					    struct ddp_segment *segment)
{
	segment->offset = be32toh(headers->message_offset);
	segment->msn = be32toh(headers->msn);
	segment->cause = be16toh(headers->cause);
	if (be32toh(headers->queue) != queue_of(segment->opcode))
		return TERMINATE_BAD_QUEUE;
	if (segment->opcode != RDMAP_READ_REQUEST)
		return NO_TERMINATE;
	segment->read = (struct rdmap_read){
		.sink = { be32toh(headers->sink_stag), be64toh(headers->sink_offset) },
		.source = { be32toh(headers->source_stag), be64toh(headers->source_offset) },
		.length = be32toh(headers->read_length),
	};
	if (segment->offset)
		return TERMINATE_BAD_OFFSET;
	return segment->length || !segment->last ? TERMINATE_TOO_LONG : NO_TERMINATE;
}

enum terminate_cause ddp_decode(const uint8_t *fpdu, struct ddp_segment *segment)
{
	const uint32_t length = MPA_LENGTH_BYTES + mpa_segment_length(fpdu);
	struct headers headers = { 0 };
	enum terminate_cause cause;
	uint32_t size;

	if (!mpa_is_intact(fpdu))
		return TERMINATE_BAD_CRC;
	if (length < TAGGED_BYTES)
		return TERMINATE_BAD_SEGMENT;
	memcpy(&headers, fpdu, TAGGED_BYTES);
	cause = check_control(&headers);
	if (cause != NO_TERMINATE)
		return cause;
	size = header_bytes(headers.rdmap_control & RDMAP_OPCODE_MASK);
	if (length < size)
		return TERMINATE_BAD_SEGMENT;
	memcpy(&headers, fpdu, size);
	*segment = (struct ddp_segment){
		.opcode = headers.rdmap_control & RDMAP_OPCODE_MASK,
		.last = headers.ddp_control & DDP_LAST,
		.stag = be32toh(headers.stag),
		.offset = be64toh(headers.tagged_offset),
		.length = length - size,
		.payload = fpdu + size,
	};
	return is_tagged(segment->opcode) ? NO_TERMINATE : decode_untagged(&headers, segment);
}
