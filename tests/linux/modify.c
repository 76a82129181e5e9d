// SPDX-License-Identifier: MIT
/* ibv_modify_qp: each transition, each attribute of each, each attribute's values, and paths. */
#include "tests/linux/probe.h"

#include <arpa/inet.h>
#include <stddef.h>

#define ATTRIBUTE(suffix)                               \
	{                                               \
		.name = #suffix, .bit = IBV_QP_##suffix \
	}

static const struct attribute {
	const char *name;
	int bit;
} attributes[] = {
	ATTRIBUTE(STATE),
	ATTRIBUTE(CUR_STATE),
	ATTRIBUTE(EN_SQD_ASYNC_NOTIFY),
	ATTRIBUTE(ACCESS_FLAGS),
	ATTRIBUTE(PKEY_INDEX),
	ATTRIBUTE(PORT),
	ATTRIBUTE(QKEY),
	ATTRIBUTE(AV),
	ATTRIBUTE(PATH_MTU),
	ATTRIBUTE(TIMEOUT),
	ATTRIBUTE(RETRY_CNT),
	ATTRIBUTE(RNR_RETRY),
	ATTRIBUTE(RQ_PSN),
	ATTRIBUTE(MAX_QP_RD_ATOMIC),
	ATTRIBUTE(ALT_PATH),
	ATTRIBUTE(MIN_RNR_TIMER),
	ATTRIBUTE(SQ_PSN),
	ATTRIBUTE(MAX_DEST_RD_ATOMIC),
	ATTRIBUTE(PATH_MIG_STATE),
	ATTRIBUTE(CAP),
	ATTRIBUTE(DEST_QPN),
	ATTRIBUTE(RATE_LIMIT),
};

static const enum ibv_qp_state states[] = { IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS,
					    IBV_QPS_SQD,   IBV_QPS_SQE,	 IBV_QPS_ERR };

static const struct transition {
	enum ibv_qp_state from, to;
} legal_transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT }, { IBV_QPS_INIT, IBV_QPS_INIT },
	{ IBV_QPS_INIT, IBV_QPS_RTR },	 { IBV_QPS_RTR, IBV_QPS_RTS },
	{ IBV_QPS_RTS, IBV_QPS_RTS },	 { IBV_QPS_RTS, IBV_QPS_SQD },
	{ IBV_QPS_SQD, IBV_QPS_SQD },	 { IBV_QPS_SQD, IBV_QPS_RTS },
	{ IBV_QPS_INIT, IBV_QPS_ERR },	 { IBV_QPS_INIT, IBV_QPS_RESET },
};

/* SQE takes a failed request, and on iWARP the connected states take the CM. */
static bool can_reach(enum ibv_qp_state state)
{
	if (probe.is_iwarp)
		return state == IBV_QPS_RESET || state == IBV_QPS_INIT || state == IBV_QPS_ERR;
	return state != IBV_QPS_SQE;
}

static void try_transition(enum ibv_qp_type type, struct transition step, int toggled,
			   enum ibv_qp_state claimed)
{
	struct ibv_qp *qp = loopback_qp(type, step.from);
	struct ibv_qp_attr attr = loopback_attributes(qp);

	attr.qp_state = step.to;
	attr.cur_qp_state = claimed;
	note_errno("result",
		   ibv_modify_qp(qp, &attr, required_mask(type, step.from, step.to) ^ toggled));
	note_state(qp);
	destroy_qp(qp);
}

static void try_masks(enum ibv_qp_type type, struct transition step)
{
	const int required = required_mask(type, step.from, step.to);

	FOR_EACH(attribute, attributes) {
		try_transition(type, step, attribute->bit, step.from);
		report("%s %s>%s %s %s", type_name(type), state_name(step.from),
		       state_name(step.to), required & attribute->bit ? "without" : "with",
		       attribute->name);
	}
	FOR_EACH(claimed, states) {
		if (step.to != IBV_QPS_RTS || *claimed == step.from)
			continue;
		try_transition(type, step, IBV_QP_CUR_STATE, *claimed);
		report("%s %s>RTS claiming %s", type_name(type), state_name(step.from),
		       state_name(*claimed));
	}
}

void try_transitions(void)
{
	FOR_EACH_TYPE(type) {
		FOR_EACH(from, states) {
			FOR_EACH(to, states) {
				if (!can_reach(*from))
					continue;
				try_transition(*type, (struct transition){ *from, *to }, 0, *from);
				report("%s %s>%s", type_name(*type), state_name(*from),
				       state_name(*to));
			}
		}
		/* iWARP has no rules for masks, so that one transition shows all there is. */
		for (size_t i = 0; i < (probe.is_iwarp ? 1 : COUNT_OF(legal_transitions)); i++)
			try_masks(*type, legal_transitions[i]);
	}
}

