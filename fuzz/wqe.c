// SPDX-License-Identifier: MIT
// Fuzzes the WQEs and doorbells of the Mellanox models, between two QPs of any type.
#include <net/ethernet.h>
#include <netinet/ip.h>

#include "fuzz/tamper.h"

/* Fills the region with a frame for the adapter to parse, and returns a flow that may match it. */
static struct ibv_flow *prepare_frames(struct input *in, const struct side *side)
{
	const struct ether_header ethernet = { .ether_type = htons(ETHERTYPE_IP) };
	const struct iphdr ip = { .version = IPVERSION,
				  .ihl = sizeof(ip) / 4,
				  .protocol = IPPROTO_UDP };
	struct {
		struct ibv_flow_attr attr;
		struct ibv_flow_spec_tcp_udp udp;
	} rule = { { .size = sizeof(rule), .num_of_specs = 1, .port = 1 },
		   { .type = IBV_FLOW_SPEC_UDP, .size = sizeof(rule.udp) } };
	uint8_t frame[FRAME_SIZE] = { 0 };

	memcpy(mempcpy(frame, &ethernet, sizeof(ethernet)), &ip, sizeof(ip));
	take_edits(in, frame, sizeof(frame));
	for (size_t at = 0; at < REGION_SIZE; at += sizeof(frame))
		memcpy((uint8_t *)side->mr->addr + at, frame, sizeof(frame));
	rule.attr.type = take_below(in, IBV_FLOW_ATTR_SNIFFER + 1);
	return ibv_create_flow(side->qp, &rule.attr);
}

void fuzz_setup(char *const *argv)
{
	rig_launch(argv, ALL_BUT(CXGB3), NO_NETWORK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input in = { data, size };
	struct adapter *adapter = take_adapter(&in);
	const bool raw = adapter->model == MLX4_ROCE && take_bool(&in);
	const enum ibv_qp_type type = raw ? IBV_QPT_RAW_PACKET : take_type(&in, adapter);
	struct ibv_flow *flows[2];
	struct side sides[2];

	for (unsigned int i = 0; i < 2; i++)
		side_create(&sides[i], adapter, i, type, &in);
	for (unsigned int i = 0; i < 2; i++) {
		side_connect(&sides[i], &sides[!i]);
		flows[i] = raw ? prepare_frames(&in, &sides[i]) : NULL;
	}
	tamper(&in, sides, 2);
	for (unsigned int i = 0; i < 2; i++) {
		CHECK(!flows[i] || !ibv_destroy_flow(flows[i]));
		side_destroy(&sides[i]);
	}
	return 0;
}
