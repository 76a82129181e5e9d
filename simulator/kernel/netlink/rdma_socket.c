// SPDX-License-Identifier: MIT
/*
 * Behind the program's descriptor is a real netlink socket of NETLINK_USERSOCK, which sends the
 * answers to itself. So bind(), poll(), the options and each way to receive are Linux's own, and
 * the simulator needs no descriptor.
 */
#include "simulator/kernel/netlink/rdma_socket.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/kernel/file.h"
#include "simulator/kernel/mutex.h"
#include "simulator/kernel/netlink/nldev.h"
#include "simulator/runtime/system.h"
#include "simulator/runtime/threads/thread.h"

enum {
	REQUEST_MAX = 212992 /* Linux's default size of a socket's buffer */
};

struct rdma_socket {
	struct kernel_file file;
	const struct fabric_host *host;
	/* What the socket has had no room for yet. Guarded by the kernel's mutex. */
	struct reply backlog;
	size_t delivered;
};

static struct rdma_socket *as_socket(struct kernel_file *file)
{
	return container_of(file, struct rdma_socket, file);
}

/* Each message is a datagram. Returns whether all are out. */
static bool deliver(struct rdma_socket *socket, int fd)
{
	struct reply *backlog = &socket->backlog;
	uint32_t length;

	for (; socket->delivered < backlog->length; socket->delivered += length) {
		const uint8_t *message = backlog->bytes + socket->delivered;

		memcpy(&length, message, sizeof(length));
		if (syscall(SYS_sendto, fd, message, (size_t)length, MSG_DONTWAIT, NULL, 0) < 0)
			return false;
	}
	free(backlog->bytes);
	*backlog = (struct reply){ 0 };
	socket->delivered = 0;
	return true;
}

/* Connected to itself, the socket also takes nothing from other processes. */
static int connect_to_self(int fd, uint32_t *port_id)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK };
	socklen_t length = sizeof(address);

	if (getsockname(fd, (struct sockaddr *)&address, &length))
		return -errno;
	if (!address.nl_pid && (bind(fd, (struct sockaddr *)&address, length) ||
				getsockname(fd, (struct sockaddr *)&address, &length)))
		return -errno;
	*port_id = address.nl_pid;
	address.nl_groups = 0;
	return connect(fd, (struct sockaddr *)&address, length) ? -errno : 0;
}

static int answer(struct rdma_socket *socket, int fd, const uint8_t *request, size_t length)
{
	struct reply reply = { 0 };
	int error = connect_to_self(fd, &reply.port_id);

	if (error)
		return error;
	nldev_answer(socket->host, request, length, &reply);
	kernel_lock();
	if (reply.is_out_of_memory) {
		error = -ENOMEM;
	} else if (deliver(socket, fd)) {
		socket->backlog = reply;
		deliver(socket, fd);
	} else {
		error = -ENOBUFS;
	}
	kernel_unlock();
	if (error == -ENOBUFS)
		diag_report(RULE_LIMIT, "an RDMA netlink socket is full of answers; read them "
					"before the next request");
	if (error)
		free(reply.bytes);
	return error;
}

static ssize_t send_parts(struct rdma_socket *socket, int fd, const struct iovec *parts,
			  size_t count)
{
	size_t length = 0, done = 0;
	uint8_t *request;
	int error;

	for (size_t i = 0; i < count; i++) {
		if (parts[i].iov_len > REQUEST_MAX - length)
			return -EMSGSIZE;
		if (parts[i].iov_len && !parts[i].iov_base)
			return -EFAULT;
		length += parts[i].iov_len;
	}
	if (!length)
		return -ENODATA;
	/* Like any command, it holds off signals and cancellation. */
	signals_hold();
	request = malloc(length);
	for (size_t i = 0; request && i < count; done += parts[i++].iov_len) {
		if (parts[i].iov_len)
			memcpy(request + done, parts[i].iov_base, parts[i].iov_len);
	}
	error = request ? answer(socket, fd, request, length) : -ENOMEM;
	free(request);
	signals_release();
	return error ?: (ssize_t)length;
}

static ssize_t file_write(struct kernel_file *file, int fd, const void *buffer, size_t length)
{
	return send_parts(as_socket(file), fd, &(struct iovec){ (void *)buffer, length }, 1);
}

static void file_release(struct kernel_file *file)
{
	free(as_socket(file)->backlog.bytes);
	free(as_socket(file));
}

static const struct file_ops socket_ops = { .write = file_write, .release = file_release };

int rdma_socket_open(const struct fabric_host *host, int type)
{
	const int fd = syscall(SYS_socket, AF_NETLINK, type, NETLINK_USERSOCK);
	struct rdma_socket *socket;
	int error;

	if (fd < 0)
		return -errno;
	socket = malloc(sizeof(*socket));
	if (socket)
		*socket = (struct rdma_socket){ .file.ops = &socket_ops, .host = host };
	error = socket ? file_install(&socket->file, fd) : -ENOMEM;
	if (!error)
		return fd;
	free(socket);
	sys_close(fd);
	return error;
}

bool rdma_socket_is(int fd)
{
	struct kernel_file *file = file_get_of_kind(fd, &socket_ops);

	if (unlikely(file))
		file_put(file);
	return file;
}

ssize_t rdma_socket_send(int fd, const struct iovec *parts, size_t count)
{
	struct kernel_file *file = file_get_of_kind(fd, &socket_ops);
	const int saved_errno = errno;
	ssize_t result;

	if (!file)
		return -EBADF;
	result = send_parts(as_socket(file), fd, parts, count);
	file_put(file);
	errno = saved_errno;
	return result;
}

void rdma_socket_received(int fd, void *sender, socklen_t room)
{
	const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
	struct kernel_file *file = file_get_of_kind(fd, &socket_ops);
	int saved_errno;

	if (likely(!file))
		return;
	saved_errno = errno;
	if (sender)
		memcpy(sender, &kernel, MIN(room, sizeof(kernel)));
	kernel_lock();
	deliver(as_socket(file), fd);
	kernel_unlock();
	file_put(file);
	errno = saved_errno;
}
