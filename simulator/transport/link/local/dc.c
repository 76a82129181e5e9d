// SPDX-License-Identifier: MIT
/*
 * DC on the fabric. An adapter sets up a connection at the DCT for each DCI that is sending to it.
 * Here the DCI keeps that connection's state, and lends it to whichever DCT a request names. So a
 * DCT knows a repeated request however many others have come in between, and keeps nothing for a
 * DCI that has died.
 */
#include "simulator/transport/link/local/local.h"
#include "simulator/transport/link/roce/roce.h"

void dc_execute(const struct qp *qp, const struct target *target, const struct message *message,
		struct reply *reply)
{
	struct responder *connection = &local_state_of(qp)->dc_connection;
	struct responder *responder = &target->qp->responder;

	if (!connection->established)
		connection->expected_psn = message->psn;
	/* These two are the DCT's own. */
	connection->held = responder->held;
	connection->messages = responder->messages;
	*responder = *connection;
	responder_execute(target, message, reply);
	*connection = *responder;
}

bool dc_refuses_path(struct qp *qp, const struct send_request *request)
{
	if (likely(!roce_leads_outside(qp_port(qp), &request->datagram.path)))
		return false;
	send_fail(qp, request, IBV_WC_LOC_QP_OP_ERR, RULE_UNSUPPORTED,
		  "its peer is on the wire, which cannot carry DC as its packets are not public; "
		  "use RC, or run both sides with one --fabric");
	return true;
}
