// SPDX-License-Identifier: MIT
/* Mistakes in connecting QPs, and in being ready for what the peer sends. */
#include <errno.h>
#include <stdlib.h>

#include "tests/checks/rig.h"

static void write_once(bool fails)
{
	REQUIRE(!POST(.rkey = mr->rkey, .to = buffer + INBOX));
	REQUIRE(outcome() == (fails ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS));
}

static struct ibv_qp_attr open_all_but_sender(void)
{
	rig_open(IBV_QPT_RC);
	connect_with(receiver, path_to(sender->qp_num));
	return path_to(receiver->qp_num);
}

static void wrong_lid(bool wrong)
{
	struct ibv_qp_attr attr = open_all_but_sender();

	if (wrong)
		attr.ah_attr.dlid = 4242;
	connect_with(sender, attr);
	write_once(wrong);
}

static void wrong_gid(bool wrong)
{
	struct ibv_qp_attr attr;

	rig_open(IBV_QPT_RC);
	attr = path_to(sender->qp_num);
	attr.ah_attr.is_global = true;
	attr.ah_attr.grh.hop_limit = 1;
	REQUIRE(!ibv_query_gid(context, 1, 0, &attr.ah_attr.grh.dgid));
	connect_with(receiver, attr);
	attr.dest_qp_num = receiver->qp_num;
	if (wrong)
		attr.ah_attr.grh.dgid.global.interface_id = 0;
	connect_with(sender, attr);
	write_once(wrong);
}

static void wrong_qp_number(bool wrong)
{
	struct ibv_qp_attr attr = open_all_but_sender();

	if (wrong)
		attr.dest_qp_num = 0x1234;
	connect_with(sender, attr);
	write_once(wrong);
}

static void wrong_psn(bool wrong)
{
	struct ibv_qp_attr attr = open_all_but_sender();

	if (wrong)
		attr.sq_psn = 0x100;
	connect_with(sender, attr);
	write_once(wrong);
}

static void peer_not_ready(bool wrong)
{
	rig_open(IBV_QPT_RC);
	connect_with(sender, path_to(receiver->qp_num));
	if (!wrong)
		connect_with(receiver, path_to(sender->qp_num));
	write_once(wrong);
}

static void other_partner(bool wrong)
{
	rig_open(IBV_QPT_RC);
	connect_with(sender, path_to(receiver->qp_num));
	connect_with(receiver, path_to((wrong ? receiver : sender)->qp_num));
	write_once(wrong);
}

/* The mistake is the cable's: run.py takes the link down. */
static void link_down(bool wrong)
{
	rig_start();
	write_once(wrong);
}

static void leave_early(int socket, bool wrong)
{
	rig_open(IBV_QPT_RC);
	connect_across(receiver, socket);
	REQUIRE(!post_receive(MESSAGE));
	swap_numbers(socket, 0);
	if (wrong)
		_Exit(0);
	REQUIRE(next_completion(receive_cq).status == IBV_WC_SUCCESS);
}

static void peer_exited(bool wrong)
{
	const struct child child = child_start(leave_early, wrong);

	rig_open(IBV_QPT_RC);
	connect_across(sender, child.socket);
	swap_numbers(child.socket, 0);
	if (wrong)
		child_finish(child);
	REQUIRE(!POST(.length = MESSAGE));
	REQUIRE(outcome() == (wrong ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS));
	if (!wrong)
		child_finish(child);
}

/* So many posts come before the last that its backtrace is not among those sampled. */
static void gone_after_burst(bool wrong)
{
	rig_start();
	for (unsigned int i = 0; i < 200; i++) {
		REQUIRE(!POST(.is_inline = true, .length = 1, .rkey = mr->rkey, .to = buffer));
		REQUIRE(outcome() == IBV_WC_SUCCESS);
	}
	if (wrong)
		REQUIRE(!ibv_modify_qp(receiver, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
				       IBV_QP_STATE));
	REQUIRE(!POST(.is_inline = true, .length = 1, .rkey = mr->rkey, .to = buffer));
	REQUIRE(outcome() == (wrong ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS));
}

static void move_to_rtr(struct ibv_qp_attr attr, int mask, bool fails)
{
	REQUIRE(ibv_modify_qp(sender, &attr, mask) == (fails ? EINVAL : 0));
}

