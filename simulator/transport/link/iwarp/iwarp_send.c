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

/* Past the last request that has been encoded whole, counted like sends_done. */
static uint32_t issued(const struct stream *stream)
{
	return stream->qp->state->sends_done + stream->qp->progress.in_flight;
}

static void complete_handed(struct stream *stream)
{
	struct qp *qp = stream->qp;
	const uint32_t *done = &qp->state->sends_done;
	struct send_request request;

	while ((int32_t)(stream->handed - *done) > 0 &&
	       !(stream->outbound_reads.count &&
		 *done == oldest_read(&stream->outbound_reads)->request) &&
	       send_read(qp, 0, &request))
		send_complete(qp, &request, IBV_WC_SUCCESS, request_length(&request));
}

void stream_terminate(struct stream *stream, enum terminate_cause cause, const uint8_t *offender)
{
	const struct ddp_segment segment = terminate_segment(cause, offender);

	stream->handed = issued(stream);
	complete_handed(stream);
	if (!stream->is_shut && stream_is_sound(stream)) {
		begin_segment(stream, &segment);
		end_segment(stream, 0);
	}
	stream->phase = STREAM_TERMINATING;
}

void stream_send_empty_write(struct stream *stream)
{
	if (stream->phase != STREAM_OPEN || !issued(stream) || stream->out_end || stream->progress)
		return;
	begin_segment(stream,
		      &(struct ddp_segment){ .opcode = RDMAP_WRITE, .last = true, .stag = 1 });
	end_segment(stream, 0);
}

/* Returns false if it has to wait, or has failed the QP. */
static bool answer_read(struct stream *stream)
{
	struct pending_read *pending = oldest_read(&stream->inbound_reads);
	const struct ddp_segment segment =
		read_response_segment(&pending->read, tcp_flow_mss(&stream->flow));

	if (!stream_fetch(stream, pending, begin_segment(stream, &segment), segment.length))
		return false;
	end_segment(stream, segment.length);
	rdmap_read_advance(&pending->read, segment.length);
	stream->answered_last = true;
	stream->answering = !segment.last;
	if (segment.last)
		remove_read(&stream->inbound_reads);
	return true;
}

static void ask_read(struct stream *stream, const struct send_request *request)
{
	const struct ddp_segment segment =
		request_segment(request, 0, ++stream->reads_out, 0, tcp_flow_mss(&stream->flow));

	begin_segment(stream, &segment);
	end_segment(stream, 0);
	add_read(&stream->outbound_reads,
		 &(struct pending_read){ .read = segment.read, .request = issued(stream) });
	stream->qp->progress.fetches++;
}

/* A long request is given, and so checked, again for each bufferful: its regions may have gone. */
static enum carry_result send_data(struct stream *stream, const struct outgoing *out)
{
	const uint32_t mss = tcp_flow_mss(&stream->flow);
	struct ddp_segment segment;

	do {
		segment = request_segment(out->request, out->length, stream->sends_out + 1,
					  stream->progress, mss);
		if (dma_read(begin_segment(stream, &segment), &out->list, stream->progress,
			     segment.length) != DMA_DONE) {
			send_fail_on_memory(stream->qp, out->request);
			return CARRY_STOPPED;
		}
		end_segment(stream, segment.length);
		stream->progress += segment.length;
	} while (!segment.last && stream->out_end <= FILL_LIMIT);
	if (!segment.last)
		return CARRY_STOPPED;
	stream->progress = 0;
	stream->sends_out += rdmap_is_send(segment.opcode);
	return CARRY_IN_FLIGHT;
}

enum carry_result stream_carry(struct qp *qp, const struct outgoing *out, struct reply *reply)
{
	struct stream *stream = stream_of(qp);

	(void)reply;
	stream->answered_last = false;
	if (out->request->header.operation != OP_READ)
		return send_data(stream, out);
	ask_read(stream, out->request);
	return CARRY_IN_FLIGHT;
}

static bool is_in_service(const struct stream *stream)
{
	return stream_is_sound(stream) && stream->qp->state->state != IBV_QPS_ERR;
}

/* Messages are not interleaved: a peer may keep track of only one tagged message at a time. */
static bool encode_more(struct stream *stream)
{
	if (stream->answering)
		return answer_read(stream);
	if (stream->progress || !stream->inbound_reads.count)
		return send_next(stream->qp);
	if (stream->answered_last && send_next(stream->qp))
		return true;
	return !stream->progress && is_in_service(stream) && answer_read(stream);
}

void stream_transmit(struct qp *qp)
{
	struct stream *stream = stream_of(qp);
	unsigned int rounds = 0;

	if (unlikely(!stream->port->up)) {
		timer_start(&stream->timer, LINK_POLL);
		return;
	}
	while (is_in_service(stream)) {
		const bool flushed = stream_flush(stream);

		if (flushed)
			stream->handed = issued(stream);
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
		if (stream->phase == STREAM_CLOSING && !qp->progress.in_flight)
			stream_shut(stream);
		return;
	}
}
