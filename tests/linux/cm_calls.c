// SPDX-License-Identifier: MIT
/* Each call of the CM on an id in each state, and each form of address. */
#include "tests/linux/probe.h"

#include <arpa/inet.h>

enum id_state {
	IDLE,
	BOUND_TO_ANY,
	BOUND,
	LISTENING,
	ADDRESS_RESOLVED,
	ROUTE_RESOLVED,
	CONNECTING,
	REQUESTED,
	REJECTED,
	CONNECTED,
	ACCEPTED,
	DISCONNECTED,
	ID_STATES
};

static const char *const id_state_names[] = { "idle",	    "bound-to-any",	"bound",
					      "listening",  "address-resolved", "route-resolved",
					      "connecting", "requested",	"rejected",
					      "connected",  "accepted",		"disconnected" };

/* The subject's id, or the peer's end of its connection, and any listener. */
struct ids {
	struct rdma_cm_id *id, *listener;
};

static struct sockaddr_in ipv4(const char *text)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	NEED(inet_pton(AF_INET, text, &address.sin_addr) == 1);
	return address;
}

static struct rdma_cm_id *unconnected_id(enum rdma_port_space space, enum id_state state)
{
	struct sockaddr_in address = state == BOUND_TO_ANY ? ipv4("0.0.0.0") : probe.address;
	struct rdma_cm_id *id = create_id(space);

	if (state == BOUND_TO_ANY || state == BOUND || state == LISTENING)
		NEED(!rdma_bind_addr(id, (struct sockaddr *)&address));
	if (state == LISTENING)
		NEED(!rdma_listen(id, 1));
	if (state == ADDRESS_RESOLVED)
		resolve_address(id, probe.peer_address);
	return id;
}

static struct ids reach(enum rdma_port_space space, enum id_state state)
{
	const bool active = probe.is_subject != (state == REQUESTED || state == ACCEPTED);
	struct rdma_conn_param parameters = connection_parameters();
	struct ids ids = { 0 };

	switch (state) {
	case ROUTE_RESOLVED:
		ids.id = prepare_ids(space, active);
		break;
	case CONNECTING:
	case REQUESTED:
	case REJECTED:
		ids.id = prepare_ids(space, active);
		if (active) {
			NEED(!rdma_connect(ids.id, &parameters));
		} else {
			ids.listener = ids.id;
			ids.id = pass_cm_event(RDMA_CM_EVENT_CONNECT_REQUEST);
			give_qp(ids.id);
		}
		if (state == REJECTED && active)
			pass_cm_event(space == RDMA_PS_TCP ? RDMA_CM_EVENT_REJECTED
							   : RDMA_CM_EVENT_UNREACHABLE);
		else if (state == REJECTED)
			NEED(!rdma_reject(ids.id, NULL, 0));
		break;
	case CONNECTED:
	case ACCEPTED:
	case DISCONNECTED:
		ids.id = connect_ids(prepare_ids(space, active), active);
		if (state != DISCONNECTED)
			break;
		NEED(!active || !rdma_disconnect(ids.id));
		pass_cm_event(RDMA_CM_EVENT_DISCONNECTED);
		NEED(active || probe.is_iwarp || !rdma_disconnect(ids.id));
		break;
	default:
		ids.id = unconnected_id(space, state);
	}
	meet_peer();
	return ids;
}

static void call_bind(struct rdma_cm_id *id)
{
	note_status("result", rdma_bind_addr(id, (struct sockaddr *)&probe.address));
}

static void call_listen(struct rdma_cm_id *id)
{
	note_status("result", rdma_listen(id, 1));
}

static void call_resolve_addr(struct rdma_cm_id *id)
{
	if (note_status("result",
			rdma_resolve_addr(id, NULL, (struct sockaddr *)&probe.peer_address, 5000)))
		note_cm_event(CERTAIN);
}

static void call_resolve_route(struct rdma_cm_id *id)
{
	if (note_status("result", rdma_resolve_route(id, 5000)))
		note_cm_event(CERTAIN);
}

static void call_connect(struct rdma_cm_id *id)
{
	struct rdma_conn_param parameters = connection_parameters();

	note_status("result", rdma_connect(id, &parameters));
}

