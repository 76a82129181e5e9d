// SPDX-License-Identifier: MIT
/* RoCE paths: the GIDs that resolve, those that do not, and what the findings say of them. */
#include <arpa/inet.h>

#include "tests/support/harness.h"

enum {
	LINK_LOCAL_V1,
	LINK_LOCAL_V2,
	IPV4_V1,
	IPV4_V2,
	IPV6_V1,
	IPV6_V2,
	EMPTY_ENTRY = 20,
	/* In place of the index of the peer's GID. */
	ZEROS = -1,
	NOBODY = -2,
	UNROUTED = -3,
};

static const struct mistake {
	int source, destination, error;
	const char *cause;
} mistakes[] = {
	{ IPV4_V2, ZEROS, EINVAL, "GID ::, as that is all zeros; use as dgid" },
	{ LINK_LOCAL_V1, ZEROS, ENETUNREACH, "RoCE v1) to GID ::, as that is all zeros" },
	{ LINK_LOCAL_V1, IPV4_V2, EINVAL, "from GID index 0 (fe80::" },
	{ IPV6_V2, IPV4_V2, EINVAL, "one is IPv4 and the other IPv6; use GID index 3" },
	{ IPV4_V2, LINK_LOCAL_V2, EINVAL, "one is IPv4 and the other IPv6; use " },
	{ IPV4_V2, NOBODY, ETIMEDOUT, "that address; see that the peer is up, and use as dgid" },
	{ IPV6_V2, UNROUTED, ENETUNREACH, "no route" },
	{ EMPTY_ENTRY, IPV4_V2, ENODATA, "GID index 20 (empty)" },
};

/* Both ends call it. */
static struct ibv_ah_attr path_between(const struct link *link, int source, int destination)
{
	struct ibv_ah_attr path = link_path(link);
	union ibv_gid own = { 0 };

	path.grh.sgid_index = source;
	if (destination == NOBODY) {
		path.grh.dgid.raw[15] ^= 0x40;
		return path;
	}
	if (destination == UNROUTED)
		assert_int_equal(inet_pton(AF_INET6, "2001:db8::1", own.raw), 1);
	else if (destination != ZEROS)
		OK(ibv_query_gid(link->end->context, END_PORT, destination, &own));
	end_swap(link->end, link->options.peer, &own, &path.grh.dgid, sizeof(own));
	return path;
}

static int move_to_rtr(struct link *link, struct ibv_ah_attr path)
{
	struct ibv_qp_attr attr;
	const int mask = link_attributes(link, IBV_QPS_RTR, &attr);

	link_raise(link, IBV_QPS_INIT);
	attr.ah_attr = path;
	return ibv_modify_qp(link->qp, &attr, mask);
}

/* The argument picks the mistake. A refusal changes nothing, so the right path then works. */
static void unresolved(struct end *e)
{
	const struct mistake *mistake = &mistakes[e->scenario->arg];
	struct link *link = LINK_CREATE(e);
	struct ibv_ah_attr path = path_between(link, mistake->source, mistake->destination);

	if (e->scenario->type == IBV_QPT_UD)
		REFUSED(ibv_create_ah(e->pd, &path), mistake->error);
	else
		assert_int_equal(move_to_rtr(link, path), mistake->error);
	expect_finding(mistake->error == ENODATA ? "bad-qp-attr" : "unreachable-peer",
		       mistake->cause);
	link_move(link, IBV_QPS_RESET);
	link_prove(link_connect(link));
}

static void connect_by(struct link *link, int index)
{
	OK(move_to_rtr(link, path_between(link, index, index)));
	link_move(link, IBV_QPS_RTS);
	end_sync(link->end);
}

/* The argument is the index that both ends use. */
static void matching_entries(struct end *e)
{
	struct link *link = LINK_CREATE(e);

	connect_by(link, (int)e->scenario->arg);
	link_prove(link);
}

static void version_1_against_2(struct end *e)
{
	struct link *link = LINK_CREATE(e);

	for (unsigned turn = 0; turn < 2; turn++) {
		const struct ibv_ah_attr path =
			path_between(link, e->active ? IPV4_V1 : IPV4_V2, IPV4_V2);

		if (turn == e->index)
			OK(move_to_rtr(link, path));
	}
	expect_finding("unreachable-peer", "GID index 2 (::ffff:");
	expect_finding("unreachable-peer", "RoCE v1 against v2; use GID index 3 on both sides");
}

static void route_sets_the_hop_limit(struct end *e)
{
	struct link *link = LINK_CREATE(e);
	struct ibv_ah_attr path = link_path(link);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	path.grh.hop_limit = 1;
	OK(move_to_rtr(link, path));
	OK(ibv_query_qp(link->qp, &attr, IBV_QP_AV, &init));
	assert_int_equal(attr.ah_attr.grh.hop_limit, 64);
}

#define ROCE .needs = TRAIT_ROCE
/* A stock provider resolves an address handle's path through netlink, with errors of its own. */
#define UNRESOLVED(index)                                            \
	PAIR(unresolved, ROCE, .arg = (index)),                      \
		PAIR(unresolved, .arg = (index), .type = IBV_QPT_UD, \
		     .needs = TRAIT_ROCE | TRAIT_PROVIDER_FINDINGS)
#define ON_FABRIC .needs = (TRAIT_ROCE | TRAIT_SHARED_FABRIC)

static const struct scenario scenarios[] = {
	UNRESOLVED(0),
	UNRESOLVED(1),
	UNRESOLVED(2),
	UNRESOLVED(3),
	UNRESOLVED(4),
	UNRESOLVED(5),
	UNRESOLVED(6),
	UNRESOLVED(7),
	PAIR(unresolved, ROCE, .arg = 2, .type = IBV_QPT_UC),
	PAIR(matching_entries, ON_FABRIC, .arg = LINK_LOCAL_V1),
	PAIR(matching_entries, ON_FABRIC, .arg = LINK_LOCAL_V2),
	PAIR(matching_entries, ON_FABRIC, .arg = IPV4_V1),
	PAIR(matching_entries, ROCE, .arg = IPV4_V2),
	PAIR(matching_entries, ON_FABRIC, .arg = IPV6_V1),
	PAIR(matching_entries, ON_FABRIC, .arg = IPV6_V2),
	PAIR(version_1_against_2, ON_FABRIC),
	PAIR(route_sets_the_hop_limit, ROCE),
};

HARNESS_MAIN(scenarios)
