// SPDX-License-Identifier: MIT
/*
 * Parses route netlink's requests and composes answers. Each interface has a route to each of its
 * subnets, and every other port of the fabric with the same kind of link is its neighbour.
 */
#include "simulator/kernel/netlink/rtnetlink.h"

#include <string.h>

#include "simulator/fabric/address.h"

enum {
	/* From <linux/if.h>, which clashes with <net/if.h> */
	LINK_FLAG_LOWER_UP = 0x10000,
	OPERATIONAL_DOWN = 2,
	OPERATIONAL_UP = 6,
	MOST_ADDRESSES = 3, /* of an interface: IPv4, IPv6 and link-local */
	/* What one position of an answer can take, with the message that ends the answer */
	POSITION_BYTES = 512,
	IPV4_IN_MAPPED = 12,
};

/* IPv4 is in its mapped form. */
struct ip_address {
	uint8_t family;
	uint8_t prefix;
	struct in6_addr value;
};

static bool is_dump(const struct nlmsghdr *header)
{
	return header->nlmsg_flags & NLM_F_DUMP;
}

static void append(struct rtnl_datagram *datagram, const void *data, size_t length)
{
	uint32_t message_length;

	memcpy(datagram->bytes + datagram->length, data, length);
	datagram->length += NLMSG_ALIGN(length);
	message_length = datagram->length - datagram->message;
	memcpy(datagram->bytes + datagram->message, &message_length, sizeof(message_length));
}

static void begin_message(struct rtnl_datagram *datagram, uint16_t type, const void *body,
			  size_t length)
{
	datagram->header.nlmsg_type = type;
	datagram->message = datagram->length;
	append(datagram, &datagram->header, sizeof(datagram->header));
	append(datagram, body, length);
}

static void add_attribute(struct rtnl_datagram *datagram, uint16_t type, const void *value,
			  size_t length)
{
	append(datagram, &(struct rtattr){ RTA_LENGTH(length), type }, sizeof(struct rtattr));
	append(datagram, value, length);
}

static void add_ip_attribute(struct rtnl_datagram *datagram, uint16_t type,
			     const struct ip_address *address)
{
	const size_t offset = address->family == AF_INET ? IPV4_IN_MAPPED : 0;

	add_attribute(datagram, type, address->value.s6_addr + offset,
		      sizeof(address->value) - offset);
}

/* Those of one family, or with AF_UNSPEC of both. Returns the count. */
static unsigned int addresses_of(const struct interface *interface, uint8_t family,
				 struct ip_address addresses[MOST_ADDRESSES])
{
	const struct fabric_port *port = interface->port;
	unsigned int count = 0;

	if (family != AF_INET6)
		addresses[count++] = (struct ip_address){ AF_INET, INTERFACE_IPV4_PREFIX,
							  ipv4_mapped(port->ipv4) };
	if (family != AF_INET)
		addresses[count++] =
			(struct ip_address){ AF_INET6, INTERFACE_IPV6_PREFIX, port->ipv6 };
	if (family != AF_INET && interface->has_link_local)
		addresses[count++] = (struct ip_address){ AF_INET6, INTERFACE_IPV6_PREFIX,
							  interface->link_local };
	return count;
}

static void add_link(struct rtnl_datagram *datagram, const struct interface *interface)
{
	const bool up = interface->flags & IFF_RUNNING;
	const struct ifinfomsg body = { .ifi_type = interface->type,
					.ifi_index = interface->index,
					.ifi_flags =
						interface->flags | (up ? LINK_FLAG_LOWER_UP : 0) };
	const uint8_t state = up ? OPERATIONAL_UP : OPERATIONAL_DOWN;
	const uint32_t queue_length = INTERFACE_QUEUE_LENGTH;

	begin_message(datagram, RTM_NEWLINK, &body, sizeof(body));
	add_attribute(datagram, IFLA_IFNAME, interface->name, strlen(interface->name) + 1);
	add_attribute(datagram, IFLA_MTU, &interface->mtu, sizeof(interface->mtu));
	add_attribute(datagram, IFLA_TXQLEN, &queue_length, sizeof(queue_length));
	add_attribute(datagram, IFLA_OPERSTATE, &state, sizeof(state));
	add_attribute(datagram, IFLA_ADDRESS, interface->address, interface->address_length);
	add_attribute(datagram, IFLA_BROADCAST, interface->broadcast, interface->address_length);
}

