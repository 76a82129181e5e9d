// SPDX-License-Identifier: MIT
/*
 * How ports are addressed. Port k of host N, counting over all its adapters from 0, has
 * 127.(77 + k).(N / 256).(N % 256) and fd77:0:0:k::N. A port on a wire has that interface's IPv4
 * address and MAC instead, and that address in bytes 8 to 11 of its IPv6 address.
 */
#pragma once

#include "simulator/fabric/fabric.h"

enum {
	/* A port's LID keeps its value modulo this when the subnet manager changes it. */
	LID_PERIOD = (FABRIC_MAX_HOSTS + 1) * HOST_MAX_PORTS,
	MULTICAST_LID_BASE = 0xc000,
	MULTICAST_QPN = 0xffffff,
	ETHERNET_MTU = 9000,
	MAC_GROUP_BIT = 1 /* in the first byte */
};

/* Gives the ports of a new adapter their GUIDs, LIDs, MACs and IP addresses. */
void address_assign(struct fabric_adapter *adapter);

/*
 * Reserves the wire's address for a host that is about to be made. Returns the index of its first
 * Ethernet adapter, or -errno after a finding.
 */
int address_claim_wire(unsigned int host, const struct adapter_spec *specs, unsigned int count,
		       const struct wire_spec *wire);

/* Puts that adapter's port 1 on the wire. */
void address_take_wire(struct fabric_adapter *adapter, const struct wire_spec *wire);

/* Returns NULL if the host has no wire. */
struct fabric_port *host_wire_port(struct fabric_host *host);

/* The adapter's own MTU, or less if that does not fit the port's wire. */
enum ibv_mtu port_active_mtu(const struct fabric_port *port, enum ibv_mtu adapters);

/* Each returns NULL if no port has the address. IPv4 addresses are in their mapped form. */
struct fabric_port *port_by_lid(uint16_t lid);
struct fabric_port *port_by_mac(const uint8_t mac[6]);
struct fabric_port *port_by_ip(const struct in6_addr *address);
struct fabric_port *port_by_gid(const union ibv_gid *gid);

/*
 * Reads the port's GID table; returns false for an empty entry. InfiniBand and iWARP have one GID.
 * RoCE has the link-local, IPv4 and IPv6 addresses in that order, each as v1 and then as v2.
 */
bool port_gid(const struct fabric_port *port, unsigned int index, union ibv_gid *gid);
enum ibv_gid_type port_gid_type(const struct fabric_port *port, unsigned int index);

enum {
	ROCE_GID_IPV4_V2 = 3,
	ROCE_GID_IPV6_V2 = 5,
	ROCE_GIDS = 6
};

struct in6_addr ipv4_mapped(struct in_addr address);
