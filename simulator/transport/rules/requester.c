// SPDX-License-Identifier: MIT
/*
 * The requester's rules, for every QP type and every link: which WQE goes next, the local checks,
 * fences, the limit on reads, local operations, and completion in order.
 */
#include "simulator/transport/rules/requester.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/faults.h"
#include "simulator/transport/rules/error.h"

#define CONTROLLED_QKEY 0x80000000U /* in a request: stands for the QP's own */

void send_complete(struct qp *qp, const struct send_request *request, enum ibv_wc_status status,
		   uint32_t byte_count)
{
	qp->state->sends_done++;
	qp->last_send_failed = status != IBV_WC_SUCCESS;
	if (qp->progress.started) {
		qp->progress.started--;
		qp->progress.in_flight -= qp->progress.in_flight > 0;
	}
	retry_end(qp);
	if (unlikely(status != IBV_WC_SUCCESS))
		port_count_failure(qp_port(qp), status, true);
	if (request->signaled || qp->signal_all || status != IBV_WC_SUCCESS) {
		const struct completion completion = { .status = status,
						       .is_send = true,
						       .opcode = request->opcode,
						       .tag = request->tag,
						       .qpn = qp->state->number,
						       .user_index = qp->state->user_index,
						       .byte_count = byte_count,
						       .header = &request->header };

		cq_complete(own_space, qp->send_cq->state, &completion, NULL, 0);
	}
}

void send_succeed(struct qp *qp, const struct send_request *request, uint32_t length)
{
	qp->psn = (qp->psn + packets_for(length, qp->state->attr.path_mtu)) & PSN_MASK;
	send_complete(qp, request, IBV_WC_SUCCESS, length);
}

/*
 * One such datagram may be a stale address. More are a program that takes two ports for one, and
 * that will wait for ever.
 */
static void note_misdirected(struct qp *qp, const struct reply *reply)
{
	enum {
		SUSPICIOUS = 3
	};

	if (qp->misdirected < SUSPICIOUS && ++qp->misdirected == SUSPICIOUS)
		diag_report(RULE_DROPPED,
			    "datagrams of %s QP %#x keep being dropped: %s, or give each adapter "
			    "one port with --ports 1",
			    qp->context->adapter->name, qp->state->number, reply->cause);
}

void send_lose(struct qp *qp, const struct send_request *request, const struct reply *reply)
{
	struct fabric_port *peer = reply->verdict == NO_RECEIVE && qp_type_of(qp->state)->datagram
					   ? path_destination(qp_port(qp), &request->datagram.path)
					   : NULL;

	/* Only now is it certain that the wait for a credit has been in vain. */
	if (peer)
		port_count(peer, PORT_RQ_DATAGRAMS_DROPPED);
	if (diag_options.check)
		diag_report(RULE_DROPPED, "a %s on %s %s QP %#x was dropped: %s%s",
			    operation_name(&request->header), qp->context->adapter->name,
			    qp_type_name(qp->state->type), qp->state->number, reply->cause,
			    reply->verdict == NO_RECEIVE ? "; post receives before the peer sends"
							 : "");
	if (reply->other_port && qp_type_of(qp->state)->datagram)
		note_misdirected(qp, reply);
	send_succeed(qp, request, request_length(request));
}

void send_fail(struct qp *qp, const struct send_request *request, enum ibv_wc_status status,
	       enum diag_rule rule, const char *format, ...)
{
	char cause[2 * CAUSE_MAX];
	va_list arguments;

	if (qp->progress.looking_ahead)
		return;
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	qp->flush_reported = true;
	protocol_of(qp->state)->fail_send(qp, request, status, rule, cause);
}

void send_fail_on_memory(struct qp *qp, const struct send_request *request)
{
	char cause[CAUSE_MAX];

	if (request_explain_page_fault(request, cause))
		send_fail(qp, request, verdicts[LOCAL_MEMORY_GONE].status, RULE_PROTECTION, "%s",
			  cause);
	else
		send_fail(qp, request, verdicts[LOCAL_MEMORY_GONE].status, RULE_STALE_REGISTRATION,
			  "its buffer has been unmapped or protected; deregister it first");
}

bool send_recover(struct qp *qp, const struct send_request *request, const struct reply *reply)
{
	const struct verdict_meaning *meaning = &verdicts[reply->verdict];

	if (meaning->recovery == RECOVERY_WHEN_FREE)
		retry_when_free(qp);
	else if (meaning->recovery == RECOVERY_LOCAL_ERROR)
		send_fail(qp, request, meaning->status, reply->rule, "%s", reply->cause);
	else
		return protocol_of(qp->state)->recover(qp, request, reply);
	return false;
}

