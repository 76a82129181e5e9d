// SPDX-License-Identifier: MIT
/* What a ConnectX-5's CQEs hold, and the CQs of mlx5dv. */
#include <poll.h>
#include <time.h>

#include "tests/mlx5/bare.h"

#define LANDING 4096
#define IN_CQE (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64)

static int destroy_cq(void *cq)
{
	return ibv_destroy_cq(cq);
}

static struct ibv_cq_ex *make_cq(struct end *e, struct ibv_cq_init_attr_ex attr, uint16_t cqe_size)
{
	struct mlx5dv_cq_init_attr own = { .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
					   .cqe_size = cqe_size };
	struct ibv_cq_ex *cq = MUST(mlx5dv_create_cq(e->context, &attr, &own));

	end_defer(e, destroy_cq, ibv_cq_ex_to_cq(cq));
	return cq;
}

static struct ibv_cq *sized_cq(struct end *e, uint16_t cqe_size)
{
	return ibv_cq_ex_to_cq(make_cq(e, (struct ibv_cq_init_attr_ex){ .cqe = 15 }, cqe_size));
}

static void send_to_peer(struct link *link, uint32_t length)
{
	struct end *e = link->end;

	if (!e->active) {
		memset(e->buffer + LANDING, POISON, 256);
		post_recv(link, 1, LANDING, 200);
	}
	end_sync(e);
	if (e->active) {
		fill_pattern(e->buffer, length, length);
		post_op(link, IBV_WR_SEND, 1, 0, length);
		expect_sent(link, 1, IBV_WR_SEND);
	}
}

/* Half of an entry is free for a message, whose buffer the adapter then leaves alone. */
static void small_sends_arrive_in_the_cqe(struct end *e)
{
	static const uint32_t lengths[] = { 1, 32, 33, 64, 65, 8, 64 };
	const uint32_t room = e->scenario->arg / 2;
	struct link *link = LINK_OPEN(e, .recv_cq = sized_cq(e, e->scenario->arg));
	struct bare bare = e->active ? (struct bare){ 0 } : bare_take(link);

	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		const uint32_t length = lengths[i];

		send_to_peer(link, length);
		if (e->active)
			continue;
		const struct mlx5_cqe64 *cqe = bare_poll(&bare.receives, MLX5_CQE_RESP_SEND);

		assert_int_equal(be32toh(cqe->byte_cnt), length);
		assert_int_equal(be16toh(cqe->wqe_counter), i);
		if (length > room) {
			assert_int_equal(cqe->op_own & IN_CQE, 0);
			check_pattern(e->buffer + LANDING, length, length);
			continue;
		}
		assert_int_equal(cqe->op_own & IN_CQE,
				 length <= 32 ? MLX5_INLINE_SCATTER_32 : MLX5_INLINE_SCATTER_64);
		check_pattern((const uint8_t *)(length <= 32 ? cqe : cqe - 1), length, length);
		check_poison(e->buffer + LANDING, 256);
	}
}

static struct ibv_qp *create_without_scatter(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex wanted = { .send_cq = attr->send_cq,
					      .recv_cq = attr->recv_cq,
					      .cap = attr->cap,
					      .qp_type = attr->qp_type,
					      .comp_mask = IBV_QP_INIT_ATTR_PD,
					      .pd = pd };
	struct mlx5dv_qp_init_attr own = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
					   .create_flags =
						   MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE };

	return mlx5dv_create_qp(pd->context, &wanted, &own);
}

static void only_if_the_provider_asks(struct end *e)
{
	struct link *link = LINK_OPEN(e, .create = create_without_scatter);

	send_to_peer(link, 8);
	if (!e->active) {
		struct bare bare = bare_take(link);

		assert_int_equal(bare_poll(&bare.receives, MLX5_CQE_RESP_SEND)->op_own & IN_CQE, 0);
		check_pattern(e->buffer + LANDING, 8, 8);
	}
}

/* The provider would copy the message to the entry's address, which here is no pointer. */
static void not_for_a_region_with_another_iova(struct end *e)
{
	struct ibv_mr *mr = MUST(
		ibv_reg_mr_iova(e->pd, e->buffer + LANDING, 4096, 0x1000, IBV_ACCESS_LOCAL_WRITE));
	struct link *link = LINK_OPEN(e);

	post_recv_list(link, 2, &(struct ibv_sge){ 0x1000, 8, mr->lkey }, 1);
	fill_pattern(e->buffer, 8, 1);
	post_op(link, IBV_WR_SEND, 1, 0, 8);
	expect_sent(link, 1, IBV_WR_SEND);
	expect_received(link, 2, 8);
	check_pattern(e->buffer + LANDING, 8, 1);
	OK(ibv_dereg_mr(mr));
}

/* UCX's datagrams assert this, past the end of the receive ring too. */
static void receives_are_counted(struct end *e)
{
	struct link *link = LINK_OPEN(e, .recv_depth = 4);
	struct mlx5dv_qp qp = { 0 };
	struct mlx5dv_cq cq = { 0 };

	OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { link->qp, &qp } }, MLX5DV_OBJ_QP));
	OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { link->recv_cq, &cq } }, MLX5DV_OBJ_CQ));
	for (uint32_t i = 0; i < 3 * qp.rq.wqe_cnt; i++) {
		const struct mlx5_cqe64 *cqe = (struct mlx5_cqe64 *)cq.buf + i % cq.cqe_cnt;

		post_recv(link, i, LANDING, 8);
		post_op(link, IBV_WR_SEND, i, 0, 8);
		expect_sent(link, i, IBV_WR_SEND);
		expect_received(link, i, 8);
		assert_int_equal(be16toh(cqe->wqe_counter), i);
	}
}

