// SPDX-License-Identifier: MIT
/* Takes each arriving MAD to its exchange, or to the process that has it, or answers it. */
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/fabric/process.h"
#include "simulator/kernel/cm/address/route.h"
#include "simulator/kernel/cm/link/mad_early.h"
#include "simulator/kernel/cm/link/mad_exchange.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/kernel/cm/registry/registry.h"
#include "simulator/kernel/cm/registry/shared.h"
#include "simulator/runtime/grace.h"
#include "simulator/wire/roce/roce_socket.h"
#include "simulator/wire/roce/roce_steering.h"

#define EARLY_PERIOD (10 * MILLISECOND)

enum {
	STALE_RETRIES = 3,
	REJECT_UNKNOWN_ID = 6,
};

static void deliver(const struct exchange *exchange, struct cm_message message, uint32_t to)
{
	message.from = exchange->theirs ?: exchange->ours;
	message.to = to;
	cm_receive(&(struct cm_peer){ .link = &mad_link, .connection = exchange->ours }, &message);
}

static void lose_peer(struct exchange *exchange)
{
	if (exchange->peer_is_gone)
		return;
	exchange->peer_is_gone = true;
	exchange->repeat_at = 0;
	if (exchange->name)
		deliver(exchange, (struct cm_message){ .type = MESSAGE_GONE }, exchange->name);
}

/* The peer has not heard our answer, or is still waiting for one. */
static void answer_again(struct exchange *exchange, enum cm_message_type type)
{
	const bool answered = type == MESSAGE_DREQ  ? exchange->sent & bit(MESSAGE_DREP)
			      : type == MESSAGE_REP ? exchange->sent != bit(MESSAGE_REQ)
						    : exchange->sent;

	if (!is_request(type) && type != MESSAGE_REP && type != MESSAGE_DREQ)
		return;
	if (answered)
		roce_send_mad(exchange->peer, exchange->last);
	else if (type == MESSAGE_REQ || type == MESSAGE_REP)
		exchange_transmit(exchange, &(struct cm_message){ .type = MESSAGE_MRA });
}

/* Whether the message can follow what we have sent. */
static bool is_expected(const struct exchange *exchange, const struct mad *mad)
{
	const unsigned int connected = bit(MESSAGE_REP) | bit(MESSAGE_RTU);

	if (mad->datagram != exchange->datagram)
		return false;
	switch (mad->message.type) {
	case MESSAGE_REP:
		return !exchange->passive;
	case MESSAGE_RTU:
		return exchange->sent & bit(MESSAGE_REP);
	case MESSAGE_DREQ:
		return (exchange->sent | exchange->received) & connected;
	case MESSAGE_DREP:
		return exchange->sent & bit(MESSAGE_DREQ);
	default:
		return !(exchange->datagram && exchange->passive) || is_request(mad->message.type);
	}
}

/*
 * The connection that makes our request stale may be that of a process which was killed, and whose
 * QP number we have inherited. Linux would have ended it at the kill. The peer does so now, so the
 * request is made anew, and the program need not know.
 */
static bool retry_stale_request(struct exchange *exchange)
{
	struct mad request;

	if (exchange->sent != bit(MESSAGE_REQ) || exchange->received ||
	    exchange->stale_retries == STALE_RETRIES || exchange->qp_is_shared ||
	    !mad_decode(exchange->last, &request))
		return false;
	exchange->stale_retries++;
	request.transaction = exchange->transaction = exchange_new_transaction(exchange);
	mad_encode(exchange->last, &request);
	exchange->interval = FIRST_REPEAT;
	exchange->repeat_at = clock_now() + FIRST_REPEAT;
	return true;
}

