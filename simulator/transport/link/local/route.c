// SPDX-License-Identifier: MIT
/* Carries a message to its responder on this machine, or says why nothing is there. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/link/local/capture.h"
#include "simulator/transport/link/local/local.h"
#include "simulator/transport/link/roce/roce.h"
#include "simulator/transport/traffic.h"

static const char *describe_path(const struct fabric_port *source, const struct ibv_ah_attr *path,
				 char *text, size_t size)
{
	char gid[INET6_ADDRSTRLEN];

	inet_ntop(AF_INET6, &path->grh.dgid, gid, sizeof(gid));
	if (source->link != LINK_INFINIBAND)
		snprintf(text, size, "GID %s", gid);
	else if (path->is_global)
		snprintf(text, size, "LID %u with GID %s", path->dlid, gid);
	else
		snprintf(text, size, "LID %u", path->dlid);
	return text;
}

static bool no_port(const struct fabric_port *source, const struct ibv_ah_attr *path,
		    struct reply *reply)
{
	char address[96];

	if (source->on_wire)
		return reply_refuse(reply, UNANSWERED, RULE_UNREACHABLE_PEER,
				    "no port on the fabric has %s; to reach another machine, use "
				    "the IPv4 RoCE v2 GID on both sides, which is index %d here",
				    describe_path(source, path, address, sizeof(address)),
				    ROCE_GID_IPV4_V2);
	return reply_refuse(
		reply, UNANSWERED, RULE_UNREACHABLE_PEER,
		"no port on the fabric has %s; use the peer's, and run both with one --fabric%s",
		describe_path(source, path, address, sizeof(address)), fabric_other_user_hint());
}

static bool link_carries(struct fabric_port *source, const struct fabric_port *destination,
			 struct reply *reply)
{
	const struct fabric_port *down = source->up ? destination : source;

	if (likely(down->up))
		return true;
	port_count(source, PORT_XMIT_DISCARDS);
	return reply_refuse(
		reply, UNANSWERED, RULE_UNREACHABLE_PEER,
		"the link of %s port %u on host %u is down; wait for IBV_EVENT_PORT_ACTIVE",
		port_adapter(down)->name, down->number, down->host);
}

bool target_lock(struct target *target, const struct fabric_adapter *adapter, uint32_t qpn,
		 struct reply *reply)
{
	switch (target_try_lock(target, adapter, qpn)) {
	case TARGET_FOUND:
		return true;
	case TARGET_BUSY:
		return reply_refuse(
			reply, RESPONDER_BUSY, RULE_STOPPED_PEER,
			"a stopped process holds up QP %#x on %s of host %u; continue it", qpn,
			adapter->name, adapter->host);
	case TARGET_DEAD:
		return reply_refuse(
			reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			"the process that had QP %#x on %s of host %u is dead, or has closed the "
			"device; keep it alive until its peers are done",
			qpn, adapter->name, adapter->host);
	default:
		return reply_refuse(
			reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			"%s on host %u has no QP %#x; check the number, and keep that QP until its "
			"peers are done%s",
			adapter->name, adapter->host, qpn, fabric_other_user_hint());
	}
}

static bool is_on_port(const struct target *target, const struct fabric_port *port,
		       struct reply *reply)
{
	const struct qp_state *qp = target->qp;

	if (likely(qp->attr.port_num == port->number) || qp->state == IBV_QPS_RESET)
		return true;
	reply_set(reply, UNANSWERED, RULE_UNREACHABLE_PEER,
		  "QP %#x in process %d is on port %u, and the address is that of port %u; use "
		  "the address of its own port",
		  qp->number, target->space->process->pid, qp->attr.port_num, port->number);
	reply->other_port = true;
	return false;
}

/* A responder follows a requester that has moved to the alternate path. */
static void follow_migration(const struct target *target, const struct fabric_port *source,
			     const struct fabric_port *port)
{
	const struct ibv_qp_attr *attr = &target->qp->attr;

	if (attr->path_mig_state == IBV_MIG_ARMED && attr->alt_port_num == port->number &&
	    path_destination(port, &attr->alt_ah_attr) == source)
		path_migrate(target);
}

/* Acknowledgements go where the responder's own path leads, whoever sent the request. */
static bool answers_to(const struct target *target, const struct fabric_port *source,
		       const struct fabric_port *port, const struct message *message,
		       struct reply *reply)
{
	const struct qp_state *qp = target->qp;
	char address[96];

