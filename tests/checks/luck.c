// SPDX-License-Identifier: MIT
/* Programs that use room which they have not asked for, or a timer that is cut short. */
#include <time.h>

#include "tests/checks/rig.h"

/* No power of two, so that it is rounded up. */
enum {
	ODD = 5
};

/* Gives the rig QPs with those capacities, on the SRQ if there is one. */
static void start_with(struct ibv_qp_cap cap, struct ibv_srq *srq)
{
	struct ibv_qp **const qps[] = { &sender, &receiver };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = FULL_ACCESS };

	for (size_t i = 0; i < 2; i++) {
		struct ibv_qp_init_attr init = { .send_cq = send_cq,
						 .recv_cq = receive_cq,
						 .srq = srq,
						 .cap = cap,
						 .qp_type = IBV_QPT_RC };

		REQUIRE(!*qps[i] || !ibv_destroy_qp(*qps[i]));
		REQUIRE((*qps[i] = ibv_create_qp(pd, &init)));
		REQUIRE(!ibv_modify_qp(*qps[i], &attr,
				       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					       IBV_QP_ACCESS_FLAGS));
	}
	connect_both();
}

static void start_asking(struct ibv_qp_cap cap)
{
	rig_open(IBV_QPT_RC);
	start_with(cap, NULL);
}

static void unasked_inline(bool wrong)
{
	start_asking((struct ibv_qp_cap){ 1, 1, 1, 1, wrong ? 0 : 16 });
	lost_if(POST(.length = 16, .is_inline = true, .rkey = mr->rkey, .to = buffer + INBOX));
}

static void unasked_gather(bool wrong)
{
	struct ibv_sge list[2];
	struct ibv_send_wr *bad,
		wr = { .sg_list = list, .num_sge = 2, .opcode = IBV_WR_RDMA_WRITE };

	start_asking((struct ibv_qp_cap){ 1, 1, wrong ? 1 : 2, 1, 0 });
	list[0] = list[1] = (struct ibv_sge){ (uintptr_t)buffer, MESSAGE, mr->lkey };
	wr.wr.rdma.remote_addr = (uintptr_t)buffer + INBOX;
	wr.wr.rdma.rkey = mr->rkey;
	lost_if(ibv_post_send(sender, &wr, &bad));
}

static void unasked_scatter(bool wrong)
{
	struct ibv_sge list[4];
	struct ibv_recv_wr *bad, wr = { .sg_list = list, .num_sge = 4 };

	start_asking((struct ibv_qp_cap){ 1, 1, 1, wrong ? 3 : 4, 0 });
	for (size_t i = 0; i < 4; i++)
		list[i] = (struct ibv_sge){ (uintptr_t)buffer + i * MESSAGE, MESSAGE, mr->lkey };
	lost_if(ibv_post_recv(receiver, &wr, &bad));
}

static void unasked_sends(bool wrong)
{
	start_asking((struct ibv_qp_cap){ wrong ? ODD : ODD + 1, 1, 1, 1, 0 });
	for (int i = 0; i <= ODD; i++)
		lost_if(POST(.rkey = mr->rkey, .to = buffer + INBOX));
}

static void unasked_receives(bool wrong)
{
	start_asking((struct ibv_qp_cap){ 1, wrong ? ODD : ODD + 1, 1, 1, 0 });
	for (int i = 0; i <= ODD; i++)
		lost_if(post_receive(MESSAGE));
}

