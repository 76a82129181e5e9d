// SPDX-License-Identifier: MIT
/*
 * Where iWARP departs from InfiniBand: the CM connects the QP, nothing is retried, every error ends
 * the connection, and the provider does the flushing.
 */
#include "simulator/transport/rules/iwarp.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/runtime/threads/thread.h"
#include "simulator/transport/faults.h"
#include "simulator/transport/link/iwarp/iwarp_stream.h"
#include "simulator/transport/link/local/capture.h"
#include "simulator/transport/packets/rdmap.h"
#include "simulator/transport/rules/error.h"

#define PEER_POLL (100 * MICROSECOND)
#define PEER_PATIENCE (60 * SECOND)

struct ending {
	const struct fabric_adapter *adapter;
	uint32_t qpn;
	bool orderly;
	STAILQ_ENTRY(ending) link;
};

static const struct iwarp_listener *_Atomic listener;

/* What the CM has yet to hear: it takes its own mutex, and QPs' locks are taken under that. */
static pthread_mutex_t endings_mutex = PTHREAD_MUTEX_INITIALIZER;
static STAILQ_HEAD(, ending) endings = STAILQ_HEAD_INITIALIZER(endings);

void iwarp_listen(const struct iwarp_listener *cm)
{
	listener = cm;
}

void iwarp_stream_ended(uint32_t name, bool orderly)
{
	listener->stream_ended(name, orderly);
}

static void close_link(struct qp *qp)
{
	if (qp->link->close)
		qp->link->close(qp);
}

static void mark_disconnected(struct qp *qp, bool orderly)
{
	if (qp->iwarp.connected && unlikely(fabric->has_captures))
		capture_close(qp, orderly);
	qp->iwarp.connected = false;
}

static void end_connection(struct qp *qp, bool orderly)
{
	const bool was_connected = qp->iwarp.connected;
	struct ending *ending;

	mark_disconnected(qp, orderly);
	if (!was_connected)
		return;
	lock_masked(&endings_mutex);
	ending = malloc(sizeof(*ending));
	if (ending) {
		*ending =
			(struct ending){ qp->context->adapter, qp->state->number, orderly, { 0 } };
		STAILQ_INSERT_TAIL(&endings, ending, link);
	}
	unlock_masked(&endings_mutex);
	process_wake(process_self);
}

static struct ending *next_ending(void)
{
	struct ending *ending;

	lock_masked(&endings_mutex);
	ending = STAILQ_FIRST(&endings);
	if (ending)
		STAILQ_REMOVE_HEAD(&endings, link);
	unlock_masked(&endings_mutex);
	return ending;
}

void iwarp_tell_cm(void)
{
	for (struct ending *ending; (ending = next_ending()); free(ending)) {
		if (listener)
			listener->connection_ended(ending->adapter, ending->qpn, ending->orderly);
	}
}

void iwarp_finish(void)
{
	/* A child may have caught the list in the middle of a change, and then leaves it alone. */
	const bool is_sound = !pthread_mutex_trylock(&endings_mutex);

	if (is_sound)
		pthread_mutex_unlock(&endings_mutex);
	pthread_mutex_init(&endings_mutex, NULL);
	for (struct ending *ending; is_sound && (ending = next_ending());)
		free(ending);
	STAILQ_INIT(&endings);
}

/* No request is under way, and none will reach the QP again. */
static void ask_flush(struct qp *qp)
{
	qp->flush_is_due = false;
	link_attach(qp, qp_type_of(qp->state)->link);
	qp->progress.started = 0;
	if (qp->iwarp.flushed)
		return;
	qp->iwarp.flushed = true;
	qp->type->ops.ask_flush(qp);
	/* Armed or not: the program has to poll for the provider to flush. */
	cq_raise_event(own_space, qp->receive_cq->state);
	if (qp->send_cq != qp->receive_cq)
		cq_raise_event(own_space, qp->send_cq->state);
}

/* With the send lock held. A peer that is stopped in a request must see it through first. */
static void ask_flush_soon(struct qp *qp)
{
	qp->flush_is_due = true;
	if (qp_try_change(qp->entry)) {
		ask_flush(qp);
		qp_changed(qp->entry);
	} else {
		qp_run_later(qp);
	}
}

/* After a TERMINATE, sent or received, both ends close in order. */
static void flush(struct qp *qp)
{
	ask_flush_soon(qp);
	end_connection(qp, !qp->iwarp.has_timed_out && !context_has_failed(qp->context));
}

static void fail_send(struct qp *qp, const struct send_request *request, enum ibv_wc_status status,
		      enum diag_rule rule, const char *cause)
{
	diag_report_from(transport_observer->send_origin(qp), rule,
			 "a %s on %s QP %#x ended its connection: %s",
			 operation_name(&request->header), qp->context->adapter->name,
			 qp->state->number, cause);
	qp->iwarp.has_timed_out = status == verdicts[UNANSWERED].status;
	qp->iwarp.cause =
		is_fetch(&request->header) && status == IBV_WC_LOC_PROT_ERR && rule != RULE_FAULT
			? sink_cause(qp->state, request)
			: TERMINATE_LOCAL_ERROR;
	qp->link->terminate(qp);
	qp_fail(qp, status == IBV_WC_LOC_PROT_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_FATAL);
}

