// SPDX-License-Identifier: MIT
/*
 * Calls go straight to Linux: libc's would be cancellation points under a QP's lock, and some are
 * wrapped by the library that this is part of.
 */
#include "simulator/wire/roce/roce_socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/errqueue.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/fabric/process.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/threads/polling.h"
#include "simulator/wire/crc.h"
#include "simulator/wire/roce/roce_steering.h"

#define ROLL_CALL_INTERVAL (100 * MILLISECOND)

enum {
	/* Linux cuts this down to net.core.rmem_max and wmem_max. */
	SOCKET_BYTES = 4 << 20,
	DATAGRAMS_AT_ONCE = 8,
	DATAGRAM_BYTES = 65536,
	SEND_PATIENCE_US = 100000,
	/* A process that has died has its socket for a moment longer. */
	BIND_TRIES = 40,
	BIND_PAUSE_US = 5000,
};

struct datagram {
	struct sockaddr_in source;
	struct iovec vector;
	alignas(struct cmsghdr) uint8_t control[128];
	alignas(CACHE_LINE) uint8_t bytes[DATAGRAM_BYTES];
};

static pthread_mutex_t open_mutex = PTHREAD_MUTEX_INITIALIZER;

/* Set under that mutex, and published by `port`. */
static struct {
	struct fabric_port *_Atomic port;
	const struct roce_receiver *receiver;
	struct descriptor shared, own;
	__be16 own_port;
} sockets;

/* These belong to the service's callbacks. */
static struct datagram datagrams[DATAGRAMS_AT_ONCE];
static uint64_t last_roll_call;

static struct sockaddr_in endpoint(struct in_addr address, __be16 port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = port, .sin_addr = address };
}

/* Only this user's processes can send from the shared port, which is how they know each other. */
static void tell(__be16 port, struct iovec *parts, size_t count)
{
	struct sockaddr_in address = endpoint(sockets.port->ipv4, port);
	const struct msghdr message = { .msg_name = &address,
					.msg_namelen = sizeof(address),
					.msg_iov = parts,
					.msg_iovlen = count };
	const int fd = descriptor_get(&sockets.shared);

	if (fd < 0)
		return;
	syscall(SYS_sendmsg, fd, &message, MSG_DONTWAIT);
	descriptor_put(&sockets.shared);
}

static bool is_from_sibling(const struct datagram *datagram)
{
	return datagram->source.sin_addr.s_addr == sockets.port->ipv4.s_addr &&
	       datagram->source.sin_port == htons(ROCE_UDP_PORT);
}

void roce_socket_pass(process_id process, const struct roce_arrival *arrival)
{
	struct iovec parts[] = { { (void *)&arrival->envelope, sizeof(arrival->envelope) },
				 { (void *)arrival->bytes, arrival->size } };

	tell(process_slot(process)->wire_port, parts, ARRAY_SIZE(parts));
}

/* When a socket closes, Linux moves the last one into its place, and tells nobody. */
void roce_socket_misled(void)
{
	const uint64_t now = clock_now();

	if (now - last_roll_call < ROLL_CALL_INTERVAL)
		return;
	last_roll_call = now;
	for (unsigned int place = steering_count(sockets.port->host); place-- > 0;) {
		struct roll_call call = { .opcode = ROCE_ROLL_CALL, .place = htons(place) };

		tell(htons(ROCE_UDP_PORT), &(struct iovec){ &call, sizeof(call) }, 1);
	}
}

void roce_socket_steer(void)
{
	const int fd = descriptor_get(&sockets.shared);

	if (fd < 0)
		return;
	steering_install(fd, sockets.port);
	descriptor_put(&sockets.shared);
}

static void answer_roll_call(const struct datagram *datagram)
{
	struct roll_call call;

	memcpy(&call, datagram->bytes, sizeof(call));
	process_slot(process_self)->wire_place = ntohs(call.place) + 1;
	roce_socket_steer();
}

