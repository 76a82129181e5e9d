// SPDX-License-Identifier: MIT
/* The simulated interfaces on route netlink, as `ip` and libnl use it. */
#pragma once

#include <sys/socket.h>

#include "simulator/fabric/fabric.h"

/*
 * After a successful send(), sendto() or sendmsg(), give the first buffer to
 * netlink_is_interface_request(), which looks at nothing but those bytes, and if it says yes to
 * netlink_sent().
 */
bool netlink_is_interface_request(const void *buffer, size_t length);
void netlink_sent(const struct fabric_host *host, int fd, const void *buffer, size_t length);

/*
 * Before recvmsg(): returns true, with a length or -errno in *result, if the next datagram is the
 * simulator's. Otherwise it costs one load of a thread's variable.
 */
bool netlink_receive(int fd, struct msghdr *message, int flags, ssize_t *result);
