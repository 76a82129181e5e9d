// SPDX-License-Identifier: MIT
/* The table of verdicts, and the names that findings give to operations and statuses. */
#include "simulator/transport/rules/message.h"

#include <stdarg.h>
#include <stdio.h>

#include "simulator/memory/backing/on_demand.h"
#include "simulator/wire/roce/roce_packet.h"

const struct verdict_meaning verdicts[VERDICTS] = {
	[ACCEPTED] = { .name = "delivered", .recovery = RECOVERY_NONE_NEEDED, .status = IBV_WC_SUCCESS, },
	[UNANSWERED] = { .name = "unanswered", .recovery = RECOVERY_AFTER_TIMEOUT, .status = IBV_WC_RETRY_EXC_ERR, .terminate = TERMINATE_LOCAL_ERROR, },
	[RESPONDER_BUSY] = { .name = "responder busy", .recovery = RECOVERY_WHEN_FREE, .status = IBV_WC_RETRY_EXC_ERR, .terminate = TERMINATE_LOCAL_ERROR, },
	[OUT_OF_SEQUENCE] = { .name = "out of sequence", .recovery = RECOVERY_AFTER_TIMEOUT, .status = IBV_WC_RETRY_EXC_ERR, .syndrome = ROCE_NAK_SEQUENCE, .terminate = TERMINATE_LOCAL_ERROR, },
	[NO_RECEIVE] = { .name = "no receive", .recovery = RECOVERY_AFTER_RNR, .status = IBV_WC_RNR_RETRY_EXC_ERR, .syndrome = ROCE_CLASS_RNR, .terminate = TERMINATE_NO_BUFFER, .iwarp_event = IBV_EVENT_QP_FATAL, },
	[INVALID_REQUEST] = { .name = "invalid request", .recovery = RECOVERY_REMOTE_ERROR, .status = IBV_WC_REM_INV_REQ_ERR, .syndrome = ROCE_NAK_INVALID_REQUEST, .nak_rule = RULE_BAD_REQUEST,
		.nak_text = "its length, alignment or kind; check the receive, qp_access_flags and path_mtu there", .terminate = TERMINATE_MALFORMED, .event = IBV_EVENT_QP_REQ_ERR, .iwarp_event = IBV_EVENT_QP_FATAL, },
	[ACCESS_VIOLATION] = { .name = "access violation", .recovery = RECOVERY_REMOTE_ERROR, .status = IBV_WC_REM_ACCESS_ERR, .syndrome = ROCE_NAK_ACCESS, .nak_rule = RULE_PROTECTION,
		.nak_text = "its key; check the region's bounds and rights there", .terminate = TERMINATE_CANNOT_INVALIDATE, .event = IBV_EVENT_QP_ACCESS_ERR, .iwarp_event = IBV_EVENT_QP_ACCESS_ERR, },
	[OPERATION_FAILED] = { .name = "operation failed", .recovery = RECOVERY_REMOTE_ERROR, .status = IBV_WC_REM_OP_ERR, .syndrome = ROCE_NAK_OPERATION, .nak_rule = RULE_PROTECTION,
		.nak_text = "a fault of its own; check the receive's buffers there", .terminate = TERMINATE_LOCAL_ERROR, .event = IBV_EVENT_QP_FATAL, .iwarp_event = IBV_EVENT_QP_ACCESS_ERR, },
	[BAD_RESPONSE] = { .name = "bad response", .recovery = RECOVERY_LOCAL_ERROR, .status = IBV_WC_BAD_RESP_ERR, .terminate = TERMINATE_LOCAL_ERROR, },
	[LOCAL_MEMORY_GONE] = { .name = "local memory gone", .recovery = RECOVERY_LOCAL_ERROR, .status = IBV_WC_LOC_PROT_ERR, .terminate = TERMINATE_LOCAL_ERROR, .iwarp_event = IBV_EVENT_QP_FATAL, },
};

enum verdict status_verdict(enum ibv_wc_status status)
{
	for (enum verdict verdict = 0; verdict < VERDICTS; verdict++) {
		if (verdicts[verdict].recovery == RECOVERY_REMOTE_ERROR &&
		    verdicts[verdict].status == status)
			return verdict;
	}
	return ACCEPTED;
}

void reply_set(struct reply *reply, enum verdict verdict, enum diag_rule rule, const char *format,
	       ...)
{
	va_list arguments;

	reply->verdict = verdict;
	reply->rule = rule;
	reply->fatal = reply->completed = reply->other_port = false;
	reply->refused_at = 0;
	va_start(arguments, format);
	vsnprintf(reply->cause, sizeof(reply->cause), format, arguments);
	va_end(arguments);
}

bool request_explain_page_fault(const struct send_request *request, char cause[CAUSE_MAX])
{
	for (uint32_t i = 0; i < request->list.count; i++) {
		const struct buffer *buffer = &request->list.buffers[i];
		const struct region *region =
			buffer->inline_data ? NULL : region_find(own_space, buffer->key);

		if (region && on_demand_explain(own_space, region,
						region->address + (buffer->address - region->iova),
						buffer->length, is_fetch(&request->header), cause))
			return true;
	}
	return false;
}

const char *operation_name(const struct request_header *header)
{
	static const char *const names[] = {
		[OP_SEND] = "send",
		[OP_WRITE] = "write",
		[OP_READ] = "read",
		[OP_COMPARE_SWAP] = "compare-and-swap",
		[OP_FETCH_ADD] = "fetch-and-add",
		[OP_BIND] = "bind",
		[OP_INVALIDATE] = "local invalidate",
		[OP_NOTHING] = "request",
	};

	return names[header->operation];
}

const char *status_name(enum ibv_wc_status status)
{
	static const char *const names[] = {
		[IBV_WC_LOC_LEN_ERR] = "IBV_WC_LOC_LEN_ERR",
		[IBV_WC_LOC_QP_OP_ERR] = "IBV_WC_LOC_QP_OP_ERR",
		[IBV_WC_LOC_PROT_ERR] = "IBV_WC_LOC_PROT_ERR",
		[IBV_WC_WR_FLUSH_ERR] = "IBV_WC_WR_FLUSH_ERR",
		[IBV_WC_MW_BIND_ERR] = "IBV_WC_MW_BIND_ERR",
		[IBV_WC_BAD_RESP_ERR] = "IBV_WC_BAD_RESP_ERR",
		[IBV_WC_LOC_ACCESS_ERR] = "IBV_WC_LOC_ACCESS_ERR",
		[IBV_WC_REM_INV_REQ_ERR] = "IBV_WC_REM_INV_REQ_ERR",
		[IBV_WC_REM_ACCESS_ERR] = "IBV_WC_REM_ACCESS_ERR",
		[IBV_WC_REM_OP_ERR] = "IBV_WC_REM_OP_ERR",
		[IBV_WC_RETRY_EXC_ERR] = "IBV_WC_RETRY_EXC_ERR",
		[IBV_WC_RNR_RETRY_EXC_ERR] = "IBV_WC_RNR_RETRY_EXC_ERR",
		[IBV_WC_REM_ABORT_ERR] = "IBV_WC_REM_ABORT_ERR",
	};

	return status < ARRAY_SIZE(names) && names[status] ? names[status] : "IBV_WC_GENERAL_ERR";
}
