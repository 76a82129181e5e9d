// SPDX-License-Identifier: MIT
/*
 * Connections on iWARP: an MPA request and reply make one, and it ends as a TCP connection does,
 * with a close in each direction or with a reset. Here it is the CM that moves the QP.
 */
#include <errno.h>

#include "simulator/hca/hca.h"
#include "simulator/kernel/cm/link/tcp_link.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/runtime/grace.h"
#include "simulator/wire/mpa.h"

#define MPA_TIMEOUT (60 * SECOND)
#define CATCH_UP_POLL MILLISECOND

static void look_at_closing(struct timer *timer);

static struct timer closing_timer = { .expired = look_at_closing };
static uint64_t closing_timer_due;

static uint8_t max_read_depth(const struct cm_id *id)
{
	struct ibv_device_attr attr;

	hca_query_device(port_adapter(id->port), &attr);
	return attr.max_qp_rd_atom;
}

static int check_offer(const struct cm_id *id, const char *call)
{
	const struct fabric_adapter *adapter = port_adapter(id->port);
	const uint8_t limit = max_read_depth(id);

	if (id->ours.initiator_depth > limit || id->ours.responder_resources > limit)
		return diag_refuse(EINVAL, RULE_LIMIT,
				   "%s with initiator_depth %u and responder_resources %u; %s "
				   "allows %u of each",
				   call, id->ours.initiator_depth, id->ours.responder_resources,
				   adapter->name, limit);
	if (!iwarp_qp_is_idle(adapter, id->ours.qpn))
		return diag_refuse(EINVAL, RULE_CONNECTION,
				   "%s with QP %#x, which is no idle QP of this process on %s; on "
				   "iWARP, create the QP first and leave it unconnected",
				   call, id->ours.qpn, adapter->name);
	return 0;
}

static int mpa_may_connect(const struct cm_id *id)
{
	const char *name = port_adapter(id->port)->name;

	if (id->qp_type != IBV_QPT_RC)
		return diag_refuse(
			ENOSYS, RULE_UNSUPPORTED,
			"rdma_connect on an id that is not of type RC; %s has only RC, so "
			"use RDMA_PS_TCP",
			name);
	if (id->destination.family != AF_INET)
		return diag_refuse(ENOSYS, RULE_UNSUPPORTED,
				   "rdma_connect to %s; %s connects only over IPv4",
				   ENDPOINT_TEXT(&id->destination), name);
	return check_offer(id, "rdma_connect");
}

/* The T3's driver knows only MPA revision 1, without read depths, and reports its own limit. */
static void report_depths(const struct cm_id *id, struct cm_event *event)
{
	event->reply.param.conn.responder_resources = max_read_depth(id);
	event->reply.param.conn.initiator_depth = event->reply.param.conn.responder_resources;
}

static enum reject_reason mpa_requested(struct cm_id *id, struct cm_event *event)
{
	if (id->beyond_backlog) {
		diag_warn(RULE_CONNECTION,
			  "the request from %s is rejected, because the backlog of %s is full; "
			  "iWARP does not try again, so give rdma_listen a larger one",
			  ENDPOINT_TEXT(&id->destination), ENDPOINT_TEXT(&id->source));
		return REJECT_NO_RESOURCES;
	}
	report_depths(id, event);
	return 0;
}

/* The SYN takes the first number. */
uint32_t mpa_sequence_after(const struct qp_offer *offer)
{
	return 1 + MPA_START_HEADER + MPA_DEPTHS_BYTES + offer->data_length;
}

/* The reply is this side's own, which has yet to be sent, or else NULL. */
static int connect_qp(struct cm_id *id, struct cm_message *reply)
{
	struct iwarp_connection connection = {
		.port = id->port,
		.peer_port = id->peer_port,
		.qpn = id->ours.qpn,
		.peer_qpn = id->theirs.qpn,
		.ord = id->ours.initiator_depth,
		.ird = id->ours.responder_resources,
		.active = id->active,
		.flow = { .ends = { id->source.ipv4, id->destination.ipv4 },
			  .sent = { mpa_sequence_after(&id->ours),
				    mpa_sequence_after(&id->theirs) } },
	};
	int error;

	if (id->peer.link == &tcp_link) {
		error = tcp_link_connect(id, reply, &connection);
	} else {
		error = iwarp_connect(&connection);
		if (!error && reply)
			peer_send(id, reply);
	}
	if (!error)
		id_set_state(id, CM_ESTABLISHED);
	return error;
}

