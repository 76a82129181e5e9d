// SPDX-License-Identifier: MIT
/*
 * A stream's input. Each segment is checked against the state of the stream, and then goes to the
 * responder that local requests go to. TCP leaves no way to drop one, so the first that is refused
 * is counted, and answered with a TERMINATE.
 */
#include <arpa/inet.h>
#include <inttypes.h>

#include "simulator/transport/faults.h"
#include "simulator/transport/link/iwarp/iwarp_stream.h"
#include "simulator/transport/rules/responder.h"

/* Why a segment ends the connection. The reply has the rule and the text. */
struct refusal {
	enum terminate_cause cause;
	const uint8_t *offender;      /* its FPDU */
	struct request_header header; /* of a request that the responder has refused */
	struct reply reply;
};

static const struct terminate_meaning {
	enum terminate_cause cause;
	enum diag_rule rule;
	const char *text;
} meanings[] = {
	{ TERMINATE_LOCAL_ERROR, RULE_CONNECTION, "an error of its own" },
	{ TERMINATE_BAD_STAG, RULE_PROTECTION, "an unknown key" },
	{ TERMINATE_SOURCE_BOUNDS, RULE_PROTECTION, "a read outside its region" },
	{ TERMINATE_NO_RIGHT, RULE_PROTECTION, "an access that its region does not allow" },
	{ TERMINATE_FOREIGN_STAG, RULE_PROTECTION, "a key of another PD" },
	{ TERMINATE_OFFSET_WRAPS, RULE_PROTECTION, "an address that wraps" },
	{ TERMINATE_RDMAP_VERSION, RULE_CONNECTION, "an unknown version of RDMAP" },
	{ TERMINATE_BAD_OPCODE, RULE_CONNECTION, "an unexpected opcode" },
	{ TERMINATE_CANNOT_INVALIDATE, RULE_PROTECTION, "a key that cannot be invalidated" },
	{ TERMINATE_MALFORMED, RULE_CONNECTION, "a malformed message" },
	{ TERMINATE_BAD_SEGMENT, RULE_CONNECTION, "a malformed segment" },
	{ TERMINATE_BAD_SINK, RULE_PROTECTION, "data for the wrong key" },
	{ TERMINATE_SINK_BOUNDS, RULE_PROTECTION, "data outside its region" },
	{ TERMINATE_FOREIGN_SINK, RULE_PROTECTION, "data for a key of another PD" },
	{ TERMINATE_TAGGED_VERSION, RULE_CONNECTION, "an unknown version of DDP" },
	{ TERMINATE_BAD_QUEUE, RULE_CONNECTION, "a message in the wrong queue" },
	{ TERMINATE_NO_BUFFER, RULE_NO_RECEIVE, "a send that found no receive" },
	{ TERMINATE_BAD_MSN, RULE_LIMIT, "a message out of sequence, or a read too many" },
	{ TERMINATE_BAD_OFFSET, RULE_CONNECTION, "a segment at the wrong offset" },
	{ TERMINATE_TOO_LONG, RULE_LENGTH, "a message that is too long for its buffer" },
	{ TERMINATE_UNTAGGED_VERSION, RULE_CONNECTION, "an unknown version of DDP" },
	{ TERMINATE_BAD_CRC, RULE_CONNECTION, "a bad CRC" },
	{ TERMINATE_SMALL_IRD, RULE_LIMIT, "an initiator_depth above its responder_resources" },
	{ TERMINATE_NO_RTR, RULE_CONNECTION, "a first message that was not the one agreed" },
	{ NO_TERMINATE, RULE_CONNECTION, "a cause that RFC 5040 lists" },
};

static const struct terminate_meaning *meaning_of(enum terminate_cause cause)
{
	const struct terminate_meaning *meaning = meanings;

	while (meaning->cause != cause && meaning->cause != NO_TERMINATE)
		meaning++;
	return meaning;
}

