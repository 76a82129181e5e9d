// SPDX-License-Identifier: MIT
/*
 * What lies below InfiniBand's transport headers: the LRH and GRH, or IP and UDP. A packet within
 * the fabric needs these only for a capture, and for the start of a datagram's receive buffer.
 */
#pragma once

#include "simulator/fabric/fabric.h"
#include "simulator/wire/roce/roce_packet.h"

enum network_kind {
	NETWORK_IB_LOCAL,  /* LRH */
	NETWORK_IB_GLOBAL, /* LRH and GRH */
	NETWORK_ROCE_V1,   /* GRH */
	NETWORK_ROCE_IPV4, /* v2: IPv4 and UDP */
	NETWORK_ROCE_IPV6, /* v2: IPv6 and UDP */
};

struct network_path {
	enum network_kind kind;
	uint16_t slid, dlid;
	uint8_t sl;
	uint32_t source_qpn; /* chooses UDP's source port */
	union ibv_gid sgid;
	struct ibv_global_route route;
};

/* The kind of RoCE v2 that goes with a source GID. */
enum network_kind network_roce_v2(const union ibv_gid *sgid);

struct network_path network_path_of(const struct fabric_port *source, uint32_t source_qpn,
				    const struct ibv_ah_attr *path);
struct network_path network_path_back(const struct network_path *out, uint32_t source_qpn);

/*
 * Writes the ICRC into an encoded packet of that size, and the headers that precede it on the path.
 * Returns their length.
 */
size_t network_encode(uint8_t bytes[NETWORK_MAX_HEADERS], const struct network_path *path,
		      uint8_t *packet, size_t size);

/* What precedes a datagram in its receive buffer, given the size of its packet. */
void network_grh(uint8_t grh[sizeof(struct ibv_grh)], const struct network_path *path, size_t size);
/* The same for one that has come from a socket. */
void roce_envelope_grh(uint8_t grh[sizeof(struct ibv_grh)], const struct roce_envelope *envelope,
		       size_t size);