static int receive(struct descriptor *socket, int flags, struct mmsghdr messages[DATAGRAMS_AT_ONCE])
{
	const int fd = descriptor_get(socket);
	int count;

	if (fd < 0)
		return 0;
	for (unsigned int i = 0; i < DATAGRAMS_AT_ONCE; i++) {
		struct datagram *datagram = &datagrams[i];

		datagram->vector = (struct iovec){ datagram->bytes, sizeof(datagram->bytes) };
		messages[i] =
			(struct mmsghdr){ .msg_hdr = { .msg_name = &datagram->source,
						       .msg_namelen = sizeof(datagram->source),
						       .msg_iov = &datagram->vector,
						       .msg_iovlen = 1,
						       .msg_control = datagram->control,
						       .msg_controllen =
							       sizeof(datagram->control) } };
	}
	count = syscall(SYS_recvmmsg, fd, messages, DATAGRAMS_AT_ONCE, flags | MSG_DONTWAIT, NULL);
	descriptor_put(socket);
	return count;
}

/* Leaves the value alone if the message has no such item. */
static void read_control(struct msghdr *message, int level, int type, void *value, size_t size)
{
	for (struct cmsghdr *item = CMSG_FIRSTHDR(message); item;
	     item = CMSG_NXTHDR(message, item)) {
		if (item->cmsg_level == level && item->cmsg_type == type &&
		    item->cmsg_len >= CMSG_LEN(size))
			memcpy(value, CMSG_DATA(item), size);
	}
}

/* Linux may have joined packets of one size, whose identifications then count up. */
static void split(const struct datagram *datagram, struct mmsghdr *message,
		  struct in_addr destination)
{
	struct roce_arrival arrival = { .envelope = { .source = datagram->source.sin_addr,
						      .destination = destination,
						      .source_port = datagram->source.sin_port } };
	int step = DATAGRAM_BYTES, ttl = 0;
	size_t done = 0;

	read_control(&message->msg_hdr, SOL_UDP, UDP_GRO, &step, sizeof(step));
	read_control(&message->msg_hdr, SOL_IP, IP_TTL, &ttl, sizeof(ttl));
	read_control(&message->msg_hdr, SOL_IP, IP_TOS, &arrival.envelope.tos, 1);
	arrival.envelope.ttl = ttl;
	do {
		arrival.bytes = datagram->bytes + done;
		arrival.size = MIN(message->msg_len - done, (size_t)step);
		sockets.receiver->arrived(&arrival);
		arrival.envelope.identification++;
		done += arrival.size;
	} while (done < message->msg_len);
}

static void shared_ready(struct watch *watch, uint32_t events)
{
	struct mmsghdr messages[DATAGRAMS_AT_ONCE];
	const int count = receive(&sockets.shared, 0, messages);

	(void)events;
	if (count > 0)
		polling_offer(watch);
	for (int i = 0; i < count; i++) {
		if (is_from_sibling(&datagrams[i]) &&
		    messages[i].msg_len == sizeof(struct roll_call)) {
			sockets.receiver->paused();
			answer_roll_call(&datagrams[i]);
		} else {
			split(&datagrams[i], &messages[i], sockets.port->ipv4);
		}
	}
	sockets.receiver->paused();
}

static void group_ready(struct watch *watch, uint32_t events)
{
	struct roce_group *group = container_of(watch, struct roce_group, watch);
	struct mmsghdr messages[DATAGRAMS_AT_ONCE];
	const int count = receive(&group->descriptor, 0, messages);

	(void)events;
	for (int i = 0; i < count; i++)
		split(&datagrams[i], &messages[i], group->address);
	sockets.receiver->paused();
}

static void read_bounces(void)
{
	struct mmsghdr messages[DATAGRAMS_AT_ONCE];
	const int count = receive(&sockets.own, MSG_ERRQUEUE, messages);

	for (int i = 0; i < count; i++) {
		struct sock_extended_err error = { 0 };

		read_control(&messages[i].msg_hdr, SOL_IP, IP_RECVERR, &error, sizeof(error));
		if (error.ee_errno == ECONNREFUSED)
			sockets.receiver->bounced(datagrams[i].source.sin_addr, datagrams[i].bytes,
						  messages[i].msg_len);
	}
}

