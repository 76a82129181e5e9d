// SPDX-License-Identifier: MIT
/* The lines that Linux would write for an interface in /proc/net/dev, if_inet6 and route. */
#include "simulator/kernel/netdev/proc_net.h"

#include <net/route.h>
#include <stdio.h>

#include "simulator/kernel/netdev/interface.h"
#include "simulator/observe/report/diag.h"
#include "simulator/runtime/system.h"

enum {
	ROUTE_LINE = 127, /* to which Linux pads each */
	SCOPE_LINK = 0x20,
	ADDRESS_PERMANENT = 0x80,
};

struct proc_table {
	const char *name;
	void (*write_lines)(int fd, const struct interface *interface);
};

/* RDMA passes an interface by, so it counts nothing. */
static void write_counters(int fd, const struct interface *interface)
{
	dprintf(fd,
		"%6s:       0       0    0    0    0     0          0         0"
		"        0       0    0    0    0     0       0          0\n",
		interface->name);
}

static void write_address(int fd, const struct interface *interface, const struct in6_addr *address)
{
	const uint32_t *words = address->s6_addr32;

	dprintf(fd, "%08x%08x%08x%08x %02x %02x %02x %02x %8s\n", ntohl(words[0]), ntohl(words[1]),
		ntohl(words[2]), ntohl(words[3]), interface->index, INTERFACE_IPV6_PREFIX,
		IN6_IS_ADDR_LINKLOCAL(address) ? SCOPE_LINK : 0, ADDRESS_PERMANENT,
		interface->name);
}

static void write_addresses(int fd, const struct interface *interface)
{
	write_address(fd, interface, &interface->port->ipv6);
	if (interface->has_link_local)
		write_address(fd, interface, &interface->link_local);
}

static void write_route(int fd, const struct interface *interface)
{
	const in_addr_t mask = htonl(UINT32_MAX << (32 - INTERFACE_IPV4_PREFIX));
	char line[ROUTE_LINE + 1];

	/* The route of a wire's address is the real interface's. */
	if (interface->port->on_wire)
		return;
	snprintf(line, sizeof(line), "%s\t%08X\t00000000\t%04X\t0\t0\t0\t%08X\t0\t0\t0",
		 interface->name, interface->port->ipv4.s_addr & mask, RTF_UP, mask);
	dprintf(fd, "%-*s\n", ROUTE_LINE, line);
}

/* What follows the prefix, or NULL. */
static const char *after(const char *text, const char *prefix)
{
	while (*prefix && *text == *prefix) {
		text++;
		prefix++;
	}
	return *prefix ? NULL : text;
}

const struct proc_table *proc_table_named(const char *path)
{
	static const struct proc_table tables[] = {
		{ "net/dev", write_counters },
		{ "net/if_inet6", write_addresses },
		{ "net/route", write_route },
	};

	path = after(path, "/proc/");
	if (!path)
		return NULL;
	path = after(path, "self/") ?: after(path, "thread-self/") ?: path;
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		const char *rest = after(path, tables[i].name);

		if (rest && !*rest)
			return &tables[i];
	}
	return NULL;
}

int proc_table_extend(const struct proc_table *table, const struct fabric_host *host, int fd)
{
	const int copy = memfd_create("softhca-table", MFD_CLOEXEC);
	const struct fabric_port *port;
	char text[1024];
	ssize_t length;

	if (copy < 0)
		return -errno;
	while ((length = read(fd, text, sizeof(text))) > 0 && write(copy, text, length) == length)
		;
	if (length) {
		const int error = length < 0 ? -errno : -ENOMEM;

		close(copy);
		return error;
	}
	for (unsigned int k = 0; (port = host_port(host, k)); k++) {
		const struct interface interface = interface_of(port);

		table->write_lines(copy, &interface);
	}
	lseek(copy, 0, SEEK_SET);
	return copy;
}
