// SPDX-License-Identifier: MIT
/*
 * The simulated interfaces on route netlink. Linux still gets every request, so the socket becomes
 * readable as usual. Our datagram then goes ahead of Linux's dump, or takes the place of its
 * answer that there is no such interface.
 */
#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/kernel/netdev/interface.h"

enum {
	/* From <linux/if.h>, which clashes with <net/if.h> */
	LINK_FLAG_LOWER_UP = 0x10000,
	OPERATIONAL_DOWN = 2,
	OPERATIONAL_UP = 6,
	DATAGRAM_MAX = 256 * HOST_MAX_PORTS,
};

struct request {
	struct nlmsghdr header;
	uint8_t family;
	const struct fabric_port *port; /* NULL for all */
};

/* A thread reads the answer to one request before it makes the next. */
static _Thread_local struct pending {
	const struct fabric_host *host; /* NULL while there is none */
	int fd;
	ino_t socket;
	struct request request;
} pending __attribute__((tls_model("initial-exec")));

struct datagram {
	struct nlmsghdr header; /* for the messages to come */
	size_t length;
	size_t message; /* where the last one starts */
	uint8_t bytes[DATAGRAM_MAX];
};

static bool is_dump(const struct nlmsghdr *header)
{
	return header->nlmsg_flags & NLM_F_DUMP;
}

static void append(struct datagram *datagram, const void *data, size_t length)
{
	uint32_t message_length;

	memcpy(datagram->bytes + datagram->length, data, length);
	datagram->length += NLMSG_ALIGN(length);
	message_length = datagram->length - datagram->message;
	memcpy(datagram->bytes + datagram->message, &message_length, sizeof(message_length));
}

static void begin_message(struct datagram *datagram, const void *body, size_t length)
{
	datagram->message = datagram->length;
	append(datagram, &datagram->header, sizeof(datagram->header));
	append(datagram, body, length);
}

static void add_attribute(struct datagram *datagram, uint16_t type, const void *value,
			  size_t length)
{
	append(datagram, &(struct rtattr){ RTA_LENGTH(length), type }, sizeof(struct rtattr));
	append(datagram, value, length);
}

static void add_link(struct datagram *datagram, const struct interface *interface)
{
	const bool up = interface->flags & IFF_RUNNING;
	const struct ifinfomsg body = { .ifi_type = interface->type,
					.ifi_index = interface->index,
					.ifi_flags =
						interface->flags | (up ? LINK_FLAG_LOWER_UP : 0) };
	const uint8_t state = up ? OPERATIONAL_UP : OPERATIONAL_DOWN;
	const uint32_t queue_length = INTERFACE_QUEUE_LENGTH;

	begin_message(datagram, &body, sizeof(body));
	add_attribute(datagram, IFLA_IFNAME, interface->name, strlen(interface->name) + 1);
	add_attribute(datagram, IFLA_MTU, &interface->mtu, sizeof(interface->mtu));
	add_attribute(datagram, IFLA_TXQLEN, &queue_length, sizeof(queue_length));
	add_attribute(datagram, IFLA_OPERSTATE, &state, sizeof(state));
	add_attribute(datagram, IFLA_ADDRESS, interface->address, interface->address_length);
	add_attribute(datagram, IFLA_BROADCAST, interface->broadcast, interface->address_length);
}

static void add_address(struct datagram *datagram, const struct interface *interface,
			uint8_t family)
{
	const struct fabric_port *port = interface->port;
	const struct ifaddrmsg body = {
		.ifa_family = family,
		.ifa_prefixlen = family == AF_INET ? INTERFACE_IPV4_PREFIX : INTERFACE_IPV6_PREFIX,
		.ifa_flags = IFA_F_PERMANENT,
		.ifa_index = interface->index,
	};

	begin_message(datagram, &body, sizeof(body));
	if (family == AF_INET6) {
		add_attribute(datagram, IFA_ADDRESS, &port->ipv6, sizeof(port->ipv6));
		return;
	}
	add_attribute(datagram, IFA_ADDRESS, &port->ipv4, sizeof(port->ipv4));
	add_attribute(datagram, IFA_LOCAL, &port->ipv4, sizeof(port->ipv4));
	add_attribute(datagram, IFA_LABEL, interface->name, strlen(interface->name) + 1);
}

/* Linux refuses to dump the addresses of an interface that it lacks, so we end that dump too. */
static void compose(struct datagram *datagram, const struct request *request)
{
	const bool links = request->header.nlmsg_type == RTM_GETLINK;
	const struct fabric_port *port;
	const int no_error = 0;

	datagram->header.nlmsg_type = links ? RTM_NEWLINK : RTM_NEWADDR;
	datagram->header.nlmsg_flags = is_dump(&request->header) ? NLM_F_MULTI : 0;
	datagram->header.nlmsg_seq = request->header.nlmsg_seq;
	for (unsigned int k = 0; (port = host_port(pending.host, k)); k++) {
		const struct interface interface = interface_of(port);

		if (request->port && request->port != port)
			continue;
		if (links)
			add_link(datagram, &interface);
		if (!links && (!request->family || request->family == AF_INET))
			add_address(datagram, &interface, AF_INET);
		if (!links && (!request->family || request->family == AF_INET6))
			add_address(datagram, &interface, AF_INET6);
	}
	if (request->port && !links) {
		datagram->header.nlmsg_type = NLMSG_DONE;
		begin_message(datagram, &no_error, sizeof(no_error));
	} else if (request->port && request->header.nlmsg_flags & NLM_F_ACK) {
		datagram->header.nlmsg_type = NLMSG_ERROR;
		begin_message(datagram, &(struct nlmsgerr){ .msg = request->header },
			      sizeof(struct nlmsgerr));
	}
}

