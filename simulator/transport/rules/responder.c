// SPDX-License-Identifier: MIT
/*
 * The responder's rules, for every adapter and every link. It runs in the requester's process when
 * both are on this machine, so it touches nothing but the target's shared state.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "simulator/observe/check/check.h"
#include "simulator/transport/internal.h"

struct job {
	const struct target *target;
	const struct message *message;
	struct reply *reply;
};

void reply_set(struct reply *reply, enum verdict verdict, enum diag_rule rule, const char *format,
	       ...)
{
	va_list arguments;

	reply->verdict = verdict;
	reply->rule = rule;
	reply->fatal = reply->completed = false;
	va_start(arguments, format);
	vsnprintf(reply->cause, sizeof(reply->cause), format, arguments);
	va_end(arguments);
}

static bool busy(const struct job *job)
{
	return reply_refuse(job->reply, RESPONDER_BUSY, RULE_STOPPED_PEER,
			    "a stopped process holds up QP %#x in process %d; continue it",
			    job->target->qp->number, job->target->space->process->pid);
}

static bool no_receive(const struct job *job)
{
	const struct qp_state *qp = job->target->qp;
	const struct receive_queue *queue =
		qp->srq ? &srq_state_at(job->target->space, qp->srq)->queue : &qp->queue;

	job->reply->rnr_timer = qp->attr.min_rnr_timer;
	return reply_refuse(job->reply, NO_RECEIVE, RULE_NO_RECEIVE,
			    "the %s of QP %#x in process %d is empty, after %u receives",
			    qp->srq ? "SRQ" : "receive queue", qp->number,
			    job->target->space->process->pid, queue->cursor.taken);
}

static bool take_receive(const struct job *job, struct receive_request *receive)
{
	if (unlikely(!receive_is_ready(job->target)))
		return busy(job);
	return likely(receive_fetch(job->target, receive)) || no_receive(job);
}

/* The reply has been refused; the receive that the message took learns of it too. */
static bool fail_receive(const struct job *job, const struct receive_request *receive,
			 enum ibv_wc_status status)
{
	job->reply->completed = true;
	/* The note goes first, since the program may exit as soon as it sees the CQE. */
	if (job->target->space != own_space || job->message->from_outside ||
	    !is_reliable(job->target->qp->type))
		target_leave_note(job->target, job->reply->rule,
				  "a receive of QP %#x failed with %s: %s", job->target->qp->number,
				  status_name(status), job->reply->cause);
	if (target_adapter(job->target)->spec.link != LINK_IWARP)
		receive_complete(job->target, receive, &(struct completion){ .status = status });
	return false;
}

static bool refuse_access(const struct job *job, const struct access *access, enum verdict verdict)
{
	char cause[CAUSE_MAX];

	region_explain(job->target->space, access, cause);
	return reply_refuse(job->reply, verdict, RULE_PROTECTION, "%s", cause);
}

/* ours is the result that puts the fault on the responder's side. */
static bool copied(const struct job *job, enum dma_result result, enum dma_result ours)
{
	const pid_t pid = job->target->space->process->pid;

	if (likely(result == DMA_DONE))
		return true;
	if (result == DMA_PEER_BUSY)
		return busy(job);
	if (result == DMA_PEER_DEAD)
		return reply_refuse(job->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
				    "process %d has died; connect again", pid);
	return reply_refuse(job->reply, result == ours ? OPERATION_FAILED : LOCAL_MEMORY_GONE,
			    RULE_STALE_REGISTRATION,
			    "process %d has unmapped or protected memory that is still registered; "
			    "deregister it first",
			    result == ours ? pid : own_space->process->pid);
}

static void complete_receive(const struct job *job, const struct receive_request *receive,
			     uint32_t byte_count)
{
	const struct message *message = job->message;
	struct completion completion = { .header = message->header,
					 .byte_count = byte_count,
					 .source_qpn = message->source_qpn,
					 .slid = message->slid,
					 .sl = message->sl,
					 .has_grh = message->grh };

	receive_complete(job->target, receive, &completion);
}

