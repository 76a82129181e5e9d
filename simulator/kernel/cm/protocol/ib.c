// SPDX-License-Identifier: MIT
/*
 * Connections on InfiniBand and RoCE: REQ, REP and RTU make one, DREQ and DREP end it. The CM never
 * touches the QP; librdmacm moves it, with attributes that it asks for.
 */
#include <errno.h>

#include "simulator/kernel/cm/address/route.h"
#include "simulator/kernel/cm/protocol/connection.h"

/* A message that waits this long for the program is acknowledged, and its sender then waits on. */
#define ACKNOWLEDGE_DELAY SECOND
#define ACKNOWLEDGED_TIMEOUT (16 * ANSWER_TIMEOUT)

#define TIMEOUT_UNIT UINT64_C(4096) /* nanoseconds */

/* What the peer can start is what this end must be able to answer, and the reverse. */
static void describe_peer(const struct cm_id *id, struct cm_event *event)
{
	struct rdma_ucm_conn_param *param = &event->reply.param.conn;

	param->qp_num = id->theirs.qpn;
	param->srq = id->theirs.srq;
	param->responder_resources = id->theirs.initiator_depth;
	param->initiator_depth = id->theirs.responder_resources;
	param->flow_control = id->theirs.flow_control;
	param->retry_count = id->active ? 0 : id->theirs.retry_count;
	param->rnr_retry_count = id->theirs.rnr_retry_count;
	event->reply.ece = id->theirs.ece;
}

static bool have_one_peer(const struct cm_id *a, const struct cm_id *b)
{
	if (a->peer_port && b->peer_port)
		return a->peer.process == b->peer.process &&
		       port_adapter(a->peer_port) == port_adapter(b->peer_port);
	return !a->peer_port && !b->peer_port &&
	       a->destination.ipv4.sin_addr.s_addr == b->destination.ipv4.sin_addr.s_addr;
}

/* The other connection that has the peer's QP, or NULL. */
static struct cm_id *stale_connection(const struct cm_id *id)
{
	for (struct cm_id *other = id_from(0); other; other = id_from(other->number + 1)) {
		if (other != id && other->theirs.qpn == id->theirs.qpn &&
		    other->protocol == &ib_protocol && !state_is_past_established(other->state) &&
		    have_one_peer(other, id))
			return other;
	}
	return NULL;
}

static void send_dreq(struct cm_id *id)
{
	id_set_state(id, CM_CLOSE_SENT);
	id_set_deadline(id, ANSWER_TIMEOUT);
	peer_tell(id, MESSAGE_DREQ);
}

/*
 * Returns whether another connection has the peer's QP. The peer may have restarted, and ending its
 * old connection lets the next attempt succeed.
 */
static bool end_stale_connection(const struct cm_id *id)
{
	struct cm_id *stale = id->theirs.qpn ? stale_connection(id) : NULL;

	if (stale && stale->state == CM_ESTABLISHED)
		send_dreq(stale);
	return stale;
}

static enum reject_reason ib_requested(struct cm_id *id, struct cm_event *event)
{
	if (end_stale_connection(id))
		return REJECT_STALE;
	describe_peer(id, event);
	id_set_deadline(id, ACKNOWLEDGE_DELAY);
	return 0;
}

static int ib_accept(struct cm_id *id, struct cm_message *reply)
{
	id_set_state(id, CM_REPLY_SENT);
	id_set_deadline(id, ANSWER_TIMEOUT);
	reply->type = MESSAGE_REP;
	peer_send(id, reply);
	return 0;
}

int ib_establish(struct cm_id *id)
{
	if (id->protocol == &ib_protocol && id->active && state_is_ended(id->state)) {
		diag_warn(RULE_CONNECTION, "%s has withdrawn its reply; destroy the id",
			  ENDPOINT_TEXT(&id->destination));
		return -EINVAL;
	}
	if (id->state != CM_REPLY_RECEIVED)
		return id_refuse_state(
			id, "rdma_establish",
			"it answers a CONNECT_RESPONSE event, which iWARP never gives");
	id_set_state(id, CM_ESTABLISHED);
	peer_tell(id, MESSAGE_RTU);
	return 0;
}

