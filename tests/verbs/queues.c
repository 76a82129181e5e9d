// SPDX-License-Identifier: MIT
/* Work queues at their limits: empty, full, too large, and requests that they cannot hold. */
#include "tests/verbs/transfer.h"

/* A refusal that comes from the provider, which the simulator may never see. */
static void expect_refusal(const struct end *e, int result, int error, const char *rule)
{
	assert_int_equal(result, has(e, TRAIT_POST_ERRNO) ? error : -1);
	if (has(e, TRAIT_PROVIDER_FINDINGS))
		expect_finding(rule, NULL);
}

/* rdma-core's providers disagree on the error for an oversized request. */
static void expect_oversized(const struct end *e, int result)
{
	expect_refusal(e, result, result == ENOMEM ? ENOMEM : EINVAL, "limit");
}

static void only_the_queue_that_is_used(struct end *e)
{
	struct link *link = e->active ? LINK_OPEN(e, .recv_depth = 0, .recv_sges = 0)
				      : LINK_OPEN(e, .send_depth = 0, .send_sges = 0);

	for (uint32_t i = 0; i < 40; i++)
		TRANSFER(link, .length = i, .send_pieces = i || takes_empty_entries(e));
}

static void depth_of_one(struct end *e)
{
	struct link *link = LINK_OPEN(e, .send_depth = 1, .recv_depth = 1, .inline_size = 16);

	for (uint32_t i = 0; i < 100; i++)
		TRANSFER(link, .length = 1 + i % 16, .flags = i % 3 ? 0 : IBV_SEND_INLINE);
}

static void grants_at_least_what_was_asked(struct end *e)
{
	static const uint32_t depths[] = { 1, 2, 3, 31, 32, 33, 1000 };

	for (size_t i = 0; i < COUNT_OF(depths); i++) {
		const uint32_t sges = 1 + i % 4, inline_size = 9 * i;
		const struct link *link = LINK_CREATE(
			e, .send_depth = depths[i], .recv_depth = depths[i], .send_sges = sges,
			.recv_sges = sges, .inline_size = inline_size);

		assert_true(link->cap.max_send_wr >= depths[i]);
		assert_true(link->cap.max_recv_wr >= depths[i]);
		assert_true(link->cap.max_send_sge >= sges && link->cap.max_recv_sge >= sges);
		assert_true(link->cap.max_inline_data >= inline_size);
	}
}

static void advertised_depth(struct end *e)
{
	struct ibv_cq *cq = end_cq(e, 16, NULL);
	const int sends = e->device.max_qp_wr / (has(e, TRAIT_DEEPEST_SEND_QUEUE) ? 1 : 4);

	link_prove(LINK_OPEN(e, .send_cq = cq, .recv_cq = cq, .send_depth = sends,
			     .recv_depth = e->device.max_qp_wr));
}

enum excess {
	SEND_DEPTH,
	RECV_DEPTH,
	SEND_SGES,
	RECV_SGES,
	INLINE_SIZE
};

static void beyond_the_limits(struct end *e)
{
	struct ibv_cq *cq = end_cq(e, 16, NULL);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	uint32_t *const fields[] = { &init.cap.max_send_wr, &init.cap.max_recv_wr,
				     &init.cap.max_send_sge, &init.cap.max_recv_sge,
				     &init.cap.max_inline_data };
	const uint32_t values[] = { 2 * e->device.max_qp_wr + 2, e->device.max_qp_wr + 1, 65, 65,
				    1025 };

	*fields[e->scenario->arg] = values[e->scenario->arg];
	errno = 0;
	assert_null(ibv_create_qp(e->pd, &init));
	if (has(e, TRAIT_PROVIDER_ERRNO))
		assert_int_equal(errno, EINVAL);
	allow_finding("limit");
	if (has(e, TRAIT_PROVIDER_FINDINGS))
		expect_finding("limit", NULL);
}