static void add_address(struct rtnl_datagram *datagram, const struct interface *interface,
			const struct ip_address *address)
{
	const struct ifaddrmsg body = {
		.ifa_family = address->family,
		.ifa_prefixlen = address->prefix,
		.ifa_flags = IFA_F_PERMANENT,
		.ifa_scope =
			IN6_IS_ADDR_LINKLOCAL(&address->value) ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
		.ifa_index = interface->index,
	};

	begin_message(datagram, RTM_NEWADDR, &body, sizeof(body));
	add_ip_attribute(datagram, IFA_ADDRESS, address);
	if (address->family == AF_INET6)
		return;
	add_ip_attribute(datagram, IFA_LOCAL, address);
	add_attribute(datagram, IFA_LABEL, interface->name, strlen(interface->name) + 1);
}

static void add_route(struct rtnl_datagram *datagram, const struct interface *interface,
		      struct rtmsg body, const struct ip_address *destination,
		      const struct ip_address *source)
{
	const uint32_t table = body.rtm_table =
		body.rtm_type == RTN_LOCAL ? RT_TABLE_LOCAL : RT_TABLE_MAIN;

	body.rtm_family = destination->family;
	body.rtm_dst_len = destination->prefix;
	begin_message(datagram, RTM_NEWROUTE, &body, sizeof(body));
	add_attribute(datagram, RTA_TABLE, &table, sizeof(table));
	add_ip_attribute(datagram, RTA_DST, destination);
	add_ip_attribute(datagram, RTA_PREFSRC, source);
	add_attribute(datagram, RTA_OIF, &interface->index, sizeof(interface->index));
}

static void add_subnet_route(struct rtnl_datagram *datagram, const struct interface *interface,
			     const struct ip_address *own)
{
	const bool ipv4 = own->family == AF_INET;
	const size_t kept = (ipv4 ? IPV4_IN_MAPPED : 0) + own->prefix / 8;
	struct ip_address subnet = *own;

	memset(subnet.value.s6_addr + kept, 0, sizeof(subnet.value) - kept);
	add_route(datagram, interface,
		  (struct rtmsg){ .rtm_protocol = RTPROT_KERNEL,
				  .rtm_scope = ipv4 ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE,
				  .rtm_type = RTN_UNICAST },
		  &subnet, own);
}

static void add_route_to(struct rtnl_datagram *datagram, const struct interface *interface,
			 const struct rtnl_request *request)
{
	const bool ipv4 = request->family == AF_INET;
	const struct ip_address destination = { request->family, ipv4 ? 32 : 128,
						request->destination };
	const bool multicast = ipv4 ? IN_MULTICAST(ntohl(destination.value.s6_addr32[3]))
				    : IN6_IS_ADDR_MULTICAST(&destination.value);
	struct ip_address own[MOST_ADDRESSES];
	const unsigned int count = addresses_of(interface, request->family, own);
	const struct ip_address *source =
		&own[IN6_IS_ADDR_LINKLOCAL(&destination.value) ? count - 1 : 0];
	struct rtmsg body = { .rtm_type = multicast ? RTN_MULTICAST : RTN_UNICAST,
			      .rtm_flags = RTM_F_CLONED };

	if (IN6_ARE_ADDR_EQUAL(&source->value, &destination.value))
		body.rtm_type = RTN_LOCAL;
	add_route(datagram, interface, body, &destination, source);
}

