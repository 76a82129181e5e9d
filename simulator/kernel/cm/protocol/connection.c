// SPDX-License-Identifier: MIT
/* What making a connection involves in every protocol, and finding the id that a message is for. */
#include "simulator/kernel/cm/protocol/connection.h"

#include <errno.h>
#include <string.h>

#include "simulator/kernel/cm/address/route.h"
#include "simulator/kernel/cm/faults.h"
#include "simulator/kernel/cm/registry/registry.h"
#include "simulator/transport/objects/objects.h"

enum {
	MAX_BACKLOG = 1024,
	MAX_RETRY_COUNT = 7,
	IP_HEADER_SIZE = 36, /* the share of a request's private data that IP addressing takes */
	ECE_VENDOR_MASK = 0xffffff,
};

static struct cm_request describe(const struct cm_id *id)
{
	return (struct cm_request){
		.source = id->source,
		.destination = id->destination,
		.source_port = port_index(id->port),
		.destination_port = id->peer_port ? port_index(id->peer_port) : 0,
		.port_space = id->port_space,
		.qp_type = id->qp_type,
		.path = id->path,
		.caller = id->active ? id->name : id->peer_name,
		.theirs = id->theirs,
	};
}

struct cm_message cm_refusal(const struct cm_message *request, enum reject_reason reason)
{
	const struct cm_request *asked = &request->request;

	return (struct cm_message){ .type = MESSAGE_REJ,
				    .reason = reason,
				    .from = request->to,
				    .to = request->from,
				    .request = { .source = asked->destination,
						 .destination = asked->source,
						 .source_port = asked->destination_port,
						 .destination_port = asked->source_port,
						 .port_space = asked->port_space,
						 .qp_type = asked->qp_type,
						 .path = path_reversed(&asked->path),
						 .caller = request->from,
						 .theirs = request->offer } };
}

/* An XRC QP works in one direction, and Linux leaves out what concerns the other. */
static struct qp_offer offer_to_send(const struct cm_id *id)
{
	struct qp_offer offer = id->ours;

	if (id->qp_type == IBV_QPT_XRC_SEND) {
		offer.responder_resources = offer.retry_count = offer.rnr_retry_count = 0;
		offer.srq = false;
	} else if (id->qp_type == IBV_QPT_XRC_RECV) {
		offer.initiator_depth = offer.flow_control = 0;
		offer.srq = true;
	}
	return offer;
}

void peer_send(const struct cm_id *id, struct cm_message *message)
{
	message->from = id->name;
	message->to = id->peer_name;
	message->offer = offer_to_send(id);
	message->request = describe(id);
	id->peer.link->send(&id->peer, message);
}

void peer_tell(const struct cm_id *id, enum cm_message_type type)
{
	peer_send(id, &(struct cm_message){ .type = type });
}

void peer_probe(const struct cm_id *id)
{
	if (id->peer.link->probe)
		id->peer.link->probe(&id->peer, id->name);
}

void peer_reject(struct cm_id *id, enum reject_reason reason)
{
	id_set_state(id, CM_CLOSED);
	peer_send(id, &(struct cm_message){ .type = MESSAGE_REJ, .reason = reason });
}

void event_add_data(struct cm_event *event, const struct cm_id *id,
		    const struct cm_message *message, uint8_t capacity)
{
	const uint8_t length = id->protocol->pads ? capacity : message->data_length;

	if (id->qp_type == IBV_QPT_UD) {
		memcpy(event->reply.param.ud.private_data, message->data, length);
		event->reply.param.ud.private_data_len = length;
	} else {
		memcpy(event->reply.param.conn.private_data, message->data, length);
		event->reply.param.conn.private_data_len = length;
	}
}

void explain_failure(const struct cm_id *id, const struct cm_message *message)
{
	const char *cause;

	/* The link found no listener, and has said so. */
	if (message->type == MESSAGE_REJ && !message->from)
		return;
	if (message->type == MESSAGE_GONE)
		cause = "the peer's process has ended";
	else if (message->type == MESSAGE_TIMEOUT)
		cause = "the peer did not answer in time; it must fetch its events, and accept or "
			"reject each request";
	else if (message->reason == REJECT_NO_LISTENER)
		cause = "nobody listens on that port; start the server first";
	else if (message->reason == REJECT_NO_RESOURCES)
		cause = "the peer had no room for it; see the peer's findings";
	else if (message->reason == REJECT_STALE)
		cause = "the peer has another connection to this QP; it now ends that one, so try "
			"again, "
			"or use a new QP";
	else if (message->type == MESSAGE_REJ && message->reason != REJECT_CONSUMER &&
		 message->reason != REJECT_ECE && message->reason != REJECT_TIMEOUT)
		cause = "the peer's CM refused it; the event's status is InfiniBand's reason";
	else if (diag_options.check) /* rejecting is the peer's right, and no mistake */
		cause = "the peer rejected it, or destroyed its id";
	else
		return;
	diag_warn(RULE_CONNECTION, "the connection of %s with %s failed in state %s: %s",
		  ENDPOINT_TEXT(&id->source), ENDPOINT_TEXT(&id->destination),
		  cm_state_name(id->state), cause);
}

