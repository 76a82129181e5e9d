// SPDX-License-Identifier: MIT
/* Cuts local messages and their answers into packets, for the captures of both ends. */
#include "simulator/transport/link/local/capture.h"

#include <stdlib.h>
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/runtime/threads/thread.h"
#include "simulator/transport/link/local/local.h"
#include "simulator/transport/packets/infiniband.h"
#include "simulator/transport/packets/rdmap.h"

enum {
	PACKET_ROOM = DDP_PAYLOAD + DDP_MAX_OVERHEAD,
};
static_assert((int)PACKET_ROOM >= (int)ROCE_MAX_PACKET, "one buffer serves every link");

/* A QP, its peer, and the files that are to show what passes between them. */
struct recording {
	struct qp *qp;
	const struct fabric_port *port;
	const struct ibv_ah_attr *path;
	uint32_t peer_qpn;
	/* It is not locked, so what it shows may be a moment old. Its qp is NULL if gone. */
	struct target peer;
	struct capture_set files;
	uint8_t *packet;
};

static void find_peer(struct recording *recording, const struct fabric_port *port)
{
	uint32_t index;
	const process_id owner = qp_number_owner(port_adapter(port), recording->peer_qpn, &index);
	struct target peer;

	capture_set_add(&recording->files, owner);
	if (target_find(&peer, port_adapter(port), recording->peer_qpn) == TARGET_FOUND)
		recording->peer = peer;
}

static void find_members(struct recording *recording)
{
	process_id members[GROUP_MAX_MEMBERS];
	const unsigned int count = group_processes(&recording->path->grh.dgid, members);

	for (unsigned int i = 0; i < count; i++)
		capture_set_add(&recording->files, members[i]);
}

static bool has_iwarp_peer(const struct recording *recording)
{
	const struct qp_state *peer = recording->peer.qp;

	return peer && peer->attr.dest_qp_num == recording->qp->state->number &&
	       peer->peer_port == port_index(recording->port);
}

static void recording_close(struct recording *recording)
{
	if (recording->packet) {
		signals_hold();
		free(recording->packet);
		signals_release();
	}
	capture_set_close(&recording->files);
	/* Only now that every file has our segments may the peer's acknowledge them. */
	if (protocol_of(recording->qp->state)->is_stream && has_iwarp_peer(recording))
		recording->peer.qp->iwarp_capture.flow.sent[TCP_THEIRS] =
			recording->qp->state->iwarp_capture.flow.sent[TCP_OURS];
	if (recording->peer.qp)
		space_put(recording->peer.space);
}

static void warn_of_dc(void)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&has_warned))
		diag_warn(RULE_UNSUPPORTED, "the capture leaves out DC, whose packets are not "
					    "public; see its transfers with --trace, or use RC");
}

/* Returns false if there is nothing to do. What leaves the fabric is captured at its socket. */
static bool recording_open(struct recording *recording, struct qp *qp,
			   const struct send_request *request)
{
	const struct qp_state *state = qp->state;
	const bool datagram = request && requests_have_addresses(state);
	const struct fabric_port *destination;

	*recording = (struct recording){
		.qp = qp,
		.port = &qp->context->adapter->ports[state->attr.port_num - 1],
		.path = datagram ? &request->datagram.path : &state->attr.ah_attr,
		.peer_qpn = datagram ? request->datagram.qpn : state->attr.dest_qp_num,
	};
	destination = qp_destination(state, recording->port, recording->path);
	if (datagram && is_multicast(recording->port, recording->path))
		find_members(recording);
	else if (destination)
		find_peer(recording, destination);
	else if (recording->port->on_wire)
		return false;
	if (qp_type_of(state)->is_dynamic) {
		if (!capture_set_is_empty(&recording->files))
			warn_of_dc();
	} else if (!capture_set_is_empty(&recording->files) && recording->port->up) {
		/* A doorbell may be running on a small signal stack. */
		signals_hold();
		recording->packet = malloc(PACKET_ROOM);
		signals_release();
	}
	if (!recording->packet)
		recording_close(recording);
	return recording->packet;
}

