// SPDX-License-Identifier: MIT
/* Encodes and decodes DDP segments. */
#include "simulator/wire/ddp.h"

#include <assert.h>
#include <endian.h>
#include <linux/types.h>
#include <string.h>

enum {
	DDP_TAGGED = 0x80,
	DDP_LAST = 0x40,
	DDP_VERSION_MASK = 0x03,
	DDP_VERSION = 0x01,
	RDMAP_VERSION_MASK = 0xc0,
	RDMAP_VERSION = 0x40,
	RDMAP_OPCODE_MASK = 0x0f,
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
		__be16 cause; /* and two bytes that announce no copied headers */
		__be32 sink_stag;
	};
	__be64 sink_offset;
	__be32 read_length;
	__be32 source_stag;
	__be64 source_offset;
};
static_assert(sizeof(struct headers) + MPA_CRC_BYTES == DDP_MAX_OVERHEAD, "a read request");

enum {
	TAGGED_BYTES = offsetof(struct headers, message_offset),
	UNTAGGED_BYTES = offsetof(struct headers, cause),
	TERMINATE_BYTES = offsetof(struct headers, sink_offset),
};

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

uint8_t *ddp_encode(uint8_t *fpdu, const struct ddp_segment *segment)
{
	const uint32_t size = header_bytes(segment->opcode);
	struct headers headers = {
		.segment_length = htobe16(size - MPA_LENGTH_BYTES + segment->length),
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
	headers.sink_stag =
		htobe32(segment->opcode == RDMAP_TERMINATE ? (uint32_t)segment->cause << 16
							   : segment->read.sink.stag);
	memcpy(fpdu, &headers, size);
	return fpdu + size;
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
