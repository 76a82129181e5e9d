// SPDX-License-Identifier: MIT
/*
 * Loss, delay and a slow link, for a transport that carries whole messages one at a time.
 *
 * The fate of each packet is drawn, with go-back-N, and the message is routed once all of its
 * packets have got through. What a loss leads to is for rules/retry.c to say. Times count from a
 * request's doorbell rather than from its turn, so a full queue moves as it does on hardware, where
 * many requests are under way together.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "simulator/runtime/grace.h"
#include "simulator/runtime/threads/thread.h"
#include "simulator/transport/faults.h"
#include "simulator/transport/link/local/local.h"
#include "simulator/transport/trace.h"
#include "simulator/transport/traffic.h"

enum {
	/* If this many packets behind a lost one are lost too, so are the rest. */
	FOLLOWERS_TRIED = 4,
};

/* Separate series of draws, so that timing decides how many of one are made but not the others. */
enum series {
	SERIES_PACKET,
	SERIES_FOLLOWER,
	SERIES_DELAY
};

/* The oldest request's progress. */
struct packet_progress {
	uint32_t request;
	bool begun, planned;
	bool awaits_timeout; /* after a loss that nobody has noticed */
	bool delivered, answered;
	uint32_t out, back; /* packets that have got through, each way */
	uint32_t best;	    /* the most of both together so far */
	uint32_t draws[SERIES_DELAY + 1];
	uint64_t arrives, returns, round_trip;
	uint64_t gives_up; /* when retries run out, if the round trip is that long */
	uint64_t original; /* what an atomic found */
	const struct fault *culprit;
};

struct faulty_path {
	struct packet_progress progress;
	uint32_t stamped;  /* requests ever found posted */
	uint64_t posted[]; /* when, by slot */
};

struct transfer {
	struct qp *qp;
	struct packet_progress *progress;
	struct fabric_port *source;
	struct fabric_port *destination; /* NULL for a group, or an address that no port has */
	struct path_faults path;
	const struct send_request *request;
	struct message *message;
	struct reply *reply;
};

enum outcome {
	REPLIED,
	LOST_AND_NOTICED,
	LOST_IN_SILENCE
};

void fault_forget_qp(struct qp *qp)
{
	if (!local_state_of(qp)->faulty_path)
		return;
	signals_hold();
	free(local_state_of(qp)->faulty_path);
	local_state_of(qp)->faulty_path = NULL;
	signals_release();
}

static void make_faulty_path(struct qp *qp)
{
	signals_hold();
	local_state_of(qp)->faulty_path =
		calloc(1, sizeof(struct faulty_path) + qp->sq.slots * sizeof(uint64_t));
	signals_release();
}

/* Nothing in it differs between two runs of a program, as QP numbers and PSNs may. */
static uint64_t next_key(const struct transfer *transfer, enum series series)
{
	const uint64_t place = (uint64_t)transfer->source->host << 32 | transfer->qp->state->index;
	const uint64_t draw = (uint64_t)series << 32 | transfer->progress->draws[series]++;

	return fault_mix(fault_mix(place, transfer->progress->request), draw) | 1;
}

static uint32_t stamp_posts(struct qp *qp)
{
	struct faulty_path *faulty_path = local_state_of(qp)->faulty_path;
	const uint32_t done = qp->state->sends_done;
	const uint64_t now = clock_now();
	struct send_request request;
	uint32_t found = 0;

	if (faulty_path->stamped - done > qp->sq.slots)
		faulty_path->stamped = done;
	while (faulty_path->stamped - done < qp->sq.slots &&
	       qp->type->ops.read_send(qp, faulty_path->stamped, &request)) {
		faulty_path->posted[faulty_path->stamped++ % qp->sq.slots] = now;
		found++;
	}
	return found;
}

static void find_ends(struct transfer *transfer, const struct ibv_ah_attr *path)
{
	const struct qp_state *state = transfer->qp->state;

	transfer->source = qp_port(transfer->qp);
	transfer->destination = qp_destination(state, transfer->source, path);
}

/* A later packet shows the gap, and the answer to that gets back. */
static bool is_noticed(const struct transfer *transfer, uint32_t followers)
{
	for (uint32_t i = 0; i < MIN(followers, FOLLOWERS_TRIED); i++) {
		if (path_would_carry(&transfer->path, next_key(transfer, SERIES_FOLLOWER)))
			return path_would_carry(&transfer->path,
						next_key(transfer, SERIES_FOLLOWER));
	}
	return false;
}

