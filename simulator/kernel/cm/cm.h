// SPDX-License-Identifier: MIT
/* The RDMA connection manager, as the rest of the simulator sees it. */
#pragma once

#include <arpa/inet.h>

#include "simulator/fabric/fabric.h"

enum {
	CM_ABI_VERSION = 4,
	CM_ADDRESS_TEXT = INET6_ADDRSTRLEN + sizeof("[]:65535"),
};

/*
 * Opens /dev/infiniband/rdma_cm. Returns a descriptor or -errno. The file's write operation may
 * block and is a cancellation point, so its caller drops its reference in a cleanup handler.
 */
int cm_open(int flags);

/* Handles the messages that have come. Runs on the service thread after each process_wake(). */
void cm_woken(void);

/* The first comes before the device first runs, and the second runs in a forked child. */
void cm_start_up(void);
void cm_after_fork(void);
void cm_at_exit(void);

/* A listener, or one end of a connection. */
struct cm_summary {
	bool listener;
	const char *state;	/* "listening", "established", ... */
	const char *port_space; /* "tcp", "udp", "ib" or "ipoib" */
	unsigned int host;
	pid_t pid;
	const struct fabric_port *port;	     /* NULL for a listener on all adapters */
	const struct fabric_port *peer_port; /* NULL for a listener */
	char local[CM_ADDRESS_TEXT];	     /* "127.77.0.1:7174", "[::]:7174" */
	char peer[CM_ADDRESS_TEXT];	     /* empty for a listener */
	uint32_t qpn;			     /* 0 while unknown */
	uint32_t peer_qpn;

	/* As RDMA netlink gives them. */
	uint32_t number; /* distinct in the fabric */
	struct sockaddr_storage source, destination;
	uint16_t port_space_number;
	uint8_t linux_state;
	enum ibv_qp_type qp_type;
};

/*
 * Lists those of all hosts, in no order. Needs only the fabric joined, and takes no lock. Returns
 * the count, with an array for free() in *summaries, or -errno.
 */
int cm_inspect(struct cm_summary **summaries);

/* The same with the ids that are only bound, or have been closed. */
int cm_inspect_all(struct cm_summary **summaries);
