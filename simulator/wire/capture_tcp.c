// SPDX-License-Identifier: MIT
/* Makes up the TCP headers that a capture shows round iWARP's frames. */
#include <netinet/ip.h>
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/wire/capture.h"
#include "simulator/wire/crc.h"

enum {
	TCP_MAX_DATA = 61440,
	MAX_WINDOW_SHIFT = 14,
};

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

/* Wireshark does not decode a segment that comes after its acknowledgement. */
static uint32_t acknowledgement(const struct tcp_flow *flow, enum tcp_side of)
{
	const uint32_t sent = flow->sent[of];

	return sent - flow->unwritten[of];
}

static uint32_t take_sequence(struct tcp_flow *flow, enum tcp_side from, uint32_t count)
{
	flow->unwritten[from] += count;
	return atomic_fetch_add(&flow->sent[from], count);
}

/* A SYN's bytes are its options. */
static void record_segment(const struct capture_set *set, struct tcp_flow *flow, enum tcp_side from,
			   uint8_t flags, const uint8_t *bytes, size_t length)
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
			      .th_seq = htonl(take_sequence(flow, from, advance)),
			      .th_ack = flags & TH_ACK ? htonl(acknowledgement(flow, !from)) : 0,
			      .th_off = (sizeof(tcp) + (flags & TH_SYN ? length : 0)) / 4,
			      .th_flags = flags,
			      .th_win = htons(TCP_MAXWIN) };
	const struct iovec parts[] = { { &ip, sizeof(ip) },
				       { &tcp, sizeof(tcp) },
				       { (uint8_t *)bytes, length } };

	ip.check = ~internet_sum(0, &ip, sizeof(ip));
	capture_ipv4(set, parts, ARRAY_SIZE(parts));
	flow->unwritten[from] -= advance;
}

/* The largest window, so that no analyser takes a long message for a stall. */
static void record_syn(const struct capture_set *set, struct tcp_flow *flow, enum tcp_side from,
		       uint8_t flags)
{
	const uint32_t mss = tcp_flow_mss(flow);
	const uint8_t options[] = {
		TCPOPT_MAXSEG, TCPOLEN_MAXSEG, mss >> 8,       mss & 0xff,
		TCPOPT_NOP,    TCPOPT_WINDOW,  TCPOLEN_WINDOW, MAX_WINDOW_SHIFT
	};

	record_segment(set, flow, from, TH_SYN | flags, options, sizeof(options));
}

void capture_tcp_handshake(const struct capture_set *set, struct tcp_flow *flow,
			   enum tcp_side caller)
{
	record_syn(set, flow, caller, 0);
	record_syn(set, flow, !caller, TH_ACK);
	record_segment(set, flow, caller, TH_ACK, NULL, 0);
}

void capture_tcp_refusal(const struct capture_set *set, struct tcp_flow *flow, enum tcp_side caller)
{
	record_syn(set, flow, caller, 0);
	capture_tcp_end(set, flow, !caller, TH_RST);
}

void capture_tcp_data(const struct capture_set *set, struct tcp_flow *flow, enum tcp_side from,
		      const uint8_t *bytes, size_t length)
{
	for (size_t done = 0; done < length; done += TCP_MAX_DATA)
		record_segment(set, flow, from, TH_PUSH | TH_ACK, bytes + done,
			       MIN(length - done, TCP_MAX_DATA));
}

void capture_tcp_end(const struct capture_set *set, struct tcp_flow *flow, enum tcp_side from,
		     uint8_t flag)
{
	record_segment(set, flow, from, flag | TH_ACK, NULL, 0);
}