/* InfiniBand and RoCE */

static struct network_path path_out(const struct recording *recording)
{
	return network_path_of(recording->port, recording->qp->state->number, recording->path);
}

static struct network_path path_back(const struct recording *recording)
{
	const struct network_path out = path_out(recording);

	return network_path_back(&out, recording->peer_qpn);
}

static void show_packet(const struct recording *recording, const struct network_path *path,
			const struct roce_packet *packet, const struct dma_list *data,
			uint64_t offset)
{
	if (dma_read(roce_encode(recording->packet, packet), data, offset, packet->length) ==
	    DMA_DONE)
		capture_packet(&recording->files, path, recording->packet,
			       roce_packet_size(packet));
}

static void show_request_packets(const struct recording *recording, const struct message *message)
{
	const struct network_path path = path_out(recording);
	const uint32_t packets = is_fetch(message->header) ? 1 : message->packets;
	struct packet_sender sender = packet_sender_of(recording->qp->state);

	sender.peer_qpn = recording->peer_qpn;
	for (uint32_t n = 0; n < packets; n++) {
		const struct roce_packet packet = request_packet(
			&sender, message->header, message->total_length, message->psn, n);

		show_packet(recording, &path, &packet, message->data, packet_offset(&sender, n));
	}
}

/* The peer may have been reset or destroyed since it answered, so little is taken from it. */
static struct packet_sender responder_of(const struct recording *recording)
{
	const struct qp_state *peer = recording->peer.qp;
	struct packet_sender sender = packet_sender_of(recording->qp->state);

	sender.peer_qpn = sender.qpn;
	sender.qpn = recording->peer_qpn;
	if (peer) {
		sender.armed = packet_sender_of(peer).armed;
		sender.msn = peer->responder.messages;
	}
	return sender;
}

static struct roce_packet answer_packet(const struct recording *recording,
					const struct packet_sender *sender,
					const struct message *message, const struct reply *reply)
{
	if (reply->verdict == OUT_OF_SEQUENCE && recording->peer.qp)
		return nak_packet(sender, recording->peer.qp->responder.expected_psn, reply);
	if (reply->verdict != ACCEPTED)
		return nak_packet(sender,
				  message->psn + (reply->refused_at >> mtu_shift(sender->mtu)),
				  reply);
	if (is_atomic(message->header))
		return atomic_response_packet(sender, message->psn, reply->original);
	return ack_packet(sender, message->psn + message->packets - 1);
}

/* The bytes of a read, or NULL. What the requester did not take is read again at the responder. */
static const struct dma_list *read_data(const struct recording *recording,
					const struct message *message, struct dma_list *source)
{
	const struct qp_state *peer = recording->peer.qp;
	/* It has been granted already. On XRC the PD is not the QP's. */
	const struct region *region =
		peer ? region_find(recording->peer.space, message->header->rkey) : NULL;

	if (message->length == message->total_length)
		return message->data;
	if (!region ||
	    dma_add(source, &(struct access){ .key = message->header->rkey,
					      .pd = region->pd,
					      .qpn = peer->number,
					      .rights = IBV_ACCESS_REMOTE_READ,
					      .iova = message->header->remote_address,
					      .length = message->total_length }) != ACCESS_GRANTED)
		return NULL;
	return source;
}

/* The responder cuts them at its own MTU. */
static void show_read_responses(const struct recording *recording, const struct message *message)
{
	const struct network_path path = path_back(recording);
	struct packet_sender sender = responder_of(recording);
	DMA_LIST(source, recording->peer.space);
	const struct dma_list *data = read_data(recording, message, &source);

	if (!data)
		return;
	if (data == &source)
		sender.mtu = recording->peer.qp->attr.path_mtu;
	for (uint32_t n = 0; n < message->packets; n++) {
		const struct roce_packet packet =
			read_response_packet(&sender, message->total_length, message->psn, n);

		show_packet(recording, &path, &packet, data, packet_offset(&sender, n));
	}
}