/* For what breaks the protocol, whatever the programs have done. */
static bool refuse(struct refusal *refusal, enum terminate_cause cause)
{
	refusal->cause = cause;
	return reply_refuse(&refusal->reply, UNANSWERED, meaning_of(cause)->rule,
			    "it sent %s; the peer is at fault", meaning_of(cause)->text);
}

static const char *peer_name(const struct stream *stream, char text[INET_ADDRSTRLEN])
{
	return inet_ntop(AF_INET, &stream->flow.ends[TCP_THEIRS].sin_addr, text, INET_ADDRSTRLEN);
}

/* With the send lock held, and the QP still there. The caller runs or flushes the QP. */
static void fail(struct stream *stream, const struct refusal *refusal)
{
	struct qp *qp = stream->qp;
	const struct target target = own_target(qp);
	const struct reply *reply = &refusal->reply;
	char peer[INET_ADDRSTRLEN];

	port_count(stream->port, PORT_RCV_ERRORS);
	diag_report(reply->rule, "%s QP %#x ends its connection with %s: %s%s",
		    qp->context->adapter->name, qp->state->number, peer_name(stream, peer),
		    reply->cause,
		    reply->verdict == NO_RECEIVE
			    ? "; iWARP does not retry, so post receives before "
			      "connecting, and count credits"
			    : "");
	stream_terminate(stream, refusal->cause, refusal->offender);
	receive_lock(own_space, stream->entry);
	if (verdicts[reply->verdict].recovery == RECOVERY_AFTER_TIMEOUT ||
	    verdicts[reply->verdict].recovery == RECOVERY_WHEN_FREE)
		qp_fail(qp, IBV_EVENT_QP_FATAL);
	else
		responder_fail(&target, &(struct message){ .header = &refusal->header }, reply);
	receive_unlock(stream->entry);
}

/* With the receive lock held. A message that leaves the PSN behind changes nothing in the QP. */
static bool respond(const struct stream *stream, struct message *message, uint32_t psns_behind,
		    struct refusal *refusal)
{
	const struct target target = own_target(stream->qp);

	message->header = &refusal->header;
	message->qp_type = IBV_QPT_RC;
	message->psn = (target.qp->responder.expected_psn - psns_behind) & PSN_MASK;
	message->packets = 1;
	if (unlikely(faults_count_requests()) &&
	    fault_spoils_receive(&target, message, &refusal->reply)) {
		refusal->cause = verdicts[refusal->reply.verdict].terminate;
		return false;
	}
	/* TCP cannot drop a segment, so this waits for a process that holds a queue of the QP. */
	do
		responder_execute(&target, message, &refusal->reply);
	while (unlikely(refusal->reply.verdict == RESPONDER_BUSY) && space_await_owner(own_space));
	if (likely(refusal->reply.verdict == ACCEPTED))
		return true;
	refusal->cause = refusal_cause(&target, message->header, &refusal->reply);
	return false;
}

/* Each part is a repeat of the read, so it may come between the segments of the peer's sends. */
bool stream_fetch(struct stream *stream, const struct pending_read *pending, uint8_t *bytes,
		  uint32_t length)
{
	struct refusal refusal;
	struct dma_list list;
	bool done;

	refusal.offender = pending->headers;
	refusal.header = segment_request_header(
		&(struct ddp_segment){ .opcode = RDMAP_READ_REQUEST, .read = pending->read });
	dma_begin(&list, own_space);
	dma_add_bytes(&list, bytes, length);
	receive_lock(own_space, stream->entry);
	done = respond(stream,
		       &(struct message){ .first = true,
					  .last = true,
					  .total_length = length,
					  .data = &list,
					  .length = length },
		       1, &refusal);
	receive_unlock(stream->entry);
	if (!done && stream->qp->state->state != IBV_QPS_ERR)
		fail(stream, &refusal);
	return done;
}

