// SPDX-License-Identifier: MIT
/* Cuts local messages and their answers into packets, for the captures of both ends. */
#include "simulator/transport/link/local/capture.h"

#include <stdlib.h>
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/link/iwarp/iwarp_stream.h"
#include "simulator/wire/roce_packet.h"

enum {
	PACKET_ROOM = DDP_PAYLOAD + DDP_MAX_OVERHEAD,
};
static_assert((int)PACKET_ROOM >= (int)ROCE_MAX_PACKET, "one buffer serves every link");

/* A QP, its peer, and who is watching. */
struct scene {
	struct qp *qp;
	const struct fabric_port *port;
	const struct ibv_ah_attr *path;
	uint32_t peer_qpn;
	/* No lane of it is held, so what it shows may be a moment old. Its qp is NULL if gone. */
	struct target peer;
	struct audience audience;
	uint8_t *packet;
};

static void find_peer(struct scene *scene, const struct fabric_port *port)
{
	uint32_t index;
	const process_id owner = qp_number_owner(port_adapter(port), scene->peer_qpn, &index);
	struct space *space = space_of(owner);

	audience_add(&scene->audience, owner);
	if (space && tables_of(space)->qps[index].number == scene->peer_qpn)
		scene->peer = (struct target){ space, &tables_of(space)->qps[index], 0 };
}

static void find_members(struct scene *scene)
{
	for (uint32_t i = 0; i < fabric->group_count; i++) {
		const struct fabric_group *group = &fabric->groups[i];

		if (memcmp(&group->gid, &scene->path->grh.dgid, sizeof(group->gid)) != 0)
			continue;
		for (unsigned int k = 0; k < GROUP_MAX_MEMBERS; k++)
			audience_add(&scene->audience, group->members[k].owner);
	}
}

/* Returns false if there is nothing to do. What leaves the fabric is captured at its socket. */
static bool scene_open(struct scene *scene, struct qp *qp, const struct send_request *request)
{
	const struct qp_state *state = qp->state;
	const bool datagram = request && state->type == IBV_QPT_UD;
	const struct fabric_port *destination;

	*scene = (struct scene){
		.qp = qp,
		.port = &qp->context->adapter->ports[state->attr.port_num - 1],
		.path = datagram ? &request->datagram.path : &state->attr.ah_attr,
		.peer_qpn = datagram ? request->datagram.qpn : state->attr.dest_qp_num,
		.audience = own_capture,
	};
	destination = is_iwarp(qp) ? fabric_port(state->iwarp_peer_port)
				   : path_destination(scene->port, scene->path);
	if (datagram && is_multicast(scene->port, scene->path))
		find_members(scene);
	else if (destination)
		find_peer(scene, destination);
	else if (scene->port->on_wire)
		return false;
	/* A doorbell may be running on a small signal stack. */
	scene->packet = scene->audience.count && scene->port->up ? malloc(PACKET_ROOM) : NULL;
	if (!scene->packet)
		audience_close(&scene->audience);
	return scene->packet;
}

static void scene_close(struct scene *scene)
{
	free(scene->packet);
	audience_close(&scene->audience);
}

/* InfiniBand and RoCE */

static struct capture_path path_out(const struct scene *scene)
{
	const struct ibv_ah_attr *path = scene->path;
	struct capture_path out = {
		.port = scene->port,
		.is_global = path->is_global,
		.over_udp =
			scene->port->link == LINK_ROCE &&
			port_gid_type(scene->port, path->grh.sgid_index) == IBV_GID_TYPE_ROCE_V2,
		.slid = scene->port->lid,
		.dlid = path->dlid,
		.sl = path->sl,
		.source_qpn = scene->qp->state->number,
		.route = path->grh,
	};

	port_gid(scene->port, path->grh.sgid_index, &out.sgid);
	return out;
}

static struct capture_path path_back(const struct scene *scene)
{
	const struct capture_path out = path_out(scene);
	struct capture_path back = out;

	back.slid = out.dlid;
	back.dlid = out.slid;
	back.source_qpn = scene->peer_qpn;
	back.sgid = out.route.dgid;
	back.route.dgid = out.sgid;
	return back;
}

static void show_packet(const struct scene *scene, const struct capture_path *path,
			const struct roce_packet *packet, const struct dma_list *data,
			uint64_t offset)
{
	if (dma_read(roce_encode(scene->packet, packet), data, offset, packet->length) == DMA_DONE)
		capture_transport(&scene->audience, path, scene->packet, roce_packet_size(packet));
}

static enum roce_kind data_kind(const struct request_header *header, bool first, bool last)
{
	return roce_data_kind((header->operation == OP_SEND ? ROCE_IS_SEND : ROCE_IS_WRITE) |
			      (first ? ROCE_FIRST : 0) | (last ? ROCE_LAST : 0) |
			      (last && header->has_immediate ? ROCE_HAS_IMMEDIATE : 0) |
			      (last && header->has_invalidate ? ROCE_HAS_IETH : 0));
}