static void show_answer_packets(const struct recording *recording, const struct message *message,
				const struct reply *reply)
{
	const struct packet_sender sender = responder_of(recording);
	const struct network_path path = path_back(recording);
	struct roce_packet packet;

	if (reply->verdict == BAD_RESPONSE ||
	    (reply->verdict == ACCEPTED && message->header->operation == OP_READ)) {
		show_read_responses(recording, message);
		return;
	}
	packet = answer_packet(recording, &sender, message, reply);
	show_packet(recording, &path, &packet, message->data, 0);
}

/* iWARP */

/* Shows one FPDU, or with none the flag. The sender's flow counts, and the receiver's follows. */
static void show_tcp(const struct recording *recording, enum tcp_side from, uint8_t flag)
{
	struct tcp_flow *ours = &recording->qp->state->iwarp_capture.flow;
	struct tcp_flow *theirs =
		has_iwarp_peer(recording) ? &recording->peer.qp->iwarp_capture.flow : NULL;
	struct tcp_flow *sender = from == TCP_OURS ? ours : theirs;

	if (!sender)
		return;
	if (flag)
		capture_tcp_end(&recording->files, sender, TCP_OURS, flag);
	else
		capture_tcp_data(&recording->files, sender, TCP_OURS, recording->packet,
				 mpa_seal(recording->packet));
	if (from == TCP_THEIRS)
		ours->sent[TCP_THEIRS] = sender->sent[TCP_OURS];
}

static bool show_segment(const struct recording *recording, enum tcp_side from,
			 const struct ddp_segment *segment, const struct dma_list *data,
			 uint32_t offset)
{
	if (dma_read(ddp_encode(recording->packet, segment), data, offset, segment->length) !=
	    DMA_DONE)
		return false;
	show_tcp(recording, from, 0);
	return true;
}

static void show_terminate(const struct recording *recording, enum tcp_side from,
			   enum terminate_cause cause, const uint8_t *offender)
{
	const struct ddp_segment segment = terminate_segment(cause, offender);

	ddp_encode(recording->packet, &segment);
	show_tcp(recording, from, 0);
}

/* Of the request that was counted last. */
static struct ddp_segment segment_at(const struct recording *recording,
				     const struct send_request *request,
				     const struct message *message, uint32_t done)
{
	const struct iwarp_capture *counts = &recording->qp->state->iwarp_capture;

	return request_segment(request, message->total_length,
			       request->header.operation == OP_READ ? counts->reads : counts->sends,
			       done, tcp_flow_mss(&counts->flow));
}

static void show_request_segments(const struct recording *recording,
				  const struct send_request *request, const struct message *message)
{
	struct iwarp_capture *counts = &recording->qp->state->iwarp_capture;
	struct ddp_segment segment = { .last = false };

	counts->sends += request->header.operation == OP_SEND;
	counts->reads += request->header.operation == OP_READ;
	for (uint32_t done = 0; !segment.last; done += segment.length) {
		segment = segment_at(recording, request, message, done);
		if (!show_segment(recording, TCP_OURS, &segment, message->data, done))
			return;
	}
}

static void show_read_response(const struct recording *recording, struct rdmap_read left,
			       const struct message *message)
{
	const uint32_t mss = tcp_flow_mss(&recording->qp->state->iwarp_capture.flow);
	struct ddp_segment segment = { .last = false };
	DMA_LIST(source, recording->peer.space);
	const struct dma_list *data = read_data(recording, message, &source);

	for (uint32_t done = 0; data && !segment.last; done += segment.length) {
		segment = read_response_segment(&left, mss);
		if (!show_segment(recording, TCP_THEIRS, &segment, data, done))
			return;
		rdmap_read_advance(&left, segment.length);
	}
}

