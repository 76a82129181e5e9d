// SPDX-License-Identifier: MIT
/*
 * A stream's output. Requests and read responses are cut into FPDUs, many to a system call. Each
 * payload is copied before its CRC is taken, so that the two agree even if a program is changing
 * the memory. Sends and writes complete when the socket has taken them, and reads when answered.
 */
#include "simulator/transport/link/iwarp/iwarp_stream.h"

#define LINK_POLL MILLISECOND

enum {
	/* Room for a TERMINATE is always left. */
	FILL_LIMIT = STREAM_BUFFER - DDP_PAYLOAD - 2 * DDP_MAX_OVERHEAD,
	/* The service thread has other work, however fast the peer reads. */
	SERVICE_ROUNDS = 16,
};

static uint8_t *begin_segment(const struct stream *stream, const struct ddp_segment *segment)
{
	return ddp_encode(stream->out + stream->out_end, segment);
}

static void end_segment(struct stream *stream, uint32_t length)
{
	struct traffic *traffic = own_traffic(stream->qp, false, stream->port);
	uint8_t *fpdu = stream->out + stream->out_end;
	const uint32_t size = mpa_seal(fpdu);

	stream->out_end += size;
	traffic_count(traffic, true, length, packets_for(length, stream->qp->state->attr.path_mtu),
		      true);
	if (unlikely(capture_is_on()))
		capture_tcp_data(&own_capture, &stream->flow, TCP_OURS, fpdu, size);
}

static void complete_handed(struct stream *stream)
{
	struct qp *qp = stream->qp;
	const uint32_t *done = &qp->state->sends_done;
	struct send_request request;

	while (*done != stream->handed &&
	       !(stream->asked.count && *done == oldest_read(&stream->asked)->request) &&
	       qp->type->ops.read_send(qp, *done, &request))
		send_complete(qp, &request, IBV_WC_SUCCESS, request_length(&request));
}

void stream_terminate(struct stream *stream, enum terminate_cause cause, const uint8_t *offender)
{
	const struct ddp_segment segment = terminate_segment(cause, offender);

	stream->handed = stream->issued;
	complete_handed(stream);
	if (!stream->is_shut && stream->phase <= STREAM_CLOSING) {
		begin_segment(stream, &segment);
		end_segment(stream, 0);
	}
	stream->phase = STREAM_TERMINATING;
}

void stream_nudge(struct stream *stream)
{
	if (stream->phase != STREAM_OPEN || !stream->issued || stream->out_end || stream->progress)
		return;
	begin_segment(stream,
		      &(struct ddp_segment){ .opcode = RDMAP_WRITE, .last = true, .stag = 1 });
	end_segment(stream, 0);
}

/* Each of the next three returns false if it has to wait, or has failed the QP. */

static bool answer_read(struct stream *stream)
{
	struct pending_read *pending = oldest_read(&stream->owed);
	const struct ddp_segment segment =
		read_response_segment(&pending->read, tcp_flow_mss(&stream->flow));

	if (!stream_fetch(stream, pending, begin_segment(stream, &segment), segment.length))
		return false;
	end_segment(stream, segment.length);
	rdmap_read_advance(&pending->read, segment.length);
	stream->answered_last = true;
	stream->answering = !segment.last;
	if (segment.last)
		remove_read(&stream->owed);
	return true;
}

static bool ask_read(struct stream *stream, const struct send_request *request)
{
	struct ddp_segment segment =
		request_segment(request, 0, stream->reads_out + 1, 0, tcp_flow_mss(&stream->flow));

	if (stream->asked.count == stream->qp->state->attr.max_rd_atomic)
		return false;
	begin_segment(stream, &segment);
	end_segment(stream, 0);
	add_read(&stream->asked,
		 &(struct pending_read){ .read = segment.read, .request = stream->issued++ });
	stream->reads_out++;
	return true;
}

static bool send_data(struct stream *stream, const struct send_request *request,
		      const struct dma_list *list)
{
	const uint32_t mss = tcp_flow_mss(&stream->flow);
	struct ddp_segment segment;

	do {
		segment = request_segment(request, list->length, stream->sends_out + 1,
					  stream->progress, mss);
		if (dma_read(begin_segment(stream, &segment), list, stream->progress,
			     segment.length) != DMA_DONE) {
			send_fail(stream->qp, request, IBV_WC_LOC_PROT_ERR, RULE_STALE_REGISTRATION,
				  "its buffer has been unmapped or protected; deregister it first");
			return false;
		}
		end_segment(stream, segment.length);
		stream->progress += segment.length;
	} while (!segment.last && stream->out_end <= FILL_LIMIT);
	if (segment.last) {
		stream->progress = 0;
		stream->issued++;
		stream->sends_out += rdmap_is_send(segment.opcode);
	}
	return true;
}

/* A long request is checked again for each bufferful, since its regions may have gone. */
static bool issue_request(struct stream *stream)
{
	struct qp *qp = stream->qp;
	struct send_request request;
	bool sound;
	DMA_LIST(list, own_space);

	if (!qp->type->ops.read_send(qp, stream->issued, &request) ||
	    (request.fence && stream->asked.count))
		return false;
	qp->looking_ahead = stream->issued != qp->state->sends_done;
	sound = send_prepare(qp, &request, &list);
	qp->looking_ahead = false;
	if (!sound)
		return false;
	stream->answered_last = false;
	return request.header.operation == OP_READ ? ask_read(stream, &request)
						   : send_data(stream, &request, &list);
}

static bool is_in_service(const struct stream *stream)
{
	return stream->phase <= STREAM_CLOSING && stream->qp->state->state != IBV_QPS_ERR;
}

/* Messages are not interleaved: a peer may keep track of only one tagged message at a time. */
static bool encode_more(struct stream *stream)
{
	if (stream->answering)
		return answer_read(stream);
	if (stream->progress || !stream->owed.count)
		return issue_request(stream);
	if (stream->answered_last && issue_request(stream))
		return true;
	return is_in_service(stream) && answer_read(stream);
}

static void transmit(struct stream *stream)
{
	const struct qp *qp = stream->qp;
	unsigned int rounds = 0;

	if (unlikely(!stream->port->up)) {
		timer_start(&stream->timer, LINK_POLL);
		return;
	}
	while (is_in_service(stream)) {
		const bool flushed = stream_flush(stream);

		if (flushed)
			stream->handed = stream->issued;
		complete_handed(stream);
		if (!flushed || stream->is_shut)
			return;
		if (++rounds > SERVICE_ROUNDS && service_is_caller()) {
			stream_watch_for_room(stream);
			return;
		}
		while (!stream->rtr && stream->out_end <= FILL_LIMIT && encode_more(stream))
			continue;
		if (stream->out_end)
			continue;
		if (stream->phase == STREAM_CLOSING && qp->state->sends_done == stream->issued)
			stream_shut(stream);
		return;
	}
}

bool stream_run(struct qp *qp)
{
	transmit(qp->stream);
	if (qp->state->state == IBV_QPS_ERR)
		qp_flush(qp);
	return false;
}
