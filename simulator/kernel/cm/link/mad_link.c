// SPDX-License-Identifier: MIT
/*
 * CM messages on QP 1, where they may be lost or repeated. An exchange stands between each id and
 * its peer: it repeats a question until it is answered, answers a repeated question again, and
 * shows the id each message once. It outlives the id for a while, to do the same for the last
 * words.
 *
 * A MAD reaches any one process of the host. Our communication ids therefore name the process.
 */
#include "simulator/kernel/cm/link/mad_link.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/fabric/process.h"
#include "simulator/kernel/cm/address/route.h"
#include "simulator/kernel/cm/link/mad_early.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/kernel/cm/registry/registry.h"
#include "simulator/kernel/cm/registry/shared.h"
#include "simulator/kernel/kernel.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/grace.h"
#include "simulator/wire/roce/roce_socket.h"
#include "simulator/wire/roce/roce_steering.h"

#define SWEEP_PERIOD (50 * MILLISECOND)
#define EARLY_PERIOD (10 * MILLISECOND)
#define FIRST_REPEAT (100 * MILLISECOND)
#define PROBE_PERIOD SECOND
#define SLOWEST_REPEAT (4 * SECOND)
/* Two of Linux's intervals between repeats */
#define LINGER (10 * SECOND)
/* Serial numbers follow the clock, and come round after 33 s. */
#define SERIAL_PERIOD (32 * MICROSECOND)

enum {
	/* A communication id is the process's slot above a serial number. */
	SLOT_SHIFT = COMMUNICATION_ID_SLOT_SHIFT,
	SERIAL_MASK = (1 << SLOT_SHIFT) - 1,
	BUCKETS = 1024,
	STALE_RETRIES = 3,
	/* Nobody will be there to repeat a last word if the process exits. */
	PARTING_COPIES = 2,
	MOST_LINGERING = 1024,
	REJECT_UNKNOWN_ID = 6,
};
static_assert(FABRIC_MAX_PROCESSES == 1 << (32 - SLOT_SHIFT), "slots fill the top of an id");

struct exchange {
	LIST_ENTRY(exchange) link;
	LIST_ENTRY(exchange) bucket_link;
	uint32_t ours; /* communication ids; theirs is 0 until the peer has answered */
	uint32_t theirs;
	uint32_t name; /* of the id, or 0 until that has spoken */
	struct in_addr peer;
	bool passive;
	bool datagram;
	uint64_t transaction;
	__be64 service;
	uint32_t qpn;
	uint32_t peer_qpn;
	bool xrc_initiator;
	bool qp_is_shared; /* with an older connection of this process to the same peer */
	unsigned int stale_retries;
	uint64_t request_transaction;
	unsigned int sent; /* a bit for each type of message */
	unsigned int received;
	bool peer_is_gone;
	uint64_t made_at;
	uint64_t probed_at;
	uint64_t repeat_at; /* 0 unless the last message awaits an answer */
	uint64_t interval;
	uint64_t give_up_at;
	uint64_t forget_at; /* 0 while the id has more to say */
	uint8_t last[MAD_BYTES];
};

static void sweep(struct timer *timer);
static void receive_early_requests(uint64_t now);

static LIST_HEAD(, exchange) exchanges, buckets[BUCKETS];
static struct timer sweeper = { .expired = sweep };
static uint64_t sweep_due;
/* The latest exchanges that began to linger. An older one is forgotten before its time. */
static uint32_t lingering[MOST_LINGERING];
static unsigned int lingering_count;

static unsigned int bit(enum cm_message_type type)
{
	return 1U << type;
}

static bool is_request(enum cm_message_type type)
{
	return type == MESSAGE_REQ || type == MESSAGE_SIDR_REQ;
}

static const struct fabric_port *own_port(void)
{
	return host_wire_port(kernel_host());
}

static struct exchange *exchange_named(uint32_t communication_id)
{
	struct exchange *exchange = LIST_FIRST(&buckets[communication_id % BUCKETS]);

	while (exchange && exchange->ours != communication_id)
		exchange = LIST_NEXT(exchange, bucket_link);
	return exchange;
}

/*
 * A peer remembers ids for a while. The next process in this slot, even in a new fabric, must not
 * use the same ones, and the clock is all that the two have in common.
 */
static uint32_t new_communication_id(uint64_t now)
{
	static uint64_t serial;
	uint32_t id;

	do {
		serial = MAX(serial + 1, now / SERIAL_PERIOD);
		id = process_self << SLOT_SHIFT | (serial & SERIAL_MASK);
	} while (!id || exchange_named(id));
	return id;
}

static struct exchange *exchange_create(struct in_addr peer)
{
	const uint64_t now = clock_now();
	struct exchange *exchange = malloc(sizeof(*exchange));