/* Checks as much of the scatter list as the first `needed` bytes take. */
static bool scatter(const struct job *job, const struct receive_request *receive, uint64_t needed,
		    struct dma_list *list)
{
	const struct target *target = job->target;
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
			return busy(job);
		if (unlikely(result == ACCESS_REFUSED)) {
			refuse_access(job, &access, OPERATION_FAILED);
			return fail_receive(job, receive, IBV_WC_LOC_PROT_ERR);
		}
	}
	if (diag_checks(RULE_STALE_REGISTRATION))
		check_target_memory(target, list);
	if (likely(list->length >= needed))
		return true;
	reply_refuse(job->reply, INVALID_REQUEST, RULE_LENGTH,
		     "the message needs %" PRIu64
		     " bytes%s, and the receive that process %d posted has "
		     "%" PRIu64 "; post larger receives",
		     needed, target->qp->type == IBV_QPT_UD ? ", 40 of them for the GRH" : "",
		     target->space->process->pid, list->length);
	return fail_receive(job, receive, IBV_WC_LOC_LEN_ERR);
}

static bool invalidate(const struct job *job, const struct receive_request *receive)
{
	const uint32_t key = job->message->header->invalidate_key;
	const char *cause = window_invalidate(job->target->space, key, job->target->qp->pd);

	if (!cause)
		return true;
	reply_refuse(job->reply, ACCESS_VIOLATION, RULE_PROTECTION,
		     "key %#x cannot be invalidated: %s", key, cause);
	return fail_receive(job, receive, IBV_WC_LOC_ACCESS_ERR);
}

static bool execute_send(const struct job *job)
{
	const struct message *message = job->message;
	struct responder *responder = &job->target->qp->responder;
	const uint32_t offset = job->target->qp->type == IBV_QPT_UD ? GRH_BYTES : responder->offset;
	const uint64_t end = (uint64_t)offset + message->length;
	struct receive_request receive;
	enum dma_result result = DMA_DONE;
	DMA_LIST(list, job->target->space);

	if (!take_receive(job, &receive) || !scatter(job, &receive, end, &list))
		return false;
	if (message->grh)
		result = dma_write(&list, 0, message->grh, GRH_BYTES);
	if (likely(result == DMA_DONE))
		result = dma_copy(&list, offset, message->data, message->data_offset,
				  message->length);
	dma_end(&list);
	if (unlikely(!copied(job, result, DMA_TARGET_GONE)))
		return result == DMA_TARGET_GONE &&
		       fail_receive(job, &receive, IBV_WC_LOC_PROT_ERR);
	if (!message->last)
		return true;
	if (unlikely(message->header->has_invalidate) && !invalidate(job, &receive))
		return false;
	complete_receive(job, &receive, end);
	return true;
}

/* Checks a one-sided access, and lists its bytes. */
static bool reach(const struct job *job, unsigned int right, uint32_t rkey, uint64_t address,
		  uint32_t checked, struct dma_list *list)
{
	const struct target *target = job->target;
	const struct qp_state *qp = target->qp;
	const struct access access = { .key = rkey,
				       .pd = qp->pd,
				       .qpn = qp->number,
				       .rights = right,
				       .iova = address,
				       .length = checked };
	enum access_result result;

	list->unannounced = true;
	if (unlikely(!(qp->attr.qp_access_flags & right)))
		return reply_refuse(job->reply, INVALID_REQUEST, RULE_PROTECTION,
				    "QP %#x in process %d has qp_access_flags %#x; add %s there",
				    qp->number, target->space->process->pid,
				    qp->attr.qp_access_flags, access_right_name(right));
	if (unlikely(right != IBV_ACCESS_REMOTE_WRITE && !qp->attr.max_dest_rd_atomic))
		return reply_refuse(job->reply, INVALID_REQUEST, RULE_LIMIT,
				    "QP %#x in process %d takes no reads or atomics; give it a "
				    "max_dest_rd_atomic, or responder_resources, of at least 1",
				    qp->number, target->space->process->pid);
	/* The key of an empty access is not looked at. */
	if (!checked)
		return true;
	result = dma_add(list, &access);
	if (unlikely(result != ACCESS_GRANTED))
		return result == ACCESS_BUSY ? busy(job)
					     : refuse_access(job, &access, ACCESS_VIOLATION);
	if (diag_checks(RULE_STALE_REGISTRATION))
		check_target_memory(target, list);
	return true;
}

