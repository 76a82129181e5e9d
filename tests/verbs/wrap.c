// SPDX-License-Identifier: MIT
/* The wrap of every ring, of the 16-bit counters of work requests, and of the 24-bit PSN. */
#include "tests/verbs/transfer.h"

/* Not a power of two, so that batches fall differently on each lap. */
#define BATCH 251
#define SLOT 64UL
#define COUNTER_WRAP 65536

static void send_batch(struct link *link, uint32_t first)
{
	/* Around the wrap each request goes alone, which on mlx4 means by BlueFlame. */
	const bool singly = first + BATCH > COUNTER_WRAP - 40 && first < COUNTER_WRAP + 40;
	struct ibv_send_wr wrs[BATCH];
	struct ibv_sge sges[BATCH];

	for (uint32_t i = 0; i < BATCH; i++) {
		fill_pattern(link->end->buffer + i * SLOT, 8, first + i);
		sges[i] = end_sge(link->end, i * SLOT, 8);
		wrs[i] = link_request(link, IBV_WR_SEND, first + i, &sges[i], 1);
		wrs[i].send_flags |= IBV_SEND_INLINE;
		if (singly)
			post_request(link, &wrs[i]);
		else if (i)
			wrs[i - 1].next = &wrs[i];
	}
	if (!singly)
		post_request(link, wrs);
}

static void post_receive_batch(struct link *link, uint32_t first)
{
	struct ibv_recv_wr wrs[BATCH], *bad;
	struct ibv_sge sges[BATCH];

	for (uint32_t i = 0; i < BATCH; i++) {
		sges[i] = end_sge(link->end, i * SLOT, SLOT);
		wrs[i] = (struct ibv_recv_wr){ first + i, i + 1 < BATCH ? &wrs[i + 1] : NULL,
					       &sges[i], 1 };
	}
	if (link->options.srq)
		OK(ibv_post_srq_recv(link->options.srq, wrs, &bad));
	else
		OK(ibv_post_recv(link->qp, wrs, &bad));
}

static void reap_batch(struct link *link, uint32_t first)
{
	const struct end *e = link->end;
	struct ibv_wc wcs[BATCH];

	for (int done = 0, got; done < BATCH; done += got) {
		AWAIT((got = ibv_poll_cq(link->send_cq, BATCH - done, &wcs[done])) != 0);
		assert_true(got > 0);
	}
	for (uint32_t i = 0; i < BATCH; i++) {
		assert_int_equal(wcs[i].status, IBV_WC_SUCCESS);
		assert_int_equal(wcs[i].wr_id, first + i);
		check_pattern(e->buffer + i * SLOT + (e->active ? 0 : link->header), 8, first + i);
	}
}

/* The argument says whether the receives go to an SRQ. */
static void counters(struct end *e)
{
	struct ibv_cq *cq = end_cq(e, BATCH, NULL);
	struct link *link = LINK_OPEN(e, .send_cq = cq, .recv_cq = cq, .send_depth = BATCH,
				      .recv_depth = BATCH, .inline_size = 8, .psn = 0xff8000,
				      .srq = e->scenario->arg ? end_srq(e, BATCH, 1) : NULL);

	for (uint32_t first = 0; first < COUNTER_WRAP + 4 * BATCH; first += BATCH) {
		if (!e->active)
			post_receive_batch(link, first);
		end_sync(e);
		if (e->active)
			send_batch(link, first);
		reap_batch(link, first);
	}
}

/* The wrap falls at each place in and between messages of three packets. */
static void psn(struct end *e)
{
	for (uint32_t start = 0xfffffc; start <= 0xffffff; start++) {
		struct link *link = LINK_OPEN(e, .psn = start, .mtu = IBV_MTU_256);
		struct ibv_qp_init_attr init;
		struct ibv_qp_attr attr;

		for (int i = 0; i < 3; i++)
			TRANSFER(link, .length = 2 * 256 + 1);
		end_sync(e);
		OK(ibv_query_qp(link->qp, &attr, IBV_QP_SQ_PSN | IBV_QP_RQ_PSN, &init));
		assert_int_equal(e->active ? attr.sq_psn : attr.rq_psn, (start + 9) & 0xffffff);
	}
}

static const struct scenario scenarios[] = {
	PAIR(counters, .arg = false),
	PAIR(counters, .arg = true, .needs = TRAIT_SRQ, .type = IBV_QPT_UD),
	PAIR(psn, .needs = TRAIT_IB_TRANSPORT),
	PAIR(psn, .needs = TRAIT_IB_TRANSPORT, .opcode = IBV_WR_RDMA_READ),
	PAIR(psn, .type = IBV_QPT_UC, .opcode = IBV_WR_RDMA_WRITE),
};

HARNESS_MAIN(scenarios)
