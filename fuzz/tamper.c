// SPDX-License-Identifier: MIT
// Tampers with WQEs and doorbells on their way from a provider to its adapter.
#include "fuzz/tamper.h"

#include "fuzz/inside.h"

enum {
	MAX_STEPS = 64,
	LONGEST_STORE = 256
};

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
	const uint32_t action = take_below(in, 10);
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
	else if (action == 7)
		ibv_req_notify_cq(side->cqs[1], take_bool(in));
	else
		ibv_resize_cq(side->cqs[action % 2], take_number(in) % 256);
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

void tamper(struct input *in, struct side *sides, unsigned int count)
{
	const struct adapter *adapter = sides->adapter;

	held[0] = held[1] = (struct held_store){ .hook.kick = hold };
	window = is_mlx4(adapter) ? ibv_alloc_mw(adapter->pd, IBV_MW_TYPE_2) : NULL;
	for (int i = 0; i < MAX_STEPS && in->size; i++)
		step(in, &sides[take_below(in, count)]);
	CHECK(!window || !ibv_dealloc_mw(window));
	rig_check_guards(adapter);
}
