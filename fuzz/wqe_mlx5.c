// SPDX-License-Identifier: MIT
// Fuzzes the WQEs, records and doorbells of the ConnectX-5. libmlx5 only makes the queues: it
// trusts its rings, so the target writes them itself, as UCX does.
#include <infiniband/mlx5dv.h>

#include "fuzz/rig.h"

enum {
	MAX_STEPS = 64,
	UNIT = 16,
	LONGEST_WQE = 1024,
	DC_KEY = 0x5678,
};

struct bare {
	struct side *side;
	struct mlx5dv_qp qp;
	struct mlx5dv_srq srq;
	struct mlx5dv_cq cqs[2];
	uint16_t blocks, receives; /* ever posted */
};

struct wqe {
	uint8_t bytes[LONGEST_WQE];
	size_t length;
};

static struct ibv_mw *window;

static void lay_bare(struct bare *bare, struct side *side)
{
	struct mlx5dv_obj objects = { .qp = { side->qp, &bare->qp },
				      .srq = { side->srq, &bare->srq } };

	*bare = (struct bare){ .side = side };
	CHECK(!mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | (side->srq ? MLX5DV_OBJ_SRQ : 0)));
	for (unsigned int i = 0; i < COUNT_OF(bare->cqs); i++)
		CHECK(!mlx5dv_init_obj(
			&(struct mlx5dv_obj){ .cq = { side->cqs[i], &bare->cqs[i] } },
			MLX5DV_OBJ_CQ));
}

/* Returns zeros. The longest WQE that is made here has less than half the room. */
static void *add(struct wqe *wqe, size_t length)
{
	uint8_t *segment = wqe->bytes + wqe->length;

	wqe->length += (length + UNIT - 1) / UNIT * UNIT;
	return segment;
}

static void add_address(struct wqe *wqe, const struct side *side)
{
	struct mlx5_wqe_av *av = add(wqe, sizeof(*av));
	struct mlx5dv_ah ah = { 0 };

	CHECK(!mlx5dv_init_obj(&(struct mlx5dv_obj){ .ah = { side->adapter->ah, &ah } },
			       MLX5DV_OBJ_AH));
	*av = *ah.av;
	av->dqp_dct = htobe32(side->peer_qpn | MLX5_EXTENDED_UD_AV);
	if (side->qp->qp_type == IBV_QPT_UD)
		av->key.qkey.qkey = htobe32(RIG_QKEY);
	else
		av->key.dc_key = htobe64(DC_KEY);
}

static void add_transport(struct input *in, struct wqe *wqe, const struct side *side)
{
	const enum ibv_qp_type type = side->qp->qp_type;

	if (type == IBV_QPT_UD || type == IBV_QPT_DRIVER) {
		add_address(wqe, side);
	} else if (type == IBV_QPT_XRC_SEND) {
		*(__be32 *)add(wqe, UNIT) = htobe32(side->peer_srqn);
	} else if (type == IBV_QPT_RAW_PACKET) {
		const uint16_t header = take_below(in, 20);
		struct mlx5_wqe_eth_seg *ethernet =
			add(wqe, offsetof(struct mlx5_wqe_eth_seg, inline_hdr_start) + header);

		ethernet->inline_hdr_sz = htobe16(header);
	}
}

static void add_umr(struct input *in, struct wqe *wqe, const struct side *side)
{
	struct mlx5_wqe_umr_ctrl_seg *control = add(wqe, sizeof(*control));
	struct mlx5_wqe_mkey_context_seg *key = add(wqe, sizeof(*key));
	struct mlx5_wqe_umr_klm_seg *range = add(wqe, MLX5_SEND_WQE_BB);

	control->flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE;
	control->mkey_mask = htobe64(MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN);
	key->free = take_bool(in) ? MLX5_WQE_MKEY_CONTEXT_FREE : 0;
	key->access_flags = MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE;
	key->qpn_mkey = htobe32(window->rkey & UINT8_MAX);
	key->start_addr = range->address = htobe64((uintptr_t)side->mr->addr);
	key->len = htobe64(REGION_SIZE);
	range->byte_count = htobe32(REGION_SIZE);
	range->mkey = htobe32(side->mr->lkey);
}

static void add_transfer(struct wqe *wqe, const struct side *side, const struct ibv_send_wr *wr)
{
	const bool atomic = wr->opcode >= IBV_WR_ATOMIC_CMP_AND_SWP;
	uint32_t length = 0;

	if (wr->opcode != IBV_WR_SEND && wr->opcode != IBV_WR_SEND_WITH_IMM &&
	    side->qp->qp_type != IBV_QPT_UD)
		*(struct mlx5_wqe_raddr_seg *)add(wqe, UNIT) = (struct mlx5_wqe_raddr_seg){
			.raddr = htobe64(atomic ? wr->wr.atomic.remote_addr
						: wr->wr.rdma.remote_addr),
			.rkey = htobe32(side->peer_rkey),
		};
	if (atomic)
		add(wqe, sizeof(struct mlx5_wqe_atomic_seg));
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		length += sge->length;
		if (sge->length && !(wr->send_flags & IBV_SEND_INLINE))
			mlx5dv_set_data_seg(add(wqe, UNIT), sge->length, sge->lkey, sge->addr);
	}
	if (wr->send_flags & IBV_SEND_INLINE)
		*(__be32 *)add(wqe, sizeof(__be32) + length) = htobe32(length | MLX5_INLINE_SEG);
}

