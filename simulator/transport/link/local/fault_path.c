// SPDX-License-Identifier: MIT
/*
 * Loss, delay and a slow link, for a transport that carries whole messages one at a time.
 *
 * The fate of each packet is drawn, with go-back-N, and the message is routed once all of its
 * packets have got through. Times count from a request's doorbell rather than from its turn, so a
 * full queue moves as it does on hardware, where many requests are under way together.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "simulator/runtime/grace.h"
#include "simulator/transport/faults.h"
#include "simulator/transport/link/local/local.h"
#include "simulator/transport/trace.h"
#include "simulator/transport/traffic.h"

/* TCP's retransmission timer: it doubles from the first value to the second. */
#define FIRST_RTO (50 * MILLISECOND)
#define LAST_RTO SECOND

enum {
	MAX_RTOS = 64,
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
	unsigned int rtos;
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
	free(local_state_of(qp)->faulty_path);
	local_state_of(qp)->faulty_path = NULL;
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

static void count_sequence_nak(const struct transfer *transfer)
{
	port_count(transfer->source, PORT_SEQUENCE_NAKS);
	if (transfer->destination)
		port_count(transfer->destination, PORT_RQ_OUT_OF_SEQUENCE);
}

bool fault_note_posts(struct qp *qp)
{
	struct transfer transfer = { .qp = qp };
	uint32_t found;

	if (!local_state_of(qp)->faulty_path)
		return false;
	transfer.progress = &local_state_of(qp)->faulty_path->progress;
	found = stamp_posts(qp);
	if (!found || qp->stall.kind != STALL_NO_ANSWER || !transfer.progress->awaits_timeout ||
	    !qp->stall.deadline || qp->stall.timeouts > qp->state->attr.retry_cnt)
		return false;
	find_ends(&transfer, &qp->state->attr.ah_attr);
	path_faults_find(&transfer.path, transfer.source, transfer.destination);
	if (!is_noticed(&transfer, found))
		return false;
	count_sequence_nak(&transfer);
	port_count(transfer.source, PORT_RETRANSMISSIONS);
	return true;
}

/* Answers that come too late are taken for lost, although the first to come still counts. */
static void plan_timeouts(const struct transfer *transfer, uint64_t departs)
{
	const struct ibv_qp_attr *attr = &transfer->qp->state->attr;
	uint64_t timeouts;

	if (!qp_type_of(transfer->qp->state)->reliable ||
	    protocol_of(transfer->qp->state)->is_stream || !attr->timeout)
		return;
	timeouts = MIN(transfer->progress->round_trip / ack_timeout(transfer->qp),
		       attr->retry_cnt + 1U);
	transfer->source->counters[PORT_ACK_TIMEOUTS] += timeouts;
	transfer->source->counters[PORT_RETRANSMISSIONS] += MIN(timeouts, attr->retry_cnt);
	if (timeouts > attr->retry_cnt)
		transfer->progress->gives_up = departs + timeouts * ack_timeout(transfer->qp);
}

static void plan(const struct transfer *transfer, uint64_t ready)
{
	const bool is_read = transfer->request->header.operation == OP_READ;
	const uint32_t bytes = transfer->message->length;
	const uint64_t there = path_delay(&transfer->path, next_key(transfer, SERIES_DELAY));
	const uint64_t back =
		qp_type_of(transfer->qp->state)->reliable
			? path_delay(&transfer->path, next_key(transfer, SERIES_DELAY))
			: 0;
	const uint64_t departs =
		is_read ? ready : path_serialise(&transfer->path, transfer->source, ready, bytes);
	struct packet_progress *progress = transfer->progress;

	progress->planned = true;
	progress->round_trip = there + back;
	progress->arrives = departs + there;
	progress->returns = back + (is_read ? path_serialise(&transfer->path, transfer->destination,
							     progress->arrives, bytes)
					    : progress->arrives);
	plan_timeouts(transfer, departs);
}

/* Returns true if the time has come. Otherwise the request waits, or has failed. */
static bool has_reached(const struct transfer *transfer, uint64_t time)
{
	const uint64_t gives_up = transfer->progress->gives_up, now = clock_now();
	const bool is_too_late = gives_up && gives_up <= time;
	const uint64_t until = is_too_late ? gives_up : time;
	struct qp *qp = transfer->qp;

	if (now < until) {
		qp->stall.kind = STALL_UNDER_WAY;
		qp->stall.deadline = until;
		qp->state->sends_waiting =
			local_state_of(qp)->faulty_path->stamped - qp->state->sends_done;
		retry_wait(qp, until - now);
		return false;
	}
	if (is_too_late)
		send_fail(qp, transfer->request, verdicts[UNANSWERED].status, RULE_UNREACHABLE_PEER,
			  "no answer to %u tries, %.3g ms apart, because a delay fault makes the "
			  "round trip %.3g ms; raise the QP's timeout",
			  qp->state->attr.retry_cnt + 1, (double)ack_timeout(qp) / MILLISECOND,
			  (double)transfer->progress->round_trip / MILLISECOND);
	return !is_too_late;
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
	/* Retries are counted afresh after any progress. */
	if (progress->out + progress->back > progress->best) {
		progress->best = progress->out + progress->back;
		progress->rtos = transfer->qp->stall.timeouts = 0;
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

/* Prepares another try without a word to the requester's rules, if the transport allows one. */
static bool retransmit(const struct transfer *transfer, enum outcome outcome)
{
	struct packet_progress *progress = transfer->progress;
	struct qp *qp = transfer->qp;
	uint64_t later = progress->round_trip;

	if (outcome == LOST_AND_NOTICED && protocol_of(qp->state)->is_stream) {
		count_sequence_nak(transfer);
	} else if (protocol_of(qp->state)->is_stream) {
		if (progress->rtos == MAX_RTOS)
			return false;
		later += clock_now() - progress->arrives +
			 MIN(FIRST_RTO << MIN(progress->rtos, 8), LAST_RTO);
		progress->rtos++;
		port_count(transfer->source, PORT_ACK_TIMEOUTS);
	} else if (outcome == LOST_AND_NOTICED && qp->stall.timeouts < qp->state->attr.retry_cnt) {
		qp->stall.kind = STALL_UNDER_WAY;
		qp->stall.timeouts++;
		count_sequence_nak(transfer);
	} else {
		return false;
	}
	port_count(transfer->source, PORT_RETRANSMISSIONS);
	progress->arrives += later;
	progress->returns += later;
	return true;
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

/* Returns true once there is a reply. */
static bool exchange(const struct transfer *transfer)
{
	struct packet_progress *progress = transfer->progress;
	enum outcome outcome;

	do {
		if (!has_reached(transfer, progress->arrives))
			return false;
		outcome = try_once(transfer);
	} while (outcome != REPLIED && retransmit(transfer, outcome));
	progress->awaits_timeout = outcome != REPLIED;
	if (outcome != REPLIED)
		explain_loss(transfer);
	if (outcome != REPLIED && protocol_of(transfer->qp->state)->is_stream) {
		send_fail(transfer->qp, transfer->request, verdicts[UNANSWERED].status,
			  RULE_UNREACHABLE_PEER, "TCP gave up, because %s", transfer->reply->cause);
		return false;
	}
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
		local_state_of(qp)->faulty_path =
			calloc(1, sizeof(struct faulty_path) + qp->sq.slots * sizeof(uint64_t));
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
