// SPDX-License-Identifier: MIT
/* wc-error: fails a work request, with all that the same failure does to both QPs when it is real.
 */
#include "simulator/transport/internal.h"

static const struct fault *find_culprit(const struct fabric_port *port,
					const struct fault_subject *subject, bool on_receive)
{
	FOR_EACH_FAULT(fault) {
		if (fault_is_active(fault, FAULT_WC_ERROR) &&
		    fault->spec.on_receive == on_receive && fault_covers_port(fault, port) &&
		    fault_is_aimed_at(fault, port->host, subject) && fault_strikes(fault, 0))
			return fault;
	}
	return NULL;
}

static bool is_running(const struct qp_state *qp)
{
	return qp->state >= IBV_QPS_RTR && qp->state != IBV_QPS_ERR;
}

/* A remote error is the NAK of a responder, which has gone to ERR over it. */
static void fail_responder(struct qp *qp, const struct send_request *request,
			   const struct fabric_port *destination, const struct fault *fault)
{
	const uint64_t status = fault->spec.status;
	const enum verdict verdict = status == IBV_WC_REM_ACCESS_ERR	? ACCESS_VIOLATION
				     : status == IBV_WC_REM_INV_REQ_ERR ? INVALID_REQUEST
				     : status == IBV_WC_REM_OP_ERR	? OPERATION_FAILED
									: ACCEPTED;
	const struct message message = { .header = &request->header,
					 .source_qpn = qp->state->number };
	struct target target;
	struct reply reply;

	if (verdict == ACCEPTED || !destination || !is_reliable(qp->state->type) || is_iwarp(qp) ||
	    target_wait_lock(&target, port_adapter(destination), qp->state->attr.dest_qp_num) !=
		    TARGET_FOUND)
		return;
	if (is_running(target.qp) && target.qp->attr.dest_qp_num == qp->state->number) {
		reply_refuse(&reply, verdict, RULE_FAULT, "%s asks for that", fault->spec.text);
		responder_fail(&target, &message, &reply);
	}
	target_unlock(&target);
}

bool fault_fails_send(struct qp *qp, const struct send_request *request,
		      const struct fabric_port *destination)
{
	const struct fault *fault = find_culprit(
		&qp->context->adapter->ports[qp->state->attr.port_num - 1], &own_subject, false);

	if (!fault)
		return false;
	fail_responder(qp, request, destination, fault);
	send_fail(qp, request, fault->spec.status, RULE_FAULT, "%s asks for that",
		  fault->spec.text);
	return true;
}

static bool has_receive_fault(void)
{
	FOR_EACH_FAULT(fault) {
		if (fault_is_active(fault, FAULT_WC_ERROR) && fault->spec.on_receive)
			return true;
	}
	return false;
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
	if (target_adapter(target)->spec.link != LINK_IWARP)
		receive_complete(target, receive, &(struct completion){ .status = status });
}

bool fault_fails_receive(const struct fabric_port *destination, uint32_t qpn,
			 const struct message *message, struct reply *reply)
{
	const struct request_header *header = message->header;
	const struct fault *fault = NULL;
	struct receive_request receive;
	struct target target;

	if (!(header->operation == OP_SEND ||
	      (header->operation == OP_WRITE && header->has_immediate)) ||
	    !has_receive_fault() || !target_lock(&target, port_adapter(destination), qpn, reply))
		return false;
	if (is_running(target.qp) && target.qp->type == message->qp_type &&
	    receive_is_ready(&target) && receive_fetch(&target, &receive))
		fault = find_culprit(destination, &target.space->process->subject, true);
	if (fault) {
		spoil_receive(&target, &receive, fault, reply);
		responder_fail(&target, message, reply);
	}
	target_unlock(&target);
	return fault;
}
