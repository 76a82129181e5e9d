// SPDX-License-Identifier: MIT
/* What the files of the ConnectX-5 model share. */
#pragma once

#include "kernel-abi/mlx5.h"
#include "simulator/hca/connectx.h"
#include "simulator/hca/method.h"

enum {
	MLX5_QP_TABLE = 131072,
	MLX5_DEVICE_MEMORY = 128 << 10,
	MLX5_DC_FLAGS = MLX5_QP_FLAG_TYPE_DCI | MLX5_QP_FLAG_TYPE_DCT,
	MLX5_MAX_UARS = 1024, /* of a context */
};

extern const struct driver_ops mlx5_driver;
extern const struct register_ops mlx5_registers;
extern const struct method_table mlx5_methods;
extern const struct counter_file mlx5_infiniband_counters[], mlx5_roce_counters[];

/* context.c */
int mlx5_open(struct hca_context *context, const struct driver_data *data);
void mlx5_query_device(struct ib_uverbs_ex_query_device_resp *core, const struct driver_data *data);

/* dc.c */

int mlx5_driver_qp_type(struct qp_parameters *parameters, const struct driver_data *data);
int mlx5_check_modify_qp(const struct qp *qp, enum ibv_qp_state to, const struct driver_data *data);
void mlx5_qp_modified(const struct qp *qp, const struct driver_data *data);

/* dm.c */

int mlx5_alloc_dm(struct method_call *call);
int mlx5_end_dm(struct hca_context *context, void *state);

/* send_queue.c */

/* Where the WQEs of a send ring start, as far as they have been found. Guarded by the send lock. */
struct mlx5_send_index {
	uint32_t found;	     /* WQEs since the last reset */
	uint16_t next_block; /* the counter of the block after them */
	/* The WQE that runs round the end of the ring, in one piece. Only one can at a time. */
	alignas(MLX_UNIT) uint8_t unwrapped[MLX5_MAX_SEND_BYTES];
	uint16_t first_blocks[]; /* by the WQE's number, modulo the ring's blocks */
};

/* A send WQE that has been posted. */
struct mlx5_wqe {
	const struct mlx5_control_segment *control;
	struct mlx_segments segments; /* the rest; none if it is malformed */
	uint16_t index;		      /* the counter of its first block */
	const char *malformed;	      /* as in a struct send_request */
};

/* Gives the QP a send queue of so many blocks, once its ring and record are set. */
int mlx5_make_send_index(struct qp *qp, uint32_t blocks);
void mlx5_reset(struct qp *qp);
/* Finds the QP's WQE number n, or returns false if that has not been posted. */
bool mlx5_find_wqe(const struct qp *qp, uint32_t n, struct mlx5_wqe *wqe);

/* wqe.c */
bool mlx5_read_send(const struct qp *qp, uint32_t n, struct send_request *request);
void mlx5_read_receive(const struct space *space, const struct receive_queue *queue, uint32_t slot,
		       struct receive_request *request);

/* describe.c */
void mlx5_describe_send(const struct qp *qp, uint32_t n, char text[static WQE_TEXT_MAX]);

/* cqe.c */
void mlx5_write_cqe(const struct space *space, const struct cq_state *cq,
		    const struct completion *completion);
bool mlx5_cqe_written(const struct space *space, const struct cq_state *cq);
/* For connectx_resize_cq(). */
void mlx5_end_ring(const struct cq_state *cq, ring_ref next, uint32_t entries);
/* The longest message that fits into an entry of the CQ. */
uint8_t mlx5_cqe_payload_room(const struct cq_state *cq);
