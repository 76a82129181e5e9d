// SPDX-License-Identifier: MIT
/*
 * The responder's rules, for every adapter and every link. It runs in the requester's process when
 * both are on this machine, so it touches nothing but the target's shared state.
 */
#include "simulator/transport/rules/responder.h"

#include <inttypes.h>
#include <sys/param.h>

#include "simulator/memory/backing/on_demand.h"
#include "simulator/transport/rules/error.h"
#include "simulator/transport/strict/strict.h"

struct execution {
	const struct target *target;
	const struct message *message;
	struct reply *reply;
};

static bool busy(const struct execution *execution)
{
	return reply_refuse(execution->reply, RESPONDER_BUSY, RULE_STOPPED_PEER,
			    "a stopped process holds up QP %#x in process %d; continue it",
			    execution->target->qp->number, execution->target->space->process->pid);
}

static bool no_receive(const struct execution *execution)
{
	const struct qp_state *qp = execution->target->qp;
	const struct receive_queue *queue =
		qp->srq ? &srq_state_at(execution->target->space, qp->srq)->queue : &qp->queue;

	execution->reply->rnr_timer = qp->attr.min_rnr_timer;
	if (qp->receives_discarded && !queue->cursor.taken)
		return reply_refuse(execution->reply, NO_RECEIVE, RULE_NO_RECEIVE,
				    "the receive queue of QP %#x in process %d is empty, as RESET "
				    "discarded %u receive%s",
				    qp->number, execution->target->space->process->pid,
				    qp->receives_discarded, qp->receives_discarded == 1 ? "" : "s");
	return reply_refuse(execution->reply, NO_RECEIVE, RULE_NO_RECEIVE,
			    "the %s of QP %#x in process %d is empty, after %u receives",
			    qp->srq ? "SRQ" : "receive queue", qp->number,
			    execution->target->space->process->pid, queue->cursor.taken);
}

static bool take_receive(const struct execution *execution, struct receive_request *receive)
{
	if (unlikely(!receive_is_ready(execution->target)))
		return busy(execution);
	return likely(receive_fetch(execution->target, receive)) || no_receive(execution);
}

/* The reply has been refused; the receive that the message took learns of it too. */
static bool fail_receive(const struct execution *execution, const struct receive_request *receive,
			 enum ibv_wc_status status)
{
	if (execution->message->packet_bytes)
		return false; /* until execute_by_packets() has found the one at fault */
	execution->reply->completed = true;
	/* The note goes first, since the program may exit as soon as it sees the CQE. */
	if (execution->target->space != own_space || execution->message->from_outside ||
	    (status == IBV_WC_LOC_ACCESS_ERR && execution->message->header->has_invalidate) ||
	    !qp_type_of(execution->target->qp)->reliable)
		target_leave_note(execution->target, execution->reply->rule,
				  "a receive of QP %#x failed with %s: %s",
				  execution->target->qp->number, status_name(status),
				  execution->reply->cause);
	if (!protocol_of(execution->target->qp)->provider_flushes)
		receive_complete(execution->target, receive,
				 &(struct completion){ .status = status });
	return false;
}

static bool refuse_access(const struct execution *execution, const struct access *access,
			  enum verdict verdict)
{
	char cause[CAUSE_MAX];

	region_explain(execution->target->space, access, cause);
	return reply_refuse(execution->reply, verdict, RULE_PROTECTION, "%s", cause);
}

static __attribute__((cold)) bool refuse_copy(const struct execution *execution,
					      const struct dma_list *list, enum dma_result result,
					      enum dma_result ours)
{
	const pid_t pid = execution->target->space->process->pid;
	char cause[CAUSE_MAX];

	if (result == DMA_PEER_BUSY)
		return busy(execution);
	if (result == DMA_PEER_DEAD)
		return reply_refuse(execution->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
				    "process %d has died; connect again", pid);
	if (on_demand_explain_list(result == ours ? list : execution->message->data,
				   result == DMA_TARGET_GONE, cause))
		return reply_refuse(execution->reply,
				    result != ours	? LOCAL_MEMORY_GONE
				    : list->unannounced ? ACCESS_VIOLATION
							: OPERATION_FAILED,
				    RULE_PROTECTION, "%s", cause);
	return reply_refuse(execution->reply, result == ours ? OPERATION_FAILED : LOCAL_MEMORY_GONE,
			    RULE_STALE_REGISTRATION,
			    "process %d has unmapped or protected memory that is still registered; "
			    "deregister it first",
			    result == ours ? pid : own_space->process->pid);
}

