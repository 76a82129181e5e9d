// SPDX-License-Identifier: MIT
/*
 * The requester's rules. Requests are carried out one at a time, each through to its completion,
 * by the thread that rang the doorbell. So ordering and fences hold by themselves.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "simulator/fabric/address.h"
#include "simulator/observe/check/check.h"
#include "simulator/transport/internal.h"
#include "simulator/transport/link/local/capture.h"
#include "simulator/transport/rules/raw.h"

#define CONTROLLED_QKEY 0x80000000U /* in a request: stands for the QP's own */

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

void send_complete(struct qp *qp, const struct send_request *request, enum ibv_wc_status status,
		   uint32_t byte_count)
{
	qp->state->sends_done++;
	qp->last_send_failed = status != IBV_WC_SUCCESS;
	if (unlikely(qp->stall.since || qp->stall.kind)) {
		qp->stall = (struct stall){ 0 };
		qp->state->sends_waiting = 0;
	}
	if (request->signaled || qp->signal_all || status != IBV_WC_SUCCESS) {
		const struct completion completion = { .status = status,
						       .is_send = true,
						       .opcode = request->opcode,
						       .tag = request->tag,
						       .qpn = qp->state->number,
						       .byte_count = byte_count,
						       .header = &request->header };

		cq_complete(own_space, qp->send_cq->state, &completion, NULL, 0);
	}
}

void send_fail(struct qp *qp, const struct send_request *request, enum ibv_wc_status status,
	       enum diag_rule rule, const char *format, ...)
{
	struct qp_state *state = qp->state;
	uint8_t before = state->state;
	char cause[2 * CAUSE_MAX];
	va_list arguments;

	if (qp->looking_ahead)
		return;
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	diag_report_from(check_send_origin(qp), rule, "a %s on %s QP %#x %s%s: %s",
			 operation_name(&request->header), qp->context->adapter->name,
			 state->number, is_iwarp(qp) ? "ended its connection" : "failed with ",
			 is_iwarp(qp) ? "" : status_name(status), cause);
	qp->flush_reported = true;
	if (is_iwarp(qp)) {
		iwarp_terminate(qp, status == IBV_WC_LOC_PROT_ERR ? IBV_EVENT_QP_ACCESS_ERR
								  : IBV_EVENT_QP_FATAL);
		return;
	}
	/* A peer may have put the QP in ERR meanwhile, which SQE must not undo. */
	if (before != IBV_QPS_ERR)
		atomic_compare_exchange_strong(&state->state, &before,
					       is_reliable(state->type) ? IBV_QPS_ERR
									: IBV_QPS_SQE);
	send_complete(qp, request, status, 0);
}

static const char *check_operation(const struct qp *qp, const struct send_request *request)
{
	const struct request_header *header = &request->header;
	const struct ibv_ah_attr *path = &request->datagram.path;
	const struct qp_state *state = qp->state;
	union ibv_gid gid;

	if (unlikely(request->malformed))
		return request->malformed;
	if (likely(is_reliable(state->type)))
		return NULL;
	if (state->type == IBV_QPT_UC)
		return is_fetch(header) || header->has_invalidate
			       ? "UC has no reads, atomics or remote invalidation; use RC"
			       : NULL;
	if (state->type == IBV_QPT_RAW_PACKET)
		return header->operation != OP_SEND || header->has_invalidate ||
				       header->has_immediate
			       ? "a raw packet QP can only send frames; use IBV_WR_SEND"
			       : NULL;
	if (header->operation != OP_SEND || header->has_invalidate)
		return "UD can only send; use RC";
	if (request->datagram.pd != state->pd)
		return "its address handle is in another PD than the QP; use one PD for both";
	if (path->port_num != state->attr.port_num)
		return "its address handle is for another port than the QP's; make one for that "
		       "port";
	if (path->is_global &&
	    !port_gid(&qp->context->adapter->ports[path->port_num - 1], path->grh.sgid_index, &gid))
		return "the port has no GID at its address handle's sgid_index; see `ibv_devinfo "
		       "-v`";
	return NULL;
}

