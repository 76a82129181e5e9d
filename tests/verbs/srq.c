// SPDX-License-Identifier: MIT
/* Shared receive queues: sharing, reuse out of order, the limit event and the last-WQE event. */
#include "tests/verbs/transfer.h"

#define SLOT 256UL

static struct ibv_srq_attr query_srq(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	OK(ibv_query_srq(srq, &attr));
	return attr;
}

static void send_one(struct link *link, uint32_t seed)
{
	fill_pattern(link->end->buffer, 100, seed);
	post_op(link, IBV_WR_SEND, seed, 0, 100);
	expect_sent(link, seed, IBV_WR_SEND);
}

static void receive_one(struct link *link, size_t slot, uint32_t seed)
{
	expect_received(link, slot, 100);
	check_pattern(link->end->buffer + slot * SLOT + link->header, 100, seed);
}

static void scatters(struct end *e)
{
	struct link *link = LINK_OPEN(e, .srq = end_srq(e, 3, 5));

	for (unsigned i = 0; i < 20; i++)
		TRANSFER(link, .length = 50 * i, .recv_pieces = 5 - i % 5);
}

static void attributes(struct end *e)
{
	struct ibv_srq *srq = end_srq(e, 100, 3);
	struct ibv_srq_attr attr = query_srq(srq);

	assert_true(attr.max_wr >= 100 && attr.max_sge >= 3);
	assert_int_equal(attr.srq_limit, 0);
	attr.srq_limit = attr.max_wr + 1;
	assert_int_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), EINVAL);
	expect_finding(NULL, NULL);
	attr.max_wr *= 2;
	if (!(e->device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE))
		assert_int_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR), EINVAL);
}

static void too_large(struct end *e)
{
	struct ibv_srq_init_attr deep = { .attr = { .max_wr = e->device.max_srq_wr + 1,
						    .max_sge = 1 } };
	struct ibv_srq_init_attr wide = { .attr = { .max_wr = 1,
						    .max_sge = e->device.max_srq_sge + 1 } };

	REFUSED(ibv_create_srq(e->pd, &deep), EINVAL);
	REFUSED(ibv_create_srq(e->pd, &wide), EINVAL);
	expect_finding("limit", NULL);
}

static void full(struct end *e)
{
	struct link *link = LINK_OPEN(e, .srq = end_srq(e, 5, 1));
	const uint32_t depth =
		query_srq(link->options.srq).max_wr / (has(e, TRAIT_EXACT_SRQ_DEPTH) ? 1 : 2);
	struct ibv_recv_wr wr = { 0 }, *bad = NULL;

	for (size_t i = 0; i < depth; i++)
		post_recv(link, i, (i + 1) * SLOT, 100);
	assert_int_equal(ibv_post_srq_recv(link->options.srq, &wr, &bad),
			 has(e, TRAIT_SRQ_POST_ERRNO) ? ENOMEM : -1);
	assert_ptr_equal(bad, &wr);
	if (has(e, TRAIT_PROVIDER_FINDINGS))
		expect_finding("rq-overflow", NULL);
	for (size_t i = 0; i < depth; i++) {
		send_one(link, i);
		expect_received(link, i, 100);
		check_pattern(e->buffer + (i + 1) * SLOT, 100, i);
	}
}

/* Completions are polled in another order than they came, so the free slots get shuffled. */
static void shared_and_reused_out_of_order(struct end *e)
{
	enum {
		LINKS = 3
	};
	struct ibv_srq *srq = end_srq(e, LINKS, 1);
	struct link *links[LINKS];

	for (size_t i = 0; i < LINKS; i++)
		links[i] = LINK_OPEN(e, .srq = srq);
	for (size_t round = 0; round < 30; round++) {
		for (size_t i = 0; !e->active && i < LINKS; i++)
			post_recv(links[0], i, i * SLOT, 100);
		end_sync(e);
		for (size_t i = 0; e->active && i < LINKS; i++)
			send_one(links[i], round * LINKS + i);
		for (size_t n = 0; !e->active && n < LINKS; n++) {
			const size_t i = (round + 2 * n) % LINKS;

			receive_one(links[i], i, round * LINKS + i);
		}
	}
}

static void many_senders(struct end *e)
{
	enum {
		EACH = 100
	};
	const unsigned senders = e->scenario->ends - 1;
	unsigned next[MAX_ENDS] = { 0 };

	if (!e->active) {
		struct link *link = LINK_OPEN(e);

		end_sync(e);
		for (unsigned i = 0; i < EACH; i++)
			send_one(link, e->index * EACH + i);
		return;
	}
	struct ibv_srq *srq = end_srq(e, EACH * senders, 1);
	struct ibv_cq *cq = end_cq(e, EACH * (int)senders, NULL);
	struct link *links[MAX_ENDS] = { NULL };

	for (unsigned peer = 1; peer <= senders; peer++)
		links[peer] = LINK_OPEN(e, .peer = peer, .srq = srq, .recv_cq = cq);
	for (size_t i = 0; i < (size_t)EACH * senders; i++)
		post_recv(links[1], i, i * SLOT, 100);
	end_sync(e);
	for (unsigned i = 0; i < EACH * senders; i++) {
		struct ibv_wc wc = next_wc(cq);
		unsigned peer = 1;

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		while (peer < senders && links[peer]->qp->qp_num != wc.qp_num)
			peer++;
		check_pattern(e->buffer + wc.wr_id * SLOT, 100, peer * EACH + next[peer]++);
	}
}