static void write_send(struct input *in, struct bare *bare)
{
	static const uint8_t opcodes[] = {
		[IBV_WR_RDMA_WRITE] = MLX5_OPCODE_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = MLX5_OPCODE_RDMA_WRITE_IMM,
		[IBV_WR_SEND] = MLX5_OPCODE_SEND,
		[IBV_WR_SEND_WITH_IMM] = MLX5_OPCODE_SEND_IMM,
		[IBV_WR_RDMA_READ] = MLX5_OPCODE_RDMA_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = MLX5_OPCODE_ATOMIC_CS,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = MLX5_OPCODE_ATOMIC_FA,
	};
	const struct side *side = bare->side;
	_Alignas(UNIT) struct wqe wqe = { 0 };
	struct mlx5_wqe_ctrl_seg *control = add(&wqe, sizeof(*control));
	struct request request;
	uint8_t opcode = MLX5_OPCODE_UMR;

	if (take_rarely(in)) {
		add_umr(in, &wqe, side);
	} else {
		take_request(in, side, &request);
		opcode = opcodes[request.wr.opcode];
		if (opcode == MLX5_OPCODE_SEND_IMM && take_rarely(in))
			opcode = MLX5_OPCODE_SEND_INVAL;
		add_transport(in, &wqe, side);
		add_transfer(&wqe, side, &request.wr);
	}
	mlx5dv_set_ctrl_seg(control, bare->blocks, opcode, 0, side->qp->qp_num, take_byte(in),
			    wqe.length / UNIT, 0, htobe32(window->rkey));
	if (take_rarely(in))
		take_edits(in, wqe.bytes, wqe.length);
	for (size_t done = 0; done < wqe.length; done += MLX5_SEND_WQE_BB)
		memcpy((uint8_t *)bare->qp.sq.buf +
			       bare->blocks++ % bare->qp.sq.wqe_cnt * MLX5_SEND_WQE_BB,
		       wqe.bytes + done, MLX5_SEND_WQE_BB);
}

static void store_record(struct input *in, __be32 *record, uint32_t count)
{
	*(volatile __be32 *)record = htobe32(take_rarely(in) ? count + take_number(in) : count);
}

static void store_doorbell(struct input *in, void *to, uint32_t first, uint32_t second)
{
	__be64 doorbell = htobe64((uint64_t)first << 32 | second);

	if (take_rarely(in))
		take_edits(in, &doorbell, sizeof(doorbell));
	*(volatile __be64 *)to = doorbell;
}

static void post_sends(struct input *in, struct bare *bare)
{
	for (uint32_t count = 1 + take_below(in, 3); count; count--)
		write_send(in, bare);
	store_record(in, &bare->qp.dbrec[MLX5_SND_DBR], bare->blocks);
	store_doorbell(in, bare->qp.bf.reg, 0, bare->side->qp->qp_num << 8);
}

static void post_receive(struct input *in, struct bare *bare)
{
	const bool shared = bare->side->srq;
	const uint32_t stride = shared ? bare->srq.stride : bare->qp.rq.stride;
	const uint32_t slots = shared ? bare->srq.tail + 1 : bare->qp.rq.wqe_cnt;
	uint8_t *slot = (uint8_t *)(shared ? bare->srq.buf : bare->qp.rq.buf) +
			bare->receives++ % slots * stride;
	struct mlx5_wqe_data_seg *list = (struct mlx5_wqe_data_seg *)slot + shared;
	const int room = stride / UNIT - shared;
	struct ibv_sge sges[MAX_SGES];
	const int count = take_sges(in, bare->side, sges, room);

	for (int i = 0; i < count; i++)
		mlx5dv_set_data_seg(&list[i], sges[i].length, sges[i].lkey, sges[i].addr);
	if (count < room)
		mlx5dv_set_data_seg(&list[count], 0, MLX5_INVALID_LKEY, 0);
	if (take_rarely(in))
		take_edits(in, slot, stride);
	store_record(in, shared ? bare->srq.dbrec : &bare->qp.dbrec[MLX5_RCV_DBR], bare->receives);
}