	if (!qp_type_of(qp)->reliable || !state_receives(qp->state) || qp_type_of(qp)->is_dynamic ||
	    message->qp_type == QPT_DC_INITIATOR)
		return true;
	if (likely(qp->attr.dest_qp_num == message->source_qpn &&
		   qp_destination(qp, port, &qp->attr.ah_attr) == source))
		return true;
	return reply_refuse(
		reply, UNANSWERED, RULE_UNREACHABLE_PEER,
		"QP %#x in process %d is connected to QP %#x at %s, not to this one on port %u "
		"of host %u; exchange the addresses both ways",
		qp->number, target->space->process->pid, qp->attr.dest_qp_num,
		describe_path(port, &qp->attr.ah_attr, address, sizeof(address)), source->number,
		source->host);
}

static bool mtus_agree(const struct qp *qp, const struct target *target,
		       const struct message *message)
{
	const enum ibv_mtu ours = qp->state->attr.path_mtu, theirs = target->qp->attr.path_mtu;

	return likely(ours == theirs) || !state_receives(target->qp->state) ||
	       !responder_hears(target, message) ||
	       packets_for(message->total_length, MIN(ours, theirs)) == 1;
}

static void refuse_mtu(const struct qp *qp, const struct target *target,
		       const struct message *message, enum verdict verdict, struct reply *reply)
{
	reply_refuse(reply, verdict, RULE_LIMIT,
		     "a message of %u bytes is cut at this side's path MTU of %u, and QP %#x in "
		     "process %d has %u; give both the same path_mtu",
		     message->total_length, 1U << mtu_shift(qp->state->attr.path_mtu),
		     target->qp->number, target->space->process->pid,
		     1U << mtu_shift(target->qp->attr.path_mtu));
}

/* Requests and their answers both count; the payload goes with whichever carries it. */
static void count(struct traffic *traffic, const struct qp_state *qp, const struct message *message,
		  bool is_requester)
{
	traffic_count(traffic, is_requester != (message->header->operation == OP_READ),
		      message->length, message->packets, qp_type_of(qp)->reliable);
}

static void count_sent(const struct qp *qp, const struct fabric_port *source,
		       const struct message *message)
{
	count(own_traffic(qp, false, source), qp->state, message, true);
}

static void finish(const struct target *target, const struct fabric_port *port,
		   const struct message *message, const struct reply *reply)
{
	if (likely(reply->verdict == ACCEPTED))
		count(traffic_row(target, true, port), target->qp, message, false);
	else if (reply->fatal)
		responder_fail(target, message, reply);
	target_unlock(target);
}

/*
 * The SRQ may belong to a third process, and no two receive locks are held together. So a copy of
 * the target QP does the work under the SRQ's entry's lock; only this requester moves the original
 * on. Returns with the target locked again, unless it has gone meanwhile.
 */
bool execute_xrc(struct target *target, const struct fabric_adapter *adapter,
		 const struct message *message, struct reply *reply)
{
	struct qp_state copy = *target->qp;
	const uint32_t srqn = message->header->srqn;
	struct target sink;
	enum target_result found;

	target_unlock(target);
	found = target_try_lock(&sink, adapter, srqn);
	if (found == TARGET_BUSY) {
		reply_refuse(reply, RESPONDER_BUSY, RULE_STOPPED_PEER,
			     "a stopped process holds up XRC SRQ %#x; continue it", srqn);
	} else if (found == TARGET_FOUND && sink.qp->type == QPT_XRC_SRQ &&
		   sink.qp->xrc_domain == copy.xrc_domain) {
		copy.pd = sink.qp->pd;
		copy.srq = sink.qp->srq;
		copy.receive_cq = sink.qp->receive_cq;
		responder_execute(&(struct target){ sink.space, &copy }, message, reply);
	} else {
		reply_refuse(reply, INVALID_REQUEST, RULE_PROTECTION,
			     "the XRC domain of QP %#x has no SRQ %#x; set remote_srqn from "
			     "ibv_get_srq_num()",
			     copy.number, srqn);
		reply->fatal = true;
	}
	if (found == TARGET_FOUND)
		target_unlock(&sink);
	if (target_wait_lock(target, adapter, copy.number) != TARGET_FOUND)
		return false;
	if (target->qp->state == copy.state || target->qp->state == IBV_QPS_RTS)
		target->qp->responder = copy.responder;
	return true;
}

/*
 * Each request that the full rules bring to a responder of the fabric passes here, with the
 * target's receive lock held. Returns false if the target has gone, and with it the lock.
 */
static bool execute(const struct qp *qp, struct target *target, const struct message *message,
		    struct reply *reply)
{
	const struct qp_type *type = qp_type_of(target->qp);

	if (unlikely(type->request_names_srq) && message->qp_type == type->requester_type &&
	    state_receives(target->qp->state))
		return execute_xrc(target, target_adapter(target), message, reply);
	if (unlikely(type->is_dynamic) && message->qp_type == type->requester_type)
		dc_execute(qp, target, message, reply);
	else
		responder_execute(target, message, reply);
	return true;
}

