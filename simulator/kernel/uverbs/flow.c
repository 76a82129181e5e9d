// SPDX-License-Identifier: MIT
/* Commands that steer Ethernet frames to raw packet QPs. */
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/kernel/uverbs/uverbs.h"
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

/* Returns the size that a specification of this type has. */
static int take_spec(const struct call *call, const union spec *spec, struct flow_rule *rule)
{
	const struct ib_uverbs_flow_ipv4_filter *ip_mask = &spec->ipv4.mask;
	const enum flow_layer layer = spec->ports.type == IBV_FLOW_SPEC_TCP ? FLOW_TCP : FLOW_UDP;

	switch (spec->ethernet.type) {
	case IBV_FLOW_SPEC_ETH:
		take_ethernet(&rule->value, &spec->ethernet.val);
		take_ethernet(&rule->mask, &spec->ethernet.mask);
		return sizeof(spec->ethernet);
	case IBV_FLOW_SPEC_IPV4:
		if (ip_mask->proto || ip_mask->tos || ip_mask->ttl || ip_mask->flags)
			return call_unsupported(call, "flows on IPv4 fields but the addresses");
		take_ipv4(&rule->value, &spec->ipv4.val);
		take_ipv4(&rule->mask, ip_mask);
		return sizeof(spec->ipv4);
	case IBV_FLOW_SPEC_TCP:
	case IBV_FLOW_SPEC_UDP:
		take_ports(&rule->value, &spec->ports.val, layer);
		take_ports(&rule->mask, &spec->ports.mask, layer);
		return sizeof(spec->ports);
	default:
		return call_unsupported(call, "flows on more than Ethernet, IPv4, TCP and UDP");
	}
}

static int take_specs(const struct call *call, const struct ib_uverbs_flow_attr *attr,
		      struct flow_rule *rule)
{
	const uint8_t *bytes = (const uint8_t *)attr->flow_specs;
	size_t left = MIN(attr->size, call->in_length - sizeof(struct ib_uverbs_create_flow));
	unsigned int taken = 0;

	for (; taken < attr->num_of_specs && left >= sizeof(attr->flow_specs[0]); taken++) {
		union spec spec;
		int size;

		memset(&spec, 0, sizeof(spec));
		memcpy(&spec, bytes, MIN(left, sizeof(spec)));
		size = take_spec(call, &spec, rule);
		if (size < 0)
			return size;
		if (spec.ethernet.size != size || (size_t)size > left)
			break;
		bytes += size;
		left -= size;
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
	if (command->comp_mask || attr->flags)
		return call_unsupported(call, "flows with flags");
	if (call_check_limit(call, "flow's port", attr->port, 1, ADAPTER_PORTS))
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
