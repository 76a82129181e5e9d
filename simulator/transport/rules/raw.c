// SPDX-License-Identifier: MIT
/*
 * Raw Ethernet. The fabric is one switch: a frame goes to the port that has its destination MAC,
 * and to every port if none has. There the flow rules choose the QPs that get it. Frames never
 * leave the fabric, which is why they need no privilege.
 */
#include "simulator/transport/rules/raw.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/ip.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/fabric/list.h"
#include "simulator/transport/faults.h"
#include "simulator/transport/link/local/local.h"
#include "simulator/transport/rules/requester.h"
#include "simulator/transport/traffic.h"

enum {
	FABRIC_MAX_FLOWS = 4096,
	VLAN_BYTES = 4,
	LARGEST_FRAME = ETH_HLEN + VLAN_BYTES + ETHERNET_MTU,
	IP_HEADER_UNIT = 4
};

struct frame {
	struct flow_fields fields;
	const struct fabric_port *source;
	const struct fabric_port *addressee; /* NULL if it goes to every port */
	struct message message;
};

int flow_add(const struct flow_rule *rule)
{
	const struct list_entry *added;
	struct flow_rule other;
	unsigned int count = 0;

	FOR_EACH_LIST_ENTRY(entry, &fabric->flows)
		count += list_read(entry, &other, sizeof(other)) != 0;
	if (count >= FABRIC_MAX_FLOWS)
		return diag_refuse(ENOMEM, RULE_LIMIT,
				   "the fabric holds %d flows at most; destroy some",
				   FABRIC_MAX_FLOWS);
	added = list_add(&fabric->flows, rule, sizeof(*rule));
	return added ? (int)added->self : -ENOMEM;
}

void flow_remove(uint32_t place)
{
	list_release(fabric_at(place));
}

static void parse_ipv4(const uint8_t *bytes, size_t length, struct flow_fields *fields)
{
	struct iphdr ip;
	__be16 ports[2];
	size_t header;

	if (length < sizeof(ip))
		return;
	memcpy(&ip, bytes, sizeof(ip));
	header = (size_t)ip.ihl * IP_HEADER_UNIT;
	if (ip.version != IPVERSION || header < sizeof(ip))
		return;
	fields->layers = FLOW_IPV4;
	fields->source_ip = ip.saddr;
	fields->destination_ip = ip.daddr;
	if ((ip.protocol != IPPROTO_TCP && ip.protocol != IPPROTO_UDP) ||
	    (ip.frag_off & htons(IP_OFFMASK)) || length < header + sizeof(ports))
		return;
	memcpy(ports, bytes + header, sizeof(ports));
	fields->layers |= ip.protocol == IPPROTO_TCP ? FLOW_TCP : FLOW_UDP;
	fields->source_port = ports[0];
	fields->destination_port = ports[1];
}

/* The frame has an Ethernet header at least. */
static struct flow_fields parse(const uint8_t *bytes, size_t length)
{
	struct flow_fields fields = { 0 };
	size_t header = ETH_HLEN;

	memcpy(fields.destination_mac, bytes, ETH_ALEN);
	memcpy(fields.source_mac, bytes + ETH_ALEN, ETH_ALEN);
	memcpy(&fields.ether_type, bytes + offsetof(struct ethhdr, h_proto), sizeof(__be16));
	if (fields.ether_type == htons(ETH_P_8021Q) && length >= header + VLAN_BYTES) {
		memcpy(&fields.vlan_tag, bytes + header, sizeof(__be16));
		memcpy(&fields.ether_type, bytes + header + sizeof(__be16), sizeof(__be16));
		header += VLAN_BYTES;
	}
	if (fields.ether_type == htons(ETH_P_IP))
		parse_ipv4(bytes + header, length - header, &fields);
	return fields;
}

static bool matches(const struct flow_rule *rule, const struct flow_fields *fields)
{
	const uint8_t *seen = (const uint8_t *)fields, *value = (const uint8_t *)&rule->value;
	const uint8_t *mask = (const uint8_t *)&rule->mask;

	for (size_t i = 0; i < sizeof(*fields); i++) {
		if ((seen[i] ^ value[i]) & mask[i])
			return false;
	}
	return true;
}

/* Whether the entry has a rule that matches, on a port which the frame passes. */
static bool wants(const struct list_entry *entry, const struct frame *frame, struct flow_rule *rule)
{
	const struct fabric_port *port;

	if (!list_read(entry, rule, sizeof(*rule)) || !matches(rule, &frame->fields))
		return false;
	port = fabric_port(rule->port);
	return port && port->up &&
	       (!frame->addressee || port == frame->addressee ||
		(rule->sniffs && port == frame->source));
}

