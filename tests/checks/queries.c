// SPDX-License-Identifier: MIT
/* Queries that fail, verbs that the adapter lacks, and receives that are gone. */
#include <errno.h>

#include "tests/checks/rig.h"

static void gid_index(bool wrong)
{
	struct ibv_port_attr port;
	union ibv_gid gid;

	rig_open(IBV_QPT_RC);
	REQUIRE(!ibv_query_port(context, 1, &port));
	REQUIRE(!ibv_query_gid(context, 1, port.gid_tbl_len - !wrong, &gid) == !wrong);
}

static void gid_port(bool wrong)
{
	struct ibv_gid_entry entry;

	rig_open(IBV_QPT_RC);
	REQUIRE(ibv_query_gid_ex(context, !wrong, 0, &entry, 0) == (wrong ? EINVAL : 0));
}

static void small_gid_table(bool wrong)
{
	struct ibv_gid_entry entries[2];

	rig_open(IBV_QPT_RC);
	REQUIRE(ibv_query_gid_table(context, entries, wrong ? 1 : 2, 0) == (wrong ? -EINVAL : 2));
}

static void pkey_index(bool wrong)
{
	struct ibv_port_attr port;
	__be16 pkey;

	rig_open(IBV_QPT_RC);
	REQUIRE(!ibv_query_port(context, 1, &port));
	REQUIRE(ibv_query_pkey(context, 1, port.pkey_tbl_len - !wrong, &pkey) == -wrong);
	/* To ask for a key that the port lacks is no mistake. */
	REQUIRE(ibv_get_pkey_index(context, 1, htobe16(0x1234)) == -1);
}

static void device_memory(bool wrong)
{
	struct ibv_device_attr_ex device;

	rig_open(IBV_QPT_RC);
	REQUIRE(!ibv_query_device_ex(context, NULL, &device) && !device.max_dm_size);
	REQUIRE(!wrong || (!ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){ .length = 64 }) &&
			   errno == EOPNOTSUPP));
}

static void reset_receives(bool wrong)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET, .port_num = 1 };

	rig_open(IBV_QPT_RC);
	for (int i = 0; i < DEPTH; i++)
		REQUIRE(!post_receive(MESSAGE));
	REQUIRE(!ibv_modify_qp(receiver, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_INIT;
	REQUIRE(!ibv_modify_qp(receiver, &attr,
			       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				       IBV_QP_ACCESS_FLAGS));
	REQUIRE(wrong || !post_receive(MESSAGE));
	attr = path_to(receiver->qp_num);
	attr.rnr_retry = 0;
	connect_with(sender, attr);
	connect_with(receiver, path_to(sender->qp_num));
	REQUIRE(!POST() && outcome() == (wrong ? IBV_WC_RNR_RETRY_EXC_ERR : IBV_WC_SUCCESS));
}

const struct program query_programs[] = {
	{ "bad-command", "gid-index", gid_index, "warning" },
	{ "bad-command", "gid-port", gid_port, "warning unlisted" },
	{ "bad-command", "small-gid-table", small_gid_table, "warning unlisted mlx4" },
	{ "bad-command", "pkey-index", pkey_index, "warning" },
	{ "unsupported", "device-memory", device_memory, "warning own unlisted" },
	{ "no-receive", "reset-receives", reset_receives, NULL },
	{ 0 },
};
