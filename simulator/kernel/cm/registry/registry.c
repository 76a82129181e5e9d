// SPDX-License-Identifier: MIT
/* The records of bound and connected ids: port bindings, listeners, and the listing of both. */
#include "simulator/kernel/cm/registry/registry.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/fabric/process.h"
#include "simulator/kernel/cm/link/tcp_link.h"
#include "simulator/kernel/cm/registry/shared.h"
#include "simulator/kernel/kernel.h"
#include "simulator/runtime/grace.h"

enum {
	/* Linux's default ip_local_port_range */
	FIRST_EPHEMERAL_PORT = 32768,
	EPHEMERAL_PORTS = 61000 - FIRST_EPHEMERAL_PORT,
};

const char *cm_state_name(enum cm_state state)
{
	static const char *const names[CM_STATES] = {
		[CM_IDLE] = "idle",
		[CM_BOUND] = "bound",
		[CM_ADDRESS_RESOLVED] = "address-resolved",
		[CM_ROUTE_RESOLVED] = "route-resolved",
		[CM_LISTENING] = "listening",
		[CM_REQUEST_SENT] = "request-sent",
		[CM_REQUEST_RECEIVED] = "request-received",
		[CM_REPLY_SENT] = "reply-sent",
		[CM_REPLY_RECEIVED] = "reply-received",
		[CM_ESTABLISHED] = "established",
		[CM_CLOSE_SENT] = "disconnect-sent",
		[CM_CLOSE_RECEIVED] = "disconnect-received",
		[CM_TIMEWAIT] = "timewait",
		[CM_CLOSED] = "closed",
	};

	return names[state];
}

const char *port_space_name(uint16_t port_space)
{
	switch (port_space) {
	case RDMA_PS_TCP:
		return "tcp";
	case RDMA_PS_UDP:
		return "udp";
	case RDMA_PS_IB:
		return "ib";
	case RDMA_PS_IPOIB:
		return "ipoib";
	default:
		return NULL;
	}
}

/*
 * A record's claim on its port. A contender publishes its claim, looks at the others, and then
 * confirms its own. Of two rivals at least one sees the other. It does not wait for the outcome: it
 * withdraws the other's unconfirmed claim, and the other starts again whenever it runs.
 */
enum claim {
	CLAIM_NONE, /* and the record is not to be read */
	CLAIM_NO_PORT,
	CLAIM_PENDING,
	CLAIM_HELD,
	CLAIM_UPGRADING, /* held as reusable, and pending as a listener's */
	CLAIM_EXCLUSIVE, /* a listener's, whose record may still say reusable */
};

/* The lower half of a record's key is a binding above a claim. */
enum {
	CLAIM_MASK = 0xf,
	PORT_SHIFT = 4,
	SPACE_SHIFT = 20,
	HOST_SHIFT = 22,
};
static_assert(FABRIC_MAX_HOSTS < 1 << (32 - HOST_SHIFT), "a key has room for any host");

static uint32_t binding(unsigned int host, uint16_t port_space, uint16_t port)
{
	/* Of the four port spaces, only this one does not differ from the rest in its low bits. */
	const uint32_t space = port_space == RDMA_PS_IPOIB ? 0 : port_space & 3;

	return host << HOST_SHIFT | space << SPACE_SHIFT | (uint32_t)port << PORT_SHIFT;
}
static_assert((RDMA_PS_UDP & 3) == 1 && (RDMA_PS_TCP & 3) == 2 && (RDMA_PS_IB & 3) == 3,
	      "two bits tell the port spaces apart");

static uint32_t binding_of(const struct cm_id *id)
{
	return binding(kernel_host()->number, id->port_space, endpoint_port(&id->source));
}

static uint32_t key_binding(uint64_t key)
{
	return (uint32_t)key & ~(uint32_t)CLAIM_MASK;
}

static enum claim key_claim(uint64_t key)
{
	return key & CLAIM_MASK;
}

static bool change_claim(uint32_t index, uint64_t key, enum claim claim)
{
	return atomic_compare_exchange_strong(record_key(index), &key,
					      make_key(key_owner(key), key_binding(key) | claim));
}

static bool is_readable(uint64_t key)
{
	return key_claim(key) != CLAIM_NONE && key_is_taken(key);
}

struct holder {
	uint32_t index;
	uint64_t key;
	struct cm_record record;
};

