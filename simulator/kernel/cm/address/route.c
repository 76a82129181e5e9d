// SPDX-License-Identifier: MIT
/* Binding and resolving: which port has an address, and which of this host's ports reaches it. */
#include "simulator/kernel/cm/address/route.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/kernel/cm/channel.h"
#include "simulator/kernel/cm/link/mad_link.h"
#include "simulator/kernel/cm/link/tcp_link.h"
#include "simulator/kernel/cm/registry/registry.h"
#include "simulator/kernel/kernel.h"
#include "simulator/kernel/netdev/interface.h"
#include "simulator/runtime/system.h"

enum {
	MACHINE_HOST = 1
}; /* which has the machine's real addresses */

static const char *const link_names[] = {
	[LINK_INFINIBAND] = "InfiniBand",
	[LINK_ROCE] = "RoCE",
	[LINK_IWARP] = "iWARP",
};

/* A job apart, since getifaddrs() needs a socket. */
static int search_interfaces(void *endpoint)
{
	const union endpoint *address = endpoint;
	struct ifaddrs *list;
	bool found = false;

	if (getifaddrs(&list))
		return false;
	for (const struct ifaddrs *entry = list; entry && !found; entry = entry->ifa_next) {
		union endpoint own = { 0 };

		if (entry->ifa_addr && entry->ifa_addr->sa_family == address->family) {
			memcpy(&own, entry->ifa_addr, endpoint_size(address->family));
			found = endpoint_same_address(&own, address);
		}
	}
	freeifaddrs(list);
	return found;
}

static bool machine_has(const union endpoint *address)
{
	union endpoint wanted = *address;

	return address->family != AF_IB && !endpoint_is_simulated(address) &&
	       descriptors_run_apart(search_interfaces, &wanted) > 0;
}

static const struct fabric_port *port_with(const union endpoint *address)
{
	const struct in6_addr ip = endpoint_address(address);
	const struct fabric_port *port =
		address->family == AF_IB ? port_by_gid(&address->ib.gid) : port_by_ip(&ip);
	struct fabric_host *machine = fabric_host(MACHINE_HOST);

	/* Where there is a wire, a real address is either that or a peer's. */
	if (!port && machine && !host_wire_port(machine) && !host_wire_port(kernel_host()) &&
	    machine_has(address))
		port = host_port(machine, 0);
	return port;
}

/* The link that leads from the port out of the fabric, or NULL. */
static const struct cm_link *wire_link(const struct fabric_port *port)
{
	if (!port || !port->on_wire)
		return NULL;
	return port->link == LINK_ROCE ? &mad_link : &tcp_link;
}

const struct cm_link *route_outside_link(const struct cm_id *listener)
{
	const union endpoint *address = &listener->source;
	const bool takes_ipv4 = address->family == AF_INET ||
				(address->family == AF_INET6 && !listener->one_family &&
				 endpoint_is_wildcard(address));

	if (!takes_ipv4 || endpoint_is_loopback(address))
		return NULL;
	return wire_link(listener->port ?: host_wire_port(kernel_host()));
}

/* The host's first port that passes the test, and if possible one that is up. */
static const struct fabric_port *first_port(bool (*suits)(const struct fabric_port *port,
							  const struct fabric_port *peer),
					    const struct fabric_port *peer)
{
	const struct fabric_port *port, *down = NULL;

	for (unsigned int k = 0; (port = host_port(kernel_host(), k)); k++) {
		if (!suits(port, peer))
			continue;
		if (port->up)
			return port;
		down = down ?: port;
	}
	return down;
}

static bool loops_back(const struct fabric_port *port, const struct fabric_port *peer)
{
	(void)peer;
	return port_adapter(port)->spec.loopback;
}

static bool has_multicast(const struct fabric_port *port, const struct fabric_port *peer)
{
	(void)peer;
	return port->link != LINK_IWARP;
}

static bool shares_link(const struct fabric_port *port, const struct fabric_port *peer)
{
	return port->link == peer->link;
}

static int warn_of_mapped(const union endpoint *address, int error)
{
	diag_warn(
		RULE_CONNECTION,
		"%s is an IPv4-mapped address, which the RDMA CM does not take as sockets do; use "
		"AF_INET",
		ENDPOINT_TEXT(address));
	return error;
}