static void show_answer_segments(const struct recording *recording,
				 const struct send_request *request, const struct message *message,
				 const struct reply *reply)
{
	const struct ddp_segment first = segment_at(recording, request, message, 0);
	uint8_t offender[DDP_MAX_HEADERS];

	if (reply->verdict == ACCEPTED && request->header.operation == OP_READ) {
		show_read_response(recording, first.read, message);
	} else if (reply->verdict != ACCEPTED && reply->fatal && recording->peer.qp) {
		const struct ddp_segment refused =
			segment_at(recording, request, message, reply->refused_at);

		ddp_encode(offender, &refused);
		show_terminate(recording, TCP_THEIRS,
			       refusal_cause(&recording->peer, &request->header, reply), offender);
	}
}

/* Only the response to a read can be to blame for an error of the requester's own. */
void capture_terminate(struct qp *qp)
{
	const uint32_t mss = tcp_flow_mss(&qp->state->iwarp_capture.flow);
	uint8_t offender[DDP_MAX_HEADERS];
	struct send_request request;
	struct recording recording;
	const bool quotes = qp->iwarp.cause != TERMINATE_LOCAL_ERROR && send_read(qp, 0, &request);

	if (!recording_open(&recording, qp, NULL))
		return;
	if (quotes) {
		const struct ddp_segment asked = request_segment(&request, 0, 0, 0, mss);
		const struct ddp_segment response = read_response_segment(&asked.read, mss);

		ddp_encode(offender, &response);
	}
	show_terminate(&recording, TCP_OURS, qp->iwarp.cause, quotes ? offender : NULL);
	recording_close(&recording);
}

void capture_close(struct qp *qp, bool orderly)
{
	struct recording recording;

	if (!recording_open(&recording, qp, NULL))
		return;
	show_tcp(&recording, TCP_OURS, orderly ? TH_FIN : TH_RST);
	recording_close(&recording);
}

/* Both */

static void show_request(const struct recording *recording, const struct send_request *request,
			 const struct message *message)
{
	if (protocol_of(recording->qp->state)->is_stream)
		show_request_segments(recording, request, message);
	else
		show_request_packets(recording, message);
}

/*
 * Some tries only stand for waiting: for a credit, for an RNR timer, or in TCP for the peer to
 * read. An adapter would send nothing then, so they are shown only if they turn out to count.
 */
static bool is_tentative(const struct qp *qp)
{
	return qp->stall.since && qp->stall.kind != STALL_NO_ANSWER;
}

static bool has_counted(const struct qp *qp, const struct reply *reply)
{
	if (reply->verdict == RESPONDER_BUSY)
		return false;
	if (protocol_of(qp->state)->is_stream)
		return reply->verdict != UNANSWERED;
	return reply->verdict != NO_RECEIVE ||
	       (qp->stall.kind == STALL_NO_RECEIVE && clock_now() >= qp->stall.deadline);
}

bool capture_request(struct qp *qp, const struct send_request *request,
		     const struct message *message)
{
	struct recording recording;

	if (is_tentative(qp) || !recording_open(&recording, qp, request))
		return false;
	show_request(&recording, request, message);
	recording_close(&recording);
	return true;
}

void capture_answer(struct qp *qp, const struct send_request *request,
		    const struct message *message, const struct reply *reply, bool request_shown)
{
	struct recording recording;

	if ((!request_shown && !has_counted(qp, reply)) || !recording_open(&recording, qp, request))
		return;
	/* A datagram and a TCP segment go once, however long the simulator waits to deliver them.
	 */
	if (!request_shown && !protocol_of(qp->state)->is_stream && qp_type_of(qp->state)->reliable)
		show_request(&recording, request, message);
	if (protocol_of(qp->state)->is_stream && reply->verdict != LOCAL_MEMORY_GONE)
		show_answer_segments(&recording, request, message, reply);
	else if (qp_type_of(qp->state)->reliable && reply->verdict != UNANSWERED &&
		 reply->verdict != RESPONDER_BUSY && reply->verdict != LOCAL_MEMORY_GONE)
		show_answer_packets(&recording, message, reply);
	recording_close(&recording);
}
