// SPDX-License-Identifier: MIT
/* Makes up the headers that a capture shows below the transport: those of IB, RoCE and TCP. */
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/wire/capture.h"
#include "simulator/wire/crc.h"
#include "simulator/wire/roce_packet.h"

enum {
	ETHERTYPE_ROCE = 0x8915,
	NEXT_IS_BTH = 0x1b,
	LRH_LOCAL = 2,
	LRH_GLOBAL = 3,
	VCRC_BYTES = 2,
	BTH_RESERVED_BYTE = 4,
	FLOW_LABEL_MASK = 0xfffff,
	FIRST_SOURCE_PORT = 0xc000,
	TCP_MAX_DATA = 61440,
	MAX_WINDOW_SHIFT = 14,
};

struct lrh {
	uint8_t lane_version;
	uint8_t level_next;
	__be16 dlid;
	__be16 words;
	__be16 slid;
};

/* A packet has those of these that its link calls for. IPv6's header has the form of a GRH. */
struct lower_headers {
	struct lrh lrh;
	struct ibv_grh grh;
	struct udphdr udp;
};

/* The ICRC takes what may change on the way as all ones. */
static void seal(const struct capture_path *path, struct lower_headers headers, uint8_t *packet,
		 size_t size)
{
	uint8_t bth[ROCE_BTH_BYTES];
	uint32_t crc;
	__le32 stored;

	if (path->is_global)
		memset(&headers.lrh, 0xff, sizeof(headers.lrh));
	headers.lrh.lane_version |= 0xf0;
	headers.grh.version_tclass_flow |= htonl(0x0fffffff);
	headers.grh.hop_limit = 0xff;
	headers.udp.check = 0xffff;
	memcpy(bth, packet, sizeof(bth));
	bth[BTH_RESERVED_BYTE] = 0xff;
	crc = crc_32(0, &headers,
		     sizeof(headers.lrh) + (path->is_global ? sizeof(headers.grh) : 0) +
			     (path->over_udp ? sizeof(headers.udp) : 0));
	crc = crc_32(crc, bth, sizeof(bth));
	stored = htole32(crc_32(crc, packet + sizeof(bth), size - sizeof(bth) - sizeof(stored)));
	memcpy(packet + size - sizeof(stored), &stored, sizeof(stored));
}

static __be16 source_port(const struct capture_path *path)
{
	return htons(FIRST_SOURCE_PORT | path->source_qpn);
}

static void over_ipv4(const struct audience *audience, const struct capture_path *path,
		      uint8_t *packet, size_t size)
{
	struct roce_envelope envelope = { .source_port = source_port(path),
					  .tos = path->route.traffic_class,
					  .ttl = path->route.hop_limit };
	uint8_t headers[ROCE_ENVELOPE_BYTES];
	const struct iovec parts[] = { { headers, sizeof(headers) }, { packet, size } };

	memcpy(&envelope.source, &path->sgid.raw[12], sizeof(envelope.source));
	memcpy(&envelope.destination, &path->route.dgid.raw[12], sizeof(envelope.destination));
	roce_seal(packet, size, &envelope);
	roce_encode_envelope(headers, &envelope, size);
	capture_ethernet(audience, ETHERTYPE_IP, parts, ARRAY_SIZE(parts));
}

/* One's complement arithmetic, over whole 16-bit words. */
static uint16_t add_words(uint32_t sum, const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i += sizeof(uint16_t)) {
		uint16_t word;

		memcpy(&word, (const uint8_t *)bytes + i, sizeof(word));
		sum += word;
	}
	sum = (sum & 0xffff) + (sum >> 16);
	return sum + (sum >> 16);
}

/* IPv6 does not let UDP go without one. */
static uint16_t udp_checksum(const struct lower_headers *headers, const uint8_t *packet,
			     size_t size)
{
	uint16_t sum = add_words(headers->udp.len + htons(IPPROTO_UDP), &headers->grh.sgid,
				 sizeof(headers->grh.sgid));

	sum = add_words(sum, &headers->grh.dgid, sizeof(headers->grh.dgid));
	sum = add_words(sum, &headers->udp, sizeof(headers->udp));
	return (uint16_t)~add_words(sum, packet, size) ?: 0xffff;
}

