// SPDX-License-Identifier: MIT
/*
 * Keeps reads and atomics open while the requests behind them go, as a wire does by itself.
 *
 * The responder still gets all of them in order. What a read or atomic fetches waits in the
 * adapter's memory until the others have gathered their buffers. A read is then asked for again, as
 * after a lost response, and so sees what has overtaken it. All complete in order.
 */
#include <stdlib.h>

#include "simulator/runtime/threads/thread.h"
#include "simulator/transport/rules/requester.h"
#include "simulator/transport/rules/responder.h"
#include "simulator/transport/strict/strict.h"

enum {
	MOST_REQUESTS = 64,
	MOST_KEPT_BYTES = 64 << 20,
};

/* A request that the responder has accepted. */
struct accepted {
	uint32_t psn, length;
	uint64_t original; /* what an atomic found */
	uint8_t *data;	   /* what a read did, unless it is empty */
};

struct overtaking {
	uint32_t first; /* the number of the oldest request's WQE */
	uint32_t count, fetches;
	uint32_t overtaken; /* the reads among so many have a request of another kind behind them */
	uint32_t psn;	    /* of the next */
	uint64_t kept_bytes;
	struct reply refusal; /* of the next, unless its verdict is ACCEPTED */
	struct accepted requests[MOST_REQUESTS];
};

static bool lock_peer(const struct qp *qp, struct target *peer)
{
	const struct qp_state *state = qp->state;
	const struct fabric_port *port =
		qp->link == &local_link_ops && !requests_have_addresses(state)
			? qp_destination(state, qp_port(qp), &state->attr.ah_attr)
			: NULL;

	if (!port ||
	    target_try_lock(peer, port_adapter(port), state->attr.dest_qp_num) != TARGET_FOUND)
		return false;
	if (state_receives(peer->qp->state) && peer->qp->attr.dest_qp_num == state->number)
		return true;
	target_unlock(peer);
	return false;
}

bool peer_attributes(const struct qp *qp, struct ibv_qp_attr *attr)
{
	struct target peer;

	if (!lock_peer(qp, &peer))
		return false;
	*attr = peer.qp->attr;
	target_unlock(&peer);
	return true;
}

/* Returns true, with both ends failing, if the responder has no room for one more open read. */
static bool overflows_responder(const struct qp *qp, const struct send_request *request,
				uint32_t open, struct reply *reply)
{
	const struct message message = { .header = &request->header,
					 .source_qpn = qp->state->number };
	struct target peer;
	bool overflows;

	if (!open || !lock_peer(qp, &peer))
		return false;
	overflows = open >= peer.qp->attr.max_dest_rd_atomic;
	if (overflows) {
		reply_set(
			reply, INVALID_REQUEST, RULE_ENDS_DISAGREE,
			"QP %#x in process %d already has the %u reads or atomics that its "
			"max_dest_rd_atomic allows; keep the requester's max_rd_atomic within that",
			peer.qp->number, peer.space->process->pid, open);
		reply->fatal = true;
		responder_fail(&peer, &message, reply);
	}
	target_unlock(&peer);
	return overflows;
}

/* The link takes its request for the oldest, and answers at once. */
static void carry(struct qp *qp, struct outgoing *out, const struct accepted *accepted,
		  struct reply *reply)
{
	const uint32_t oldest_psn = qp->psn;

	if (accepted->data) {
		dma_end(&out->list);
		dma_begin(&out->list, own_space);
		dma_add_bytes(&out->list, accepted->data, accepted->length);
	}
	qp->psn = accepted->psn;
	if (qp->link->carry(qp, out, reply) != CARRY_ANSWERED)
		reply_set(reply, RESPONDER_BUSY, RULE_FAULT, "a fault has begun on its path");
	qp->psn = oldest_psn;
}

static bool keep_room(struct overtaking *window, struct accepted *read)
{
	if (!read->length)
		return true;
	if (window->kept_bytes + read->length > MOST_KEPT_BYTES)
		return false;
	signals_hold();
	read->data = malloc(read->length);
	signals_release();
	window->kept_bytes += read->length;
	return read->data;
}

static bool may_join(const struct qp *qp, const struct overtaking *window,
		     const struct send_request *request)
{
	return !faults_are_on_path() && !is_local_operation(&request->header) &&
	       !(request->fence && window->fetches) &&
	       !(is_fetch(&request->header) && window->fetches >= initiator_depth(qp));
}

/* Returns true if the responder has accepted the request, which has passed the local checks. */
static bool send_prepared(struct qp *qp, struct overtaking *window, struct outgoing *out)
{
	const struct request_header *header = &out->request->header;
	struct accepted *accepted = &window->requests[window->count];

	*accepted = (struct accepted){ .psn = window->psn, .length = out->length };
	if (out->list.length != out->length ||
	    (header->operation == OP_READ && !keep_room(window, accepted)) ||
	    (is_fetch(header) &&
	     overflows_responder(qp, out->request, window->fetches, &window->refusal)))
		return false;
	carry(qp, out, accepted, &window->refusal);
	if (window->refusal.verdict != ACCEPTED)
		return false;
	accepted->original = window->refusal.original;
	if (header->operation != OP_READ)
		window->overtaken = window->count;
	window->fetches += is_fetch(header);
	window->psn = (window->psn + packets_for(out->length, qp->state->attr.path_mtu)) & PSN_MASK;
	window->count++;
	return true;
}

