// SPDX-License-Identifier: MIT
/* Resolves RoCE paths, and explains a wrong choice of GID. */
#include "simulator/transport/objects/path.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/link/link.h"
#include "simulator/transport/link/roce/roce.h"
#include "simulator/transport/objects/private.h"
#include "simulator/wire/neighbour.h"

enum {
	LINK_LOCAL_V2 = 1,
	ENTRY_TEXT_MAX = INET6_ADDRSTRLEN + 40
};

static struct in6_addr gid_address(const union ibv_gid *gid)
{
	struct in6_addr address;

	memcpy(&address, gid, sizeof(address));
	return address;
}

static bool is_version_2(const struct fabric_port *port, unsigned int index)
{
	return port_gid_type(port, index) == IBV_GID_TYPE_ROCE_V2;
}

static const char *describe_entry(const struct fabric_port *port, unsigned int index,
				  char text[ENTRY_TEXT_MAX])
{
	char address[INET6_ADDRSTRLEN];
	union ibv_gid gid;

	if (port_gid(port, index, &gid))
		snprintf(text, ENTRY_TEXT_MAX, "GID index %u (%s, RoCE v%d)", index,
			 inet_ntop(AF_INET6, &gid, address, sizeof(address)),
			 is_version_2(port, index) ? 2 : 1);
	else
		snprintf(text, ENTRY_TEXT_MAX, "GID index %u (empty)", index);
	return text;
}

/* The RoCE v2 entry that suits the address. Every port has it at the same index. */
static unsigned int index_for(const struct in6_addr *address)
{
	if (IN6_IS_ADDR_V4MAPPED(address))
		return ROCE_GID_IPV4_V2;
	return IN6_IS_ADDR_LINKLOCAL(address) ? LINK_LOCAL_V2 : ROCE_GID_IPV6_V2;
}

static const struct fabric_port *roce_port_with(const struct in6_addr *address)
{
	const struct fabric_port *port = port_by_ip(address);

	return port && port->link == LINK_ROCE ? port : NULL;
}

static int refuse(const struct fabric_port *port, const struct ibv_ah_attr *path,
		  const char *subject, int error, const char *cause)
{
	const struct in6_addr address = gid_address(&path->grh.dgid);
	const struct fabric_port *peer = roce_port_with(&address);
	const unsigned int index = peer ? index_for(&address) : ROCE_GID_IPV4_V2;
	char source[ENTRY_TEXT_MAX], better[ENTRY_TEXT_MAX], destination[INET6_ADDRSTRLEN];
	char owner[60] = "", advice[ENTRY_TEXT_MAX + 20] = "use";

	if (peer)
		snprintf(owner, sizeof(owner), " (index %u as RoCE v1 and %u as v2 on host %u)",
			 index - 1, index, peer->host);
	if (index != path->grh.sgid_index)
		snprintf(advice, sizeof(advice), "use %s here, and",
			 describe_entry(port, index, better));
	else if (error == ETIMEDOUT)
		snprintf(advice, sizeof(advice), "see that the peer is up, and use");
	return diag_refuse(
		error, path->grh.sgid_index < ROCE_GIDS ? RULE_UNREACHABLE_PEER : RULE_BAD_QP_ATTR,
		"%s: no path leads from %s to GID %s%s, as %s; %s as dgid "
		"what ibv_query_gid() gives the peer for index %u",
		subject, describe_entry(port, path->grh.sgid_index, source),
		inet_ntop(AF_INET6, &address, destination, sizeof(destination)), owner, cause,
		advice, index);
}

static bool is_group(const struct in6_addr *address)
{
	return IN6_IS_ADDR_MULTICAST(address) ||
	       (IN6_IS_ADDR_V4MAPPED(address) && IN_MULTICAST(ntohl(address->s6_addr32[3])));
}

bool path_is_routed(const struct fabric_port *port, const struct ibv_ah_attr *path)
{
	const struct in6_addr address = gid_address(&path->grh.dgid);

	return port->link == LINK_ROCE && !is_group(&address) &&
	       (is_version_2(port, path->grh.sgid_index) || !IN6_IS_ADDR_LINKLOCAL(&address));
}

