// SPDX-License-Identifier: MIT
/* Commands that steer Ethernet frames to raw packet QPs. */
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/observe/check/privilege.h"
#include "simulator/transport/rules/raw.h"

/* A rule's priority is its rank. The default rules come after all of those. */
enum {
	LAST_PRIORITY = 0xfff,
	RANK_MULTICAST_DEFAULT,
	RANK_ALL_DEFAULT
};

union spec {
	struct ib_uverbs_flow_spec_eth ethernet;
	struct ib_uverbs_flow_spec_ipv4 ipv4;
	struct ib_uverbs_flow_spec_tcp_udp ports;
};

static void take_ethernet(struct flow_fields *fields, const struct ib_uverbs_flow_eth_filter *from)
{
	memcpy(fields->destination_mac, from->dst_mac, ETH_ALEN);
	memcpy(fields->source_mac, from->src_mac, ETH_ALEN);
	fields->ether_type = from->ether_type;
	fields->vlan_tag = from->vlan_tag;
}

static void take_ipv4(struct flow_fields *fields, const struct ib_uverbs_flow_ipv4_filter *from)
{
	fields->source_ip = from->src_ip;
	fields->destination_ip = from->dst_ip;
	fields->layers |= FLOW_IPV4;
}

static void take_ports(struct flow_fields *fields, const struct ib_uverbs_flow_tcp_udp_filter *from,
		       enum flow_layer layer)
{
	fields->source_port = from->src_port;
	fields->destination_port = from->dst_port;
	fields->layers |= layer;
}

/* Returns false unless the rest of the mask, which we do not know, is all zeros. */
static bool take_filters(const uint8_t *filters, size_t given, void *value, void *mask,
			 size_t known)
{
	memcpy(value, filters, MIN(given, known));
	memcpy(mask, filters + given, MIN(given, known));
	for (size_t i = known; i < given; i++) {
		if (filters[given + i])
			return false;
	}
	return true;
}

#define TAKE_FILTERS(filters, given, spec) \
	take_filters(filters, given, &(spec).val, &(spec).mask, sizeof((spec).val))

/*
 * The filters are a value and then a mask, each of the given size. That may be an older or a newer
 * one than Linux's header has: libibverbs sends IPv4's with the addresses alone.
 */
static int take_spec(const struct call *call, uint32_t type, const uint8_t *filters, size_t given,
		     struct flow_rule *rule)
{
	const enum flow_layer layer = type == IBV_FLOW_SPEC_TCP ? FLOW_TCP : FLOW_UDP;
	union spec spec;
	const struct ib_uverbs_flow_ipv4_filter *ip_mask = &spec.ipv4.mask;
	bool is_known;

	memset(&spec, 0, sizeof(spec));
	switch (type) {
	case IBV_FLOW_SPEC_ETH:
		is_known = TAKE_FILTERS(filters, given, spec.ethernet);
		take_ethernet(&rule->value, &spec.ethernet.val);
		take_ethernet(&rule->mask, &spec.ethernet.mask);
		break;
	case IBV_FLOW_SPEC_IPV4:
		is_known = TAKE_FILTERS(filters, given, spec.ipv4);
		if (ip_mask->proto || ip_mask->tos || ip_mask->ttl || ip_mask->flags)
			return call_unsupported(call, "flows on IPv4 fields but the addresses");
		take_ipv4(&rule->value, &spec.ipv4.val);
		take_ipv4(&rule->mask, ip_mask);
		break;
	case IBV_FLOW_SPEC_TCP:
	case IBV_FLOW_SPEC_UDP:
		is_known = TAKE_FILTERS(filters, given, spec.ports);
		take_ports(&rule->value, &spec.ports.val, layer);
		take_ports(&rule->mask, &spec.ports.mask, layer);
		break;
	default:
		return call_unsupported(call, "flows on more than Ethernet, IPv4, TCP and UDP");
	}
	if (is_known)
		return 0;
	return diag_refuse(EINVAL, RULE_BAD_COMMAND,
			   "%s() has a mask for specification %#x with bits beyond the fields that "
			   "exist; clear them",
			   call->name, type);
}