/* The QP is flushed before the program hears that the connection is over. */
static void finish(struct cm_id *id, int status)
{
	iwarp_disconnect(port_adapter(id->port), id->ours.qpn, !status);
	id_set_state(id, CM_CLOSED);
	event_raise(id, EVENT_DISCONNECTED, status);
}

static void reset(struct cm_id *id)
{
	if (!state_is_connecting(id->state))
		finish(id, -ECONNRESET);
	else
		id_set_state(id, CM_CLOSED);
	peer_tell(id, MESSAGE_RESET);
}

static void answer_close(struct cm_id *id)
{
	finish(id, id->was_reset ? -ECONNRESET : 0);
	if (!id->was_reset)
		peer_tell(id, MESSAGE_CLOSE);
}

/* A timer that was due in the past may have gone with its service thread. */
static void watch_closing(void)
{
	const uint64_t now = clock_now();

	if (closing_timer_due > now)
		return;
	closing_timer_due = now + CATCH_UP_POLL;
	timer_start(&closing_timer, CATCH_UP_POLL);
}

/*
 * Programs such as perftest post a receive for each one that completes, and fail if the QP refuses
 * it. On hardware they are done with the peer's last message long before its close or reset has
 * passed through the kernel. Here both arrive together, so the end waits for the program to catch
 * up.
 */
static void receive_close(struct cm_id *id, bool by_reset)
{
	const uint64_t grace = grace_period(GRACE_IWARP_CLOSE);

	id->was_reset = by_reset;
	if (!grace) {
		answer_close(id);
		return;
	}
	id_set_state(id, CM_CLOSE_RECEIVED);
	id_set_deadline(id, grace);
	id->last_completion = iwarp_receive_progress(port_adapter(id->port), id->ours.qpn).written;
	watch_closing();
}

static void look_at_closing(struct timer *timer)
{
	(void)timer;
	cm_lock();
	closing_timer_due = 0;
	for (struct cm_id *id = id_from(0); id; id = id_from(id->number + 1)) {
		struct cq_progress progress;

		if (id->protocol != &mpa_protocol || id->state != CM_CLOSE_RECEIVED)
			continue;
		/* A finding in the poll must not cost the program its time to post. */
		if (diag_is_reporting()) {
			id->has_caught_up = false;
			watch_closing();
			continue;
		}
		if (id->has_caught_up) {
			answer_close(id);
			continue;
		}
		progress = iwarp_receive_progress(port_adapter(id->port), id->ours.qpn);
		id->has_caught_up = progress.polled == progress.written ||
				    (int32_t)(progress.polled - id->last_completion) >= 0;
		watch_closing();
	}
	cm_unlock();
}

static int mpa_accept(struct cm_id *id, struct cm_message *reply)
{
	struct cm_event event = event_for(id, EVENT_ESTABLISHED, 0);
	int error = check_offer(id, "rdma_accept");

	reply->type = MESSAGE_MPA_REPLY;
	if (!error)
		error = connect_qp(id, reply);
	if (error) {
		reset(id);
		return error;
	}
	report_depths(id, &event);
	event_post(&event);
	return 0;
}

static int mpa_disconnect(struct cm_id *id)
{
	if (id->state == CM_REQUEST_SENT) {
		id->close_when_connected = true;
	} else if (id->state == CM_ESTABLISHED) {
		id_set_state(id, CM_CLOSE_SENT);
		id_set_deadline(id, MPA_TIMEOUT);
		peer_tell(id, MESSAGE_CLOSE);
	} else if (id->state == CM_CLOSE_RECEIVED) {
		answer_close(id);
	}
	return 0;
}

static void mpa_abandon(struct cm_id *id)
{
	if (id->state == CM_REQUEST_RECEIVED)
		peer_reject(id, REJECT_CONSUMER);
	else if (id->state == CM_CLOSE_SENT)
		finish(id, 0);
	else if (id->state == CM_CLOSE_RECEIVED)
		answer_close(id);
	else if (id->state != CM_CLOSED)
		reset(id);
}