	if (!exchange) {
		refuse_no_memory();
		return NULL;
	}
	*exchange = (struct exchange){ .ours = new_communication_id(now),
				       .peer = peer,
				       .made_at = now };
	LIST_INSERT_HEAD(&exchanges, exchange, link);
	LIST_INSERT_HEAD(&buckets[exchange->ours % BUCKETS], exchange, bucket_link);
	return exchange;
}

/* A timer that was due in the past has gone with a service thread that stopped. */
static void want_sweep(uint64_t now, uint64_t delay)
{
	if (sweep_due > now && sweep_due <= now + delay)
		return;
	sweep_due = now + delay;
	timer_start(&sweeper, delay);
}

static void forget(struct exchange *exchange)
{
	LIST_REMOVE(exchange, link);
	LIST_REMOVE(exchange, bucket_link);
	free(exchange);
}

static bool waits_on_peer(const struct exchange *exchange)
{
	return exchange->name && exchange->theirs && !exchange->datagram &&
	       !exchange->peer_is_gone && !exchange->forget_at &&
	       !(exchange->received & (bit(MESSAGE_REJ) | bit(MESSAGE_DREQ) | bit(MESSAGE_DREP)));
}

/*
 * No kernel says goodbye for a peer of ours that is killed. So we send an MRA about nothing now and
 * then: Linux ignores it, and a host of ours that has lost the connection says so.
 */
static void probe_if_due(struct exchange *exchange, uint64_t now)
{
	const struct mad mad = {
		.message = { .type = MESSAGE_MRA, .from = exchange->ours, .to = exchange->theirs },
		.transaction = exchange->transaction,
		.subject = MAD_ABOUT_OTHER,
	};
	uint8_t bytes[MAD_BYTES];

	if (now - exchange->probed_at < PROBE_PERIOD)
		return;
	exchange->probed_at = now;
	mad_encode(bytes, &mad);
	roce_send_mad(exchange->peer, bytes);
}

static void repeat_if_due(struct exchange *exchange, uint64_t now)
{
	if (!exchange->repeat_at || now < exchange->repeat_at)
		return;
	roce_send_mad(exchange->peer, exchange->last);
	if (exchange->interval < SLOWEST_REPEAT)
		exchange->interval *= 2;
	exchange->repeat_at = now < exchange->give_up_at ? now + exchange->interval : 0;
}

static void sweep(struct timer *timer)
{
	const uint64_t now = clock_now();

	(void)timer;
	cm_lock();
	sweep_due = 0;
	receive_early_requests(now);
	for (struct exchange *exchange = LIST_FIRST(&exchanges), *next; exchange; exchange = next) {
		next = LIST_NEXT(exchange, link);
		if (exchange->forget_at && exchange->forget_at <= now) {
			forget(exchange);
		} else if (exchange->repeat_at) {
			repeat_if_due(exchange, now);
			want_sweep(now, SWEEP_PERIOD);
		} else if (exchange->forget_at || waits_on_peer(exchange)) {
			if (!exchange->forget_at)
				probe_if_due(exchange, now);
			want_sweep(now, PROBE_PERIOD);
		}
	}
	cm_unlock();
}

static void linger(struct exchange *exchange)
{
	const uint64_t now = clock_now();
	uint32_t *entry = &lingering[lingering_count % MOST_LINGERING];
	struct exchange *oldest = exchange_named(*entry);

	if (exchange->forget_at)
		return;
	if (oldest && oldest->forget_at)
		forget(oldest);
	*entry = exchange->ours;
	lingering_count++;
	exchange->forget_at = now + LINGER;
	want_sweep(now, PROBE_PERIOD);
}

static enum mad_subject subject_of(const struct exchange *exchange)
{
	if (exchange->passive)
		return exchange->sent & bit(MESSAGE_REP) ? MAD_ABOUT_OTHER : MAD_ABOUT_REQ;
	return exchange->received & bit(MESSAGE_REP) ? MAD_ABOUT_REP : MAD_ABOUT_OTHER;
}

static uint64_t new_transaction(const struct exchange *exchange)
{
	return (uint64_t)cm_random() << 32 | exchange->ours;
}

static void transmit(struct exchange *exchange, const struct cm_message *message)
{
	const enum cm_message_type type = message->type;
	const uint64_t now = clock_now();
	struct mad mad = { .message = *message,
			   .guid = port_adapter(own_port())->guid,
			   .service = exchange->service,
			   .remote_qpn = exchange->peer_qpn,
			   .subject = subject_of(exchange),
			   .datagram = exchange->datagram };

	if (is_request(type) || type == MESSAGE_DREQ)
		exchange->transaction = new_transaction(exchange);
	mad.transaction = exchange->transaction;
	mad.message.from = exchange->ours;
	mad.message.to = exchange->theirs;
	mad_encode(exchange->last, &mad);
	roce_send_mad(exchange->peer, exchange->last);
	exchange->sent |= bit(type);
	exchange->probed_at = now;
	exchange->repeat_at = 0;
	if (is_request(type) || type == MESSAGE_REP || type == MESSAGE_DREQ) {
		exchange->interval = FIRST_REPEAT;
		exchange->repeat_at = now + FIRST_REPEAT;
		exchange->give_up_at = now + ANSWER_TIMEOUT;
		want_sweep(now, SWEEP_PERIOD);
	} else if (type != MESSAGE_RTU && type != MESSAGE_MRA) {
		linger(exchange);
	} else {
		want_sweep(now, PROBE_PERIOD);
	}
}