static int take_specs(const struct call *call, const struct ib_uverbs_flow_attr *attr,
		      struct flow_rule *rule)
{
	const uint8_t *bytes = (const uint8_t *)attr->flow_specs;
	size_t left = MIN(attr->size, call->in_length - sizeof(struct ib_uverbs_create_flow));
	struct ib_uverbs_flow_spec_hdr header;
	unsigned int taken = 0;

	for (; taken < attr->num_of_specs && left >= sizeof(header); taken++) {
		int error;

		memcpy(&header, bytes, sizeof(header));
		/* Each filter is a whole number of 32-bit words. */
		if (header.size <= sizeof(header) || header.size > left || header.size % 8)
			break;
		error = take_spec(call, header.type, bytes + sizeof(header),
				  (header.size - sizeof(header)) / 2, rule);
		if (error)
			return error;
		bytes += header.size;
		left -= header.size;
	}
	if (taken == attr->num_of_specs && !left)
		return 0;
	return diag_refuse(EINVAL, RULE_BAD_COMMAND,
			   "%s() was given %u specifications in %u bytes, and only %u make sense; "
			   "check num_of_specs and each size",
			   call->name, attr->num_of_specs, attr->size, taken);
}

static int make_rule(const struct call *call, const struct ib_uverbs_flow_attr *attr,
		     struct flow_rule *rule)
{
	switch (attr->type) {
	case IBV_FLOW_ATTR_NORMAL:
		rule->rank = attr->priority;
		return take_specs(call, attr, rule);
	case IBV_FLOW_ATTR_MC_DEFAULT:
		rule->rank = RANK_MULTICAST_DEFAULT;
		rule->value.destination_mac[0] = rule->mask.destination_mac[0] = MAC_GROUP_BIT;
		return 0;
	case IBV_FLOW_ATTR_ALL_DEFAULT:
		rule->rank = RANK_ALL_DEFAULT;
		return 0;
	case IBV_FLOW_ATTR_SNIFFER:
		rule->sniffs = true;
		return 0;
	default:
		return call_unsupported(call, "flows of that type");
	}
}

static int check_flow(const struct call *call, const struct ib_uverbs_create_flow *command,
		      const struct qp *qp)
{
	const struct ib_uverbs_flow_attr *attr = &command->flow_attr;

	if (!qp || qp->state->type != IBV_QPT_RAW_PACKET)
		return call_unsupported(call, "flows to QPs other than raw packet ones");
	if (check_net_raw(call->name, "steering a flow", "run with that capability"))
		return -EPERM;
	if (command->comp_mask || attr->flags)
		return call_unsupported(call, "flows with flags");
	if (call_check_limit(call, "flow's port", attr->port, 1, qp->context->adapter->spec.ports))
		return -EINVAL;
	return call_check_limit(call, "flow's priority", attr->priority, 0, LAST_PRIORITY);
}

int command_create_flow(const struct call *call)
{
	const struct ib_uverbs_create_flow *command = call->in;
	struct ib_uverbs_create_flow_resp *response = call->out;
	struct flow_rule rule = { 0 };
	struct object *object, *qp;
	int error = object_get(call, OBJECT_QP, command->qp_handle, &qp), place;

	if (!error)
		error = check_flow(call, command, qp->qp)
				?: make_rule(call, &command->flow_attr, &rule);
	if (error)
		return error;
	rule.qpn = qp->qpn;
	rule.port = port_index(&qp->qp->context->adapter->ports[command->flow_attr.port - 1]);
	object = object_new(call, OBJECT_FLOW);
	if (!object)
		return -ENOMEM;
	place = flow_add(&rule);
	if (place < 0)
		return object_discard(call, object, place);
	object->flow = place;
	object_use(object, qp);
	response->flow_handle = object->handle;
	return 0;
}

int flow_end(struct uverbs_file *file, struct object *object)
{
	(void)file;
	flow_remove(object->flow);
	return 0;
}

int command_destroy_flow(const struct call *call)
{
	const struct ib_uverbs_destroy_flow *command = call->in;

	return object_destroy(call, OBJECT_FLOW, command->flow_handle, NULL);
}