static void refuse_buffer(struct qp *qp, const struct send_request *request, struct access access)
{
	const bool iwarp_sink = access.rights == IBV_ACCESS_REMOTE_WRITE;
	const struct region *region = region_entry(own_space, access.key);
	char cause[CAUSE_MAX];

	region_explain(own_space, &access, cause);
	access.rights = IBV_ACCESS_LOCAL_WRITE;
	if (iwarp_sink && region && region_allows(region, &access))
		send_fail(qp, request, IBV_WC_LOC_PROT_ERR, RULE_UNSUPPORTED,
			  "on iWARP the peer writes a read's data, and %s", cause);
	else
		send_fail(qp, request, IBV_WC_LOC_PROT_ERR, RULE_PROTECTION, "%s", cause);
}

static bool gather(struct qp *qp, const struct send_request *request, struct dma_list *list)
{
	/* On iWARP a read's data comes back as a write from the peer. */
	const unsigned int rights = !is_fetch(&request->header) ? 0
				    : is_iwarp(qp)		? IBV_ACCESS_REMOTE_WRITE
								: IBV_ACCESS_LOCAL_WRITE;

	dma_end(list);
	dma_begin(list, own_space);
	for (uint32_t i = 0; i < request->list.count; i++) {
		const struct buffer *buffer = &request->list.buffers[i];
		struct access access;

		if (!buffer->length)
			continue;
		if (buffer->inline_data) {
			if (unlikely(rights)) {
				send_fail(qp, request, IBV_WC_LOC_QP_OP_ERR, RULE_BAD_REQUEST,
					  "it is inline, and has nowhere to put its answer; drop "
					  "IBV_SEND_INLINE");
				return false;
			}
			dma_add_bytes(list, buffer->inline_data, buffer->length);
			continue;
		}
		access = (struct access){ .key = buffer->key,
					  .pd = qp->state->pd,
					  .rights = rights,
					  .iova = buffer->address,
					  .length = buffer->length };
		if (unlikely(dma_add(list, &access) != ACCESS_GRANTED)) {
			refuse_buffer(qp, request, access);
			return false;
		}
	}
	if (diag_checks(RULE_STALE_REGISTRATION))
		check_local_memory(qp, list);
	return true;
}

bool send_prepare(struct qp *qp, const struct send_request *request, struct dma_list *list)
{
	const char *cause = check_operation(qp, request);
	const bool datagram = qp->state->type == IBV_QPT_UD;
	const uint32_t most =
		datagram ? 1U << mtu_shift(qp->state->attr.path_mtu) : qp->type->port.max_msg_sz;

	if (unlikely(cause)) {
		send_fail(qp, request, IBV_WC_LOC_QP_OP_ERR, RULE_BAD_REQUEST, "%s", cause);
		return false;
	}
	if (unlikely(is_iwarp(qp)) && !iwarp_may_send(qp, request))
		return false;
	if (!gather(qp, request, list))
		return false;
	if (unlikely(list->length > most)) {
		send_fail(qp, request, IBV_WC_LOC_LEN_ERR, RULE_LIMIT,
			  "it has %" PRIu64 " bytes, and %s is %u; split it", list->length,
			  datagram ? "the MTU" : "the largest message", most);
		return false;
	}
	if (unlikely(is_atomic(&request->header) && list->length != sizeof(uint64_t))) {
		send_fail(qp, request, IBV_WC_LOC_LEN_ERR, RULE_LENGTH,
			  "its buffer has %" PRIu64 " bytes; give an atomic exactly 8",
			  list->length);
		return false;
	}
	return true;
}

