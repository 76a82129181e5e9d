// SPDX-License-Identifier: MIT
/* The records of bound and connected ids: port bindings, listeners, and the listing of both. */
#include "simulator/kernel/cm/registry.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/fabric/process.h"
#include "simulator/kernel/cm/link/tcp_link.h"
#include "simulator/kernel/cm/shared.h"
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

/* The lower half of a record's key. The port spaces differ in their low 6 bits. */
static uint32_t binding(unsigned int host, uint16_t port_space, uint16_t port)
{
	return host << 22 | (port_space & 0x3f) << 16 | port;
}

static uint32_t binding_of(const struct cm_id *id)
{
	return binding(kernel_host()->number, id->port_space, endpoint_port(&id->source));
}

/* The first record from this one on that holds the binding, or -1. */
static int next_holder(uint32_t wanted, uint32_t first)
{
	const uint32_t count = cm_shared->record_pool.count;

	for (uint32_t i = first; i < count; i++) {
		const uint64_t key = cm_shared->record_keys[i];

		if ((uint32_t)key == wanted && key_is_taken(key))
			return i;
	}
	return -1;
}

static pid_t holder_pid(int record)
{
	return process_slot(key_owner(cm_shared->record_keys[record]))->pid;
}

static void fill_record(const struct cm_id *id)
{
	cm_shared->records[id->record] = (struct record){
		.local = id->source,
		.peer = id->destination,
		.name = id->name,
		.request_name = id->active ? 0 : id->peer_name,
		.qpn = id->ours.qpn,
		.peer_qpn = id->theirs.qpn,
		.port = id->port ? port_index(id->port) : 0,
		.peer_port = id->peer_port ? port_index(id->peer_port) : 0,
		.port_space = id->port_space,
		.state = id->state,
		.reusable = id->reusable,
		.one_family = id->one_family,
	};
}

static int add_record(struct cm_id *id, uint32_t held)
{
	const int record = shared_free_record();

	if (record < 0)
		return record;
	id->record = record;
	/* A dead owner's key would lend its name to a half-filled record in the listing. */
	cm_shared->record_keys[record] = 0;
	fill_record(id);
	cm_shared->record_keys[record] = make_key(process_self, held);
	return 0;
}

/* Another thread may be exiting, after which the record is anybody's. */
static bool is_listed(const struct cm_id *id)
{
	return id->record >= 0 && process_self &&
	       key_owner(cm_shared->record_keys[id->record]) == process_self;
}

/* Programs probe for a free port, so a clash is only a warning. */
static int check_clash(const struct cm_id *id, bool reusable)
{
	const uint32_t wanted = binding_of(id);

	for (int i = next_holder(wanted, 0); i >= 0; i = next_holder(wanted, i + 1)) {
		const struct record *other = &cm_shared->records[i];
		const bool any = endpoint_is_any(&id->source) || endpoint_is_any(&other->local);

		if (i == id->record || (reusable && other->reusable) ||
		    (id->one_family && other->one_family &&
		     id->source.family != other->local.family) ||
		    !(any || endpoint_same_address(&id->source, &other->local)))
			continue;
		diag_warn(RULE_CONNECTION,
			  "cannot use %s on host %u, because process %d has bound %s; choose "
			  "another port, --host or --fabric",
			  ENDPOINT_TEXT(&id->source), kernel_host()->number, holder_pid(i),
			  ENDPOINT_TEXT(&other->local));
		return any ? -EADDRNOTAVAIL : -EADDRINUSE;
	}
	return 0;
}

static int choose_port(struct cm_id *id, uint32_t start)
{
	const uint32_t first = binding(kernel_host()->number, id->port_space, FIRST_EPHEMERAL_PORT);
	const uint32_t count = cm_shared->record_pool.count;
	uint8_t taken[EPHEMERAL_PORTS / CHAR_BIT + 1] = { 0 };

	for (uint32_t i = 0; i < count; i++) {
		const uint64_t key = cm_shared->record_keys[i];
		const uint32_t n = (uint32_t)key - first;

		if (n < EPHEMERAL_PORTS && key_is_taken(key))
			taken[n / CHAR_BIT] |= 1 << n % CHAR_BIT;
	}
	for (uint32_t i = 0; i < EPHEMERAL_PORTS; i++) {
		const uint32_t n = (start + i) % EPHEMERAL_PORTS;

		if (!(taken[n / CHAR_BIT] & 1 << n % CHAR_BIT) &&
		    tcp_link_can_use(FIRST_EPHEMERAL_PORT + n)) {
			endpoint_set_port(&id->source, FIRST_EPHEMERAL_PORT + n);
			return 0;
		}
	}
	return diag_refuse(
		EADDRNOTAVAIL, RULE_LIMIT,
		"all %u ephemeral ports of host %u are bound; destroy ids that are done, "
		"or use more hosts",
		EPHEMERAL_PORTS, kernel_host()->number);
}

