// SPDX-License-Identifier: MIT
// What all queue pairs have in common: their queues and their commands.
#pragma once

#include "providers/common/domain.h"
#include "providers/common/queue.h"

#define OPCODE_BIT(opcode) (1U << (opcode))

/* Sets of enum ibv_wr_opcode. */
enum {
	OPCODES_SEND = OPCODE_BIT(IBV_WR_SEND) | OPCODE_BIT(IBV_WR_SEND_WITH_IMM) |
		       OPCODE_BIT(IBV_WR_SEND_WITH_INV),
	OPCODES_WRITE = OPCODE_BIT(IBV_WR_RDMA_WRITE) | OPCODE_BIT(IBV_WR_RDMA_WRITE_WITH_IMM),
	OPCODES_ATOMIC =
		OPCODE_BIT(IBV_WR_ATOMIC_CMP_AND_SWP) | OPCODE_BIT(IBV_WR_ATOMIC_FETCH_AND_ADD),
	OPCODES_FETCH = OPCODE_BIT(IBV_WR_RDMA_READ) | OPCODES_ATOMIC,
	OPCODES_WINDOW = OPCODE_BIT(IBV_WR_BIND_MW) | OPCODE_BIT(IBV_WR_LOCAL_INV),
	OPCODES_IMMEDIATE =
		OPCODE_BIT(IBV_WR_SEND_WITH_IMM) | OPCODE_BIT(IBV_WR_RDMA_WRITE_WITH_IMM),
};

struct provider_qp {
	union library_qp library;
	struct ibv_qp_cap asked;
	uint32_t max_inline;
	uint32_t opcodes; /* those that a post hands to the adapter */
	bool signal_all;
	bool in_reset; /* never on iWARP, where the kernel moves the QP behind our back */
	struct work_queue send;
	struct work_queue recv;
};

static inline struct provider_qp *to_qp(struct ibv_qp *ibv)
{
	return container_of(ibv, struct provider_qp, library.ibv);
}

static inline bool opcode_in(enum ibv_wr_opcode opcode, uint32_t set)
{
	return (uint32_t)opcode < 32 && (set & OPCODE_BIT(opcode));
}

/* The caller holds the lock of a CQ that names the QP, which keeps it from being freed. */
static inline struct provider_qp *qp_find(struct ibv_context *context, uint32_t number)
{
	struct provider_qp *qp = number_table_find(&to_context(context)->qps, number);

	return qp && qp->library.ibv.qp_num == number ? qp : NULL;
}

struct ibv_qp_init_attr_ex qp_extend_attr(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr);

uint32_t transport_opcodes(enum ibv_qp_type type);

/*
 * Checks the attributes against the adapter's limits and its sets of QP types and opcodes, and
 * fills in a zeroed QP from them. A receive queue that the QP does not have is left out of
 * qp->asked.
 */
int qp_prepare(struct provider_qp *qp, struct ibv_context *context,
	       const struct ibv_qp_init_attr_ex *attr, uint32_t types, uint32_t opcodes);

/* Takes the capacities to ask the kernel for, and replaces them with its answer. */
int qp_create(struct provider_qp *qp, const struct ibv_qp_init_attr_ex *attr,
	      struct ibv_qp_cap *cap, struct payload driver);
int qp_open(struct provider_qp *qp, struct ibv_context *context,
	    const struct ibv_qp_open_attr *attr);
int qp_modify(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask);
int qp_destroy(struct ibv_qp *qp, uint32_t *events);
void qp_await_acknowledgements(struct ibv_qp *qp, uint32_t events);

typedef void qp_cq_fn(struct ibv_cq *cq, struct ibv_qp *qp);

void qp_for_each_cq(struct ibv_qp *qp, qp_cq_fn *action);

/* After qp_destroy(), and under the same hold of objects_lock: puts the QP out of pollers' reach.
 */
void qp_forget(struct ibv_qp *qp, qp_cq_fn *purge);

/* The last step of creation. Returns what the program may use. */
struct ibv_qp_cap qp_grant(struct provider_qp *qp);
struct ibv_qp_cap qp_capacities(const struct provider_qp *qp);
struct ibv_qp_init_attr qp_creation_attr(const struct provider_qp *qp);

int provider_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		      struct ibv_qp_init_attr *init_attr);
int provider_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
int provider_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
