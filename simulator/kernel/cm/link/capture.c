// SPDX-License-Identifier: MIT
/* Shows the local link's messages in captures, as the MADs or MPA frames that they stand for. */
#include <string.h>

#include "simulator/kernel/cm/link/mad.h"
#include "simulator/kernel/cm/link/tcp_link.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/wire/capture.h"
#include "simulator/wire/mpa.h"
#include "simulator/wire/roce/roce_packet.h"

enum {
	HOP_LIMIT = 64,
};

/* The close of a connection is the transport's to show, since it knows the sequence numbers. */
static void show_frame(const struct capture_set *set, const struct cm_message *message)
{
	const struct cm_request *request = &message->request;
	struct tcp_flow flow = { .ends = { request->source.ipv4, request->destination.ipv4 } };
	const struct mpa_start start = mpa_start_of(message);
	uint8_t frame[MPA_MAX_START];

	if (message->type == MESSAGE_CLOSE || message->type == MESSAGE_RESET)
		return;
	if (start.rejects && !message->from) {
		capture_tcp_refusal(set, &flow, TCP_THEIRS);
		return;
	}
	if (start.is_reply) {
		flow.sent[TCP_OURS] = 1;
		flow.sent[TCP_THEIRS] = mpa_sequence_after(&request->theirs);
	} else {
		capture_tcp_handshake(set, &flow, TCP_OURS);
	}
	capture_tcp_data(set, &flow, TCP_OURS, frame, mpa_start_encode(frame, &start));
}

/* Only a REP names the passive side's QP. One transaction serves the whole connection. */
static struct mad_context context_of(const struct cm_message *message)
{
	const struct cm_request *request = &message->request;
	const bool passive = message->to == request->caller;

	return (struct mad_context){
		.passive = passive,
		.datagram = request->qp_type == IBV_QPT_UD,
		.has_rep = passive ? message->offer.qpn : request->theirs.qpn,
		.transaction = request->caller,
		.service = mad_service_id(request->port_space, endpoint_port(&request->source)),
		.peer_qpn = request->theirs.qpn,
	};
}

static void show_mad(const struct capture_set *set, const struct fabric_port *port,
		     const struct cm_message *message)
{
	const struct cm_request *request = &message->request;
	const struct roce_packet packet = gsi_packet();
	const struct mad_context context = context_of(message);
	const struct mad mad = mad_of(message, port, &context);
	struct network_path path = { .kind = NETWORK_IB_LOCAL,
				     .slid = port->lid,
				     .dlid = fabric_port(request->destination_port)->lid,
				     .source_qpn = GSI_QPN,
				     .route.hop_limit = HOP_LIMIT };
	uint8_t bytes[ROCE_MAX_HEADERS + MAD_BYTES + ROCE_ICRC_BYTES];

	memcpy(&path.sgid, request->path.sgid, sizeof(path.sgid));
	memcpy(&path.route.dgid, request->path.dgid, sizeof(path.route.dgid));
	if (port->link == LINK_ROCE)
		path.kind = network_roce_v2(&path.sgid);
	mad_encode(roce_encode(bytes, &packet), &mad);
	capture_packet(set, &path, bytes, roce_packet_size(&packet));
}

void cm_capture(process_id addressee, const struct cm_message *message)
{
	const struct fabric_port *port = fabric_port(message->request.source_port);
	struct capture_set set = { 0 };

	if (!fabric->has_captures || !port || !fabric_port(message->request.destination_port))
		return;
	capture_set_add(&set, addressee);
	if (capture_set_is_empty(&set))
		return;
	if (port->link == LINK_IWARP)
		show_frame(&set, message);
	else
		show_mad(&set, port, message);
	capture_set_close(&set);
}