/* The list is the responder's, and ours is the result that puts the fault there. */
static bool copied(const struct execution *execution, const struct dma_list *list,
		   enum dma_result result, enum dma_result ours)
{
	return likely(result == DMA_DONE) || refuse_copy(execution, list, result, ours);
}

static void complete_receive(const struct execution *execution,
			     const struct receive_request *receive, uint32_t byte_count,
			     const uint8_t *payload)
{
	const struct message *message = execution->message;
	struct completion completion = { .header = message->header,
					 .byte_count = byte_count,
					 .source_qpn = message->source_qpn,
					 .slid = message->slid,
					 .sl = message->sl,
					 .grh = message->grh,
					 .payload = payload };

	receive_complete(execution->target, receive, &completion);
}

static void refuse_length(const struct execution *execution, uint64_t needed, uint64_t room)
{
	const struct target *target = execution->target;

	reply_refuse(execution->reply, INVALID_REQUEST, RULE_LENGTH,
		     "the message needs %" PRIu64
		     " bytes%s, and the receive that process %d posted has %" PRIu64
		     "; post larger receives",
		     needed, qp_type_of(target->qp)->datagram ? ", 40 of them for the GRH" : "",
		     target->space->process->pid, room);
}

/* A datagram and a DDP segment are measured before any key is looked at. */
static bool is_too_long_at_once(const struct execution *execution,
				const struct receive_request *receive, uint64_t needed)
{
	const struct qp_type *type = qp_type_of(execution->target->qp);
	uint64_t room = 0;

	if (!type->datagram && !type->protocol->is_stream)
		return false;
	for (uint32_t i = 0; i < receive->list.count; i++)
		room += receive->list.buffers[i].length;
	if (likely(room >= needed))
		return false;
	refuse_length(execution, needed, room);
	/* A datagram is only dropped, and the receive kept for the next. */
	if (type->datagram)
		target_leave_note(execution->target, RULE_LENGTH,
				  "QP %#x has dropped a datagram: %s",
				  execution->target->qp->number, execution->reply->cause);
	else
		fail_receive(execution, receive, IBV_WC_LOC_LEN_ERR);
	return true;
}

/* Checks as much of the scatter list as the first `needed` bytes take. */
static bool scatter(const struct execution *execution, const struct receive_request *receive,
		    uint64_t needed, struct dma_list *list)
{
	const struct target *target = execution->target;
	const uint32_t pd = receive_pd(target);

	for (uint32_t i = 0; i < receive->list.count && list->length < needed; i++) {
		const struct buffer *buffer = &receive->list.buffers[i];
		const struct access access = { .key = buffer->key,
					       .pd = pd,
					       .rights = IBV_ACCESS_LOCAL_WRITE,
					       .iova = buffer->address,
					       .length =
						       MIN(buffer->length, needed - list->length) };
		const enum access_result result =
			buffer->length ? dma_add(list, &access) : ACCESS_GRANTED;

		if (unlikely(result == ACCESS_BUSY))
			return busy(execution);
		if (unlikely(result == ACCESS_REFUSED)) {
			refuse_access(execution, &access, OPERATION_FAILED);
			return fail_receive(execution, receive, IBV_WC_LOC_PROT_ERR);
		}
	}
	if (unlikely(diag_options.check) &&
	    !target_check_receive(target, receive, list, execution->reply))
		return fail_receive(execution, receive, IBV_WC_LOC_PROT_ERR);
	if (likely(list->length >= needed))
		return true;
	refuse_length(execution, needed, list->length);
	return fail_receive(execution, receive, IBV_WC_LOC_LEN_ERR);
}

static bool invalidate(const struct execution *execution, const struct receive_request *receive)
{
	const uint32_t key = execution->message->header->invalidate_key;
	const char *cause =
		window_invalidate(execution->target->space, key, execution->target->qp->pd,
				  execution->target->qp->number);

	if (!cause)
		return true;
	reply_refuse(execution->reply, ACCESS_VIOLATION, RULE_PROTECTION,
		     "key %#x cannot be invalidated: %s", key, cause);
	fail_receive(execution, receive, IBV_WC_LOC_ACCESS_ERR);
	/* InfiniBand's error class J: the responder fails, and sends no NAK. */
	if (execution->reply->completed && !protocol_of(execution->target->qp)->is_stream) {
		execution->reply->verdict = UNANSWERED;
		execution->reply->fatal = true;
	}
	return false;
}