static bool execute_write(const struct job *job)
{
	const struct message *message = job->message;
	struct responder *responder = &job->target->qp->responder;
	const bool notifies = message->last && message->header->has_immediate;
	struct receive_request receive;
	uint32_t left;
	DMA_LIST(list, job->target->space);

	if (message->first) {
		responder->rkey = message->header->rkey;
		responder->remote_address = message->header->remote_address;
		responder->length = message->total_length;
	}
	left = responder->length - responder->offset;
	if (unlikely(message->last ? message->length != left : message->length >= left))
		return reply_refuse(
			job->reply, INVALID_REQUEST, RULE_LENGTH,
			"a packet brings %u bytes of a write that has %u left; the sender is "
			"at fault",
			message->length, left);
	if (!reach(job, IBV_ACCESS_REMOTE_WRITE, responder->rkey,
		   responder->remote_address + responder->offset, left, &list))
		return false;
	if (notifies && !take_receive(job, &receive))
		return false;
	if (!copied(job, dma_copy(&list, 0, message->data, message->data_offset, message->length),
		    DMA_TARGET_GONE))
		return false;
	dma_end(&list);
	if (notifies)
		complete_receive(job, &receive, responder->length);
	return true;
}

static bool execute_read(const struct job *job)
{
	const struct message *message = job->message;
	DMA_LIST(list, job->target->space);

	return reach(job, IBV_ACCESS_REMOTE_READ, message->header->rkey,
		     message->header->remote_address, message->total_length, &list) &&
	       copied(job, dma_copy(message->data, message->data_offset, &list, 0, message->length),
		      DMA_SOURCE_GONE);
}

static enum dma_result update(const struct dma_list *word, const struct request_header *header,
			      uint64_t *original)
{
	uint64_t *mapped = (uint64_t *)word->pieces[0].mapped;
	enum dma_result result;
	uint64_t value;

	if (mapped && header->operation == OP_FETCH_ADD) {
		*original = __atomic_fetch_add(mapped, header->swap_or_add, __ATOMIC_SEQ_CST);
		return DMA_DONE;
	}
	if (mapped) {
		*original =
			__sync_val_compare_and_swap(mapped, header->compare, header->swap_or_add);
		return DMA_DONE;
	}
	result = dma_read(original, word, 0, sizeof(*original));
	if (result != DMA_DONE)
		return result == DMA_SOURCE_GONE ? DMA_TARGET_GONE : result;
	if (header->operation == OP_COMPARE_SWAP && *original != header->compare)
		return DMA_DONE;
	value = header->swap_or_add + (header->operation == OP_FETCH_ADD ? *original : 0);
	return dma_write(word, 0, &value, sizeof(value));
}

/* A copy that a dead holder had asked for may be still to come. */
static bool lock_word(struct space *space, struct fabric_lock *lock)
{
	const enum lock_result result = fabric_try_lock(lock);

	if (result == LOCK_TAKEN_FROM_DEAD)
		bounces_settle(space);
	return result != LOCK_BUSY;
}

/*
 * Even a mapped word takes a lock, as another region may reach it by copying. Memory that processes
 * share has an address in each, so only the adapter's lock covers it.
 */
static enum dma_result update_locked(const struct job *job, const struct dma_list *word)
{
	struct space *space = job->target->space;
	const uint32_t hash = word->pieces[0].address * UINT64_C(0x9e3779b97f4a7c15) >> 32;
	struct fabric_lock *lock = &space->file->atomic_locks[hash % ATOMIC_LOCKS];
	struct fabric_lock *shared_lock = word->pieces[0].region->has_shared_memory
						  ? &target_adapter(job->target)->atomics
						  : NULL;
	enum dma_result result = DMA_PEER_BUSY;

	if (!lock_word(space, lock))
		return result;
	if (!shared_lock || lock_word(space, shared_lock)) {
		result = update(word, job->message->header, &job->reply->original);
		if (shared_lock)
			fabric_unlock(shared_lock);
	}
	fabric_unlock(lock);
	return result;
}