static void add_neighbour(struct rtnl_datagram *datagram, const struct interface *interface,
			  const struct interface *neighbour, const struct ip_address *address)
{
	const struct ndmsg body = { .ndm_family = address->family,
				    .ndm_ifindex = interface->index,
				    .ndm_state = NUD_REACHABLE,
				    .ndm_type = RTN_UNICAST };

	begin_message(datagram, RTM_NEWNEIGH, &body, sizeof(body));
	add_ip_attribute(datagram, NDA_DST, address);
	add_attribute(datagram, NDA_LLADDR, neighbour->address, neighbour->address_length);
}

static void add_neighbours(struct rtnl_datagram *datagram, const struct interface *interface,
			   uint8_t family, const struct fabric_port *other)
{
	struct ip_address addresses[MOST_ADDRESSES];
	struct interface neighbour;

	if (other == interface->port || other->link != interface->port->link)
		return;
	neighbour = interface_of(other);
	for (unsigned int i = 0, count = addresses_of(&neighbour, family, addresses); i < count;
	     i++)
		add_neighbour(datagram, interface, &neighbour, &addresses[i]);
}

static void add_own(struct rtnl_datagram *datagram, const struct interface *interface,
		    const struct rtnl_request *request)
{
	const uint16_t type = request->header.nlmsg_type;
	struct ip_address addresses[MOST_ADDRESSES];
	const unsigned int count = addresses_of(interface, request->family, addresses);

	if (type == RTM_GETLINK) {
		add_link(datagram, interface);
	} else if (type == RTM_GETADDR) {
		for (unsigned int i = 0; i < count; i++)
			add_address(datagram, interface, &addresses[i]);
	} else if (!is_dump(&request->header)) {
		add_route_to(datagram, interface, request);
	} else {
		/* The route of a wire's address is the real interface's. */
		for (unsigned int i = 0; i < count; i++) {
			if (addresses[i].family != AF_INET || !interface->port->on_wire)
				add_subnet_route(datagram, interface, &addresses[i]);
		}
	}
}

/* Linux refuses a request about an interface that it lacks, so the ending is ours too. */
static void add_ending(struct rtnl_datagram *datagram, const struct rtnl_request *request)
{
	const int no_error = 0;

	if (is_dump(&request->header))
		begin_message(datagram, NLMSG_DONE, &no_error, sizeof(no_error));
	else if (request->header.nlmsg_flags & NLM_F_ACK)
		begin_message(datagram, NLMSG_ERROR, &(struct nlmsgerr){ .msg = request->header },
			      sizeof(struct nlmsgerr));
}

/* A position is one of the host's ports, and for neighbours one of the fabric's above that. */
bool rtnl_answer(const struct rtnl_request *request, unsigned int *position,
		 struct rtnl_datagram *datagram)
{
	const bool neighbours = request->header.nlmsg_type == RTM_GETNEIGH;
	const unsigned int end =
		HOST_MAX_PORTS * (neighbours ? (FABRIC_MAX_HOSTS + 1) * HOST_MAX_PORTS : 1);

	datagram->header.nlmsg_flags = is_dump(&request->header) ? NLM_F_MULTI : 0;
	for (; *position < end; ++*position) {
		const struct fabric_port *port =
			host_port(request->host, *position % HOST_MAX_PORTS);
		const struct fabric_port *other =
			neighbours ? fabric_port(*position / HOST_MAX_PORTS) : port;
		struct interface interface;

		if (!port || !other || (request->port && request->port != port))
			continue;
		if (datagram->length + POSITION_BYTES > sizeof(datagram->bytes))
			return true;
		interface = interface_of(port);
		if (neighbours)
			add_neighbours(datagram, &interface, request->family, other);
		else
			add_own(datagram, &interface, request);
	}
	if (request->port)
		add_ending(datagram, request);
	return false;
}

bool rtnl_knows_type(uint16_t type)
{
	return type == RTM_GETLINK || type == RTM_GETADDR || type == RTM_GETROUTE ||
	       type == RTM_GETNEIGH;
}

