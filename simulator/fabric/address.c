// SPDX-License-Identifier: MIT
/* An address encodes its port's place in the fabric, so only those of wires need a search. */
#include "simulator/fabric/address.h"

#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>
#include <string.h>

enum {
	FIRST_SUBNET = 77,
};

#define LINK_LOCAL_PREFIX UINT64_C(0xfe80000000000000)

static uint64_t mac_value(const uint8_t mac[6])
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < 6; i++)
		value = value << 8 | mac[i];
	return value;
}

/* Linux derives a GUID from a MAC by EUI-64 on RoCE, and by padding on iWARP. */
static __be64 guid_of(const uint8_t mac[6], enum link_type link)
{
	const uint64_t value = mac_value(mac);

	if (link == LINK_IWARP)
		return htobe64(value << 16);
	return htobe64(((value >> 24) ^ 0x020000) << 40 | UINT64_C(0xfffe) << 24 |
		       (value & 0xffffff));
}

static void assign_port(struct fabric_port *port)
{
	const unsigned int k = port_index_in_host(port);
	const uint8_t high = port->host >> 8, low = port->host;
	/* Locally administered, so it is no vendor's. */
	const uint8_t mac[6] = { 0x02, 0x77, 0x00, high, low, k + 1 };

	memcpy(port->mac, mac, sizeof(mac));
	port->guid = guid_of(mac, port->link);
	port->ipv4.s_addr = htonl(127U << 24 | (FIRST_SUBNET + k) << 16 | port->host);
	port->ipv6 = (struct in6_addr){ .s6_addr = { 0xfd, 0x77, [7] = k, [14] = high, low } };
	if (port->link == LINK_INFINIBAND)
		port->lid = port_index(port) - HOST_MAX_PORTS + 1;
}

void address_assign(struct fabric_adapter *adapter)
{
	for (unsigned int i = 0; i < adapter->spec.ports; i++)
		assign_port(&adapter->ports[i]);
	adapter->guid = adapter->ports[0].guid;
}

static struct fabric_port *port_at(unsigned int host, unsigned int k)
{
	return k < HOST_MAX_PORTS ? fabric_port(host * HOST_MAX_PORTS + k) : NULL;
}

struct fabric_port *port_by_lid(uint16_t lid)
{
	struct fabric_port *port = fabric_port((lid - 1U) % LID_PERIOD + HOST_MAX_PORTS);

	return port && lid && port->lid == lid ? port : NULL;
}

struct in6_addr ipv4_mapped(struct in_addr address)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), address.s_addr } };
}

static struct in6_addr link_local(const struct fabric_port *port)
{
	const __be64 halves[2] = { htobe64(LINK_LOCAL_PREFIX), port->guid };
	struct in6_addr address;

	memcpy(&address, halves, sizeof(address));
	return address;
}

static struct fabric_port *port_encoded_in(const struct in6_addr *address)
{
	const uint8_t *bytes = address->s6_addr;
	struct fabric_port *port;

	if (IN6_IS_ADDR_V4MAPPED(address)) {
		port = port_at(bytes[14] << 8 | bytes[15], bytes[13] - FIRST_SUBNET);
		return port && port->ipv4.s_addr == address->s6_addr32[3] ? port : NULL;
	}
	if (IN6_IS_ADDR_LINKLOCAL(address)) {
		struct in6_addr own;

		port = port_at(bytes[13] << 8 | bytes[14], bytes[15] - 1U);
		if (!port)
			return NULL;
		own = link_local(port);
		return IN6_ARE_ADDR_EQUAL(&own, address) ? port : NULL;
	}
	port = port_at(bytes[14] << 8 | bytes[15], bytes[7]);
	return port && IN6_ARE_ADDR_EQUAL(&port->ipv6, address) ? port : NULL;
}

struct fabric_port *host_wire_port(struct fabric_host *host)
{
	for (unsigned int i = 0; host && i < host->adapter_count; i++) {
		if (host->adapters[i].ports[0].on_wire)
			return &host->adapters[i].ports[0];
	}
	return NULL;
}

/* By an IP address, or by the GID that iWARP makes of a MAC. */
static struct fabric_port *wired_port_with(const struct in6_addr *address)
{
	for (size_t n = 0; n < ARRAY_SIZE(fabric->wires) && fabric->wires[n]; n++) {
		struct fabric_port *port = host_wire_port(fabric_host(fabric->wires[n] >> 32));
		struct in6_addr own[3] = { 0 };

		if (!port)
			continue;
		own[0] = ipv4_mapped(port->ipv4);
		own[1] = link_local(port);
		memcpy(&own[2], &port->guid, sizeof(port->guid));
		for (unsigned int i = 0; i < (port->link == LINK_IWARP ? 3 : 2); i++) {
			if (IN6_ARE_ADDR_EQUAL(&own[i], address))
				return port;
		}
	}
	return NULL;
}

