// SPDX-License-Identifier: MIT
/* Raw packet queue pairs: frames arrive whole, at the queue pairs that the flows choose. */
#include <linux/if_ether.h>
#include <netinet/ip.h>

#include "tests/support/harness.h"

#define LENGTH 100
#define SLOT 16384 /* of the end's buffer: the first to send from, then one for each tap */
#define VLAN_BYTES 4
#define LARGEST (ETH_HLEN + VLAN_BYTES + 9000)
#define ADDRESS 0xc0000207

static const uint8_t nobody[ETH_ALEN] = { 2, 0, 0, 0, 0, 1 },
		     group[ETH_ALEN] = { 1, 0, 0x5e, 0, 0, 1 };

/* A frame. Its payload is the pattern of its length. */
struct frame {
	const uint8_t *destination;
	uint16_t vlan;	  /* 0: no tag */
	uint8_t protocol; /* 0: not IP */
	uint32_t address;
	uint16_t port;
	uint32_t length;
};

#define FRAME(...) \
	((struct frame){ .destination = nobody, .address = ADDRESS, .length = LENGTH, __VA_ARGS__ })

struct tap {
	struct link *link;
	size_t offset;
};

struct rule {
	struct ibv_flow_attr attr;
	struct ibv_flow_spec_eth ethernet;
	struct ibv_flow_spec_ipv4 ipv4;
	struct ibv_flow_spec_tcp_udp ports;
};

static void compose(uint8_t *bytes, struct frame frame)
{
	const uint16_t tag[] = { htons(ETH_P_8021Q), htons(frame.vlan) };
	const uint16_t type = htons(frame.protocol ? ETH_P_IP : ETH_P_802_EX1);
	const uint16_t ports[] = { htons(9), htons(frame.port) };
	const struct iphdr ip = { .version = IPVERSION,
				  .ihl = sizeof(ip) / 4,
				  .protocol = frame.protocol,
				  .daddr = htonl(frame.address) };

	fill_pattern(bytes, frame.length, frame.length);
	memcpy(bytes, frame.destination, ETH_ALEN);
	bytes += offsetof(struct ethhdr, h_proto);
	if (frame.vlan)
		bytes = mempcpy(bytes, tag, sizeof(tag));
	bytes = mempcpy(bytes, &type, sizeof(type));
	if (frame.protocol)
		memcpy(mempcpy(bytes, &ip, sizeof(ip)), ports, sizeof(ports));
}

static struct tap open_tap(struct end *e, unsigned number)
{
	struct tap tap = { LINK_CREATE(e, .type = IBV_QPT_RAW_PACKET, .peer = e->index),
			   (size_t)number * SLOT };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = END_PORT };

	OK(ibv_modify_qp(tap.link->qp, &attr, IBV_QP_STATE | IBV_QP_PORT));
	for (attr.qp_state = IBV_QPS_RTR; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		OK(ibv_modify_qp(tap.link->qp, &attr, IBV_QP_STATE));
	post_recv(tap.link, 0, tap.offset, SLOT);
	return tap;
}

static void send_frame(struct tap tap, struct frame frame)
{
	compose(tap.link->end->buffer, frame);
	post_op(tap.link, IBV_WR_SEND, 1, 0, frame.length);
	expect_sent(tap.link, 1, IBV_WR_SEND);
}

/* The harness fails a scenario that leaves a completion, so a tap gets only what it expects. */
static void expect_frame(struct tap tap, struct frame frame)
{
	uint8_t *arrived = tap.link->end->buffer + tap.offset, expected[LARGEST];

	expect_received(tap.link, 0, frame.length);
	compose(expected, frame);
	assert_memory_equal(arrived, expected, frame.length);
	check_poison(arrived + frame.length, SLOT - frame.length);
	memset(arrived, POISON, SLOT);
	post_recv(tap.link, 0, tap.offset, SLOT);
}

static void pass(struct tap from, struct frame frame, struct tap to)
{
	send_frame(from, frame);
	expect_frame(to, frame);
}

static struct rule rule_of(enum ibv_flow_attr_type type, unsigned layers, uint16_t priority)
{
	struct rule rule = {
		.attr = { .type = type,
			  .size = sizeof(rule),
			  .priority = priority,
			  .num_of_specs = layers,
			  .port = END_PORT },
		.ethernet = { .type = IBV_FLOW_SPEC_ETH, .size = sizeof(rule.ethernet) },
		.ipv4 = { IBV_FLOW_SPEC_IPV4, sizeof(rule.ipv4), .val.dst_ip = htonl(ADDRESS),
			  .mask.dst_ip = htonl(0xffffff00) },
		.ports = { IBV_FLOW_SPEC_UDP, sizeof(rule.ports), .val.dst_port = htons(7),
			   .mask.dst_port = 0xffff },
	};

