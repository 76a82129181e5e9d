// SPDX-License-Identifier: MIT
/* Takes receive WQEs from a QP's own queue or from its SRQ, and completes them. */
#include "simulator/transport/rules/error.h"
#include "simulator/transport/rules/responder.h"

/* In WQEs: far enough to cover a cache miss while sends follow each other closely. */
enum {
	PREFETCH_DISTANCE = 8
};

static inline bool queue_is_mapped(struct space *space, const struct receive_queue *queue)
{
	return space == own_space ||
	       (ring_is_mapped(space, queue->ring) && ring_is_mapped(space, queue->record) &&
		ring_is_mapped(space, queue->table));
}

bool receive_is_ready(const struct target *target)
{
	const struct qp_state *qp = target->qp;
	struct cq_state *cq = cq_state_at(target->space, qp->receive_cq);
	struct srq_state *srq;

	if (unlikely(!cq || !cq_is_ready(target->space, cq)))
		return false;
	if (!qp->srq)
		return queue_is_mapped(target->space, &qp->queue);
	srq = srq_state_at(target->space, qp->srq);
	return srq && queue_is_mapped(target->space, &srq->queue) &&
	       fabric_lock_is_available(&srq->lock);
}

uint32_t receive_pd(const struct target *target)
{
	return target->qp->srq ? srq_state_at(target->space, target->qp->srq)->pd : target->qp->pd;
}

static bool has_receive(const struct target *target, struct receive_queue *queue)
{
	uint32_t waiting;

	/* The provider's counter is on a cache line that it writes, so use up what it last said. */
	if (likely(queue->posted_seen != queue->cursor.taken))
		return true;
	if (!queue->slots)
		return false;
	waiting = adapter_types[target->qp->model]->ops.receives_waiting(target->space, queue,
									 queue->cursor.taken);
	if (unlikely(waiting > queue->slots)) {
		target_leave_note(
			target, RULE_BAD_DOORBELL,
			"QP %#x is said to have %u receives in a queue of %u; its doorbell "
			"record has been overwritten",
			target->qp->number, waiting, queue->slots);
		return false;
	}
	queue->posted_seen = queue->cursor.taken + waiting;
	return waiting;
}

static bool take_from_srq(const struct target *target, struct srq_state *srq,
			  struct receive_request *request)
{
	const struct adapter_ops *ops = &adapter_types[target->qp->model]->ops;
	struct receive_queue *queue = &srq->queue;
	bool taken, low = false;

	fabric_lock(&srq->lock);
	taken = has_receive(target, queue);
	if (taken) {
		const union receive_cursor cursor = queue->cursor;
		uint32_t limit = srq->limit;

		ops->read_receive(target->space, queue, cursor.slot, request);
		queue->cursor.both = (union receive_cursor){ .taken = cursor.taken + 1,
							     .slot = request->next_slot }
					     .both;
		target->qp->responder.held = cursor.slot + 1;
		low = limit &&
		      ops->receives_waiting(target->space, queue, cursor.taken + 1) < limit &&
		      atomic_compare_exchange_strong(&srq->limit, &limit, 0);
	}
	fabric_unlock(&srq->lock);
	if (low)
		async_raise(target->space, &srq->async, IBV_EVENT_SRQ_LIMIT_REACHED);
	return taken;
}

/* The same WQE comes back until it has been completed. */
bool receive_fetch(const struct target *target, struct receive_request *request)
{
	struct qp_state *qp = target->qp;
	const struct adapter_ops *ops = &adapter_types[qp->model]->ops;

	if (qp->srq) {
		struct srq_state *srq = srq_state_at(target->space, qp->srq);

		if (!qp->responder.held)
			return take_from_srq(target, srq, request);
		ops->read_receive(target->space, &srq->queue, qp->responder.held - 1, request);
		return true;
	}
	if (!has_receive(target, &qp->queue))
		return false;
	ops->read_receive(target->space, &qp->queue, qp->queue.cursor.slot, request);
	return true;
}

