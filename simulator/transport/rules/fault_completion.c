// SPDX-License-Identifier: MIT
/* wc-error: fails a work request, with all that the same failure does to both QPs when it is real.
 */
#include "simulator/transport/faults.h"
#include "simulator/transport/link/link.h"
#include "simulator/transport/rules/error.h"
#include "simulator/transport/rules/qp_type.h"
#include "simulator/transport/rules/requester.h"
#include "simulator/transport/rules/responder.h"

/* A remote error is the NAK of a responder, which has gone to ERR over it. */
static void fail_responder(struct qp *qp, const struct send_request *request,
			   const struct fabric_port *destination, const struct fault *fault)
{
	const enum verdict verdict = status_verdict(fault->spec.status);
	const struct message message = { .header = &request->header,
					 .source_qpn = qp->state->number };
	struct target target;
	struct reply reply;

	if (verdict == ACCEPTED || !destination || !qp_type_of(qp->state)->reliable ||
	    qp_type_of(qp->state)->is_dynamic || protocol_of(qp->state)->is_stream ||
	    target_wait_or_try_lock(&target, port_adapter(destination),
				    qp->state->attr.dest_qp_num) != TARGET_FOUND)
		return;
	if (state_receives(target.qp->state) && target.qp->attr.dest_qp_num == qp->state->number) {
		reply_refuse(&reply, verdict, RULE_FAULT, "%s asks for that", fault->spec.text);
		responder_fail(&target, &message, &reply);
	}
	target_unlock(&target);
}

/* A UD QP stays on the local link, which holds a datagram back before it leaves for a wire. */
static void refuse_fault(struct qp *qp, const struct link_ops *link, const struct fault *fault)
{
	const unsigned int kind = fault ? 1U << fault->spec.kind : 0;

	if (!(link->refused_faults & kind) || (atomic_fetch_or(&qp->faults_refused, kind) & kind))
		return;
	diag_report(RULE_FAULT, "%s cannot act on %s%s QP %#x, as %s", fault->spec.text,
		    link == qp->link ? "" : "what arrives at ", qp->context->adapter->name,
		    qp->state->number, link->refusal);
}

void faults_report_each_refused(struct qp *qp, const struct link_ops *link)
{
	struct path_faults path;

	if (!link->refused_faults)
		return;
	path_faults_find(&path, qp_port(qp), NULL);
	refuse_fault(qp, link, path.partition);
	for (unsigned int i = 0; i < path.count; i++)
		refuse_fault(qp, link, path.faults[i]);
}

bool fault_fails_send(struct qp *qp, const struct send_request *request)
{
	const struct fabric_port *source = qp_port(qp);
	const struct fabric_port *destination =
		qp_destination(qp->state, source, request_path(qp->state, request));
	const struct fault *fault;

	faults_report_refused(qp, qp->link);
	path_count_message(source, destination);
	if (context_has_failed(qp->context)) {
		qp_fail(qp, NO_EVENT);
		qp->flush_reported = true;
		return true;
	}
	fault = fault_fails_request(source, &own_subject, false);
	if (!fault)
		return false;
	fail_responder(qp, request, destination, fault);
	send_fail(qp, request, fault->spec.status, RULE_FAULT, "%s asks for that",
		  fault->spec.text);
	return true;
}

static void spoil_receive(const struct target *target, const struct receive_request *receive,
			  const struct fault *fault, struct reply *reply)
{
	const enum ibv_wc_status status = fault->spec.status;

	reply_refuse(reply,
		     status == IBV_WC_LOC_LEN_ERR      ? INVALID_REQUEST
		     : status == IBV_WC_LOC_ACCESS_ERR ? ACCESS_VIOLATION
						       : OPERATION_FAILED,
		     RULE_FAULT, "%s asks for that", fault->spec.text);
	reply->fatal = reply->completed = true;
	target_leave_note(target, RULE_FAULT, "a receive of QP %#x failed with %s: %s",
			  target->qp->number, status_name(status), reply->cause);
	if (!protocol_of(target->qp)->provider_flushes)
		receive_complete(target, receive, &(struct completion){ .status = status });
}

bool fault_spoils_receive(const struct target *target, const struct message *message,
			  struct reply *reply)
{
	struct receive_request receive;
	const struct fault *fault;

	if (!message->last || !takes_receive(message->header) || !faults_fail_receives() ||
	    !state_receives(target->qp->state) || !responder_hears(target, message) ||
	    qp_type_of(target->qp)->request_names_srq || !receive_is_ready(target) ||
	    !receive_fetch(target, &receive))
		return false;
	fault = fault_fails_request(target_port(target), &target->space->process->subject, true);
	if (fault)
		spoil_receive(target, &receive, fault, reply);
	return fault;
}

bool fault_fails_receive(const struct fabric_port *destination, uint32_t qpn,
			 const struct message *message, struct reply *reply)
{
	struct target target;
	bool spoilt;

	if (!takes_receive(message->header) || !faults_fail_receives() ||
	    target_try_lock(&target, port_adapter(destination), qpn) != TARGET_FOUND)
		return false;
	spoilt = fault_spoils_receive(&target, message, reply);
	if (spoilt)
		responder_fail(&target, message, reply);
	target_unlock(&target);
	return spoilt;
}