static void own_ready(struct watch *watch, uint32_t events)
{
	struct mmsghdr messages[DATAGRAMS_AT_ONCE];
	struct roce_arrival arrival = { .passed_on = true };
	int count;

	(void)watch;
	if (events & EPOLLERR)
		read_bounces();
	count = receive(&sockets.own, 0, messages);
	for (int i = 0; i < count; i++) {
		if (!is_from_sibling(&datagrams[i]) ||
		    messages[i].msg_len < sizeof(arrival.envelope)) {
			port_count(sockets.port, PORT_RCV_ERRORS);
			continue;
		}
		memcpy(&arrival.envelope, datagrams[i].bytes, sizeof(arrival.envelope));
		arrival.bytes = datagrams[i].bytes + sizeof(arrival.envelope);
		arrival.size = messages[i].msg_len - sizeof(arrival.envelope);
		sockets.receiver->arrived(&arrival);
	}
	sockets.receiver->paused();
}

struct roce_envelope roce_socket_envelope(void)
{
	return (struct roce_envelope){ .source = sockets.port->ipv4,
				       .source_port = sockets.own_port };
}

int roce_socket_send(struct mmsghdr *messages, unsigned int count)
{
	const int saved_errno = errno;
	const int fd = descriptor_get(&sockets.own);
	int sent;

	if (fd < 0)
		return fd;
	sent = syscall(SYS_sendmmsg, fd, messages, count, 0);
	/* The error may be that of an earlier packet, to which ICMP has answered. */
	if (sent < 0 && errno != EAGAIN)
		sent = syscall(SYS_sendmmsg, fd, messages, count, 0);
	if (sent < 0)
		sent = -errno;
	descriptor_put(&sockets.own);
	errno = saved_errno;
	return sent;
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

/* Returns the descriptor or -errno. */
static int bound_socket(struct in_addr ipv4, uint16_t number, bool shared)
{
	const struct sockaddr_in address = endpoint(ipv4, htons(number));
	const int fd = syscall(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int error;

	if (fd < 0)
		return -errno;
	set_option(fd, SOL_SOCKET, SO_REUSEPORT, shared);
	set_option(fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BYTES);
	set_option(fd, SOL_SOCKET, SO_SNDBUF, SOCKET_BYTES);
	set_option(fd, SOL_UDP, UDP_GRO, shared);
	set_option(fd, SOL_IP, IP_RECVTOS, shared);
	set_option(fd, SOL_IP, IP_RECVTTL, shared);
	if (!syscall(SYS_bind, fd, &address, sizeof(address)))
		return fd;
	error = -errno;
	syscall(SYS_close, fd);
	return error;
}

/* Linux would let another fabric of the same user share the port, and take half of the packets. */
static int check_port_is_ours(void *argument)
{
	const struct fabric_port *port = argument;
	const int fd = bound_socket(port->ipv4, ROCE_UDP_PORT, false);

	if (fd < 0)
		return steering_count(port->host) ? 0 : fd;
	syscall(SYS_close, fd);
	return 0;
}

static bool should_try_again(int error, int *tries)
{
	if (error != -EADDRINUSE || ++*tries == BIND_TRIES)
		return false;
	syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = BIND_PAUSE_US * 1000L }, NULL);
	return true;
}

static int open_own(const struct fabric_port *port)
{
	const struct timeval patience = { .tv_usec = SEND_PATIENCE_US };
	const int fd = bound_socket(port->ipv4, 0, false);
	struct sockaddr_in address = { 0 };

	if (fd < 0)
		return fd;
	/*
	 * The ICRC covers the IP identification. With "don't fragment", and as long as the socket
	 * is not connected, Linux makes that 0, and counts up from there in a run of segments.
	 */
	set_option(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
	set_option(fd, SOL_IP, IP_RECVERR, 1);
	set_option(fd, SOL_IP, IP_MULTICAST_LOOP, 0);
	/* A sender waits for a slow interface, but not for ever, since it holds a QP's lock. */
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) });
	sockets.own_port = address.sin_port;
	return descriptor_adopt(&sockets.own, fd);
}

