// SPDX-License-Identifier: MIT
/*
 * The simulated network interfaces: one for each port of a host, named ibK, roceK or iwarpK for the
 * host's port K. They are listed beside the machine's own. None needs a running device.
 */
#pragma once

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/socket.h>

#include "simulator/fabric/fabric.h"

enum {
	INTERFACE_FIRST_INDEX = 7700,
	INTERFACE_IPV4_PREFIX = 16,
	INTERFACE_IPV6_PREFIX = 64,
	INTERFACE_QUEUE_LENGTH = 1000,
	INTERFACE_ADDRESS_MAX = 20, /* IPoIB's link address */
};

struct interface {
	const struct fabric_port *port;
	char name[IFNAMSIZ];
	unsigned int index;
	unsigned int flags; /* IFF_* */
	unsigned int mtu;
	uint16_t type; /* ARPHRD_* */
	uint8_t address_length;
	uint8_t address[INTERFACE_ADDRESS_MAX];
	uint8_t broadcast[INTERFACE_ADDRESS_MAX];
	bool has_link_local; /* on RoCE, whose first GIDs stand for that address */
	struct in6_addr link_local;
};

struct interface interface_of(const struct fabric_port *port);

/* Each returns the interface's port, or NULL if the host has no such interface. */
const struct fabric_port *interface_by_name(const struct fabric_host *host, const char *name);
const struct fabric_port *interface_by_index(const struct fabric_host *host, unsigned int index);

/*
 * Replaces the list that libc's getifaddrs() made with one that also has the host's interfaces,
 * and which libc's freeifaddrs() frees. After a failure the old list has been freed too.
 */
int interface_extend_ifaddrs(const struct fabric_host *host, struct ifaddrs **list);

/* The same for if_nameindex() and if_freenameindex(). A failure gives NULL, and sets errno. */
struct if_nameindex *interface_extend_names(const struct fabric_host *host,
					    struct if_nameindex *list);

/* Whether this is one of the SIOCGIF* requests that interface_ioctl() has a part in. */
bool interface_knows_ioctl(unsigned long request);

/*
 * Makes such a request, of the host's interfaces and of the machine's. Returns 0 or -errno.
 */
int interface_ioctl(const struct fabric_host *host, int fd, unsigned long request, void *argument);
