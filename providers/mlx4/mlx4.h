// SPDX-License-Identifier: MIT
// The objects and verbs of the ConnectX provider.
#pragma once

#include "doorbell/blueflame.h"
#include "kernel-abi/mlx4.h"
#include "providers/common/mlx_cq.h"
#include "providers/common/mlx_formats.h"
#include "providers/common/srq.h"

struct mlx4_context {
	struct provider_context common;
	struct number_table xrc_srqs;
	struct record_pool records;
	uint32_t cqe_stride;
	const uint8_t *clock_page;
	const struct mlx4_clock *clock;
	struct doorbell_page uar;
	uint8_t gap[CACHE_LINE]; /* posts write the next field and only read those above */
	struct blueflame blueflame;
};

struct mlx4_ah {
	struct ibv_ah ibv;
	struct mlx4_datagram_segment segment; /* all but the destination QP and Q_Key */
};

struct mlx4_cq {
	struct mlx_cq common;
	struct record record; /* a struct mlx4_cq_record */
	bool has_timestamps;

	/* Between ibv_start_poll() and ibv_end_poll(), under the lock: */
	struct ibv_wc current;
	uint64_t timestamp;
};

/* A send WQE that is being written. */
struct mlx4_wqe {
	struct mlx4_control_segment *control;
	uint32_t counter;
	uint32_t size; /* in bytes, so far */
	enum ibv_wr_opcode opcode;
	bool fence;
	bool has_inline_data;
};

/* The requests between ibv_wr_start() and ibv_wr_complete(), under the send queue's lock. */
struct mlx4_batch {
	struct mlx4_wqe wqe; /* the latest */
	uint32_t count;
	int error; /* the first; later calls do nothing */
	bool needs_address;
	bool has_data;
};

struct mlx4_qp {
	struct provider_qp common;
	struct ring memory;
	struct record record; /* of the receive queue */
	uint32_t spare_slots;
	uint32_t max_wqe_size;
	bool on_ethernet;
	struct mlx4_batch batch;
};

static inline struct mlx4_context *to_mlx4_context(struct ibv_context *ibv)
{
	return container_of(to_context(ibv), struct mlx4_context, common);
}

static inline struct mlx4_cq *to_mlx4_cq(struct ibv_cq *ibv)
{
	return container_of(ibv, struct mlx4_cq, common.ibv);
}

static inline struct mlx4_qp *to_mlx4_qp(struct ibv_qp *ibv)
{
	return container_of(to_qp(ibv), struct mlx4_qp, common);
}

static inline void mlx4_link_srq_slot(struct provider_srq *srq, uint32_t from, uint32_t to)
{
	struct mlx4_srq_header *header = queue_slot(&srq->queue, from);

	header->next_slot = htobe16(to);
}

struct ibv_cq *mlx4_create_cq(struct ibv_context *context, int cqe,
			      struct ibv_comp_channel *channel, int vector);
struct ibv_cq_ex *mlx4_create_cq_ex(struct ibv_context *context,
				    const struct ibv_cq_init_attr_ex *attr);
int mlx4_resize_cq(struct ibv_cq *cq, int cqe);
int mlx4_destroy_cq(struct ibv_cq *cq);
int mlx4_arm_cq(struct ibv_cq *cq, int solicited_only);
int mlx4_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);
void mlx4_set_poll_functions(struct ibv_cq_ex *cq);

/* These drop the completions of an object for which the adapter writes no more. */
void mlx4_purge_qp(struct ibv_cq *cq, struct ibv_qp *qp);
void mlx4_purge_xrc_srq(struct provider_srq *srq);

struct ibv_qp *mlx4_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
struct ibv_qp *mlx4_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_qp *mlx4_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr);
int mlx4_modify_qp(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask);
int mlx4_destroy_qp(struct ibv_qp *qp);
int mlx4_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int mlx4_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int mlx4_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
void mlx4_set_post_functions(struct ibv_qp_ex *qp);

struct ibv_srq *mlx4_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr);
struct ibv_srq *mlx4_create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr);
int mlx4_get_srq_num(struct ibv_srq *srq, uint32_t *number);
int mlx4_destroy_srq(struct ibv_srq *srq);
int mlx4_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
