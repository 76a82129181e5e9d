// SPDX-License-Identifier: MIT
/* Encodes the LRH, the GRH and IPv6's headers. Those of IPv4 are the wire's own. */
#include "simulator/wire/network.h"

#include <assert.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/wire/crc.h"

enum {
	NEXT_IS_BTH = 0x1b,
	LRH_LOCAL = 2,
	LRH_GLOBAL = 3,
	FLOW_LABEL_MASK = 0xfffff,
	FIRST_SOURCE_PORT = 0xc000,
};

struct lrh {
	uint8_t lane_version;
	uint8_t level_next;
	__be16 dlid;
	__be16 words;
	__be16 slid;
};

/* A packet has those of these that its path calls for. IPv6's header has the form of a GRH. */
struct headers {
	struct lrh lrh;
	struct ibv_grh grh;
	struct udphdr udp;
};
static_assert(sizeof(struct headers) == NETWORK_MAX_HEADERS, "no padding");

enum network_kind network_roce_v2(const union ibv_gid *sgid)
{
	struct in6_addr source;

	memcpy(&source, sgid, sizeof(source));
	return IN6_IS_ADDR_V4MAPPED(&source) ? NETWORK_ROCE_IPV4 : NETWORK_ROCE_IPV6;
}

struct network_path network_path_of(const struct fabric_port *source, uint32_t source_qpn,
				    const struct ibv_ah_attr *path)
{
	struct network_path out = { .slid = source->lid,
				    .dlid = path->dlid,
				    .sl = path->sl,
				    .source_qpn = source_qpn,
				    .route = path->grh };

	port_gid(source, path->grh.sgid_index, &out.sgid);
	if (source->link == LINK_INFINIBAND)
		out.kind = path->is_global ? NETWORK_IB_GLOBAL : NETWORK_IB_LOCAL;
	else if (port_gid_type(source, path->grh.sgid_index) == IBV_GID_TYPE_ROCE_V2)
		out.kind = network_roce_v2(&out.sgid);
	else
		out.kind = NETWORK_ROCE_V1;
	return out;
}

struct network_path network_path_back(const struct network_path *out, uint32_t source_qpn)
{
	struct network_path back = *out;

	back.slid = out->dlid;
	back.dlid = out->slid;
	back.source_qpn = source_qpn;
	back.sgid = out->route.dgid;
	back.route.dgid = out->sgid;
	return back;
}

static __be16 source_port(const struct network_path *path)
{
	return htons(FIRST_SOURCE_PORT | path->source_qpn);
}

static struct roce_envelope envelope_of(const struct network_path *path)
{
	struct roce_envelope envelope = { .source_port = source_port(path),
					  .tos = path->route.traffic_class,
					  .ttl = roce_ttl(path->route.hop_limit) };

	memcpy(&envelope.source, &path->sgid.raw[12], sizeof(envelope.source));
	memcpy(&envelope.destination, &path->route.dgid.raw[12], sizeof(envelope.destination));
	return envelope;
}

static struct headers headers_of(const struct network_path *path, size_t size)
{
	const struct ibv_global_route *route = &path->route;
	const bool is_global = path->kind != NETWORK_IB_LOCAL;
	const bool has_udp = path->kind == NETWORK_ROCE_IPV6;
	const size_t after_grh = (has_udp ? sizeof(struct udphdr) : 0) + size;
	const size_t after_lrh = (is_global ? sizeof(struct ibv_grh) : 0) + after_grh;

	return (struct headers){
		.lrh = { .level_next = path->sl << 4 | (is_global ? LRH_GLOBAL : LRH_LOCAL),
			 .dlid = htons(path->dlid),
			 .words = htons((sizeof(struct lrh) + after_lrh) / 4),
			 .slid = htons(path->slid) },
		.grh = { .version_tclass_flow = htonl(6U << 28 | route->traffic_class << 20 |
						      (route->flow_label & FLOW_LABEL_MASK)),
			 .paylen = htons(after_grh),
			 .next_hdr = has_udp ? IPPROTO_UDP : NEXT_IS_BTH,
			 .hop_limit = route->hop_limit,
			 .sgid = path->sgid,
			 .dgid = route->dgid },
		.udp = { .source = source_port(path),
			 .dest = htons(ROCE_UDP_PORT),
			 .len = htons(after_grh) },
	};
}