/* It goes round the SRQ a few times first. */
static void unasked_shared_receives(bool wrong)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = wrong ? ODD : ODD + 1,
						    .max_sge = 1 } };
	struct ibv_recv_wr *bad, wr = { 0 };
	struct ibv_srq *srq;

	rig_open(IBV_QPT_RC);
	REQUIRE((srq = ibv_create_srq(pd, &init)));
	start_with((struct ibv_qp_cap){ 1, 1, 1, 1, 0 }, srq);
	for (wr.wr_id = 0; wr.wr_id < ODD; wr.wr_id++)
		REQUIRE(!ibv_post_srq_recv(srq, &wr, &bad));
	for (; wr.wr_id < UINT64_C(5) * ODD; wr.wr_id++) {
		REQUIRE(!ibv_post_send(sender,
				       &(struct ibv_send_wr){ .opcode = IBV_WR_SEND,
							      .send_flags = IBV_SEND_SIGNALED },
				       &(struct ibv_send_wr *){ NULL }));
		REQUIRE(outcome() == IBV_WC_SUCCESS);
		REQUIRE(next_completion(receive_cq).wr_id == wr.wr_id - ODD);
		REQUIRE(!ibv_post_srq_recv(srq, &wr, &bad));
	}
	lost_if(ibv_post_srq_recv(srq, &wr, &bad));
	REQUIRE(!ibv_destroy_qp(sender) && !ibv_destroy_qp(receiver) && !ibv_destroy_srq(srq));
	sender = receiver = NULL;
}

/* The twin's resize stays within the same ring. */
static void unasked_completions(bool wrong)
{
	unsigned int polled = 0;
	struct ibv_wc wc;

	rig_open(IBV_QPT_RC);
	REQUIRE(!ibv_destroy_qp(receiver) && !ibv_destroy_cq(receive_cq));
	REQUIRE((receive_cq = ibv_create_cq(context, ODD, NULL, NULL, 0)));
	REQUIRE(wrong || (!ibv_resize_cq(receive_cq, ODD + 1) && receive_cq->cqe > ODD));
	receiver = rig_qp(IBV_QPT_RC, send_cq, receive_cq);
	connect_both();
	for (int i = 0; i <= ODD; i++) {
		REQUIRE(!post_receive(MESSAGE) && !POST(.length = MESSAGE));
		REQUIRE(outcome() == IBV_WC_SUCCESS);
	}
	while (ibv_poll_cq(receive_cq, 1, &wc) == 1)
		polled++;
	lost_if(polled != ODD + 1);
}

static void receive_beyond_region(bool wrong)
{
	rig_start();
	REQUIRE(!post_receive(BUFFER_SIZE - INBOX + wrong) && !POST(.length = MESSAGE));
	lost_if(outcome() != IBV_WC_SUCCESS);
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void long_rnr_timer(bool wrong)
{
	struct ibv_qp_attr theirs;
	double start;

	rig_open(IBV_QPT_RC);
	theirs = path_to(sender->qp_num);
	theirs.min_rnr_timer = wrong ? 0 : 12;
	connect_with(sender, path_to(receiver->qp_num));
	connect_with(receiver, theirs);
	start = seconds();
	/* A call on the QP lets the send go. */
	REQUIRE(!POST(.length = MESSAGE) &&
		!ibv_query_qp(sender, &theirs, IBV_QP_STATE, &(struct ibv_qp_init_attr){ 0 }));
	REQUIRE(!post_receive(MESSAGE) && outcome() == IBV_WC_SUCCESS);
	/* Only a lower bound holds on a loaded machine. */
	lost_if(wrong && is_strict() && seconds() - start > 0.655);
}

const struct program luck_programs[] = {
	{ "luck", "unasked-inline", unasked_inline, "risk race own mlx4" },
	{ "luck", "unasked-gather", unasked_gather, "risk race own mlx4 unlisted" },
	{ "luck", "unasked-scatter", unasked_scatter, "risk race own mlx4 unlisted" },
	{ "luck", "unasked-sends", unasked_sends, "risk race own mlx4" },
	{ "luck", "unasked-receives", unasked_receives, "risk race own mlx4 unlisted" },
	{ "luck", "unasked-shared-receives", unasked_shared_receives,
	  "risk race own mlx4 unlisted" },
	{ "luck", "unasked-completions", unasked_completions, "risk race own" },
	{ "luck", "receive-beyond-region", receive_beyond_region, "risk race" },
	{ "luck", "long-rnr-timer", long_rnr_timer, "risk race" },
	{ 0 },
};
