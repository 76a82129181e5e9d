// SPDX-License-Identifier: MIT
// Runs a sequence of verbs on two connected QPs and on the reference model, and compares every
// return value, completion, event and byte.
#include <sched.h>
#include <time.h>

#include "fuzz/reference.h"

enum {
	MAX_STEPS = 200,
	PATIENCE_SECONDS = 20
};

static struct side sides[2];
static struct reference references[2];
static uint64_t next_id;

static void give_way(time_t since)
{
	CHECK(time(NULL) - since < PATIENCE_SECONDS);
	sched_yield();
}

/* A request to a failed peer takes its timeout to fail, which the model has no notion of. */
static void await_failure(const struct side *side)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	for (const time_t since = time(NULL);; give_way(since)) {
		CHECK(!ibv_query_qp(side->qp, &attr, IBV_QP_STATE, &init));
		if (attr.qp_state == IBV_QPS_ERR)
			return;
	}
}

/* Mostly so that it ends just beyond the region, or just within it. */
static void move_to_edge(struct input *in, const struct side *side, struct ibv_send_wr *wr)
{
	uint64_t address = side->peer_address + REGION_SIZE + take_number(in);

	for (int i = 0; i < wr->num_sge; i++)
		address -= wr->sg_list[i].length;
	if (wr->opcode >= IBV_WR_ATOMIC_CMP_AND_SWP)
		wr->wr.atomic.remote_addr = address & ~UINT64_C(7);
	else
		wr->wr.rdma.remote_addr = address;
}

static void spoil(struct input *in, const struct side *side, struct ibv_send_wr *wr)
{
	if (take_bool(in) && wr->num_sge)
		wr->sg_list[take_below(in, wr->num_sge)].lkey ^= 1;
	else if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		return; /* the contract leaves open whether a refused one takes its receive */
	else if (take_bool(in))
		move_to_edge(in, side, wr);
	else if (wr->opcode >= IBV_WR_ATOMIC_CMP_AND_SWP)
		wr->wr.atomic.rkey ^= 1;
	else
		wr->wr.rdma.rkey ^= 1;
}

/* An inline request's bytes are taken before the requests ahead of it in its list have run. */
static void post_sends(struct input *in, unsigned int index)
{
	struct request requests[4];
	const uint32_t count = 1 + take_below(in, COUNT_OF(requests));
	struct ibv_send_wr *bad = NULL, *expected_bad = NULL;
	bool fetches = false;
	int expected = 0;

	for (uint32_t i = 0; i < count; i++) {
		struct ibv_send_wr *wr = &requests[i].wr;

		take_request(in, &sides[index], &requests[i]);
		if (sides[index].qp->qp_type == IBV_QPT_UC && wr->opcode >= IBV_WR_RDMA_READ)
			wr->opcode = IBV_WR_SEND;
		wr->wr_id = next_id++;
		wr->next = i + 1 < count ? &requests[i + 1].wr : NULL;
		if (fetches)
			wr->send_flags = (wr->send_flags & ~IBV_SEND_INLINE) | IBV_SEND_FENCE;
		fetches |= wr->opcode >= IBV_WR_RDMA_READ;
		if (take_rarely(in))
			spoil(in, &sides[index], wr);
		if (!expected && (expected = reference_send(&references[index], wr)))
			expected_bad = wr;
	}
	CHECK(ibv_post_send(sides[index].qp, &requests[0].wr, &bad) == expected);
	CHECK(bad == expected_bad);
	if (references[index].failed)
		await_failure(&sides[index]);
}

static void post_receive(struct input *in, unsigned int index)
{
	struct ibv_sge sges[MAX_SGES];
	struct ibv_recv_wr wr = { .wr_id = next_id++, .sg_list = sges };

	wr.num_sge = take_sges(in, &sides[index], sges, sides[index].init.cap.max_recv_sge);
	CHECK(side_post_receive(&sides[index], &wr) == reference_receive(&references[index], &wr));
}

static void compare(const struct ibv_wc *seen, struct ibv_wc expected)
{
	CHECK(seen->wr_id == expected.wr_id);
	CHECK(seen->status == expected.status);
	if (expected.status)
		return;
	CHECK(seen->opcode == expected.opcode);
	if (expected.opcode >= IBV_WC_RDMA_READ)
		CHECK(seen->byte_len == expected.byte_len);
	if (expected.opcode & IBV_WC_RECV) {
		CHECK(seen->wc_flags == expected.wc_flags);
		CHECK(!expected.wc_flags || seen->imm_data == expected.imm_data);
	}
}

