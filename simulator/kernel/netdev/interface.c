// SPDX-License-Identifier: MIT
/* The simulated interfaces, and their part in getifaddrs() and the SIOCGIF* requests. */
#include "simulator/kernel/netdev/interface.h"

#include <errno.h>
#include <linux/if_link.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/fabric/address.h"

enum {
	IPOIB_MTU = 2044,
	IPOIB_GID_OFFSET = 4, /* after a QP number */
	MOST_ENTRIES = 4,     /* of an interface: link, IPv4, IPv6 and link-local */
};

#define IPV4_NETMASK htonl(UINT32_MAX << (32 - INTERFACE_IPV4_PREFIX))

/* An IPoIB link address is longer than struct sockaddr_ll allows for. */
union any_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
	struct sockaddr_ll link;
	uint8_t bytes[offsetof(struct sockaddr_ll, sll_addr) + 24];
};

/* A list is one array of these, because freeifaddrs() frees only its first entry. */
struct list_entry {
	struct ifaddrs head;
	union any_address address, netmask, broadcast;
	char name[IFNAMSIZ];
	struct rtnl_link_stats statistics;
};

struct interface interface_of(const struct fabric_port *port)
{
	static const char *const prefixes[] = {
		[LINK_INFINIBAND] = "ib", [LINK_ROCE] = "roce", [LINK_IWARP] = "iwarp"
	};
	static const uint8_t ipoib_broadcast[INTERFACE_ADDRESS_MAX] = {
		0x00, 0xff, 0xff, 0xff,	       0xff, 0x12, 0x40,
		0x1b, 0xff, 0xff, [16] = 0xff, 0xff, 0xff, 0xff
	};
	const unsigned int k = port_index_in_host(port);
	struct interface interface = {
		.port = port,
		.index = INTERFACE_FIRST_INDEX + k,
		.flags = IFF_UP | IFF_BROADCAST | IFF_MULTICAST | (port->up ? IFF_RUNNING : 0),
	};
	union ibv_gid gid;

	snprintf(interface.name, sizeof(interface.name), "%s%u", prefixes[port->link], k);
	if (port->link == LINK_INFINIBAND) {
		interface.mtu = IPOIB_MTU;
		interface.type = ARPHRD_INFINIBAND;
		interface.address_length = INTERFACE_ADDRESS_MAX;
		port_gid(port, 0, &gid);
		memcpy(interface.address + IPOIB_GID_OFFSET, &gid, sizeof(gid));
		memcpy(interface.broadcast, ipoib_broadcast, sizeof(ipoib_broadcast));
	} else {
		interface.mtu = ETHERNET_MTU;
		interface.type = ARPHRD_ETHER;
		interface.address_length = sizeof(port->mac);
		memcpy(interface.address, port->mac, sizeof(port->mac));
		memset(interface.broadcast, 0xff, sizeof(port->mac));
	}
	if (port->link == LINK_ROCE) {
		port_gid(port, 0, &gid);
		memcpy(&interface.link_local, &gid, sizeof(gid));
		interface.has_link_local = true;
	}
	return interface;
}

const struct fabric_port *interface_by_name(const struct fabric_host *host, const char *name)
{
	const struct fabric_port *port;

	for (unsigned int k = 0; (port = host_port(host, k)); k++) {
		if (!strncmp(interface_of(port).name, name, IFNAMSIZ))
			break;
	}
	return port;
}

const struct fabric_port *interface_by_index(const struct fabric_host *host, unsigned int index)
{
	return host_port(host, index - INTERFACE_FIRST_INDEX);
}

static union any_address ipv4_address(in_addr_t address)
{
	return (union any_address){ .ipv4 = { .sin_family = AF_INET, .sin_addr = { address } } };
}

static union any_address link_address(const struct interface *interface, const uint8_t *bytes)
{
	union any_address address = { .link = { .sll_family = AF_PACKET,
						.sll_ifindex = interface->index,
						.sll_hatype = interface->type,
						.sll_halen = interface->address_length } };

	memcpy(address.bytes + offsetof(struct sockaddr_ll, sll_addr), bytes,
	       interface->address_length);
	return address;
}

