// SPDX-License-Identifier: MIT
/* Extended CQs: polling field by field, and completion timestamps. */
#include <endian.h>

#include "tests/support/harness.h"

static int destroy_cq(void *cq)
{
	return ibv_destroy_cq(ibv_cq_ex_to_cq(cq));
}

static struct ibv_cq_ex *extended_cq(struct end *e, uint64_t fields)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 15, .wc_flags = fields };
	struct ibv_cq_ex *cq = MUST(ibv_create_cq_ex(e->context, &attr));

	end_defer(e, destroy_cq, cq);
	return cq;
}

static int try_start(struct ibv_cq_ex *cq)
{
	return ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 });
}

static void start_poll(struct ibv_cq_ex *cq, uint64_t id, enum ibv_wc_status status)
{
	int result;

	AWAIT((result = try_start(cq)) != ENOENT);
	OK(result);
	assert_int_equal(cq->wr_id, id);
	assert_int_equal(cq->status, status);
}

static void check_receive_fields(const struct link *link, struct ibv_cq_ex *cq)
{
	assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	assert_int_equal(ibv_wc_read_byte_len(cq), link->header + 100);
	assert_true(ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM);
	assert_int_equal(be32toh(ibv_wc_read_imm_data(cq)), 0x01020304);
	if (link->options.type != IBV_QPT_UD)
		return;
	assert_true(ibv_wc_read_wc_flags(cq) & IBV_WC_GRH);
	assert_int_equal(ibv_wc_read_src_qp(cq), link->remote.qpn);
	if (has(link->end, TRAIT_LIDS)) {
		assert_int_equal(ibv_wc_read_slid(cq), link->remote.lid);
		assert_int_equal(ibv_wc_read_sl(cq), 0);
		assert_int_equal(ibv_wc_read_dlid_path_bits(cq), 0);
	}
}

static void fields(struct end *e)
{
	struct ibv_cq_ex *cq = extended_cq(e, IBV_WC_STANDARD_FLAGS);
	struct link *link = LINK_OPEN(e, .send_cq = ibv_cq_ex_to_cq(cq),
				      .recv_cq = ibv_cq_ex_to_cq(cq), .global = true);
	struct ibv_sge sge = end_sge(e, 0, 100);
	struct ibv_send_wr wr = link_request(link, IBV_WR_SEND_WITH_IMM, 1, &sge, 1);

	assert_int_equal(try_start(cq), ENOENT);
	wr.imm_data = htobe32(0x01020304);
	if (!e->active)
		post_recv(link, 1, 0, 100);
	end_sync(e);
	if (e->active)
		post_request(link, &wr);
	start_poll(cq, 1, IBV_WC_SUCCESS);
	assert_int_equal(ibv_wc_read_qp_num(cq), link->qp->qp_num);
	if (e->active)
		assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_SEND);
	else
		check_receive_fields(link, cq);
	assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
}

/* Many laps, so ending a poll must give the entries back. The older call works in between. */
static void batches(struct end *e)
{
	struct ibv_cq_ex *cq = extended_cq(e, IBV_WC_EX_WITH_BYTE_LEN);
	struct link *link = LINK_OPEN(e, .send_cq = ibv_cq_ex_to_cq(cq));

	for (uint64_t first = 0; first < 200; first += 10) {
		for (uint64_t id = first; id < first + 10; id++)
			post_op(link, IBV_WR_RDMA_READ, id, 0, 1 + id);
		expect_sent(link, first, IBV_WR_RDMA_READ);
		start_poll(cq, first + 1, IBV_WC_SUCCESS);
		for (uint64_t id = first + 2; id < first + 10; id++) {
			AWAIT(ibv_next_poll(cq) == 0);
			assert_int_equal(cq->wr_id, id);
			assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RDMA_READ);
			assert_int_equal(ibv_wc_read_byte_len(cq), 1 + id);
		}
		ibv_end_poll(cq);
	}
}

static void error_status(struct end *e)
{
	struct ibv_cq_ex *cq = extended_cq(e, IBV_WC_EX_WITH_QP_NUM);
	struct link *link = LINK_OPEN(e, .send_cq = ibv_cq_ex_to_cq(cq));

	post_op(link, IBV_WR_SEND, 1, END_BUFFER_SIZE, 8);
	start_poll(cq, 1, IBV_WC_LOC_PROT_ERR);
	assert_int_equal(ibv_wc_read_qp_num(cq), link->qp->qp_num);
	ibv_end_poll(cq);
	expect_finding("protection", NULL);
}

struct stamp {
	double before, after;
	uint64_t cycles;
};

static struct stamp stamp_a_write(struct link *link, struct ibv_cq_ex *cq)
{
	struct stamp stamp = { .before = seconds_now() };

	post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 0);
	start_poll(cq, 1, IBV_WC_SUCCESS);
	stamp.cycles = ibv_wc_read_completion_ts(cq);
	ibv_end_poll(cq);
	stamp.after = seconds_now();
	return stamp;
}

/* The bounds come from the clock readings around each completion, so load cannot break them. */
static void timestamps_run_at_the_core_clock(struct end *e)
{
	struct ibv_cq_ex *cq = extended_cq(e, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);
	struct link *link = LINK_OPEN(e, .send_cq = ibv_cq_ex_to_cq(cq));
	struct ibv_device_attr_ex attr;

	OK(ibv_query_device_ex(e->context, NULL, &attr));
	const struct stamp first = stamp_a_write(link, cq);

	AWAIT(seconds_now() > first.after + 0.01);
	const struct stamp second = stamp_a_write(link, cq);
	const uint64_t cycles = (second.cycles - first.cycles) & attr.completion_timestamp_mask;
	const double seconds = (double)cycles / (1e3 * (double)attr.hca_core_clock);

	assert_true(seconds >= 0.95 * (second.before - first.after));
	assert_true(seconds <= 1.05 * (second.after - first.before));
}

static void what_is_lacking_is_refused(struct end *e)
{
	struct ibv_cq_init_attr_ex unknown = { .cqe = 4, .wc_flags = 1U << 31 };
	struct ibv_cq_init_attr_ex attr = { .cqe = 4, .wc_flags = IBV_WC_EX_WITH_TM_INFO };

	allow_finding("unsupported");
	REFUSED(ibv_create_cq_ex(e->context, &unknown), EOPNOTSUPP);
	if (has(e, TRAIT_REFUSES_TAG_FIELDS))
		REFUSED(ibv_create_cq_ex(e->context, &attr), EOPNOTSUPP);
	attr.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
	if (!has(e, TRAIT_TIMESTAMPS))
		REFUSED(ibv_create_cq_ex(e->context, &attr), EOPNOTSUPP);
}

static const struct scenario scenarios[] = {
	PAIR(fields, .needs = TRAIT_EXTENDED_CQ),
	PAIR(fields, .needs = TRAIT_EXTENDED_CQ, .type = IBV_QPT_UD),
	SOLO(batches, .needs = TRAIT_EXTENDED_CQ),
	SOLO(error_status, .needs = TRAIT_EXTENDED_CQ),
	SOLO(timestamps_run_at_the_core_clock, .needs = TRAIT_TIMESTAMPS),
	SOLO(what_is_lacking_is_refused),
};

HARNESS_MAIN(scenarios)
