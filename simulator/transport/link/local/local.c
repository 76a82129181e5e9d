// SPDX-License-Identifier: MIT
/* The local link's row of the table: makes a request into a message, and chooses its way. */
#include "simulator/transport/link/local/local.h"

#include "simulator/transport/faults.h"
#include "simulator/transport/link/local/capture.h"
#include "simulator/transport/link/local/pipeline.h"
#include "simulator/transport/rules/error.h"

/* The payload of each packet or segment that a wire would cut a send or write into. */
static uint32_t packet_bytes(const struct qp_state *qp, const struct request_header *header)
{
	if (!protocol_of(qp)->is_stream)
		return 1U << mtu_shift(qp->attr.path_mtu);
	return ddp_max_payload(header->operation == OP_WRITE ? RDMAP_WRITE : RDMAP_SEND,
			       tcp_flow_mss(&qp->iwarp_capture.flow));
}

static enum carry_result carry(struct qp *qp, const struct outgoing *out, struct reply *reply)
{
	const struct send_request *request = out->request;
	const struct qp_state *state = qp->state;
	const uint32_t each = packet_bytes(state, &request->header);
	struct message message = {
		.header = &request->header,
		.qp_type = state->type,
		.first = true,
		.last = true,
		.psn = qp->psn,
		.packets = packets_for(out->length, state->attr.path_mtu),
		.total_length = out->length,
		.data = &out->list,
		.length = out->list.length,
		.packet_bytes = out->length > each && !is_fetch(&request->header) ? each : 0,
		.source_qpn = state->number,
		.bad_pkey = state->attr.pkey_index,
		.spares_sender = qp->blocks_own_multicast,
		.slid = qp_port(qp)->lid,
		.sl = request_path(state, request)->sl,
	};

	if (unlikely(qp_type_of(state)->is_dynamic) && dc_refuses_path(qp, request))
		return CARRY_STOPPED;
	if (unlikely(local_state_of(qp)->faulty_path || faults_want_messages()))
		return fault_carry(qp, request, &message, reply) ? CARRY_ANSWERED : CARRY_STOPPED;
	route_message(qp, request, &message, reply);
	return CARRY_ANSWERED;
}

/* The peer hears of a TERMINATE by an event, and of the connection's end through its CM. */
static void terminate(struct qp *qp)
{
	const struct fabric_port *port = fabric_port(qp->state->peer_port);
	struct target peer;

	if (unlikely(fabric->has_captures))
		capture_terminate(qp);
	/* A peer that a stopped process holds up learns only the latter. */
	if (!port || target_wait_or_try_lock(&peer, port_adapter(port),
					     qp->state->attr.dest_qp_num) != TARGET_FOUND)
		return;
	if (peer.qp->state == IBV_QPS_RTS && peer.qp->attr.dest_qp_num == qp->state->number)
		target_fail(&peer, IBV_EVENT_QP_REQ_ERR);
	target_unlock(&peer);
}

static void detach(struct qp *qp)
{
	pipeline_close(qp);
	fault_forget_qp(qp);
}

const struct link_ops local_link_ops = {
	.state_size = sizeof(struct local_state),
	.carry = carry,
	.shortcut = pipeline_send,
	.drop_shortcut = express_forget,
	.settle = pipeline_settle,
	.ends_timeout = fault_note_posts,
	.detach = detach,
	.terminate = terminate,
	.before_wait = pipelines_before_wait,
	.at_exit = pipelines_settle,
	.finish = pipelines_finish,
};