static void call_accept(struct rdma_cm_id *id)
{
	struct rdma_conn_param parameters = connection_parameters();

	note_status("result", rdma_accept(id, &parameters));
}

static void call_reject(struct rdma_cm_id *id)
{
	note_status("result", rdma_reject(id, NULL, 0));
}

static void call_disconnect(struct rdma_cm_id *id)
{
	note_status("result", rdma_disconnect(id));
}

static void call_notify(struct rdma_cm_id *id)
{
	note_status("result", rdma_notify(id, IBV_EVENT_COMM_EST));
}

static void call_set_option(struct rdma_cm_id *id)
{
	uint8_t byte = 14;
	int on = 1, off = 0;

	note_status("tos", rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &byte, 1));
	note_status("ack_timeout",
		    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &byte, 1));
	note_status("afonly",
		    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &on, sizeof(on)));
	note_status("reuse",
		    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof(on)));
	note_status("no_reuse", rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &off,
						sizeof(off)));
}

static void call_init_qp_attr(struct rdma_cm_id *id)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS,
						    IBV_QPS_ERR };

	FOR_EACH(state, states) {
		struct ibv_qp_attr attr = { .qp_state = *state };
		int mask;

		if (rdma_init_qp_attr(id, &attr, &mask))
			note_status(state_name(*state), -1);
		else
			note_number(state_name(*state), mask);
	}
}

static void call_join(struct rdma_cm_id *id)
{
	struct sockaddr_in group = ipv4("239.1.2.3");

	if (note_status("result", rdma_join_multicast(id, (struct sockaddr *)&group, NULL)))
		note_cm_event(CERTAIN);
	note_status("leave", rdma_leave_multicast(id, (struct sockaddr *)&group));
}

static const struct call {
	const char *name;
	void (*make)(struct rdma_cm_id *id);
	/* librdmacm follows a null pointer if the id has none. */
	bool needs_device;
} calls[] = {
	{ "bind_addr", call_bind, false },
	{ "listen", call_listen, false },
	{ "resolve_addr", call_resolve_addr, false },
	{ "resolve_route", call_resolve_route, true },
	{ "connect", call_connect, true },
	{ "accept", call_accept, true },
	{ "reject", call_reject, false },
	{ "disconnect", call_disconnect, true },
	{ "notify", call_notify, false },
	{ "set_option", call_set_option, false },
	{ "init_qp_attr", call_init_qp_attr, false },
	{ "join_multicast", call_join, false },
};

static void try_calls(enum rdma_port_space space, enum id_state state)
{
	FOR_EACH(call, calls) {
		struct ids ids;

		if (call->needs_device && (state == IDLE || state == BOUND_TO_ANY))
			continue;
		/* Linux takes that, and the id's destruction then waits a minute for its request.
		 */
		if (state == CONNECTING && call->make == call_reject)
			continue;
		ids = reach(space, state);
		if (probe.is_subject)
			call->make(ids.id);
		report_both("%s %s %s", space == RDMA_PS_TCP ? "TCP" : "UDP", id_state_names[state],
			    call->name);
		destroy_id(ids.id);
		if (ids.listener)
			destroy_id(ids.listener);
		meet_peer();
	}
}

void try_cm_states(void)
{
	for (enum id_state state = 0; state < ID_STATES; state++) {
		try_calls(RDMA_PS_TCP, state);
		if (!probe.is_iwarp && state != DISCONNECTED)
			try_calls(RDMA_PS_UDP, state);
	}
}

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_storage storage;
};

struct named_address {
	const char *name;
	union address address;
};

static union address ipv6(const char *text)
{
	union address address = { .v6.sin6_family = AF_INET6 };

	NEED(inet_pton(AF_INET6, text, &address.v6.sin6_addr) == 1);
	return address;
}

static union address mapped(struct sockaddr_in inner)
{
	union address address = ipv6("::ffff:0.0.0.0");

	address.v6.sin6_addr.s6_addr32[3] = inner.sin_addr.s_addr;
	return address;
}