/* What follows a message's header */
struct body {
	const uint8_t *bytes;
	size_t length;
};

/* Copies the attribute, which follows a fixed part of that size. Returns its length, or 0. */
static size_t find_attribute(struct body body, size_t fixed, uint16_t type, void *value,
			     size_t room)
{
	struct rtattr attribute;

	for (size_t at = fixed; at + sizeof(attribute) <= body.length;
	     at += RTA_ALIGN(attribute.rta_len)) {
		memcpy(&attribute, body.bytes + at, sizeof(attribute));
		if (attribute.rta_len < sizeof(attribute) || attribute.rta_len > body.length - at)
			break;
		if (attribute.rta_type == type && RTA_PAYLOAD(&attribute) <= room) {
			memcpy(value, body.bytes + at + sizeof(attribute), RTA_PAYLOAD(&attribute));
			return RTA_PAYLOAD(&attribute);
		}
	}
	return 0;
}

/* The interface that the request names, or 0. */
static unsigned int index_in(uint16_t type, struct body body)
{
	/* A link's request has the index at the same place. */
	struct ifaddrmsg start = { 0 };
	uint32_t index = 0;

	if (type == RTM_GETROUTE) {
		find_attribute(body, sizeof(struct rtmsg), RTA_OIF, &index, sizeof(index));
	} else if (type == RTM_GETNEIGH) {
		find_attribute(body, sizeof(struct ndmsg), NDA_IFINDEX, &index, sizeof(index));
	} else {
		memcpy(&start, body.bytes,
		       body.length < sizeof(start) ? body.length : sizeof(start));
		index = start.ifa_index;
	}
	return index;
}

static const struct fabric_port *link_named(const struct fabric_host *host, struct body body)
{
	char name[IFNAMSIZ + 1] = "";

	if (find_attribute(body, sizeof(struct ifinfomsg), IFLA_IFNAME, name, IFNAMSIZ))
		return interface_by_name(host, name);
	return interface_by_index(host, index_in(RTM_GETLINK, body));
}

/* The port by which the route leaves, if it is ours. Port k of every host is in one subnet. */
static const struct fabric_port *route_named(struct rtnl_request *request, struct body body)
{
	const unsigned int index = index_in(RTM_GETROUTE, body);
	const size_t offset = request->family == AF_INET ? IPV4_IN_MAPPED : 0;
	const size_t size = sizeof(request->destination) - offset;
	const struct fabric_port *peer;

	request->destination = ipv4_mapped((struct in_addr){ INADDR_ANY });
	if (request->family == AF_UNSPEC ||
	    find_attribute(body, sizeof(struct rtmsg), RTA_DST,
			   request->destination.s6_addr + offset, size) != size)
		return NULL;
	if (index)
		return interface_by_index(request->host, index);
	peer = port_by_ip(&request->destination);
	return peer && !peer->on_wire ? host_port(request->host, port_index_in_host(peer)) : NULL;
}

bool rtnl_parse(struct rtnl_request *request, const struct fabric_host *host, const uint8_t *bytes,
		bool strict)
{
	struct body body = { .bytes = bytes + sizeof(request->header) };
	uint16_t type;

	*request = (struct rtnl_request){ .host = host, .family = body.bytes[0] };
	memcpy(&request->header, bytes, sizeof(request->header));
	body.length = request->header.nlmsg_len - sizeof(request->header);
	type = request->header.nlmsg_type;
	if (type == RTM_GETLINK) {
		if (is_dump(&request->header))
			return request->family != AF_BRIDGE;
		request->port = link_named(host, body);
	} else if (request->family != AF_UNSPEC && request->family != AF_INET &&
		   request->family != AF_INET6) {
		return false;
	} else if (!is_dump(&request->header)) {
		request->port = type == RTM_GETROUTE ? route_named(request, body) : NULL;
	} else if (strict && index_in(type, body)) {
		request->port = interface_by_index(host, index_in(type, body));
	} else {
		return true;
	}
	return request->port;
}
