// SPDX-License-Identifier: MIT
/* The 40 bytes that precede a datagram in its receive buffer. */
#include <netinet/ip.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/internal.h"

enum {
	BTH_BYTES = 12,
	DETH_BYTES = 8,
	ICRC_BYTES = 4,
	UDP_BYTES = 8,
	NEXT_IS_BTH = 0x1b
};

static_assert(sizeof(struct ibv_grh) == GRH_BYTES, "GRH");

static __be16 ip_checksum(const struct iphdr *header)
{
	uint16_t words[sizeof(*header) / 2];
	uint32_t sum = 0;

	memcpy(words, header, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

void grh_encode(uint8_t bytes[GRH_BYTES], const union ibv_gid *sgid,
		const struct ibv_global_route *route, bool over_udp, const struct message *message)
{
	const uint32_t length = (over_udp ? UDP_BYTES : 0) + BTH_BYTES + DETH_BYTES +
				(message->header->has_immediate ? 4 : 0) +
				((message->length + 3) & ~3U) + ICRC_BYTES;
	const struct ibv_grh grh = {
		.version_tclass_flow = htonl(6U << 28 | route->traffic_class << 20 |
					     (route->flow_label & 0xfffff)),
		.paylen = htons(length),
		.next_hdr = over_udp ? IPPROTO_UDP : NEXT_IS_BTH,
		.hop_limit = route->hop_limit,
		.sgid = *sgid,
		.dgid = route->dgid,
	};
	struct iphdr ipv4 = { .version = 4,
			      .ihl = sizeof(ipv4) / 4,
			      .tos = route->traffic_class,
			      .tot_len = htons(sizeof(ipv4) + length),
			      .frag_off = htons(IP_DF),
			      .ttl = route->hop_limit,
			      .protocol = IPPROTO_UDP };
	struct in6_addr source;

	memcpy(&source, sgid, sizeof(source));
	if (!over_udp || !IN6_IS_ADDR_V4MAPPED(&source)) {
		memcpy(bytes, &grh, GRH_BYTES);
		return;
	}
	/* RoCE v2 over IPv4 puts the IP header in the second half. */
	ipv4.saddr = source.s6_addr32[3];
	memcpy(&ipv4.daddr, &route->dgid.raw[12], sizeof(ipv4.daddr));
	ipv4.check = ip_checksum(&ipv4);
	memset(bytes, 0, GRH_BYTES - sizeof(ipv4));
	memcpy(bytes + GRH_BYTES - sizeof(ipv4), &ipv4, sizeof(ipv4));
}

void grh_build(uint8_t bytes[GRH_BYTES], const struct fabric_port *source,
	       const struct ibv_ah_attr *path, const struct message *message)
{
	const unsigned int index = path->grh.sgid_index;
	union ibv_gid sgid;

	port_gid(source, index, &sgid);
	grh_encode(bytes, &sgid, &path->grh, port_gid_type(source, index) == IBV_GID_TYPE_ROCE_V2,
		   message);
}