/* Fetches a posted WQE from the provider's cache while nobody is waiting for it. */
static void prefetch_receive(const struct target *target, const struct receive_queue *queue,
			     uint32_t ahead)
{
	const uint32_t slot = queue->cursor.slot + ahead;

	if (queue->posted_seen - queue->cursor.taken > ahead)
		__builtin_prefetch(
			ring_at(target->space,
				queue->ring + ((slot < queue->slots ? slot : slot - queue->slots)
					       << queue->stride_shift)));
}

/*
 * The provider copies such a message to the addresses in the WQE when it polls. So those must be
 * the program's own, and --check, which counts what is written when, must not be watching.
 */
bool receive_suits_cqe(const struct target *target, const struct receive_request *request,
		       const struct dma_list *list)
{
	if (tables_of(target->space)->counts_writes)
		return false;
	for (uint32_t i = 0; i < list->count; i++) {
		if (list->pieces[i].address != request->list.buffers[i].address)
			return false;
	}
	return true;
}

void receive_complete(const struct target *target, const struct receive_request *request,
		      struct completion *completion)
{
	struct qp_state *qp = target->qp;
	struct cq_state *cq = cq_state_at(target->space, qp->receive_cq);
	struct receive_queue *queue = &qp->queue;
	const union receive_cursor next = { .taken = queue->cursor.taken + 1,
					    .slot = request->next_slot };

	if (unlikely(completion->status != IBV_WC_SUCCESS))
		port_count_failure(target_port(target), completion->status, false);
	completion->tag = request->tag;
	completion->qpn = qp->number;
	completion->user_index = qp->user_index;
	if (qp->srq) {
		if (qp_type_of(qp)->request_names_srq) {
			const struct srq_state *srq = srq_state_at(target->space, qp->srq);

			completion->srqn = srq->number;
			completion->user_index = srq->user_index;
		}
		cq_complete(target->space, cq, completion, qp, 0);
		return;
	}
	cq_complete(target->space, cq, completion, qp, next.both);
	prefetch_receive(target, queue, 0);
	prefetch_receive(target, queue, PREFETCH_DISTANCE);
}

bool receives_flush(const struct target *target)
{
	struct qp_state *qp = target->qp;
	struct receive_request request;

	if (!receive_is_ready(target))
		return false;
	/* Of an SRQ's WQEs, only one that this QP had begun to fill is its to flush. */
	while ((!qp->srq || qp->responder.held) && receive_fetch(target, &request))
		receive_complete(target, &request,
				 &(struct completion){ .status = IBV_WC_WR_FLUSH_ERR });
	if (qp->srq && !atomic_exchange(&qp->last_wqe_reached, true))
		async_raise(target->space, &qp->async, IBV_EVENT_QP_LAST_WQE_REACHED);
	return true;
}

void target_check_memory(const struct target *target, const struct dma_list *list)
{
	if (diag_checks(RULE_STALE_REGISTRATION))
		transport_observer->target_memory(target, list);
	/* An adapter has the sender try again while it takes a page fault. */
	for (uint32_t i = 0; i < list->count && !qp_type_of(target->qp)->reliable; i++) {
		if (list->pieces[i].region->backing == BACKING_ON_DEMAND)
			diag_warn(RULE_UNSUPPORTED,
				  "%s QP %#x in process %d receives into the on-demand region with "
				  "key %#x, where an adapter loses the message unless the page "
				  "happens to be present; register it without IBV_ACCESS_ON_DEMAND",
				  qp_type_name(target->qp->type), target->qp->number,
				  target->space->process->pid, list->pieces[i].region->key);
	}
}

bool target_check_receive(const struct target *target, const struct receive_request *receive,
			  const struct dma_list *list, struct reply *reply)
{
	target_check_memory(target, list);
	return transport_observer->receive(target, receive, list->length, reply);
}
