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

#include "simulator/transport/trace.h"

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
struct trip {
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

struct flight {
	struct trip trip;
	uint32_t stamped;  /* requests ever found posted */
	uint64_t posted[]; /* when, by slot */
};

struct job {
	struct qp *qp;
	struct trip *trip;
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
	free(qp->flight);
	qp->flight = NULL;
}

/* Nothing in it differs between two runs of a program, as QP numbers and PSNs may. */
static uint64_t next_key(const struct job *job, enum series series)
{
	const uint64_t place = (uint64_t)job->source->host << 32 | job->qp->state->index;
	const uint64_t draw = (uint64_t)series << 32 | job->trip->draws[series]++;

	return fault_mix(fault_mix(place, job->trip->request), draw) | 1;
}

static uint32_t stamp_posts(struct qp *qp)
{
	struct flight *flight = qp->flight;
	const uint32_t done = qp->state->sends_done;
	const uint64_t now = clock_now();
	struct send_request request;
	uint32_t found = 0;

	if (flight->stamped - done > qp->sq.slots)
		flight->stamped = done;
	while (flight->stamped - done < qp->sq.slots &&
	       qp->type->ops.read_send(qp, flight->stamped, &request)) {
		flight->posted[flight->stamped++ % qp->sq.slots] = now;
		found++;
	}
	return found;
}

static void find_ends(struct job *job, const struct ibv_ah_attr *path)
{
	const struct qp_state *state = job->qp->state;

	job->source = &job->qp->context->adapter->ports[state->attr.port_num - 1];
	job->destination = is_iwarp(job->qp) ? fabric_port(state->iwarp_peer_port)
					     : path_destination(job->source, path);
}

/* A later packet shows the gap, and the answer to that gets back. */
static bool is_noticed(const struct job *job, uint32_t followers)
{
	for (uint32_t i = 0; i < MIN(followers, FOLLOWERS_TRIED); i++) {
		if (path_would_carry(&job->path, next_key(job, SERIES_FOLLOWER)))
			return path_would_carry(&job->path, next_key(job, SERIES_FOLLOWER));
	}
	return false;
}

bool fault_note_posts(struct qp *qp)
{
	struct job job = { .qp = qp, .trip = &qp->flight->trip };
	const uint32_t found = stamp_posts(qp);

	if (!found || qp->stall.kind != STALL_NO_ANSWER || !job.trip->awaits_timeout ||
	    !qp->stall.deadline || qp->stall.timeouts > qp->state->attr.retry_cnt)
		return false;
	find_ends(&job, &qp->state->attr.ah_attr);
	path_faults_find(&job.path, job.source, job.destination);
	if (!is_noticed(&job, found))
		return false;
	port_count(job.source, PORT_SEQUENCE_NAKS);
	port_count(job.source, PORT_RETRANSMISSIONS);
	return true;
}

/* Answers that come too late are taken for lost, although the first to come still counts. */
static void plan_timeouts(const struct job *job, uint64_t departs)
{
	const struct ibv_qp_attr *attr = &job->qp->state->attr;
	uint64_t timeouts;

	if (!is_reliable(job->qp->state->type) || is_iwarp(job->qp) || !attr->timeout)
		return;
	timeouts = MIN(job->trip->round_trip / ack_timeout(job->qp), attr->retry_cnt + 1U);
	job->source->counters[PORT_ACK_TIMEOUTS] += timeouts;
	job->source->counters[PORT_RETRANSMISSIONS] += MIN(timeouts, attr->retry_cnt);
	if (timeouts > attr->retry_cnt)
		job->trip->gives_up = departs + timeouts * ack_timeout(job->qp);
}

static void plan(const struct job *job, uint64_t ready)
{
	const bool is_read = job->request->header.operation == OP_READ;
	const uint32_t bytes = job->message->length;
	const uint64_t there = path_delay(&job->path, next_key(job, SERIES_DELAY));
	const uint64_t back = is_reliable(job->qp->state->type)
				      ? path_delay(&job->path, next_key(job, SERIES_DELAY))
				      : 0;
	const uint64_t departs =
		is_read ? ready : path_serialise(&job->path, job->source, ready, bytes);
	struct trip *trip = job->trip;

	trip->planned = true;
	trip->round_trip = there + back;
	trip->arrives = departs + there;
	trip->returns =
		back + (is_read ? path_serialise(&job->path, job->destination, trip->arrives, bytes)
				: trip->arrives);
	plan_timeouts(job, departs);
}

/* Returns true if the time has come. Otherwise the request waits, or has failed. */
static bool has_reached(const struct job *job, uint64_t time)
{
	const uint64_t gives_up = job->trip->gives_up, now = clock_now();
	const bool is_too_late = gives_up && gives_up <= time;
	const uint64_t until = is_too_late ? gives_up : time;
	struct qp *qp = job->qp;

	if (now < until) {
		qp->stall.kind = STALL_UNDER_WAY;
		qp->stall.deadline = until;
		qp->state->sends_waiting = qp->flight->stamped - qp->state->sends_done;
		retry_wait(qp, until - now);
		return false;
	}
	if (is_too_late)
		send_fail(qp, job->request, IBV_WC_RETRY_EXC_ERR, RULE_UNREACHABLE_PEER,
			  "no answer to %u tries, %.3g ms apart, because a delay fault makes the "
			  "round trip %.3g ms; raise the QP's timeout",
			  qp->state->attr.retry_cnt + 1, (double)ack_timeout(qp) / MILLISECOND,
			  (double)job->trip->round_trip / MILLISECOND);
	return !is_too_late;
}

/* Moves *through on until all packets have reached the port, or one has not. */
static bool cross(const struct job *job, struct fabric_port *port, uint32_t *through,
		  uint32_t packets)
{
	struct trip *trip = job->trip;

	trip->culprit = NULL;
	while (*through < packets &&
	       !(trip->culprit = path_loses(&job->path, port, next_key(job, SERIES_PACKET))))
		++*through;
	/* Retries are counted afresh after any progress. */
	if (trip->out + trip->back > trip->best) {
		trip->best = trip->out + trip->back;
		trip->rtos = job->qp->stall.timeouts = 0;
	}
	return !trip->culprit;
}

static enum outcome judge_loss(const struct job *job, uint32_t packets_behind)
{
	const struct qp *qp = job->qp;
	const uint32_t requests_behind = qp->flight->stamped - qp->state->sends_done - 1;