static uint8_t request_capacity(const struct cm_protocol *protocol, const struct cm_id *id)
{
	return protocol->request_data -
	       (protocol->pads && id->source.family != AF_IB ? IP_HEADER_SIZE : 0);
}

static int take_data(struct cm_message *message, const char *call, const uint8_t *data,
		     uint8_t length, uint8_t capacity)
{
	if (length > capacity)
		return diag_refuse(EINVAL, RULE_LIMIT,
				   "%s with %u bytes of private data, of which the message holds "
				   "%u; send the rest over the connection",
				   call, length, capacity);
	memcpy(message->data, data, length);
	message->data_length = length;
	return 0;
}

static uint8_t retries(uint8_t count)
{
	return count < MAX_RETRY_COUNT ? count : MAX_RETRY_COUNT;
}

/* So that findings can name the parameters that the program gave. */
static void mark_qp(const struct cm_id *id, uint32_t number)
{
	struct qp *qp = qp_lock_own(port_adapter(id->port), number);

	if (!qp)
		return;
	qp->state->cm_call = id->active ? CM_CALL_CONNECT : CM_CALL_ACCEPT;
	qp_unlock(qp);
}

static void take_offer(struct cm_id *id, const struct rdma_ucm_conn_param *param,
		       const struct rdma_ucm_ece *ece)
{
	mark_qp(id, param->qp_num);
	id->ours = (struct qp_offer){
		.qpn = param->qp_num,
		.psn = id->ours.psn,
		.qkey = datagram_qkey(id),
		.responder_resources = param->responder_resources,
		.initiator_depth = param->initiator_depth,
		.flow_control = param->flow_control & 1,
		.retry_count = id->active ? retries(param->retry_count) : id->theirs.retry_count,
		.rnr_retry_count = retries(param->rnr_retry_count),
		.srq = !!param->srq,
		.data_length = param->private_data_len,
		.ece = { ece->vendor_id & ECE_VENDOR_MASK, ece->attr_mod },
	};
}

int connection_listen(struct cm_id *id, uint32_t backlog)
{
	int error = 0;

	if (id->state == CM_IDLE)
		error = route_bind(id, &(union endpoint){ .ipv4.sin_family = AF_INET });
	else if (id->state != CM_BOUND)
		error = id_refuse_state(id, "rdma_listen", "listen once, on a new or bound id");
	if (!error)
		error = registry_listen(id);
	if (error)
		return error;
	id->peer.link = route_outside_link(id);
	error = id->peer.link ? id->peer.link->listen(id) : 0;
	if (error) {
		id->peer.link = NULL;
		return error;
	}
	id->backlog_left = backlog && backlog < MAX_BACKLOG ? backlog : MAX_BACKLOG;
	id_set_state(id, CM_LISTENING);
	return 0;
}

static const struct cm_protocol *protocol_of(const struct cm_id *id)
{
	if (id_is_iwarp(id))
		return &mpa_protocol;
	return id->qp_type == IBV_QPT_UD ? &sidr_protocol : &ib_protocol;
}

/* No listener beyond a wire knows of our faults, so this process answers in its place. */
static enum reject_reason divert_rejected(struct cm_id *id)
{
	const struct cm_peer self = { .link = &local_link, .process = process_self };
	const enum reject_reason reason =
		id->peer.link == &local_link
			? 0
			: cm_fault_rejects(&self, &(struct cm_message){ .request = describe(id) });

	if (reason)
		id->peer = self;
	return reason;
}

