// SPDX-License-Identifier: MIT
/* What the files of the ConnectX model share. */
#pragma once

#include "simulator/hca/connectx.h"

enum {
	MLX4_BLUEFLAME_REGISTER = 512,
	MLX4_QP_TABLE = 131072
};

extern const struct driver_ops mlx4_driver;
extern const struct register_ops mlx4_registers;
extern const struct counter_file mlx4_port_counters[], mlx4_adapter_counters[];

bool mlx4_read_send(const struct qp *qp, uint32_t n, struct send_request *request);

void mlx4_write_cqe(const struct space *space, const struct cq_state *cq,
		    const struct completion *completion);
bool mlx4_cqe_written(const struct space *space, const struct cq_state *cq);

/* Makes a ring read as empty for the lap that starts with CQE number first. */
void mlx4_empty_ring(ring_ref ring, uint32_t entries, uint32_t first);

/* For connectx_resize_cq(). */
void mlx4_end_ring(const struct cq_state *cq, ring_ref next, uint32_t entries);
