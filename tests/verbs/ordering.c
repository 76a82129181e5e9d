// SPDX-License-Identifier: MIT
/* Order and visibility: lists, unsignalled requests, fences, and a target that does nothing. */
#include "tests/verbs/transfer.h"

#define SLOT 256UL

static void long_lists(struct end *e)
{
	/* More than the 255 or 256 requests that one of mthca's doorbells announces. */
	enum {
		COUNT = 600,
		LENGTH = 100,
		STRIDE = 160
	};
	struct link *link = LINK_OPEN(e, .send_depth = COUNT, .recv_depth = COUNT);
	struct ibv_send_wr *sends = MUST(calloc(COUNT, sizeof(*sends)));
	struct ibv_recv_wr recvs[COUNT], *bad;
	struct ibv_sge sges[COUNT];

	for (size_t i = 0; i < COUNT; i++) {
		sges[i] = end_sge(e, i * STRIDE, LENGTH + (e->active ? 0 : link->header));
		sends[i] = link_request(link, IBV_WR_SEND, i, &sges[i], 1);
		sends[i].next = i + 1 < COUNT ? &sends[i + 1] : NULL;
		recvs[i] = (struct ibv_recv_wr){ i, i + 1 < COUNT ? &recvs[i + 1] : NULL, &sges[i],
						 1 };
		if (e->active)
			fill_pattern(e->buffer + i * STRIDE, LENGTH, i);
	}
	if (!e->active)
		OK(ibv_post_recv(link->qp, recvs, &bad));
	end_sync(e);
	if (e->active)
		post_request(link, sends);
	for (size_t i = 0; i < COUNT; i++) {
		if (e->active) {
			expect_sent(link, i, IBV_WR_SEND);
		} else {
			expect_received(link, i, LENGTH);
			check_pattern(e->buffer + i * STRIDE + link->header, LENGTH, i);
		}
	}
	free(sends);
}

static void post_flagged(struct link *link, enum ibv_wr_opcode opcode, size_t slot, unsigned flags)
{
	struct ibv_sge sge = end_sge(link->end, slot * SLOT, 100);
	struct ibv_send_wr wr = link_request(link, opcode, slot, &sge, 1);

	wr.send_flags = flags;
	if (!opcode_is_send(opcode))
		wr.wr.rdma.remote_addr += slot * SLOT;
	post_request(link, &wr);
}

/* Each signalled completion frees the places of the unsignalled requests before it. */
static void unsignalled(struct end *e)
{
	enum {
		COUNT = 200,
		EVERY = 8
	};
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	const bool source = e->active != (opcode == IBV_WR_RDMA_READ);
	struct link *link = LINK_OPEN(e, .send_depth = EVERY, .recv_depth = COUNT);

	for (size_t i = 0; i < COUNT; i++) {
		if (source)
			fill_pattern(e->buffer + i * SLOT, 100, i);
		else if (opcode == IBV_WR_SEND)
			post_recv(link, i, i * SLOT, 100);
	}
	end_sync(e);
	for (size_t i = 0; e->active && i < COUNT; i++) {
		post_flagged(link, opcode, i, (i + 1) % EVERY ? 0 : IBV_SEND_SIGNALED);
		if ((i + 1) % EVERY == 0)
			expect_sent(link, i, opcode);
	}
	for (size_t i = 0; !source && i < COUNT; i++) {
		if (opcode == IBV_WR_SEND)
			expect_received(link, i, 100);
		await_pattern(e->buffer + i * SLOT + link->header, 100, i);
	}
}

static void signal_all(struct end *e)
{
	struct link *link = LINK_OPEN(e, .signal_all = true);

	for (size_t i = 0; e->active && i < 10; i++)
		post_flagged(link, i % 3 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, i, 0);
	for (size_t i = 0; e->active && i < 10; i++)
		expect_sent(link, i, i % 3 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ);
}

/* More reads than may be outstanding, among writes: completions still come in posting order. */
static void reads_among_writes(struct end *e)
{
	enum {
		COUNT = 30
	};
	struct link *link = LINK_OPEN(e, .send_depth = COUNT, .rd_atomic = 1);

	for (size_t i = 0; i < COUNT; i++)
		if (e->active == (i % 3 == 0))
			fill_pattern(e->buffer + i * SLOT, 100, i);
	end_sync(e);
	for (size_t i = 0; e->active && i < COUNT; i++)
		post_op(link, i % 3 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, i, i * SLOT, 100);
	for (size_t i = 0; i < COUNT; i++) {
		if (e->active)
			expect_sent(link, i, i % 3 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE);
		await_pattern(e->buffer + i * SLOT, 100, i);
	}
}