static bool execute_send(const struct execution *execution)
{
	const struct message *message = execution->message;
	struct responder *responder = &execution->target->qp->responder;
	const uint32_t offset =
		qp_type_of(execution->target->qp)->datagram ? GRH_BYTES : responder->offset;
	const uint64_t end = (uint64_t)offset + message->length;
	struct receive_request receive;
	enum dma_result result = DMA_DONE;
	uint8_t payload[CQE_PAYLOAD_MAX];
	bool in_cqe;
	DMA_LIST(list, execution->target->space);

	if (!take_receive(execution, &receive) || is_too_long_at_once(execution, &receive, end) ||
	    !scatter(execution, &receive, end, &list))
		return false;
	in_cqe = message->first && message->last &&
		 receive_goes_in_cqe(execution->target, &receive, &list);
	if (message->grh)
		result = dma_write(&list, 0, message->grh, GRH_BYTES);
	if (in_cqe)
		result = dma_read(payload, message->data, message->data_offset, message->length);
	else if (likely(result == DMA_DONE))
		result = dma_copy(&list, offset, message->data, message->data_offset,
				  message->length);
	dma_end(&list);
	if (unlikely(!copied(execution, &list, result, DMA_TARGET_GONE)))
		return result == DMA_TARGET_GONE &&
		       fail_receive(execution, &receive, IBV_WC_LOC_PROT_ERR);
	if (!message->last)
		return true;
	if (unlikely(message->header->has_invalidate) && !invalidate(execution, &receive))
		return false;
	complete_receive(execution, &receive, end, in_cqe ? payload : NULL);
	return true;
}

/* Checks a one-sided access, and lists its bytes. */
static bool reach(const struct execution *execution, unsigned int right, uint32_t rkey,
		  uint64_t address, uint32_t checked, struct dma_list *list)
{
	const struct target *target = execution->target;
	const struct qp_state *qp = target->qp;
	const struct access access = { .key = rkey,
				       .pd = qp->pd,
				       .qpn = qp->number,
				       .rights = right,
				       .iova = address,
				       .length = checked };
	enum access_result result;

	list->unannounced = true;
	/* From this one number the CM makes both the rights and the depth. */
	if (unlikely(right != IBV_ACCESS_REMOTE_WRITE && !qp->attr.max_dest_rd_atomic &&
		     qp->cm_call))
		return reply_refuse(execution->reply, INVALID_REQUEST, RULE_LIMIT,
				    "QP %#x in process %d takes no reads or atomics; raise "
				    "responder_resources above 0 in the parameters of its %s()",
				    qp->number, target->space->process->pid,
				    cm_call_name(qp->cm_call));
	if (unlikely(!(qp->attr.qp_access_flags & right)))
		return reply_refuse(execution->reply, INVALID_REQUEST, RULE_PROTECTION,
				    "QP %#x in process %d has qp_access_flags %#x; add %s there",
				    qp->number, target->space->process->pid,
				    qp->attr.qp_access_flags, access_right_name(right));
	if (unlikely(right != IBV_ACCESS_REMOTE_WRITE && !qp->attr.max_dest_rd_atomic))
		return reply_refuse(execution->reply, INVALID_REQUEST, RULE_LIMIT,
				    "QP %#x in process %d takes no reads or atomics; give it a "
				    "max_dest_rd_atomic of at least 1",
				    qp->number, target->space->process->pid);
	/* The key of an empty access is not looked at. */
	if (!checked)
		return true;
	result = dma_add(list, &access);
	if (unlikely(result != ACCESS_GRANTED))
		return result == ACCESS_BUSY ? busy(execution)
					     : refuse_access(execution, &access, ACCESS_VIOLATION);
	if (unlikely(diag_options.check))
		target_check_memory(target, list);
	return true;
}