bool fault_note_posts(struct qp *qp)
{
	struct transfer transfer = { .qp = qp };
	struct ibv_ah_attr path;
	uint32_t found;

	if (!local_state_of(qp)->faulty_path)
		return false;
	transfer.progress = &local_state_of(qp)->faulty_path->progress;
	found = stamp_posts(qp);
	if (!found || !retry_awaits_answer(qp) || !transfer.progress->awaits_timeout ||
	    !retry_may_go_back(qp))
		return false;
	path = send_path(qp);
	find_ends(&transfer, &path);
	path_faults_find(&transfer.path, transfer.source, transfer.destination);
	return is_noticed(&transfer, found);
}

static void plan(const struct transfer *transfer, uint64_t ready)
{
	const bool is_read = transfer->request->header.operation == OP_READ;
	const bool reliable = qp_type_of(transfer->qp->state)->reliable;
	const uint32_t bytes = transfer->message->length;
	const uint64_t there = path_delay(&transfer->path, next_key(transfer, SERIES_DELAY));
	const uint64_t back =
		reliable ? path_delay(&transfer->path, next_key(transfer, SERIES_DELAY)) : 0;
	const uint64_t departs =
		is_read ? ready : path_serialise(&transfer->path, transfer->source, ready, bytes);
	const uint64_t patience = reliable ? retry_late_answer(transfer->qp, there + back) : 0;
	struct packet_progress *progress = transfer->progress;

	progress->planned = true;
	progress->round_trip = there + back;
	progress->arrives = departs + there;
	progress->returns = back + (is_read ? path_serialise(&transfer->path, transfer->destination,
							     progress->arrives, bytes)
					    : progress->arrives);
	if (patience)
		progress->gives_up = departs + patience;
}

/* Returns true if the time has come. Otherwise the request waits, or has failed. */
static bool has_reached(const struct transfer *transfer, uint64_t time)
{
	const uint64_t gives_up = transfer->progress->gives_up, now = clock_now();
	const bool is_too_late = gives_up && gives_up <= time;
	const uint64_t until = is_too_late ? gives_up : time;
	struct qp *qp = transfer->qp;
	char cause[CAUSE_MAX];

	if (now < until) {
		qp->state->sends_waiting =
			local_state_of(qp)->faulty_path->stamped - qp->state->sends_done;
		retry_hold(qp, now, until);
		return false;
	}
	if (!is_too_late)
		return true;
	snprintf(cause, sizeof(cause),
		 "a delay fault makes the round trip %.3g ms; raise the QP's timeout",
		 (double)transfer->progress->round_trip / MILLISECOND);
	retry_give_up(qp, transfer->request, cause);
	return false;
}

/* Moves *through on until all packets have reached the port, or one has not. */
static bool cross(const struct transfer *transfer, struct fabric_port *port, uint32_t *through,
		  uint32_t packets)
{
	struct packet_progress *progress = transfer->progress;

	progress->culprit = NULL;
	while (*through < packets &&
	       !(progress->culprit =
			 path_loses(&transfer->path, port, next_key(transfer, SERIES_PACKET))))
		++*through;
	if (progress->out + progress->back > progress->best) {
		progress->best = progress->out + progress->back;
		retry_note_progress(transfer->qp);
	}
	return !progress->culprit;
}

static enum outcome judge_loss(const struct transfer *transfer, uint32_t packets_behind)
{
	const struct qp *qp = transfer->qp;
	const uint32_t requests_behind =
		local_state_of(qp)->faulty_path->stamped - qp->state->sends_done - 1;

	return qp_type_of(qp->state)->reliable &&
			       is_noticed(transfer, packets_behind + requests_behind)
		       ? LOST_AND_NOTICED
		       : LOST_IN_SILENCE;
}

static void deliver(const struct transfer *transfer)
{
	const struct qp_state *state = transfer->qp->state;
	struct packet_progress *progress = transfer->progress;
	struct reply *reply = transfer->reply;

	if (progress->delivered)
		port_count(transfer->destination, PORT_DUPLICATES);
	else if (fault_fails_receive(transfer->destination,
				     request_peer_qpn(state, transfer->request), transfer->message,
				     reply))
		return;
	route_traced(transfer->qp, transfer->request, transfer->message, reply);
	if (reply->verdict == ACCEPTED) {
		progress->delivered = true;
		progress->original = is_atomic(&transfer->request->header) ? reply->original : 0;
	} else if (reply->verdict == UNANSWERED && progress->delivered && !diag_options.check &&
		   grace_period(GRACE_LAST_ACK)) {
		/*
		 * The peer has what it waited for, and is gone. Nearly every program ends so, and
		 * on hardware the loss of that last ACK fails it. Only --check is as strict.
		 */
		reply->verdict = ACCEPTED;
	}
}

static enum outcome try_once(const struct transfer *transfer)
{
	const struct request_header *header = &transfer->request->header;
	const bool is_read = header->operation == OP_READ;
	const uint32_t out = is_read ? 1 : transfer->message->packets;
	const uint32_t back = is_read ? transfer->message->packets : 1;
	struct packet_progress *progress = transfer->progress;
	enum outcome outcome;

