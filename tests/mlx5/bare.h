// SPDX-License-Identifier: MIT
/* Drives a link as UCX does: through the rings, records and register that mlx5dv lays bare. */
#pragma once

#include <infiniband/mlx5dv.h>

#include "tests/support/harness.h"

struct bare_cq {
	struct mlx5dv_cq ring;
	uint32_t consumed;
};

struct bare {
	struct link *link;
	struct mlx5dv_qp qp;
	struct bare_cq sends, receives;
	uint16_t blocks; /* ever posted */
};

/* A send WQE in the making. */
struct wqe {
	union {
		struct mlx5_wqe_ctrl_seg control;
		uint8_t bytes[1024];
	};
	size_t length;
};

/* From now on the link's sends and completions must not go through the verbs. */
struct bare bare_take(struct link *link);

/* A signalled WQE that is to be the next of the queue. Each segment that is added counts itself. */
struct wqe wqe_begin(const struct bare *bare, uint8_t opcode);
void wqe_add(struct wqe *wqe, const void *segment, size_t length);
/* An offset in the buffer of the link's peer, and one in its own end's. */
void wqe_add_remote(struct wqe *wqe, const struct link *link, size_t offset);
void wqe_add_data(struct wqe *wqe, const struct link *link, size_t offset, uint32_t length);
void wqe_add_inline(struct wqe *wqe, const void *bytes, uint32_t length);

/* Copies it into the ring, and counts its blocks. */
void bare_write(struct bare *bare, const struct wqe *wqe);
/* Stores that count in the record, and rings. */
void bare_ring(const struct bare *bare);
void bare_post(struct bare *bare, const struct wqe *wqe);

/* Waits for the next CQE, which must be of that kind. It stays valid for a lap of the ring. */
struct mlx5_cqe64 *bare_poll(struct bare_cq *cq, uint8_t kind);
