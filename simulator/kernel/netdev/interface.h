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
};

struct interface interface_of(const struct fabric_port *port);

/* Each returns the interface's port, or NULL if the host has no such interface. */
const struct fabric_port *host_port(const struct fabric_host *host, unsigned int k);
const struct fabric_port *interface_by_name(const struct fabric_host *host, const char *name);
const struct fabric_port *interface_by_index(const struct fabric_host *host, unsigned int index);

/*
 * Replaces the list that libc's getifaddrs() made with one that also has the host's interfaces,
 * and which libc's freeifaddrs() frees. After a failure the old list has been freed too.
 */
int interface_extend_ifaddrs(const struct fabric_host *host, struct ifaddrs **list);

/* Whether this is one of the SIOCGIF* requests that interface_ioctl() has a part in. */
bool interface_knows_ioctl(unsigned long request);

/*
 * Makes such a request, of the host's interfaces and of the machine's. Returns 0 or -errno.
 */
int interface_ioctl(const struct fabric_host *host, int fd, unsigned long request, void *argument);

/*
 * Route netlink, as `ip address` uses it. After a successful send(), sendto() or sendmsg(), give
 * the first buffer to netlink_is_interface_request(), which looks at nothing but those bytes, and
 * if it says yes to netlink_sent().
 */
bool netlink_is_interface_request(const void *buffer, size_t length);
void netlink_sent(const struct fabric_host *host, int fd, const void *buffer, size_t length);

/*
 * Before recvmsg(): returns true, with a length or -errno in *result, if the next datagram is the
 * simulator's. Otherwise it costs one load of a thread's variable.
 */
bool netlink_receive(int fd, struct msghdr *message, int flags, ssize_t *result);