void send_execute_locally(struct qp *qp, struct send_request *request)
{
	const char *cause = NULL;

	request->binding.pd = qp->state->pd;
	request->binding.qpn = qp->state->number;
	if (request->header.operation == OP_BIND)
		cause = window_bind(&request->binding);
	else if (request->header.operation == OP_INVALIDATE)
		cause = window_invalidate(own_space, request->header.invalidate_key, qp->state->pd);
	if (cause)
		send_fail(qp, request, IBV_WC_MW_BIND_ERR, RULE_PROTECTION, "%s", cause);
	else
		send_complete(qp, request, IBV_WC_SUCCESS, 0);
}

void send_succeed(struct qp *qp, const struct send_request *request, uint32_t length)
{
	qp->psn = (qp->psn + packets_for(length, qp->state->attr.path_mtu)) & PSN_MASK;
	send_complete(qp, request, IBV_WC_SUCCESS, length);
}

/* Nothing tells an unreliable requester that its message was lost. */
void send_lose(struct qp *qp, const struct send_request *request, const struct dma_list *list,
	       const struct reply *reply)
{
	if (diag_options.check)
		diag_report(RULE_DROPPED, "a %s on %s %s QP %#x was dropped: %s%s",
			    operation_name(&request->header), qp->context->adapter->name,
			    qp_type_name(qp->state->type), qp->state->number, reply->cause,
			    reply->verdict == NO_RECEIVE ? "; post receives before the peer sends"
							 : "");
	send_succeed(qp, request, list->length);
}

/* Returns true to send it again at once. */
static bool handle_refusal(struct qp *qp, const struct send_request *request,
			   const struct dma_list *list, const struct reply *reply)
{
	static const enum ibv_wc_status statuses[] = {
		[INVALID_REQUEST] = IBV_WC_REM_INV_REQ_ERR,
		[ACCESS_VIOLATION] = IBV_WC_REM_ACCESS_ERR,
		[OPERATION_FAILED] = IBV_WC_REM_OP_ERR,
		[LOCAL_MEMORY_GONE] = IBV_WC_LOC_PROT_ERR,
	};

	if (reply->verdict == RESPONDER_BUSY) {
		retry_when_free(qp);
		return false;
	}
	if (reply->verdict != LOCAL_MEMORY_GONE) {
		if (is_iwarp(qp)) {
			iwarp_refused(qp, request, reply, list->length);
			return false;
		}
		if (reply->verdict == NO_RECEIVE && retry_awaits_credit(qp))
			return true;
		if (!is_reliable(qp->state->type)) {
			send_lose(qp, request, list, reply);
			return false;
		}
		if (reply->verdict == NO_RECEIVE)
			return retry_no_receive(qp, request, reply);
		if (reply->verdict < NO_RECEIVE)
			return retry_no_answer(qp, request, reply);
	}
	send_fail(qp, request, statuses[reply->verdict], reply->rule, "%s", reply->cause);
	return false;
}

void route_message(struct qp *qp, const struct send_request *request, struct message *message,
		   struct reply *reply)
{
	const bool captured = unlikely(fabric->has_captures);
	const bool shown = captured && capture_request(qp, request, message);

	if (qp->state->type == IBV_QPT_UD)
		route_datagram(qp, request, message, reply);
	else
		route_connected(qp, message, reply);
	if (captured)
		capture_answer(qp, request, message, reply, shown);
}