static enum ibv_event_type failure_event(const struct request_header *header, enum verdict verdict)
{
	return header->operation == OP_SEND ? verdicts[verdict].iwarp_event : IBV_EVENT_QP_REQ_ERR;
}

static bool may_send(struct qp *qp, const struct send_request *request)
{
	const struct qp_state *state = qp->state;
	const char *const first =
		"the passive side sent before it had received anything, and the "
		"active side may not be ready yet; let the side that connects send first";

	if (request->header.operation == OP_READ && !state->attr.max_rd_atomic) {
		send_fail(
			qp, request, IBV_WC_LOC_QP_OP_ERR, RULE_UNSUPPORTED,
			"the connection allows no reads; give it an initiator_depth of at least 1");
		return false;
	}
	if (qp->iwarp.active || state->sends_done || state->responder.established ||
	    qp->stall.since)
		return true;
	if (diag_checks(RULE_IWARP_FIRST_SEND)) {
		const struct diag_origin origin = transport_observer->send_origin(qp);

		/* The finding is then only counted, and the send passes as under --ignore. */
		if (diag_suppresses(origin, RULE_IWARP_FIRST_SEND)) {
			diag_report_from(origin, RULE_IWARP_FIRST_SEND, "%s", first);
			return true;
		}
		send_fail(qp, request, IBV_WC_LOC_QP_OP_ERR, RULE_IWARP_FIRST_SEND, "%s", first);
		return false;
	}
	diag_warn(RULE_IWARP_FIRST_SEND, "on %s QP %#x %s", qp->context->adapter->name,
		  state->number, first);
	return true;
}

/* TCP holds the data while the peer is not there to read it, until the CM ends the connection. */
static void wait_for_peer(struct qp *qp, const struct send_request *request,
			  const struct reply *reply)
{
	const uint64_t now = clock_now();

	if (!qp->stall.since)
		qp->stall.since = now;
	retry_keep_cause(qp, reply);
	qp->stall.kind = STALL_NO_RECEIVE;
	if (now - qp->stall.since < PEER_PATIENCE)
		retry_wait(qp, PEER_POLL + (now - qp->stall.since) / 16);
	else
		send_fail(qp, request, IBV_WC_RETRY_EXC_ERR, reply->rule, "%s", reply->cause);
}

static bool recover(struct qp *qp, const struct send_request *request, const struct reply *reply)
{
	if (verdicts[reply->verdict].recovery == RECOVERY_AFTER_TIMEOUT) {
		wait_for_peer(qp, request, reply);
		return false;
	}
	diag_report(reply->rule, "the peer ended the connection of %s QP %#x over a %s: %s%s",
		    qp->context->adapter->name, qp->state->number, operation_name(&request->header),
		    reply->cause,
		    reply->verdict == NO_RECEIVE
			    ? "; iWARP does not retry, so post receives before "
			      "connecting, and count credits"
			    : "");
	/* A completion says only that the buffer is free, so it does not wait for the peer's word.
	 */
	if (request->header.operation != OP_READ)
		send_complete(qp, request, IBV_WC_SUCCESS, request_length(request));
	qp_fail(qp, IBV_EVENT_QP_REQ_ERR);
	return false;
}

static bool is_idle_state(enum ibv_qp_state state)
{
	return state == IBV_QPS_RESET || state == IBV_QPS_INIT;
}

static bool is_idle(const struct qp *qp)
{
	return qp && is_idle_state(qp->state->state);
}

bool iwarp_qp_is_idle(const struct fabric_adapter *adapter, uint32_t qpn)
{
	struct qp *qp = qp_lock_own(adapter, qpn);
	const bool idle = is_idle(qp);

	if (qp)
		qp_unlock(qp);
	return idle;
}

static void connect_qp(struct qp *qp, const struct iwarp_connection *connection)
{
	struct qp_state *state = qp->state;

	qp->iwarp.has_timed_out = false;
	qp->iwarp.active = connection->active;
	state->peer_port = connection->peer_port ? port_index(connection->peer_port) : 0;
	state->attr.dest_qp_num = connection->peer_qpn;
	state->attr.port_num = connection->port->number;
	state->attr.path_mtu = qp->type->port.active_mtu;
	state->attr.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
	state->attr.max_rd_atomic = connection->ord;
	state->attr.max_dest_rd_atomic = connection->ird;
	state->responder = (struct responder){ 0 };
	state->iwarp_capture = (struct iwarp_capture){ .flow = connection->flow };
	state->state = IBV_QPS_RTS;
	qp->psn = 0;
	qp->was_initialised = qp->iwarp.connected = true;
	/* The service thread starts whatever was posted before. */
	qp->stall.kind = STALL_NO_RECEIVE;
	timer_start(&qp->timer, 0);
}

