// SPDX-License-Identifier: MIT
// The objects and verbs of the InfiniHost provider, for Tavor and for the mem-free Arbel.
#pragma once

#include "kernel-abi/mthca.h"
#include "providers/common/mlx_cq.h"
#include "providers/common/mlx_formats.h"
#include "providers/common/region.h"
#include "providers/common/srq.h"

struct mthca_context {
	struct provider_context common;
	bool memfree;
	struct doorbell_page uar;
	struct ibv_pd *pd; /* of the CQ rings */

	/* Under objects_lock. The two pools grow towards each other through the record space. */
	uint32_t record_pages;
	struct record_pool low_records;
	struct record_pool high_records;
	LIST_HEAD(, av_page) av_pages; /* Tavor */
};

struct mthca_ah {
	struct ibv_ah ibv;
	struct mthca_datagram_segment segment; /* all but the destination QP and Q_Key */
	struct av_page *page;		       /* Tavor */
	uint32_t index;
};

struct mthca_cq {
	struct mlx_cq common;
	struct ibv_mr *mr;
	struct record consumer_record;
	struct record arm_record;
};

/* A Tavor ring has any number of slots, so a counter does not tell the slot. */
struct mthca_cursor {
	uint32_t offset; /* of the queue in the QP's buffer */
	struct record record;
	_Alignas(CACHE_LINE) uint32_t next_slot;   /* under the queue's lock */
	_Alignas(CACHE_LINE) uint32_t oldest_slot; /* under the CQ's lock */
};

struct mthca_qp {
	struct provider_qp common;
	struct ring memory;
	struct ibv_mr *mr;
	uint32_t max_wqe_size;
	struct mthca_cursor send;
	struct mthca_cursor recv;
};

static inline struct mthca_context *to_mthca_context(struct ibv_context *ibv)
{
	return container_of(to_context(ibv), struct mthca_context, common);
}

static inline struct mthca_cq *to_mthca_cq(struct ibv_cq *ibv)
{
	return container_of(ibv, struct mthca_cq, common.ibv);
}

static inline struct mthca_qp *to_mthca_qp(struct ibv_qp *ibv)
{
	return container_of(to_qp(ibv), struct mthca_qp, common);
}

static inline uint32_t slot_after(const struct work_queue *queue, uint32_t slot)
{
	return slot + 1 == queue->slots ? 0 : slot + 1;
}

static inline void mthca_link_srq_slot(struct provider_srq *srq, uint32_t from, uint32_t to)
{
	struct mthca_wqe_header *header = queue_slot(&srq->queue, from);

	header->next_offset_opcode = htobe32(to << srq->queue.stride_shift | MTHCA_LINK_RECEIVE);
}

/* For an SRQ or an Arbel receive queue. */
static inline void mthca_write_terminated_receive(const struct work_queue *queue, uint32_t slot,
						  const struct ibv_recv_wr *wr)
{
	struct mthca_wqe_header *header = queue_slot(queue, slot);

	mlx_write_scatter_list((struct mlx_data_segment *)(header + 1),
			       (1U << queue->stride_shift) / MLX_UNIT - 1, wr);
}

/* Tavor: announces receives from the WQE at the offset on. The size is 0 for an SRQ. */
static inline void ring_receive_doorbell(struct mthca_context *context, uint32_t number,
					 uint32_t offset_and_size, uint32_t count)
{
	doorbell_ring64(&context->uar, MTHCA_REG_RECEIVE, htobe32(offset_and_size),
			htobe32(number << MTHCA_NUMBER_SHIFT | count % MTHCA_TAVOR_MAX_RECEIVES));
}

/* Registers a ring at I/O address 0, so that WQEs are named by their offset. */
struct ibv_mr *mthca_register_ring(struct ibv_pd *pd, const struct ring *ring, enum ring_kind kind);

/*
 * Takes a record and tells where it is, under objects_lock. Both do nothing on Tavor. The tag is
 * written once the queue has a number.
 */
int mthca_alloc_record(struct mthca_context *context, enum mthca_record_type type,
		       struct record *record, __u64 *page, __u32 *index);
void mthca_tag_record(struct record *record, enum mthca_record_type type, uint32_t number);

struct ibv_ah *mthca_create_ah(struct ibv_pd *pd, const struct ibv_ah_attr *attr);
int mthca_destroy_ah(struct ibv_ah *ah);

struct ibv_cq *mthca_create_cq(struct ibv_context *context, int cqe,
			       struct ibv_comp_channel *channel, int vector);
int mthca_resize_cq(struct ibv_cq *cq, int cqe);
int mthca_destroy_cq(struct ibv_cq *cq);
int mthca_arm_cq(struct ibv_cq *cq, int solicited_only);
int mthca_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);

/* Drops the completions of a QP for which the adapter writes no more. */
void mthca_purge_qp(struct ibv_cq *cq, struct ibv_qp *qp);

struct ibv_qp *mthca_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
int mthca_modify_qp(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask);
int mthca_destroy_qp(struct ibv_qp *qp);
int mthca_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int mthca_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

struct ibv_srq *mthca_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr);
int mthca_destroy_srq(struct ibv_srq *srq);
int mthca_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