/* The data of a send or write, or of the answer to a read. */
static void show_data(const struct scene *scene, const struct capture_path *path,
		      struct roce_packet *packet, const struct message *message)
{
	const struct request_header *header = message->header;
	const uint32_t mtu = 1U << mtu_shift(scene->qp->state->attr.path_mtu);
	const bool is_request = header->operation != OP_READ;

	for (uint32_t i = 0; i < message->packets; i++) {
		const bool last = i + 1 == message->packets;

		packet->opcode = roce_service_of(scene->qp->state->type) |
				 (is_request ? data_kind(header, !i, last)
					     : roce_read_response_kind(!i, last));
		packet->psn = (message->psn + i) & PSN_MASK;
		packet->solicited = is_request && last && header->solicited;
		packet->ack_request = is_request && last && is_reliable(message->qp_type);
		packet->length = MIN(mtu, message->length - i * mtu);
		show_packet(scene, path, packet, message->data, (uint64_t)i * mtu);
	}
}

static void show_request_packets(const struct scene *scene, const struct message *message)
{
	const struct request_header *header = message->header;
	const struct capture_path path = path_out(scene);
	struct roce_packet packet = {
		.ack_request = true,
		.pkey = message->bad_pkey ? 0 : DEFAULT_PKEY,
		.qpn = scene->peer_qpn,
		.psn = message->psn,
		.qkey = header->qkey,
		.source_qpn = message->source_qpn,
		.srqn = header->srqn,
		.rkey = header->rkey,
		.address = header->remote_address,
		.dma_length = message->total_length,
		.swap_or_add = header->swap_or_add,
		.compare = header->operation == OP_COMPARE_SWAP ? header->compare : 0,
		.immediate = header->immediate,
		.invalidate_key = header->invalidate_key,
	};

	if (!is_fetch(header)) {
		show_data(scene, &path, &packet, message);
		return;
	}
	packet.opcode = roce_service_of(scene->qp->state->type) |
			(header->operation == OP_READ	     ? ROCE_READ_REQUEST
			 : header->operation == OP_FETCH_ADD ? ROCE_FETCH_ADD
							     : ROCE_COMPARE_SWAP);
	show_packet(scene, &path, &packet, message->data, 0);
}

static void show_answer_packets(const struct scene *scene, const struct message *message,
				const struct reply *reply)
{
	static const uint8_t syndromes[] = {
		[ACCEPTED] = ROCE_ACK,
		[OUT_OF_SEQUENCE] = ROCE_NAK_SEQUENCE,
		[NO_RECEIVE] = ROCE_CLASS_RNR,
		[INVALID_REQUEST] = ROCE_NAK_INVALID_REQUEST,
		[ACCESS_VIOLATION] = ROCE_NAK_ACCESS,
		[OPERATION_FAILED] = ROCE_NAK_OPERATION,
	};
	const struct responder *responder = scene->peer.qp ? &scene->peer.qp->responder : NULL;
	const struct capture_path path = path_back(scene);
	struct roce_packet packet = { .opcode = roce_service_of(scene->qp->state->type) |
						ROCE_ACKNOWLEDGE,
				      .syndrome = syndromes[reply->verdict],
				      .pkey = DEFAULT_PKEY,
				      .qpn = message->source_qpn,
				      .psn = message->psn,
				      .msn = responder ? responder->messages & PSN_MASK : 0 };

	if (reply->verdict == NO_RECEIVE) {
		packet.syndrome |= reply->rnr_timer;
	} else if (reply->verdict == OUT_OF_SEQUENCE && responder) {
		packet.psn = responder->expected_psn;
	} else if (reply->verdict == ACCEPTED && is_atomic(message->header)) {
		packet.opcode = roce_service_of(scene->qp->state->type) | ROCE_ATOMIC_ACKNOWLEDGE;
		packet.original = reply->original;
	} else if (reply->verdict == ACCEPTED && message->header->operation == OP_READ) {
		show_data(scene, &path, &packet, message);
		return;
	} else if (reply->verdict == ACCEPTED) {
		packet.psn = (message->psn + message->packets - 1) & PSN_MASK;
	}
	show_packet(scene, &path, &packet, message->data, 0);
}

/* iWARP */

static bool has_iwarp_peer(const struct scene *scene)
{
	const struct qp_state *peer = scene->peer.qp;

	return peer && peer->attr.dest_qp_num == scene->qp->state->number &&
	       peer->iwarp_peer_port == port_index(scene->port);
}