/* Programs bind every address they find, to learn which have an adapter, so these are warnings. */
static int port_to_bind(const union endpoint *address, const struct fabric_port **port)
{
	const unsigned int host = kernel_host()->number;

	*port = NULL;
	if (endpoint_is_loopback(address) && !first_port(loops_back, NULL)) {
		diag_warn(RULE_NO_LOOPBACK,
			  "cannot bind %s, because no adapter of host %u can loop back; run each "
			  "end with a --host of its own, and use the hosts' addresses",
			  ENDPOINT_TEXT(address), host);
		return -EADDRNOTAVAIL;
	}
	if (endpoint_is_any(address))
		return 0;
	if (address->family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->ipv6.sin6_addr) &&
	    !address->ipv6.sin6_scope_id)
		return diag_refuse(
			EINVAL, RULE_CONNECTION,
			"cannot bind the link-local %s without a scope; set sin6_scope_id",
			ENDPOINT_TEXT(address));
	if (endpoint_is_mapped(address))
		return warn_of_mapped(address, -EADDRNOTAVAIL);
	*port = port_with(address);
	if (*port && (*port)->host == host)
		return 0;
	if (diag_options.check || !machine_has(address))
		diag_warn(
			RULE_CONNECTION,
			"cannot bind %s, which is no address of host %u; use %s, or another --host",
			ENDPOINT_TEXT(address), host, inet_ntoa(host_port(kernel_host(), 0)->ipv4));
	return -EADDRNOTAVAIL;
}

static int read_bindv6only(void *unused)
{
	const int fd = syscall(SYS_openat, AT_FDCWD, "/proc/sys/net/ipv6/bindv6only",
			       O_RDONLY | O_CLOEXEC);
	char setting = '0';

	(void)unused;
	if (fd >= 0) {
		syscall(SYS_read, fd, &setting, 1);
		sys_close(fd);
	}
	return setting == '1';
}

/* An AF_IB address names its port space in the service id, as far as the mask goes. */
static int choose_port_space(uint16_t *port_space, union endpoint *address)
{
	static const uint16_t spaces[] = { RDMA_PS_IB, RDMA_PS_TCP, RDMA_PS_UDP };
	const uint64_t mask = be64toh(address->ib.service_mask) & ~UINT64_C(0xffff);
	const uint64_t service = be64toh(address->ib.service_id);

	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
		const uint64_t prefix = (uint64_t)spaces[i] << 16;

		if ((*port_space == RDMA_PS_IB || *port_space == spaces[i]) &&
		    !((service ^ prefix) & mask)) {
			*port_space = spaces[i];
			address->ib.service_id = htobe64(prefix | endpoint_port(address));
			address->ib.service_mask = UINT64_MAX;
			return 0;
		}
	}
	return diag_refuse(EPROTONOSUPPORT, RULE_CONNECTION,
			   "service id %#llx is outside the id's port space, %#x; put that in bits "
			   "16 to 31",
			   (unsigned long long)service, *port_space);
}

int route_bind(struct cm_id *id, const union endpoint *address)
{
	const uint16_t number = endpoint_port(address);
	const struct fabric_port *port;
	int error;

	if (id->state != CM_IDLE)
		return id_refuse_state(id, "rdma_bind_addr",
				       "an id is bound once, before all else");
	if (number && number < IPPORT_RESERVED && geteuid())
		return diag_refuse(EACCES, RULE_CONNECTION,
				   "cannot bind %s without privilege; use a port from %u on",
				   ENDPOINT_TEXT(address), IPPORT_RESERVED);
	error = port_to_bind(address, &port);
	if (error)
		return error;
	if (!id->one_family_chosen)
		id->one_family = address->family != AF_INET6 ||
				 descriptors_run_apart(read_bindv6only, NULL) > 0;
	id->source = *address;
	if (address->family == AF_IB)
		error = choose_port_space(&id->port_space, &id->source);
	if (!error)
		error = registry_bind(id);
	if (error) {
		id->source = (union endpoint){ 0 };
		return error;
	}
	id->port = port;
	id_set_state(id, CM_BOUND);
	return 0;
}

/* The ports at both ends. A group has neither a far end nor a link. */
struct route {
	const struct fabric_port *port;
	const struct fabric_port *peer_port;
	const struct cm_link *link;
	bool is_missing; /* from the routing table, which fails the call itself */
};

static int lack_route(struct route *route)
{
	route->is_missing = true;
	return -ENETUNREACH;
}