static const char *check_operation(const struct qp *qp, const struct send_request *request)
{
	const struct request_header *header = &request->header;
	const struct ibv_ah_attr *path = &request->datagram.path;
	const struct qp_state *state = qp->state;
	const struct qp_type *type = qp_type_of(state);
	union ibv_gid gid;

	if (unlikely(request->malformed))
		return request->malformed;
	if (unlikely(!(type->operations & 1U << header->operation) ||
		     (header->has_invalidate && !type->has_invalidate) ||
		     (header->has_immediate && !type->has_immediate)))
		return type->unsupported;
	if (!requests_have_addresses(state) || is_local_operation(header))
		return NULL;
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

/* Lists the request's buffers. If one will not do, the request fails, unless that is put off. */
static bool gather(struct qp *qp, const struct send_request *request, struct dma_list *list,
		   bool puts_off_failure)
{
	const unsigned int rights =
		is_fetch(&request->header) ? protocol_of(qp->state)->sink_rights : 0;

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
			dma_end(list);
			dma_begin(list, own_space);
			if (!puts_off_failure)
				refuse_buffer(qp, request, access);
			return puts_off_failure;
		}
	}
	if (unlikely(diag_options.check))
		transport_observer->local_memory(qp, list, rights);
	return true;
}

/* The local checks. If one fails, so has the request. */
static inline __attribute__((always_inline)) bool prepare(struct qp *qp, struct outgoing *out)
{
	struct send_request *request = out->request;
	const struct qp_type *type = qp_type_of(qp->state);
	const struct qp_protocol *protocol = type->protocol;
	const char *cause = check_operation(qp, request);
	const uint32_t most = type->datagram ? 1U << mtu_shift(qp->state->attr.path_mtu)
					     : qp->type->port.max_msg_sz;
	const uint64_t length = request_length(request);

	if (unlikely(cause)) {
		send_fail(qp, request, IBV_WC_LOC_QP_OP_ERR, RULE_BAD_REQUEST, "%s", cause);
		return false;
	}
	if (unlikely(protocol->may_send) && !protocol->may_send(qp, request))
		return false;
	/* A response's buffers are checked when it comes, so the responder's refusal wins. */
	if (!gather(qp, request, &out->list, is_fetch(&request->header)))
		return false;
	if (unlikely(length > most)) {
		send_fail(qp, request, IBV_WC_LOC_LEN_ERR, RULE_LIMIT,
			  "it has %" PRIu64 " bytes, and %s is %u; split it", length,
			  type->datagram ? "the MTU" : "the largest message", most);
		return false;
	}
	if (unlikely(is_atomic(&request->header) && length != sizeof(uint64_t))) {
		send_fail(qp, request, IBV_WC_LOC_LEN_ERR, RULE_LENGTH,
			  "its buffer has %" PRIu64 " bytes; give an atomic exactly 8", length);
		return false;
	}
	if (type->datagram && (request->header.qkey & CONTROLLED_QKEY))
		request->header.qkey = qp->state->attr.qkey;
	out->length = length;
	return true;
}

bool send_prepare_ahead(struct qp *qp, struct outgoing *out)
{
	bool passes;

	qp->progress.looking_ahead = true;
	passes = prepare(qp, out);
	qp->progress.looking_ahead = false;
	return passes;
}

bool send_place_response(struct qp *qp, const struct send_request *request, uint32_t offset,
			 const void *bytes, uint32_t length)
{
	DMA_LIST(list, own_space);

	if (!gather(qp, request, &list, false))
		return false;
	/* The list is too short only if the program has overwritten the WQE. */
	if ((uint64_t)offset + length <= list.length &&
	    dma_write(&list, offset, bytes, length) == DMA_DONE)
		return true;
	send_fail_on_memory(qp, request);
	return false;
}

static void execute_locally(struct qp *qp, struct send_request *request)
{
	const char *cause = NULL;

	request->binding.pd = qp->state->pd;
	request->binding.qpn = qp->state->number;
	if (request->header.operation == OP_BIND)
		cause = window_bind(&request->binding);
	else if (request->header.operation == OP_INVALIDATE)
		cause = window_invalidate(own_space, request->header.invalidate_key, qp->state->pd,
					  qp->state->number);
	if (cause)
		send_fail(qp, request, IBV_WC_MW_BIND_ERR, RULE_PROTECTION, "%s", cause);
	else
		send_complete(qp, request, IBV_WC_SUCCESS, 0);
}

/* A link that answers at once has put a read's data in the list, if there was room for it. */
static void take_acceptance(struct qp *qp, const struct outgoing *out, const struct reply *reply)
{
	const struct send_request *request = out->request;

	if (unlikely(out->list.length != out->length)) {
		/* This finds the fault again, unless the buffer has been registered since. */
		if (send_place_response(qp, request, 0, NULL, 0))
			send_fail_on_memory(qp, request);
	} else if (unlikely(is_atomic(&request->header)) &&
		   dma_write(&out->list, 0, &reply->original, sizeof(reply->original)) !=
			   DMA_DONE) {
		send_fail_on_memory(qp, request);
	} else {
		qp->flowing = true;
		send_succeed(qp, request, out->length);
	}
}