static void become_established(struct cm_id *id)
{
	id_set_state(id, CM_ESTABLISHED);
	event_raise(id, EVENT_ESTABLISHED, 0);
}

int ib_notify(struct cm_id *id, uint32_t event)
{
	if (id->protocol == &mpa_protocol ||
	    (id->state == CM_LISTENING && id->port && id_is_iwarp(id)))
		return 0;
	if (event != IBV_EVENT_COMM_EST)
		return diag_refuse(
			EINVAL, RULE_CONNECTION,
			"rdma_notify with event %u; only IBV_EVENT_COMM_EST concerns the CM",
			event);
	if (id->state == CM_ESTABLISHED || state_is_past_established(id->state)) {
		/* The program cannot know that its news is stale. */
		if (diag_options.check)
			diag_warn(RULE_CONNECTION,
				  "rdma_notify on id %u fails, as its state is already %s; ignore "
				  "that",
				  id->number, cm_state_name(id->state));
		return id->state == CM_ESTABLISHED ? -EISCONN : -EINVAL;
	}
	if (id->state != CM_REPLY_SENT)
		return id_refuse_state(id, "rdma_notify", "it follows rdma_accept");
	become_established(id);
	return 0;
}

/* Stray packets of the connection may be about for one ACK timeout. */
static void enter_timewait(struct cm_id *id)
{
	id_set_state(id, CM_TIMEWAIT);
	id_set_deadline(id, TIMEOUT_UNIT << path_ack_timeout(&id->path));
}

static int ib_disconnect(struct cm_id *id)
{
	if (id->state == CM_ESTABLISHED) {
		send_dreq(id);
	} else if (id->state == CM_CLOSE_RECEIVED) {
		enter_timewait(id);
		peer_tell(id, MESSAGE_DREP);
	}
	return 0;
}

static void ib_abandon(struct cm_id *id)
{
	if (state_is_connecting(id->state))
		peer_reject(id, id->state == CM_REQUEST_SENT ? REJECT_TIMEOUT : REJECT_CONSUMER);
	else
		ib_disconnect(id);
}

/* Linux raises the event only once it has repeated the REQ, and the peer has rejected that. */
static void reject_stale_reply(struct cm_id *id)
{
	diag_warn(RULE_CONNECTION,
		  "%s has accepted with QP %#x, which another connection has; that one now ends, "
		  "so try again, or accept with a new QP",
		  ENDPOINT_TEXT(&id->destination), id->theirs.qpn);
	peer_reject(id, REJECT_STALE);
	event_raise(id, EVENT_REJECTED, REJECT_STALE);
}

static void receive_reply(struct cm_id *id, const struct cm_message *message)
{
	struct cm_event event = event_for(id, EVENT_CONNECT_RESPONSE, 0);

	id->theirs = message->offer;
	/*
	 * Over a wire this may be the successor of a killed process, for which no kernel has sent
	 * the DREQ. Linux would have seen nothing stale then, so the reply stands.
	 */
	if (end_stale_connection(id) && id->peer_port) {
		reject_stale_reply(id);
		return;
	}
	id->ours.responder_resources = id->theirs.initiator_depth;
	id->ours.initiator_depth = id->theirs.responder_resources;
	id_set_state(id, CM_REPLY_RECEIVED);
	id_set_deadline(id, ACKNOWLEDGE_DELAY);
	describe_peer(id, &event);
	event_add_data(&event, id, message, ib_protocol.accept_data);
	event_post(&event);
}