static bool execute_write(const struct execution *execution)
{
	const struct message *message = execution->message;
	struct responder *responder = &execution->target->qp->responder;
	const bool notifies = message->last && message->header->has_immediate;
	/* The receive is looked for before the key, unless the key came in an earlier packet. */
	const bool receive_is_first =
		notifies && message->first && !message->packet_bytes &&
		(execution->target->qp->attr.qp_access_flags & IBV_ACCESS_REMOTE_WRITE);
	struct receive_request receive;
	uint32_t left;
	DMA_LIST(list, execution->target->space);

	if (message->first) {
		responder->rkey = message->header->rkey;
		responder->remote_address = message->header->remote_address;
		responder->length = message->total_length;
	}
	left = responder->length - responder->offset;
	if (unlikely(message->last ? message->length != left : message->length >= left))
		return reply_refuse(
			execution->reply, INVALID_REQUEST, RULE_LENGTH,
			"a packet brings %u bytes of a write that has %u left; the sender is "
			"at fault",
			message->length, left);
	if (receive_is_first && !take_receive(execution, &receive))
		return false;
	if (!reach(execution, IBV_ACCESS_REMOTE_WRITE, responder->rkey,
		   responder->remote_address + responder->offset, left, &list))
		return receive_is_first && execution->reply->verdict == ACCESS_VIOLATION &&
		       qp_type_of(execution->target->qp)->reliable &&
		       fail_receive(execution, &receive, IBV_WC_LOC_ACCESS_ERR);
	if (notifies && !receive_is_first && !take_receive(execution, &receive))
		return false;
	if (!copied(execution, &list, place_write(execution->target, &list, message),
		    DMA_TARGET_GONE))
		return false;
	dma_end(&list);
	if (notifies)
		complete_receive(execution, &receive, responder->length, NULL);
	return true;
}

static bool execute_read(const struct execution *execution)
{
	const struct message *message = execution->message;
	DMA_LIST(list, execution->target->space);

	return reach(execution, IBV_ACCESS_REMOTE_READ, message->header->rkey,
		     message->header->remote_address, message->total_length, &list) &&
	       copied(execution, &list,
		      dma_copy(message->data, message->data_offset, &list, 0, message->length),
		      DMA_SOURCE_GONE);
}

static bool execute_atomic(const struct execution *execution)
{
	const struct request_header *header = execution->message->header;
	struct responder *responder = &execution->target->qp->responder;
	const unsigned int replay = responder->next_replay % ATOMIC_REPLAYS;
	DMA_LIST(word, execution->target->space);

	if (header->remote_address % sizeof(uint64_t))
		return reply_refuse(execution->reply, INVALID_REQUEST, RULE_BAD_REQUEST,
				    "remote address %#" PRIx64
				    " is not a multiple of 8; align the word",
				    header->remote_address);
	if (!reach(execution, IBV_ACCESS_REMOTE_ATOMIC, header->rkey, header->remote_address,
		   sizeof(uint64_t), &word))
		return false;
	if (!copied(execution, &word,
		    atomic_update(execution->target, &word, header, &execution->reply->original),
		    DMA_TARGET_GONE))
		return false;
	responder->replay_psns[replay] = execution->message->psn + 1;
	responder->replay_values[replay] = execution->reply->original;
	responder->next_replay++;
	return true;
}

/* The answer was lost, so the requester has sent it again. Only a read is carried out twice. */
static void repeat(const struct execution *execution)
{
	const struct responder *responder = &execution->target->qp->responder;
	const struct message *message = execution->message;

	if (message->header->operation == OP_READ)
		execute_read(execution);
	if (!is_atomic(message->header))
		return;
	for (unsigned int age = 1; age <= ATOMIC_REPLAYS; age++) {
		const unsigned int i = (responder->next_replay - age) % ATOMIC_REPLAYS;

		if (responder->replay_psns[i] == message->psn + 1) {
			execution->reply->original = responder->replay_values[i];
			return;
		}
	}
	reply_refuse(execution->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
		     "PSN %#x repeats an atomic whose answer is forgotten; keep max_rd_atomic "
		     "within the "
		     "peer's max_dest_rd_atomic",
		     message->psn);
}

static bool is_in_sequence(const struct execution *execution)
{
	const struct qp_state *qp = execution->target->qp;
	const struct responder *responder = &qp->responder;
	const struct message *message = execution->message;
	const uint32_t behind = (responder->expected_psn - message->psn) & PSN_MASK;

	/* Without acknowledgements, the first packet of a message starts afresh. */
	if (message->first && !qp_type_of(qp)->reliable)
		return true;
	if (unlikely(behind)) {
		if (qp_type_of(qp)->reliable && behind <= responder->history)
			repeat(execution);
		else
			reply_refuse(execution->reply, OUT_OF_SEQUENCE, RULE_UNREACHABLE_PEER,
				     "QP %#x in process %d expects PSN %#x and gets %#x; make its "
				     "rq_psn "
				     "this side's sq_psn",
				     qp->number, execution->target->space->process->pid,
				     responder->expected_psn, message->psn);
		return false;
	}

	if (likely(message->first ? !responder->in_message
				  : responder->in_message &&
					    responder->operation == message->header->operation))
		return true;
	return reply_refuse(
		execution->reply, INVALID_REQUEST, RULE_BAD_REQUEST,
		"the packet with PSN %#x does not follow from the one before; the sender is "
		"at fault",
		message->psn);
}

