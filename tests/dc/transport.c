// SPDX-License-Identifier: MIT
/* The DC transport, through mlx5dv. Every end has a DCT, and makes DCIs as it needs them. */
#include <infiniband/mlx5dv.h>
#include <softhca.h>

#include "tests/support/harness.h"

#define KEY 0x0123456789abcdefULL
#define LENGTH 5000 /* of several packets */
#define SLOT 8192
#define IMMEDIATE 0x1badcafe

struct peer {
	struct link_address address;
	struct ibv_ah *ah;
	uint64_t key;
};

struct node {
	struct end *end;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq;
	struct ibv_qp *dct;
	struct ibv_qp_attr attr; /* for every change of state */
	struct peer peers[MAX_ENDS];
};

static const int dci_masks[] = {
	[IBV_QPS_INIT] = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	[IBV_QPS_RTR] = IBV_QP_STATE | IBV_QP_PATH_MTU,
	[IBV_QPS_RTS] = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
};

static const int dct_masks[] = {
	[IBV_QPS_INIT] = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
	[IBV_QPS_RTR] = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER,
};

static int destroy_qp(void *qp)
{
	return ibv_destroy_qp(qp);
}

static struct ibv_qp *try_create(struct node *node, enum mlx5dv_dc_type type)
{
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_DRIVER,
					    .comp_mask = IBV_QP_INIT_ATTR_PD,
					    .pd = node->end->pd,
					    .send_cq = node->send_cq,
					    .recv_cq = node->recv_cq };
	struct mlx5dv_qp_init_attr dv = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
					  .dc_init_attr.dc_type = type };

	if (type == MLX5DV_DCTYPE_DCT) {
		init.srq = node->srq;
		dv.dc_init_attr.dct_access_key = KEY + node->end->index;
	} else {
		init.cap = (struct ibv_qp_cap){ .max_send_wr = 16, .max_send_sge = 1 };
		init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		init.send_ops_flags =
			IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
			IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
			IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	}
	return mlx5dv_create_qp(node->end->context, &init, &dv);
}

static struct ibv_qp *create(struct node *node, enum mlx5dv_dc_type type)
{
	struct ibv_qp *qp = MUST(try_create(node, type));

	end_defer(node->end, destroy_qp, qp);
	return qp;
}

static int move(struct node *node, struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
	node->attr.qp_state = state;
	return ibv_modify_qp(qp, &node->attr, mask);
}

static struct ibv_qp *raise_dci(struct node *node, struct ibv_qp *dci)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		OK(move(node, dci, state, dci_masks[state]));
	return dci;
}

static struct ibv_qp *open_dci(struct node *node)
{
	return raise_dci(node, create(node, MLX5DV_DCTYPE_DCI));
}

static struct ibv_ah_attr path_to(struct end *e, const struct link_address *address)
{
	return link_path(&(struct link){ .end = e, .remote = *address });
}

static struct node node_without_dct(struct end *e)
{
	return (struct node){
		.end = e,
		.send_cq = end_cq(e, 64, NULL),
		.recv_cq = end_cq(e, 64, NULL),
		.srq = end_srq(e, 16, 1),
		.attr = { .port_num = END_PORT,
			  .qp_access_flags = ACCESS_REMOTE,
			  .ah_attr = path_to(e, &(struct link_address){ .lid = 0 }),
			  .path_mtu = IBV_MTU_1024,
			  .min_rnr_timer = 8,
			  .sq_psn = 0xfffffe, /* the same for all, and about to wrap */
			  .timeout = 8,
			  .retry_cnt = 7,
			  .rnr_retry = RNR_FOREVER,
			  .max_rd_atomic = 4 },
	};
}

static struct node node_open(struct end *e)
{
	struct node node = node_without_dct(e);
	struct link_address own = { .gid = e->gid,
				    .lid = e->port.lid,
				    .buffer = { (uintptr_t)e->buffer, e->mr->rkey } };

	node.dct = create(&node, MLX5DV_DCTYPE_DCT);
	OK(move(&node, node.dct, IBV_QPS_INIT, dct_masks[IBV_QPS_INIT]));
	OK(move(&node, node.dct, IBV_QPS_RTR, dct_masks[IBV_QPS_RTR]));
	own.qpn = node.dct->qp_num;
	for (unsigned int i = 0; i < e->scenario->ends; i++) {
		struct peer *peer = &node.peers[i];

		peer->address = own;
		if (i != e->index && (e->active || !i))
			end_swap(e, i, &own, &peer->address, sizeof(own));
		peer->ah = end_ah(e, path_to(e, &peer->address));
		peer->key = KEY + i;
	}
	return node;
}