int iwarp_connect(const struct iwarp_connection *connection)
{
	const struct fabric_adapter *adapter = port_adapter(connection->port);
	struct qp *qp = qp_lock_own(adapter, connection->qpn);
	const bool idle = is_idle(qp);
	int error = 0;

	if (idle) {
		receive_lock(own_space, qp->entry);
		if (!connection->peer_port)
			error = stream_open(qp, connection);
		if (!error)
			connect_qp(qp, connection);
		qp_changed(qp->entry);
	}
	if (qp)
		qp_unlock(qp);
	if (idle)
		return error;
	if (!connection->peer_port)
		syscall(SYS_close, connection->socket);
	return diag_refuse(EINVAL, RULE_CONNECTION,
			   "%s has no idle QP %#x in this process; connect a new QP of that device",
			   adapter->name, connection->qpn);
}

struct cq_progress iwarp_receive_progress(const struct fabric_adapter *adapter, uint32_t qpn)
{
	struct cq_progress progress = { 0 };
	struct qp *qp = qp_lock_own(adapter, qpn);

	if (!qp)
		return progress;
	if (qp->state->state == IBV_QPS_RTS && !cq_try_lock(qp->receive_cq)) {
		const struct cq_state *cq = qp->receive_cq->state;

		progress.written = cq->producer;
		progress.polled = cq->producer - qp->type->ops.cqes_pending(own_space, cq);
		cq_unlock(qp->receive_cq);
	}
	qp_unlock(qp);
	return progress;
}

void iwarp_close(const struct fabric_adapter *adapter, uint32_t qpn)
{
	struct qp *qp = qp_lock_own(adapter, qpn);

	if (!qp)
		return;
	close_link(qp);
	qp_unlock(qp);
}

void iwarp_disconnect(const struct fabric_adapter *adapter, uint32_t qpn, bool orderly)
{
	struct qp *qp = qp_lock_own(adapter, qpn);

	if (!qp)
		return;
	if (!is_idle(qp)) {
		if (qp->stall.since && qp->last_cause && !orderly)
			diag_report(RULE_UNREACHABLE_PEER,
				    "the connection of %s QP %#x was reset with requests waiting, "
				    "because %s",
				    adapter->name, qpn, qp->last_cause);
		if (orderly)
			close_link(qp);
		mark_disconnected(qp, orderly);
		if (orderly && qp->state->state != IBV_QPS_ERR)
			qp->state->state = IBV_QPS_INIT;
		else
			qp_fail(qp, NO_EVENT);
		ask_flush_soon(qp);
	}
	qp_unlock(qp);
}

static void destroy(struct qp *qp)
{
	end_connection(qp, false);
}

static int change_state(struct qp *qp, enum ibv_qp_state to)
{
	const enum ibv_qp_state from = qp->state->state;

	if (to == from && to != IBV_QPS_RESET)
		return 0;
	if (is_idle_state(to) && (is_idle(qp) || from == IBV_QPS_ERR)) {
		if (to == IBV_QPS_RESET) {
			qp_reset(qp);
			qp->iwarp.flushed = false;
		}
		qp->state->state = to;
	} else if (to == IBV_QPS_SQD && from == IBV_QPS_RTS) {
		qp->state->state = to;
		close_link(qp);
		end_connection(qp, true);
	} else if (to == IBV_QPS_ERR || (to == IBV_QPS_SQE && from == IBV_QPS_RTS)) {
		qp_fail(qp, NO_EVENT);
		ask_flush(qp);
		end_connection(qp, false);
	} else if (to == IBV_QPS_RTS) {
		return diag_refuse(
			EINVAL, RULE_IWARP_NEEDS_CM,
			"ibv_modify_qp() cannot move %s QP %#x to RTS, since an iWARP QP needs a "
			"TCP connection; connect with rdma_connect() and rdma_accept()",
			qp->context->adapter->name, qp->state->number);
	} else if (to == IBV_QPS_SQD) {
		/* rdma_disconnect() routinely loses this race with the peer's close. */
		return -EINVAL;
	} else {
		return diag_refuse(
			EINVAL, RULE_BAD_QP_ATTR,
			"%s QP %#x cannot go from %s to %s on iWARP; move it to ERR first",
			qp->context->adapter->name, qp->state->number, qp_state_name(from),
			qp_state_name(to));
	}
	return 0;
}

static int modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned int mask)
{
	int error = qp_begin_change(qp->entry);

	if (error)
		return error;
	if ((mask & IBV_QP_STATE) && attr->qp_state != IBV_QPS_RTR)
		error = change_state(qp, attr->qp_state);
	else if ((mask & IBV_QP_ACCESS_FLAGS) && !is_idle(qp))
		error = diag_refuse(
			EIO, RULE_BAD_QP_ATTR,
			"%s QP %#x is connected, and iWARP cannot change its access flags now; "
			"set them before connecting",
			qp->context->adapter->name, qp->state->number);
	qp_end_change(qp->entry);
	return error;
}

const struct qp_protocol iwarp_qp_protocol = {
	.sink_rights = IBV_ACCESS_REMOTE_WRITE, /* a read's data comes back as the peer's write */
	.provider_flushes = true,
	.is_stream = true,
	.modify = modify,
	.may_send = may_send,
	.recover = recover,
	.fail_send = fail_send,
	.flush = flush,
	.destroy = destroy,
	.failure_event = failure_event,
};