/* The GIDs are link-local, IPv4 and IPv6, each as v1 and then as v2. */
static void roce_tells_the_packet_type(struct end *e)
{
	static const uint8_t types[] = { 0, 1, 0, 2, 0, 1 };
	struct link *link = LINK_OPEN(e);

	for (size_t i = 0; i < COUNT_OF(types); i++) {
		struct ibv_ah_attr path = link_path(link);
		struct ibv_sge sge = end_sge(e, 0, 8);
		struct ibv_send_wr wr = link_request(link, IBV_WR_SEND, i, &sge, 1);

		path.grh.sgid_index = i;
		OK(ibv_query_gid(e->context, END_PORT, (int)i, &path.grh.dgid));
		wr.wr.ud.ah = end_ah(e, path);
		post_recv(link, i, LANDING, 8);
		post_request(link, &wr);
		expect_sent(link, i, IBV_WR_SEND);
		assert_int_equal(expect_received(link, i, 8).sl, types[i]);
	}
}

static void overrun_can_be_ignored(struct end *e)
{
	const struct ibv_cq_init_attr_ex attr = { .cqe = 3,
						  .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
						  .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN };
	struct bare bare =
		bare_take(LINK_OPEN(e, .send_cq = ibv_cq_ex_to_cq(make_cq(e, attr, 64))));

	for (int i = 0; i < 11; i++) {
		const struct wqe wqe = wqe_begin(&bare, MLX5_OPCODE_NOP);

		bare_post(&bare, &wqe);
	}
	bare.sends.consumed = 7;
	for (int i = 7; i < 11; i++)
		assert_int_equal(be16toh(bare_poll(&bare.sends, MLX5_CQE_REQ)->wqe_counter), i);
	expect_no_async(e);
	assert_int_equal(link_state(bare.link), IBV_QPS_RTS);
}

static int destroy_channel(void *channel)
{
	return ibv_destroy_comp_channel(channel);
}

/* UCX keeps no record for such a CQ. Nothing is unpolled, so the wait must draw no finding. */
static void arming_tells_what_has_been_polled(struct end *e)
{
	struct ibv_comp_channel *channel = MUST(ibv_create_comp_channel(e->context));
	const struct ibv_cq_init_attr_ex attr = { .cqe = 15,
						  .channel = channel,
						  .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
						  .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN };
	struct pollfd event = { .fd = channel->fd, .events = POLLIN };
	struct bare bare;
	struct wqe wqe;

	end_defer(e, destroy_channel, channel);
	bare = bare_take(LINK_OPEN(e, .send_cq = ibv_cq_ex_to_cq(make_cq(e, attr, 64))));
	wqe = wqe_begin(&bare, MLX5_OPCODE_NOP);
	bare_post(&bare, &wqe);
	bare_poll(&bare.sends, MLX5_CQE_REQ);
	bare.sends.ring.dbrec[0] = 0;
	*(volatile __be64 *)((uint8_t *)bare.sends.ring.cq_uar + MLX5_CQ_DOORBELL) =
		htobe64((uint64_t)bare.sends.consumed << 32 | bare.sends.ring.cqn);
	assert_int_equal(poll(&event, 1, 400), 0);
}

static void resizing_keeps_large_cqes(struct end *e)
{
	struct link *link = LINK_OPEN(e, .recv_cq = sized_cq(e, 128));

	for (uint32_t i = 0; i < 12; i++) {
		post_recv(link, i, LANDING + 64 * i, 64);
		fill_pattern(e->buffer, 60, i);
		post_op(link, IBV_WR_SEND, i, 0, 60);
		expect_sent(link, i, IBV_WR_SEND);
		if (i == 6)
			OK(ibv_resize_cq(link->recv_cq, 100));
	}
	for (uint32_t i = 0; i < 12; i++) {
		expect_received(link, i, 60);
		check_pattern(e->buffer + LANDING + (size_t)64 * i, 60, i);
	}
}

static double time_of_day(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void timestamps_tell_the_time_of_day(struct end *e)
{
	const struct ibv_cq_init_attr_ex attr = {
		.cqe = 4, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK
	};
	struct ibv_cq_ex *cq = make_cq(e, attr, 64);
	struct link *link = LINK_OPEN(e, .send_cq = ibv_cq_ex_to_cq(cq));
	const double before = time_of_day();

	post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 8);
	AWAIT(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }));
	const double stamp = (double)ibv_wc_read_completion_wallclock_ns(cq) / 1e9;

	ibv_end_poll(cq);
	/* The two clocks were read one after the other, perhaps with a time slice in between. */
	assert_true(stamp > before - 1 && stamp < time_of_day() + 1);
}

static const struct scenario scenarios[] = {
	PAIR(small_sends_arrive_in_the_cqe, .arg = 64),
	PAIR(small_sends_arrive_in_the_cqe, .arg = 128),
	PAIR(small_sends_arrive_in_the_cqe, .arg = 64, .type = IBV_QPT_UC),
	PAIR(only_if_the_provider_asks),
	SOLO(not_for_a_region_with_another_iova),
	SOLO(receives_are_counted, .type = IBV_QPT_UD),
	SOLO(roce_tells_the_packet_type, .type = IBV_QPT_UD, .needs = TRAIT_ROCE),
	SOLO(overrun_can_be_ignored),
	SOLO(arming_tells_what_has_been_polled, .options = "--check"),
	SOLO(resizing_keeps_large_cqes),
	SOLO(timestamps_tell_the_time_of_day),
};

HARNESS_MAIN(scenarios)