static void receive(struct exchange *exchange, struct mad *mad)
{
	const enum cm_message_type type = mad->message.type;
	const unsigned int before = exchange->received;

	if (!is_expected(exchange, mad) || (type == MESSAGE_MRA && mad->subject == MAD_ABOUT_OTHER))
		return;
	if (type == MESSAGE_REJ && mad->message.reason == REJECT_UNKNOWN_ID && before) {
		lose_peer(exchange);
		return;
	}
	/* One with an older transaction is about a request that has been made anew since. */
	if (type == MESSAGE_REJ && mad->message.reason == REJECT_STALE &&
	    ((exchange->stale_retries && mad->transaction != exchange->transaction) ||
	     retry_stale_request(exchange)))
		return;
	if (type != MESSAGE_MRA && before & bit(type)) {
		answer_again(exchange, type);
		return;
	}
	exchange->received |= bit(type);
	exchange->theirs = exchange->theirs ?: mad->message.from;
	/* The repeats go on after an MRA, since only they can bring back a lost REJ. */
	if (type == MESSAGE_MRA)
		exchange->give_up_at = clock_now() + ANSWER_TIMEOUT;
	else if (type != MESSAGE_RTU || !(exchange->sent & bit(MESSAGE_DREQ)))
		exchange->repeat_at = 0;
	if (type == MESSAGE_REP && exchange->xrc_initiator)
		mad->message.offer.qpn = mad->eecn;
	if (type == MESSAGE_REP)
		exchange->peer_qpn = mad->message.offer.qpn;
	if (type == MESSAGE_DREQ) {
		exchange->transaction = mad->transaction;
		/* It implies the RTU, which must have been lost. */
		if (exchange->passive && !(before & bit(MESSAGE_RTU)))
			deliver(exchange, (struct cm_message){ .type = MESSAGE_RTU },
				exchange->name);
	}
	if (type == MESSAGE_DREQ && exchange->forget_at)
		exchange_transmit(exchange, &(struct cm_message){ .type = MESSAGE_DREP });
	else if (type == MESSAGE_REP && exchange->sent & bit(MESSAGE_REJ))
		roce_send_mad(exchange->peer, exchange->last);
	else
		deliver(exchange, mad->message, exchange->name);
}

/* Answers for a connection of which nobody here knows. */
static void answer_stranger(struct in_addr source, const struct mad *mad, enum cm_message_type type,
			    uint16_t reason)
{
	const struct mad answer = {
		.message = { .type = type,
			     .reason = reason,
			     .from = mad->message.to,
			     .to = mad->message.from },
		.transaction = mad->transaction,
		.service = mad->service,
		.subject = mad->message.type == MESSAGE_REP ? MAD_ABOUT_REP : MAD_ABOUT_REQ,
		.datagram = mad->datagram,
	};
	uint8_t bytes[MAD_BYTES];

	mad_encode(bytes, &answer);
	roce_send_mad(source, bytes);
}

/* A request may name no third party, to whom our QP would then send. */
static bool complete_request(struct cm_request *request, struct in_addr source, bool datagram)
{
	const struct in6_addr theirs = ipv4_mapped(source), ours = ipv4_mapped(own_port()->ipv4);
	const struct ib_user_path_rec *path = &request->path;

	request->destination_port = port_index(own_port());
	if (!port_space_name(request->port_space) ||
	    request->source.ipv4.sin_addr.s_addr != source.s_addr ||
	    request->destination.ipv4.sin_addr.s_addr != own_port()->ipv4.s_addr)
		return false;
	return datagram ||
	       (request->qp_type && path->mtu >= IBV_MTU_256 && path->mtu <= IBV_MTU_4096 &&
		!memcmp(path->sgid, &theirs, sizeof(theirs)) &&
		!memcmp(path->dgid, &ours, sizeof(ours)));
}

static void admit(struct in_addr source, const struct mad *mad, uint32_t listener_name)
{
	const struct cm_id *listener = id_by_name(listener_name);
	struct exchange *exchange;

	/* Beyond the backlog it is dropped, and the peer will ask again. */
	if (listener && listener->state == CM_LISTENING && !listener->backlog_left)
		return;
	exchange = exchange_create(source);
	if (!exchange)
		return;
	exchange->theirs = mad->message.from;
	exchange->passive = true;
	exchange->datagram = mad->datagram;
	exchange->transaction = exchange->request_transaction = mad->transaction;
	exchange->service = mad->service;
	exchange->peer_qpn = mad->message.offer.qpn;
	exchange->received = bit(mad->message.type);
	deliver(exchange, mad->message, listener_name);
}

/* This and its callers return another process that is to handle the MAD, or 0. */
static process_id receive_new_request(struct in_addr source, struct mad *mad, bool may_wait)
{
	struct listener_address listener = { 0 };
	enum reject_reason reason = REJECT_NO_LISTENER;

	if (!complete_request(&mad->message.request, source, mad->datagram)) {
		port_count(host_wire_port(kernel_host()), PORT_RCV_ERRORS);
	} else if (may_wait && !registry_is_listening(&mad->message.request) &&
		   early_hold(source, mad)) {
		mad_want_sweep(clock_now(), EARLY_PERIOD);
		return 0;
	} else {
		reason = registry_find_listener(&mad->message.request, &listener);
	}
	/* A process that does not listen has no socket, so this one answers for it. */
	if (reason || listener.only_bound)
		answer_stranger(source, mad, MESSAGE_REJ, reason ?: REJECT_NO_LISTENER);
	else if (listener.process != process_self)
		return listener.process;
	else
		admit(source, mad, listener.name);
	return 0;
}

static struct exchange *exchange_opened_by(struct in_addr source, uint32_t theirs)
{
	struct exchange *exchange;