static void try_address(struct named_address named, bool as_destination)
{
	struct rdma_cm_id *id = create_id(RDMA_PS_TCP);

	if (note_status("result", rdma_bind_addr(id, &named.address.any))) {
		note_flag("device", id->verbs);
		note_flag("port", rdma_get_src_port(id));
		note_status("listen", rdma_listen(id, 1));
	}
	destroy_id(id);
	report("bind %s", named.name);
	for (int from_own = 0; as_destination && from_own < 2; from_own++) {
		id = create_id(RDMA_PS_TCP);
		if (note_status("result",
				rdma_resolve_addr(
					id, from_own ? (struct sockaddr *)&probe.address : NULL,
					&named.address.any, 500)))
			note_cm_event(CERTAIN);
		destroy_id(id);
		report("resolve %s%s", named.name, from_own ? " from its own" : "");
	}
}

enum {
	REUSES = 1,
	LISTENS = 2,
	V6_ONLY = 4
};

static struct rdma_cm_id *id_with_options(enum rdma_port_space space, unsigned int flags)
{
	struct rdma_cm_id *id = create_id(space);
	int reuse = !!(flags & REUSES), only = !!(flags & V6_ONLY);

	NEED(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reuse, sizeof(reuse)));
	NEED(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof(only)));
	return id;
}

static void try_sharing(struct named_address first, struct named_address second, unsigned int flags)
{
	struct rdma_cm_id *holder = id_with_options(RDMA_PS_TCP, flags);
	struct rdma_cm_id *id = id_with_options(RDMA_PS_TCP, flags);

	NEED(!rdma_bind_addr(holder, &first.address.any) &&
	     (!(flags & LISTENS) || !rdma_listen(holder, 1)));
	/* The port lies at the same place in both families. */
	second.address.v4.sin_port = rdma_get_src_port(holder);
	if (note_status("result", rdma_bind_addr(id, &second.address.any)))
		note_status("listen", rdma_listen(id, 1));
	destroy_id(id);
	destroy_id(holder);
	report("share a port of %s with %s%s%s%s", first.name, second.name,
	       flags & REUSES ? ", reusing" : "", flags & LISTENS ? ", listening" : "",
	       flags & V6_ONLY ? ", one family" : "");
}

static void try_option(const char *name, int level, int option, size_t size, uint8_t value)
{
	struct rdma_cm_id *id = create_id(RDMA_PS_TCP);
	uint8_t bytes[8] = { value };

	note_status("result", rdma_set_option(id, level, option, bytes, size));
	destroy_id(id);
	report("option %s", name);
}

void try_cm_addresses(void)
{
	static const unsigned int sharings[] = { 0, REUSES, REUSES | LISTENS, V6_ONLY };
	struct sockaddr_in nobody = probe.address;
	const struct named_address bindable[] = {
		{ "its own", { .v4 = probe.address } },
		{ "0.0.0.0", { .v4 = ipv4("0.0.0.0") } },
		{ "::", ipv6("::") },
	};

	nobody.sin_addr.s_addr ^= htonl(random_between(100, 250));
	FOR_EACH(first, bindable) {
		try_address(*first, first == bindable);
		FOR_EACH(second, bindable) {
			FOR_EACH(flags, sharings)
				try_sharing(*first, *second, *flags);
		}
	}
	try_address((struct named_address){ "nobody's", { .v4 = nobody } }, true);
	try_address((struct named_address){ "another network's", { .v4 = ipv4("198.51.100.1") } },
		    true);
	try_address((struct named_address){ "another network's IPv6", ipv6("2001:db8::1") }, true);
	try_address((struct named_address){ "its own, mapped", mapped(probe.address) }, true);
	try_address((struct named_address){ "link-local with no scope", ipv6("fe80::1") }, true);
	try_address((struct named_address){ "AF_UNIX", { .any.sa_family = AF_UNIX } }, true);

	try_option("TOS of 4 bytes", RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, 4, 0);
	try_option("REUSEADDR of 1 byte", RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, 1, 1);
	try_option("AFONLY of 1 byte", RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, 1, 1);
	try_option("ACK_TIMEOUT of 4 bytes", RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, 4, 1);
	try_option("ACK_TIMEOUT 32", RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, 1, 32);
	try_option("IB_PATH of 8 bytes", RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, 8, 0);
	try_option("unknown", RDMA_OPTION_ID, 77, 4, 0);
	try_option("of an unknown level", 77, 0, 4, 0);
}