/* Shows one FPDU, or with none the flag. The sender's flow counts, and the receiver's follows. */
static void show_tcp(const struct scene *scene, enum tcp_side from, uint8_t flag)
{
	struct tcp_flow *ours = &scene->qp->state->iwarp_capture.flow;
	struct tcp_flow *theirs =
		has_iwarp_peer(scene) ? &scene->peer.qp->iwarp_capture.flow : NULL;
	struct tcp_flow *sender = from == TCP_OURS ? ours : theirs;
	struct tcp_flow *receiver = from == TCP_OURS ? theirs : ours;

	if (!sender)
		return;
	if (flag)
		capture_tcp_end(&scene->audience, sender, TCP_OURS, flag);
	else
		capture_tcp_data(&scene->audience, sender, TCP_OURS, scene->packet,
				 mpa_seal(scene->packet));
	if (receiver)
		receiver->sent[TCP_THEIRS] = sender->sent[TCP_OURS];
}

static void show_segments(const struct scene *scene, enum tcp_side from, struct ddp_segment segment,
			  const struct dma_list *data, uint32_t length)
{
	uint32_t done = 0;

	do {
		segment.length = MIN(length - done, DDP_PAYLOAD);
		segment.last = done + segment.length == length;
		if (dma_read(ddp_encode(scene->packet, &segment), data, done, segment.length) !=
		    DMA_DONE)
			return;
		show_tcp(scene, from, 0);
		segment.offset += segment.length;
		done += segment.length;
	} while (!segment.last);
}

static void show_terminate(const struct scene *scene, enum tcp_side from,
			   enum terminate_cause cause)
{
	ddp_encode(scene->packet,
		   &(struct ddp_segment){
			   .opcode = RDMAP_TERMINATE, .last = true, .msn = 1, .cause = cause });
	show_tcp(scene, from, 0);
}

static void show_request_segments(const struct scene *scene, const struct send_request *request,
				  const struct message *message)
{
	struct iwarp_capture *counts = &scene->qp->state->iwarp_capture;
	const enum operation operation = request->header.operation;

	counts->sends += operation == OP_SEND;
	counts->reads += operation == OP_READ;
	show_segments(scene, TCP_OURS,
		      ddp_segment_of(request, operation == OP_READ ? counts->reads : counts->sends),
		      message->data, operation == OP_READ ? 0 : message->length);
}

static void show_answer_segments(const struct scene *scene, const struct send_request *request,
				 const struct message *message, const struct reply *reply)
{
	const struct tagged_buffer sink = ddp_segment_of(request, 0).read.sink;

	if (reply->verdict == ACCEPTED && request->header.operation == OP_READ)
		show_segments(scene, TCP_THEIRS,
			      (struct ddp_segment){ .opcode = RDMAP_READ_RESPONSE,
						    .stag = sink.stag,
						    .offset = sink.offset },
			      message->data, message->length);
	else if (reply->verdict >= NO_RECEIVE && scene->peer.qp)
		show_terminate(scene, TCP_THEIRS,
			       iwarp_cause(&scene->peer, &request->header, reply));
}

void capture_terminate(struct qp *qp)
{
	struct scene scene;

	if (!scene_open(&scene, qp, NULL))
		return;
	show_terminate(&scene, TCP_OURS, TERMINATE_LOCAL_ERROR);
	scene_close(&scene);
}

void capture_close(struct qp *qp, bool orderly)
{
	struct scene scene;

	if (!scene_open(&scene, qp, NULL))
		return;
	show_tcp(&scene, TCP_OURS, orderly ? TH_FIN : TH_RST);
	scene_close(&scene);
}

/* Both */

static void show_request(const struct scene *scene, const struct send_request *request,
			 const struct message *message)
{
	if (is_iwarp(scene->qp))
		show_request_segments(scene, request, message);
	else
		show_request_packets(scene, message);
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
	if (is_iwarp(qp))
		return reply->verdict != UNANSWERED;
	return reply->verdict != NO_RECEIVE ||
	       (qp->stall.kind == STALL_NO_RECEIVE && clock_now() >= qp->stall.deadline);
}

bool capture_request(struct qp *qp, const struct send_request *request,
		     const struct message *message)
{
	struct scene scene;

	if (is_tentative(qp) || !scene_open(&scene, qp, request))
		return false;
	show_request(&scene, request, message);
	scene_close(&scene);
	return true;
}

void capture_answer(struct qp *qp, const struct send_request *request,
		    const struct message *message, const struct reply *reply, bool request_shown)
{
	struct scene scene;

	if ((!request_shown && !has_counted(qp, reply)) || !scene_open(&scene, qp, request))
		return;
	/* A datagram and a TCP segment go once, however long the simulator waits to deliver them.
	 */
	if (!request_shown && !is_iwarp(qp) && is_reliable(message->qp_type))
		show_request(&scene, request, message);
	if (is_iwarp(qp) && reply->verdict != LOCAL_MEMORY_GONE)
		show_answer_segments(&scene, request, message, reply);
	else if (is_reliable(message->qp_type) && reply->verdict != UNANSWERED &&
		 reply->verdict != LOCAL_MEMORY_GONE)
		show_answer_packets(&scene, message, reply);
	scene_close(&scene);
}