/* A read request is one packet, so only its requester finds that the responses do not fit. */
static __attribute__((cold)) bool execute_across_mtus(const struct qp *qp, struct target *target,
						      struct message *message, struct reply *reply)
{
	if (message->header->operation != OP_READ) {
		refuse_mtu(qp, target, message, INVALID_REQUEST, reply);
		responder_refuse_packets(target, message, reply);
		return true;
	}
	message->packets = packets_for(message->total_length, target->qp->attr.path_mtu);
	message->length = 0;
	if (!execute(qp, target, message, reply))
		return false;
	if (reply->verdict == ACCEPTED)
		refuse_mtu(qp, target, message, BAD_RESPONSE, reply);
	return true;
}

/* Returns the port of the target, which is then locked, or NULL. */
static const struct fabric_port *reach_peer(struct qp *qp, const struct send_request *request,
					    struct target *target, struct message *message,
					    struct reply *reply)
{
	const struct ibv_ah_attr *path = request_path(qp->state, request);
	const uint32_t qpn = request_peer_qpn(qp->state, request);
	struct fabric_port *source = qp_port(qp);
	const struct fabric_port *port = qp_destination(qp->state, source, path);

	if (unlikely(!qpn) && qp_type_of(qp->state)->is_dynamic) {
		reply_set(reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			  "it names DCT 0; read a DCT's qp_num once it is in RTR, as it has none "
			  "before");
		return NULL;
	}
	if (!(likely(port) ? link_carries(source, port, reply) : no_port(source, path, reply)) ||
	    !target_lock(target, port_adapter(port), qpn, reply))
		return NULL;
	if (unlikely(qp->has_migrated)) {
		follow_migration(target, source, port);
		qp->has_migrated = false;
	}
	if (!is_on_port(target, port, reply) || !answers_to(target, source, port, message, reply))
		return port;
	if (likely(mtus_agree(qp, target, message)))
		return execute(qp, target, message, reply) ? port : NULL;
	return execute_across_mtus(qp, target, message, reply) ? port : NULL;
}

static void datagram_try(struct fabric_port *port, uint32_t qpn, const struct message *message,
			 struct reply *reply)
{
	struct target target;

	if (!target_lock(&target, port_adapter(port), qpn, reply))
		return;
	if (is_on_port(&target, port, reply))
		responder_execute(&target, message, reply);
	finish(&target, port, message, reply);
}

void datagram_deliver(struct fabric_port *port, uint32_t qpn, const struct message *message,
		      struct reply *reply)
{
	for (unsigned int round = 0;; fabric_backoff(&round)) {
		datagram_try(port, qpn, message, reply);
		if (reply->verdict != RESPONDER_BUSY)
			return;
	}
}

static void route_datagram(struct qp *qp, const struct send_request *request,
			   struct message *message, struct reply *reply)
{
	const struct ibv_ah_attr *path = &request->datagram.path;
	struct fabric_port *source = qp_port(qp);
	struct fabric_port *port;
	uint8_t grh[GRH_BYTES];

	if (path->is_global) {
		grh_build(grh, source, path, message);
		message->grh = grh;
	}
	if (is_multicast(source, path)) {
		if (source->up && roce_leads_outside(source, path))
			roce_send_datagram(qp, request, message, reply);
		if (link_carries(source, source, reply))
			multicast_deliver(source, path, message, reply);
	} else if (unlikely(source->on_wire) && roce_leads_outside(source, path)) {
		roce_send_datagram(qp, request, message, reply);
		message->grh = NULL;
		return;
	} else {
		port = path_destination(source, path);
		if (port ? link_carries(source, port, reply) : no_port(source, path, reply))
			datagram_try(port, request->datagram.qpn, message, reply);
	}
	message->grh = NULL;
	if (reply->verdict != NO_RECEIVE && reply->verdict != RESPONDER_BUSY)
		count_sent(qp, source, message);
}

void route_message(struct qp *qp, const struct send_request *request, struct message *message,
		   struct reply *reply)
{
	const bool captured = unlikely(fabric->has_captures);
	const bool shown = captured && capture_request(qp, request, message);
	const struct fabric_port *port = NULL;
	struct target target;

	if (qp_type_of(qp->state)->datagram)
		route_datagram(qp, request, message, reply);
	else
		port = reach_peer(qp, request, &target, message, reply);
	/* Before the responder fails, so that its NAK or TERMINATE precedes what it does next. */
	if (captured)
		capture_answer(qp, request, message, reply, shown);
	if (!port)
		return;
	if (likely(reply->verdict == ACCEPTED)) {
		express_learn(qp, &target, qp_port(qp), port);
		count_sent(qp, qp_port(qp), message);
	}
	finish(&target, port, message, reply);
}