	LIST_FOREACH(exchange, &mad_exchanges, link) {
		if (exchange->passive && exchange->theirs == theirs &&
		    exchange->peer.s_addr == source.s_addr)
			return exchange;
	}
	return NULL;
}

/* A request, or the REJ that withdraws one, does not have our id. */
static process_id receive_unaddressed(struct in_addr source, struct mad *mad, bool may_wait)
{
	const union endpoint address = { .ipv4 = { .sin_family = AF_INET, .sin_addr = source } };
	struct exchange *exchange = exchange_opened_by(source, mad->message.from);
	process_id owner;

	/* A repeat keeps its transaction. With another, the peer is using the id for a new request.
	 */
	if (exchange && is_request(mad->message.type) && exchange->forget_at &&
	    mad->transaction != exchange->request_transaction) {
		exchange_forget(exchange);
	} else if (exchange) {
		receive(exchange, mad);
		return 0;
	}
	if (!mad->message.from || shared_map(true))
		return 0;
	owner = registry_find_request(&address, mad->message.from);
	if (owner)
		return owner == process_self ? 0 : owner;
	if (is_request(mad->message.type))
		return receive_new_request(source, mad, may_wait);
	early_forget(source, mad->message.from);
	return 0;
}

void mad_receive_early_requests(uint64_t now)
{
	uint8_t bytes[MAD_BYTES];
	struct in_addr source;
	struct mad mad;

	while (early_take(&source, &mad)) {
		const process_id other = receive_unaddressed(source, &mad, false);

		if (other) {
			mad_encode(bytes, &mad);
			roce_pass_mad(other, source, bytes);
		}
	}
	if (early_any())
		mad_want_sweep(now, EARLY_PERIOD);
}

static process_id process_named_in(uint32_t communication_id)
{
	const uint32_t slot = communication_id >> COMMUNICATION_ID_SLOT_SHIFT;
	const process_id process = slot < fabric->process_count ? fabric_process_at(slot)->id : 0;

	return process && process_is_alive(process) && process_slot(process)->wire_place &&
			       process_slot(process)->host == kernel_host()->number
		       ? process
		       : 0;
}

static process_id receive_addressed(struct in_addr source, struct mad *mad)
{
	const struct cm_message *message = &mad->message;
	const process_id owner = process_named_in(message->to);
	struct exchange *exchange = exchange_named(message->to);

	if (owner && owner != process_self)
		return owner;
	if (exchange && exchange->peer.s_addr == source.s_addr &&
	    (!exchange->theirs || !message->from || exchange->theirs == message->from))
		receive(exchange, mad);
	else if (message->type == MESSAGE_DREQ)
		answer_stranger(source, mad, MESSAGE_DREP, 0);
	else if (message->type == MESSAGE_REP || message->type == MESSAGE_MRA)
		answer_stranger(source, mad, MESSAGE_REJ, REJECT_UNKNOWN_ID);
	return 0;
}

static void mad_received(struct in_addr source, const uint8_t bytes[MAD_BYTES])
{
	process_id other;
	struct mad mad;

	if (!mad_decode(bytes, &mad)) {
		port_count(host_wire_port(kernel_host()), PORT_RCV_ERRORS);
		return;
	}
	cm_lock();
	other = mad.message.to ? receive_addressed(source, &mad)
			       : receive_unaddressed(source, &mad, true);
	cm_unlock();
	if (other)
		roce_pass_mad(other, source, bytes);
}

/* Linux limits its ICMP errors to one a second, so one must do for all connections. */
static void lose_host(struct in_addr peer)
{
	struct exchange *exchange;

	LIST_FOREACH(exchange, &mad_exchanges, link) {
		if (exchange->received && exchange->peer.s_addr == peer.s_addr)
			lose_peer(exchange);
	}
}

/* Linux's CM is always there to refuse. Ours is only while some program uses the wire. */
static void mad_bounced(struct in_addr destination, const uint8_t bytes[MAD_BYTES])
{
	struct exchange *exchange;
	struct mad mad;

	if (!mad_decode(bytes, &mad))
		return;
	cm_lock();
	exchange = exchange_named(mad.message.from);
	if (exchange && exchange->peer.s_addr == destination.s_addr) {
		if (exchange->received) {
			lose_host(destination);
		} else if (clock_now() >= exchange->made_at + grace_period(GRACE_LISTEN)) {
			mad.message = (struct cm_message){ .type = MESSAGE_REJ,
							   .reason = REJECT_NO_LISTENER };
			receive(exchange, &mad);
		}
	}
	cm_unlock();
}

/* Even a process that never opens a channel may be the one to get a MAD. */
void mad_link_start_up(void)
{
	static const struct mad_listener listener = { .received = mad_received,
						      .bounced = mad_bounced };

	roce_listen_for_mads(&listener);
}
