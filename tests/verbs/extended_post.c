// SPDX-License-Identifier: MIT
/* The ibv_wr_* calls: every opcode, batches that post whole or not at all, and the older call. */
#include "tests/verbs/transfer.h"

static uint64_t operations_of(enum ibv_qp_type type)
{
	uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

	if (type != IBV_QPT_UD)
		operations |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	if (type == IBV_QPT_RC)
		operations |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
			      IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_BIND_MW |
			      IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV;
	return operations;
}

static struct ibv_qp *create_with(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
				  uint64_t operations)
{
	struct ibv_qp_init_attr_ex extended = {
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = operations,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(pd->context, &extended);

	attr->cap = extended.cap;
	return qp;
}

static struct ibv_qp *create_extended(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	return create_with(pd, attr, operations_of(attr->qp_type));
}

static struct ibv_qp_ex *start(struct link *link, uint64_t id)
{
	struct ibv_qp_ex *qp = MUST(ibv_qp_to_qp_ex(link->qp));

	ibv_wr_start(qp);
	qp->wr_id = id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

static void set_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	struct ibv_data_buf buffers[MAX_PIECES];

	for (int i = 0; i < wr->num_sge; i++)
		buffers[i] = (struct ibv_data_buf){ (void *)(uintptr_t)wr->sg_list[i].addr,
						    wr->sg_list[i].length };
	if (!(wr->send_flags & IBV_SEND_INLINE) && wr->num_sge == 1)
		ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
	else if (!(wr->send_flags & IBV_SEND_INLINE))
		ibv_wr_set_sge_list(qp, wr->num_sge, wr->sg_list);
	else if (wr->num_sge == 1)
		ibv_wr_set_inline_data(qp, buffers->addr, buffers->length);
	else
		ibv_wr_set_inline_data_list(qp, wr->num_sge, buffers);
}

static void set_address(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	if (qp->qp_base.qp_type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
}

static void post_extended(struct link *link, struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *qp = start(link, wr->wr_id);

	qp->wr_flags = wr->send_flags & ~IBV_SEND_INLINE;
	if (wr->opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else if (wr->opcode == IBV_WR_SEND_WITH_IMM)
		ibv_wr_send_imm(qp, wr->imm_data);
	else if (wr->opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	else if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
	else
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	/* The setters may come in either order. */
	if (wr->wr_id % 2)
		set_address(qp, wr);
	set_data(qp, wr);
	if (wr->wr_id % 2 == 0)
		set_address(qp, wr);
	OK(ibv_wr_complete(qp));
}

static void transfers(struct end *e)
{
	const bool read = e->scenario->opcode == IBV_WR_RDMA_READ;
	struct link *link = LINK_OPEN(e, .create = create_extended, .send_sges = 3, .send_depth = 2,
				      .inline_size = 200);

	for (uint32_t i = 0; i < 100; i++)
		TRANSFER(link, .length = 2 * i, .send_pieces = 1 + i % 3,
			 .flags = !read && i % 5 < 3 ? IBV_SEND_INLINE : 0,
			 .post = i % 7 == 6 ? post_request : post_extended);
}

static void atomics_in_one_batch(struct end *e)
{
	uint64_t *words = (uint64_t *)e->buffer;

	words[0] = 5;
	struct link *link = LINK_OPEN(e, .create = create_extended);
	const struct remote word = link->remote.buffer;

	if (e->active) {
		struct ibv_qp_ex *qp = start(link, 1);

		ibv_wr_atomic_fetch_add(qp, word.rkey, word.addr, 10);
		ibv_wr_set_sge(qp, e->mr->lkey, (uintptr_t)&words[1], 8);
		qp->wr_id = 2;
		ibv_wr_atomic_cmp_swp(qp, word.rkey, word.addr, 15, 77);
		ibv_wr_set_sge(qp, e->mr->lkey, (uintptr_t)&words[2], 8);
		OK(ibv_wr_complete(qp));
		expect_sent(link, 1, IBV_WR_ATOMIC_FETCH_AND_ADD);
		expect_sent(link, 2, IBV_WR_ATOMIC_CMP_AND_SWP);
		assert_int_equal(words[1], 5);
		assert_int_equal(words[2], 15);
	}
	end_sync(e);
	assert_int_equal(words[0], e->active ? 5 : 77);
}

static void add_write(struct link *link, struct ibv_qp_ex *qp)
{
	const struct ibv_sge sge = end_sge(link->end, 0, 8);

	ibv_wr_rdma_write(qp, link->remote.buffer.rkey, link->remote.buffer.addr + 1000);
	ibv_wr_set_sge_list(qp, 1, &sge);
}

enum ending {
	ABORTED,
	TOO_MANY,
	TOO_LONG
};

/* Nothing of the batch may reach the device, not even when a later post rings the doorbell. */
static void failed_batch_posts_nothing(struct end *e)
{
	struct link *link = LINK_OPEN(e, .create = create_extended, .inline_size = 16);
	struct ibv_qp_ex *qp = start(link, 1);

	fill_pattern(e->buffer, 8, 1);
	for (int i = 0; i < 3; i++)
		add_write(link, qp);
	if (e->scenario->arg == ABORTED) {
		ibv_wr_abort(qp);
	} else if (e->scenario->arg == TOO_MANY) {
		for (uint32_t i = 0; i < link->cap.max_send_wr; i++)
			add_write(link, qp);
		assert_int_equal(ibv_wr_complete(qp), ENOMEM);
		if (has(e, TRAIT_PROVIDER_FINDINGS))
			expect_finding("sq-overflow", NULL);
	} else {
		ibv_wr_send(qp);
		ibv_wr_set_inline_data(qp, e->buffer, link->cap.max_inline_data + 1);
		assert_int_not_equal(ibv_wr_complete(qp), 0);
		if (has(e, TRAIT_PROVIDER_FINDINGS))
			expect_finding("limit", NULL);
	}
	link_prove(link);
	link_prove(link);
	check_poison(e->buffer + 1000, 8);
}

static void windows(struct end *e)
{
	struct ibv_mr *mr = end_mr(e, e->pd, e->buffer, 4096, ACCESS_ALL | IBV_ACCESS_MW_BIND);
	struct ibv_mw_bind_info info = { mr, (uintptr_t)e->buffer + 1000, 8,
					 IBV_ACCESS_REMOTE_WRITE };
	struct ibv_mw *mw = MUST(ibv_alloc_mw(e->pd, IBV_MW_TYPE_2));
	struct link *link = LINK_OPEN(e, .create = create_extended);
	uint32_t key = mw->rkey;

	post_recv(link, 9, 2000, 8);
	for (uint32_t round = 0; round < 3; round++) {
		struct ibv_qp_ex *qp = start(link, 1);

		fill_pattern(e->buffer, 8, round);
		key = link->remote.buffer.rkey = ibv_inc_rkey(key);
		ibv_wr_bind_mw(qp, mw, key, &info);
		add_write(link, qp);
		if (round == 1) {
			ibv_wr_send_inv(qp, key);
			ibv_wr_set_sge_list(qp, 0, NULL);
		} else {
			qp->wr_flags |= IBV_SEND_FENCE;
			ibv_wr_local_inv(qp, key);
		}
		OK(ibv_wr_complete(qp));
		expect_sent(link, 1, IBV_WR_BIND_MW);
		expect_sent(link, 1, IBV_WR_RDMA_WRITE);
		expect_sent(link, 1, round == 1 ? IBV_WR_SEND_WITH_INV : IBV_WR_LOCAL_INV);
		if (round == 1)
			assert_int_equal(expect_received(link, 9, 0).invalidated_rkey, key);
		check_pattern(e->buffer + 1000, 8, round);
	}
	OK(ibv_dealloc_mw(mw));
}

static void operation_that_the_qp_lacks(struct end *e)
{
	struct ibv_cq *cq = end_cq(e, 4, NULL);
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UD
	};

	allow_finding("unsupported");
	REFUSED(create_with(e->pd, &attr, IBV_QP_EX_WITH_TSO), EOPNOTSUPP);
	REFUSED(create_with(e->pd, &attr, IBV_QP_EX_WITH_RDMA_READ), EOPNOTSUPP);
	if (!has(e, TRAIT_EXTENDED_POST))
		REFUSED(create_with(e->pd, &attr, IBV_QP_EX_WITH_SEND), EOPNOTSUPP);
	assert_null(ibv_qp_to_qp_ex(LINK_CREATE(e)->qp));
}

#define EXTENDED .needs = TRAIT_EXTENDED_POST

static const struct scenario scenarios[] = {
	PAIR(transfers, EXTENDED),
	PAIR(transfers, EXTENDED, .opcode = IBV_WR_RDMA_WRITE),
	PAIR(transfers, EXTENDED, .opcode = IBV_WR_RDMA_READ),
	PAIR(transfers, EXTENDED, .type = IBV_QPT_UC, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM),
	PAIR(transfers, EXTENDED, .type = IBV_QPT_UD, .opcode = IBV_WR_SEND_WITH_IMM),
	PAIR(atomics_in_one_batch, EXTENDED),
	SOLO(failed_batch_posts_nothing, EXTENDED, .arg = ABORTED),
	SOLO(failed_batch_posts_nothing, EXTENDED, .arg = TOO_MANY),
	SOLO(failed_batch_posts_nothing, EXTENDED, .arg = TOO_LONG),
	SOLO(windows, .needs = TRAIT_EXTENDED_POST | TRAIT_WINDOWS),
	SOLO(operation_that_the_qp_lacks),
};

HARNESS_MAIN(scenarios)
