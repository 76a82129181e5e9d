// SPDX-License-Identifier: MIT
/* Path records: what a subnet administrator would say of two ports, in each form that it takes. */
#include <infiniband/sa.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/hca/hca.h"
#include "simulator/kernel/cm/address/route.h"

enum {
	PACKET_LIFE = 16, /* 4.096 microseconds times 2 to this power */
	ROCE_HOP_LIMIT = 64,
	SELECT_EXACTLY = 2,
	SELECTOR_SHIFT = 6,
	VALUE_MASK = (1 << SELECTOR_SHIFT) - 1,
	REVERSIBLE = 0x80,
	ROCE_GID_LINK_LOCAL_V2 = 1,
};

static_assert(sizeof(struct ibv_path_data) == sizeof(struct ib_path_rec_data),
	      "libibverbs names the fields of the kernel's record");

static unsigned int roce_gid_index(const union endpoint *address)
{
	if (address->family == AF_INET)
		return ROCE_GID_IPV4_V2;
	if (address->family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&address->ipv6.sin6_addr))
		return ROCE_GID_IPV6_V2;
	return ROCE_GID_LINK_LOCAL_V2;
}

union ibv_gid gid_for(const struct fabric_port *port, const union endpoint *address)
{
	union ibv_gid gid;

	if (address->family == AF_IB && !endpoint_is_any(address))
		return address->ib.gid;
	port_gid(port, port->link == LINK_ROCE ? roce_gid_index(address) : 0, &gid);
	return gid;
}

union ibv_gid peer_gid(const struct cm_id *id)
{
	const struct in6_addr address = endpoint_address(&id->destination);
	union ibv_gid gid = { .raw = { 0 } };

	if (id->peer_port)
		return gid_for(id->peer_port, &id->destination);
	if (id->peer.link)
		memcpy(&gid, &address, sizeof(gid));
	return gid;
}

/* All simulated ports are four lanes wide, or Ethernet of the same rate. */
static enum ibv_rate rate_of(const struct ibv_port_attr *attr)
{
	if (attr->active_width == 1 || attr->active_speed == 1)
		return IBV_RATE_10_GBPS;
	if (attr->active_speed == 2)
		return IBV_RATE_20_GBPS;
	return attr->active_speed <= 8 ? IBV_RATE_40_GBPS : IBV_RATE_56_GBPS;
}

struct ib_user_path_rec path_to(const struct cm_id *id, const union ibv_gid *gid, uint16_t lid)
{
	const union ibv_gid own = gid_for(id->port, &id->source);
	const bool roce = id->port->link == LINK_ROCE;
	struct ibv_port_attr near, far;
	struct ib_user_path_rec path;

	hca_query_port(id->port, &near);
	hca_query_port(id->peer_port ?: id->port, &far);
	path = (struct ib_user_path_rec){
		.dlid = htons(lid),
		.slid = htons(id->port->lid),
		.reversible = 1,
		.mtu = near.active_mtu < far.active_mtu ? near.active_mtu : far.active_mtu,
		.pkey = htons(DEFAULT_PKEY),
		.hop_limit = roce ? ROCE_HOP_LIMIT : 0,
		.traffic_class = roce ? id->type_of_service : 0,
		.numb_path = 1,
		.mtu_selector = SELECT_EXACTLY,
		.rate_selector = SELECT_EXACTLY,
		.rate = rate_of(near.active_speed < far.active_speed ? &near : &far),
		.packet_life_time_selector = SELECT_EXACTLY,
		.packet_life_time = PACKET_LIFE,
	};
	/* With no subnet administrator to ask, Linux takes the option, and the REQ then carries it.
	 */
	if (roce && id->ack_timeout >= 0)
		path.packet_life_time = id->ack_timeout ? id->ack_timeout - 1 : 0;
	memcpy(path.dgid, gid, sizeof(path.dgid));
	memcpy(path.sgid, &own, sizeof(path.sgid));
	return path;
}

struct ib_user_path_rec path_reversed(const struct ib_user_path_rec *path)
{
	struct ib_user_path_rec reversed = *path;

