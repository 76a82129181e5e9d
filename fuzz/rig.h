// SPDX-License-Identifier: MIT
// Adapters and queue pairs for the targets that run on a host with adapters of several models.
// Any failure here is fatal.
#pragma once

#include <infiniband/verbs.h>

#include "fuzz/fuzz.h"
#include "fuzz/launch.h"

enum model {
	MLX4,
	MLX4_ROCE,
	ARBEL,
	TAVOR,
	CXGB3,
	MLX5,
	MLX5_ROCE,
	MODELS
};

enum {
	REGION_SIZE = 4096,
	FORBIDDEN = 0xc7, /* fills the memory that no request may reach */
	MAX_SGES = 4,
	FRAME_SIZE = 64, /* a raw packet QP's buffers start at multiples of this */
	RIG_QKEY = 0x1234,
	RIG_PSN = 0xfffff0, /* soon wraps */
};

/* Opened once, and kept for all inputs. */
struct adapter {
	enum model model;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_ah_attr path; /* at first, to itself */
	struct ibv_ah *ah;
	uint8_t retries;		  /* that side_connect() asks for */
	struct ibv_xrcd *xrcd;		  /* NULL but on a ConnectX */
	struct ibv_comp_channel *channel; /* of all its CQs, and non-blocking */
	struct ibv_mr *regions[2];	  /* one for each side, with every right */
};

/* Of the models that have a provider of ours. A host has room for four adapters. */
#define ALL_BUT(model) (((1U << MODELS) - 1) & ~(1U << MLX5 | 1U << MLX5_ROCE | 1U << (model)))

/* For fuzz_setup(), with a bit for each model. */
void rig_launch(char *const *argv, unsigned int models, enum network network);
struct adapter *rig_adapter(enum model model);
struct adapter *take_adapter(struct input *in);

static inline bool is_mlx4(const struct adapter *adapter)
{
	return adapter->model <= MLX4_ROCE;
}

static inline bool is_mlx5(const struct adapter *adapter)
{
	return adapter->model >= MLX5;
}

/* Checks that the bytes on either side of the regions are untouched. */
void rig_check_guards(const struct adapter *adapter);

/* Checks that no descriptors have piled up over the inputs so far. */
void rig_check_descriptors(void);

struct side {
	struct adapter *adapter;
	struct ibv_mr *mr;
	struct ibv_cq *cqs[2]; /* send, receive */
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_qp *responder;     /* the same, except that XRC has a QP for each direction */
	struct ibv_qp_init_attr init; /* with the capacities granted */

	/* Where its requests go. */
	uint32_t peer_qpn;
	uint32_t peer_srqn;
	uint32_t peer_rkey;
	uint64_t peer_address;
};

/* A type that the adapter has. */
enum ibv_qp_type take_type(struct input *in, const struct adapter *adapter);

/* The input chooses the capacities, and whether there is an SRQ. The index chooses the region. */
void side_create(struct side *side, struct adapter *adapter, unsigned int index,
		 enum ibv_qp_type type, struct input *in);
void side_destroy(struct side *side);
void side_move(struct side *side, enum ibv_qp_state state);

/* What ibv_modify_qp() requires on the way from RESET up to RTS. */
int rig_attribute_mask(enum ibv_qp_type type, enum ibv_qp_state state);

/* From RESET to RTS, with the shortest timeouts. Not for iWARP. */
void side_connect(struct side *side, const struct side *peer);
void side_connect_to(struct side *side, uint32_t foreign_qpn);

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sges[MAX_SGES];
};

/* Returns the length of a list of up to `most` entries within the side's region. */
int take_sges(struct input *in, const struct side *side, struct ibv_sge *sges, uint32_t most);

/* A request that is well-formed for RC and lies within both regions. */
void take_request(struct input *in, const struct side *side, struct request *request);

int side_post_receive(struct side *side, struct ibv_recv_wr *wr);