static void link_send(const struct cm_peer *peer, const struct cm_message *message)
{
	struct exchange *exchange = exchange_named(peer->connection);

	if (!exchange)
		return;
	exchange->name = message->from;
	exchange->qpn = message->offer.qpn;
	transmit(exchange, message);
}

static bool qp_has_another_connection(const struct exchange *exchange)
{
	const struct exchange *other;

	LIST_FOREACH(other, &exchanges, link) {
		if (other != exchange && other->qpn == exchange->qpn && waits_on_peer(other) &&
		    other->peer.s_addr == exchange->peer.s_addr)
			return true;
	}
	return false;
}

static void link_request(struct cm_peer *peer, const struct cm_message *message)
{
	struct exchange *exchange = exchange_named(peer->connection);

	link_send(peer, message);
	if (exchange)
		exchange->qp_is_shared = qp_has_another_connection(exchange);
}

static int link_prepare(struct cm_id *id)
{
	const int error = roce_open();
	struct exchange *exchange = error ? NULL : exchange_create(id->destination.ipv4.sin_addr);

	if (!exchange)
		return error ?: -ENOMEM;
	exchange->datagram = id->qp_type == IBV_QPT_UD;
	exchange->xrc_initiator = id->qp_type == IBV_QPT_XRC_SEND;
	id->peer.connection = exchange->ours;
	return 0;
}

/* Has requests for the new port, and no longer for the old, come straight here. 0 is neither. */
static void steer_requests(uint16_t old, uint16_t new)
{
	for (unsigned int i = 0; process_self && i < WIRE_LISTENERS; i++) {
		_Atomic uint16_t *entry = &process_slot(process_self)->wire_listeners[i];

		if (*entry == old) {
			*entry = new;
			roce_socket_steer();
			return;
		}
	}
}

static int link_listen(struct cm_id *id)
{
	const int error = roce_open();

	if (!error)
		steer_requests(0, endpoint_port(&id->source));
	return error;
}

static void link_release(struct cm_id *id)
{
	struct exchange *exchange = exchange_named(id->peer.connection);

	if (id->state == CM_LISTENING)
		steer_requests(endpoint_port(&id->source), 0);
	if (!exchange)
		return;
	if (exchange->sent == bit(MESSAGE_SIDR_REQ))
		exchange->repeat_at = 0;
	else if (exchange->sent && (exchange->repeat_at || exchange->forget_at))
		for (int i = 0; i < PARTING_COPIES; i++)
			roce_send_mad(exchange->peer, exchange->last);
	linger(exchange);
}

const struct cm_link mad_link = {
	.request = link_request,
	.send = link_send,
	.prepare = link_prepare,
	.listen = link_listen,
	.release = link_release,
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
		transmit(exchange, &(struct cm_message){ .type = MESSAGE_MRA });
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
	request.transaction = exchange->transaction = new_transaction(exchange);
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
		transmit(exchange, &(struct cm_message){ .type = MESSAGE_DREP });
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
		want_sweep(clock_now(), EARLY_PERIOD);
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

	LIST_FOREACH(exchange, &exchanges, link) {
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
		forget(exchange);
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

static void receive_early_requests(uint64_t now)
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
		want_sweep(now, EARLY_PERIOD);
}

static process_id process_named_in(uint32_t communication_id)
{
	const uint32_t slot = communication_id >> SLOT_SHIFT;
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

	LIST_FOREACH(exchange, &exchanges, link) {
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

bool mad_link_is_in_use(void)
{
	return __atomic_load_n(&LIST_FIRST(&exchanges), __ATOMIC_RELAXED);
}

void mad_link_abandon_all(void)
{
	for (struct cm_id *id = id_from(0); id; id = id_from(id->number + 1)) {
		if (id->protocol && id->peer.link == &mad_link) {
			id->protocol->abandon(id);
			link_release(id);
		}
	}
}

void mad_link_after_fork(void)
{
	early_after_fork();
	abandon(LIST_FIRST(&exchanges));
	LIST_INIT(&exchanges);
	memset(buckets, 0, sizeof(buckets));
	sweeper = (struct timer){ .expired = sweep };
	sweep_due = 0;
}