	memcpy(reversed.dgid, path->sgid, sizeof(reversed.dgid));
	memcpy(reversed.sgid, path->dgid, sizeof(reversed.sgid));
	reversed.dlid = path->slid;
	reversed.slid = path->dlid;
	return reversed;
}

/* From the top, because each RoCE v2 entry follows its v1 twin. */
static unsigned int gid_index(const struct fabric_port *port, const uint8_t *wanted)
{
	unsigned int index = ROCE_GIDS - 1;
	union ibv_gid gid;

	while (index && !(port_gid(port, index, &gid) && !memcmp(gid.raw, wanted, sizeof(gid))))
		index--;
	return index;
}

struct ib_uverbs_ah_attr path_address_vector(const struct fabric_port *port,
					     const struct ib_user_path_rec *path)
{
	struct ib_uverbs_ah_attr vector = {
		.dlid = ntohs(path->dlid),
		.sl = path->sl,
		.static_rate = path->rate,
		.is_global = port->link == LINK_ROCE || path->hop_limit ||
			     ntohs(path->dlid) >= MULTICAST_LID_BASE,
		.port_num = port->number,
	};

	if (vector.is_global) {
		memcpy(vector.grh.dgid, path->dgid, sizeof(vector.grh.dgid));
		vector.grh.flow_label = ntohl(path->flow_label);
		vector.grh.sgid_index = gid_index(port, path->sgid);
		vector.grh.hop_limit = path->hop_limit;
		vector.grh.traffic_class = path->traffic_class;
	}
	return vector;
}

struct ib_path_rec_data path_pack(const struct ib_user_path_rec *path, __be64 service_id)
{
	struct ib_path_rec_data record = { .flags = PATH_FLAGS };
	struct ibv_path_record wire = {
		.service_id = service_id,
		.dlid = path->dlid,
		.slid = path->slid,
		.flowlabel_hoplimit = htonl(ntohl(path->flow_label) << 8 | path->hop_limit),
		.tclass = path->traffic_class,
		.reversible_numpath = (path->reversible ? REVERSIBLE : 0) | path->numb_path,
		.pkey = path->pkey,
		.qosclass_sl = htons(path->sl),
		.mtu = path->mtu_selector << SELECTOR_SHIFT | path->mtu,
		.rate = path->rate_selector << SELECTOR_SHIFT | path->rate,
		.packetlifetime =
			path->packet_life_time_selector << SELECTOR_SHIFT | path->packet_life_time,
		.preference = path->preference,
	};

	memcpy(&wire.dgid, path->dgid, sizeof(wire.dgid));
	memcpy(&wire.sgid, path->sgid, sizeof(wire.sgid));
	memcpy(record.path_rec, &wire, sizeof(wire));
	return record;
}

struct ib_user_path_rec path_unpack(const struct ib_path_rec_data *record)
{
	struct ibv_path_record wire;
	struct ib_user_path_rec path;

	memcpy(&wire, record->path_rec, sizeof(wire));
	path = (struct ib_user_path_rec){
		.dlid = wire.dlid,
		.slid = wire.slid,
		.flow_label = htonl(ntohl(wire.flowlabel_hoplimit) >> 8 & 0xfffff),
		.reversible = !!(wire.reversible_numpath & REVERSIBLE),
		.mtu = wire.mtu & VALUE_MASK,
		.pkey = wire.pkey,
		.hop_limit = ntohl(wire.flowlabel_hoplimit),
		.traffic_class = wire.tclass,
		.numb_path = wire.reversible_numpath & ~REVERSIBLE,
		.sl = ntohs(wire.qosclass_sl) & 0xf,
		.mtu_selector = wire.mtu >> SELECTOR_SHIFT,
		.rate_selector = wire.rate >> SELECTOR_SHIFT,
		.rate = wire.rate & VALUE_MASK,
		.packet_life_time_selector = wire.packetlifetime >> SELECTOR_SHIFT,
		.packet_life_time = wire.packetlifetime & VALUE_MASK,
		.preference = wire.preference,
	};
	memcpy(path.dgid, &wire.dgid, sizeof(path.dgid));
	memcpy(path.sgid, &wire.sgid, sizeof(path.sgid));
	return path;
}