/* Linux then asks for the address on the link, and hears nothing. */
static bool is_taken_for_neighbour(const union endpoint *destination, const struct route *route)
{
	if (endpoint_is_simulated(destination))
		return true;
	if (destination->family == AF_INET6)
		return IN6_IS_ADDR_LINKLOCAL(&destination->ipv6.sin6_addr);
	return destination->family == AF_INET && route->port;
}

/* Whether anybody has the address shows only when a request goes unanswered. */
static int find_outside_peer(const union endpoint *destination, struct route *route)
{
	const struct fabric_port *wired = host_wire_port(kernel_host());

	if (!wired || endpoint_is_simulated(destination)) {
		diag_warn(RULE_CONNECTION,
			  "no host of this fabric has the address of %s; host N is 127.77.0.N once "
			  "a program has run there, and other machines need --wire%s",
			  ENDPOINT_TEXT(destination), fabric_other_user_hint());
		if (is_taken_for_neighbour(destination, route))
			return -ETIMEDOUT;
		return destination->family == AF_IB ? -ENETUNREACH : lack_route(route);
	}
	route->port = route->port ?: wired;
	route->link = wire_link(route->port);
	if (route->link && destination->family == AF_INET)
		return 0;
	diag_warn(RULE_CONNECTION,
		  "%s is outside the fabric, which only IPv4 from %s can leave; use that address",
		  ENDPOINT_TEXT(destination), inet_ntoa(wired->ipv4));
	return -ENETUNREACH;
}

static int find_peer(const union endpoint *destination, struct route *route)
{
	const struct fabric_port *peer = port_with(destination), *twin;

	if (!peer)
		return find_outside_peer(destination, route);
	route->link = &local_link;
	route->peer_port = peer;
	/* Port k of every host is in one subnet. */
	twin = host_port(kernel_host(), port_index_in_host(peer));
	if (!route->port)
		route->port =
			twin && twin->link == peer->link ? twin : first_port(shares_link, peer);
	if (route->port && route->port->link == peer->link)
		return 0;
	diag_warn(
		RULE_CONNECTION,
		"%s is an address of %s on host %u, but %s no %s; give both ends the same kind of "
		"--hca",
		ENDPOINT_TEXT(destination), port_adapter(peer)->name, peer->host,
		route->port ? "the id is bound to a port that speaks" : "this host has",
		link_names[peer->link]);
	return -ENETUNREACH;
}

static int check_up(const struct fabric_port *port, const union endpoint *destination)
{
	if (!port || port->up)
		return 0;
	diag_warn(RULE_CONNECTION, "cannot reach %s, because port %u of %s on host %u is down",
		  ENDPOINT_TEXT(destination), port->number, port_adapter(port)->name, port->host);
	return port->host == kernel_host()->number ? -ENETUNREACH : -ETIMEDOUT;
}

static int find_route(const union endpoint *destination, struct route *route)
{
	int error = 0;

	if (endpoint_is_any(destination)) {
		/* If no adapter loops back, it is the connect that fails, as on Linux. */
		if (!route->port)
			route->port = first_port(loops_back, NULL) ?: host_port(kernel_host(), 0);
		route->peer_port = route->port;
		route->link = &local_link;
	} else if (endpoint_is_multicast(destination)) {
		if (!route->port)
			route->port =
				first_port(has_multicast, NULL) ?: host_port(kernel_host(), 0);
	} else if (endpoint_is_mapped(destination)) {
		error = warn_of_mapped(destination, lack_route(route));
	} else {
		error = find_peer(destination, route);
	}
	if (!error)
		error = check_up(route->port, destination);
	return error ?: check_up(route->peer_port, destination);
}

static struct in6_addr own_address(const struct cm_id *id)
{
	const union endpoint *destination = &id->destination;
	const union ibv_gid gid = gid_for(id->port, &(union endpoint){ .family = AF_IB });
	/* On RoCE a GID is an IP address, and needs a source of its own kind. */
	const bool is_ip = destination->family != AF_IB || id->port->link == LINK_ROCE;
	struct in6_addr address = endpoint_address(destination);

	if (id->port == id->peer_port)
		return address;
	if (is_ip && IN6_IS_ADDR_V4MAPPED(&address))
		return ipv4_mapped(id->port->ipv4);
	if (is_ip && !IN6_IS_ADDR_LINKLOCAL(&address))
		return id->port->ipv6;
	memcpy(&address, &gid, sizeof(address));
	return address;
}