struct value {
	const char *field, *text;
	size_t offset, size;
	uint32_t number;
	enum ibv_qp_type type;
	struct transition step;
};

#define NAMED_VALUE(when, qp_type, member, label, value)                                           \
	{                                                                                          \
		.field = #member, .text = (label), .offset = offsetof(struct ibv_qp_attr, member), \
		.size = sizeof((struct ibv_qp_attr){ 0 }.member), .number = (value),               \
		.type = IBV_QPT_##qp_type, .step = (when)                                          \
	}
#define VALUE(step, type, field, number) NAMED_VALUE(step, type, field, #number, number)

static void set_field(struct ibv_qp_attr *attr, const struct value *value)
{
	const uint8_t byte = value->number;
	const uint16_t half = value->number;
	char *field = (char *)attr + value->offset;

	if (value->size == sizeof(byte))
		memcpy(field, &byte, sizeof(byte));
	else if (value->size == sizeof(half))
		memcpy(field, &half, sizeof(half));
	else
		memcpy(field, &value->number, sizeof(value->number));
}

static void try_value(const struct value *value)
{
	struct ibv_qp *qp = loopback_qp(value->type, value->step.from);
	struct ibv_qp_attr attr = loopback_attributes(qp), queried;
	const int mask = required_mask(value->type, value->step.from, value->step.to);
	struct ibv_qp_init_attr init;

	attr.qp_state = value->step.to;
	set_field(&attr, value);
	if (note_errno("result", ibv_modify_qp(qp, &attr, mask))) {
		NEED(!ibv_query_qp(qp, &queried, mask, &init));
		note_flag("kept", !memcmp((char *)&attr + value->offset,
					  (char *)&queried + value->offset, value->size));
	}
	destroy_qp(qp);
	report("%s %s %s", type_name(value->type), value->field, value->text);
}

void try_attributes(void)
{
	const struct transition init = { IBV_QPS_RESET, IBV_QPS_INIT },
				rtr = { IBV_QPS_INIT, IBV_QPS_RTR },
				rts = { IBV_QPS_RTR, IBV_QPS_RTS };
	const struct ibv_device_attr *device = &probe.device;
	const struct value values[] = {
		VALUE(init, RC, qp_state, 7),
		VALUE(init, RC, port_num, 0),
		NAMED_VALUE(init, RC, port_num, "most+1", device->phys_port_cnt + 1),
		NAMED_VALUE(init, RC, pkey_index, "most", probe.port.pkey_tbl_len - 1),
		NAMED_VALUE(init, RC, pkey_index, "most+1", probe.port.pkey_tbl_len),
		VALUE(init, RC, qp_access_flags, 0),
		VALUE(init, RC, qp_access_flags, IBV_ACCESS_LOCAL_WRITE),
		VALUE(init, RC, qp_access_flags, IBV_ACCESS_REMOTE_WRITE),
		VALUE(init, RC, qp_access_flags, IBV_ACCESS_MW_BIND),
		VALUE(init, UC, qp_access_flags, IBV_ACCESS_REMOTE_WRITE),
		VALUE(init, UD, qkey, 0),
		VALUE(init, UD, qkey, 0x7fffffff),
		VALUE(rtr, RC, path_mtu, 0),
		VALUE(rtr, RC, path_mtu, IBV_MTU_256),
		VALUE(rtr, RC, path_mtu, IBV_MTU_512),
		VALUE(rtr, RC, path_mtu, IBV_MTU_4096),
		VALUE(rtr, RC, path_mtu, 6),
		VALUE(rtr, UC, path_mtu, 6),
		VALUE(rtr, RC, dest_qp_num, 0),
		VALUE(rtr, RC, dest_qp_num, 0xffffff),
		VALUE(rtr, RC, dest_qp_num, 0x1000000),
		VALUE(rtr, RC, rq_psn, 0xffffff),
		VALUE(rtr, RC, rq_psn, 0x1000000),
		VALUE(rtr, RC, max_dest_rd_atomic, 0),
		VALUE(rtr, RC, max_dest_rd_atomic, 3),
		NAMED_VALUE(rtr, RC, max_dest_rd_atomic, "most", device->max_qp_rd_atom),
		NAMED_VALUE(rtr, RC, max_dest_rd_atomic, "most+1", device->max_qp_rd_atom + 1),
		VALUE(rtr, RC, min_rnr_timer, 0),
		VALUE(rtr, RC, min_rnr_timer, 31),
		VALUE(rtr, RC, min_rnr_timer, 32),
		VALUE(rtr, RC, ah_attr.sl, 7),
		VALUE(rtr, RC, ah_attr.sl, 16),
		VALUE(rtr, RC, ah_attr.grh.hop_limit, 1),
		VALUE(rtr, RC, ah_attr.grh.traffic_class, 0xfc),
		VALUE(rtr, RC, ah_attr.grh.flow_label, 0xfffff),
		VALUE(rts, RC, sq_psn, 0xffffff),
		VALUE(rts, RC, sq_psn, 0x1000000),
		VALUE(rts, RC, timeout, 0),
		VALUE(rts, RC, timeout, 31),
		VALUE(rts, RC, timeout, 32),
		VALUE(rts, RC, retry_cnt, 0),
		VALUE(rts, RC, retry_cnt, 7),
		VALUE(rts, RC, retry_cnt, 8),
		VALUE(rts, RC, rnr_retry, 0),
		VALUE(rts, RC, rnr_retry, 7),
		VALUE(rts, RC, rnr_retry, 8),
		VALUE(rts, RC, max_rd_atomic, 0),
		VALUE(rts, RC, max_rd_atomic, 3),
		NAMED_VALUE(rts, RC, max_rd_atomic, "most", device->max_qp_init_rd_atom),
		NAMED_VALUE(rts, RC, max_rd_atomic, "most+1", device->max_qp_init_rd_atom + 1),
	};

	if (probe.is_iwarp)
		return;
	FOR_EACH(value, values)
		try_value(value);
}

