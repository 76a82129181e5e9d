// SPDX-License-Identifier: MIT
// Adapters and queue pairs for the targets that run on a host with one adapter of each model.
// Any failure here is fatal.
#pragma once

#include <infiniband/verbs.h>

#include "fuzz/fuzz.h"

enum model {
	MLX4,
	ARBEL,
	TAVOR,
	CXGB3,
	MODELS
};

enum {
	REGION_SIZE = 4096,
	MAX_SGES = 4,
	RIG_QKEY = 0x1234,

	RC_TO_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
	UC_TO_RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RC_TO_RTR = UC_TO_RTR | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	RC_TO_RTS = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		    IBV_QP_MAX_QP_RD_ATOMIC,
};

/* Opened once, and kept for all inputs. */
struct adapter {
	enum model model;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_ah_attr path; /* to itself */
	struct ibv_ah *ah;
	struct ibv_mr *regions[2]; /* one for each side, with every right */
};

void rig_launch(char *const *argv);
struct adapter *rig_adapter(enum model model);

/* Checks that the bytes on either side of the regions are untouched. */
void rig_check_guards(const struct adapter *adapter);

struct side {
	struct adapter *adapter;
	struct ibv_mr *mr;
	struct ibv_cq *cqs[2]; /* send, receive */
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_qp_init_attr init; /* with the capacities granted */

	/* Where its requests go. */
	uint32_t peer_qpn;
	uint32_t peer_rkey;
	uint64_t peer_address;
};

/* The input chooses the capacities, and whether there is an SRQ. The index chooses the region. */
void side_create(struct side *side, struct adapter *adapter, unsigned int index,
		 enum ibv_qp_type type, struct input *in);
void side_destroy(struct side *side);
void side_move(struct side *side, enum ibv_qp_state state);

/* From RESET to RTS, with no RNR retries and the shortest timeout. Not for iWARP. */
void side_connect(struct side *side, const struct side *peer);

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sges[MAX_SGES];
};

/* Returns the length of a list of up to `most` entries within the side's region. */
int take_sges(struct input *in, const struct side *side, struct ibv_sge *sges, uint32_t most);

/* A request that is well-formed for RC and lies within both regions. */
void take_request(struct input *in, const struct side *side, struct request *request);

int side_post_receive(struct side *side, struct ibv_recv_wr *wr);
