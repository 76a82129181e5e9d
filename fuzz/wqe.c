// SPDX-License-Identifier: MIT
// Fuzzes each model's WQEs and doorbells. The provider builds a real request while its doorbell is
// held back; the WQE, other memory of the queue or the doorbell is edited; then the adapter hears.
// Whatever it makes of that, it may touch nothing outside the regions, and must let go of the QP.
#include "fuzz/inside.h"
#include "fuzz/peer.h"

enum {
	MAX_STEPS = 64,
	LONGEST_STORE = 256
};

static struct side sides[2];
static struct ibv_mw *window;

/* The latest store to each register page. */
static struct held_store {
	struct kick_hook hook;
	uint32_t offset;
	uint32_t length;
	uint8_t bytes[LONGEST_STORE];
} held[2];

static void hold(struct kick_hook *hook, uint32_t offset, const uint8_t *bytes, uint32_t length)
{
	struct held_store *store = (struct held_store *)hook;

	store->offset = offset;
	store->length = length;
	memcpy(store->bytes, bytes, length);
}

static void use_window(struct input *in, const struct side *side, struct ibv_send_wr *wr)
{
	wr->opcode = IBV_WR_LOCAL_INV + take_below(in, 3);
	wr->invalidate_rkey = window->rkey;
	wr->bind_mw.mw = window;
	wr->bind_mw.rkey = window->rkey;
	wr->bind_mw.bind_info = (struct ibv_mw_bind_info){ side->mr, (uintptr_t)side->mr->addr,
							   REGION_SIZE, IBV_ACCESS_REMOTE_WRITE };
}

static enum part post_sends(struct input *in, struct side *side)
{
	struct request requests[3];
	const uint32_t count = 1 + take_below(in, COUNT_OF(requests));
	struct ibv_send_wr *bad;

	for (uint32_t i = 0; i < count; i++) {
		take_request(in, side, &requests[i]);
		requests[i].wr.next = i + 1 < count ? &requests[i + 1].wr : NULL;
		if (window && take_rarely(in))
			use_window(in, side, &requests[i].wr);
	}
	ibv_post_send(side->qp, &requests[0].wr, &bad);
	return LATEST_SEND;
}

static enum part act(struct input *in, struct side *side)
{
	const uint32_t action = take_below(in, 8);
	struct ibv_sge sges[MAX_SGES];
	struct ibv_recv_wr wr = { .sg_list = sges };
	struct ibv_wc wcs[8];

	if (action < 4)
		return post_sends(in, side);
	if (action < 6) {
		wr.num_sge = take_sges(in, side, sges, side->init.cap.max_recv_sge);
		side_post_receive(side, &wr);
		return LATEST_RECEIVE;
	}
	if (action == 6)
		ibv_poll_cq(side->cqs[take_bool(in)], COUNT_OF(wcs), wcs);
	else
		ibv_req_notify_cq(side->cqs[1], take_bool(in));
	return take_below(in, PARTS);
}

static void deliver(struct input *in, struct kick_hook *hook, struct held_store *store)
{
	if (!hook || !store->length)
		return;
	if (take_rarely(in)) {
		take_edits(in, store->bytes, store->length);
		if (take_rarely(in)) {
			store->offset = take_number(in) % 4096;
			store->length = take_below(in, LONGEST_STORE + 1);
		}
	}
	hook->kick(hook, store->offset, store->bytes, store->length);
	/* A store that stays is delivered again in the next step. */
	if (!take_rarely(in))
		store->length = 0;
}

static void step(struct input *in, struct side *side)
{
	struct kick_hook *const holders[2] = { &held[0].hook, &held[1].hook }, *hooks[2],
				*unused[2];
	enum part part;

	divert_doorbells(side, holders, hooks);
	part = act(in, side);
	divert_doorbells(side, hooks, unused);
	if (take_bool(in)) {
		const struct stretch stretch = take_part(in, side, part);

		take_edits(in, stretch.bytes, stretch.size);
	}
	for (int i = 0; i < 2; i++)
		deliver(in, hooks[i], &held[i]);
}

void fuzz_setup(char *const *argv)
{
	rig_launch(argv);
	peer_setup(argv);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input in = { data, size };
	struct adapter *adapter = rig_adapter(take_below(&in, MODELS));
	const bool iwarp = adapter->model == CXGB3;
	const enum ibv_qp_type type = iwarp ? IBV_QPT_RC : IBV_QPT_RC + take_below(&in, 3);
	const unsigned int count = iwarp ? 1 : 2;

	held[0] = held[1] = (struct held_store){ .hook.kick = hold };
	window = adapter->model == MLX4 ? ibv_alloc_mw(adapter->pd, IBV_MW_TYPE_2) : NULL;
	for (unsigned int i = 0; i < count; i++)
		side_create(&sides[i], adapter, i, type, &in);
	for (unsigned int i = 0; i < count; i++) {
		if (iwarp)
			peer_connect(&sides[i]);
		else
			side_connect(&sides[i], &sides[!i]);
	}

	for (int i = 0; i < MAX_STEPS && in.size; i++)
		step(&in, &sides[take_below(&in, count)]);

	if (iwarp)
		peer_disconnect();
	CHECK(!window || !ibv_dealloc_mw(window));
	for (unsigned int i = 0; i < count; i++)
		side_destroy(&sides[i]);
	rig_check_guards(adapter);
	return 0;
}