/* Finds the first record from holder->index on that claims the binding. Binding 0 is no port. */
static bool find_holder(uint32_t wanted, struct holder *holder)
{
	for (const _Atomic uint64_t *key; (key = record_key(holder->index)); holder->index++) {
		const uint64_t glimpse = *key;

		if (key_binding(glimpse) != wanted || !is_readable(glimpse))
			continue;
		holder->key = record_read(holder->index, &holder->record);
		if (key_binding(holder->key) == wanted && is_readable(holder->key))
			return true;
	}
	return false;
}

static void publish(const struct cm_id *id)
{
	record_write(id->record, &(struct cm_record){
					 .local = id->source,
					 .peer = id->destination,
					 .name = id->name,
					 .request_name = id->active ? 0 : id->peer_name,
					 .qpn = id->ours.qpn,
					 .peer_qpn = id->theirs.qpn,
					 .port = id->port ? port_index(id->port) : 0,
					 .peer_port = id->peer_port ? port_index(id->peer_port) : 0,
					 .port_space = id->port_space,
					 .qp_type = id->qp_type,
					 .state = id->state,
					 .reusable = id->reusable,
					 .one_family = id->one_family,
				 });
}

/* Another thread may be exiting, after which the record is anybody's. */
static bool is_listed(const struct cm_id *id)
{
	return id->record >= 0 && process_self &&
	       key_owner(*record_key(id->record)) == process_self;
}

static bool either_is_any(const struct cm_id *id, const struct cm_record *other)
{
	return endpoint_is_any(&id->source) || endpoint_is_any(&other->local);
}

static bool addresses_overlap(const struct cm_id *id, const struct cm_record *other)
{
	if (id->one_family && other->one_family && id->source.family != other->local.family)
		return false;
	return either_is_any(id, other) || endpoint_same_address(&id->source, &other->local);
}

/* With whom a contender can share its port */
enum sharing {
	SHARE_WITH_NOBODY,
	SHARE_WITH_OTHER_ADDRESSES,
	SHARE_WITH_REUSABLE, /* and with other addresses */
};

/* Withdraws the unconfirmed claims that stand in the way, and finds a confirmed one that does. */
static bool find_rival(const struct cm_id *id, enum sharing sharing, struct holder *rival)
{
	for (rival->index = 0; find_holder(binding_of(id), rival);) {
		const enum claim claim = key_claim(rival->key);

		if (rival->index == (uint32_t)id->record ||
		    (sharing != SHARE_WITH_NOBODY && !addresses_overlap(id, &rival->record)) ||
		    (sharing == SHARE_WITH_REUSABLE && rival->record.reusable &&
		     (claim == CLAIM_PENDING || claim == CLAIM_HELD)))
			rival->index++;
		else if (claim == CLAIM_PENDING)
			change_claim(rival->index, rival->key, CLAIM_NONE);
		else if (claim == CLAIM_UPGRADING)
			change_claim(rival->index, rival->key, CLAIM_HELD);
		else
			return true;
	}
	return false;
}

/* Returns false if there is a rival, and then leaves the pending claim for the caller to undo. */
static bool contend(const struct cm_id *id, enum sharing sharing, enum claim pending,
		    enum claim confirmed, struct holder *rival)
{
	const uint64_t key = make_key(process_self, binding_of(id) | pending);

	do {
		*record_key(id->record) = key;
		if (find_rival(id, sharing, rival))
			return false;
	} while (!change_claim(id->record, key, confirmed));
	return true;
}

/* Programs probe for a free port, so a clash is only a warning. */
static int warn_of_clash(const struct cm_id *id, const struct holder *rival)
{
	diag_warn(RULE_CONNECTION,
		  "cannot use %s on host %u, because process %d has bound %s; choose another port, "
		  "--host or --fabric",
		  ENDPOINT_TEXT(&id->source), kernel_host()->number,
		  process_slot(key_owner(rival->key))->pid, ENDPOINT_TEXT(&rival->record.local));
	return either_is_any(id, &rival->record) ? -EADDRNOTAVAIL : -EADDRINUSE;
}

static int take_given_port(const struct cm_id *id)
{
	struct holder rival;

	publish(id);
	if (contend(id, id->reusable ? SHARE_WITH_REUSABLE : SHARE_WITH_OTHER_ADDRESSES,
		    CLAIM_PENDING, CLAIM_HELD, &rival))
		return 0;
	return warn_of_clash(id, &rival);
}

static bool take_free_port(struct cm_id *id, uint16_t port)
{
	struct holder rival;

	*record_key(id->record) = make_key(process_self, CLAIM_NONE);
	endpoint_set_port(&id->source, port);
	publish(id);
	return contend(id, SHARE_WITH_NOBODY, CLAIM_PENDING, CLAIM_HELD, &rival);
}