/* A group's address, or one that EUI-64 has made, has its MAC in it. */
static void derive_mac(const struct in6_addr *address, uint8_t mac[6])
{
	const uint8_t *bytes = address->s6_addr;

	memcpy(mac + 2, bytes + 12, 4);
	if (IN6_IS_ADDR_LINKLOCAL(address)) {
		memcpy(mac, bytes + 8, 3);
		mac[0] ^= 0x02;
	} else if (IN6_IS_ADDR_MULTICAST(address)) {
		mac[0] = mac[1] = 0x33;
	} else {
		memcpy(mac, (const uint8_t[]){ 0x01, 0x00, 0x5e, bytes[13] & 0x7f }, 4);
	}
}

/* IPv4 takes any address to be on the link that it is told to use. IPv6 wants a route. */
static bool has_route(const struct fabric_port *port, const struct in6_addr *address)
{
	return IN6_IS_ADDR_V4MAPPED(address) || IN6_IS_ADDR_LINKLOCAL(address) ||
	       address->s6_addr32[0] == port->ipv6.s6_addr32[0];
}

int path_resolve(const struct fabric_port *port, const struct ibv_ah_attr *path,
		 const char *subject, uint8_t mac[6])
{
	const struct in6_addr address = gid_address(&path->grh.dgid);
	const struct fabric_port *peer = roce_port_with(&address);
	const struct adapter_type *type = adapter_types[port_adapter(port)->spec.model];
	const bool is_zero = IN6_IS_ADDR_UNSPECIFIED(&address);
	struct in6_addr source;
	union ibv_gid gid;
	int error;

	if (!port_gid(port, path->grh.sgid_index, &gid))
		return refuse(port, path, subject,
			      path->grh.sgid_index < type->port.gid_tbl_len ? ENODATA : EINVAL,
			      "the port has no such GID");
	if (!path_is_routed(port, path)) {
		derive_mac(&address, mac);
		return 0;
	}
	source = gid_address(&gid);
	if (IN6_IS_ADDR_V4MAPPED(&source) != IN6_IS_ADDR_V4MAPPED(&address))
		return refuse(port, path, subject, EINVAL,
			      is_zero ? "that is all zeros" : "one is IPv4 and the other IPv6");
	if (peer) {
		memcpy(mac, peer->mac, sizeof(peer->mac));
		return 0;
	}
	if (!has_route(port, &address))
		return refuse(port, path, subject, ENETUNREACH,
			      is_zero ? "that is all zeros" : "there is no route to its network");
	if (!port->on_wire)
		return refuse(port, path, subject, ETIMEDOUT,
			      "no RoCE port on this --fabric has that address");
	if (!roce_leads_outside(port, path))
		return refuse(port, path, subject, ETIMEDOUT,
			      "no port on the fabric has that address, and the wire carries only "
			      "IPv4 with RoCE v2");
	error = wire_find_neighbour(&fabric_host(port->host)->wire,
				    (struct in_addr){ address.s6_addr32[3] }, mac);
	if (error)
		return refuse(port, path, subject, -error,
			      error == -ETIMEDOUT ? "nobody on the wire answers for that address"
						  : "Linux cannot send to that address");
	return 0;
}

/* Each end looks once its own path is stored, so the later one sees the earlier one's. */
void path_compare_versions(const struct qp *qp)
{
	const struct ibv_qp_attr *own = &qp->state->attr;
	const struct fabric_port *port = &qp->context->adapter->ports[own->port_num - 1];
	const struct fabric_port *peer_port =
		port->link == LINK_ROCE ? path_destination(port, &own->ah_attr) : NULL;
	const unsigned int own_index = own->ah_attr.grh.sgid_index;
	char ours[ENTRY_TEXT_MAX], theirs[ENTRY_TEXT_MAX];
	unsigned int peer_index;
	struct target peer;
	bool is_connected;

	if (!peer_port ||
	    target_try_lock(&peer, port_adapter(peer_port), own->dest_qp_num) != TARGET_FOUND)
		return;
	peer_index = peer.qp->attr.ah_attr.grh.sgid_index;
	is_connected = peer.qp->attr.dest_qp_num == qp->state->number &&
		       path_destination(peer_port, &peer.qp->attr.ah_attr) == port;
	target_unlock(&peer);
	if (!is_connected || is_version_2(port, own_index) == is_version_2(peer_port, peer_index))
		return;
	diag_report(RULE_UNREACHABLE_PEER,
		    "%s QP %#x has %s, and its peer on host %u has %s, but adapters do not support "
		    "RoCE v1 against v2; use GID index %u on both sides",
		    qp->context->adapter->name, qp->state->number,
		    describe_entry(port, own_index, ours), peer_port->host,
		    describe_entry(peer_port, peer_index, theirs),
		    is_version_2(port, own_index) ? own_index : peer_index);
}