	if (!transfer->destination || !transfer->source->up || !transfer->destination->up) {
		route_traced(transfer->qp, transfer->request, transfer->message, transfer->reply);
		return REPLIED;
	}
	if (!cross(transfer, transfer->destination, &progress->out, out))
		return judge_loss(transfer, out - progress->out - 1);
	/* A read that is resumed asks for the rest alone, and all of that has been copied. */
	transfer->reply->verdict = ACCEPTED;
	if (!progress->back)
		deliver(transfer);
	if (transfer->reply->verdict != ACCEPTED || !qp_type_of(transfer->qp->state)->reliable ||
	    cross(transfer, transfer->source, &progress->back, back))
		return REPLIED;
	outcome = judge_loss(transfer, back - progress->back - 1);
	/* An ACK covers all before it, but has no room for what they fetched. */
	if (outcome == LOST_AND_NOTICED && !is_fetch(header))
		return REPLIED;
	progress->out = out - 1;
	return outcome;
}

static void explain_loss(const struct transfer *transfer)
{
	const struct fault *fault = transfer->progress->culprit;

	if (!qp_type_of(transfer->qp->state)->reliable)
		traffic_count(own_traffic(transfer->qp, false, transfer->source), true,
			      transfer->message->length, transfer->message->packets, false);
	if (fault->spec.kind == FAULT_PARTITION)
		reply_refuse(transfer->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			     "the fault %s keeps host %u from host %u; link-up ends it",
			     fault->spec.text, transfer->source->host, transfer->destination->host);
	else
		reply_refuse(transfer->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			     "the fault %s, with seed %llu, took its packets or their answers",
			     fault->spec.text, (unsigned long long)fault->seed);
}

static void begin(struct transfer *transfer)
{
	struct qp *qp = transfer->qp;

	*transfer->progress =
		(struct packet_progress){ .request = qp->state->sends_done, .begun = true };
	stamp_posts(qp);
	path_faults_find(&transfer->path, transfer->source, transfer->destination);
	plan(transfer,
	     local_state_of(qp)->faulty_path->posted[transfer->progress->request % qp->sq.slots]);
}

static void postpone(struct packet_progress *progress, uint64_t time)
{
	progress->arrives += time;
	progress->returns += time;
}

/* Returns true once there is a reply. */
static bool exchange(const struct transfer *transfer)
{
	struct packet_progress *progress = transfer->progress;
	struct qp *qp = transfer->qp;
	enum outcome outcome;
	uint64_t rto;

	for (;; postpone(progress, progress->round_trip)) {
		if (!has_reached(transfer, progress->arrives))
			return false;
		outcome = try_once(transfer);
		if (outcome == REPLIED)
			break;
		if (outcome == LOST_AND_NOTICED && retry_may_go_back(qp)) {
			retry_count_nak(qp);
			retry_go_back(qp);
			continue;
		}
		explain_loss(transfer);
		if (!protocol_of(qp->state)->is_stream)
			break;
		rto = retry_stream_timeout(qp, transfer->request, transfer->reply);
		if (!rto)
			return false;
		postpone(progress, clock_now() - progress->arrives + rto);
	}
	progress->awaits_timeout = outcome != REPLIED;
	progress->answered = transfer->reply->verdict == ACCEPTED;
	/* The try after a timeout sets out anew. */
	progress->planned = transfer->reply->verdict != UNANSWERED ||
			    protocol_of(transfer->qp->state)->is_stream;
	return true;
}

bool fault_carry(struct qp *qp, const struct send_request *request, struct message *message,
		 struct reply *reply)
{
	const bool is_under_way =
		local_state_of(qp)->faulty_path &&
		local_state_of(qp)->faulty_path->progress.begun &&
		local_state_of(qp)->faulty_path->progress.request == qp->state->sends_done;
	struct transfer transfer = {
		.qp = qp, .request = request, .message = message, .reply = reply
	};

	if (!is_under_way && !faults_are_on_path())
		fault_forget_qp(qp);
	else if (!local_state_of(qp)->faulty_path)
		make_faulty_path(qp);
	if (!local_state_of(qp)->faulty_path) {
		route_traced(qp, request, message, reply);
		return true;
	}
	transfer.progress = &local_state_of(qp)->faulty_path->progress;
	find_ends(&transfer, request_path(qp->state, request));
	if (is_under_way)
		path_faults_find(&transfer.path, transfer.source, transfer.destination);
	else
		begin(&transfer);
	if (!transfer.progress->planned)
		plan(&transfer, clock_now());
	if (!transfer.progress->answered && !exchange(&transfer))
		return false;
	if (!transfer.progress->answered)
		return true;
	reply->verdict = ACCEPTED;
	reply->original = transfer.progress->original;
	return has_reached(&transfer, transfer.progress->returns);
}