static int take_ephemeral_port(struct cm_id *id)
{
	const uint32_t first = binding(kernel_host()->number, id->port_space, FIRST_EPHEMERAL_PORT);
	const uint32_t start = cm_random() % EPHEMERAL_PORTS;
	uint8_t taken[EPHEMERAL_PORTS / CHAR_BIT + 1] = { 0 };
	const _Atomic uint64_t *place;

	for (uint32_t i = 0; (place = record_key(i)); i++) {
		const uint64_t key = *place;
		const uint32_t n = (key_binding(key) - first) >> PORT_SHIFT;

		if (n < EPHEMERAL_PORTS && is_readable(key))
			taken[n / CHAR_BIT] |= 1 << n % CHAR_BIT;
	}
	for (uint32_t i = 0; i < EPHEMERAL_PORTS; i++) {
		const uint32_t n = (start + i) % EPHEMERAL_PORTS;

		if (!(taken[n / CHAR_BIT] & 1 << n % CHAR_BIT) &&
		    tcp_link_can_use(FIRST_EPHEMERAL_PORT + n) &&
		    take_free_port(id, FIRST_EPHEMERAL_PORT + n))
			return 0;
	}
	return diag_refuse(
		EADDRNOTAVAIL, RULE_LIMIT,
		"all %u ephemeral ports of host %u are bound; destroy ids that are done, "
		"or use more hosts",
		EPHEMERAL_PORTS, kernel_host()->number);
}

static int claim_record(struct cm_id *id)
{
	const int record = record_claim();

	if (record < 0)
		return record;
	id->record = record;
	return 0;
}

int registry_bind(struct cm_id *id)
{
	int error = claim_record(id);

	if (!error)
		error = endpoint_port(&id->source) ? take_given_port(id) : take_ephemeral_port(id);
	if (error)
		registry_remove(id);
	return error;
}

int registry_add(struct cm_id *id)
{
	const int error = claim_record(id);

	if (error)
		return error;
	publish(id);
	*record_key(id->record) = make_key(process_self, CLAIM_NO_PORT);
	return 0;
}

int registry_listen(struct cm_id *id)
{
	struct holder rival;

	if (!id->reusable || !is_listed(id))
		return 0;
	if (contend(id, SHARE_WITH_OTHER_ADDRESSES, CLAIM_UPGRADING, CLAIM_EXCLUSIVE, &rival)) {
		id->reusable = false;
		publish(id);
	}
	*record_key(id->record) = make_key(process_self, binding_of(id) | CLAIM_HELD);
	return id->reusable ? warn_of_clash(id, &rival) : 0;
}

void registry_update(const struct cm_id *id)
{
	if (is_listed(id))
		publish(id);
}

void registry_remove(struct cm_id *id)
{
	if (is_listed(id))
		*record_key(id->record) = 0;
	id->record = -1;
}

process_id registry_find_request(const union endpoint *source, uint32_t name)
{
	for (struct holder holder = { 0 }; find_holder(0, &holder); holder.index++) {
		const struct cm_record *record = &holder.record;

		if (record->request_name == name && !record->peer_port &&
		    record->port / HOST_MAX_PORTS == kernel_host()->number &&
		    endpoint_same_address(&record->peer, source))
			return key_owner(holder.key);
	}
	return 0;
}

/* Unlike on Linux, a listener on a loopback address is never open to other machines. */
static bool takes(const struct cm_record *listener, const struct cm_request *request)
{
	const union endpoint *destination = &request->destination;

	if (!request->source_port && endpoint_is_loopback(&listener->local))
		return false;
	if (!endpoint_is_any(&listener->local))
		return endpoint_same_address(&listener->local, destination);
	return listener->local.family == destination->family ||
	       (!listener->one_family && listener->local.family != AF_IB &&
		destination->family != AF_IB);
}

/* Returns the address of a listener that has the port but does not take the request, if any. */
static union endpoint search(const struct cm_request *request, struct listener_address *listener)
{
	const unsigned int host = request->destination_port / HOST_MAX_PORTS;
	const uint32_t wanted =
		binding(host, request->port_space, endpoint_port(&request->destination));
	union endpoint near_miss = { 0 };

	*listener = (struct listener_address){ 0 };
	for (struct holder holder = { 0 }; find_holder(wanted, &holder); holder.index++) {
		const struct cm_record *record = &holder.record;

		if (record->state != CM_LISTENING &&
		    !(record->state == CM_BOUND && grace_period(GRACE_LISTEN)))
			continue;
		if (takes(record, request))
			*listener = (struct listener_address){ key_owner(holder.key), record->name,
							       record->state == CM_BOUND };
		else if (record->state == CM_LISTENING)
			near_miss = record->local;
	}
	return near_miss;
}