static void poll_cq(unsigned int index, unsigned int cq, uint32_t most)
{
	const struct expected_cq *model = &references[index].cqs[cq];
	struct ibv_wc wc;

	for (; most && model->polled != model->written; most--) {
		int count;

		for (const time_t since = time(NULL);
		     !(count = ibv_poll_cq(sides[index].cqs[cq], 1, &wc));)
			give_way(since);
		CHECK(count == 1 && wc.qp_num == sides[index].qp->qp_num);
		compare(&wc, reference_poll(&references[index], cq));
	}
	CHECK(!most || !ibv_poll_cq(sides[index].cqs[cq], 1, &wc));
}

static void compare_memory(struct reference *reference)
{
	const uint8_t *real = reference->side->mr->addr;

	while (reference->undefined_count) {
		const struct ibv_sge *sge = &reference->undefined[--reference->undefined_count];
		const size_t offset = sge->addr - (uintptr_t)real;

		memcpy(reference->memory + offset, real + offset, sge->length);
	}
	CHECK(!memcmp(reference->memory, real, REGION_SIZE));
}

static void arm(unsigned int index, unsigned int cq, bool solicited_only)
{
	CHECK(!ibv_req_notify_cq(sides[index].cqs[cq], solicited_only));
	reference_arm(&references[index], cq, solicited_only);
}

/* An adapter may also raise an armed CQ's event early, for completions that it already holds. */
static void compare_events(struct expected_cq *model, struct ibv_comp_channel *channel)
{
	const time_t since = time(NULL);

	for (;;) {
		struct expected_cq *owner;
		struct ibv_cq *cq;

		if (!ibv_get_cq_event(channel, &cq, (void **)&owner)) {
			CHECK(owner->events_allowed--);
			owner->event_seen = true;
			ibv_ack_cq_events(cq, 1);
		} else if (model->event_due && !model->event_seen) {
			give_way(since);
		} else {
			return;
		}
	}
}

static void reconnect(void)
{
	for (int i = 0; i < 2; i++) {
		side_move(&sides[i], IBV_QPS_RESET);
		reference_reset(&references[i]);
		side_connect(&sides[i], &sides[!i]);
	}
}

static void step(struct input *in)
{
	const uint32_t action = take_below(in, 17), index = take_bool(in), cq = take_bool(in);

	if (action < 5) {
		post_sends(in, index);
	} else if (action < 10) {
		post_receive(in, index);
	} else if (action < 13) {
		poll_cq(index, cq, take_below(in, 8));
	} else if (action == 13) {
		/* Any of these sizes holds all that a queue here can have outstanding. */
		CHECK(!ibv_resize_cq(sides[index].cqs[cq], 63 << take_below(in, 3)));
	} else if (action == 14) {
		reconnect();
	} else if (action == 15) {
		arm(index, cq, take_bool(in));
	} else {
		side_move(&sides[index], IBV_QPS_ERR);
		reference_fail(&references[index]);
	}
	for (int i = 0; i < 2; i++) {
		compare_memory(&references[i]);
		for (int j = 0; j < 2; j++)
			if (references[i].cqs[j].events_allowed || references[i].cqs[j].event_due)
				compare_events(&references[i].cqs[j], sides[i].adapter->channel);
	}
}

void fuzz_setup(char *const *argv)
{
	rig_launch(argv, ALL_BUT(CXGB3), NO_NETWORK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input in = { data, size };
	struct adapter *adapter = take_adapter(&in);
	const enum ibv_qp_type type = take_rarely(&in) ? IBV_QPT_UC : IBV_QPT_RC;

	for (unsigned int i = 0; i < 2; i++) {
		side_create(&sides[i], adapter, i, type, &in);
		references[i] = (struct reference){ .side = &sides[i], .peer = &references[!i] };
		for (unsigned int cq = 0; cq < 2; cq++)
			sides[i].cqs[cq]->cq_context = &references[i].cqs[cq];
		/* Zeros at the start give compare-and-swap something to match. */
		for (size_t at = 64; at < REGION_SIZE; at++)
			references[i].memory[at] = at % 251 + i;
		memcpy(sides[i].mr->addr, references[i].memory, REGION_SIZE);
	}
	reconnect();

	for (int i = 0; i < MAX_STEPS && in.size; i++)
		step(&in);

	for (unsigned int i = 0; i < 2; i++)
		for (unsigned int cq = 0; cq < 2; cq++)
			poll_cq(i, cq, UINT32_MAX);
	for (unsigned int i = 0; i < 2; i++)
		side_destroy(&sides[i]);
	rig_check_guards(adapter);
	return 0;
}
