// SPDX-License-Identifier: MIT
/* Shows the local link's messages in captures, as the MADs or MPA frames that they stand for. */
#include <string.h>

#include "simulator/kernel/cm/link/mad.h"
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
	const struct mpa_start start = { .is_reply = message->type != MESSAGE_MPA_REQUEST,
					 .rejects = message->type == MESSAGE_REJ,
					 .revision = 1,
					 .data_length = message->data_length,
					 .data = message->data };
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

static void show_mad(const struct capture_set *set, const struct fabric_port *port,
		     const struct cm_message *message)
{
	const struct cm_request *request = &message->request;
	const struct roce_packet packet = gsi_packet();
	const struct mad mad = {
		.message = *message,
		.transaction = request->caller,
		.guid = port_adapter(port)->guid,
		.service = htobe64((uint64_t)request->port_space << 16 |
				   endpoint_port(&request->source)),
		.remote_qpn = request->theirs.qpn,
		.subject = message->to == request->caller ? MAD_ABOUT_REQ
			   : message->to		  ? MAD_ABOUT_REP
							  : MAD_ABOUT_OTHER,
		.datagram = request->qp_type == IBV_QPT_UD,
	};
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