void capture_transport(const struct audience *audience, const struct capture_path *path,
		       uint8_t *packet, size_t size)
{
	const struct ibv_global_route *route = &path->route;
	const size_t grh_size = path->is_global ? sizeof(struct ibv_grh) : 0;
	const size_t udp_size = path->over_udp ? sizeof(struct udphdr) : 0;
	struct lower_headers headers = {
		.lrh = { .level_next = path->sl << 4 | (path->is_global ? LRH_GLOBAL : LRH_LOCAL),
			 .dlid = htons(path->dlid),
			 .words = htons((sizeof(struct lrh) + grh_size + size) / 4),
			 .slid = htons(path->slid) },
		.grh = { .version_tclass_flow = htonl(6U << 28 | route->traffic_class << 20 |
						      (route->flow_label & FLOW_LABEL_MASK)),
			 .paylen = htons(udp_size + size),
			 .next_hdr = path->over_udp ? IPPROTO_UDP : NEXT_IS_BTH,
			 .hop_limit = route->hop_limit,
			 .sgid = path->sgid,
			 .dgid = route->dgid },
		.udp = { .source = source_port(path),
			 .dest = htons(ROCE_UDP_PORT),
			 .len = htons(udp_size + size) },
	};
	uint8_t vcrc[VCRC_BYTES] = { 0 };
	const struct iovec parts[] = { { &headers.lrh, sizeof(headers.lrh) },
				       { &headers.grh, grh_size + udp_size },
				       { packet, size },
				       { vcrc, sizeof(vcrc) } };
	struct in6_addr source;

	memcpy(&source, &path->sgid, sizeof(source));
	if (path->over_udp && IN6_IS_ADDR_V4MAPPED(&source)) {
		over_ipv4(audience, path, packet, size);
		return;
	}
	seal(path, headers, packet, size);
	if (path->over_udp)
		headers.udp.check = udp_checksum(&headers, packet, size);
	if (path->port->link == LINK_INFINIBAND)
		capture_infiniband(audience, parts, ARRAY_SIZE(parts));
	else
		capture_ethernet(audience, path->over_udp ? ETHERTYPE_IPV6 : ETHERTYPE_ROCE,
				 parts + 1, 2);
}

void tcp_flow_measure(struct tcp_flow *flow, int socket)
{
	int mss = TCP_MSS_DEFAULT;

	getsockopt(socket, IPPROTO_TCP, TCP_MAXSEG, &mss, &(socklen_t){ sizeof(mss) });
	flow->mss = MIN(mss, TCP_MAX_DATA);
}

uint32_t tcp_flow_mss(const struct tcp_flow *flow)
{
	return flow->mss ?: ETHERNET_MTU - sizeof(struct iphdr) - sizeof(struct tcphdr);
}

/* A SYN's bytes are its options. */
static void record_segment(const struct audience *audience, struct tcp_flow *flow,
			   enum tcp_side from, uint8_t flags, const uint8_t *bytes, size_t length)
{
	const struct sockaddr_in *source = &flow->ends[from], *destination = &flow->ends[!from];
	const uint32_t advance = flags & (TH_SYN | TH_FIN) ? 1 : length;
	struct iphdr ip = { .version = IPVERSION,
			    .ihl = sizeof(ip) / 4,
			    .tot_len = htons(sizeof(ip) + sizeof(struct tcphdr) + length),
			    .frag_off = htons(IP_DF),
			    .ttl = IPDEFTTL,
			    .protocol = IPPROTO_TCP,
			    .saddr = source->sin_addr.s_addr,
			    .daddr = destination->sin_addr.s_addr };
	struct tcphdr tcp = { .th_sport = source->sin_port,
			      .th_dport = destination->sin_port,
			      .th_seq = htonl(atomic_fetch_add(&flow->sent[from], advance)),
			      .th_ack = flags & TH_ACK ? htonl(flow->sent[!from]) : 0,
			      .th_off = (sizeof(tcp) + (flags & TH_SYN ? length : 0)) / 4,
			      .th_flags = flags,
			      .th_win = htons(TCP_MAXWIN) };
	const struct iovec parts[] = { { &ip, sizeof(ip) },
				       { &tcp, sizeof(tcp) },
				       { (uint8_t *)bytes, length } };

	ip.check = ~add_words(0, &ip, sizeof(ip));
	capture_ethernet(audience, ETHERTYPE_IP, parts, ARRAY_SIZE(parts));
}

/* Large segments and the largest window, so that no analyser takes a long message for a stall. */
static const uint8_t syn_options[] = { TCPOPT_MAXSEG,	    TCPOLEN_MAXSEG,  TCP_MAX_DATA >> 8,
				       TCP_MAX_DATA & 0xff, TCPOPT_NOP,	     TCPOPT_WINDOW,
				       TCPOLEN_WINDOW,	    MAX_WINDOW_SHIFT };

void capture_tcp_handshake(const struct audience *audience, struct tcp_flow *flow,
			   enum tcp_side caller)
{
	record_segment(audience, flow, caller, TH_SYN, syn_options, sizeof(syn_options));
	record_segment(audience, flow, !caller, TH_SYN | TH_ACK, syn_options, sizeof(syn_options));
	record_segment(audience, flow, caller, TH_ACK, NULL, 0);
}

void capture_tcp_refusal(const struct audience *audience, struct tcp_flow *flow,
			 enum tcp_side caller)
{
	record_segment(audience, flow, caller, TH_SYN, syn_options, sizeof(syn_options));
	capture_tcp_end(audience, flow, !caller, TH_RST);
}

void capture_tcp_data(const struct audience *audience, struct tcp_flow *flow, enum tcp_side from,
		      const uint8_t *bytes, size_t length)
{
	for (size_t done = 0; done < length; done += TCP_MAX_DATA)
		record_segment(audience, flow, from, TH_PUSH | TH_ACK, bytes + done,
			       MIN(length - done, TCP_MAX_DATA));
}

void capture_tcp_end(const struct audience *audience, struct tcp_flow *flow, enum tcp_side from,
		     uint8_t flag)
{
	record_segment(audience, flow, from, flag | TH_ACK, NULL, 0);
}