static void send_request(struct cm_id *id, struct cm_message *message, enum reject_reason rejected)
{
	message->type = id->protocol->request_type;
	message->from = id->name;
	message->offer = offer_to_send(id);
	message->request = describe(id);
	id_set_state(id, CM_REQUEST_SENT);
	id_set_deadline(id, id->protocol->request_timeout);
	if (rejected) {
		struct cm_message answer = cm_refusal(message, rejected);

		answer.from = id->name; /* 0 would say that nobody listens */
		local_link.send(&id->peer, &answer);
	} else {
		id->peer.link->request(&id->peer, message);
	}
}

int connection_connect(struct cm_id *id, const struct rdma_ucm_connect *command)
{
	const struct rdma_ucm_conn_param *param = &command->conn_param;
	const struct cm_protocol *protocol;
	struct cm_message message = { 0 };
	enum reject_reason rejected;
	int error;

	if (id->state != CM_ROUTE_RESOLVED)
		return id_refuse_state(id, "rdma_connect",
				       "an id connects once, after its route has been resolved");
	if (!param->valid)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND, "CONNECT has no valid parameters");
	protocol = protocol_of(id);
	error = take_data(&message, "rdma_connect", param->private_data, param->private_data_len,
			  request_capacity(protocol, id));
	if (!error)
		error = route_check_loopback(id);
	if (error)
		return error;
	id->active = true;
	id->ours.psn = cm_random() & PSN_MASK;
	take_offer(id, param, &command->ece);
	error = protocol->may_connect ? protocol->may_connect(id) : 0;
	rejected = error ? 0 : divert_rejected(id);
	if (!error && id->peer.link->prepare)
		error = id->peer.link->prepare(id);
	if (error)
		return error;
	id->protocol = protocol;
	send_request(id, &message, rejected);
	return 0;
}

/* The program cannot know that its peer has given up, so that is no mistake of its own. */
static int refuse_answer(const struct cm_id *id, const char *call)
{
	if (id->state != CM_CLOSED || id->active)
		return id_refuse_state(id, call, "it needs the new id of a CONNECT_REQUEST event");
	diag_warn(RULE_CONNECTION,
		  "%s of the request from %s fails, because it has been withdrawn or answered; "
		  "destroy its id",
		  call, ENDPOINT_TEXT(&id->destination));
	return id_is_iwarp(id) ? -ECONNRESET : -EINVAL;
}

int connection_accept(struct cm_id *id, const struct rdma_ucm_accept *command)
{
	const struct rdma_ucm_conn_param *param = &command->conn_param;
	struct cm_message reply = { 0 };
	int error;

	if (!param->valid)
		return ib_establish(id);
	/* Linux would have heard of the peer's death at once, and not at the next tick. */
	if (id->state == CM_REQUEST_RECEIVED) {
		peer_probe(id);
		local_link_deliver();
	}
	if (id->state != CM_REQUEST_RECEIVED)
		return refuse_answer(id, "rdma_accept");
	error = take_data(&reply, "rdma_accept", param->private_data, param->private_data_len,
			  id->protocol->accept_data);
	if (!error) {
		take_offer(id, param, &command->ece);
		id->uid = command->uid;
		error = id->protocol->accept(id, &reply);
	}
	if (error && id->state != CM_CLOSED)
		peer_reject(id, REJECT_CONSUMER);
	return error;
}

int connection_reject(struct cm_id *id, const struct rdma_ucm_reject *command)
{
	struct cm_message message = { .type = MESSAGE_REJ,
				      .reason = command->reason ?: REJECT_CONSUMER };
	int error;

	if (message.reason != REJECT_CONSUMER && message.reason != REJECT_ECE)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "REJECT has reason %u, where 0, 28 and 35 are allowed",
				   message.reason);
	/* InfiniBand lets either side think again until the connection stands. */
	if (id->state != CM_REQUEST_RECEIVED &&
	    !(id->protocol == &ib_protocol && state_is_connecting(id->state)))
		return refuse_answer(id, "rdma_reject");
	error = take_data(&message, "rdma_reject", command->private_data, command->private_data_len,
			  id->protocol->reject_data);
	if (error)
		return error;
	id_set_state(id, CM_CLOSED);
	peer_send(id, &message);
	return 0;
}

int connection_disconnect(struct cm_id *id)
{
	if (id->protocol)
		return id->protocol->disconnect ? id->protocol->disconnect(id) : 0;
	/* Clean-up code disconnects whatever it has. */
	if (diag_options.check)
		diag_warn(RULE_CONNECTION, "rdma_disconnect on id %u, which never had a peer",
			  id->number);
	/* Such a listener has an id of InfiniBand's CM, whose refusal Linux ignores. */
	return id->state == CM_LISTENING && id->port && !id_is_iwarp(id) ? 0 : -EINVAL;
}