	memcpy(rule.ethernet.val.dst_mac, nobody, ETH_ALEN);
	memset(rule.ethernet.mask.dst_mac, 0xff, ETH_ALEN);
	return rule;
}

static int destroy_flow(void *flow)
{
	return ibv_destroy_flow(flow);
}

static struct ibv_flow *steer(struct tap tap, struct rule rule)
{
	struct ibv_flow *flow = MUST(ibv_create_flow(tap.link->qp, &rule.attr));

	end_defer(tap.link->end, destroy_flow, flow);
	return flow;
}

/* The link-local GID is made from it. */
static void own_mac(const struct end *e, uint8_t mac[ETH_ALEN])
{
	union ibv_gid gid;

	OK(ibv_query_gid(e->context, END_PORT, 0, &gid));
	memcpy(mempcpy(mac, gid.raw + 8, 3), gid.raw + 13, 3);
	mac[0] ^= 2;
}

/* A frame for a port's MAC goes there alone, and any other to every port, the sender's too. */
static void the_switch(struct end *e)
{
	const uint32_t lengths[] = { ETH_HLEN, 61, 1514, LARGEST };
	const struct tap tap = open_tap(e, 1);
	uint8_t mine[ETH_ALEN], theirs[ETH_ALEN];

	steer(tap, rule_of(IBV_FLOW_ATTR_ALL_DEFAULT, 0, 0));
	own_mac(e, mine);
	end_swap(e, e->peer, mine, theirs, ETH_ALEN);
	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		if (e->active)
			send_frame(tap, FRAME(.destination = theirs, .length = lengths[i]));
		else
			expect_frame(tap, FRAME(.destination = mine, .length = lengths[i]));
		end_sync(e);
	}
	if (e->active)
		send_frame(tap, FRAME(.destination = group));
	expect_frame(tap, FRAME(.destination = group));
}

/* The first frame is dropped, and none is delayed. */
static void faults_act_or_are_refused(struct end *e)
{
	const struct tap tap = open_tap(e, 1);

	steer(tap, rule_of(IBV_FLOW_ATTR_NORMAL, 1, 0));
	send_frame(tap, FRAME(.length = 61));
	pass(tap, FRAME(), tap);
	expect_finding("fault", "delay:time=1ms cannot act");
}

static void the_best_rule_wins(struct end *e)
{
	const struct tap udp = open_tap(e, 1), ip = open_tap(e, 2), mac = open_tap(e, 3);
	const struct tap multicast = open_tap(e, 4), rest = open_tap(e, 5);
	const uint8_t other[ETH_ALEN] = { 2, 0, 0, 0, 0, 2 };

	steer(rest, rule_of(IBV_FLOW_ATTR_ALL_DEFAULT, 0, 0));
	steer(multicast, rule_of(IBV_FLOW_ATTR_MC_DEFAULT, 0, 0));
	steer(ip, rule_of(IBV_FLOW_ATTR_NORMAL, 2, 2));
	struct ibv_flow *best = steer(udp, rule_of(IBV_FLOW_ATTR_NORMAL, 3, 1));

	steer(mac, rule_of(IBV_FLOW_ATTR_NORMAL, 1, 3));
	pass(rest, FRAME(.protocol = IPPROTO_UDP, .port = 7), udp);
	pass(rest, FRAME(.protocol = IPPROTO_UDP, .port = 7, .vlan = 5, .address = ADDRESS + 1),
	     udp);
	pass(rest, FRAME(.protocol = IPPROTO_UDP, .port = 8), ip);
	pass(rest, FRAME(.protocol = IPPROTO_TCP, .port = 7), ip);
	pass(rest, FRAME(.protocol = IPPROTO_UDP, .port = 7, .address = ADDRESS + 256), mac);
	pass(rest, FRAME(), mac);
	pass(rest, FRAME(.destination = group), multicast);
	pass(udp, FRAME(.destination = other), rest);
	end_release(e, best);
	pass(rest, FRAME(.protocol = IPPROTO_UDP, .port = 7), ip);
}