/* The ICRC takes what may change on the way as all ones. */
static struct headers invariant(struct headers headers, enum network_kind kind)
{
	if (kind != NETWORK_IB_LOCAL)
		memset(&headers.lrh, 0xff, sizeof(headers.lrh));
	headers.lrh.lane_version |= 0xf0;
	headers.grh.version_tclass_flow |= htonl(0x0fffffff);
	headers.grh.hop_limit = 0xff;
	headers.udp.check = 0xffff;
	return headers;
}

/* IPv6 does not let UDP go without one. */
static uint16_t udp_checksum(const struct headers *headers, const uint8_t *packet, size_t size)
{
	uint16_t sum = internet_sum(headers->udp.len + htons(IPPROTO_UDP), &headers->grh.sgid,
				    sizeof(headers->grh.sgid));

	sum = internet_sum(sum, &headers->grh.dgid, sizeof(headers->grh.dgid));
	sum = internet_sum(sum, &headers->udp, sizeof(headers->udp));
	return (uint16_t)~internet_sum(sum, packet, size) ?: 0xffff;
}

static size_t encode_ipv4(uint8_t *bytes, const struct network_path *path, uint8_t *packet,
			  size_t size)
{
	const struct roce_envelope envelope = envelope_of(path);

	roce_seal(packet, size, &envelope);
	roce_encode_envelope(bytes, &envelope, size);
	return ROCE_ENVELOPE_BYTES;
}

size_t network_encode(uint8_t bytes[NETWORK_MAX_HEADERS], const struct network_path *path,
		      uint8_t *packet, size_t size)
{
	static const struct {
		uint8_t start, end;
	} spans[] = {
		[NETWORK_IB_LOCAL] = { 0, offsetof(struct headers, grh) },
		[NETWORK_IB_GLOBAL] = { 0, offsetof(struct headers, udp) },
		[NETWORK_ROCE_V1] = { offsetof(struct headers, grh),
				      offsetof(struct headers, udp) },
		[NETWORK_ROCE_IPV6] = { offsetof(struct headers, grh), sizeof(struct headers) },
	};
	struct headers headers, masked;
	size_t start, end;

	if (path->kind == NETWORK_ROCE_IPV4)
		return encode_ipv4(bytes, path, packet, size);
	start = spans[path->kind].start;
	end = spans[path->kind].end;
	headers = headers_of(path, size);
	masked = invariant(headers, path->kind);
	icrc_seal(packet, size, &masked, end);
	if (path->kind == NETWORK_ROCE_IPV6)
		headers.udp.check = udp_checksum(&headers, packet, size);
	memcpy(bytes, (const uint8_t *)&headers + start, end - start);
	return end - start;
}

/* IPv4's header lies in the second half. */
void roce_envelope_grh(uint8_t grh[sizeof(struct ibv_grh)], const struct roce_envelope *envelope,
		       size_t size)
{
	const size_t unused = sizeof(struct ibv_grh) - sizeof(struct iphdr);
	uint8_t headers[ROCE_ENVELOPE_BYTES];

	roce_encode_envelope(headers, envelope, size);
	memset(grh, 0, unused);
	memcpy(grh + unused, headers, sizeof(struct iphdr));
}

void network_grh(uint8_t grh[sizeof(struct ibv_grh)], const struct network_path *path, size_t size)
{
	if (path->kind == NETWORK_ROCE_IPV4) {
		const struct roce_envelope envelope = envelope_of(path);

		roce_envelope_grh(grh, &envelope, size);
	} else {
		const struct headers headers = headers_of(path, size);

		memcpy(grh, &headers.grh, sizeof(headers.grh));
	}
}