/* A request keeps its place until a completion at or after it has been polled. */
static void full_send_queue(struct end *e)
{
	struct link *link = LINK_OPEN(e, .send_depth = 5);
	const uint32_t depth = link->cap.max_send_wr;
	struct ibv_sge sge = end_sge(e, 0, 8);
	struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_WRITE, 0, &sge, 1), *bad = NULL;

	for (int lap = 0; e->active && lap < 3; lap++) {
		for (wr.wr_id = 1; wr.wr_id <= depth; wr.wr_id++) {
			wr.send_flags = wr.wr_id == depth ? IBV_SEND_SIGNALED : 0;
			post_request(link, &wr);
		}
		expect_refusal(e, ibv_post_send(link->qp, &wr, &bad), ENOMEM, "sq-overflow");
		assert_ptr_equal(bad, &wr);
		expect_sent(link, depth, IBV_WR_RDMA_WRITE);
	}
	link_prove(link);
}

/* The requests before the one that does not fit are posted, and are carried out. */
static void list_overflows_both_queues(struct end *e)
{
	enum {
		MOST = 100
	};
	struct link *link = LINK_OPEN(e, .send_depth = 5, .recv_depth = 5);
	const uint32_t depth = e->active ? link->cap.max_send_wr : link->cap.max_recv_wr;
	const uint32_t other = end_swap_number(e, depth);
	struct ibv_send_wr sends[MOST], *bad_send = NULL;
	struct ibv_recv_wr recvs[MOST], *bad_recv = NULL;

	assert_true(depth + 2 <= MOST);
	for (uint32_t i = 0; i < depth + 2; i++) {
		/* Those for which there is no receive are writes. */
		sends[i] =
			link_request(link, i < other ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, i, NULL, 0);
		sends[i].next = i <= depth ? &sends[i + 1] : NULL;
		recvs[i] = (struct ibv_recv_wr){ i, i <= depth ? &recvs[i + 1] : NULL, NULL, 0 };
	}
	if (!e->active) {
		expect_refusal(e, ibv_post_recv(link->qp, recvs, &bad_recv), ENOMEM, "rq-overflow");
		assert_ptr_equal(bad_recv, &recvs[depth]);
		end_sync(e);
		for (uint32_t i = 0; i < depth && i < other; i++)
			expect_received(link, i, 0);
		return;
	}
	end_sync(e);
	expect_refusal(e, ibv_post_send(link->qp, sends, &bad_send), ENOMEM, "sq-overflow");
	assert_ptr_equal(bad_send, &sends[depth]);
	for (uint32_t i = 0; i < depth; i++)
		expect_sent(link, i, sends[i].opcode);
}

enum flaw {
	MANY_SGES,
	LONG_INLINE,
	UNKNOWN_OPCODE
};

/* The flawed request is the second of three, and the queue must be as good as before. */
static void flawed_send(struct end *e)
{
	struct link *link = LINK_OPEN(e, .inline_size = 16);
	struct ibv_send_wr wrs[3], *bad = NULL;
	struct ibv_sge sges[MAX_PIECES];

	for (size_t i = 0; i < MAX_PIECES; i++)
		sges[i] = end_sge(e, 0, 1);
	for (size_t i = 0; i < 3; i++) {
		wrs[i] = link_request(link, IBV_WR_RDMA_WRITE, i, &sges[i], 1);
		wrs[i].next = i < 2 ? &wrs[i + 1] : NULL;
	}
	if (e->scenario->arg == MANY_SGES) {
		wrs[1].num_sge = (int)link->cap.max_send_sge + 1;
	} else if (e->scenario->arg == LONG_INLINE) {
		wrs[1].send_flags |= IBV_SEND_INLINE;
		sges[1].length = link->cap.max_inline_data + 1;
	} else {
		wrs[1].opcode = 99;
	}
	if (e->active) {
		const int result = ibv_post_send(link->qp, wrs, &bad);

		if (e->scenario->arg == UNKNOWN_OPCODE)
			expect_refusal(e, result, EINVAL, NULL);
		else
			expect_oversized(e, result);
		assert_ptr_equal(bad, &wrs[1]);
		expect_sent(link, 0, IBV_WR_RDMA_WRITE);
	}
	end_sync(e);
	for (int i = 0; i < 3; i++)
		TRANSFER(link, .length = 10);
}

