// SPDX-License-Identifier: MIT
// Fuzzes each provider's parsing of CQEs. The doorbells are cut, so that requests stay outstanding,
// and CQEs are forged. Whatever they say, no request may complete twice or without being posted.
#include "fuzz/inside.h"
#include "fuzz/ledger.h"

enum {
	MAX_STEPS = 200
};

static struct side side;
static struct ledger ledger;
static uint32_t unpolled[2]; /* roughly: forged entries in each CQ */

static void swallow(struct kick_hook *hook, uint32_t offset, const uint8_t *bytes, uint32_t length)
{
	(void)hook;
	(void)offset;
	(void)bytes;
	(void)length;
}

/* Every CQ of the mlx4 provider is an extended one. */
static void poll_extended(unsigned int index)
{
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)side.cqs[index];

	if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		return;
	do {
		ledger_complete(&ledger, cq->wr_id, ibv_wc_read_qp_num(cq), cq->status);
	} while (!ibv_next_poll(cq));
	ibv_end_poll(cq);
}

/* The T3's provider takes posts in any state, and its QPs connect only through the CM. */
static void restart(void)
{
	side_move(&side, IBV_QPS_RESET);
	if (side.adapter->model != CXGB3)
		side_connect(&side, &side);
}

static void poll_cq(struct input *in, unsigned int cq)
{
	if (is_mlx4(side.adapter) && take_bool(in))
		poll_extended(cq);
	else
		ledger_poll(&ledger, cq, in);
	unpolled[cq] = 0;
}

static void step(struct input *in)
{
	const uint32_t action = take_below(in, 12), cq = take_bool(in);

	if (action < 3)
		ledger_post_send(&ledger, in);
	else if (action < 5)
		ledger_post_receive(&ledger, in);
	else if (action < 8)
		forge_completion(in, &side, cq, unpolled[cq]++);
	else if (action < 11)
		poll_cq(in, cq);
	else if (take_bool(in))
		restart();
	else
		ibv_resize_cq(side.cqs[cq], take_byte(in));
}

void fuzz_setup(char *const *argv)
{
	rig_launch(argv, ALL_BUT(MLX4_ROCE), NO_NETWORK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct kick_hook sink = { swallow };
	struct kick_hook *const sinks[2] = { &sink, &sink }, *hooks[2], *unused[2];
	struct input in = { data, size };
	struct adapter *adapter = take_adapter(&in);

	side_create(&side, adapter, 0, take_type(&in, adapter), &in);
	restart();
	ledger = (struct ledger){ .side = &side };
	memset(unpolled, 0, sizeof(unpolled));
	divert_doorbells(&side, sinks, hooks);
	for (int i = 0; i < MAX_STEPS && in.size; i++)
		step(&in);
	divert_doorbells(&side, hooks, unused);
	side_destroy(&side);
	return 0;
}