static void try_path(struct ibv_ah_attr path, const char *name)
{
	FOR_EACH_TYPE(type) {
		struct ibv_qp *qp = loopback_qp(*type, IBV_QPS_INIT);
		struct ibv_qp_attr attr = loopback_attributes(qp);

		attr.qp_state = IBV_QPS_RTR;
		attr.ah_attr = path;
		if (*type == IBV_QPT_UD) {
			struct ibv_ah *ah = ibv_create_ah(probe.pd, &path);

			if (note_object("result", ah))
				NEED(!ibv_destroy_ah(ah));
		} else {
			note_errno("result",
				   ibv_modify_qp(qp, &attr,
						 required_mask(*type, IBV_QPS_INIT, IBV_QPS_RTR)));
			note_state(qp);
		}
		destroy_qp(qp);
		report("%s %s", *type == IBV_QPT_UD ? "create_ah" : type_name(*type), name);
	}
}

static void try_gid(struct ibv_ah_attr path, const char *gid, const char *name)
{
	NEED(inet_pton(AF_INET6, gid, path.grh.dgid.raw) == 1);
	try_path(path, name);
}

static struct ibv_ah_attr link_local_path(void)
{
	struct ibv_ah_attr path = probe.own_path;
	struct ibv_gid_entry entry;

	path.grh.sgid_index = 0;
	while (ibv_query_gid_ex(probe.context, 1, path.grh.sgid_index, &entry, 0) ||
	       entry.gid_type != IBV_GID_TYPE_ROCE_V2 || entry.gid.raw[0] != 0xfe)
		NEED(++path.grh.sgid_index);
	path.grh.dgid = entry.gid;
	return path;
}

void try_paths(void)
{
	struct ibv_ah_attr path, link_local;

	if (probe.is_iwarp)
		return;
	link_local = link_local_path();
	try_path(probe.own_path, "IPv4 to itself");
	try_path(probe.peer_path, "IPv4 to the peer");
	path = probe.own_path;
	path.grh.dgid.raw[15] = random_between(100, 250);
	try_path(path, "IPv4 to nobody");
	try_gid(probe.own_path, "::ffff:198.51.100.1", "IPv4 to another network");
	try_gid(probe.own_path, "::", "IPv4 to a zero GID");
	try_gid(probe.own_path, "::ffff:239.1.2.3", "IPv4 to an IPv4 group");
	try_gid(probe.own_path, "ff0e::1:2", "IPv4 to an IPv6 group");
	try_gid(probe.own_path, "2001:db8::1", "IPv4 to IPv6");
	path = probe.own_path;
	path.grh.dgid = link_local.grh.dgid;
	try_path(path, "IPv4 to link-local");

	try_path(link_local, "link-local to itself");
	try_gid(link_local, "fe80::5054:ff:fe99:9999", "link-local to nobody");
	try_gid(link_local, "2001:db8::1", "link-local to another network");
	try_gid(link_local, "::", "link-local to a zero GID");
	try_gid(link_local, "ff0e::1:2", "link-local to an IPv6 group");
	path = link_local;
	path.grh.dgid = probe.own_path.grh.dgid;
	try_path(path, "link-local to IPv4");

	path = probe.own_path;
	path.is_global = 0;
	try_path(path, "without a GRH");
	path = probe.own_path;
	path.grh.sgid_index = random_between(20, 100);
	try_path(path, "from an empty GID entry");
	path = probe.own_path;
	path.port_num = 0;
	try_path(path, "from port 0");
	path.port_num = probe.device.phys_port_cnt + 1;
	try_path(path, "from a port too many");
	path = probe.own_path;
	path.dlid = random_between(1, 0xbfff);
	try_path(path, "with a LID");
}
