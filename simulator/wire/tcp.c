// SPDX-License-Identifier: MIT
/* Makes and ends TCP sockets. */
#include "simulator/wire/tcp.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static const int on = 1;

void tcp_reset_on_close(int socket, bool resets)
{
	const struct linger linger = { .l_onoff = resets };

	setsockopt(socket, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger));
}

/* Resets the connection now, and leaves the descriptor open. It is no cancellation point. */
static void tcp_reset(int socket)
{
	const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };

	syscall(SYS_connect, socket, &nowhere, sizeof(nowhere));
}

/* A socket that a listener accepts inherits these options. */
int tcp_bind(const struct sockaddr_in *address)
{
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int error;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	tcp_reset_on_close(fd, true);
	if (!bind(fd, (const struct sockaddr *)address, sizeof(*address)))
		return fd;
	error = -errno;
	close(fd);
	return error;
}

int tcp_accept(int listener, struct sockaddr_in *peer)
{
	socklen_t size = sizeof(*peer);
	const int fd =
		accept4(listener, (struct sockaddr *)peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static int try_port(void *argument)
{
	const struct sockaddr_in *address = argument;
	const int fd = syscall(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int error;

	if (fd < 0)
		return -errno;
	error = syscall(SYS_bind, fd, address, sizeof(*address)) ? -errno : 0;
	syscall(SYS_close, fd);
	return error;
}

bool tcp_port_is_free(const struct sockaddr_in *address)
{
	struct sockaddr_in copy = *address;

	return descriptors_run_apart(try_port, &copy) != -EADDRINUSE;
}

/* Makes a system call with the socket as its first argument. */
static long call_on(struct descriptor *socket, long call, long second, long third, long fourth)
{
	const int fd = descriptor_get(socket);
	long result;

	if (fd < 0)
		return fd;
	result = syscall(call, fd, second, third, fourth, NULL, NULL);
	descriptor_put(socket);
	return result < 0 ? -errno : result;
}

ssize_t tcp_send(struct descriptor *socket, const uint8_t *bytes, size_t length)
{
	return call_on(socket, SYS_sendto, (long)bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t tcp_receive(struct descriptor *socket, uint8_t *bytes, size_t room)
{
	return call_on(socket, SYS_recvfrom, (long)bytes, room, MSG_DONTWAIT);
}

void tcp_shut(struct descriptor *socket)
{
	call_on(socket, SYS_shutdown, SHUT_WR, 0, 0);
}

void tcp_abort(struct descriptor *socket)
{
	const int fd = descriptor_get(socket);

	if (fd < 0)
		return;
	tcp_reset(fd);
	descriptor_put(socket);
}

void tcp_deliver_on_close(struct descriptor *socket)
{
	const int fd = descriptor_get(socket);

	if (fd < 0)
		return;
	tcp_reset_on_close(fd, false);
	descriptor_put(socket);
}

bool tcp_is_delivered(struct descriptor *socket)
{
	int unacknowledged = 0;

	call_on(socket, SYS_ioctl, SIOCOUTQ, (long)&unacknowledged, 0);
	return !unacknowledged;
}