/* A better rule of the port takes the frame away, and a QP gets it by its first rule only. */
static bool is_superseded(const struct flow_rule *rule, fabric_ref place, const struct frame *frame)
{
	struct flow_rule other;

	FOR_EACH_LIST_ENTRY(entry, &fabric->flows) {
		if (entry->self == place || !wants(entry, frame, &other) ||
		    other.port != rule->port || other.sniffs != rule->sniffs)
			continue;
		if (other.rank < rule->rank ||
		    (other.rank == rule->rank && other.qpn == rule->qpn && entry->self < place))
			return true;
	}
	return false;
}

static void deliver(const struct frame *frame, struct reply *reply)
{
	const struct message *message = &frame->message;
	const bool spares_sender =
		message->spares_sender && (frame->fields.destination_mac[0] & MAC_GROUP_BIT);
	struct fabric_port *port;
	struct flow_rule rule;

	reply_refuse(reply, UNANSWERED, RULE_UNREACHABLE_PEER,
		     "no flow on its way matches the frame; give the receiver one with "
		     "ibv_create_flow()");
	FOR_EACH_LIST_ENTRY(entry, &fabric->flows) {
		if (!wants(entry, frame, &rule) || is_superseded(&rule, entry->self, frame) ||
		    (spares_sender && rule.port == port_index(frame->source) &&
		     rule.qpn == message->source_qpn))
			continue;
		port = fabric_port(rule.port);
		if ((rule.sniffs && port == frame->source) ||
		    !fault_loses_packet(frame->source, port))
			datagram_deliver(port, rule.qpn, message, reply);
		else if (reply->verdict != ACCEPTED)
			reply_refuse(reply, UNANSWERED, RULE_UNREACHABLE_PEER,
				     "an injected fault took the frame");
	}
}

static void raw_send(struct qp *qp, struct send_request *request, const struct dma_list *list)
{
	const struct qp_state *state = qp->state;
	struct fabric_port *source = &qp->context->adapter->ports[state->attr.port_num - 1];
	const uint32_t length = list->length;
	uint8_t bytes[LARGEST_FRAME];
	struct dma_list data;
	struct reply reply;
	struct frame frame;

	if (length < ETH_HLEN || length > sizeof(bytes)) {
		send_fail(qp, request, IBV_WC_LOC_LEN_ERR, RULE_LIMIT,
			  "its frame has %u bytes; give it %d to %zu", length, ETH_HLEN,
			  sizeof(bytes));
		return;
	}
	if (dma_read(bytes, list, 0, length) != DMA_DONE) {
		send_fail(qp, request, IBV_WC_LOC_PROT_ERR, RULE_STALE_REGISTRATION,
			  "its buffer has been unmapped or protected; deregister it first");
		return;
	}
	dma_begin(&data, own_space);
	dma_add_bytes(&data, bytes, length);
	request->header.solicited = false; /* in a raw WQE that bit means "no ICRC" */
	frame = (struct frame){ .fields = parse(bytes, length),
				.source = source,
				.addressee = port_by_mac(bytes),
				.message = { .header = &request->header,
					     .qp_type = IBV_QPT_RAW_PACKET,
					     .first = true,
					     .last = true,
					     .packets = 1,
					     .total_length = length,
					     .data = &data,
					     .length = length,
					     .source_qpn = state->number,
					     .spares_sender = qp->blocks_own_multicast } };
	if (source->up) {
		deliver(&frame, &reply);
		traffic_count(own_traffic(qp, false, source), true, length, 1, false);
	} else {
		port_count(source, PORT_XMIT_DISCARDS);
		reply_refuse(&reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			     "the port's link is down; wait for IBV_EVENT_PORT_ACTIVE");
	}
	if (reply.verdict == ACCEPTED)
		send_succeed(qp, request, length);
	else
		send_lose(qp, request, &reply);
}

static enum carry_result carry(struct qp *qp, const struct outgoing *out, struct reply *reply)
{
	(void)reply;
	raw_send(qp, out->request, &out->list);
	return CARRY_STOPPED;
}

const struct link_ops raw_link_ops = {
	.refused_faults = 1U << FAULT_DELAY | 1U << FAULT_RATE,
	.refusal = "a raw frame always arrives at once; use a UD QP",
	.carry = carry,
};