bool netlink_is_interface_request(const void *buffer, size_t length)
{
	struct nlmsghdr header;

	if (length <= sizeof(header))
		return false;
	memcpy(&header, buffer, sizeof(header));
	return (header.nlmsg_type == RTM_GETLINK || header.nlmsg_type == RTM_GETADDR) &&
	       header.nlmsg_flags & NLM_F_REQUEST && header.nlmsg_len > sizeof(header) &&
	       header.nlmsg_len <= length;
}

static int socket_option(int fd, int level, int name)
{
	socklen_t length = sizeof(int);
	int value = -1;

	getsockopt(fd, level, name, &value, &length);
	return value;
}

/* Both kinds of request have the interface's index at the same place. */
static unsigned int index_in(const uint8_t *body, size_t length)
{
	struct ifaddrmsg start = { 0 };

	memcpy(&start, body, length < sizeof(start) ? length : sizeof(start));
	return start.ifa_index;
}

static const struct fabric_port *link_named(const struct fabric_host *host, const uint8_t *body,
					    size_t length)
{
	struct rtattr attribute;

	for (size_t at = sizeof(struct ifinfomsg); at + sizeof(attribute) <= length;
	     at += RTA_ALIGN(attribute.rta_len)) {
		char name[IFNAMSIZ + 1] = "";

		memcpy(&attribute, body + at, sizeof(attribute));
		if (attribute.rta_len < sizeof(attribute) || attribute.rta_len > length - at)
			break;
		if (attribute.rta_type == IFLA_IFNAME && RTA_PAYLOAD(&attribute) <= IFNAMSIZ) {
			memcpy(name, body + at + sizeof(attribute), RTA_PAYLOAD(&attribute));
			return interface_by_name(host, name);
		}
	}
	return interface_by_index(host, index_in(body, length));
}

/* Returns false if the request concerns none of our interfaces. */
static bool parse(const struct fabric_host *host, int fd, const uint8_t *bytes,
		  struct request *request)
{
	const uint8_t *body = bytes + sizeof(request->header);
	size_t length;

	memcpy(&request->header, bytes, sizeof(request->header));
	length = request->header.nlmsg_len - sizeof(request->header);
	request->family = body[0];
	if (request->header.nlmsg_type == RTM_GETLINK) {
		if (is_dump(&request->header))
			return request->family != AF_BRIDGE;
		request->port = link_named(host, body, length);
		return request->port;
	}
	if (!is_dump(&request->header) ||
	    (request->family && request->family != AF_INET && request->family != AF_INET6))
		return false;
	/* Only a socket that has asked for strict checks has its dumps filtered. */
	if (!index_in(body, length) || socket_option(fd, SOL_NETLINK, NETLINK_GET_STRICT_CHK) != 1)
		return true;
	request->port = interface_by_index(host, index_in(body, length));
	return request->port;
}

static ino_t inode_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? 0 : status.st_ino;
}

void netlink_sent(const struct fabric_host *host, int fd, const void *buffer, size_t length)
{
	const int saved_errno = errno;
	struct request request = { 0 };

	if (netlink_is_interface_request(buffer, length) &&
	    socket_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_NETLINK &&
	    socket_option(fd, SOL_SOCKET, SO_PROTOCOL) == NETLINK_ROUTE &&
	    parse(host, fd, buffer, &request))
		pending = (struct pending){ host, fd, inode_of(fd), request };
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

static size_t scatter(const struct datagram *datagram, struct msghdr *message)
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
	struct datagram datagram = { 0 };
	size_t copied;

	/* Linux's header brings the socket's address. */
	if (!answer_is_next(fd, &datagram.header)) {
		pending.host = NULL;
		return false;
	}
	compose(&datagram, &pending.request);
	copied = scatter(&datagram, message);
	*result = flags & MSG_TRUNC ? datagram.length : copied;
	if (flags & MSG_PEEK)
		return true;
	/* Discards Linux's refusal. */
	if (pending.request.port)
		syscall(SYS_recvfrom, fd, NULL, 0, MSG_DONTWAIT, NULL, NULL);
	pending.host = NULL;
	return true;
}

bool netlink_receive(int fd, struct msghdr *message, int flags, ssize_t *result)
{
	return pending.host && pending.fd == fd && receive_pending(fd, message, flags, result);
}
