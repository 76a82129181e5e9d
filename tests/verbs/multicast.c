// SPDX-License-Identifier: MIT
/* Multicast: who gets a copy, joining and leaving, and what cannot be attached. */
#include "tests/support/harness.h"

#define LENGTH 100
#define MULTICAST_QPN 0xffffff

struct group {
	union ibv_gid gid;
	uint16_t lid;
};

static struct group group_numbered(const struct end *e, uint8_t number)
{
	if (!has(e, TRAIT_LIDS))
		return (struct group){ .gid.raw = { [10] = 0xff, 0xff, 239, 1, 2, number } };
	return (struct group){ .gid.raw = { 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [15] = number },
			       .lid = 0xc000 + number };
}

static struct link *open_alone(struct end *e)
{
	return LINK_OPEN(e, .peer = e->index);
}

static void join(struct link *link, struct group group)
{
	OK(ibv_attach_mcast(link->qp, &group.gid, group.lid));
}

static void leave(struct link *link, struct group group)
{
	OK(ibv_detach_mcast(link->qp, &group.gid, group.lid));
}

static void send_to(struct link *link, struct group group, uint32_t seed)
{
	struct ibv_ah_attr path = link_path(link);
	struct ibv_sge sge = end_sge(link->end, 4096, LENGTH);
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, seed, &sge, 1);

	path.dlid = group.lid;
	path.is_global = 1;
	path.grh = (struct ibv_global_route){ group.gid, 0, link->end->gid_index, 1, 0 };
	wr.wr.ud.ah = end_ah(link->end, path);
	wr.wr.ud.remote_qpn = MULTICAST_QPN;
	fill_pattern(link->end->buffer + 4096, LENGTH, seed);
	post_request(link, &wr);
	expect_sent(link, seed, IBV_WR_SEND);
}

static void receive_at(struct link *link, size_t offset, struct group group, uint32_t seed)
{
	const uint8_t *grh = link->end->buffer + offset;
	const size_t address = has(link->end, TRAIT_LIDS) ? 16 : 4;

	assert_true(expect_received(link, 0, LENGTH).wc_flags & IBV_WC_GRH);
	assert_memory_equal(grh + GRH_SIZE - address, group.gid.raw + 16 - address, address);
	check_pattern(grh + GRH_SIZE, LENGTH, seed);
}

/* One copy for each member, the sender included, however often it attached. None for others. */
static void each_member_gets_one_copy(struct end *e)
{
	const struct group group = group_numbered(e, 1), other = group_numbered(e, 2);
	struct link *members[] = { open_alone(e), open_alone(e) }, *outsider = open_alone(e);

	for (size_t i = 0; i < COUNT_OF(members); i++) {
		join(members[i], group);
		post_recv(members[i], 0, i * 256, LENGTH);
		post_recv(members[i], 1, 1024, LENGTH);
	}
	join(members[0], group);
	join(outsider, other);
	post_recv(outsider, 1, 1024, LENGTH);
	end_sync(e);
	if (e->active)
		send_to(members[0], group, 1);
	for (size_t i = 0; i < COUNT_OF(members); i++)
		receive_at(members[i], i * 256, group, 1);
	end_sync(e);
	for (size_t i = 0; i < COUNT_OF(members); i++)
		leave(members[i], group);
	leave(outsider, other);
}

static struct ibv_qp *create_blocking(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = {
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
		.pd = pd,
		.create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB,
	};

	return ibv_create_qp_ex(pd->context, &extended);
}

/* The flag hides a queue pair's messages from itself alone, and nobody else's from it. */
static void blocking_own_messages(struct end *e)
{
	const struct group group = group_numbered(e, 1);
	struct link *blocking = LINK_OPEN(e, .create = create_blocking), *plain = open_alone(e);

	join(blocking, group);
	join(plain, group);
	post_recv(blocking, 0, 0, LENGTH);
	post_recv(plain, 0, 256, LENGTH);
	send_to(blocking, group, 1);
	receive_at(plain, 256, group, 1);
	leave(plain, group);
	send_to(plain, group, 2);
	receive_at(blocking, 0, group, 2);
	leave(blocking, group);
}

static void leaving_one_group_of_two(struct end *e)
{
	const struct group left = group_numbered(e, 1), kept = group_numbered(e, 2);
	struct link *link = open_alone(e);

	allow_finding("dropped");
	if (!e->active) {
		join(link, left);
		join(link, kept);
		leave(link, left);
		post_recv(link, 0, 0, LENGTH);
	}
	end_sync(e);
	if (e->active) {
		send_to(link, left, 1);
		send_to(link, kept, 2);
	} else {
		receive_at(link, 0, kept, 2);
		leave(link, kept);
	}
}

static void killed_member(struct end *e)
{
	const struct group group = group_numbered(e, 1);
	struct link *link = open_alone(e);

	allow_finding("dropped");
	join(link, group);
	post_recv(link, 0, 0, LENGTH);
	end_sync(e);
	if (!e->active)
		end_die(e);
	end_await_death(e, 1);
	send_to(link, group, 1);
	receive_at(link, 0, group, 1);
	leave(link, group);
}

static void attached_qp_is_busy(struct end *e)
{
	struct link *link = open_alone(e);

	join(link, group_numbered(e, 1));
	assert_int_equal(ibv_destroy_qp(link->qp), EBUSY);
	expect_finding("in-use", NULL);
	leave(link, group_numbered(e, 1));
}

static void refusals(struct end *e)
{
	const struct group group = group_numbered(e, 1);
	struct link *link = open_alone(e), *connected = LINK_OPEN(e, .type = IBV_QPT_RC);

	assert_int_equal(ibv_attach_mcast(connected->qp, &group.gid, group.lid), EINVAL);
	assert_int_equal(ibv_attach_mcast(link->qp, &e->gid, group.lid), EINVAL);
	if (has(e, TRAIT_LIDS))
		assert_int_equal(ibv_attach_mcast(link->qp, &group.gid, e->port.lid), EINVAL);
	assert_int_equal(ibv_detach_mcast(link->qp, &group.gid, group.lid), EINVAL);
	expect_finding(NULL, NULL);
}

#define UD .type = IBV_QPT_UD, .needs = TRAIT_MULTICAST

static const struct scenario scenarios[] = {
	GROUP(3, each_member_gets_one_copy, UD),
	SOLO(blocking_own_messages, .type = IBV_QPT_UD, .needs = TRAIT_BLOCK_OWN_MULTICAST),
	PAIR(leaving_one_group_of_two, UD),
	PAIR(killed_member, UD, .apart = LAYOUT_PROCESSES),
	SOLO(attached_qp_is_busy, UD),
	SOLO(refusals, UD),
};

HARNESS_MAIN(scenarios)
