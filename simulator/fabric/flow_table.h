// SPDX-License-Identifier: MIT
/* The flow steering rules of all Ethernet ports, as they lie in the fabric. */
#pragma once

#include <linux/if_ether.h>
#include <stdatomic.h>

#include "simulator/fabric/lock.h"

enum {
	FABRIC_MAX_FLOWS = 4096
};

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

struct flow_entry {
	_Atomic process_id owner;    /* 0 in a free entry; stored last */
	_Atomic uint32_t generation; /* grows before the rule is rewritten */
	struct flow_rule rule;
};
