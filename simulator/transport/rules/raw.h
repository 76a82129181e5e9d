// SPDX-License-Identifier: MIT
/* Raw packet QPs, and the rules that steer Ethernet frames to them. */
#pragma once

#include <linux/if_ether.h>

#include "simulator/transport/objects/objects.h"

enum flow_layer {
	FLOW_IPV4 = 1,
	FLOW_TCP = 2,
	FLOW_UDP = 4
};

/* What a rule can see of a frame. It has no padding, so it can be masked byte by byte. */
struct flow_fields {
	uint8_t destination_mac[ETH_ALEN], source_mac[ETH_ALEN];
	__be16 ether_type, vlan_tag;
	__be32 source_ip, destination_ip;
	__be16 source_port, destination_port;
	uint32_t layers; /* enum flow_layer */
};

struct flow_rule {
	struct flow_fields value, mask;
	uint32_t rank; /* of the rules of a port that match, those with the lowest get the frame */
	uint32_t qpn;
	uint16_t port; /* port_index() */
	bool sniffs;   /* it gets a copy whatever its rank, and keeps none from others */
};

/* Returns the rule's place in the fabric. Failures have been reported. */
int flow_add(const struct flow_rule *rule);
void flow_remove(uint32_t place);