static void transmit(struct qp *qp, const struct outgoing *out)
{
	struct reply reply;

	do {
		const enum carry_result result = qp->link->carry(qp, out, &reply);

		qp->progress.in_flight += result == CARRY_IN_FLIGHT;
		if (result != CARRY_ANSWERED)
			return;
		if (likely(reply.verdict == ACCEPTED)) {
			take_acceptance(qp, out, &reply);
			return;
		}
	} while (send_recover(qp, out->request, &reply));
}

/* What a request waits for only once, before the link first gets it. */
static bool may_start(const struct qp *qp, const struct send_request *request)
{
	if (unlikely(qp->state->state == IBV_QPS_SQD) && !qp->link->closes_in_order &&
	    (qp->progress.in_flight || !qp->stall.kind))
		return false;
	return !request->fence || !qp->progress.fetches;
}

static void issue(struct qp *qp, struct outgoing *out)
{
	struct send_progress *progress = &qp->progress;
	struct send_request *request = out->request;
	const bool is_new = progress->in_flight == progress->started;

	if ((is_new && !may_start(qp, request)) || !prepare(qp, out))
		return;
	if (unlikely(is_local_operation(&request->header))) {
		if (!progress->in_flight)
			execute_locally(qp, request);
		return;
	}
	if (is_fetch(&request->header) && !send_may_fetch(qp))
		return;
	/* A fault can fail only the oldest request, so while there are any, requests go singly. */
	if (is_new && unlikely(faults_are_on_path()) &&
	    (progress->in_flight ? faults_count_requests() : fault_fails_send(qp, request)))
		return;
	progress->started += is_new;
	transmit(qp, out);
}

/* Returns false if the request has to wait. */
static __attribute__((noinline)) bool execute(struct qp *qp, struct send_request *request)
{
	const uint32_t number = qp->state->sends_done + qp->progress.in_flight;
	struct outgoing out;

	out.request = request;
	dma_begin(&out.list, own_space);
	qp->progress.looking_ahead = qp->progress.in_flight;
	issue(qp, &out);
	qp->progress.looking_ahead = false;
	dma_end(&out.list);
	return qp->state->sends_done + qp->progress.in_flight != number;
}

bool send_next(struct qp *qp)
{
	struct send_request request;

	return state_sends(qp->state->state) && send_read(qp, qp->progress.in_flight, &request) &&
	       execute(qp, &request);
}

/* Whether the state lets requests go. Does what the other states call for. */
static __attribute__((noinline)) bool settle_state(struct qp *qp)
{
	struct qp_state *state = qp->state;

	switch (atomic_load(&state->state)) {
	case IBV_QPS_RTS:
		return !retry_is_early(qp);
	case IBV_QPS_SQD:
		/* A request that has begun is seen through. */
		if (qp->stall.kind || qp->progress.started)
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

	if (qp->sq.slots && !protocol_of(qp->state)->is_stream &&
	    (!qp->was_initialised || qp->type->ops.read_send(qp, qp->state->sends_done, &request)))
		diag_warn(RULE_BAD_REQUEST,
			  "a send was posted to %s QP %#x in %s, where it cannot start; move the "
			  "QP to "
			  "RTS first",
			  qp->context->adapter->name, qp->state->number,
			  qp_state_name(qp->state->state));
}

static inline __attribute__((always_inline)) void run_queue(struct qp *qp)
{
	const struct qp_state *state = qp->state;
	struct send_request request;

	while (likely(state->state == IBV_QPS_RTS && !qp->stall.kind) || settle_state(qp)) {
		const struct link_ops *link = qp->link;
		const uint32_t ahead = link->run ? 0 : qp->progress.in_flight;

		if (!send_read(qp, ahead, &request))
			return;
		if (unlikely(link->run))
			link->run(qp);
		else if (likely(link->shortcut && link->shortcut(qp, &request)) ||
			 execute(qp, &request))
			continue;
		if (!state_flushes_sends(state->state))
			return;
	}
}

void qp_run_unchecked(struct qp *qp)
{
	run_queue(qp);
}

void qp_run(struct qp *qp)
{
	const struct qp_state *state = qp->state;

	if (unlikely(state->state != IBV_QPS_RTS) && !state_takes_sends(state->state))
		warn_of_early_send(qp);
	if (unlikely(diag_options.check))
		transport_observer->run(qp);
	else
		run_queue(qp);
}
