// SPDX-License-Identifier: MIT
/* Wrappers that add the host's interfaces to the machine's, and refuse RDMA's netlink. */
#include <linux/netlink.h>
#include <string.h>

#include "simulator/kernel/netdev/interface.h"
#include "simulator/kernel/netlink/netlink.h"
#include "simulator/kernel/session.h"
#include "simulator/preload/next.h"

/* The libraries then read sysfs. Linux's answer would show real adapters and hide ours. */
EXPORT int socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA)
		return libc_result(-EPROTONOSUPPORT);
	return NEXT(socket)(domain, type, protocol);
}

EXPORT int getifaddrs(struct ifaddrs **list)
{
	const struct fabric_host *host = session_host();
	const int result = NEXT(getifaddrs)(list);

	return result || !host ? result : libc_result(interface_extend_ifaddrs(host, list));
}

EXPORT struct if_nameindex *if_nameindex(void)
{
	const struct fabric_host *host = session_host();
	struct if_nameindex *list = NEXT(if_nameindex)();

	return list && host ? interface_extend_names(host, list) : list;
}

EXPORT unsigned int if_nametoindex(const char *name)
{
	const struct fabric_host *host = session_host();
	const struct fabric_port *port = host ? interface_by_name(host, name) : NULL;

	return port ? interface_of(port).index : NEXT(if_nametoindex)(name);
}

EXPORT char *if_indextoname(unsigned int index, char name[IF_NAMESIZE])
{
	const struct fabric_host *host = index >= INTERFACE_FIRST_INDEX ? session_host() : NULL;
	const struct fabric_port *port = host ? interface_by_index(host, index) : NULL;

	if (!port)
		return NEXT(if_indextoname)(index, name);
	return memcpy(name, interface_of(port).name, IF_NAMESIZE);
}

static ssize_t sent(ssize_t result, int fd, const void *buffer, size_t length)
{
	if (result > 0 && netlink_is_interface_request(buffer, length) && session_host())
		netlink_sent(session_host(), fd, buffer, length);
	return result;
}

EXPORT ssize_t send(int fd, const void *buffer, size_t length, int flags)
{
	return sent(NEXT(send)(fd, buffer, length, flags), fd, buffer, length);
}

EXPORT ssize_t sendto(int fd, const void *buffer, size_t length, int flags,
		      __CONST_SOCKADDR_ARG address, socklen_t address_length)
{
	return sent(NEXT(sendto)(fd, buffer, length, flags, address, address_length), fd, buffer,
		    length);
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	const ssize_t result = NEXT(sendmsg)(fd, message, flags);

	if (result <= 0)
		return result;
	return sent(result, fd, message->msg_iov[0].iov_base, message->msg_iov[0].iov_len);
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	ssize_t result;

	if (netlink_receive(fd, message, flags, &result))
		return libc_result(result);
	return NEXT(recvmsg)(fd, message, flags);
}