int registry_bind(struct cm_id *id)
{
	const uint32_t start = cm_random() % EPHEMERAL_PORTS;
	int error;

	fabric_lock(&cm_shared->lock);
	error = endpoint_port(&id->source) ? check_clash(id, id->reusable) : choose_port(id, start);
	if (!error)
		error = add_record(id, binding_of(id));
	fabric_unlock(&cm_shared->lock);
	return error;
}

int registry_add(struct cm_id *id)
{
	int error;

	fabric_lock(&cm_shared->lock);
	error = add_record(id, 0);
	fabric_unlock(&cm_shared->lock);
	return error;
}

int registry_listen(struct cm_id *id)
{
	int error;

	fabric_lock(&cm_shared->lock);
	error = id->reusable ? check_clash(id, false) : 0;
	if (!error && is_listed(id)) {
		id->reusable = false;
		fill_record(id);
	}
	fabric_unlock(&cm_shared->lock);
	return error;
}

void registry_update(const struct cm_id *id)
{
	if (!is_listed(id))
		return;
	fabric_lock(&cm_shared->lock);
	fill_record(id);
	fabric_unlock(&cm_shared->lock);
}

void registry_remove(struct cm_id *id)
{
	if (is_listed(id)) {
		fabric_lock(&cm_shared->lock);
		cm_shared->record_keys[id->record] = 0;
		fabric_unlock(&cm_shared->lock);
	}
	id->record = -1;
}

process_id registry_find_request(const union endpoint *source, uint32_t name)
{
	const uint32_t count = cm_shared->record_pool.count;
	process_id owner = 0;

	fabric_lock(&cm_shared->lock);
	for (uint32_t i = 0; i < count && !owner; i++) {
		const struct record *record = &cm_shared->records[i];
		const uint64_t key = cm_shared->record_keys[i];

		if (record->request_name == name && !record->peer_port && key_is_taken(key) &&
		    record->port / HOST_MAX_PORTS == kernel_host()->number &&
		    endpoint_same_address(&record->peer, source))
			owner = key_owner(key);
	}
	fabric_unlock(&cm_shared->lock);
	return owner;
}

/* Unlike on Linux, a listener on a loopback address is never open to other machines. */
static bool takes(const struct record *listener, const struct cm_request *request)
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
	fabric_lock(&cm_shared->lock);
	for (int i = next_holder(wanted, 0); i >= 0; i = next_holder(wanted, i + 1)) {
		const struct record *record = &cm_shared->records[i];

		if (record->state != CM_LISTENING &&
		    !(record->state == CM_BOUND && grace_period(GRACE_LISTEN)))
			continue;
		if (takes(record, request))
			*listener = (struct listener_address){ key_owner(cm_shared->record_keys[i]),
							       record->name,
							       record->state == CM_BOUND };
		else if (record->state == CM_LISTENING)
			near_miss = record->local;
	}
	fabric_unlock(&cm_shared->lock);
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
		  "see `softhca status`",
		  host, ENDPOINT_TEXT(&request->destination), port_space_name(request->port_space));
	return REJECT_NO_LISTENER;
}

static bool is_worth_listing(enum cm_state state)
{
	return state == CM_LISTENING || state == CM_ESTABLISHED || state_is_connecting(state) ||
	       (state_is_past_established(state) && state != CM_CLOSED);
}

/* The record may change while it is read, so nothing in it is trusted. */
static bool summarise(uint32_t index, struct cm_summary *summary)
{
	const uint64_t key = cm_shared->record_keys[index];
	const struct record record = cm_shared->records[index];

	if (!key_is_taken(key) || !is_worth_listing(record.state) ||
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
	};
	memcpy(summary->local, ENDPOINT_TEXT(&record.local), sizeof(summary->local));
	memcpy(summary->peer, ENDPOINT_TEXT(&record.peer), sizeof(summary->peer));
	return true;
}

int cm_inspect(struct cm_summary **summaries)
{
	const int error = shared_map(false);
	const uint32_t records = error ? 0 : cm_shared->record_pool.count;
	int count = 0;

	*summaries = NULL;
	if (!records)
		return error == -ENOENT ? 0 : error;
	*summaries = calloc(records, sizeof(**summaries));
	if (!*summaries)
		return -ENOMEM;
	for (uint32_t i = 0; i < records; i++)
		count += summarise(i, *summaries + count);
	return count;
}
