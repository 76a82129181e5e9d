// SPDX-License-Identifier: MIT
/* Mistakes in sizing queues, in posting to them, and in destroying objects. */
#include <errno.h>

#include "tests/checks/rig.h"

/* More than any provider rounds DEPTH up to. */
enum {
	PLENTY = 100
};

static int post_write(bool unsignalled)
{
	return POST(.unsignalled = unsignalled, .rkey = mr->rkey, .to = buffer + INBOX);
}

static void never_signalled(bool wrong)
{
	int error = 0;

	rig_start();
	for (int i = 1; i <= PLENTY && !error; i++) {
		const bool signalled = !wrong && i % DEPTH == 0;

		error = post_write(!signalled);
		if (signalled)
			REQUIRE(outcome() == IBV_WC_SUCCESS);
	}
	REQUIRE(error == (wrong ? ENOMEM : 0));
}

static void never_polled(bool wrong)
{
	int error = 0;

	rig_start();
	for (int i = 0; i < PLENTY && !error; i++) {
		error = post_write(false);
		if (!wrong)
			REQUIRE(outcome() == IBV_WC_SUCCESS);
	}
	REQUIRE(error == (wrong ? ENOMEM : 0));
}

static void too_many_receives(bool wrong)
{
	int error = 0;

	rig_start();
	for (int i = 0; i < (wrong ? PLENTY : DEPTH) && !error; i++)
		error = post_receive(MESSAGE);
	REQUIRE(error == (wrong ? ENOMEM : 0));
}

static void long_inline(bool wrong)
{
	rig_start();
	REQUIRE(POST(.length = 4096, .is_inline = wrong, .rkey = mr->rkey, .to = buffer + INBOX) ==
		(wrong ? EINVAL : 0));
}

static void too_many_sges(bool wrong)
{
	struct ibv_sge list[PLENTY];
	struct ibv_recv_wr *bad, wr = { .sg_list = list, .num_sge = wrong ? PLENTY : 1 };

	rig_start();
	for (int i = 0; i < PLENTY; i++)
		list[i] = (struct ibv_sge){ (uintptr_t)buffer + i, 1, mr->lkey };
	REQUIRE(ibv_post_recv(receiver, &wr, &bad) == (wrong ? EINVAL : 0));
}

static void deep_queue(bool wrong)
{
	struct ibv_qp_init_attr init = { .cap = { wrong ? 1000000 : 1000, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp;

	rig_open(IBV_QPT_RC);
	init.send_cq = init.recv_cq = send_cq;
	qp = ibv_create_qp(pd, &init);
	REQUIRE(wrong ? !qp && errno == EINVAL : qp && !ibv_destroy_qp(qp));
}

static void small_cq(bool wrong)
{
	struct ibv_async_event event;

	rig_open(IBV_QPT_RC);
	REQUIRE(!ibv_destroy_qp(receiver) && !ibv_destroy_cq(receive_cq));
	REQUIRE((receive_cq = ibv_create_cq(context, wrong ? 3 : 2 * DEPTH, NULL, NULL, 0)));
	receiver = rig_qp(IBV_QPT_RC, receive_cq, receive_cq);
	connect_both();
	for (int i = 0; i < 4; i++) {
		REQUIRE(!post_receive(MESSAGE) && !POST(.length = MESSAGE));
		REQUIRE(outcome() == IBV_WC_SUCCESS);
	}
	if (!wrong)
		return;
	REQUIRE(!ibv_get_async_event(context, &event) && event.event_type == IBV_EVENT_CQ_ERR);
	ibv_ack_async_event(&event);
}

static void inline_read(bool wrong)
{
	struct ibv_sge sge;
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_RDMA_READ,
					.send_flags = wrong ? IBV_SEND_INLINE : 0 };

	rig_start();
	sge = (struct ibv_sge){ (uintptr_t)buffer, MESSAGE, mr->lkey };
	wr.wr.rdma.remote_addr = (uintptr_t)buffer + INBOX;
	wr.wr.rdma.rkey = mr->rkey;
	REQUIRE(ibv_post_send(sender, &wr, &bad) == (wrong ? EINVAL : 0));
}

static void post_after_error(bool wrong)
{
	rig_start();
	if (wrong)
		REQUIRE(!ibv_modify_qp(sender, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				       IBV_QP_STATE));
	REQUIRE(!post_write(false));
	REQUIRE(outcome() == (wrong ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS));
}

/* No finding of its own: under --check the fields that a failure leaves undefined are spoilt. */
static void trusts_failed_completion(bool wrong)
{
	struct ibv_wc wc;

	rig_start();
	REQUIRE(!post_receive(MESSAGE));
	REQUIRE(!ibv_modify_qp(receiver, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			       IBV_QP_STATE));
	wc = next_completion(receive_cq);
	REQUIRE(wc.status == IBV_WC_WR_FLUSH_ERR && wc.wr_id == 2 && wc.qp_num == receiver->qp_num);
	if (wrong)
		REQUIRE(!(wc.opcode & IBV_WC_RECV) && wc.byte_len > BUFFER_SIZE);
}

static void trusts_extended_completion(bool wrong)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = DEPTH, .wc_flags = IBV_WC_EX_WITH_BYTE_LEN };
	struct ibv_poll_cq_attr nothing = { 0 };
	struct ibv_cq_ex *cq;

	rig_open(IBV_QPT_RC);
	REQUIRE(!ibv_destroy_qp(receiver) && !ibv_destroy_cq(receive_cq));
	REQUIRE((cq = ibv_create_cq_ex(context, &attr)));
	receive_cq = ibv_cq_ex_to_cq(cq);
	receiver = rig_qp(IBV_QPT_RC, send_cq, receive_cq);
	connect_both();
	/* The first look at an empty CQ lets a held send go. */
	REQUIRE(!post_receive(MESSAGE) && !post_receive(MESSAGE) && !POST(.length = MESSAGE));
	REQUIRE(!ibv_start_poll(cq, &nothing) && ibv_wc_read_byte_len(cq) == MESSAGE);
	ibv_end_poll(cq);
	REQUIRE(!ibv_modify_qp(receiver, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			       IBV_QP_STATE));
	REQUIRE(!ibv_start_poll(cq, &nothing) && cq->status == IBV_WC_WR_FLUSH_ERR);
	if (wrong)
		REQUIRE(ibv_wc_read_opcode(cq) != IBV_WC_RECV &&
			ibv_wc_read_byte_len(cq) > BUFFER_SIZE);
	ibv_end_poll(cq);
}

