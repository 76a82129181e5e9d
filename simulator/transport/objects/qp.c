// SPDX-License-Identifier: MIT
/* The life of queue pairs, and finding them by number. */
#include <errno.h>
#include <stdlib.h>

#include "simulator/observe/check/check.h"
#include "simulator/transport/internal.h"

int qp_new(struct device_context *context, const struct qp_parameters *parameters, struct qp **made)
{
	struct object_tables *tables = tables_of(own_space);
	struct qp *qp = malloc(sizeof(*qp));
	uint32_t number;
	const int index = qp ? qp_number_take(context, &number)
			     : diag_refuse(ENOMEM, RULE_LIMIT, "no memory for a QP; destroy some");

	if (index < 0) {
		free(qp);
		return index;
	}
	*qp = (struct qp){ .state = &tables->qps[index],
			   .context = context,
			   .type = context->type,
			   .send_cq = parameters->send_cq,
			   .receive_cq = parameters->receive_cq,
			   .srq = parameters->srq,
			   .signal_all = parameters->signal_all,
			   .blocks_own_multicast = parameters->blocks_own_multicast,
			   .timer.expired = retry_timer_expired };
	space_halt();
	*qp->state = (struct qp_state){
		.number = number | (parameters->type == IBV_QPT_XRC_RECV ? XRC_TARGET_BIT : 0),
		.type = parameters->type,
		.model = context->adapter->spec.model,
		.adapter = context->adapter->index,
		.lane = index % LANES,
		.pd = parameters->pd,
		.receive_cq = qp->receive_cq ? qp->receive_cq->state->number : 0,
		.srq = qp->srq ? qp->srq->state - tables->srqs : 0,
		.xrc_domain = parameters->xrc_domain,
		.async = { .pipe = context->async_pipe, .handle = parameters->handle },
	};
	own_qps[index] = qp;
	space_resume();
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

	qp_forget_error(qp);
	check_forget_sends(qp);
	timer_stop(&qp->timer);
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
	fault_forget_qp(qp);
	qp->psn = 0;
	qp->remote = NULL;
	qp->roce = (struct roce_flow){ 0 };
	qp->was_initialised = qp->flush_reported = false;
	if (qp->type->ops.reset)
		qp->type->ops.reset(qp);
}

void qp_state_attributes(const struct qp_state *state, struct ibv_qp_attr *attr)
{
	*attr = state->attr;
	attr->qp_state = attr->cur_qp_state = state->state;
	attr->rq_psn = state->responder.expected_psn;
}

void qp_query(struct qp *qp, struct ibv_qp_attr *attr)
{
	space_halt();
	qp_state_attributes(qp->state, attr);
	attr->sq_psn = qp->psn;

	space_resume();
}

void qp_silence(struct qp *qp)
{
	space_halt();
	qp->state->async.pipe.inode = 0;
	space_resume();
}

void qp_free(struct qp *qp)
{
	const uint32_t index = qp_index(qp);

	group_detach_all(qp);
	roce_part(qp);
	space_halt();
	if (is_iwarp(qp))
		iwarp_qp_destroyed(qp);
	qp_forget_error(qp);
	check_forget_sends(qp);
	timer_stop(&qp->timer);
	count_feeding(qp, -1);

	qp->state->number = 0;
	qp->state->state = IBV_QPS_RESET;
	own_qps[index] = NULL;
	space_resume();

	/* A timer that had already expired finds the QP in RESET, but must find it. */
	if (qp->timer.deadline)
		service_sync();
	transport_print_notes();
	qp_number_give(index);
	holdings_release(&qp->memory);
	fault_forget_qp(qp);
	free(qp->last_cause);
	free(qp);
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
	uint32_t index;

	if (likely(qp_number_owner(context->adapter, number, &index) == process_self &&
		   process_self)) {
		struct qp *qp;

		lane_lock(own_space, index % LANES);
		qp = own_qps[index];
		if (likely(qp && qp->context == context && qp->state->number == number))
			return qp;
		lane_unlock(own_space, index % LANES);
	}
	diag_report(RULE_BAD_DOORBELL,
		    "a doorbell of %s names QP %#x, which its context does not have; post only to "
		    "live QPs, and only from the process that made them",
		    context->adapter->name, number);
	return NULL;
}

const char *qp_type_name(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_RC:
		return "RC";
	case IBV_QPT_UC:
		return "UC";
	case IBV_QPT_UD:
		return "UD";
	case IBV_QPT_RAW_PACKET:
		return "RAW_PACKET";
	case IBV_QPT_XRC_SEND:
		return "XRC_SEND";
	case IBV_QPT_XRC_RECV:
		return "XRC_RECV";
	default:
		return "other";
	}
}

const char *qp_state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return (unsigned int)state < ARRAY_SIZE(names) ? names[state] : "an unknown state";
}