static bool is_listening(const struct execution *execution)
{
	const struct target *target = execution->target;
	const struct qp_state *qp = target->qp;
	const struct message *message = execution->message;
	const enum ibv_qp_state state = atomic_load_explicit(&qp->state, memory_order_relaxed);
	const pid_t pid = target->space->process->pid;

	if (unlikely(!state_receives(state)))
		return reply_refuse(
			execution->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			"QP %#x in process %d is in %s; %s", qp->number, pid, qp_state_name(state),
			state == IBV_QPS_ERR ? "find out why it failed, and connect again"
					     : "move it to RTR before sending to it");
	if (unlikely(message->qp_type != qp_type_of(qp)->requester_type))
		return reply_refuse(
			execution->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			"QP %#x in process %d is of type %s, and this one %s; %s", qp->number, pid,
			qp_type_name(qp->type), qp_type_name(message->qp_type),
			qp_type_of(qp)->is_dynamic || message->qp_type == QPT_DC_INITIATOR
				? "send from a DCI to a DCT"
				: "connect like to like");
	if (unlikely(message->bad_pkey || qp->attr.pkey_index)) {
		port_count(target_port(target), PORT_BAD_PKEY);
		return reply_refuse(execution->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
				    "this QP and QP %#x in process %d share no partition; give "
				    "both pkey_index 0",
				    qp->number, pid);
	}
	if (unlikely(qp_type_of(qp)->datagram && message->header->qkey != qp->attr.qkey)) {
		port_count(target_port(target), PORT_QKEY_VIOLATIONS);
		return reply_refuse(
			execution->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			"QP %#x in process %d has Q_Key %#x, not %#x; set remote_qkey to that",
			qp->number, pid, qp->attr.qkey, message->header->qkey);
	}
	if (unlikely(qp_type_of(qp)->is_dynamic && message->header->dc_key != qp->dc_key))
		return reply_refuse(execution->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
				    "DCT %#x in process %d has the key %#" PRIx64 ", not %#" PRIx64
				    "; send with its dct_access_key",
				    qp->number, pid, qp->dc_key, message->header->dc_key);
	return true;
}

static bool execute(const struct execution *execution)
{
	switch (execution->message->header->operation) {
	case OP_SEND:
		return execute_send(execution);
	case OP_WRITE:
		return execute_write(execution);
	case OP_READ:
		return execute_read(execution);
	default:
		return execute_atomic(execution);
	}
}

/* The size of the next part. What only awaits a receive can be placed in one go. */
static uint32_t part_length(const struct message *message, uint32_t done, bool awaits_receive)
{
	const uint32_t left = message->length - done, size = message->packet_bytes;

	return awaits_receive && left > size ? (left - 1) / size * size : MIN(left, size);
}

/*
 * A send or write that stands for several packets has been refused as a whole. A responder takes
 * them one by one, so those before the one at fault are placed, and the NAK names that one.
 */
static __attribute__((cold)) bool execute_by_packets(const struct execution *execution)
{
	const struct message *whole = execution->message;
	struct responder *responder = &execution->target->qp->responder;
	const bool awaits_receive = execution->reply->verdict == NO_RECEIVE;
	const bool stand_alone = whole->header->operation == OP_WRITE &&
				 protocol_of(execution->target->qp)->is_stream;
	struct request_header header = *whole->header;
	struct message part = *whole;
	const struct execution step = { execution->target, &part, execution->reply };

	if (awaits_receive && header.operation == OP_SEND)
		return false;
	if (awaits_receive && responder->placed_psn == whole->psn + 1) {
		execution->reply->refused_at = part_length(whole, 0, true);
		return false;
	}
	responder->placed_psn = awaits_receive ? whole->psn + 1 : 0;
	part.header = &header;
	part.packet_bytes = 0;
	for (uint32_t done = 0; done < whole->length; done += part.length) {
		part.length = part_length(whole, done, awaits_receive);
		part.data_offset = whole->data_offset + done;
		part.first = stand_alone || !done;
		part.last = stand_alone || done + part.length == whole->length;
		responder->offset = stand_alone ? 0 : done;
		if (stand_alone) {
			header.remote_address = whole->header->remote_address + done;
			part.total_length = part.length;
		}
		execution->reply->verdict = ACCEPTED;
		if (!execute(&step)) {
			execution->reply->refused_at = done;
			return false;
		}
	}
	return true;
}

