// SPDX-License-Identifier: MIT
/* Describes transfers, completions and events for the timeline. */
#include "simulator/transport/trace.h"

#include "simulator/transport/link/local/local.h"

/* The arrow from the transfer that this thread is making to the receive that it completes. */
static _Thread_local struct {
	bool is_open;
	uint64_t number;
} arrow;

void route_traced(struct qp *qp, const struct send_request *request, struct message *message,
		  struct reply *reply)
{
	const struct qp_state *state = qp->state;
	const uint64_t start = tracing ? trace_clock() : 0;

	arrow.is_open = tracing;
	arrow.number = 0;
	route_message(qp, request, message, reply);
	arrow.is_open = false;
	if (!tracing)
		return;
	trace_write(&(struct trace_event){ .track = trace_this_thread(),
					   .category = "transfer",
					   .name = operation_name(&request->header),
					   .start = start,
					   .arrow_out = arrow.number },
		    "\"device\":\"%s\",\"qp\":\"%#x\",\"type\":\"%s\",\"peer_qp\":\"%#x\","
		    "\"request\":%u,\"psn\":%u,\"bytes\":%u,\"outcome\":\"%s\"",
		    qp->context->adapter->name, state->number, qp_type_name(state->type),
		    request_peer_qpn(state, request), state->sends_done, message->psn,
		    message->length, verdicts[reply->verdict].name);
}

void trace_completion(const struct space *space, const struct cq_state *cq,
		      const struct completion *completion)
{
	static _Atomic uint32_t arrows;
	const bool succeeded = completion->status == IBV_WC_SUCCESS;
	struct trace_event event = { .track = trace_adapter_of(space->process->pid),
				     .category = "completion",
				     .name = completion->is_send ? "send completion"
								 : "receive completion" };

	if (arrow.is_open && !completion->is_send) {
		event.arrow_in = arrow.number = (uint64_t)process_self << 32 | ++arrows;
		arrow.is_open = false;
	}
	trace_write(&event, "\"cq\":\"%#x\",\"qp\":\"%#x\",\"status\":\"%s\",\"bytes\":%u",
		    cq->number, completion->qpn,
		    succeeded ? "IBV_WC_SUCCESS" : status_name(completion->status),
		    completion->byte_count);
}

void trace_async_event(const struct space *space, enum ibv_event_type type)
{
	static const char *const names[] = {
		[IBV_EVENT_CQ_ERR] = "IBV_EVENT_CQ_ERR",
		[IBV_EVENT_QP_FATAL] = "IBV_EVENT_QP_FATAL",
		[IBV_EVENT_QP_REQ_ERR] = "IBV_EVENT_QP_REQ_ERR",
		[IBV_EVENT_QP_ACCESS_ERR] = "IBV_EVENT_QP_ACCESS_ERR",
		[IBV_EVENT_COMM_EST] = "IBV_EVENT_COMM_EST",
		[IBV_EVENT_SQ_DRAINED] = "IBV_EVENT_SQ_DRAINED",
		[IBV_EVENT_PATH_MIG] = "IBV_EVENT_PATH_MIG",
		[IBV_EVENT_DEVICE_FATAL] = "IBV_EVENT_DEVICE_FATAL",
		[IBV_EVENT_PORT_ACTIVE] = "IBV_EVENT_PORT_ACTIVE",
		[IBV_EVENT_PORT_ERR] = "IBV_EVENT_PORT_ERR",
		[IBV_EVENT_LID_CHANGE] = "IBV_EVENT_LID_CHANGE",
		[IBV_EVENT_SRQ_LIMIT_REACHED] = "IBV_EVENT_SRQ_LIMIT_REACHED",
		[IBV_EVENT_QP_LAST_WQE_REACHED] = "IBV_EVENT_QP_LAST_WQE_REACHED",
	};

	trace_instant(trace_adapter_of(space->process->pid), "event",
		      type < ARRAY_SIZE(names) && names[type] ? names[type] : "asynchronous event",
		      "\"type\":%u", type);
}
