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

#include "simulator/fabric/process.h"
#include "simulator/kernel/cm/link/mad_early.h"
#include "simulator/kernel/cm/link/mad_exchange.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/observe/report/memcheck.h"
#include "simulator/wire/roce/roce_socket.h"
#include "simulator/wire/roce/roce_steering.h"

#define SWEEP_PERIOD (50 * MILLISECOND)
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
	/* Nobody will be there to repeat a last word if the process exits. */
	PARTING_COPIES = 2,
	MOST_LINGERING = 1024,
};
static_assert(FABRIC_MAX_PROCESSES == 1 << (32 - SLOT_SHIFT), "slots fill the top of an id");

static void sweep(struct timer *timer);

struct exchange_list mad_exchanges;

static struct exchange_list buckets[BUCKETS];
static struct timer sweeper = { .expired = sweep };
static uint64_t sweep_due;
/* The latest exchanges that began to linger. An older one is forgotten before its time. */
static uint32_t lingering[MOST_LINGERING];
static unsigned int lingering_count;

struct exchange *exchange_named(uint32_t communication_id)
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

struct exchange *exchange_create(struct in_addr peer)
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
	LIST_INSERT_HEAD(&mad_exchanges, exchange, link);
	LIST_INSERT_HEAD(&buckets[exchange->ours % BUCKETS], exchange, bucket_link);
	return exchange;
}

void mad_want_sweep(uint64_t now, uint64_t delay)
{
	if (sweep_due > now && sweep_due <= now + delay)
		return;
	sweep_due = now + delay;
	timer_start(&sweeper, delay);
}

void exchange_forget(struct exchange *exchange)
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
	mad_receive_early_requests(now);
	for (struct exchange *exchange = LIST_FIRST(&mad_exchanges), *next; exchange;
	     exchange = next) {
		next = LIST_NEXT(exchange, link);
		if (exchange->forget_at && exchange->forget_at <= now) {
			exchange_forget(exchange);
		} else if (exchange->repeat_at) {
			repeat_if_due(exchange, now);
			mad_want_sweep(now, SWEEP_PERIOD);
		} else if (exchange->forget_at || waits_on_peer(exchange)) {
			if (!exchange->forget_at)
				probe_if_due(exchange, now);
			mad_want_sweep(now, PROBE_PERIOD);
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
		exchange_forget(oldest);
	*entry = exchange->ours;
	lingering_count++;
	exchange->forget_at = now + LINGER;
	mad_want_sweep(now, PROBE_PERIOD);
}

static struct mad_context context_of(const struct exchange *exchange)
{
	return (struct mad_context){
		.passive = exchange->passive,
		.datagram = exchange->datagram,
		.has_rep = (exchange->sent | exchange->received) & bit(MESSAGE_REP),
		.transaction = exchange->transaction,
		.service = exchange->service,
		.peer_qpn = exchange->peer_qpn,
	};
}

uint64_t exchange_new_transaction(const struct exchange *exchange)
{
	return (uint64_t)cm_random() << 32 | exchange->ours;
}

void exchange_transmit(struct exchange *exchange, const struct cm_message *message)
{
	const enum cm_message_type type = message->type;
	const uint64_t now = clock_now();
	struct mad_context context;
	struct mad mad;

	if (is_request(type) || type == MESSAGE_DREQ)
		exchange->transaction = exchange_new_transaction(exchange);
	context = context_of(exchange);
	mad = mad_of(message, own_port(), &context);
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
		mad_want_sweep(now, SWEEP_PERIOD);
	} else if (type != MESSAGE_RTU && type != MESSAGE_MRA) {
		linger(exchange);
	} else {
		mad_want_sweep(now, PROBE_PERIOD);
	}
}

static void link_send(const struct cm_peer *peer, const struct cm_message *message)
{
	struct exchange *exchange = exchange_named(peer->connection);

	if (!exchange)
		return;
	exchange->name = message->from;
	exchange->qpn = message->offer.qpn;
	exchange_transmit(exchange, message);
}

static bool qp_has_another_connection(const struct exchange *exchange)
{
	const struct exchange *other;

	LIST_FOREACH(other, &mad_exchanges, link) {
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

bool mad_link_is_in_use(void)
{
	return __atomic_load_n(&LIST_FIRST(&mad_exchanges), __ATOMIC_RELAXED);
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
	abandon(LIST_FIRST(&mad_exchanges));
	LIST_INIT(&mad_exchanges);
	memset(buckets, 0, sizeof(buckets));
	sweeper = (struct timer){ .expired = sweep };
	sweep_due = 0;
}
