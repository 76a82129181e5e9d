// SPDX-License-Identifier: MIT
// Fuzzes each provider's parsing of CQEs. The doorbells are cut, so that requests stay outstanding,
// and CQEs are forged. Whatever they say, no request may complete twice or without being posted.
#include "fuzz/inside.h"

enum {
	MAX_STEPS = 200
};

static struct side side;
static bool outstanding[MAX_STEPS];
static uint32_t unpolled[2]; /* roughly: forged entries in each CQ */

static void swallow(struct kick_hook *hook, uint32_t offset, const uint8_t *bytes, uint32_t length)
{
	(void)hook;
	(void)offset;
	(void)bytes;
	(void)length;
}

static void post_send(struct input *in, unsigned int id)
{
	struct request request;
	struct ibv_send_wr *bad;

	take_request(in, &side, &request);
	request.wr.wr_id = id;
	outstanding[id] = !ibv_post_send(side.qp, &request.wr, &bad);
}

static void post_receive(struct input *in, unsigned int id)
{
	struct ibv_sge sges[MAX_SGES];
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = sges };

	wr.num_sge = take_sges(in, &side, sges, MAX_SGES);
	outstanding[id] = !side_post_receive(&side, &wr);
}

static void note_completed(uint64_t id)
{
	CHECK(id < MAX_STEPS && outstanding[id]);
	outstanding[id] = false;
}

static void poll_cq(struct input *in, unsigned int cq)
{
	struct ibv_wc wcs[8];
	const int most = take_below(in, COUNT_OF(wcs) + 1),
		  count = ibv_poll_cq(side.cqs[cq], most, wcs);

	CHECK(count <= most);
	for (int i = 0; i < count; i++) {
		CHECK(wcs[i].qp_num == side.qp->qp_num && wcs[i].status <= IBV_WC_GENERAL_ERR);
		note_completed(wcs[i].wr_id);
	}
	unpolled[cq] = 0;
}

/* Every CQ of the mlx4 provider is an extended one. */
static void poll_extended(unsigned int index)
{
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)side.cqs[index];

	if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		return;
	do {
		CHECK(ibv_wc_read_qp_num(cq) == side.qp->qp_num &&
		      cq->status <= IBV_WC_GENERAL_ERR);
		CHECK(cq->status || ibv_wc_read_sl(cq) < 16);
		note_completed(cq->wr_id);
	} while (!ibv_next_poll(cq));
	ibv_end_poll(cq);
	unpolled[index] = 0;
}

/* The T3's provider takes posts in any state, and its QPs connect only through the CM. */
static void restart(void)
{
	side_move(&side, IBV_QPS_RESET);
	if (side.adapter->model != CXGB3)
		side_connect(&side, &side);
}

static void step(struct input *in, unsigned int id)
{
	const uint32_t action = take_below(in, 12), cq = take_bool(in);

	if (action < 3)
		post_send(in, id);
	else if (action < 5)
		post_receive(in, id);
	else if (action < 8)
		forge_completion(in, &side, cq, unpolled[cq]++);
	else if (action == 8 && is_mlx4(side.adapter))
		poll_extended(cq);
	else if (action < 11)
		poll_cq(in, cq);
	else if (take_bool(in))
		restart();
	else
		ibv_resize_cq(side.cqs[cq], take_byte(in));
}

void fuzz_setup(char *const *argv)
{
	rig_launch(argv, MLX4_ROCE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct kick_hook sink = { swallow };
	struct kick_hook *const sinks[2] = { &sink, &sink }, *hooks[2], *unused[2];
	struct input in = { data, size };
	struct adapter *adapter = take_adapter(&in);

	side_create(&side, adapter, 0, take_type(&in, adapter), &in);
	restart();
	memset(outstanding, 0, sizeof(outstanding));
	memset(unpolled, 0, sizeof(unpolled));
	divert_doorbells(&side, sinks, hooks);
	for (unsigned int id = 0; id < MAX_STEPS && in.size; id++)
		step(&in, id);
	divert_doorbells(&side, hooks, unused);
	side_destroy(&side);
	return 0;
}
