// SPDX-License-Identifier: MIT
/* What the objects offer to the rest of the transport, and to no layer above. */
#pragma once

#include "simulator/transport/objects/inspect.h"
#include "simulator/transport/objects/objects.h"
#include "simulator/transport/rules/message.h"

/* How soon the service thread comes back for a lock that it could not get. */
#define LOCK_RETRY (2 * MILLISECOND)

/* Set from transport_start() on. */
extern const struct transport_observer *transport_observer;

static inline struct fabric_adapter *target_adapter(const struct target *target)
{
	return &fabric_host(target->space->process->host)->adapters[target->qp->adapter];
}

static inline struct target own_target(const struct qp *qp)
{
	return (struct target){ own_space, qp->state };
}

/* Port 1 stands in while the QP has none. */
static inline struct fabric_port *target_port(const struct target *target)
{
	return &target_adapter(target)->ports[target->qp->attr.port_num == 2];
}

static inline struct fabric_port *qp_port(const struct qp *qp)
{
	return &qp->context->adapter->ports[qp->state->attr.port_num == 2];
}

/* numbers.c */

/* Returns the new QP's place in the table, and its number in *number. */
int qp_number_take(struct device_context *context, uint32_t *number);
void qp_number_give(uint32_t index);
void qp_numbers_finish(void);

/* Which process would have the QP of that number, and where in its table. */
static inline process_id qp_number_owner(const struct fabric_adapter *adapter, uint32_t number,
					 uint32_t *index)
{
	const uint64_t entry = atomic_load_explicit(
		&adapter->qpn_blocks[number / QPN_BLOCK % QPN_BLOCKS], memory_order_acquire);

	*index = (uint32_t)entry % QPN_BLOCKS * QPN_BLOCK + number % QPN_BLOCK;
	return entry >> 32;
}

/* cq.c */

/*
 * Writes a CQE. For a receive, moves the QP's cursor to the value as if in the same step, even if
 * this process is killed in between. A lock of a QP that completes there is held.
 */
void cq_complete(struct space *space, struct cq_state *cq, const struct completion *completion,
		 struct qp_state *receiver, uint64_t cursor);
/* Whether that could be done now, without waiting for a stopped process. */
bool cq_is_ready(struct space *space, struct cq_state *cq);
/* Settles a CQE that a dead process may have been writing. */
void cq_recover(struct space *space, uint32_t number);
void cqs_finish(void);

/* srq.c */
void srqs_finish(void);

/* multicast.c */
bool is_multicast(const struct fabric_port *port, const struct ibv_ah_attr *path);
/* Lists this process's QPs in a group of an Ethernet port, and returns how many there are. */
unsigned int group_own_members(const struct fabric_port *port, const union ibv_gid *gid,
			       uint32_t qpns[GROUP_MAX_MEMBERS]);
void multicast_deliver(const struct fabric_port *source, const struct ibv_ah_attr *path,
		       const struct message *message, struct reply *reply);

/* modify.c: makes the alternate path the primary one */
void path_migrate(const struct target *target);
/* The same for a requester, whose peer then follows. */
void qp_migrate(struct qp *qp);

/* qp.c: with both locks held */
void qp_reset(struct qp *qp);

/* inspect.c: the receives that have been posted and not taken. */
uint32_t qp_receives_waiting(struct space *space, const struct qp_state *qp);
