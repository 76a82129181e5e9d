// SPDX-License-Identifier: MIT
/*
 * Joins our answers to Linux's on a route netlink socket. Linux still gets every request, so the
 * socket becomes readable as usual. Our datagrams then go ahead of Linux's dump, or take the place
 * of its answer about an interface that it lacks.
 */
#include "simulator/kernel/netlink/netlink.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/kernel/netlink/rtnetlink.h"

/* A thread reads the answer to one request before it makes the next. */
static _Thread_local struct pending {
	bool exists;
	int fd;
	ino_t socket;
	unsigned int position; /* in our answer */
	struct rtnl_request request;
} pending __attribute__((tls_model("initial-exec")));

bool netlink_is_interface_request(const void *buffer, size_t length)
{
	struct nlmsghdr header;

	if (length <= sizeof(header))
		return false;
	memcpy(&header, buffer, sizeof(header));
	return rtnl_knows_type(header.nlmsg_type) && header.nlmsg_flags & NLM_F_REQUEST &&
	       header.nlmsg_len > sizeof(header) && header.nlmsg_len <= length;
}

static int socket_option(int fd, int level, int name)
{
	socklen_t length = sizeof(int);
	int value = -1;

	getsockopt(fd, level, name, &value, &length);
	return value;
}

static ino_t inode_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? 0 : status.st_ino;
}

void netlink_sent(const struct fabric_host *host, int fd, const void *buffer, size_t length)
{
	const int saved_errno = errno;
	struct rtnl_request request;

	if (netlink_is_interface_request(buffer, length) &&
	    socket_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_NETLINK &&
	    socket_option(fd, SOL_SOCKET, SO_PROTOCOL) == NETLINK_ROUTE &&
	    rtnl_parse(&request, host, buffer,
		       socket_option(fd, SOL_NETLINK, NETLINK_GET_STRICT_CHK) == 1))
		pending = (struct pending){
			.exists = true, .fd = fd, .socket = inode_of(fd), .request = request
		};
	errno = saved_errno;
}

/* Whether Linux's next datagram answers the request, which recv() or read() may have taken. */
static bool answer_is_next(int fd, struct nlmsghdr *header)
{
	return inode_of(fd) == pending.socket &&
	       syscall(SYS_recvfrom, fd, header, sizeof(*header), MSG_PEEK | MSG_DONTWAIT, NULL,
		       NULL) == sizeof(*header) &&
	       header->nlmsg_seq == pending.request.header.nlmsg_seq;
}

static size_t scatter(const struct rtnl_datagram *datagram, struct msghdr *message)
{
	const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
	size_t done = 0;

	for (size_t i = 0; i < message->msg_iovlen && done < datagram->length; i++) {
		const struct iovec *part = &message->msg_iov[i];
		const size_t left = datagram->length - done;
		const size_t size = part->iov_len < left ? part->iov_len : left;

		if (size)
			memcpy(part->iov_base, datagram->bytes + done, size);
		done += size;
	}
	if (message->msg_name) {
		memcpy(message->msg_name, &kernel,
		       message->msg_namelen < sizeof(kernel) ? message->msg_namelen
							     : sizeof(kernel));
		message->msg_namelen = sizeof(kernel);
	}
	message->msg_controllen = 0;
	message->msg_flags = done < datagram->length ? MSG_TRUNC : 0;
	return done;
}

static __attribute__((noinline)) bool receive_pending(int fd, struct msghdr *message, int flags,
						      ssize_t *result)
{
	struct rtnl_datagram datagram = { 0 };
	unsigned int position = pending.position;
	/* Linux's header brings the socket's address and the sequence number. */
	const bool has_more = answer_is_next(fd, &datagram.header) &&
			      rtnl_answer(&pending.request, &position, &datagram);
	size_t copied;

	if (!datagram.length) {
		pending.exists = false;
		return false;
	}
	copied = scatter(&datagram, message);
	*result = flags & MSG_TRUNC ? datagram.length : copied;
	if (flags & MSG_PEEK)
		return true;
	pending.position = position;
	pending.exists = has_more;
	/* Discards Linux's own answer, and its acknowledgement. */
	while (!has_more && pending.request.port && answer_is_next(fd, &datagram.header))
		syscall(SYS_recvfrom, fd, NULL, 0, MSG_DONTWAIT, NULL, NULL);
	return true;
}

bool netlink_receive(int fd, struct msghdr *message, int flags, ssize_t *result)
{
	return pending.exists && pending.fd == fd && receive_pending(fd, message, flags, result);
}
