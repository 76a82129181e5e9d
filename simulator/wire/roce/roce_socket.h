// SPDX-License-Identifier: MIT
/*
 * A process's share of UDP port 4791 on its host's wire. It receives on a socket that it shares
 * with the host's other processes, and sends from a port of its own.
 */
#pragma once

#include <sys/socket.h>

#include "simulator/fabric/fabric.h"
#include "simulator/runtime/service.h"
#include "simulator/wire/roce/roce_packet.h"

/* The bytes of one packet, not yet checked in any way. */
struct roce_arrival {
	struct roce_envelope envelope; /* with a guess at the identification */
	const uint8_t *bytes;
	size_t size;
	bool passed_on; /* by another process of the host */
};

/* All are called from the service's callbacks. */
struct roce_receiver {
	void (*arrived)(const struct roce_arrival *arrival);
	/* No more packets are at hand. */
	void (*paused)(void);
	/* ICMP says that nobody has the port there, and quotes this much of our packet. */
	void (*bounced)(struct in_addr destination, const uint8_t *bytes, size_t size);
};

/* Needs the service thread, and does nothing the second time. Failures have been reported. */
int roce_socket_open(struct fabric_port *port, const struct roce_receiver *receiver);
/* Once the service thread has stopped, or in a forked child. */
void roce_socket_close(void);

/* Takes the packets for a multicast address to the same receiver. */
struct roce_group {
	struct in_addr address;
	struct watch watch;
	struct descriptor descriptor;
};

int roce_group_open(struct roce_group *group);
/* The watch has been stopped, or has gone with the service thread. */
void roce_group_close(struct roce_group *group);

/* Asks Linux to bring the packets for this process's QPs straight to it. No QP is locked. */
void roce_socket_steer(void);

/* Hands a packet to another process of the host. */
void roce_socket_pass(process_id process, const struct roce_arrival *arrival);
/* A packet has come here for a QP of another process. */
void roce_socket_misled(void);

/* The source of this process's packets. */
struct roce_envelope roce_socket_envelope(void);
/* Like sendmmsg(), but gives -errno and keeps errno. */
int roce_socket_send(struct mmsghdr *messages, unsigned int count);
