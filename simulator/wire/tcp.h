// SPDX-License-Identifier: MIT
/* iWARP's TCP sockets. None blocks, and each is reset if it is closed without more ado. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "simulator/runtime/descriptor.h"

/* These return a socket for descriptor_adopt(), or -errno, without a finding. */
int tcp_bind(const struct sockaddr_in *address);
int tcp_accept(int listener, struct sockaddr_in *peer);

/* Whether no socket has the port, even in TIME_WAIT. */
bool tcp_port_is_free(const struct sockaddr_in *address);

void tcp_reset_on_close(int socket, bool resets);

/* For a connection's stream. None is a cancellation point. Transfers give a count or -errno. */
ssize_t tcp_send(struct descriptor *socket, const uint8_t *bytes, size_t length);
ssize_t tcp_receive(struct descriptor *socket, uint8_t *bytes, size_t room);
void tcp_shut(struct descriptor *socket);
void tcp_abort(struct descriptor *socket);
void tcp_deliver_on_close(struct descriptor *socket);

/* Whether the peer has acknowledged all that was sent. */
bool tcp_is_delivered(struct descriptor *socket);
