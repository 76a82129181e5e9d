// SPDX-License-Identifier: MIT
/* Queries of the device, its ports, GIDs and P_Keys, and the identity of hosts. */
#include <endian.h>
#include <inttypes.h>

#include "tests/support/harness.h"

static void device(struct end *e)
{
	const struct ibv_device_attr *attr = &e->device;
	struct ibv_device_attr_ex extended;

	assert_int_not_equal(attr->node_guid, 0);
	assert_int_equal(attr->node_guid, ibv_get_device_guid(e->context->device));
	assert_int_not_equal(attr->sys_image_guid, 0);
	assert_int_not_equal(attr->vendor_id, 0);
	assert_true(strlen(attr->fw_ver) >= strlen("1.0.0"));
	assert_in_range(attr->phys_port_cnt, 1, 2);
	assert_true(attr->page_size_cap & 4096);
	assert_true(attr->max_qp >= 1000 && attr->max_cq >= 1000);
	assert_true(attr->max_mr >= 1000 && attr->max_pd >= 1000);
	assert_true(attr->max_qp_wr >= 1000 && attr->max_cqe >= attr->max_qp_wr);
	assert_true(attr->max_sge >= 4);
	assert_in_range(attr->max_sge_rd, 1, attr->max_sge);
	assert_true(attr->max_qp_rd_atom >= 4 && attr->max_qp_init_rd_atom >= 4);
	assert_true(e->context->num_comp_vectors >= 1);

	OK(ibv_query_device_ex(e->context, NULL, &extended));
	assert_int_equal(extended.orig_attr.node_guid, attr->node_guid);
	assert_int_equal(extended.orig_attr.max_qp_wr, attr->max_qp_wr);
	assert_int_equal(extended.orig_attr.device_cap_flags, attr->device_cap_flags);
	assert_string_equal(extended.orig_attr.fw_ver, attr->fw_ver);
}

static void advertises_what_the_table_leaves(struct end *e)
{
	const trait_set advertised = traits_advertised(e);

	for (trait_set trait = 1; trait & TRAITS_ADVERTISED; trait <<= 1) {
		const char *lacking = traits_lacking(trait);

		if (lacking && (advertised & trait))
			harness_fail("trait %#" PRIx64 " is advertised, although %s", trait,
				     lacking);
		if (!lacking && !(advertised & trait))
			harness_fail("trait %#" PRIx64
				     " is not advertised, and the table gives no reason",
				     trait);
	}
}

static void port(struct end *e)
{
	assert_int_equal(e->port.state, IBV_PORT_ACTIVE);
	assert_in_range(e->port.max_mtu, IBV_MTU_256, IBV_MTU_4096);
	assert_in_range(e->port.active_mtu, IBV_MTU_256, e->port.max_mtu);
	assert_true(e->port.max_msg_sz >= 1U << 30);
	assert_true(e->port.gid_tbl_len >= 1);
	assert_true(e->port.active_width && e->port.active_speed);
	if (has(e, TRAIT_LIDS)) {
		assert_in_range(e->port.lid, 1, 0xbfff);
		assert_in_range(e->port.sm_lid, 1, 0xbfff);
		assert_int_equal(e->port.phys_state, 5); /* LinkUp */
	} else {
		assert_int_equal(e->port.lid, 0);
	}
}

static void no_such_port(struct end *e)
{
	struct ibv_port_attr attr;

	assert_int_equal(ibv_query_port(e->context, 0, &attr), EINVAL);
	assert_int_equal(ibv_query_port(e->context, e->device.phys_port_cnt + 1, &attr), EINVAL);
	expect_finding(NULL, "port");
}

static void gids(struct end *e)
{
	struct ibv_gid_entry entry;
	union ibv_gid gid;

	if (has(e, TRAIT_LIDS)) {
		assert_int_equal(be64toh(e->gid.global.subnet_prefix), 0xfe80ULL << 48);
		assert_int_not_equal(e->gid.global.interface_id, 0);
	} else {
		assert_memory_equal(&e->gid.raw[12], &e->address[e->index], 4);
	}
	OK(ibv_query_gid_ex(e->context, END_PORT, e->gid_index, &entry, 0));
	assert_memory_equal(&entry.gid, &e->gid, sizeof(gid));
	assert_int_equal(entry.gid_type,
			 has(e, TRAIT_LIDS) ? IBV_GID_TYPE_IB : IBV_GID_TYPE_ROCE_V2);
	OK(ibv_query_gid(e->context, END_PORT, e->port.gid_tbl_len - 1, &gid));
	assert_int_not_equal(ibv_query_gid(e->context, END_PORT, e->port.gid_tbl_len, &gid), 0);
	expect_finding("bad-command", "gid_tbl_len");
}

static void pkeys(struct end *e)
{
	__be16 pkey;

	OK(ibv_query_pkey(e->context, END_PORT, 0, &pkey));
	assert_int_equal(be16toh(pkey), 0xffff);
	assert_int_equal(ibv_get_pkey_index(e->context, END_PORT, pkey), 0);
	OK(ibv_query_pkey(e->context, END_PORT, e->port.pkey_tbl_len - 1, &pkey));
	assert_int_not_equal(ibv_query_pkey(e->context, END_PORT, e->port.pkey_tbl_len, &pkey), 0);
	expect_finding("bad-command", "pkey_tbl_len");
}

static void identity_follows_the_host(struct end *e)
{
	const bool one_host = e->address[0].s_addr == e->address[1].s_addr;
	const uint64_t guid = be64toh(e->device.node_guid);
	union ibv_gid gid;

	assert_int_equal(end_swap_number(e, guid) == guid, one_host);
	end_swap(e, e->peer, &e->gid, &gid, sizeof(gid));
	assert_int_equal(!memcmp(&gid, &e->gid, sizeof(gid)), one_host);
	if (has(e, TRAIT_LIDS))
		assert_int_equal(end_swap_number(e, e->port.lid) == e->port.lid, one_host);

	const struct link *link = LINK_CREATE(e);

	assert_in_range(link->qp->qp_num, 1, 0xfffffe);
	if (one_host)
		assert_int_not_equal(link->qp->qp_num, link->remote.qpn);
}

static void contexts_come_and_go(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	for (int i = 0; i < 20; i++) {
		struct ibv_context *context = MUST(ibv_open_device(e->context->device));

		OK(ibv_dealloc_pd(MUST(ibv_alloc_pd(context))));
		OK(ibv_close_device(context));
	}
	link_prove(link);
}

static const struct scenario scenarios[] = {
	SOLO(device),
	SOLO(advertises_what_the_table_leaves),
	SOLO(port),
	SOLO(no_such_port),
	SOLO(gids, .needs = TRAIT_IB_TRANSPORT),
	SOLO(pkeys, .needs = TRAIT_IB_TRANSPORT),
	PAIR(identity_follows_the_host),
	PAIR(contexts_come_and_go),
};

HARNESS_MAIN(scenarios)