	return is_reliable(qp->state->type) && is_noticed(job, packets_behind + requests_behind)
		       ? LOST_AND_NOTICED
		       : LOST_IN_SILENCE;
}

static void deliver(const struct job *job)
{
	const struct qp_state *state = job->qp->state;
	struct trip *trip = job->trip;
	struct reply *reply = job->reply;

	if (trip->delivered)
		port_count(job->destination, PORT_DUPLICATES);
	else if (fault_fails_receive(job->destination,
				     state->type == IBV_QPT_UD ? job->request->datagram.qpn
							       : state->attr.dest_qp_num,
				     job->message, reply))
		return;
	route_traced(job->qp, job->request, job->message, reply);
	if (reply->verdict == ACCEPTED) {
		trip->delivered = true;
		trip->original = is_atomic(&job->request->header) ? reply->original : 0;
	} else if (reply->verdict == UNANSWERED && trip->delivered && !diag_options.check) {
		/*
		 * The peer has what it waited for, and is gone. Nearly every program ends so, and
		 * on hardware the loss of that last ACK fails it. Only --check is as strict.
		 */
		reply->verdict = ACCEPTED;
	}
}

static enum outcome try_once(const struct job *job)
{
	const struct request_header *header = &job->request->header;
	const bool is_read = header->operation == OP_READ;
	const uint32_t out = is_read ? 1 : job->message->packets;
	const uint32_t back = is_read ? job->message->packets : 1;
	struct trip *trip = job->trip;
	enum outcome outcome;

