// SPDX-License-Identifier: MIT
/*
 * Capture files. Whole packets are appended, so any thread of any process may add some with any
 * lock held. All of these keep errno, and none is a cancellation point.
 */
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/uio.h>

#include "simulator/runtime/descriptor.h"
#include "simulator/wire/network.h"

/* Makes the file this process's own, before it has a device. Failures have been reported. */
int capture_open(const char *path, bool afresh);

extern struct descriptor capture_file;

static inline bool capture_is_on(void)
{
	return descriptor_is_open(&capture_file);
}

/* Tells the fabric of this process's file, or that it has none, before it has any QP or id. */
void capture_announce(void);

/*
 * The files that are to show some packets. Zeroed, it is this process's alone. Local traffic is
 * written by the process that carries it, to the files of all who take part.
 */
struct capture_set {
	struct capture_peers *peers;
};

/* For what passes a socket. Nothing is added to it, so all threads may share it. */
extern const struct capture_set own_capture;

/* Adds the process's file, if it has one that is not in the set. */
void capture_set_add(struct capture_set *set, process_id process);
/* The peers' files may lack their packets until this has been called. */
void capture_set_close(struct capture_set *set);

static inline bool capture_set_is_empty(const struct capture_set *set)
{
	return !set->peers && !capture_is_on();
}

/* Seals a packet from roce_encode(), and shows it with the headers that its path puts before it. */
void capture_packet(const struct capture_set *set, const struct network_path *path, uint8_t *packet,
		    size_t size);

/* The first of at most three parts starts with the IPv4 header. */
void capture_ipv4(const struct capture_set *set, const struct iovec *parts, unsigned int count);

/* capture_tcp.c */

enum tcp_side {
	TCP_OURS,
	TCP_THEIRS
};

/* A TCP connection as a capture shows it, by enum tcp_side. */
struct tcp_flow {
	struct sockaddr_in ends[2];
	_Atomic uint32_t sent[2];      /* the next sequence numbers */
	_Atomic uint32_t unwritten[2]; /* of those, how many the file does not have yet */
	uint16_t mss;		       /* 0 within a fabric; see tcp_flow_mss() */
};

/* Takes the MSS from a connected socket. */
void tcp_flow_measure(struct tcp_flow *flow, int socket);
/* The most data in one segment. Unless it has been measured, that of a simulated Ethernet. */
uint32_t tcp_flow_mss(const struct tcp_flow *flow);

void capture_tcp_handshake(const struct capture_set *set, struct tcp_flow *flow,
			   enum tcp_side caller);
void capture_tcp_refusal(const struct capture_set *set, struct tcp_flow *flow,
			 enum tcp_side caller);
void capture_tcp_data(const struct capture_set *set, struct tcp_flow *flow, enum tcp_side from,
		      const uint8_t *bytes, size_t length);
/* The flag is TH_FIN or TH_RST. */
void capture_tcp_end(const struct capture_set *set, struct tcp_flow *flow, enum tcp_side from,
		     uint8_t flag);
