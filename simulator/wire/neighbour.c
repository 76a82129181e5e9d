// SPDX-License-Identifier: MIT
/* Asks Linux's ARP table, past the wrappers that would answer for the simulated interfaces. */
#include "simulator/wire/neighbour.h"

#include <errno.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/runtime/descriptor.h"

enum {
	DISCARD_PORT = 9,
	/* Linux's RDMA core waits for a second. */
	POLLS = 1000,
	POLL_NS = 1000 * 1000,
};

struct question {
	const struct wire_spec *wire;
	struct sockaddr_in address;
	struct arpreq entry;
};

static bool is_known(int fd, struct question *question)
{
	return !syscall(SYS_ioctl, fd, SIOCGARP, &question->entry) &&
	       (question->entry.arp_flags & ATF_COM);
}

static bool needs_arp(int fd, const struct question *question)
{
	const struct wire_spec *wire = question->wire;
	struct ifreq request = { 0 };
	struct sockaddr_in mask;

	memcpy(request.ifr_name, wire->name, sizeof(request.ifr_name));
	if (syscall(SYS_ioctl, fd, SIOCGIFFLAGS, &request) ||
	    (request.ifr_flags & (IFF_NOARP | IFF_LOOPBACK | IFF_POINTOPOINT)) ||
	    syscall(SYS_ioctl, fd, SIOCGIFNETMASK, &request))
		return false;
	memcpy(&mask, &request.ifr_netmask, sizeof(mask));
	return !((question->address.sin_addr.s_addr ^ wire->ipv4.s_addr) & mask.sin_addr.s_addr);
}

static int ask(int fd, struct question *question)
{
	struct sockaddr_in source;
	socklen_t size = sizeof(source);

	if (is_known(fd, question))
		return 0;
	if (syscall(SYS_connect, fd, &question->address, sizeof(question->address)) ||
	    syscall(SYS_getsockname, fd, &source, &size))
		return -errno;
	/* Linux sends to each of the machine's own addresses from that same address. */
	if (source.sin_addr.s_addr == question->address.sin_addr.s_addr || !needs_arp(fd, question))
		return 0;
	/* An ordinary user can start ARP only by sending. libibverbs sends the same datagram. */
	if (syscall(SYS_sendto, fd, "", 0, 0, NULL, 0) < 0)
		return -errno;
	for (int i = 0; i < POLLS; i++) {
		if (is_known(fd, question))
			return 0;
		syscall(SYS_ppoll, NULL, 0, &(struct timespec){ .tv_nsec = POLL_NS }, NULL, 0);
	}
	return -ETIMEDOUT;
}

static int ask_apart(void *argument)
{
	const int fd = syscall(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const int error = fd < 0 ? -errno : ask(fd, argument);

	if (fd >= 0)
		syscall(SYS_close, fd);
	return error;
}

int wire_find_neighbour(const struct wire_spec *wire, struct in_addr address, uint8_t mac[6])
{
	struct question question = {
		.wire = wire,
		.address = { .sin_family = AF_INET,
			     .sin_port = htons(DISCARD_PORT),
			     .sin_addr = address },
	};
	int error;

	memcpy(&question.entry.arp_pa, &question.address, sizeof(question.address));
	memcpy(question.entry.arp_dev, wire->name, sizeof(question.entry.arp_dev));
	error = descriptors_run_apart(ask_apart, &question);
	memcpy(mac, question.entry.arp_ha.sa_data, sizeof(wire->mac));
	return error;
}
