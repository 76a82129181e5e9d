// SPDX-License-Identifier: MIT
/* Writes WQEs and reads CQEs by the layouts of <infiniband/mlx5dv.h>, and not softhca's own. */
#include "tests/mlx5/bare.h"

enum {
	UNIT = 16
};

static struct bare_cq take_cq(struct ibv_cq *cq)
{
	struct bare_cq bare = { 0 };

	OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { cq, &bare.ring } }, MLX5DV_OBJ_CQ));
	return bare;
}

struct bare bare_take(struct link *link)
{
	struct bare bare = { .link = link,
			     .sends = take_cq(link->send_cq),
			     .receives = take_cq(link->recv_cq) };

	OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { link->qp, &bare.qp } }, MLX5DV_OBJ_QP));
	/* The provider has not seen the CQEs go. */
	allow_leftovers(link->end);
	return bare;
}

struct wqe wqe_begin(const struct bare *bare, uint8_t opcode)
{
	struct wqe wqe = { .length = sizeof(wqe.control) };

	mlx5dv_set_ctrl_seg(&wqe.control, bare->blocks, opcode, 0, bare->link->qp->qp_num,
			    MLX5_WQE_CTRL_CQ_UPDATE, 1, 0, 0);
	return wqe;
}

void wqe_add(struct wqe *wqe, const void *segment, size_t length)
{
	const uint32_t units = (length + UNIT - 1) / UNIT;

	assert_true(wqe->length + length <= sizeof(wqe->bytes));
	memcpy(wqe->bytes + wqe->length, segment, length);
	wqe->length += (size_t)units * UNIT;
	wqe->control.qpn_ds = htobe32(be32toh(wqe->control.qpn_ds) + units);
}

void wqe_add_remote(struct wqe *wqe, const struct link *link, size_t offset)
{
	const struct mlx5_wqe_raddr_seg remote = {
		.raddr = htobe64(link->remote.buffer.addr + offset),
		.rkey = htobe32(link->remote.buffer.rkey),
	};

	wqe_add(wqe, &remote, sizeof(remote));
}

void wqe_add_data(struct wqe *wqe, const struct link *link, size_t offset, uint32_t length)
{
	struct mlx5_wqe_data_seg data;

	mlx5dv_set_data_seg(&data, length, link->end->mr->lkey,
			    (uintptr_t)link->end->buffer + offset);
	wqe_add(wqe, &data, sizeof(data));
}

void wqe_add_inline(struct wqe *wqe, const void *bytes, uint32_t length)
{
	struct {
		__be32 length;
		uint8_t bytes[sizeof(wqe->bytes)];
	} segment = { .length = htobe32(length | MLX5_INLINE_SEG) };

	memcpy(segment.bytes, bytes, length);
	wqe_add(wqe, &segment, sizeof(segment.length) + length);
}

static uint8_t *block_at(const struct bare *bare, uint16_t counter)
{
	return (uint8_t *)bare->qp.sq.buf +
	       (size_t)(counter % bare->qp.sq.wqe_cnt) * MLX5_SEND_WQE_BB;
}

void bare_write(struct bare *bare, const struct wqe *wqe)
{
	for (size_t done = 0; done < wqe->length; done += MLX5_SEND_WQE_BB)
		memcpy(block_at(bare, bare->blocks++), wqe->bytes + done, MLX5_SEND_WQE_BB);
}

void bare_ring(const struct bare *bare)
{
	__atomic_store_n(&bare->qp.dbrec[MLX5_SND_DBR], htobe32(bare->blocks), __ATOMIC_SEQ_CST);
	/* Of the first 8 bytes of a WQE, the adapter needs the QP's number. */
	*(volatile __be64 *)bare->qp.bf.reg = htobe64((uint64_t)bare->link->qp->qp_num << 8);
}

void bare_post(struct bare *bare, const struct wqe *wqe)
{
	bare_write(bare, wqe);
	bare_ring(bare);
}

static bool has_come(const struct bare_cq *cq, struct mlx5_cqe64 *cqe)
{
	/* The acquire keeps the rest of the CQE from being read before its ownership. */
	const uint8_t op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_ACQUIRE);

	return op_own >> 4 != MLX5_CQE_INVALID &&
	       (op_own & MLX5_CQE_OWNER_MASK) == !!(cq->consumed & cq->ring.cqe_cnt);
}

struct mlx5_cqe64 *bare_poll(struct bare_cq *cq, uint8_t kind)
{
	const size_t end = (size_t)(cq->consumed % cq->ring.cqe_cnt + 1) * cq->ring.cqe_size;
	struct mlx5_cqe64 *cqe = (struct mlx5_cqe64 *)((uint8_t *)cq->ring.buf + end) - 1;

	AWAIT(has_come(cq, cqe));
	assert_int_equal(mlx5dv_get_cqe_opcode(cqe), kind);
	__atomic_store_n(cq->ring.dbrec, htobe32(++cq->consumed), __ATOMIC_RELEASE);
	return cqe;
}