/* A request that fails a local check ends the window, and fails again when it is the oldest. */
static bool send_ahead(struct qp *qp, struct overtaking *window)
{
	struct send_request request;
	struct outgoing out;
	bool sent;

	if (window->count == MOST_REQUESTS || !send_read(qp, window->count, &request) ||
	    !may_join(qp, window, &request))
		return false;
	out.request = &request;
	dma_begin(&out.list, own_space);
	sent = send_prepare_ahead(qp, &out) && send_prepared(qp, window, &out);
	dma_end(&out.list);
	return sent;
}

/* Returns false if the read has failed. If the responder is merely gone, its first answer holds. */
static bool read_again(struct qp *qp, struct send_request *request, const struct accepted *read)
{
	struct outgoing out;
	struct reply reply;

	/* TCP repeats no request, and a capture must not show that. */
	if (faults_are_on_path() || (protocol_of(qp->state)->is_stream && fabric->has_captures))
		return true;
	out.request = request;
	out.length = read->length;
	dma_begin(&out.list, own_space);
	carry(qp, &out, read, &reply);
	if (verdicts[reply.verdict].recovery != RECOVERY_REMOTE_ERROR)
		return true;
	send_recover(qp, request, &reply);
	return false;
}

static bool complete_oldest(struct qp *qp, const struct accepted *accepted, bool was_overtaken)
{
	struct send_request request;

	if (!send_read(qp, 0, &request))
		return false;
	if (accepted->data &&
	    ((was_overtaken && !read_again(qp, &request, accepted)) ||
	     !send_place_response(qp, &request, 0, accepted->data, accepted->length)))
		return false;
	if (is_atomic(&request.header) &&
	    !send_place_response(qp, &request, 0, &accepted->original, sizeof(accepted->original)))
		return false;
	send_succeed(qp, &request, accepted->length);
	return true;
}

static void complete_all(struct qp *qp, const struct overtaking *window)
{
	struct send_request request;

	for (uint32_t i = 0; i < window->count; i++) {
		if (!complete_oldest(qp, &window->requests[i], i < window->overtaken))
			return;
	}
	if (window->refusal.verdict != ACCEPTED && send_read(qp, 0, &request)) {
		qp->progress.started = 1;
		send_recover(qp, &request, &window->refusal);
	}
}

void overtaking_forget(struct qp *qp)
{
	if (!qp->overtaking)
		return;
	signals_hold();
	for (uint32_t i = 0; i < MOST_REQUESTS; i++)
		free(qp->overtaking->requests[i].data);
	free(qp->overtaking);
	qp->overtaking = NULL;
	signals_release();
}

/* A QP that has failed in the meantime flushes the requests instead. */
static void close_window(struct qp *qp)
{
	if (state_sends(qp->state->state) && qp->overtaking->first == qp->state->sends_done)
		complete_all(qp, qp->overtaking);
	overtaking_forget(qp);
}

/* Returns false if no request has reached the responder. */
static bool open_window(struct qp *qp)
{
	struct overtaking *window;

	signals_hold();
	window = qp->overtaking = calloc(1, sizeof(*window));
	signals_release();
	if (!window)
		return false;
	window->first = qp->state->sends_done;
	window->psn = qp->psn;
	while (send_ahead(qp, window))
		continue;
	if (window->count || window->refusal.verdict != ACCEPTED)
		return true;
	overtaking_forget(qp);
	return false;
}

/* Retries and faults know only the oldest request, and a wire needs no help. */
static bool is_free_to_overtake(const struct qp *qp)
{
	return qp->state->state == IBV_QPS_RTS && !qp->stall.kind && !qp->progress.started &&
	       qp->link == &local_link_ops && qp_type_of(qp->state)->reliable &&
	       !requests_have_addresses(qp->state) && !faults_are_on_path();
}

/* The peer may act on what has overtaken the read. A stream's close must not overtake it too. */
static bool is_worth_pause(const struct qp *qp)
{
	return qp->overtaking->overtaken && qp->overtaking->refusal.verdict == ACCEPTED &&
	       !protocol_of(qp->state)->is_stream;
}

bool overtaking_run(struct qp *qp, bool may_pause)
{
	struct send_request oldest, second;

	if (qp->overtaking)
		close_window(qp);
	while (is_free_to_overtake(qp) && send_read(qp, 0, &oldest) && send_read(qp, 1, &second)) {
		if (is_fetch(&oldest.header) && open_window(qp)) {
			if (may_pause && is_worth_pause(qp))
				return true;
			close_window(qp);
		} else if (!send_next(qp)) {
			break;
		}
	}
	qp_run_unchecked(qp);
	return false;
}
