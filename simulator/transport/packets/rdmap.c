// SPDX-License-Identifier: MIT
/* Chooses the opcodes, offsets and lengths of iWARP's segments, and the causes of TERMINATEs. */
#include "simulator/transport/packets/rdmap.h"

#include <sys/param.h>

static struct buffer sink_of(const struct send_request *request)
{
	return request->list.count ? request->list.buffers[0] : (struct buffer){ 0 };
}

static struct ddp_segment read_request_segment(const struct send_request *request, uint32_t msn)
{
	const struct request_header *header = &request->header;
	const struct buffer sink = sink_of(request);

	return (struct ddp_segment){ .opcode = RDMAP_READ_REQUEST,
				     .last = true,
				     .msn = msn,
				     .read = { .sink = { sink.key, sink.address },
					       .source = { header->rkey, header->remote_address },
					       .length = sink.length } };
}

static struct ddp_segment with_payload(struct ddp_segment segment, uint32_t left, uint32_t mss)
{
	segment.length = MIN(left, ddp_max_payload(segment.opcode, mss));
	segment.last = segment.length == left;
	return segment;
}

struct ddp_segment request_segment(const struct send_request *request, uint32_t length,
				   uint32_t msn, uint32_t done, uint32_t mss)
{
	const struct request_header *header = &request->header;
	const struct ddp_segment write = { .opcode = RDMAP_WRITE,
					   .stag = header->rkey,
					   .offset = header->remote_address + done };
	const struct ddp_segment send = { .opcode = header->solicited ? RDMAP_SEND_SOLICITED
								      : RDMAP_SEND,
					  .msn = msn,
					  .offset = done };

	if (header->operation == OP_READ)
		return read_request_segment(request, msn);
	return with_payload(header->operation == OP_WRITE ? write : send, length - done, mss);
}

struct ddp_segment read_response_segment(const struct rdmap_read *left, uint32_t mss)
{
	return with_payload((struct ddp_segment){ .opcode = RDMAP_READ_RESPONSE,
						  .stag = left->sink.stag,
						  .offset = left->sink.offset },
			    left->length, mss);
}

struct request_header segment_request_header(const struct ddp_segment *segment)
{
	const unsigned int opcode = segment->opcode;

	if (opcode == RDMAP_READ_REQUEST)
		return (struct request_header){ .operation = OP_READ,
						.rkey = segment->read.source.stag,
						.remote_address = segment->read.source.offset };
	if (opcode == RDMAP_WRITE)
		return (struct request_header){ .operation = OP_WRITE,
						.rkey = segment->stag,
						.remote_address = segment->offset };
	return (struct request_header){
		.operation = OP_SEND,
		.solicited =
			opcode == RDMAP_SEND_SOLICITED || opcode == RDMAP_SEND_SOLICITED_INVALIDATE,
		.has_invalidate = opcode == RDMAP_SEND_INVALIDATE ||
				  opcode == RDMAP_SEND_SOLICITED_INVALIDATE,
		.invalidate_key = segment->stag,
	};
}

static enum terminate_cause access_cause(const struct target *target,
					 const struct request_header *header)
{
	const bool is_read = header->operation == OP_READ;
	const struct region *region = region_find(target->space, header->rkey);

	if (!region)
		return TERMINATE_BAD_STAG;
	if (region->pd != target->qp->pd)
		return TERMINATE_FOREIGN_STAG;
	if (!(region->access & (is_read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE)))
		return TERMINATE_NO_RIGHT;
	return is_read ? TERMINATE_SOURCE_BOUNDS : TERMINATE_SINK_BOUNDS;
}

/* RFC 5041 has no code for a missing right, so that one is RDMAP's. */
enum terminate_cause sink_cause(const struct qp_state *qp, const struct send_request *request)
{
	const struct buffer sink = sink_of(request);
	const struct region *region = region_find(own_space, sink.key);

	if (!region)
		return TERMINATE_BAD_SINK;
	if (region->pd != qp->pd)
		return TERMINATE_FOREIGN_SINK;
	if (!(region->access & IBV_ACCESS_REMOTE_WRITE))
		return TERMINATE_NO_RIGHT;
	return region_covers(region, sink.address, sink.length) ? TERMINATE_LOCAL_ERROR
								: TERMINATE_SINK_BOUNDS;
}

enum terminate_cause refusal_cause(const struct target *target, const struct request_header *header,
				   const struct reply *reply)
{
	if (reply->verdict == ACCESS_VIOLATION && header->operation != OP_SEND)
		return access_cause(target, header);
	if (reply->verdict == INVALID_REQUEST && reply->rule == RULE_LENGTH)
		return TERMINATE_TOO_LONG;
	if (reply->verdict == INVALID_REQUEST && reply->rule == RULE_LIMIT)
		return TERMINATE_BAD_MSN;
	return verdicts[reply->verdict].terminate;
}