bool registry_is_listening(const struct cm_request *request)
{
	struct listener_address listener;

	search(request, &listener);
	return listener.process && !listener.only_bound;
}

/* Clients retry until their server is up, so these are only warnings. */
enum reject_reason registry_find_listener(const struct cm_request *request,
					  struct listener_address *listener)
{
	const unsigned int host = request->destination_port / HOST_MAX_PORTS;
	const union endpoint near_miss = search(request, listener);

	if (listener->process)
		return 0;
	if (near_miss.family) {
		diag_warn(RULE_CONNECTION,
			  "the request to %s is rejected, because host %u listens only on %s; "
			  "connect to that address",
			  ENDPOINT_TEXT(&request->destination), host, ENDPOINT_TEXT(&near_miss));
		return REJECT_CONSUMER;
	}
	diag_warn(RULE_CONNECTION,
		  "nobody on host %u listens on %s in port space %s; start the server first, and "
		  "see `softhca status`%s",
		  host, ENDPOINT_TEXT(&request->destination), port_space_name(request->port_space),
		  fabric_other_user_hint());
	return REJECT_NO_LISTENER;
}

static bool is_worth_listing(enum cm_state state)
{
	return state == CM_LISTENING || state == CM_ESTABLISHED || state_is_connecting(state) ||
	       (state_is_past_established(state) && state != CM_CLOSED);
}

/* Linux's enum rdma_cm_state, which is in no header of its ABI. */
static uint8_t linux_state_of(enum cm_state state)
{
	enum {
		IDLE = 0,
		ADDR_RESOLVED = 2,
		ROUTE_RESOLVED = 4,
		CONNECT,
		DISCONNECT,
		ADDR_BOUND,
		LISTEN
	};
	static const uint8_t unconnected[CM_STATES] = { [CM_IDLE] = IDLE,
							[CM_BOUND] = ADDR_BOUND,
							[CM_ADDRESS_RESOLVED] = ADDR_RESOLVED,
							[CM_ROUTE_RESOLVED] = ROUTE_RESOLVED,
							[CM_LISTENING] = LISTEN };

	if (state_is_ended(state))
		return DISCONNECT;
	if (state_is_connecting(state) || state == CM_ESTABLISHED || state == CM_CLOSE_SENT)
		return CONNECT;
	return unconnected[state];
}

static bool summarise(uint32_t index, bool all, struct cm_summary *summary)
{
	struct cm_record record;
	const uint64_t key = record_read(index, &record);

	if (!is_readable(key) || !(all || is_worth_listing(record.state)) ||
	    !port_space_name(record.port_space))
		return false;
	*summary = (struct cm_summary){
		.listener = record.state == CM_LISTENING,
		.state = cm_state_name(record.state),
		.port_space = port_space_name(record.port_space),
		.host = process_slot(key_owner(key))->host,
		.pid = process_slot(key_owner(key))->pid,
		.port = fabric_port(record.port),
		.peer_port = fabric_port(record.peer_port),
		.qpn = record.qpn,
		.peer_qpn = record.peer_qpn,
		.number = index,
		.port_space_number = record.port_space,
		.linux_state = linux_state_of(record.state),
		.qp_type = record.qp_type,
	};
	memcpy(&summary->source, &record.local, endpoint_size(record.local.family));
	memcpy(&summary->destination, &record.peer, endpoint_size(record.peer.family));
	memcpy(summary->local, ENDPOINT_TEXT(&record.local), sizeof(summary->local));
	memcpy(summary->peer, ENDPOINT_TEXT(&record.peer), sizeof(summary->peer));
	return true;
}

static int inspect(bool all, struct cm_summary **summaries)
{
	const int error = shared_map(false);
	uint32_t records = 0;
	int count = 0;

	while (!error && record_key(records))
		records += BLOCK_ENTRIES;
	*summaries = NULL;
	if (!records)
		return error == -ENOENT ? 0 : error;
	*summaries = calloc(records, sizeof(**summaries));
	if (!*summaries)
		return -ENOMEM;
	for (uint32_t i = 0; i < records; i++)
		count += summarise(i, all, *summaries + count);
	return count;
}

int cm_inspect(struct cm_summary **summaries)
{
	return inspect(false, summaries);
}

int cm_inspect_all(struct cm_summary **summaries)
{
	return inspect(true, summaries);
}