/* With the receive lock held. No segment tells a write's length, so each is a write by itself. */
static bool take_data(struct stream *stream, const struct ddp_segment *segment,
		      struct refusal *refusal)
{
	const struct responder *responder = &stream->qp->state->responder;
	const bool is_send = rdmap_is_send(segment->opcode);
	struct dma_list list;
	struct message message = { .first = !is_send || !responder->in_message,
				   .last = !is_send || segment->last,
				   .total_length = segment->length,
				   .data = &list,
				   .length = segment->length };

	if (is_send && segment->msn != stream->sends_in + 1)
		return refuse(refusal, TERMINATE_BAD_MSN);
	if (is_send && segment->offset != (message.first ? 0 : responder->offset))
		return refuse(refusal, TERMINATE_BAD_OFFSET);
	if (is_send && segment->offset + segment->length > UINT32_MAX)
		return refuse(refusal, TERMINATE_TOO_LONG);
	refusal->header = segment_request_header(segment);
	dma_begin(&list, own_space);
	dma_add_bytes(&list, segment->payload, segment->length);
	if (!respond(stream, &message, 0, refusal))
		return false;
	stream->sends_in += is_send && segment->last;
	return true;
}

/* The rest hold the send lock. The whole read is checked now, and no byte moved yet. */
static bool take_read(struct stream *stream, const struct ddp_segment *segment,
		      struct refusal *refusal)
{
	struct pending_read pending = { .read = segment->read };
	bool allowed;

	if (segment->msn != ++stream->reads_in)
		return refuse(refusal, TERMINATE_BAD_MSN);
	refusal->header = segment_request_header(segment);
	receive_lock(own_space, stream->entry);
	allowed = respond(stream,
			  &(struct message){ .first = true,
					     .last = true,
					     .total_length = segment->read.length,
					     .data = &(struct dma_list){ 0 } },
			  0, refusal);
	receive_unlock(stream->entry);
	if (!allowed)
		return false;
	if (stream->inbound_reads.count == stream->qp->state->attr.max_dest_rd_atomic) {
		refusal->cause = TERMINATE_BAD_MSN;
		return reply_refuse(&refusal->reply, INVALID_REQUEST, RULE_LIMIT,
				    "it has more than %u reads under way; keep its initiator_depth "
				    "within this side's responder_resources",
				    stream->inbound_reads.count);
	}
	memcpy(pending.headers, refusal->offender, sizeof(pending.headers));
	add_read(&stream->inbound_reads, &pending);
	return true;
}

/* A response may fill only the buffer that the oldest read named, and only in order. */
static bool take_response(struct stream *stream, const struct ddp_segment *segment,
			  struct refusal *refusal)
{
	struct pending_read *pending = oldest_read(&stream->outbound_reads);
	struct rdmap_read *read = &pending->read;
	struct qp *qp = stream->qp;
	struct send_request request;
	bool placed;

	if (!stream->outbound_reads.count ||
	    !qp->type->ops.read_send(qp, pending->request, &request))
		return refuse(refusal, TERMINATE_BAD_OPCODE);
	if (segment->length && segment->stag != read->sink.stag)
		return refuse(refusal, TERMINATE_BAD_SINK);
	if ((segment->length && segment->offset != read->sink.offset) ||
	    segment->length > read->length || (segment->last && segment->length < read->length))
		return refuse(refusal, TERMINATE_SINK_BOUNDS);
	stream->response = refusal->offender;
	placed = send_place_response(qp, &request, request_length(&request) - read->length,
				     segment->payload, segment->length);
	stream->response = NULL;
	if (!placed)
		return true;
	rdmap_read_advance(read, segment->length);
	if (segment->last) {
		remove_read(&stream->outbound_reads);
		qp->progress.fetches--;
	}
	return true;
}

