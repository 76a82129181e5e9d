// SPDX-License-Identifier: MIT
/* The life of queue pairs, and finding them by number. */
#include <errno.h>
#include <stdlib.h>

#include "simulator/transport/rules/error.h"
#include "simulator/transport/rules/requester.h"

int qp_new(struct device_context *context, const struct qp_parameters *parameters, struct qp **made)
{
	struct qp *qp = malloc(sizeof(*qp) + link_state_size());
	uint32_t number;
	const int index = qp ? qp_number_take(context, &number)
			     : diag_refuse(ENOMEM, RULE_LIMIT, "no memory for a QP; destroy some");
	struct qp_entry *entry;
	int error;

	if (index < 0) {
		free(qp);
		return index;
	}
	entry = own_qp_entry(index);
	error = qp_begin_change(entry);
	if (error) {
		qp_number_give(index);
		free(qp);
		return error;
	}
	*qp = (struct qp){ .entry = entry,
			   .state = &entry->state,
			   .context = context,
			   .type = context->type,
			   .send_cq = parameters->send_cq,
			   .receive_cq = parameters->receive_cq,
			   .srq = parameters->srq,
			   .signal_all = parameters->signal_all,
			   .blocks_own_multicast = parameters->blocks_own_multicast,
			   .link_state = qp + 1,
			   .timer.expired = retry_timer_expired };
	*qp->state = (struct qp_state){
		.number = number | (parameters->type == IBV_QPT_XRC_RECV ? XRC_TARGET_BIT : 0),
		.type = parameters->type,
		.row = qp_type_row_of(context->adapter, parameters->type),
		.model = context->adapter->spec.model,
		.adapter = context->adapter->index,
		.index = index,
		.pd = parameters->pd,
		.receive_cq = qp->receive_cq ? qp->receive_cq->state->number : 0,
		.srq = qp->srq ? qp->srq->index : 0,
		.xrc_domain = parameters->xrc_domain,
		.xrc_holders = 1,
		.async = { .pipe = context->async_pipe.id,
			   .number = FIRST_QP_SINK + index,
			   .handle = parameters->handle },
	};
	link_attach(qp, qp_type_of(qp->state)->link);
	own_qps[index] = qp;
	qp_end_change(entry);
	*made = qp;
	return 0;
}

static void count_feeding(const struct qp *qp, int sign)
{
	const struct ibv_qp_cap *cap = &qp->state->attr.cap;

	if (qp->send_cq)
		qp->send_cq->state->depth_feeding += sign * cap->max_send_wr;
	if (qp->receive_cq)
		qp->receive_cq->state->depth_feeding +=
			sign *
			(qp->srq && cap->max_send_wr ? qp->srq->attr.max_wr : cap->max_recv_wr);
}

void qp_set_capacities(struct qp *qp, const struct ibv_qp_cap *cap)
{
	qp->state->attr.cap = *cap;
	count_feeding(qp, 1);
}

void qp_reset(struct qp *qp)
{
	struct qp_state *state = qp->state;

	event_sink_flush(&state->async);
	qp_forget_error(qp);
	transport_observer->forget_sends(qp);
	timer_stop(&qp->timer);
	if (state->state != IBV_QPS_RESET)
		state->receives_discarded = qp_receives_waiting(own_space, state);
	state->cm_call = CM_CALL_NONE;
	state->state = IBV_QPS_RESET;
	state->attr = (struct ibv_qp_attr){ .cap = state->attr.cap };
	state->responder = (struct responder){ 0 };
	state->last_wqe_reached = false;
	state->sends_done = state->sends_waiting = 0;
	state->queue.cursor.both = 0;
	state->queue.posted_seen = 0;
	state->queue.rung = 0;

	qp->sq.rung = qp->sq.rung_slot = 0;
	qp->rq.rung = qp->rq.rung_slot = 0;
	qp->stall = (struct stall){ 0 };
	qp->psn = 0;
	link_attach(qp, qp_type_of(state)->link);
	qp->progress = (struct send_progress){ 0 };
	qp->was_initialised = qp->flush_reported = false;
	if (qp->type->ops.reset)
		qp->type->ops.reset(qp);
}

void qp_state_attributes(const struct qp_state *state, struct ibv_qp_attr *attr)
{
	*attr = state->attr;
	attr->qp_state = attr->cur_qp_state = state->state;
	attr->rq_psn = __atomic_load_n(&state->responder.expected_psn, __ATOMIC_RELAXED);
}

/* Adapters keep only its logarithm. */
static uint8_t round_depth(uint8_t depth)
{
	return depth > 1 ? 2U << (31 - __builtin_clz(depth - 1U)) : depth;
}

/* A peer may be moving the responder on, as it may while an adapter is asked. */
int qp_query(struct qp *qp, struct ibv_qp_attr *attr)
{
	if (!send_try_lock(qp->entry))
		return -ERESTART;
	qp_state_attributes(qp->state, attr);
	attr->sq_psn = qp->psn;
	attr->max_rd_atomic = round_depth(attr->max_rd_atomic);
	attr->max_dest_rd_atomic = round_depth(attr->max_dest_rd_atomic);
	send_unlock(qp->entry);
	return 0;
}

int qp_free(struct qp *qp, uint32_t *events)
{
	const uint32_t index = qp->state->index;
	uint32_t delivered;

	group_detach_all(qp);
	if (qp_begin_change(qp->entry))
		return -ERESTART;
	link_stop(qp);
	link_attach(qp, qp_type_of(qp->state)->link);
	if (protocol_of(qp->state)->destroy)
		protocol_of(qp->state)->destroy(qp);
	qp_forget_error(qp);
	transport_observer->forget_sends(qp);
	timer_stop(&qp->timer);
	count_feeding(qp, -1);
	qp->state->number = 0;
	qp->state->state = IBV_QPS_RESET;
	own_qps[index] = NULL;
	qp_end_change(qp->entry);
	delivered = event_sink_close(&qp->state->async);
	if (events)
		*events = delivered;

	/* A timer that had already expired finds the QP in RESET, but must find it. */
	if (qp->timer.deadline)
		service_sync();
	transport_print_notes();
	qp_number_give(index);
	queue_memory_release(&qp->memory);
	free(qp->last_cause);
	free(qp);
	return 0;
}

struct qp *qp_find(const struct fabric_adapter *adapter, uint32_t number)
{
	uint32_t index;
	struct qp *qp;

	if (qp_number_owner(adapter, number, &index) != process_self)
		return NULL;
	qp = own_qps[index];
	return qp && qp->state->number == number && qp->context->adapter == adapter ? qp : NULL;
}

struct qp *qp_lock_by_number(const struct device_context *context, uint32_t number)
{
	struct qp *qp = qp_lock_own(context->adapter, number);

	if (likely(qp && qp->context == context))
		return qp;
	if (qp)
		qp_unlock(qp);
	diag_report(RULE_BAD_DOORBELL,
		    "a doorbell of %s names QP %#x, which its context does not have; post only to "
		    "live QPs, and only from the process that made them",
		    context->adapter->name, number);
	return NULL;
}

const char *qp_state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return (unsigned int)state < ARRAY_SIZE(names) ? names[state] : "an unknown state";
}