/* The ends of an XRC connection differ in type. */
static enum ibv_qp_type answering_qp_type(enum ibv_qp_type type)
{
	return type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : type;
}

static void take_request(struct cm_id *id, const struct cm_peer *sender,
			 const struct cm_message *message)
{
	const struct cm_request *request = &message->request;

	id->source = request->destination;
	id->destination = request->source;
	id->port = fabric_port(request->destination_port);
	id->peer_port = fabric_port(request->source_port);
	id->has_path = message->type == MESSAGE_REQ;
	id->path = path_reversed(&request->path);
	id->peer = *sender;
	id->peer_name = message->from;
	id->theirs = message->offer;
	id->ours = (struct qp_offer){ .psn = cm_random() & PSN_MASK,
				      .responder_resources = id->theirs.initiator_depth,
				      .initiator_depth = id->theirs.responder_resources,
				      .retry_count = id->theirs.retry_count };
	id->protocol = protocol_of(id);
}

static enum reject_reason announce(struct cm_id *listener, struct cm_id *id,
				   const struct cm_message *message)
{
	struct cm_event event = event_for(listener, EVENT_CONNECT_REQUEST, 0);
	enum reject_reason reason;

	if (registry_add(id))
		return REJECT_NO_RESOURCES;
	id_set_state(id, CM_REQUEST_RECEIVED);
	id->ack_timeout = listener->ack_timeout;
	id->beyond_backlog = !listener->backlog_left;
	event.request = id;
	event.reply.id = id->number;
	event_add_data(&event, id, message, request_capacity(id->protocol, id));
	reason = id->protocol->requested ? id->protocol->requested(id, &event) : 0;
	if (reason)
		return reason;
	return event_post(&event) ? REJECT_NO_RESOURCES : 0;
}

static enum reject_reason receive_request(const struct cm_peer *sender,
					  const struct cm_message *message)
{
	const enum ibv_qp_type qp_type = answering_qp_type(message->request.qp_type);
	struct cm_id *listener = id_by_name(message->to), *id;
	enum reject_reason reason;

	if (!listener || listener->state != CM_LISTENING)
		return REJECT_NO_LISTENER;
	if (listener->qp_type && listener->qp_type != qp_type) {
		diag_warn(
			RULE_CONNECTION,
			"the request from %s for a QP of type %u is rejected, because the listener "
			"on %s has type %u; give both ids the same type",
			ENDPOINT_TEXT(&message->request.source), qp_type,
			ENDPOINT_TEXT(&listener->source), listener->qp_type);
		return REJECT_CONSUMER;
	}
	reason = cm_fault_rejects(sender, message);
	if (reason)
		return reason;
	id = id_create(listener->port_space, qp_type);
	if (!id)
		return REJECT_NO_RESOURCES;
	take_request(id, sender, message);
	reason = announce(listener, id, message);
	if (reason) {
		id->state = CM_CLOSED;
		id_destroy(id);
	}
	return reason;
}

static bool has_peer(const struct cm_id *id, const struct cm_peer *peer)
{
	return id->protocol && id->peer.link == peer->link && id->peer.process == peer->process &&
	       id->peer.connection == peer->connection;
}

static struct cm_id *addressee(const struct cm_peer *sender, const struct cm_message *message)
{
	struct cm_id *id;

	if (message->to) {
		id = id_by_name(message->to);
		return id && has_peer(id, sender) ? id : NULL;
	}
	for (id = id_from(0); id; id = id_from(id->number + 1)) {
		if (!id->active && id->peer_name == message->from && has_peer(id, sender))
			break;
	}
	return id;
}

void cm_receive(const struct cm_peer *sender, const struct cm_message *message)
{
	struct cm_id *id;

	if (message->type == MESSAGE_REQ || message->type == MESSAGE_SIDR_REQ ||
	    message->type == MESSAGE_MPA_REQUEST) {
		const struct cm_message answer =
			cm_refusal(message, receive_request(sender, message));

		if (answer.reason)
			sender->link->send(sender, &answer);
		return;
	}
	/* An id that is gone has sent its last word, so nobody waits for an answer from it. */
	id = addressee(sender, message);
	if (!id)
		return;
	if (!id->peer_name)
		id->peer_name = message->from;
	id->protocol->receive(id, message);
}