static void transmit(struct qp *qp, struct send_request *request, const struct dma_list *list)
{
	const struct qp_state *state = qp->state;
	const bool datagram = state->type == IBV_QPT_UD;
	struct message message = {
		.header = &request->header,
		.qp_type = state->type,
		.first = true,
		.last = true,
		.psn = qp->psn,
		.packets = packets_for(list->length, state->attr.path_mtu),
		.total_length = list->length,
		.data = list,
		.length = list->length,
		.source_qpn = state->number,
		.bad_pkey = state->attr.pkey_index,
		.spares_sender = qp->blocks_own_multicast,
		.slid = qp->context->adapter->ports[state->attr.port_num - 1].lid,
		.sl = datagram ? request->datagram.path.sl : state->attr.ah_attr.sl,
	};
	struct reply reply;

	if (datagram && (request->header.qkey & CONTROLLED_QKEY))
		request->header.qkey = state->attr.qkey;
	do {
		if (likely(!qp->flight && !faults_want_messages()))
			route_message(qp, request, &message, &reply);
		else if (!fault_carry(qp, request, &message, &reply))
			return;
		if (unlikely(is_atomic(&request->header)) && reply.verdict == ACCEPTED &&
		    dma_write(list, 0, &reply.original, sizeof(reply.original)) != DMA_DONE)
			reply_refuse(
				&reply, LOCAL_MEMORY_GONE, RULE_STALE_REGISTRATION,
				"its buffer has been unmapped or protected; deregister it first");
		if (likely(reply.verdict == ACCEPTED)) {
			qp->flowing = true;
			send_succeed(qp, request, list->length);
			return;
		}
	} while (handle_refusal(qp, request, list, &reply));
}

/* Whether the state lets the oldest request go. Does what the other states call for. */
static __attribute__((noinline)) bool settle_state(struct qp *qp)
{
	struct qp_state *state = qp->state;

	switch (atomic_load(&state->state)) {
	case IBV_QPS_RTS:
		return !retry_is_early(qp);
	case IBV_QPS_SQD:
		/* A request that has begun is seen through. */
		if (qp->stall.kind ||
		    (qp->remote && qp->remote->is_busy && qp->remote->is_busy(qp)))
			return !retry_is_early(qp);
		if (state->attr.sq_draining && state->attr.en_sqd_async_notify)
			async_raise(own_space, &state->async, IBV_EVENT_SQ_DRAINED);
		state->attr.sq_draining = false;
		return false;
	case IBV_QPS_SQE:
	case IBV_QPS_ERR:
		qp_flush(qp);
		return false;
	default:
		return false;
	}
}

static __attribute__((noinline)) void warn_of_early_send(const struct qp *qp)
{
	struct send_request request;

	if (qp->sq.slots && !is_iwarp(qp) &&
	    (!qp->was_initialised || qp->type->ops.read_send(qp, qp->state->sends_done, &request)))
		diag_warn(RULE_BAD_REQUEST,
			  "a send was posted to %s QP %#x in %s, where it cannot start; move the "
			  "QP to "
			  "RTS first",
			  qp->context->adapter->name, qp->state->number,
			  qp_state_name(qp->state->state));
}

/* Returns false if the request has to wait. */
static __attribute__((noinline)) bool execute(struct qp *qp, struct send_request *request)
{
	const uint32_t done = qp->state->sends_done;
	DMA_LIST(list, own_space);

	if (unlikely(qp->remote))
		return qp->remote->run(qp);
	if (send_prepare(qp, request, &list)) {
		if (unlikely(qp->state->type == IBV_QPT_RAW_PACKET))
			raw_send(qp, request, &list);
		else if (likely(request->header.operation < OP_BIND))
			transmit(qp, request, &list);
		else
			send_execute_locally(qp, request);
	}
	return qp->state->sends_done != done || qp->state->state >= IBV_QPS_SQE;
}

void qp_run(struct qp *qp)
{
	const struct qp_state *state = qp->state;
	struct send_request request;

	if (unlikely(state->state < IBV_QPS_RTS))
		warn_of_early_send(qp);
	if (unlikely(diag_options.check) && check_holds_sends(qp))
		return;
	while ((likely(state->state == IBV_QPS_RTS && !qp->stall.kind) || settle_state(qp)) &&
	       qp->sq.slots && qp->type->ops.read_send(qp, state->sends_done, &request)) {
		if (unlikely(!express_send(qp, &request)) && !execute(qp, &request))
			break;
	}
}