static void fence_waits_for_a_read(struct end *e)
{
	enum {
		LENGTH = 50000
	};
	struct link *link = LINK_OPEN(e);
	struct ibv_sge sge = end_sge(e, 0, LENGTH);
	struct ibv_send_wr read = link_request(link, IBV_WR_RDMA_READ, 1, &sge, 1);
	struct ibv_send_wr echo = link_request(link, IBV_WR_SEND, 2, &sge, 1);

	if (e->active) {
		read.next = &echo;
		echo.send_flags |= IBV_SEND_FENCE;
		end_sync(e);
		post_request(link, &read);
		expect_sent(link, 1, IBV_WR_RDMA_READ);
		expect_sent(link, 2, IBV_WR_SEND);
	} else {
		fill_pattern(e->buffer, LENGTH, 1);
		post_recv(link, 3, LENGTH, LENGTH);
		end_sync(e);
		expect_received(link, 3, LENGTH);
		check_pattern(e->buffer + LENGTH, LENGTH, 1);
	}
	TRANSFER(link, .length = 8, .flags = IBV_SEND_FENCE);
}

static void receive_implies_earlier_writes(struct end *e)
{
	enum {
		LENGTH = 60000
	};
	struct link *link = LINK_OPEN(e);

	if (e->active) {
		fill_pattern(e->buffer, LENGTH, 1);
		end_sync(e);
		post_op(link, IBV_WR_RDMA_WRITE, 1, 0, LENGTH);
		post_op(link, IBV_WR_SEND, 2, 0, 1);
		expect_sent(link, 1, IBV_WR_RDMA_WRITE);
		expect_sent(link, 2, IBV_WR_SEND);
	} else {
		post_recv(link, 3, LENGTH, 1);
		end_sync(e);
		expect_received(link, 3, 1);
		check_pattern(e->buffer, LENGTH, 1);
	}
}

/* The passive end sits in the side channel, and calls no verb, until all is over. */
static void target_does_nothing(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	if (e->active) {
		fill_pattern(e->buffer, 9000, 1);
		post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 9000);
		expect_sent(link, 1, IBV_WR_RDMA_WRITE);
		memset(e->buffer, POISON, 9000);
		post_op(link, IBV_WR_RDMA_READ, 2, 0, 9000);
		expect_sent(link, 2, IBV_WR_RDMA_READ);
	}
	end_sync(e);
	check_pattern(e->buffer, 9000, 1);
}

static void many_links_share_a_cq(struct end *e)
{
	enum {
		COUNT = 40
	};
	struct ibv_cq *cq = end_cq(e, COUNT, NULL);
	struct link *links[COUNT];
	bool seen[COUNT] = { false };

	for (size_t i = 0; i < COUNT; i++) {
		links[i] = LINK_OPEN(e, .send_cq = cq, .recv_cq = cq);
		if (e->active)
			fill_pattern(e->buffer + i * SLOT, 100, i);
		else
			post_recv(links[i], i, i * SLOT, 100);
	}
	end_sync(e);
	for (size_t i = COUNT; e->active && i-- > 0;)
		post_op(links[i], IBV_WR_SEND, i, i * SLOT, 100);
	for (size_t i = 0; i < COUNT; i++) {
		struct ibv_wc wc = next_wc(cq);

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_in_range(wc.wr_id, 0, COUNT - 1);
		assert_false(seen[wc.wr_id]);
		seen[wc.wr_id] = true;
		assert_int_equal(wc.qp_num, links[wc.wr_id]->qp->qp_num);
		check_pattern(e->buffer + wc.wr_id * SLOT, 100, wc.wr_id);
	}
}

static const struct scenario scenarios[] = {
	EACH_TYPE(PAIR, long_lists),
	EACH_TYPE(PAIR, unsignalled),
	PAIR(unsignalled, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(unsignalled, .opcode = IBV_WR_RDMA_READ),
	PAIR(signal_all),
	PAIR(reads_among_writes),
	PAIR(fence_waits_for_a_read),
	PAIR(receive_implies_earlier_writes),
	PAIR(receive_implies_earlier_writes, .type = IBV_QPT_UC),
	PAIR(target_does_nothing),
	PAIR(many_links_share_a_cq),
};

HARNESS_MAIN(scenarios)