/* Another process of the host may be doing the same, and hold the port alone for its check. */
static int open_shared(struct fabric_port *port)
{
	struct fabric_process *self = process_slot(process_self);
	int result, tries = 0;

	do
		result = steering_count(port->host)
				 ? 0
				 : descriptors_run_apart(check_port_is_ours, port);
	while (should_try_again(result, &tries));
	if (result)
		return result;
	/* Before the bind, so that the others know whose it is. A roll call mends a wrong place. */
	self->wire_port = sockets.own_port;
	self->wire_place = steering_count(port->host) + 1;
	do
		result = bound_socket(port->ipv4, ROCE_UDP_PORT, true);
	while (should_try_again(result, &tries));
	return result < 0 ? result : descriptor_adopt(&sockets.shared, result);
}

static void close_sockets(void)
{
	sockets.port = NULL;
	descriptor_close(&sockets.shared);
	descriptor_close(&sockets.own);
}

static int join(struct fabric_port *port, const struct roce_receiver *receiver)
{
	static struct watch shared = { .ready = shared_ready }, own = { .ready = own_ready };
	int error = open_own(port) ?: open_shared(port);

	if (!error) {
		sockets.receiver = receiver;
		sockets.port = port;
		error = watch_descriptor(&own, &sockets.own, EPOLLIN)
				?: watch_descriptor(&shared, &sockets.shared, EPOLLIN);
	}
	if (error) {
		process_slot(process_self)->wire_place = 0;
		watch_cancel(&own);
		close_sockets();
		return error;
	}
	/* The others may all have left since they were counted, and the program with them. */
	fabric_host(port->host)->wire_program = 0;
	roce_socket_steer();
	return 0;
}

int roce_socket_open(struct fabric_port *port, const struct roce_receiver *receiver)
{
	char address[INET_ADDRSTRLEN];
	int error = crc_load();

	if (error || sockets.port)
		return error;
	pthread_mutex_lock(&open_mutex);
	error = sockets.port ? 0 : join(port, receiver);
	pthread_mutex_unlock(&open_mutex);
	if (!error)
		return 0;
	return diag_refuse(
		-error, RULE_SETUP, "--wire: cannot open UDP port %d of %s: %s; %s", ROCE_UDP_PORT,
		inet_ntop(AF_INET, &port->ipv4, address, sizeof(address)), strerror(-error),
		error == -EADDRINUSE ? "stop the other fabric, user or rdma_rxe module that has it"
				     : "check `ip address` and `ulimit -n`");
}

void roce_socket_close(void)
{
	pthread_mutex_init(&open_mutex, NULL);
	close_sockets();
}

static int open_group(struct roce_group *group)
{
	const struct ip_mreq request = { group->address, sockets.port->ipv4 };
	const int fd = bound_socket(group->address, ROCE_UDP_PORT, true);
	int error;

	if (fd < 0)
		return fd;
	set_option(fd, SOL_IP, IP_MULTICAST_ALL, 0);
	if (!setsockopt(fd, SOL_IP, IP_ADD_MEMBERSHIP, &request, sizeof(request)))
		return descriptor_adopt(&group->descriptor, fd);
	error = -errno;
	syscall(SYS_close, fd);
	return error;
}

int roce_group_open(struct roce_group *group)
{
	char address[INET_ADDRSTRLEN];
	int error;

	group->watch.ready = group_ready;
	error = open_group(group) ?: watch_descriptor(&group->watch, &group->descriptor, EPOLLIN);
	if (!error)
		return 0;
	roce_group_close(group);
	return diag_refuse(
		-error, RULE_SETUP,
		"--wire: cannot join %s: %s; each group takes a descriptor, so see `ulimit -n`",
		inet_ntop(AF_INET, &group->address, address, sizeof(address)), strerror(-error));
}

void roce_group_close(struct roce_group *group)
{
	descriptor_close(&group->descriptor);
}
