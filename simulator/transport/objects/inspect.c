// SPDX-License-Identifier: MIT
/* Summarises the queues of a process. What it reads may be changing, and is for display only. */
#include <errno.h>
#include <stdlib.h>

#include "simulator/transport/link/link.h"
#include "simulator/transport/objects/private.h"

uint32_t qp_receives_waiting(struct space *space, const struct qp_state *qp)
{
	const struct adapter_type *type = adapter_types[qp->model];
	uint32_t taken, waiting;

	if (!type || !qp->queue.slots || qp->state == IBV_QPS_RESET ||
	    !ring_is_mapped(space, qp->queue.record))
		return 0;
	/* A full queue seems to overflow if a receive is taken and posted again meanwhile. */
	do {
		taken = __atomic_load_n(&qp->queue.cursor.taken, __ATOMIC_ACQUIRE);
		waiting = type->ops.receives_waiting(space, &qp->queue, taken);
	} while (waiting > qp->queue.slots &&
		 taken != __atomic_load_n(&qp->queue.cursor.taken, __ATOMIC_ACQUIRE));
	return waiting <= qp->queue.slots ? waiting : 0;
}

static struct qp_summary summarise(struct space *space, const struct qp_state *qp)
{
	const struct fabric_adapter *adapter =
		&fabric_host(space->process->host)->adapters[qp->adapter];
	struct qp_summary summary = { .number = qp->number,
				      .type = qp->type,
				      .state = qp->state,
				      .adapter = adapter,
				      .port = qp->attr.port_num,
				      .peer_qpn = qp->attr.dest_qp_num,
				      .pd = qp->pd,
				      .first_psn = qp->attr.sq_psn,
				      .expected_psn = qp->responder.expected_psn,
				      .migration = qp->attr.path_mig_state,
				      .send_depth = qp->attr.cap.max_send_wr,
				      .receive_depth = qp->attr.cap.max_recv_wr,
				      .sends_done = qp->sends_done,
				      .receives_done = qp->responder.messages,
				      .sends_waiting = qp->sends_waiting,
				      .receives_waiting = qp_receives_waiting(space, qp) };

	if (summary.peer_qpn && summary.port)
		summary.peer_port =
			qp_destination(qp, &adapter->ports[summary.port - 1], &qp->attr.ah_attr);
	return summary;
}

int inspect_qps(process_id owner, struct qp_summary **qps)
{
	struct space *space = space_map(owner);
	uint32_t entries;
	int count = 0;

	if (!space)
		return errno == EAGAIN ? -EAGAIN : -ESRCH;
	entries = tables_of(space)->qp_count;
	*qps = calloc(entries + 1, sizeof(**qps));
	for (uint32_t i = 0; *qps && i < entries; i++) {
		const struct qp_entry *entry = qp_entry_at(space, i);
		const struct qp_state qp = entry ? entry->state : (struct qp_state){ 0 };

		if (qp.number && qp.type != QPT_XRC_SRQ)
			(*qps)[count++] = summarise(space, &qp);
	}
	space_unmap(space);
	return *qps ? count : -ENOMEM;
}

static uint32_t cqes_pending(struct space *space, const struct cq_state *cq)
{
	const struct adapter_type *type = adapter_types[cq->model];
	uint32_t pending;

	if (!type || !ring_is_mapped(space, cq->record))
		return 0;
	pending = type->ops.cqes_pending(space, cq);
	return pending <= cq->capacity ? pending : 0;
}

int inspect_cqs(process_id owner, struct cq_summary **cqs)
{
	struct space *space = space_map(owner);
	uint32_t entries;
	int count = 0;

	if (!space)
		return errno == EAGAIN ? -EAGAIN : -ESRCH;
	entries = tables_of(space)->cq_count;
	*cqs = calloc(entries + 1, sizeof(**cqs));
	for (uint32_t i = 1; *cqs && i < entries; i++) {
		const struct cq_state *state = cq_state_at(space, i);
		const struct cq_state cq = state ? *state : (struct cq_state){ 0 };

		if (cq.entries)
			(*cqs)[count++] = (struct cq_summary){ .number = cq.number,
							       .capacity = cq.capacity,
							       .pending = cqes_pending(space, &cq),
							       .armed = cq.arming != ARMED_NOT };
	}
	space_unmap(space);
	return *cqs ? count : -ENOMEM;
}