static void receive_with_too_many_entries(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_sge sges[MAX_PIECES] = { 0 };
	struct ibv_recv_wr wr = { .sg_list = sges, .num_sge = (int)link->cap.max_recv_sge + 1 };
	struct ibv_recv_wr *bad = NULL;

	link_prove(link);
	expect_oversized(e, ibv_post_recv(link->qp, &wr, &bad));
	assert_ptr_equal(bad, &wr);
	link_prove(link);
}

/* Where a read takes fewer entries than a QP can have, the provider or the adapter refuses more. */
static void read_with_too_many_entries(struct end *e)
{
	const int count = e->device.max_sge_rd + 1;
	struct link *link;
	struct ibv_sge sges[MAX_PIECES];
	struct ibv_send_wr wr, *bad;

	if (count > e->device.max_sge) {
		assert_int_equal(e->device.max_sge_rd, e->device.max_sge);
		return;
	}
	link = LINK_OPEN(e, .send_sges = count);
	for (int i = 0; i < count; i++)
		sges[i] = end_sge(e, 8 * i, 8);
	wr = link_request(link, IBV_WR_RDMA_READ, 1, sges, count);
	if (e->active && !ibv_post_send(link->qp, &wr, &bad))
		expect_wc(link->send_cq, 1, IBV_WC_LOC_QP_OP_ERR);
	expect_finding(NULL, "max_sge_rd");
}

/* The provider hands it over, and the adapter fails it. */
static void opcode_unfit_for_the_transport(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	post_op(link, e->scenario->arg, 1, 0, 8);
	expect_wc(link->send_cq, 1, IBV_WC_LOC_QP_OP_ERR);
	expect_finding("bad-request", NULL);
}

static const struct scenario scenarios[] = {
	EACH_TYPE(PAIR, only_the_queue_that_is_used),
	PAIR(only_the_queue_that_is_used, .opcode = IBV_WR_RDMA_READ),
	EACH_TYPE(PAIR, depth_of_one),
	EACH_TYPE(SOLO, grants_at_least_what_was_asked),
	PAIR(advertised_depth),
	SOLO(beyond_the_limits, .arg = SEND_DEPTH),
	SOLO(beyond_the_limits, .arg = RECV_DEPTH),
	SOLO(beyond_the_limits, .arg = SEND_SGES),
	SOLO(beyond_the_limits, .arg = RECV_SGES),
	SOLO(beyond_the_limits, .arg = INLINE_SIZE),
	PAIR(full_send_queue),
	PAIR(list_overflows_both_queues),
	PAIR(flawed_send, .arg = MANY_SGES),
	PAIR(flawed_send, .arg = LONG_INLINE, .needs = TRAIT_DOORBELL_AFTER_REFUSAL),
	PAIR(flawed_send, .arg = UNKNOWN_OPCODE),
	PAIR(receive_with_too_many_entries),
	PAIR(read_with_too_many_entries),
	SOLO(opcode_unfit_for_the_transport, .type = IBV_QPT_UC, .arg = IBV_WR_RDMA_READ),
	SOLO(opcode_unfit_for_the_transport, .type = IBV_QPT_UC, .arg = IBV_WR_ATOMIC_CMP_AND_SWP),
	SOLO(opcode_unfit_for_the_transport, .type = IBV_QPT_UD, .arg = IBV_WR_RDMA_WRITE),
};

HARNESS_MAIN(scenarios)