/* Whether the responder itself has found fault with the request, or has no receive for it. */
static bool is_refusal(enum verdict verdict)
{
	return verdicts[verdict].recovery == RECOVERY_REMOTE_ERROR ||
	       verdicts[verdict].recovery == RECOVERY_AFTER_RNR;
}

static bool execute_counted(const struct execution *execution)
{
	struct object_tables *tables = tables_of(execution->target->space);
	const bool counted =
		unlikely(tables->counts_writes) && execution->message->header->operation != OP_READ;
	bool done;

	if (counted) {
		tables->writes_begun++;
		if (execution->message->header->operation != OP_SEND)
			tables->one_sided_writes++;
	}
	done = execute(execution);
	if (unlikely(!done) && execution->message->packet_bytes &&
	    is_refusal(execution->reply->verdict))
		done = execute_by_packets(execution);
	/* A send that has found no receive has written nothing, however often it is tried. */
	if (counted && execution->reply->verdict == NO_RECEIVE && !execution->reply->refused_at)
		tables->writes_begun--;
	else if (counted)
		tables->writes_ended++;
	return done;
}

static void advance(struct responder *responder, const struct message *message)
{
	responder_advance(responder, message->psn, message->packets, message->last);
	responder->in_message = !message->last;
	responder->operation = message->header->operation;
	responder->offset += message->length;
	responder->placed_psn = 0;
}

void responder_execute(const struct target *target, const struct message *message,
		       struct reply *reply)
{
	const struct execution execution = { target, message, reply };
	struct qp_state *qp = target->qp;

	reply->verdict = ACCEPTED;
	if (likely(is_listening(&execution) && is_in_sequence(&execution))) {
		if (unlikely(!qp->responder.established)) {
			qp->responder.established = true;
			if (qp->state == IBV_QPS_RTR && qp_type_of(qp)->raises_comm_est)
				async_raise(target->space, &qp->async, IBV_EVENT_COMM_EST);
		}
		if (message->first)
			qp->responder.offset = 0;
		if (likely(execute_counted(&execution))) {
			advance(&qp->responder, message);
			return;
		}
	}
	/* An unreliable responder drops what it cannot place, unless a receive was spoilt. */
	if (verdicts[reply->verdict].recovery == RECOVERY_REMOTE_ERROR)
		reply->fatal = qp_type_of(qp)->reliable || reply->completed;
	else if (reply->verdict == NO_RECEIVE)
		reply->fatal = protocol_of(qp)->is_stream;
}

void responder_refuse_packets(const struct target *target, const struct message *message,
			      struct reply *reply)
{
	struct message first = *message;
	const struct execution execution = { target, &first, reply };
	const struct qp_type *type = qp_type_of(target->qp);
	struct receive_request receive;

	first.packet_bytes = 0;
	reply->fatal = type->reliable;
	if (type->reliable && !type->request_names_srq && message->header->operation == OP_SEND &&
	    take_receive(&execution, &receive))
		fail_receive(&execution, &receive, IBV_WC_REM_INV_REQ_ERR);
}

void responder_fail(const struct target *target, const struct message *message,
		    const struct reply *reply)
{
	const struct qp_protocol *protocol = protocol_of(target->qp);
	const bool has_cqe = reply->completed && !protocol->provider_flushes;
	/* One requester's mistake ends only its own connection. */
	const bool survives = qp_type_of(target->qp)->is_dynamic;

	if (!survives && !reply->completed && (target->space != own_space || message->from_outside))
		target_leave_note(
			target, reply->rule, "QP %#x has failed on a %s from QP %#x: %s%s",
			target->qp->number, operation_name(message->header), message->source_qpn,
			reply->cause,
			reply->verdict == NO_RECEIVE ? "; post receives before the peer sends"
						     : "");
	if (reply->verdict == INVALID_REQUEST)
		port_count(target_port(target), PORT_RQ_INVALID_REQUEST);
	else if (reply->verdict == ACCESS_VIOLATION)
		port_count(target_port(target), PORT_RQ_REMOTE_ACCESS);
	if (survives)
		return;
	target_fail(target,
		    has_cqe ? NO_EVENT : protocol->failure_event(message->header, reply->verdict));
}