static void copy_address(union any_address *to, const struct sockaddr *from)
{
	if (!from)
		return;
	if (from->sa_family == AF_PACKET) {
		const size_t size = offsetof(struct sockaddr_ll, sll_addr) +
				    ((const struct sockaddr_ll *)from)->sll_halen;

		memcpy(to, from, size < sizeof(*to) ? size : sizeof(*to));
	} else {
		memcpy(to, from, from->sa_family == AF_INET6 ? sizeof(to->ipv6) : sizeof(to->any));
	}
}

static void copy_entry(struct list_entry *entry, const struct ifaddrs *real)
{
	snprintf(entry->name, sizeof(entry->name), "%s", real->ifa_name);
	entry->head.ifa_flags = real->ifa_flags;
	copy_address(&entry->address, real->ifa_addr);
	copy_address(&entry->netmask, real->ifa_netmask);
	copy_address(&entry->broadcast, real->ifa_broadaddr);
	if (real->ifa_data) {
		memcpy(&entry->statistics, real->ifa_data, sizeof(entry->statistics));
		entry->head.ifa_data = &entry->statistics;
	}
}

static void fill_ipv6(struct list_entry *entry, const struct in6_addr *address, uint32_t scope)
{
	entry->address.ipv6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
						     .sin6_addr = *address,
						     .sin6_scope_id = scope };
	entry->netmask.ipv6.sin6_family = AF_INET6;
	memset(&entry->netmask.ipv6.sin6_addr, 0xff, INTERFACE_IPV6_PREFIX / 8);
}

/* Returns how many it has filled. */
static unsigned int fill_entries(struct list_entry entries[MOST_ENTRIES],
				 const struct fabric_port *port)
{
	const struct interface interface = interface_of(port);
	const unsigned int count = MOST_ENTRIES - !interface.has_link_local;

	for (unsigned int i = 0; i < count; i++) {
		memcpy(entries[i].name, interface.name, sizeof(interface.name));
		entries[i].head.ifa_flags = interface.flags;
	}
	entries[0].address = link_address(&interface, interface.address);
	entries[0].broadcast = link_address(&interface, interface.broadcast);
	entries[0].head.ifa_data = &entries[0].statistics;
	entries[1].address = ipv4_address(port->ipv4.s_addr);
	entries[1].netmask = ipv4_address(IPV4_NETMASK);
	entries[1].broadcast = ipv4_address(port->ipv4.s_addr | ~IPV4_NETMASK);
	fill_ipv6(&entries[2], &port->ipv6, 0);
	if (interface.has_link_local)
		fill_ipv6(&entries[3], &interface.link_local, interface.index);
	return count;
}

static struct sockaddr *if_set(union any_address *address)
{
	return address->any.sa_family ? &address->any : NULL;
}

int interface_extend_ifaddrs(const struct fabric_host *host, struct ifaddrs **list)
{
	size_t count = host->adapter_count * ADAPTER_PORTS * MOST_ENTRIES, filled = 0;
	const struct fabric_port *port;
	struct list_entry *entries;

	for (const struct ifaddrs *real = *list; real; real = real->ifa_next)
		count++;
	entries = calloc(count, sizeof(*entries));
	for (const struct ifaddrs *real = *list; real && entries; real = real->ifa_next)
		copy_entry(&entries[filled++], real);
	freeifaddrs(*list);
	*list = entries ? &entries->head : NULL;
	if (!entries)
		return -ENOMEM;
	for (unsigned int k = 0; (port = host_port(host, k)); k++)
		filled += fill_entries(&entries[filled], port);
	for (struct list_entry *entry = entries; entry < entries + filled; entry++) {
		entry->head.ifa_next = entry + 1 < entries + filled ? &entry[1].head : NULL;
		entry->head.ifa_name = entry->name;
		entry->head.ifa_addr = if_set(&entry->address);
		entry->head.ifa_netmask = if_set(&entry->netmask);
		entry->head.ifa_broadaddr = if_set(&entry->broadcast);
	}
	return 0;
}

struct if_nameindex *interface_extend_names(const struct fabric_host *host,
					    struct if_nameindex *list)
{
	const struct fabric_port *port;
	struct if_nameindex *grown;
	size_t count = 0;

