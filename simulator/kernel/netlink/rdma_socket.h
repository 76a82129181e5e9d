// SPDX-License-Identifier: MIT
/* Sockets of NETLINK_RDMA. Linux's own would show real adapters, and hide ours. */
#pragma once

#include <sys/socket.h>

#include "simulator/fabric/fabric.h"

/* Returns a descriptor or -errno. */
int rdma_socket_open(const struct fabric_host *host, int type);

/* For a descriptor that is not the simulator's, this and the last cost one load. All keep errno. */
bool rdma_socket_is(int fd);

/* Returns the length, or -errno. */
ssize_t rdma_socket_send(int fd, const struct iovec *parts, size_t count);

/* After any successful receive. The sender's address may be NULL, and room is its buffer's size. */
void rdma_socket_received(int fd, void *sender, socklen_t room);
