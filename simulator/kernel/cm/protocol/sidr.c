// SPDX-License-Identifier: MIT
/* Service id resolution: one request and one reply tell a UD client its server's QP and Q_Key. */
#include <errno.h>

#include "simulator/kernel/cm/address/route.h"
#include "simulator/kernel/cm/protocol/connection.h"

enum {
	UDP_QKEY = 0x01234567,
	IPOIB_QKEY = 0x0b1b, /* the usual broadcast group's */
	STATUS_NO_LISTENER = 1,
	STATUS_REJECTED = 2,
};

uint32_t datagram_qkey(const struct cm_id *id)
{
	return id->port_space == RDMA_PS_IPOIB ? IPOIB_QKEY : UDP_QKEY;
}

static int sidr_accept(struct cm_id *id, struct cm_message *reply)
{
	id_set_state(id, CM_CLOSED);
	reply->type = MESSAGE_SIDR_REP;
	peer_send(id, reply);
	return 0;
}

static void sidr_abandon(struct cm_id *id)
{
	if (id->state == CM_REQUEST_RECEIVED)
		peer_reject(id, REJECT_CONSUMER);
}

static int failure_status(const struct cm_message *message)
{
	if (message->type == MESSAGE_TIMEOUT)
		return -ETIMEDOUT;
	return message->reason == REJECT_NO_LISTENER ? STATUS_NO_LISTENER : STATUS_REJECTED;
}

static void sidr_receive(struct cm_id *id, const struct cm_message *message)
{
	struct cm_event event = event_for(id, EVENT_ESTABLISHED, 0);

	/* The server is never told that its client has gone. */
	if (id->state != CM_REQUEST_SENT)
		return;
	if (message->type == MESSAGE_SIDR_REP) {
		event.reply.param.ud.qp_num = message->offer.qpn;
		event.reply.param.ud.qkey = message->offer.qkey;
		event.reply.param.ud.ah_attr = path_address_vector(id->port, &id->path);
	} else {
		explain_failure(id, message);
		event = event_for(id, EVENT_UNREACHABLE, failure_status(message));
	}
	if (message->type != MESSAGE_TIMEOUT)
		event_add_data(&event, id, message, sidr_protocol.accept_data);
	id_set_state(id, CM_CLOSED);
	event_post(&event);
}

const struct cm_protocol sidr_protocol = {
	.request_type = MESSAGE_SIDR_REQ,
	.request_data = 216,
	.accept_data = 136,
	.reject_data = 136,
	.pads = true,
	.request_timeout = ANSWER_TIMEOUT,
	.accept = sidr_accept,
	.abandon = sidr_abandon,
	.receive = sidr_receive,
};