static void receive_reply(struct cm_id *id, const struct cm_message *message)
{
	struct cm_event event = event_for(id, EVENT_ESTABLISHED, 0);
	int error;

	id->theirs = message->offer;
	error = connect_qp(id, NULL);
	if (error) {
		reset(id);
		event_raise(id, EVENT_CONNECT_ERROR, error);
		return;
	}
	event_add_data(&event, id, message, mpa_protocol.accept_data);
	event_post(&event);
	if (id->close_when_connected)
		mpa_disconnect(id);
}

/* Where nobody listens, TCP answers with a reset. */
static void receive_refusal(struct cm_id *id, const struct cm_message *message)
{
	const bool was_reset = message->type == MESSAGE_RESET ||
			       message->reason == REJECT_NO_LISTENER ||
			       (message->type == MESSAGE_REJ && !message->from);
	struct cm_event event =
		event_for(id, EVENT_REJECTED, was_reset ? -ECONNRESET : -ECONNREFUSED);

	explain_failure(id, message);
	if (message->type == MESSAGE_TIMEOUT) {
		event = event_for(id, EVENT_UNREACHABLE, -ETIMEDOUT);
		reset(id);
	}
	id_set_state(id, CM_CLOSED);
	event_add_data(&event, id, message, mpa_protocol.reject_data);
	event_post(&event);
}

static void receive_when_connected(struct cm_id *id, enum cm_message_type type)
{
	if (id->state == CM_CLOSE_RECEIVED) {
		if (type == MESSAGE_TIMEOUT)
			answer_close(id);
	} else if (type == MESSAGE_TIMEOUT) {
		diag_warn(RULE_CONNECTION,
			  "%s has not answered the close, so the connection is reset; is its "
			  "process stopped?",
			  ENDPOINT_TEXT(&id->destination));
		reset(id);
	} else if (id->state == CM_CLOSE_SENT) {
		finish(id, type == MESSAGE_CLOSE ? 0 : -ECONNRESET);
	} else {
		receive_close(id, type != MESSAGE_CLOSE);
	}
}

static void mpa_receive(struct cm_id *id, const struct cm_message *message)
{
	if (id->state == CM_REQUEST_SENT && message->type == MESSAGE_MPA_REPLY)
		receive_reply(id, message);
	else if (state_is_connecting(id->state))
		receive_refusal(id, message);
	else if (id->state != CM_CLOSED)
		receive_when_connected(id, message->type);
}

static struct cm_id *id_of_qp(const struct fabric_adapter *adapter, uint32_t qpn)
{
	struct cm_id *id = id_from(0);

	while (id && !(id->ours.qpn == qpn && id->protocol == &mpa_protocol &&
		       id->state == CM_ESTABLISHED && port_adapter(id->port) == adapter))
		id = id_from(id->number + 1);
	return id;
}

void mpa_qp_ended(const struct fabric_adapter *adapter, uint32_t qpn, bool orderly)
{
	struct cm_id *id;

	cm_lock();
	local_link_deliver();
	id = id_of_qp(adapter, qpn);
	if (id && orderly)
		mpa_disconnect(id);
	else if (id)
		reset(id);
	cm_unlock();
}

void mpa_stream_ended(uint32_t name, bool orderly)
{
	struct cm_id *id;

	cm_lock();
	id = id_by_name(name);
	if (id && id->peer.link == &tcp_link && !state_is_connecting(id->state) &&
	    id->state != CM_CLOSED)
		receive_when_connected(id, orderly ? MESSAGE_CLOSE : MESSAGE_RESET);
	cm_unlock();
}

const struct cm_protocol mpa_protocol = {
	.request_type = MESSAGE_MPA_REQUEST,
	.request_data = UINT8_MAX,
	.accept_data = UINT8_MAX,
	.reject_data = UINT8_MAX,
	.request_timeout = MPA_TIMEOUT,
	.may_connect = mpa_may_connect,
	.requested = mpa_requested,
	.accept = mpa_accept,
	.disconnect = mpa_disconnect,
	.abandon = mpa_abandon,
	.receive = mpa_receive,
};