/* Equal rules share a frame, a sniffer sees it too, and no queue pair gets it twice. */
static void copies(struct end *e)
{
	const struct tap taps[] = { open_tap(e, 1), open_tap(e, 2), open_tap(e, 3) };
	struct rule tagged = rule_of(IBV_FLOW_ATTR_NORMAL, 1, 0);

	tagged.ethernet.val.vlan_tag = htons(5);
	tagged.ethernet.mask.vlan_tag = htons(0xfff);
	steer(taps[0], tagged);
	steer(taps[0], tagged);
	steer(taps[1], tagged);
	steer(taps[2], rule_of(IBV_FLOW_ATTR_SNIFFER, 0, 0));
	post_recv(taps[0].link, 0, taps[0].offset, SLOT);
	pass(taps[0], FRAME(.vlan = 6), taps[2]);
	send_frame(taps[0], FRAME(.vlan = 5));
	for (size_t i = 0; i < COUNT_OF(taps); i++)
		expect_frame(taps[i], FRAME(.vlan = 5));
}

static void rule_of_a_dead_process(struct end *e)
{
	const struct tap tap = open_tap(e, 1);

	steer(tap, rule_of(IBV_FLOW_ATTR_NORMAL, 1, e->active));
	end_sync(e);
	if (!e->active)
		end_die(e);
	end_await_death(e, 1);
	pass(tap, FRAME(), tap);
}

static void wrong_length(struct end *e)
{
	const struct tap tap = open_tap(e, 1);

	post_op(tap.link, IBV_WR_SEND, 1, 0, e->scenario->arg);
	expect_wc(tap.link->send_cq, 1, IBV_WC_LOC_LEN_ERR);
	expect_finding("limit", "frame");
}

static void expect_refusal(struct tap tap, struct rule rule, int error)
{
	REFUSED(ibv_create_flow(tap.link->qp, &rule.attr), error);
}

static void refusals(struct end *e)
{
	struct ibv_qp_init_attr init = { .send_cq = end_cq(e, 1, NULL),
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RAW_PACKET };
	const struct rule good = rule_of(IBV_FLOW_ATTR_NORMAL, 3, 0);
	struct rule rule;

	allow_finding(NULL);
	init.recv_cq = init.send_cq;
	if (!has(e, TRAIT_RAW_PACKET)) {
		REFUSED(ibv_create_qp(e->pd, &init), EOPNOTSUPP);
		return;
	}
	const struct tap tap = open_tap(e, 1);
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_SEND_WITH_IMM };

	expect_refusal((struct tap){ LINK_CREATE(e), 0 }, good, EOPNOTSUPP);
	expect_refusal(tap, rule_of(IBV_FLOW_ATTR_NORMAL, 3, 0x1000), EINVAL);
	rule = good, rule.attr.port = 3;
	expect_refusal(tap, rule, EINVAL);
	/* These never get past a provider, and the stock one does not check them. */
	if (has(e, TRAIT_PROVIDER_FINDINGS)) {
		assert_int_equal(ibv_post_send(tap.link->qp, &wr, &bad), EINVAL);
		rule = good, rule.ipv4.size = 0;
		expect_refusal(tap, rule, EINVAL);
		rule = good, rule.ipv4.type = IBV_FLOW_SPEC_IPV6;
		expect_refusal(tap, rule, EOPNOTSUPP);
	}
	rule = good, rule.attr.flags = IBV_FLOW_ATTR_FLAGS_EGRESS;
	expect_refusal(tap, rule, EOPNOTSUPP);
	steer(tap, good);
	assert_int_equal(ibv_destroy_qp(tap.link->qp), EBUSY);
	expect_finding("in-use", "flow");
}

#define RAW .needs = TRAIT_RAW_PACKET

static const struct scenario scenarios[] = {
	PAIR(the_switch, .needs = TRAIT_RAW_PACKET | TRAIT_SHARED_FABRIC, .apart = LAYOUT_HOSTS),
	SOLO(the_best_rule_wins, RAW),
	SOLO(copies, RAW),
	SOLO(faults_act_or_are_refused, RAW,
	     .options = "--fault drop:nth=1 --fault delay:time=1ms"),
	PAIR(rule_of_a_dead_process, RAW, .apart = LAYOUT_PROCESSES),
	SOLO(wrong_length, RAW, .arg = ETH_HLEN - 1),
	SOLO(wrong_length, RAW, .arg = LARGEST + 1),
	SOLO(refusals),
};

HARNESS_MAIN(scenarios)