static void step(struct input *in, struct bare *bare)
{
	const uint32_t action = take_below(in, 10);
	const struct mlx5dv_cq *cq = &bare->cqs[action % 2];

	if (action < 4)
		post_sends(in, bare);
	else if (action < 7)
		post_receive(in, bare);
	else if (action == 7)
		store_doorbell(in, (uint8_t *)cq->cq_uar + MLX5_CQ_DOORBELL,
			       (uint32_t)take_byte(in) << 24, cq->cqn);
	else if (take_bool(in))
		store_record(in, cq->dbrec, take_byte(in));
	else /* also a WQE that is still to be retried */
		take_edits(in, bare->qp.sq.buf, bare->qp.sq.wqe_cnt * MLX5_SEND_WQE_BB);
}

static struct ibv_qp *create_dc_end(const struct side *side, enum mlx5dv_dc_type type)
{
	struct ibv_qp_init_attr_ex attr = { .send_cq = side->cqs[0],
					    .recv_cq = side->cqs[1],
					    .qp_type = IBV_QPT_DRIVER,
					    .comp_mask = IBV_QP_INIT_ATTR_PD,
					    .pd = side->adapter->pd };
	struct mlx5dv_qp_init_attr own = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
					   .dc_init_attr = { .dc_type = type } };
	struct ibv_qp *qp;

	if (type == MLX5DV_DCTYPE_DCT) {
		attr.srq = side->srq;
		own.dc_init_attr.dct_access_key = DC_KEY;
	} else {
		attr.cap = (struct ibv_qp_cap){ .max_send_wr = 4, .max_send_sge = MAX_SGES };
	}
	CHECK((qp = mlx5dv_create_qp(side->adapter->context, &attr, &own)));
	return qp;
}

static void move(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	CHECK(!ibv_modify_qp(qp, attr, IBV_QP_STATE | mask));
}

/* Puts a DCI and a DCT in the place of a side's QP, which has an SRQ. */
static void turn_to_dc(struct side *side)
{
	struct ibv_qp_attr attr = { .port_num = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_READ |
						       IBV_ACCESS_REMOTE_WRITE |
						       IBV_ACCESS_REMOTE_ATOMIC,
				    .ah_attr = side->adapter->path,
				    .path_mtu = IBV_MTU_256,
				    .max_rd_atomic = 4,
				    .min_rnr_timer = 1,
				    .timeout = 1 };

	CHECK(!ibv_destroy_qp(side->qp));
	side->qp = create_dc_end(side, MLX5DV_DCTYPE_DCI);
	move(side->qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT);
	move(side->qp, &attr, IBV_QPS_RTR, IBV_QP_PATH_MTU | IBV_QP_AV);
	move(side->qp, &attr, IBV_QPS_RTS, rig_attribute_mask(IBV_QPT_RC, IBV_QPS_RTS));
	side->responder = create_dc_end(side, MLX5DV_DCTYPE_DCT);
	move(side->responder, &attr, IBV_QPS_INIT, rig_attribute_mask(IBV_QPT_RC, IBV_QPS_INIT));
	move(side->responder, &attr, IBV_QPS_RTR,
	     IBV_QP_PATH_MTU | IBV_QP_AV | IBV_QP_MIN_RNR_TIMER);
}

static void connect_by_dc(struct side sides[static 2])
{
	for (unsigned int i = 0; i < 2; i++)
		turn_to_dc(&sides[i]);
	for (unsigned int i = 0; i < 2; i++) {
		sides[i].peer_qpn = sides[!i].responder->qp_num;
		sides[i].peer_rkey = sides[!i].mr->rkey;
		sides[i].peer_address = (uintptr_t)sides[!i].mr->addr;
	}
}

void fuzz_setup(char *const *argv)
{
	rig_launch(argv, 1U << MLX5 | 1U << MLX5_ROCE, NO_NETWORK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input in = { data, size };
	struct adapter *adapter = take_adapter(&in);
	const bool raw = adapter->model == MLX5_ROCE && take_bool(&in);
	const enum ibv_qp_type type = raw ? IBV_QPT_RAW_PACKET : take_type(&in, adapter);
	struct side sides[2];
	struct bare bares[2];

	for (unsigned int i = 0; i < 2; i++)
		side_create(&sides[i], adapter, i, type, &in);
	if (type == IBV_QPT_RC && sides[0].srq && sides[1].srq && take_bool(&in)) {
		connect_by_dc(sides);
	} else {
		side_connect(&sides[0], &sides[1]);
		side_connect(&sides[1], &sides[0]);
	}
	for (unsigned int i = 0; i < 2; i++)
		lay_bare(&bares[i], &sides[i]);
	CHECK((window = ibv_alloc_mw(adapter->pd, IBV_MW_TYPE_2)));
	for (int i = 0; i < MAX_STEPS && in.size; i++)
		step(&in, &bares[take_bool(&in)]);
	CHECK(!ibv_dealloc_mw(window));
	rig_check_guards(adapter);
	for (unsigned int i = 0; i < 2; i++)
		side_destroy(&sides[i]);
	return 0;
}
