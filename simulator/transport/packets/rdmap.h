// SPDX-License-Identifier: MIT
/*
 * Which DDP segments stand for a request or an answer on iWARP, and the reverse. The iWARP link
 * sends these and a capture of the local link shows them, so the two cannot differ.
 */
#pragma once

#include "simulator/transport/objects/private.h"
#include "simulator/wire/ddp.h"

/*
 * The segment that follows the first `done` bytes of a request of that length, and whose FPDU fits
 * a TCP segment of `mss` bytes. Sends and reads each count their own MSNs, from 1. A read is one
 * segment, without a payload.
 */
struct ddp_segment request_segment(const struct send_request *request, uint32_t length,
				   uint32_t msn, uint32_t done, uint32_t mss);

/* The next segment of the answer to what is left of a read. */
struct ddp_segment read_response_segment(const struct rdmap_read *left, uint32_t mss);

/* Takes the bytes of one such segment off what is left. */
static inline void rdmap_read_advance(struct rdmap_read *left, uint32_t length)
{
	left->sink.offset += length;
	left->source.offset += length;
	left->length -= length;
}

/* What a send, write or read request tells the responder. */
struct request_header segment_request_header(const struct ddp_segment *segment);

/* What the TERMINATE says of a read's response, for which this process's buffer will not do. */
enum terminate_cause sink_cause(const struct qp_state *qp, const struct send_request *request);

/* What the TERMINATE says of a request that the target has refused. */
enum terminate_cause refusal_cause(const struct target *target, const struct request_header *header,
				   const struct reply *reply);