/* A remote address has the same offset. */
static void post(struct node *node, struct ibv_qp *dci, const struct peer *peer,
		 enum ibv_wr_opcode opcode, size_t offset, uint32_t length)
{
	const struct remote remote = peer->address.buffer;
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(dci);

	ibv_wr_start(qp);
	qp->wr_id = offset;
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else if (opcode == IBV_WR_SEND_WITH_IMM)
		ibv_wr_send_imm(qp, IMMEDIATE);
	else if (opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, remote.rkey, remote.addr + offset);
	else if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		ibv_wr_rdma_write_imm(qp, remote.rkey, remote.addr + offset, IMMEDIATE);
	else if (opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, remote.rkey, remote.addr + offset);
	else
		ibv_wr_atomic_fetch_add(qp, remote.rkey, remote.addr + offset, 1);
	mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(qp), peer->ah, peer->address.qpn,
			      peer->key);
	ibv_wr_set_sge(qp, node->end->mr->lkey, (uintptr_t)node->end->buffer + offset, length);
	OK(ibv_wr_complete(qp));
}

static void post_receive(struct node *node, size_t offset, uint32_t length)
{
	struct ibv_sge sge = end_sge(node->end, offset, length);
	struct ibv_recv_wr wr = { .wr_id = offset, .sg_list = &sge, .num_sge = 1 }, *bad;

	OK(ibv_post_srq_recv(node->srq, &wr, &bad));
}

static enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	OK(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

/* One DCI takes turns between the DCTs of all the other ends, with a full queue. */
static void one_dci_reaches_many(struct end *e)
{
	const enum ibv_wr_opcode opcode = e->scenario->opcode;
	const bool is_source = e->active != (opcode == IBV_WR_RDMA_READ);
	const uint32_t count = END_BUFFER_SIZE / SLOT, peers = e->scenario->ends - 1;
	const uint32_t first = e->active ? 0 : e->index - 1, step = e->active ? 1 : peers;
	struct node node = node_open(e);
	struct ibv_qp *dci = open_dci(&node);

	for (size_t n = first; n < count; n += step) {
		if (is_source)
			fill_pattern(e->buffer + n * SLOT, LENGTH, n);
		else if (opcode_takes_receive(opcode))
			post_receive(&node, n * SLOT, SLOT);
	}
	end_sync(e);
	for (size_t n = 0; e->active && n < count; n++)
		post(&node, dci, &node.peers[1 + n % peers], opcode, n * SLOT, LENGTH);
	for (size_t n = 0; e->active && n < count; n++)
		expect_wc(node.send_cq, n * SLOT, IBV_WC_SUCCESS);
	end_sync(e);
	for (size_t n = first; !is_source && n < count; n += step) {
		if (opcode_takes_receive(opcode)) {
			const struct ibv_wc wc = expect_wc(node.recv_cq, n * SLOT, IBV_WC_SUCCESS);

			assert_int_equal(wc.byte_len, LENGTH);
			assert_int_equal(wc.qp_num, node.dct->qp_num);
			if (opcode_has_immediate(opcode))
				assert_int_equal(wc.imm_data, IMMEDIATE);
		}
		check_pattern(e->buffer + n * SLOT, LENGTH, n);
		check_poison(e->buffer + n * SLOT + LENGTH, SLOT - LENGTH);
	}
}

/* Their PSNs are the same. With loss, others get in between a request and its repetition. */
static void many_dcis_count_once_each(struct end *e)
{
	enum {
		DCIS = 4,
		ROUNDS = 25
	};
	const uint64_t total = (uint64_t)(e->scenario->ends - 1) * DCIS * ROUNDS;
	uint64_t *word = (uint64_t *)e->buffer, sum = 0;
	struct node node = node_open(e);
	struct ibv_qp *dcis[DCIS];

	*word = 0;
	end_sync(e);
	for (size_t i = 0; !e->active && i < DCIS; i++)
		dcis[i] = open_dci(&node);
	for (int round = 0; !e->active && round < ROUNDS; round++) {
		for (size_t i = 0; i < DCIS; i++) {
			struct peer peer = node.peers[0];

			peer.address.buffer.addr -= i * sizeof(*word);
			post(&node, dcis[i], &peer, IBV_WR_ATOMIC_FETCH_AND_ADD, i * sizeof(*word),
			     sizeof(*word));
		}
		for (size_t i = 0; i < DCIS; i++) {
			const struct ibv_wc wc = next_wc(node.send_cq);

			assert_int_equal(wc.status, IBV_WC_SUCCESS);
			sum += word[wc.wr_id / sizeof(*word)];
		}
	}
	if (!e->active) {
		end_swap_number(e, sum);
		return;
	}
	for (unsigned int i = 1; i < e->scenario->ends; i++) {
		uint64_t theirs;

		end_swap(e, i, &total, &theirs, sizeof(theirs));
		sum += theirs;
	}
	assert_int_equal(*word, total);
	assert_int_equal(sum, total * (total - 1) / 2);
}

enum mistake {
	WRONG_KEY,
	NUMBER_TOO_EARLY,
	NOT_A_DCT,
	WRONG_RKEY,
	NO_RECEIVE,
	SHORT_RECEIVE,
	OTHER_MTU,
	INJECTED,
};

static const struct {
	enum ibv_wr_opcode opcode;
	enum ibv_wc_status status;
	const char *rule, *text;
} mistakes[] = {
	[WRONG_KEY] = { IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR, "unreachable-peer",
			"has the key 0x123456789abcdf0, not 0x8123456789abcdf0" },
	[NUMBER_TOO_EARLY] = { IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR, "unreachable-peer",
			       "qp_num once it is in RTR" },
	[NOT_A_DCT] = { IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR, "unreachable-peer",
			"is of type RC, and this one DCI" },
	[WRONG_RKEY] = { IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR, "protection", "no region" },
	[NO_RECEIVE] = { IBV_WR_SEND, IBV_WC_RNR_RETRY_EXC_ERR, "no-receive", "the SRQ of QP" },
	[SHORT_RECEIVE] = { IBV_WR_SEND, IBV_WC_REM_INV_REQ_ERR, "length", "post larger receives" },
	[OTHER_MTU] = { IBV_WR_RDMA_WRITE, IBV_WC_REM_INV_REQ_ERR, "limit", "the same path_mtu" },
	[INJECTED] = { IBV_WR_SEND, IBV_WC_REM_OP_ERR, "fault", "asks for that" },
};

static void make_mistake(struct node *node, enum mistake mistake, uint32_t rc_qpn)
{
	struct peer peer = node->peers[1];
	struct ibv_qp *dci;

	peer.key ^= (uint64_t)(mistake == WRONG_KEY) << 63;
	peer.address.buffer.rkey ^= mistake == WRONG_RKEY;
	if (mistake == NUMBER_TOO_EARLY || mistake == NOT_A_DCT)
		peer.address.qpn = mistake == NOT_A_DCT ? rc_qpn : 0;
	node->attr.rnr_retry = 1;
	node->attr.path_mtu = mistake == OTHER_MTU ? IBV_MTU_512 : IBV_MTU_1024;
	dci = open_dci(node);
	post(node, dci, &peer, mistakes[mistake].opcode, 0, LENGTH);
	expect_wc(node->send_cq, 0, mistakes[mistake].status);
	expect_finding(mistakes[mistake].rule, mistakes[mistake].text);
	assert_int_equal(state_of(dci), IBV_QPS_ERR);
	post(node, dci, &node->peers[1], IBV_WR_RDMA_WRITE, 0, LENGTH);
	expect_wc(node->send_cq, 0, IBV_WC_WR_FLUSH_ERR);

	node->attr.path_mtu = IBV_MTU_1024;
	OK(move(node, dci, IBV_QPS_RESET, IBV_QP_STATE));
	post(node, raise_dci(node, dci), &node->peers[1], IBV_WR_RDMA_WRITE, SLOT, LENGTH);
	expect_wc(node->send_cq, SLOT, IBV_WC_SUCCESS);
}

/* After a reset, the same DCI reaches the same DCT. */
static void only_the_dci_fails(struct end *e)
{
	const enum mistake mistake = e->scenario->arg;
	const bool spoils_receive = mistake == SHORT_RECEIVE || mistake == INJECTED;
	struct node node = node_open(e);
	const uint32_t rc_qpn = LINK_OPEN(e)->remote.qpn;

	if (!e->active && spoils_receive)
		post_receive(&node, 0, mistake == SHORT_RECEIVE ? 100 : SLOT);
	end_sync(e);
	if (e->active) {
		fill_pattern(e->buffer, LENGTH, 1);
		fill_pattern(e->buffer + SLOT, LENGTH, 2);
		make_mistake(&node, mistake, rc_qpn);
	}
	end_sync(e);
	if (e->active)
		return;
	if (spoils_receive)
		expect_wc(node.recv_cq, 0,
			  mistake == INJECTED ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR);
	check_poison(e->buffer, SLOT);
	check_pattern(e->buffer + SLOT, LENGTH, 2);
	assert_int_equal(state_of(node.dct), IBV_QPS_RTR);
}

static void a_send_waits_for_its_receive(struct end *e)
{
	struct node node = node_open(e);

	fill_pattern(e->buffer, LENGTH, 1);
	post(&node, open_dci(&node), &node.peers[0], IBV_WR_SEND, 0, LENGTH);
	expect_no_wc(node.send_cq);
	post_receive(&node, SLOT, SLOT);
	expect_wc(node.send_cq, 0, IBV_WC_SUCCESS);
	expect_wc(node.recv_cq, SLOT, IBV_WC_SUCCESS);
	check_pattern(e->buffer + SLOT, LENGTH, 1);
}

/* It is small enough to travel in its CQE. */
static void a_short_message_arrives(struct end *e)
{
	struct node node = node_open(e);

	fill_pattern(e->buffer, 20, 1);
	post_receive(&node, SLOT, SLOT);
	post(&node, open_dci(&node), &node.peers[0], IBV_WR_SEND, 0, 20);
	expect_wc(node.send_cq, 0, IBV_WC_SUCCESS);
	assert_int_equal(expect_wc(node.recv_cq, SLOT, IBV_WC_SUCCESS).byte_len, 20);
	check_pattern(e->buffer + SLOT, 20, 1);
	check_poison(e->buffer + SLOT + 20, SLOT - 20);
}

static void waits_out_a_partition(struct end *e)
{
	struct node node = node_open(e);

	if (e->active) {
		const int fault = softhca_fault_inject("partition");

		node.attr.timeout = 16;
		fill_pattern(e->buffer, LENGTH, 1);
		post(&node, open_dci(&node), &node.peers[1], IBV_WR_RDMA_WRITE, 0, LENGTH);
		expect_no_wc(node.send_cq);
		OK(softhca_fault_remove(fault));
		expect_wc(node.send_cq, 0, IBV_WC_SUCCESS);
	}
	end_sync(e);
	check_pattern(e->buffer, LENGTH, 1);
}

/* Each required attribute is missed, and one that only RC takes is refused. */
static void move_strictly(struct node *node, struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
	for (int bit = IBV_QP_STATE << 1; bit <= mask; bit <<= 1) {
		if (mask & bit)
			assert_int_equal(move(node, qp, state, mask & ~bit), EINVAL);
	}
	assert_int_equal(move(node, qp, state, mask | IBV_QP_DEST_QPN), EINVAL);
	OK(move(node, qp, state, mask));
}

static void a_dci_has_its_own_masks(struct end *e)
{
	struct node node = node_without_dct(e);
	struct ibv_qp *dci = create(&node, MLX5DV_DCTYPE_DCI);

	assert_int_equal(
		move(&node, dci, IBV_QPS_INIT, dci_masks[IBV_QPS_INIT] | IBV_QP_ACCESS_FLAGS),
		EINVAL);
	expect_finding("bad-qp-attr", "the mask has IBV_QP_ACCESS_FLAGS");
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		move_strictly(&node, dci, state, dci_masks[state]);
	expect_finding("bad-qp-attr", "DCI QP");
	assert_int_equal(move(&node, dci, IBV_QPS_RTS, IBV_QP_MIN_RNR_TIMER), EINVAL);
	OK(move(&node, dci, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER));
	assert_int_equal(move(&node, dci, IBV_QPS_SQD, IBV_QP_STATE), EINVAL);
	OK(move(&node, dci, IBV_QPS_ERR, IBV_QP_STATE));
	assert_int_equal(state_of(dci), IBV_QPS_ERR);
}

static void a_dct_has_its_own_masks(struct end *e)
{
	struct node node = node_without_dct(e);
	struct ibv_qp *dct = create(&node, MLX5DV_DCTYPE_DCT);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	move_strictly(&node, dct, IBV_QPS_INIT, dct_masks[IBV_QPS_INIT]);
	expect_finding("bad-qp-attr", "the mask lacks IBV_QP_ACCESS_FLAGS");
	assert_int_equal(dct->qp_num, 0);
	assert_int_equal(ibv_query_qp(dct, &attr, IBV_QP_STATE, &init), EINVAL);
	move_strictly(&node, dct, IBV_QPS_RTR, dct_masks[IBV_QPS_RTR]);
	assert_int_not_equal(dct->qp_num, 0);
	assert_int_equal(move(&node, dct, IBV_QPS_RTS, dci_masks[IBV_QPS_RTS]), EINVAL);
	assert_int_equal(move(&node, dct, IBV_QPS_ERR, IBV_QP_STATE), EINVAL);
	assert_int_equal(move(&node, dct, IBV_QPS_RESET, IBV_QP_STATE), EINVAL);
	expect_finding("bad-qp-attr", "leave it there until it is destroyed");
	assert_int_equal(ibv_query_qp(dct, &attr, IBV_QP_RQ_PSN, &init), EINVAL);
	expect_finding("bad-qp-attr", "cannot be queried for IBV_QP_RQ_PSN");
	OK(ibv_query_qp(dct, &attr, dct_masks[IBV_QPS_RTR], &init));
	assert_int_equal(attr.qp_state, IBV_QPS_RTR);
	assert_int_equal(attr.path_mtu, IBV_MTU_1024);
}

static void a_dct_needs_an_srq(struct end *e)
{
	struct node node = node_without_dct(e);

	node.srq = NULL;
	REFUSED(try_create(&node, MLX5DV_DCTYPE_DCT), EINVAL);
	expect_finding("bad-command", "give it an SRQ");
}

/* Also run by records.sh, and with a wire between the ends. */
static void stays_within_the_fabric(struct end *e)
{
	const bool is_carried = !traits_lacking(TRAIT_SHARED_FABRIC);
	struct node node = node_open(e);

	if (getenv("SOFTHCA_PCAP"))
		allow_finding("unsupported");
	if (e->active) {
		fill_pattern(e->buffer, LENGTH, 1);
		post(&node, open_dci(&node), &node.peers[1], IBV_WR_RDMA_WRITE, 0, LENGTH);
		expect_wc(node.send_cq, 0, is_carried ? IBV_WC_SUCCESS : IBV_WC_LOC_QP_OP_ERR);
	}
	end_sync(e);
	if (is_carried)
		check_pattern(e->buffer, LENGTH, 1);
	else
		expect_finding("unsupported", "its peer is on the wire, which cannot carry DC");
}

#define STRICT .options = "--check=strict"
#define LOSSY .options = "--seed 1 --fault drop:rate=0.05", .apart = LAYOUT_HOSTS

static const struct scenario scenarios[] = {
	GROUP(3, one_dci_reaches_many),
	GROUP(3, one_dci_reaches_many, .opcode = IBV_WR_RDMA_WRITE, .options = "--check"),
	GROUP(3, one_dci_reaches_many, .opcode = IBV_WR_RDMA_READ),
	GROUP(3, one_dci_reaches_many, LOSSY, .opcode = IBV_WR_SEND_WITH_IMM),
	GROUP(3, one_dci_reaches_many, LOSSY, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM),
	GROUP(3, one_dci_reaches_many, LOSSY, .opcode = IBV_WR_RDMA_READ),
	GROUP(3, one_dci_reaches_many, STRICT, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM),
	GROUP(3, one_dci_reaches_many, STRICT, .opcode = IBV_WR_RDMA_READ),
	GROUP(3, many_dcis_count_once_each),
	GROUP(3, many_dcis_count_once_each, LOSSY),
	PAIR(only_the_dci_fails, .arg = WRONG_KEY),
	PAIR(only_the_dci_fails, .arg = NUMBER_TOO_EARLY),
	PAIR(only_the_dci_fails, .arg = NOT_A_DCT),
	PAIR(only_the_dci_fails, .arg = WRONG_RKEY),
	PAIR(only_the_dci_fails, .arg = NO_RECEIVE),
	PAIR(only_the_dci_fails, .arg = SHORT_RECEIVE),
	PAIR(only_the_dci_fails, .arg = OTHER_MTU),
	PAIR(only_the_dci_fails, .arg = INJECTED, .apart = LAYOUT_HOSTS,
	     .end_options[1] = "--fault wc-error:queue=recv,status=LOC_PROT_ERR,nth=1"),
	PAIR(stays_within_the_fabric),
	PAIR(waits_out_a_partition, .apart = LAYOUT_HOSTS),
	SOLO(a_short_message_arrives),
	SOLO(a_send_waits_for_its_receive),
	SOLO(a_dci_has_its_own_masks),
	SOLO(a_dct_has_its_own_masks),
	SOLO(a_dct_needs_an_srq),
};

HARNESS_MAIN(scenarios)