static void no_such_port(bool wrong)
{
	struct ibv_port_attr port;

	rig_open(IBV_QPT_RC);
	REQUIRE(ibv_query_port(context, wrong ? 0 : 1, &port) == (wrong ? EINVAL : 0));
}

static void cq_before_qp(bool wrong)
{
	rig_open(IBV_QPT_RC);
	if (wrong)
		REQUIRE(ibv_destroy_cq(receive_cq) == EBUSY);
}

static void on_demand_paging(bool wrong)
{
	struct ibv_mr *region;

	rig_open(IBV_QPT_RC);
	region = ibv_reg_mr(pd, buffer, BUFFER_SIZE, wrong ? IBV_ACCESS_ON_DEMAND : 0);
	REQUIRE(wrong ? !region && errno == EOPNOTSUPP : region && !ibv_dereg_mr(region));
}

static void forgotten_regions(bool wrong)
{
	/* Not const, or the loop would be unrolled, and each region made in another place. */
	static volatile int count = 3;

	rig_open(IBV_QPT_RC);
	for (int i = 0; i < count; i++) {
		struct ibv_mr *region = ibv_reg_mr(pd, buffer, MESSAGE, 0);

		REQUIRE(region && (wrong || !ibv_dereg_mr(region)));
	}
	if (wrong) {
		pd = NULL;
		context = NULL;
	}
}

static void closed_too_soon(bool wrong)
{
	rig_open(IBV_QPT_RC);
	REQUIRE(!ibv_destroy_qp(sender) && !ibv_destroy_qp(receiver));
	sender = receiver = NULL;
	if (wrong)
		send_cq = NULL;
}

static void clock_mask(bool wrong)
{
	struct ibv_values_ex values = { .comp_mask = wrong ? IBV_VALUES_MASK_RESERVED : 0 };

	rig_open(IBV_QPT_RC);
	REQUIRE(ibv_query_rt_values_ex(context, &values) == (wrong ? EINVAL : 0));
}

static void poll_mask(bool wrong)
{
	struct ibv_cq_ex *cq;

	rig_open(IBV_QPT_RC);
	REQUIRE((cq = ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){ .cqe = DEPTH })));
	REQUIRE(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ .comp_mask = wrong }) ==
		(wrong ? EINVAL : ENOENT));
	REQUIRE(!ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
}

/* A thousand failures with different values must make few lines. */
static void failing_loop(bool wrong)
{
	rig_open(IBV_QPT_RC);
	for (int i = 0; wrong && i < 1000; i++)
		REQUIRE(!ibv_create_cq(context, (1 << 30) + i, NULL, NULL, 0));
}

const struct program request_programs[] = {
	{ "sq-overflow", "never-signalled", never_signalled, "own exceeds" },
	{ "sq-overflow", "never-polled", never_polled, "own exceeds" },
	{ "rq-overflow", "too-many-receives", too_many_receives, "own" },
	{ "limit", "long-inline", long_inline, "own" },
	{ "limit", "too-many-sges", too_many_sges, "own" },
	{ "limit", "deep-queue", deep_queue, "own" },
	{ "limit", "failing-loop", failing_loop, "own unlisted" },
	{ "cq-overrun", "small-cq", small_cq, NULL },
	{ "bad-request", "inline-read", inline_read, "own" },
	{ "flushed", "post-after-error", post_after_error, "check note" },
	{ NULL, "trusts-failed-completion", trusts_failed_completion, "check own" },
	{ NULL, "trusts-extended-completion", trusts_extended_completion,
	  "check own mlx4 lenient" },
	{ "bad-command", "no-such-port", no_such_port, NULL },
	{ "in-use", "cq-before-qp", cq_before_qp, NULL },
	{ "unsupported", "on-demand-paging", on_demand_paging, "warning mlx4" },
	{ "unsupported", "clock-mask", clock_mask, "warning own unlisted mlx4" },
	{ "unsupported", "poll-mask", poll_mask, "warning own unlisted mlx4" },
	{ "leak", "forgotten-regions", forgotten_regions, "check note" },
	{ "leak", "closed-too-soon", closed_too_soon, "check note" },
	{ 0 },
};
