// SPDX-License-Identifier: MIT
/* UD ids: finding a server's QP, and multicast groups. */
#include "tests/cm/cm_end.h"

enum {
	REQUEST_DATA = 180,
	REPLY_DATA = 136,
	MESSAGE = 64,
	STATUS_NO_LISTENER = 1,
	STATUS_REJECTED = 2,
};

/* Sends to the QP or group of which the last event told. */
static void send_as_told(struct cm_end *cm, uint32_t seed)
{
	struct rdma_ud_param *told = &cm->seen.event.param.ud;
	struct ibv_ah *ah = MUST(ibv_create_ah(cm->id->qp->pd, &told->ah_attr));

	assert_int_equal(told->qkey, RDMA_UDP_QKEY);
	fill_pattern(cm->end->buffer, MESSAGE, seed);
	OK(cm_end_post(cm,
		       (struct ibv_send_wr){ .opcode = IBV_WR_SEND,
					     .wr.ud = { ah, told->qp_num, told->qkey } },
		       MESSAGE));
	expect_wc(cm->cq, 1, IBV_WC_SUCCESS);
	OK(ibv_destroy_ah(ah));
}

static void expect_datagram(const struct cm_end *cm, uint32_t seed)
{
	assert_int_equal(expect_wc(cm->cq, 1, IBV_WC_SUCCESS).byte_len, GRH_SIZE + MESSAGE);
	check_pattern(cm->end->buffer + GRH_SIZE, MESSAGE, seed);
}

static void client_finds_the_servers_qp(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	offer_data(cm, e->active ? REQUEST_DATA : REPLY_DATA);
	cm_end_prepare(cm);
	cm_end_request(cm);
	if (!e->active) {
		check_data(cm, REQUEST_DATA, REQUEST_DATA);
		cm_end_receive(cm, 0, GRH_SIZE + MESSAGE);
	}
	cm_end_establish(cm);
	if (e->active) {
		check_data(cm, REPLY_DATA, REPLY_DATA);
		send_as_told(cm, 1);
	} else {
		expect_datagram(cm, 1);
	}
	expect_no_event(cm);
}

static void reject_is_unreachable(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	cm_end_request(cm);
	if (e->active) {
		expect_event(cm, RDMA_CM_EVENT_UNREACHABLE, STATUS_REJECTED);
		check_data(cm, 20, REPLY_DATA);
	} else {
		offer_data(cm, 20);
		OK(rdma_reject(cm->id, cm->param.private_data, 20));
	}
}

static void port_spaces_are_separate(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	if (!e->active)
		cm->space = RDMA_PS_TCP;
	cm_end_prepare(cm);
	if (!e->active)
		return;
	cm_end_request(cm);
	expect_event(cm, RDMA_CM_EVENT_UNREACHABLE, STATUS_NO_LISTENER);
	expect_finding("connection", "in port space udp");
}

static struct cm_end *open_member(struct end *e, union address *group)
{
	struct cm_end *cm = cm_end_open(e);

	OK(rdma_resolve_addr(cm->id = new_id(cm), NULL, &group->any, RESOLVE_MS));
	expect_event(cm, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	add_qp(cm, cm->id);
	return cm;
}

/* End 0 only sends. End 2 leaves after the first message. */
static void members_get_what_is_sent(struct end *e)
{
	union address group = address_of(e->scenario->arg == AF_INET ? "239.1.2.3" : "ff05::77", 0);
	struct cm_end *cm = open_member(e, &group);
	struct rdma_cm_join_mc_attr_ex join = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.join_flags = e->active ? RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER
					: RDMA_MC_JOIN_FLAG_FULLMEMBER,
		.addr = &group.any,
	};

	OK(rdma_join_multicast_ex(cm->id, &join, NULL));
	assert_int_equal(expect_event(cm, RDMA_CM_EVENT_MULTICAST_JOIN, 0)->event.param.ud.qp_num,
			 0xffffff);
	for (uint32_t round = 0; round < 2; round++) {
		const bool member = !e->active && !(round && e->index == 2);

		cm_end_receive(cm, 0, GRH_SIZE + MESSAGE);
		if (!e->active && !member)
			OK(rdma_leave_multicast(cm->id, &group.any));
		end_sync(e);
		if (e->active)
			send_as_told(cm, round);
		if (member)
			expect_datagram(cm, round);
		end_sync(e);
		expect_no_wc(cm->cq);
	}
	if (e->index != 2)
		OK(rdma_leave_multicast(cm->id, &group.any));
}

static void bogus_group_is_refused(struct end *e)
{
	union address group = address_of("239.1.2.3", 0), unicast = address_of("192.0.2.1", 0);
	struct cm_end *cm = open_member(e, &group);
	struct rdma_cm_id *unbound = new_id(cm);

	FAILS(rdma_join_multicast(cm->id, &unicast.any, NULL), EINVAL);
	expect_finding("connection", "192.0.2.1:0, which is no multicast address");
	FAILS(rdma_join_multicast(unbound, &group.any, NULL), EINVAL);
	expect_finding("connection", "first bind it");
	OK(rdma_destroy_id(unbound));
	expect_no_event(cm);
}

static void leaving_discards_the_event(struct end *e)
{
	union address group = address_of("239.1.2.3", 0);
	struct cm_end *cm = open_member(e, &group);

	rdma_destroy_qp(cm->id);
	OK(rdma_join_multicast(cm->id, &group.any, NULL));
	await_event(cm);
	OK(rdma_leave_multicast(cm->id, &group.any));
	expect_no_event(cm);
}

static void subnet_assigns_a_group(struct end *e)
{
	union address any = address_of("0.0.0.0", 0), assigned = address_of("::", 0);
	struct cm_end *cm = cm_end_open(e);
	const struct ibv_ah_attr *told = &cm->seen.event.param.ud.ah_attr;
	struct ibv_ah_attr first;

	OK(rdma_bind_addr(cm->id = new_id(cm), &cm->server.any));
	OK(rdma_join_multicast(cm->id, &any.any, NULL));
	expect_event(cm, RDMA_CM_EVENT_MULTICAST_JOIN, 0);
	first = *told;
	memcpy(&assigned.ipv6.sin6_addr, &first.grh.dgid, sizeof(first.grh.dgid));
	OK(rdma_join_multicast(cm->id, &assigned.any, NULL));
	expect_event(cm, RDMA_CM_EVENT_MULTICAST_JOIN, 0);
	assert_memory_equal(&told->grh.dgid, &first.grh.dgid, sizeof(first.grh.dgid));
	assert_int_equal(told->dlid, first.dlid);
	OK(rdma_leave_multicast(cm->id, &assigned.any));
	OK(rdma_leave_multicast(cm->id, &any.any));
}

#define UD .type = IBV_QPT_UD

static const struct scenario scenarios[] = {
	PAIR(client_finds_the_servers_qp, UD),
	PAIR(reject_is_unreachable, UD),
	PAIR(port_spaces_are_separate, UD),
	GROUP(3, members_get_what_is_sent, UD, .arg = AF_INET),
	GROUP(3, members_get_what_is_sent, UD, .arg = AF_INET6, .needs = TRAIT_LIDS),
	SOLO(bogus_group_is_refused, UD),
	SOLO(leaving_discards_the_event, UD),
	SOLO(subnet_assigns_a_group, UD, .needs = TRAIT_LIDS),
};

HARNESS_MAIN(scenarios)