static bool execute_atomic(const struct job *job)
{
	const struct request_header *header = job->message->header;
	struct responder *responder = &job->target->qp->responder;
	const unsigned int replay = responder->next_replay % ATOMIC_REPLAYS;
	DMA_LIST(word, job->target->space);

	if (header->remote_address % sizeof(uint64_t))
		return reply_refuse(job->reply, INVALID_REQUEST, RULE_BAD_REQUEST,
				    "remote address %#" PRIx64
				    " is not a multiple of 8; align the word",
				    header->remote_address);
	if (!reach(job, IBV_ACCESS_REMOTE_ATOMIC, header->rkey, header->remote_address,
		   sizeof(uint64_t), &word))
		return false;
	if (!copied(job, update_locked(job, &word), DMA_TARGET_GONE))
		return false;
	responder->replay_psns[replay] = job->message->psn + 1;
	responder->replay_values[replay] = job->reply->original;
	responder->next_replay++;
	return true;
}

/* The answer was lost, so the requester has sent it again. Only a read is carried out twice. */
static void repeat(const struct job *job)
{
	const struct responder *responder = &job->target->qp->responder;
	const struct message *message = job->message;

	if (message->header->operation == OP_READ)
		execute_read(job);
	if (!is_atomic(message->header))
		return;
	for (unsigned int age = 1; age <= ATOMIC_REPLAYS; age++) {
		const unsigned int i = (responder->next_replay - age) % ATOMIC_REPLAYS;

		if (responder->replay_psns[i] == message->psn + 1) {
			job->reply->original = responder->replay_values[i];
			return;
		}
	}
	reply_refuse(job->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
		     "PSN %#x repeats an atomic whose answer is forgotten; keep max_rd_atomic "
		     "within the "
		     "peer's max_dest_rd_atomic",
		     message->psn);
}

static bool is_in_sequence(const struct job *job)
{
	const struct qp_state *qp = job->target->qp;
	const struct responder *responder = &qp->responder;
	const struct message *message = job->message;
	const uint32_t behind = (responder->expected_psn - message->psn) & PSN_MASK;

	/* Without acknowledgements, the first packet of a message starts afresh. */
	if (message->first && !is_reliable(qp->type))
		return true;
	if (unlikely(behind)) {
		if (is_reliable(qp->type) && behind <= responder->history)
			repeat(job);
		else
			reply_refuse(job->reply, OUT_OF_SEQUENCE, RULE_UNREACHABLE_PEER,
				     "QP %#x in process %d expects PSN %#x and gets %#x; make its "
				     "rq_psn "
				     "this side's sq_psn",
				     qp->number, job->target->space->process->pid,
				     responder->expected_psn, message->psn);
		return false;
	}

	if (likely(message->first ? !responder->in_message
				  : responder->in_message &&
					    responder->operation == message->header->operation))
		return true;
	return reply_refuse(
		job->reply, INVALID_REQUEST, RULE_BAD_REQUEST,
		"the packet with PSN %#x does not follow from the one before; the sender is "
		"at fault",
		message->psn);
}

static bool is_listening(const struct job *job)
{
	const struct target *target = job->target;
	const struct qp_state *qp = target->qp;
	const struct message *message = job->message;
	const enum ibv_qp_state state = atomic_load_explicit(&qp->state, memory_order_relaxed);
	const pid_t pid = target->space->process->pid;

	if (unlikely(state < IBV_QPS_RTR || state == IBV_QPS_ERR))
		return reply_refuse(
			job->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			"QP %#x in process %d is in %s; %s", qp->number, pid, qp_state_name(state),
			state == IBV_QPS_ERR ? "find out why it failed, and connect again"
					     : "move it to RTR before sending to it");
	if (unlikely(message->qp_type !=
			     (qp->type == IBV_QPT_XRC_RECV ? IBV_QPT_XRC_SEND : qp->type) ||
		     qp->type == IBV_QPT_XRC_SEND))
		return reply_refuse(
			job->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			"QP %#x in process %d is of type %s, and this one %s; connect like to like",
			qp->number, pid, qp_type_name(qp->type), qp_type_name(message->qp_type));
	if (unlikely(message->bad_pkey || qp->attr.pkey_index)) {
		port_count(&target_adapter(target)->ports[qp->attr.port_num - 1], PORT_BAD_PKEY);
		return reply_refuse(job->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
				    "this QP and QP %#x in process %d share no partition; give "
				    "both pkey_index 0",
				    qp->number, pid);
	}
	if (unlikely(qp->type == IBV_QPT_UD && message->header->qkey != qp->attr.qkey)) {
		port_count(&target_adapter(target)->ports[qp->attr.port_num - 1],
			   PORT_QKEY_VIOLATIONS);
		return reply_refuse(
			job->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			"QP %#x in process %d has Q_Key %#x, not %#x; set remote_qkey to that",
			qp->number, pid, qp->attr.qkey, message->header->qkey);
	}
	return true;
}

