// SPDX-License-Identifier: MIT
/* Asks Linux about an interface, past the wrappers that would add the simulated ones. */
#include "simulator/wire/interface.h"

#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/runtime/descriptor.h"
#include "simulator/wire/roce/roce_packet.h"

enum {
	/* No packet with a payload has more than a BTH, an XRCETH, a RETH and immediate data. */
	OVERHEAD = ROCE_ENVELOPE_BYTES + ROCE_BTH_BYTES + 24 + ROCE_ICRC_BYTES,
	LEAST_MTU = OVERHEAD + 256,
};

static int ask(int fd, const char *name, struct wire_spec *wire)
{
	struct ifreq request = { 0 };
	struct sockaddr_in address;

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	memcpy(wire->name, request.ifr_name, sizeof(wire->name));
	if (syscall(SYS_ioctl, fd, SIOCGIFINDEX, &request))
		return -errno;
	wire->index = request.ifr_ifindex;
	if (syscall(SYS_ioctl, fd, SIOCGIFMTU, &request))
		return -errno;
	wire->mtu = request.ifr_mtu;
	if (syscall(SYS_ioctl, fd, SIOCGIFHWADDR, &request))
		return -errno;
	memcpy(wire->mac, request.ifr_hwaddr.sa_data, sizeof(wire->mac));
	if (syscall(SYS_ioctl, fd, SIOCGIFADDR, &request))
		return -errno;
	memcpy(&address, &request.ifr_addr, sizeof(address));
	wire->ipv4 = address.sin_addr;
	return 0;
}

struct question {
	const char *name;
	struct wire_spec *wire;
};

static int ask_apart(void *argument)
{
	const struct question *question = argument;
	const int fd = syscall(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const int error = fd < 0 ? -errno : ask(fd, question->name, question->wire);

	if (fd >= 0)
		syscall(SYS_close, fd);
	return error;
}

int wire_describe(const char *name, struct wire_spec *wire)
{
	const int error = descriptors_run_apart(ask_apart, &(struct question){ name, wire });

	if (error == -EADDRNOTAVAIL)
		return diag_refuse(EADDRNOTAVAIL, RULE_SETUP,
				   "--wire: %s has no IPv4 address; give it one", name);
	if (error)
		return diag_refuse(-error, RULE_SETUP,
				   "--wire: cannot use %s: %s; choose one that `ip address` shows",
				   name, strerror(-error));
	if (wire->mtu < LEAST_MTU)
		return diag_refuse(EMSGSIZE, RULE_SETUP,
				   "--wire: %s has an MTU of %u; raise it to at least %d", name,
				   wire->mtu, LEAST_MTU);
	wire->path_mtu = IBV_MTU_4096;
	while (OVERHEAD + (128U << wire->path_mtu) > wire->mtu)
		wire->path_mtu--;
	return 0;
}