struct fabric_port *port_by_ip(const struct in6_addr *address)
{
	return port_encoded_in(address) ?: wired_port_with(address);
}

/* Returns the host that has the address now. */
static unsigned int claim_address(unsigned int host, struct in_addr address)
{
	for (size_t n = 0; n < ARRAY_SIZE(fabric->wires); n++) {
		uint64_t claim = 0;

		if (atomic_compare_exchange_strong(&fabric->wires[n], &claim,
						   (uint64_t)host << 32 | address.s_addr))
			return host;
		if ((uint32_t)claim == address.s_addr)
			return claim >> 32;
	}
	return 0;
}

int address_claim_wire(unsigned int host, const struct adapter_spec *specs, unsigned int count,
		       const struct wire_spec *wire)
{
	const struct in6_addr address = ipv4_mapped(wire->ipv4);
	const struct fabric_port *port = port_encoded_in(&address);
	unsigned int adapter = 0, holder;

	while (specs[adapter].link == LINK_INFINIBAND) {
		if (++adapter == count)
			return diag_refuse(EINVAL, RULE_SETUP,
					   "--wire needs an Ethernet adapter; use --hca mlx4-roce "
					   "or --hca cxgb3");
	}
	holder = port ? port->host : claim_address(host, wire->ipv4);
	if (holder != host)
		return diag_refuse(EADDRINUSE, RULE_SETUP,
				   "--wire: host %u already has the address of %s; run on that "
				   "host, or give host %u another interface",
				   holder, wire->name, host);
	return (int)adapter;
}

void address_take_wire(struct fabric_adapter *adapter, const struct wire_spec *wire)
{
	struct fabric_port *port = &adapter->ports[0];

	port->on_wire = true;
	port->ipv4 = wire->ipv4;
	/* Other machines have a host of this number too, whose address must not lead back here. */
	port->ipv6.s6_addr32[2] = wire->ipv4.s_addr;
	/* A tunnel, or the loopback interface, has no MAC. */
	if (mac_value(wire->mac))
		memcpy(port->mac, wire->mac, sizeof(port->mac));
	adapter->guid = port->guid = guid_of(port->mac, port->link);
}

enum ibv_mtu port_active_mtu(const struct fabric_port *port, enum ibv_mtu adapters)
{
	const enum ibv_mtu wires = fabric_host(port->host)->wire.path_mtu;

	return port->on_wire && wires < adapters ? wires : adapters;
}

struct fabric_port *port_by_mac(const uint8_t mac[6])
{
	struct fabric_port *port = port_at(mac[3] << 8 | mac[4], mac[5] - 1U);

	return port && !memcmp(port->mac, mac, sizeof(port->mac)) ? port : NULL;
}

struct fabric_port *port_by_gid(const union ibv_gid *gid)
{
	struct fabric_port *port = port_at(gid->raw[3] << 8 | gid->raw[4], gid->raw[5] - 1U);
	struct in6_addr address;

	if (port && port->link == LINK_IWARP && gid->global.subnet_prefix == port->guid &&
	    !gid->global.interface_id)
		return port;
	memcpy(&address, gid, sizeof(address));
	port = port_by_ip(&address);
	if (!port)
		return NULL;
	if (port->link == LINK_IWARP)
		return gid->global.subnet_prefix == port->guid ? port : NULL;
	return port->link == LINK_ROCE || IN6_IS_ADDR_LINKLOCAL(&address) ? port : NULL;
}

bool port_gid(const struct fabric_port *port, unsigned int index, union ibv_gid *gid)
{
	struct in6_addr address;

	*gid = (union ibv_gid){ 0 };
	if (index >= (port->link == LINK_ROCE ? ROCE_GIDS : 1))
		return false;
	if (port->link == LINK_IWARP) {
		gid->global.subnet_prefix = port->guid;
		return true;
	}
	if (index / 2 == ROCE_GID_IPV4_V2 / 2)
		address = ipv4_mapped(port->ipv4);
	else if (index / 2 == ROCE_GID_IPV6_V2 / 2)
		address = port->ipv6;
	else
		address = link_local(port);
	memcpy(gid, &address, sizeof(*gid));
	return true;
}

enum ibv_gid_type port_gid_type(const struct fabric_port *port, unsigned int index)
{
	if (port->link != LINK_ROCE)
		return IBV_GID_TYPE_IB;
	return index % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
}