/* Replaces wildcards, and a loopback source that the peer could not answer. */
static void complete_addresses(struct cm_id *id)
{
	const struct in6_addr loopback =
		id->destination.family == AF_INET
			? ipv4_mapped((struct in_addr){ htonl(INADDR_LOOPBACK) })
			: in6addr_loopback;
	struct in6_addr address = endpoint_address(&id->source);

	if (id->destination.family == AF_IB && endpoint_is_any(&id->destination))
		id->destination.ib.gid = gid_for(id->port, &id->source);
	else if (endpoint_is_wildcard(&id->destination))
		endpoint_set_address(&id->destination,
				     endpoint_is_wildcard(&id->source) ? &loopback : &address);
	if (endpoint_is_any(&id->source)) {
		address = own_address(id);
		endpoint_set_address(&id->source, &address);
	}
}

static int bind_for(struct cm_id *id, const union endpoint *source,
		    const union endpoint *destination)
{
	union endpoint wildcard = { 0 };

	if (source->family)
		return route_bind(id, source);
	wildcard.family = destination->family;
	if (destination->family == AF_IB) {
		wildcard.ib.pkey = destination->ib.pkey;
		wildcard.ib.service_id = destination->ib.service_id;
		wildcard.ib.service_mask = destination->ib.service_mask & ~htobe64(0xffff);
	}
	return route_bind(id, &wildcard);
}

int route_resolve_address(struct cm_id *id, const union endpoint *source,
			  const union endpoint *destination)
{
	struct route route;
	int error = id->state == CM_IDLE ? bind_for(id, source, destination) : 0;

	if (error)
		return error;
	if (id->state != CM_BOUND)
		return id_refuse_state(id, "rdma_resolve_addr", "it needs a new or bound id");
	if (id->source.family != destination->family)
		return diag_refuse(EINVAL, RULE_CONNECTION,
				   "cannot reach %s from %s; use addresses of one family",
				   ENDPOINT_TEXT(destination), ENDPOINT_TEXT(&id->source));
	route = (struct route){ .port = id->port };
	error = find_route(destination, &route);
	if (error)
		return route.is_missing ? error : event_raise(id, EVENT_ADDR_ERROR, error);
	id->port = route.port;
	id->peer_port = route.peer_port;
	id->peer.link = route.link;
	id->destination = *destination;
	complete_addresses(id);
	id_set_state(id, CM_ADDRESS_RESOLVED);
	return event_raise(id, EVENT_ADDR_RESOLVED, 0);
}

static int take_path(struct cm_id *id, const struct ib_user_path_rec *path)
{
	id->path = *path;
	id->has_path = !id_is_iwarp(id);
	id_set_state(id, CM_ROUTE_RESOLVED);
	return event_raise(id, EVENT_ROUTE_RESOLVED, 0);
}

int route_resolve_path(struct cm_id *id)
{
	struct ib_user_path_rec path;
	union ibv_gid gid;

	if (id->state != CM_ADDRESS_RESOLVED)
		return id_refuse_state(id, "rdma_resolve_route",
				       "it follows the ADDR_RESOLVED event, once");
	if (!id->peer.link) {
		diag_report(RULE_CONNECTION,
			    "%s is a multicast address, to which there is no route; use "
			    "rdma_join_multicast",
			    ENDPOINT_TEXT(&id->destination));
		return event_raise(id, EVENT_ROUTE_ERROR, -EINVAL);
	}
	gid = peer_gid(id);
	path = path_to(id, &gid, id->peer_port ? id->peer_port->lid : 0);
	return take_path(id, &path);
}

int route_set_path(struct cm_id *id, const struct ib_path_rec_data *record)
{
	const struct ib_user_path_rec path = path_unpack(record);

	if (id->state != CM_ADDRESS_RESOLVED || !id->peer.link)
		return id_refuse_state(id, "RDMA_OPTION_IB_PATH",
				       "it takes the place of rdma_resolve_route");
	return take_path(id, &path);
}

int route_check_loopback(const struct cm_id *id)
{
	if (!id->peer_port || id->peer_port->host != id->port->host || loops_back(id->port, NULL))
		return 0;
	return diag_refuse(
		ENOSYS, RULE_NO_LOOPBACK,
		"rdma_connect to %s, which is this host, but %s cannot loop back; run each "
		"end with a --host of its own, and connect to 127.77.0.N for host N",
		ENDPOINT_TEXT(&id->destination), port_adapter(id->port)->name);
}