	if (!job->destination || !job->source->up || !job->destination->up) {
		route_traced(job->qp, job->request, job->message, job->reply);
		return REPLIED;
	}
	if (!cross(job, job->destination, &trip->out, out))
		return judge_loss(job, out - trip->out - 1);
	/* A read that is resumed asks for the rest alone, and all of that has been copied. */
	job->reply->verdict = ACCEPTED;
	if (!trip->back)
		deliver(job);
	if (job->reply->verdict != ACCEPTED || !is_reliable(job->qp->state->type) ||
	    cross(job, job->source, &trip->back, back))
		return REPLIED;
	outcome = judge_loss(job, back - trip->back - 1);
	/* An ACK covers all before it, but has no room for what they fetched. */
	if (outcome == LOST_AND_NOTICED && !is_fetch(header))
		return REPLIED;
	trip->out = out - 1;
	return outcome;
}

/* Prepares another try without a word to the requester's rules, if the transport allows one. */
static bool retransmit(const struct job *job, enum outcome outcome)
{
	struct trip *trip = job->trip;
	struct qp *qp = job->qp;
	uint64_t later = trip->round_trip;

	if (outcome == LOST_AND_NOTICED && is_iwarp(qp)) {
		port_count(job->source, PORT_SEQUENCE_NAKS);
	} else if (is_iwarp(qp)) {
		if (trip->rtos == MAX_RTOS)
			return false;
		later += clock_now() - trip->arrives +
			 MIN(FIRST_RTO << MIN(trip->rtos, 8), LAST_RTO);
		trip->rtos++;
		port_count(job->source, PORT_ACK_TIMEOUTS);
	} else if (outcome == LOST_AND_NOTICED && qp->stall.timeouts < qp->state->attr.retry_cnt) {
		qp->stall.kind = STALL_UNDER_WAY;
		qp->stall.timeouts++;
		port_count(job->source, PORT_SEQUENCE_NAKS);
	} else {
		return false;
	}
	port_count(job->source, PORT_RETRANSMISSIONS);
	trip->arrives += later;
	trip->returns += later;
	return true;
}

static void explain_loss(const struct job *job)
{
	const struct fault *fault = job->trip->culprit;

	if (!is_reliable(job->qp->state->type))
		traffic_count(own_traffic(job->qp, false, job->source), true, job->message->length,
			      job->message->packets, false);
	if (fault->spec.kind == FAULT_PARTITION)
		reply_refuse(job->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			     "the fault %s keeps host %u from host %u; link-up ends it",
			     fault->spec.text, job->source->host, job->destination->host);
	else
		reply_refuse(job->reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			     "the fault %s, with seed %llu, took its packets or their answers",
			     fault->spec.text, (unsigned long long)fault->seed);
}

/* Returns false if the request has been failed. */
static bool begin(struct job *job)
{
	struct qp *qp = job->qp;

	*job->trip = (struct trip){ .request = qp->state->sends_done, .begun = true };
	stamp_posts(qp);
	path_count_message(job->source, job->destination);
	if (context_has_failed(qp->context)) {
		qp->state->state = IBV_QPS_ERR;
		qp->flush_reported = true;
		return false;
	}
	if (fault_fails_send(qp, job->request, job->destination))
		return false;
	path_faults_find(&job->path, job->source, job->destination);
	plan(job, qp->flight->posted[job->trip->request % qp->sq.slots]);
	return true;
}

/* Returns true once there is a reply. */
static bool travel(const struct job *job)
{
	struct trip *trip = job->trip;
	enum outcome outcome;

	do {
		if (!has_reached(job, trip->arrives))
			return false;
		outcome = try_once(job);
	} while (outcome != REPLIED && retransmit(job, outcome));
	trip->awaits_timeout = outcome != REPLIED;
	if (outcome != REPLIED)
		explain_loss(job);
	if (outcome != REPLIED && is_iwarp(job->qp)) {
		send_fail(job->qp, job->request, IBV_WC_RETRY_EXC_ERR, RULE_UNREACHABLE_PEER,
			  "TCP gave up, because %s", job->reply->cause);
		return false;
	}
	trip->answered = job->reply->verdict == ACCEPTED;
	/* The try after a timeout sets out anew. */
	trip->planned = job->reply->verdict != UNANSWERED || is_iwarp(job->qp);
	return true;
}

bool fault_carry(struct qp *qp, const struct send_request *request, struct message *message,
		 struct reply *reply)
{
	const bool is_under_way = qp->flight && qp->flight->trip.begun &&
				  qp->flight->trip.request == qp->state->sends_done;
	struct job job = { .qp = qp, .request = request, .message = message, .reply = reply };

	if (!is_under_way && !faults_are_on_path())
		fault_forget_qp(qp);
	else if (!qp->flight)
		qp->flight = calloc(1, sizeof(struct flight) + qp->sq.slots * sizeof(uint64_t));
	if (!qp->flight) {
		route_traced(qp, request, message, reply);
		return true;
	}
	job.trip = &qp->flight->trip;
	find_ends(&job, qp->state->type == IBV_QPT_UD ? &request->datagram.path
						      : &qp->state->attr.ah_attr);
	if (is_under_way)
		path_faults_find(&job.path, job.source, job.destination);
	else if (!begin(&job))
		return false;
	if (!job.trip->planned)
		plan(&job, clock_now());
	if (!job.trip->answered && !travel(&job))
		return false;
	if (!job.trip->answered)
		return true;
	reply->verdict = ACCEPTED;
	reply->original = job.trip->original;
	return has_reached(&job, job.trip->returns);
}