static void missing_attribute(bool wrong)
{
	move_to_rtr(open_all_but_sender(), RTR_MASK & ~(wrong ? IBV_QP_MIN_RNR_TIMER : 0), wrong);
}

static void extra_attribute(bool wrong)
{
	move_to_rtr(open_all_but_sender(), RTR_MASK | (wrong ? IBV_QP_TIMEOUT : 0), wrong);
}

static void invalid_attribute(bool wrong)
{
	struct ibv_qp_attr attr = open_all_but_sender();

	if (wrong)
		attr.ah_attr.port_num = 0;
	move_to_rtr(attr, RTR_MASK, wrong);
}

static void skipped_state(bool wrong)
{
	struct ibv_qp_attr attr = open_all_but_sender();

	if (wrong)
		attr.qp_state = IBV_QPS_RTS;
	move_to_rtr(attr, RTR_MASK, wrong);
}

static void receive_too_late(bool wrong)
{
	struct ibv_qp_attr attr = open_all_but_sender();

	attr.rnr_retry = 2;
	connect_with(sender, attr);
	if (!wrong)
		REQUIRE(!post_receive(MESSAGE));
	REQUIRE(!POST(.length = MESSAGE));
	REQUIRE(outcome() == (wrong ? IBV_WC_RNR_RETRY_EXC_ERR : IBV_WC_SUCCESS));
}

static void endless_rnr(bool wrong)
{
	rig_start();
	REQUIRE(!POST(.length = MESSAGE));
	if (wrong)
		await_finding("no-receive");
	REQUIRE(!post_receive(MESSAGE));
	REQUIRE(outcome() == IBV_WC_SUCCESS);
}

static void unequal_mtus(bool wrong)
{
	struct ibv_qp_attr attr = open_all_but_sender();

	if (wrong)
		attr.path_mtu = IBV_MTU_2048;
	connect_with(sender, attr);
	REQUIRE(!POST(.length = 4096, .rkey = mr->rkey, .to = buffer + INBOX));
	REQUIRE(outcome() == (wrong ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_SUCCESS));
}

static void short_receive(bool wrong)
{
	rig_start();
	REQUIRE(!post_receive(wrong ? MESSAGE / 2 : MESSAGE));
	REQUIRE(!POST(.length = MESSAGE));
	REQUIRE(outcome() == (wrong ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_SUCCESS));
}

static void unreliable_loss(bool wrong)
{
	rig_open(IBV_QPT_UC);
	connect_both();
	if (!wrong)
		REQUIRE(!post_receive(MESSAGE));
	REQUIRE(!POST(.length = MESSAGE));
	REQUIRE(outcome() == IBV_WC_SUCCESS);
}

const struct program peer_programs[] = {
	{ "unreachable-peer", "wrong-lid", wrong_lid, "lids" },
	{ "unreachable-peer", "wrong-gid", wrong_gid, "mlx4-roce" },
	{ "unreachable-peer", "wrong-qp-number", wrong_qp_number, NULL },
	{ "unreachable-peer", "wrong-psn", wrong_psn, NULL },
	{ "unreachable-peer", "peer-not-ready", peer_not_ready, NULL },
	{ "unreachable-peer", "other-partner", other_partner, NULL },
	{ "unreachable-peer", "link-down", link_down, "cut" },
	{ "unreachable-peer", "peer-exited", peer_exited, NULL },
	{ "unreachable-peer", "gone-after-burst", gone_after_burst, "unlisted" },
	{ "bad-qp-attr", "missing-attribute", missing_attribute, NULL },
	{ "bad-qp-attr", "extra-attribute", extra_attribute, NULL },
	{ "bad-qp-attr", "invalid-attribute", invalid_attribute, NULL },
	{ "bad-qp-attr", "skipped-state", skipped_state, NULL },
	{ "no-receive", "receive-too-late", receive_too_late, NULL },
	{ "no-receive", "endless-rnr", endless_rnr, "check warning mlx4 own" },
	{ "limit", "unequal-mtus", unequal_mtus, NULL },
	{ "length", "short-receive", short_receive, NULL },
	{ "dropped", "unreliable-loss", unreliable_loss, "check warning" },
	{ 0 },
};
