// SPDX-License-Identifier: MIT
/*
 * Capture files. Each packet is one append, so any thread of any process may add one with any lock
 * held. All of these keep errno, and none is a cancellation point.
 */
#pragma once

#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/uio.h>

#include "simulator/fabric/fabric.h"

enum {
	CAPTURE_MAX_PARTS = 6,
	MAX_AUDIENCE = 1 + GROUP_MAX_MEMBERS,
};

/* The files that are to show a packet. */
struct audience {
	unsigned int count;
	int fds[MAX_AUDIENCE];
	uint64_t inodes[MAX_AUDIENCE];
};

/* This process's file, if it has one. */
extern struct audience own_capture;

/* Makes the file this process's own, before it has a device. Failures have been reported. */
int capture_open(const char *path, bool afresh);

static inline bool capture_is_on(void)
{
	return own_capture.count;
}

/* Tells the fabric of this process's file, or that it has none, before it has any QP or id. */
void capture_announce(void);

/*
 * Local traffic is written by the process that carries it, to the files of all who take part.
 * An audience starts as a copy of own_capture.
 */
void audience_add(struct audience *audience, process_id process);
void audience_close(const struct audience *audience);

/* A packet from its LRH to its VCRC. */
void capture_infiniband(const struct audience *audience, const struct iovec *parts,
			unsigned int count);

/* What follows an Ethernet header of that type. The first part is an IP header, or a GRH. */
void capture_ethernet(const struct audience *audience, uint16_t type, const struct iovec *parts,
		      unsigned int count);

static inline void capture_ip_packet(const struct iovec *parts, unsigned int count)
{
	capture_ethernet(&own_capture, ETHERTYPE_IP, parts, count);
}

/* Where a packet with InfiniBand's transport headers goes. */
struct capture_path {
	const struct fabric_port *port; /* at either end */
	bool is_global;
	bool over_udp;
	uint16_t slid, dlid;
	uint8_t sl;
	uint32_t source_qpn;
	union ibv_gid sgid;
	struct ibv_global_route route;
};

/* Adds the ICRC to a packet from roce_encode(), and the headers that its link puts before it. */
void capture_transport(const struct audience *audience, const struct capture_path *path,
		       uint8_t *packet, size_t size);

enum tcp_side {
	TCP_OURS,
	TCP_THEIRS
};

/* A TCP connection as a capture shows it, by enum tcp_side. */
struct tcp_flow {
	struct sockaddr_in ends[2];
	_Atomic uint32_t sent[2]; /* the next sequence numbers */
	uint16_t mss;		  /* 0 within a fabric; see tcp_flow_mss() */
};

/* Takes the MSS from a connected socket. */
void tcp_flow_measure(struct tcp_flow *flow, int socket);
/* The most data in one segment. Unless it has been measured, that of a simulated Ethernet. */
uint32_t tcp_flow_mss(const struct tcp_flow *flow);

void capture_tcp_handshake(const struct audience *audience, struct tcp_flow *flow,
			   enum tcp_side caller);
void capture_tcp_refusal(const struct audience *audience, struct tcp_flow *flow,
			 enum tcp_side caller);
void capture_tcp_data(const struct audience *audience, struct tcp_flow *flow, enum tcp_side from,
		      const uint8_t *bytes, size_t length);
/* The flag is TH_FIN or TH_RST. */
void capture_tcp_end(const struct audience *audience, struct tcp_flow *flow, enum tcp_side from,
		     uint8_t flag);