static bool execute(const struct job *job)
{
	switch (job->message->header->operation) {
	case OP_SEND:
		return execute_send(job);
	case OP_WRITE:
		return execute_write(job);
	case OP_READ:
		return execute_read(job);
	default:
		return execute_atomic(job);
	}
}

static bool execute_counted(const struct job *job)
{
	struct object_tables *tables = tables_of(job->target->space);
	const bool counted =
		unlikely(tables->counts_writes) && job->message->header->operation != OP_READ;
	bool done;

	if (counted)
		tables->writes_begun++;
	done = execute(job);
	if (counted)
		tables->writes_ended++;
	return done;
}

static void advance(struct responder *responder, const struct message *message)
{
	responder_advance(responder, message->psn, message->packets, message->last);
	responder->in_message = !message->last;
	responder->operation = message->header->operation;
	responder->offset += message->length;
}

void responder_execute(const struct target *target, const struct message *message,
		       struct reply *reply)
{
	const struct job job = { target, message, reply };
	struct qp_state *qp = target->qp;

	reply->verdict = ACCEPTED;
	if (likely(is_listening(&job) && is_in_sequence(&job))) {
		if (unlikely(!qp->responder.established)) {
			qp->responder.established = true;
			if (qp->state == IBV_QPS_RTR &&
			    (qp->type == IBV_QPT_RC || qp->type == IBV_QPT_UC))
				async_raise(target->space, &qp->async, IBV_EVENT_COMM_EST);
		}
		if (message->first)
			qp->responder.offset = 0;
		if (likely(execute_counted(&job))) {
			advance(&qp->responder, message);
			return;
		}
	}
	/* An unreliable responder drops what it cannot place, unless a receive was spoilt. */
	if (reply->verdict >= INVALID_REQUEST && reply->verdict <= OPERATION_FAILED)
		reply->fatal = is_reliable(qp->type) || reply->completed;
	else if (reply->verdict == NO_RECEIVE)
		reply->fatal = target_adapter(target)->spec.link == LINK_IWARP;
}

static enum ibv_event_type event_for(const struct target *target, const struct message *message,
				     enum verdict verdict)
{
	if (target_adapter(target)->spec.link == LINK_IWARP &&
	    message->header->operation != OP_SEND)
		return IBV_EVENT_QP_REQ_ERR;
	if (verdict == ACCESS_VIOLATION)
		return IBV_EVENT_QP_ACCESS_ERR;
	return verdict == INVALID_REQUEST && target_adapter(target)->spec.link != LINK_IWARP
		       ? IBV_EVENT_QP_REQ_ERR
		       : IBV_EVENT_QP_FATAL;
}

void responder_fail(const struct target *target, const struct message *message,
		    const struct reply *reply)
{
	if (!reply->completed && (target->space != own_space || message->from_outside))
		target_leave_note(
			target, reply->rule, "QP %#x has failed on a %s from QP %#x: %s%s",
			target->qp->number, operation_name(message->header), message->source_qpn,
			reply->cause,
			reply->verdict == NO_RECEIVE ? "; post receives before the peer sends"
						     : "");
	target->qp->state = IBV_QPS_ERR;
	if (!reply->completed || target_adapter(target)->spec.link == LINK_IWARP)
		async_raise(target->space, &target->qp->async,
			    event_for(target, message, reply->verdict));
	target_fail(target);
}