/* A dead process's kernel would have rejected for it. */
static void receive_reject(struct cm_id *id, const struct cm_message *message)
{
	struct cm_event event =
		event_for(id, EVENT_REJECTED,
			  message->type == MESSAGE_REJ ? message->reason : REJECT_CONSUMER);

	explain_failure(id, message);
	id_set_state(id, CM_CLOSED);
	event_add_data(&event, id, message, ib_protocol.reject_data);
	event_post(&event);
}

/* A DREQ or a DREP has come, or would have if a kernel had outlived the peer. */
static void receive_close(struct cm_id *id, const struct cm_message *message)
{
	if (id->state != CM_CLOSE_SENT) {
		id_set_state(id, CM_CLOSE_RECEIVED);
	} else {
		enter_timewait(id);
		if (message->type == MESSAGE_DREQ)
			peer_tell(id, MESSAGE_DREP);
	}
	event_raise(id, EVENT_DISCONNECTED, 0);
}

static void take_acknowledgement(struct cm_id *id)
{
	id->is_acknowledged = true;
	id_set_deadline(id, ACKNOWLEDGED_TIMEOUT);
}

/* Linux acknowledges for a program that is stopped, but here the CM is stopped with it. */
static bool would_be_acknowledged(const struct cm_id *id)
{
	return !id->is_acknowledged && id->peer.link->is_unread &&
	       id->peer.link->is_unread(&id->peer, id->name);
}

static void expire(struct cm_id *id, const struct cm_message *message)
{
	switch (id->state) {
	case CM_REQUEST_RECEIVED:
	case CM_REPLY_RECEIVED:
		if (id->beyond_backlog)
			id_set_deadline(id, ACKNOWLEDGE_DELAY);
		else
			peer_tell(id, MESSAGE_MRA);
		break;
	case CM_REQUEST_SENT:
	case CM_REPLY_SENT:
		if (would_be_acknowledged(id)) {
			take_acknowledgement(id);
			break;
		}
		explain_failure(id, message);
		peer_reject(id, REJECT_TIMEOUT);
		event_raise(id, EVENT_UNREACHABLE, -ETIMEDOUT);
		break;
	case CM_CLOSE_SENT:
		diag_warn(RULE_CONNECTION,
			  "%s has not answered the disconnect; on DISCONNECTED it must call "
			  "rdma_disconnect too, or destroy its id",
			  ENDPOINT_TEXT(&id->destination));
		enter_timewait(id);
		event_raise(id, EVENT_DISCONNECTED, -ETIMEDOUT);
		break;
	default:
		id_set_state(id, CM_CLOSED);
		event_raise(id, EVENT_TIMEWAIT_EXIT, 0);
	}
}

static void ib_receive(struct cm_id *id, const struct cm_message *message)
{
	const enum cm_message_type type = message->type;
	const enum cm_state state = id->state;

	if (type == MESSAGE_TIMEOUT)
		expire(id, message);
	else if (state_is_ended(state))
		return;
	else if (type == MESSAGE_MRA && (state == CM_REQUEST_SENT || state == CM_REPLY_SENT))
		take_acknowledgement(id);
	else if (type == MESSAGE_REP && state == CM_REQUEST_SENT)
		receive_reply(id, message);
	else if (type == MESSAGE_RTU && state == CM_REPLY_SENT)
		become_established(id);
	else if ((type == MESSAGE_REJ && state != CM_CLOSE_SENT) ||
		 (type == MESSAGE_GONE && state_is_connecting(state)))
		receive_reject(id, message);
	else if (type == MESSAGE_DREQ || type == MESSAGE_DREP || type == MESSAGE_GONE ||
		 type == MESSAGE_REJ)
		receive_close(id, message);
}

const struct cm_protocol ib_protocol = {
	.request_type = MESSAGE_REQ,
	.request_data = 92,
	.accept_data = 196,
	.reject_data = 148,
	.pads = true,
	.request_timeout = ANSWER_TIMEOUT,
	.requested = ib_requested,
	.accept = ib_accept,
	.disconnect = ib_disconnect,
	.abandon = ib_abandon,
	.receive = ib_receive,
};
