// SPDX-License-Identifier: MIT
/* A provider never writes to a caller's requests or attributes: here a store to one would fault. */
#include <sys/mman.h>

#include "tests/verbs/transfer.h"

static void *frozen(struct end *e, const void *object, size_t size)
{
	void *copy = memcpy(end_memory(e, size), object, size);

	OK(mprotect(copy, size, PROT_READ));
	return copy;
}

#define FROZEN(e, object) ((typeof(object) *)frozen(e, &(object), sizeof(object)))

static void post_frozen(struct link *link, struct ibv_send_wr *wr)
{
	struct ibv_send_wr copy = *wr;

	copy.sg_list = frozen(link->end, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
	post_request(link, FROZEN(link->end, copy));
}

static void send_requests(struct end *e)
{
	const bool read = e->scenario->opcode == IBV_WR_RDMA_READ;
	struct link *link = LINK_OPEN(e, .inline_size = 64, .send_sges = 2);

	TRANSFER(link, .length = 500, .send_pieces = read ? 1 : 2, .post = post_frozen);
	if (!read)
		TRANSFER(link, .length = 50, .flags = IBV_SEND_INLINE, .post = post_frozen);
}

/* The argument says whether the receives go to an SRQ. */
static void receive_requests(struct end *e)
{
	struct ibv_srq *srq = e->scenario->arg ? end_srq(e, 4, 1) : NULL;
	struct link *link = LINK_OPEN(e, .srq = srq);
	struct ibv_sge sge = end_sge(e, 0, 100);
	struct ibv_recv_wr last = { 2, NULL, FROZEN(e, sge), 1 };
	struct ibv_recv_wr first = { 1, FROZEN(e, last), FROZEN(e, sge), 1 }, *bad;

	if (srq)
		OK(ibv_post_srq_recv(srq, FROZEN(e, first), &bad));
	else
		OK(ibv_post_recv(link->qp, FROZEN(e, first), &bad));
	for (uint64_t id = 1; id <= 2; id++) {
		end_sync(e);
		if (e->active) {
			fill_pattern(e->buffer, 100, id);
			post_op(link, IBV_WR_SEND, id, 0, 100);
			expect_sent(link, id, IBV_WR_SEND);
		} else {
			expect_received(link, id, 100);
			check_pattern(e->buffer, 100, id);
		}
	}
}

static void attributes(struct end *e)
{
	struct ibv_srq_attr limit = { .srq_limit = 0 };
	struct link *link = LINK_CREATE(e, .global = true);
	struct ibv_ah_attr path = link_path(link);
	struct ibv_qp_attr attr;

	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		const int mask = link_attributes(link, state, &attr);

		OK(ibv_modify_qp(link->qp, FROZEN(e, attr), mask));
	}
	link->ah = MUST(ibv_create_ah(e->pd, FROZEN(e, path)));
	OK(ibv_modify_srq(end_srq(e, 4, 1), FROZEN(e, limit), IBV_SRQ_LIMIT));
	link_prove(link);
}

static const struct scenario scenarios[] = {
	EACH_TYPE(PAIR, send_requests),
	PAIR(send_requests, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(send_requests, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM),
	PAIR(send_requests, .opcode = IBV_WR_RDMA_READ),
	PAIR(receive_requests, .arg = false),
	PAIR(receive_requests, .arg = true, .needs = TRAIT_SRQ),
	SOLO(attributes, .needs = TRAIT_SRQ),
	SOLO(attributes, .needs = TRAIT_SRQ, .type = IBV_QPT_UD),
};

HARNESS_MAIN(scenarios)