static void take_terminate(struct stream *stream, const struct ddp_segment *segment)
{
	const struct terminate_meaning *meaning = meaning_of(segment->cause);
	struct qp *qp = stream->qp;
	char peer[INET_ADDRSTRLEN];

	diag_report(meaning->rule,
		    "%s ended the connection of %s QP %#x with TERMINATE 0x%04x, over %s; see what "
		    "the peer has logged",
		    peer_name(stream, peer), qp->context->adapter->name, qp->state->number,
		    segment->cause, meaning->text);
	/* No TERMINATE answers one. */
	stream->phase = STREAM_TERMINATING;
	stream_terminate(stream, NO_TERMINATE, NULL);
	qp_fail(qp, IBV_EVENT_QP_REQ_ERR);
}

/* Returns true if nothing more is to be done with it: an RTR that is a send takes no receive. */
static bool take_rtr(struct stream *stream, const struct ddp_segment *segment)
{
	const bool is_send = stream->rtr == RTR_SEND && segment->opcode == RDMAP_SEND &&
			     !segment->length && segment->last;

	send_lock(stream->entry);
	receive_lock(own_space, stream->entry);
	stream->rtr = 0;
	if (stream->qp)
		stream->qp->state->responder.established = true;
	receive_unlock(stream->entry);
	send_unlock(stream->entry);
	stream->sends_in += is_send;
	stream->has_work = true;
	return is_send;
}

/* With either lock held. What comes after an error or the QP's leaving is only thrown away. */
static bool is_receiving(const struct stream *stream)
{
	return stream->qp && stream->qp->state->state != IBV_QPS_ERR;
}

static bool take_segment(struct stream *stream, const struct ddp_segment *segment,
			 struct refusal *refusal)
{
	/* Sends and writes leave the send lock to the program. */
	const bool is_data = segment->opcode == RDMAP_WRITE || rdmap_is_send(segment->opcode);
	bool taken = true;

	if (unlikely(stream->rtr) && take_rtr(stream, segment))
		return true;
	if (is_data)
		receive_lock(own_space, stream->entry);
	else
		send_lock(stream->entry);
	if (is_receiving(stream)) {
		faults_report_refused(stream->qp, &iwarp_link_ops);
		traffic_count(own_traffic(stream->qp, is_data, stream->port), false,
			      segment->length,
			      packets_for(segment->length, stream->qp->state->attr.path_mtu), true);
		if (is_data)
			taken = take_data(stream, segment, refusal);
		else if (segment->opcode == RDMAP_READ_REQUEST)
			taken = take_read(stream, segment, refusal);
		else if (segment->opcode == RDMAP_READ_RESPONSE)
			taken = take_response(stream, segment, refusal);
		else
			take_terminate(stream, segment);
		if (!is_data && !is_receiving(stream))
			qp_flush(stream->qp);
	}
	if (is_data)
		receive_unlock(stream->entry);
	else
		send_unlock(stream->entry);
	stream->has_work |= !is_data;
	return taken;
}

static void take_fpdu(struct stream *stream, const uint8_t *fpdu)
{
	struct ddp_segment segment;
	const enum terminate_cause cause = ddp_decode(fpdu, &segment);
	struct refusal refusal;

	refusal.offender = fpdu;
	if (likely(cause == NO_TERMINATE ? take_segment(stream, &segment, &refusal)
					 : refuse(&refusal, cause)))
		return;
	send_lock(stream->entry);
	if (is_receiving(stream)) {
		fail(stream, &refusal);
		qp_flush(stream->qp);
	}
	send_unlock(stream->entry);
}

size_t stream_receive(struct stream *stream, const uint8_t *bytes, size_t length)
{
	size_t used = 0;

	while (length - used >= MPA_LENGTH_BYTES && length - used >= mpa_fpdu_size(bytes + used)) {
		const uint32_t size = mpa_fpdu_size(bytes + used);

		if (unlikely(capture_is_on()))
			capture_tcp_data(&own_capture, &stream->flow, TCP_THEIRS, bytes + used,
					 size);
		stream->empty_write_due = 0;
		take_fpdu(stream, bytes + used);
		used += size;
	}
	return used;
}
