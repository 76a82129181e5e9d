// SPDX-License-Identifier: MIT
/* Where InfiniBand departs from iWARP: requests are retried, and errors come as completions. */
#include "simulator/transport/rules/error.h"
#include "simulator/transport/rules/requester.h"

static bool recover(struct qp *qp, const struct send_request *request, const struct reply *reply)
{
	const struct verdict_meaning *meaning = &verdicts[reply->verdict];

	if (meaning->recovery == RECOVERY_AFTER_RNR && retry_awaits_credit(qp))
		return true;
	if (!qp_type_of(qp->state)->reliable)
		send_lose(qp, request, reply);
	else if (meaning->recovery == RECOVERY_AFTER_RNR)
		retry_no_receive(qp, request, reply);
	else if (meaning->recovery == RECOVERY_AFTER_TIMEOUT)
		retry_no_answer(qp, request, reply);
	else
		send_fail(qp, request, meaning->status, reply->rule, "%s", reply->cause);
	return false;
}

/* Whether what the WQE says can be the reason for that status. */
static bool blames_wqe(enum ibv_wc_status status, enum diag_rule rule)
{
	return rule != RULE_FAULT && status != IBV_WC_RETRY_EXC_ERR &&
	       status != IBV_WC_RNR_RETRY_EXC_ERR && status != IBV_WC_REM_OP_ERR;
}

static void fail_send(struct qp *qp, const struct send_request *request, enum ibv_wc_status status,
		      enum diag_rule rule, const char *cause)
{
	struct qp_state *state = qp->state;
	uint8_t before = state->state;
	char wqe[WQE_TEXT_MAX] = "";

	if (qp->type->ops.describe_send && blames_wqe(status, rule))
		qp->type->ops.describe_send(qp, state->sends_done, wqe);
	diag_report_from(transport_observer->send_origin(qp), rule,
			 "a %s on %s QP %#x failed with %s: %s%s%s%s",
			 operation_name(&request->header), qp->context->adapter->name,
			 state->number, status_name(status), cause, *wqe ? " [" : "", wqe,
			 *wqe ? "]" : "");
	if (qp_type_of(state)->reliable)
		qp_fail(qp, NO_EVENT);
	else if (before !=
		 IBV_QPS_ERR) /* which a peer may cause meanwhile, and SQE must not undo */
		atomic_compare_exchange_strong(&state->state, &before, IBV_QPS_SQE);
	send_complete(qp, request, status, 0);
}

static enum ibv_event_type failure_event(const struct request_header *header, enum verdict verdict)
{
	(void)header;
	return verdicts[verdict].event;
}

const struct qp_protocol infiniband_qp_protocol = {
	.sink_rights = IBV_ACCESS_LOCAL_WRITE,
	.recover = recover,
	.fail_send = fail_send,
	.flush = qp_flush_with_cqes,
	.failure_event = failure_event,
};
