// SPDX-License-Identifier: MIT
/* Wrappers that add the host's interfaces to the machine's, and answer RDMA's netlink. */
#include <linux/netlink.h>
#include <string.h>

#include "simulator/kernel/netdev/interface.h"
#include "simulator/kernel/netlink/netlink.h"
#include "simulator/kernel/netlink/rdma_socket.h"
#include "simulator/kernel/session.h"
#include "simulator/preload/next.h"

/* What _FORTIFY_SOURCE makes of these calls. */
ssize_t __recv_chk(int fd, void *buffer, size_t length, size_t size, int flags);
ssize_t __recvfrom_chk(int fd, void *buffer, size_t length, size_t size, int flags,
		       __SOCKADDR_ARG address, socklen_t *address_length);

/* After a refusal the libraries read sysfs. The answers name files of the tree, so it must exist.
 */
EXPORT int socket(int domain, int type, int protocol)
{
	if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
		return NEXT(socket)(domain, type, protocol);
	return libc_result(session_root() ? rdma_socket_open(session_host(), type)
					  : -EPROTONOSUPPORT);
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
	if (rdma_socket_is(fd))
		return libc_result(
			rdma_socket_send(fd, &(struct iovec){ (void *)buffer, length }, 1));
	return sent(NEXT(send)(fd, buffer, length, flags), fd, buffer, length);
}

EXPORT ssize_t sendto(int fd, const void *buffer, size_t length, int flags,
		      __CONST_SOCKADDR_ARG address, socklen_t address_length)
{
	if (rdma_socket_is(fd))
		return libc_result(
			rdma_socket_send(fd, &(struct iovec){ (void *)buffer, length }, 1));
	return sent(NEXT(sendto)(fd, buffer, length, flags, address, address_length), fd, buffer,
		    length);
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	ssize_t result;

	if (message && rdma_socket_is(fd))
		return libc_result(rdma_socket_send(fd, message->msg_iov, message->msg_iovlen));
	result = NEXT(sendmsg)(fd, message, flags);
	if (!message || result <= 0)
		return result;
	return sent(result, fd, message->msg_iov[0].iov_base, message->msg_iov[0].iov_len);
}

static ssize_t received(ssize_t result, int fd, void *sender, socklen_t room)
{
	if (result >= 0)
		rdma_socket_received(fd, sender, room);
	return result;
}

EXPORT ssize_t recv(int fd, void *buffer, size_t length, int flags)
{
	return received(NEXT(recv)(fd, buffer, length, flags), fd, NULL, 0);
}

EXPORT ssize_t __recv_chk(int fd, void *buffer, size_t length, size_t size, int flags)
{
	return received(NEXT(__recv_chk)(fd, buffer, length, size, flags), fd, NULL, 0);
}

/* A bad pointer is for Linux to refuse, so this follows one only for a socket of ours. */
static socklen_t room_for_sender(int fd, const socklen_t *length)
{
	return length && rdma_socket_is(fd) ? *length : 0;
}

EXPORT ssize_t recvfrom(int fd, void *buffer, size_t length, int flags, __SOCKADDR_ARG address,
			socklen_t *address_length)
{
	const socklen_t room = room_for_sender(fd, address_length);

	return received(NEXT(recvfrom)(fd, buffer, length, flags, address, address_length), fd,
			address.__sockaddr__, room);
}

EXPORT ssize_t __recvfrom_chk(int fd, void *buffer, size_t length, size_t size, int flags,
			      __SOCKADDR_ARG address, socklen_t *address_length)
{
	const socklen_t room = room_for_sender(fd, address_length);

	return received(
		NEXT(__recvfrom_chk)(fd, buffer, length, size, flags, address, address_length), fd,
		address.__sockaddr__, room);
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	const socklen_t room = message ? room_for_sender(fd, &message->msg_namelen) : 0;
	ssize_t result;

	if (netlink_receive(fd, message, flags, &result))
		return libc_result(result);
	result = NEXT(recvmsg)(fd, message, flags);
	return received(result, fd, room ? message->msg_name : NULL, room);
}