	while (list[count].if_name)
		count++;
	grown = reallocarray(list, count + HOST_MAX_PORTS + 1, sizeof(*list));
	list = grown ?: list;
	for (unsigned int k = 0; grown && (port = host_port(host, k)); k++) {
		const struct interface interface = interface_of(port);
		char *name = strdup(interface.name);

		if (!name) {
			grown = NULL;
			break;
		}
		list[count++] = (struct if_nameindex){ interface.index, name };
		list[count] = (struct if_nameindex){ 0 };
	}
	if (!grown) {
		if_freenameindex(list);
		errno = ENOBUFS;
	}
	return grown;
}

bool interface_knows_ioctl(unsigned long request)
{
	switch (request) {
	case SIOCGIFCONF:
	case SIOCGIFNAME:
	case SIOCGIFINDEX:
	case SIOCGIFFLAGS:
	case SIOCGIFADDR:
	case SIOCGIFBRDADDR:
	case SIOCGIFNETMASK:
	case SIOCGIFHWADDR:
	case SIOCGIFMTU:
	case SIOCGIFTXQLEN:
	case SIOCGIFDSTADDR:
	case SIOCGIFMETRIC:
	case SIOCGIFMAP:
		return true;
	default:
		return false;
	}
}

static void answer(const struct fabric_port *port, unsigned long request, struct ifreq *reply)
{
	const struct interface interface = interface_of(port);

	memcpy(reply->ifr_name, interface.name, sizeof(interface.name));
	switch (request) {
	case SIOCGIFINDEX:
		reply->ifr_ifindex = interface.index;
		break;
	case SIOCGIFFLAGS:
		reply->ifr_flags = interface.flags;
		break;
	case SIOCGIFADDR:
	case SIOCGIFDSTADDR:
		reply->ifr_addr = ipv4_address(port->ipv4.s_addr).any;
		break;
	case SIOCGIFBRDADDR:
		reply->ifr_broadaddr = ipv4_address(port->ipv4.s_addr | ~IPV4_NETMASK).any;
		break;
	case SIOCGIFNETMASK:
		reply->ifr_netmask = ipv4_address(IPV4_NETMASK).any;
		break;
	case SIOCGIFHWADDR:
		reply->ifr_hwaddr.sa_family = interface.type;
		memcpy(reply->ifr_hwaddr.sa_data, interface.address,
		       sizeof(reply->ifr_hwaddr.sa_data));
		break;
	case SIOCGIFMTU:
		reply->ifr_mtu = interface.mtu;
		break;
	case SIOCGIFTXQLEN:
		reply->ifr_qlen = INTERFACE_QUEUE_LENGTH;
		break;
	case SIOCGIFMETRIC:
		reply->ifr_metric = 0;
		break;
	case SIOCGIFMAP:
		reply->ifr_map = (struct ifmap){ 0 };
		break;
	default:
		break;
	}
}

/* Without a buffer, the caller is asking how large one has to be. */
static void extend_configuration(const struct fabric_host *host, struct ifconf *configuration,
				 int room)
{
	const struct fabric_port *port;

	for (unsigned int k = 0; (port = host_port(host, k)); k++) {
		struct ifreq entry = { 0 };

		if (configuration->ifc_buf) {
			if (configuration->ifc_len + (int)sizeof(entry) > room)
				break;
			answer(port, SIOCGIFADDR, &entry);
			memcpy(configuration->ifc_buf + configuration->ifc_len, &entry,
			       sizeof(entry));
		}
		configuration->ifc_len += sizeof(entry);
	}
}

int interface_ioctl(const struct fabric_host *host, int fd, unsigned long request, void *argument)
{
	struct ifconf *configuration = argument;
	struct ifreq *question = argument;
	const int room = request == SIOCGIFCONF && argument ? configuration->ifc_len : 0;
	/* Linux goes first, so that it is Linux that judges the descriptor and the pointer. */
	const int error = syscall(SYS_ioctl, fd, request, argument) ? -errno : 0;
	const struct fabric_port *port;

	if (!argument || (error && error != -ENODEV && error != -EADDRNOTAVAIL))
		return error;
	if (request == SIOCGIFCONF) {
		extend_configuration(host, configuration, room);
		return 0;
	}
	port = request == SIOCGIFNAME ? interface_by_index(host, question->ifr_ifindex)
				      : interface_by_name(host, question->ifr_name);
	if (!port)
		return error;
	answer(port, request, question);
	return 0;
}