static void limit_event(struct end *e)
{
	enum {
		POSTED = 8,
		LIMIT = 5
	};
	struct ibv_srq *srq = end_srq(e, POSTED, 1);
	struct link *link = LINK_OPEN(e, .srq = srq);

	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; !e->active && i < POSTED; i++)
			post_recv(link, i, i * SLOT, 100);
		if (!e->active) {
			OK(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = LIMIT },
					  IBV_SRQ_LIMIT));
			assert_int_equal(query_srq(srq).srq_limit, LIMIT);
		}
		for (size_t i = 0; i < POSTED; i++) {
			end_sync(e);
			if (e->active) {
				send_one(link, i);
				continue;
			}
			receive_one(link, i, i);
			/* Once, when fewer than the limit are left. That disarms it. */
			if (POSTED - (i + 1) == LIMIT - 1) {
				expect_async(e, IBV_EVENT_SRQ_LIMIT_REACHED, srq);
				assert_int_equal(query_srq(srq).srq_limit, 0);
			}
			assert_false(take_async(e, IBV_EVENT_SRQ_LIMIT_REACHED, srq));
		}
	}
}

/* A queue pair in error flushes none of the shared receives, which stay for the others. */
static void last_wqe_event(struct end *e)
{
	struct ibv_srq *srq = end_srq(e, 4, 1);
	struct link *failing = LINK_OPEN(e, .srq = srq), *other = LINK_OPEN(e, .srq = srq);

	if (!e->active) {
		post_recv(failing, 0, 0, 100);
		link_move(failing, IBV_QPS_ERR);
		expect_async(e, IBV_EVENT_QP_LAST_WQE_REACHED, failing->qp);
		expect_no_wc(failing->recv_cq);
	}
	end_sync(e);
	if (e->active)
		send_one(other, 1);
	else
		receive_one(other, 0, 1);
}

/* Receives that a destroyed queue pair completed, and nobody polled, free their slots. */
static void slots_of_a_destroyed_qp(struct end *e)
{
	struct ibv_srq *srq = end_srq(e, 3, 1);

	for (int lap = 0; lap < 4; lap++) {
		struct link *link = LINK_OPEN(e, .srq = srq);

		for (size_t i = 0; !e->active && i < 3; i++)
			post_recv(link, i, i * SLOT, 100);
		end_sync(e);
		for (size_t i = 0; e->active && i < 3; i++)
			send_one(link, i);
		end_sync(e);
		end_release(e, link);
	}
	link_prove(LINK_OPEN(e, .srq = srq));
}

static void empty_gives_rnr(struct end *e)
{
	struct link *link = LINK_OPEN(e, .srq = end_srq(e, 4, 1));

	allow_finding("no-receive");
	if (e->active) {
		fill_pattern(e->buffer, 100, 1);
		post_op(link, IBV_WR_SEND, 1, 0, 100);
		expect_no_wc(link->send_cq);
		end_sync(e);
		expect_sent(link, 1, IBV_WR_SEND);
	} else {
		end_sync(e);
		post_recv(link, 0, 0, 100);
		receive_one(link, 0, 1);
	}
}

static const struct scenario scenarios[] = {
	PAIR(scatters, .needs = TRAIT_SRQ),
	PAIR(scatters, .needs = TRAIT_SRQ, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM),
	PAIR(scatters, .needs = TRAIT_SRQ, .type = IBV_QPT_UD),
	SOLO(attributes, .needs = TRAIT_SRQ),
	SOLO(too_large, .needs = TRAIT_SRQ),
	SOLO(full, .needs = TRAIT_SRQ),
	PAIR(shared_and_reused_out_of_order, .needs = TRAIT_SRQ),
	GROUP(4, many_senders, .needs = TRAIT_SRQ),
	PAIR(limit_event, .needs = TRAIT_SRQ),
	PAIR(last_wqe_event, .needs = TRAIT_SRQ),
	PAIR(last_wqe_event, .needs = TRAIT_SRQ, .type = IBV_QPT_UD),
	PAIR(slots_of_a_destroyed_qp, .needs = TRAIT_SRQ),
	PAIR(empty_gives_rnr, .needs = TRAIT_SRQ),
};

HARNESS_MAIN(scenarios)
