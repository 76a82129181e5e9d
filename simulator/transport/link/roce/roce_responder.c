// SPDX-License-Identifier: MIT
/* Shows each request packet to the responder's rules, and turns their verdict into packets. */
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/link/roce/roce_internal.h"

struct job {
	struct qp *qp;
	struct target target;
	const struct roce_input *input;
	struct roce_answers *answers;
	struct request_header header;
	struct message message;
	struct reply reply;
};

static struct roce_packet answer_of(const struct qp *qp, enum roce_kind kind, uint32_t psn,
				    uint8_t syndrome)
{
	struct roce_packet packet = roce_answer_of(qp, kind, psn, syndrome);

	packet.msn = qp->state->responder.messages & PSN_MASK;
	return packet;
}

static uint8_t *reserve(const struct qp *qp, struct roce_answers *answers,
			const struct roce_packet *packet)
{
	if (!answers->batch)
		answers->batch = roce_begin(&qp->state->attr.ah_attr);
	return roce_batch_reserve(answers->batch, packet);
}

static void commit(const struct qp *qp, struct roce_answers *answers,
		   const struct roce_packet *packet)
{
	roce_emit(qp, answers->batch, packet);
}

static void acknowledge(const struct qp *qp, struct roce_answers *answers, uint32_t psn,
			uint8_t syndrome)
{
	const struct roce_packet packet = answer_of(qp, ROCE_ACKNOWLEDGE, psn, syndrome);

	reserve(qp, answers, &packet);
	commit(qp, answers, &packet);
}

static void settle_ack(const struct qp *qp, struct roce_answers *answers)
{
	if (answers->ack_is_due)
		acknowledge(qp, answers, qp->state->responder.expected_psn - 1, ROCE_ACK);
	answers->ack_is_due = false;
}

void roce_answer(struct qp *qp, struct roce_answers *answers)
{
	const bool is_lone =
		answers->requests == 1 && !answers->batch && !qp->state->responder.in_message;

	if (!answers->ack_is_due || !is_lone || !debt_incur(qp))
		settle_ack(qp, answers);
	if (answers->batch)
		roce_end(answers->batch);
	*answers = (struct roce_answers){ 0 };
}

static enum operation operation_of(const struct roce_input *input)
{
	switch (input->packet.opcode & ROCE_KIND_MASK) {
	case ROCE_READ_REQUEST:
		return OP_READ;
	case ROCE_COMPARE_SWAP:
		return OP_COMPARE_SWAP;
	case ROCE_FETCH_ADD:
		return OP_FETCH_ADD;
	default:
		return input->traits & ROCE_IS_WRITE ? OP_WRITE : OP_SEND;
	}
}

static void decode(struct job *job)
{
	const struct roce_packet *packet = &job->input->packet;
	const struct qp_state *state = job->qp->state;
	const unsigned int traits = job->input->traits;

	job->header = (struct request_header){ .operation = operation_of(job->input),
					       .has_immediate = traits & ROCE_HAS_IMMEDIATE,
					       .has_invalidate = traits & ROCE_HAS_IETH,
					       .solicited = packet->solicited,
					       .immediate = packet->immediate,
					       .invalidate_key = packet->invalidate_key,
					       .rkey = packet->rkey,
					       .remote_address = packet->address,
					       .swap_or_add = packet->swap_or_add,
					       .compare = packet->compare,
					       .qkey = packet->qkey,
					       .srqn = packet->srqn };
	job->message = (struct message){
		.header = &job->header,
		.qp_type = state->type == IBV_QPT_XRC_RECV ? IBV_QPT_XRC_SEND : state->type,
		.first = traits & ROCE_FIRST,
		.last = traits & ROCE_LAST,
		.from_outside = true,
		.psn = packet->psn,
		.packets = job->header.operation == OP_READ
				   ? packets_for(packet->dma_length, state->attr.path_mtu)
				   : 1,
		.total_length = packet->dma_length,
		.length = packet->length,
		.source_qpn = traits & ROCE_HAS_DETH ? packet->source_qpn : state->attr.dest_qp_num,
		.bad_pkey = !pkey_is_ours(packet->pkey),
	};
}

/* The rules see parts of any size, so what only packets can get wrong is checked here. */
static bool has_right_size(struct job *job)
{
	const struct qp_state *state = job->qp->state;
	const struct message *message = &job->message;
	const uint32_t mtu = 1U << mtu_shift(state->attr.path_mtu);
	const uint32_t behind = (state->responder.expected_psn - message->psn) & PSN_MASK;

	if (message->last ? message->length > mtu : message->length != mtu)
		reply_refuse(
			&job->reply, INVALID_REQUEST, RULE_LIMIT,
			"a packet from %s has %u bytes, and the path MTU here is %u; give both "
			"the same path_mtu",
			ADDRESS_TEXT(job->input->envelope.source), message->length, mtu);
	else if (message->total_length > job->qp->type->port.max_msg_sz)
		reply_refuse(&job->reply, INVALID_REQUEST, RULE_LIMIT,
			     "it has %u bytes, and the largest message is %u; split it",
			     message->total_length, job->qp->type->port.max_msg_sz);
	else if (job->header.operation == OP_READ && behind && behind < message->packets)
		reply_refuse(&job->reply, UNANSWERED, RULE_BAD_REQUEST,
			     "a repeated read asks for more than it did");
	else
		return true;
	port_count(job->input->port, PORT_RCV_ERRORS);
	job->reply.fatal = !behind && is_reliable(state->type) && !message->bad_pkey;
	if (!job->reply.fatal)
		job->reply.verdict = UNANSWERED;
	return false;
}

static bool execute(struct job *job)
{
	/* The send lock is held, so the QP is still there afterwards. */
	if (job->qp->state->type == IBV_QPT_XRC_RECV)
		execute_xrc(&job->target, job->qp->context->adapter, &job->message, &job->reply);
	else
		responder_execute(&job->target, &job->message, &job->reply);
	return job->reply.verdict == ACCEPTED;
}

/* The read has been accepted as a whole. Each packet of its answer is a repeat of one part. */
static void answer_read(struct job *job)
{
	const struct roce_packet *request = &job->input->packet;
	const unsigned int shift = mtu_shift(job->qp->state->attr.path_mtu);
	const uint32_t packets = job->message.packets;
	struct dma_list payload;

	job->message.data = &payload;
	job->message.packets = 1;
	for (uint32_t i = 0; i < packets; i++) {
		struct roce_packet packet =
			answer_of(job->qp, roce_read_response_kind(i == 0, i == packets - 1),
				  request->psn + i, ROCE_ACK);

		packet.length = MIN(request->dma_length - (i << shift), 1U << shift);
		dma_begin(&payload, own_space);
		dma_add_bytes(&payload, reserve(job->qp, job->answers, &packet), packet.length);
		job->header.remote_address = request->address + (i << shift);
		job->message.psn = packet.psn;
		job->message.length = job->message.total_length = packet.length;
		if (!execute(job))
			break;
		commit(job->qp, job->answers, &packet);
	}
	job->message.data = NULL;
}

static void answer_atomic(const struct job *job)
{
	struct roce_packet packet =
		answer_of(job->qp, ROCE_ATOMIC_ACKNOWLEDGE, job->message.psn, ROCE_ACK);

	packet.original = job->reply.original;
	reserve(job->qp, job->answers, &packet);
	commit(job->qp, job->answers, &packet);
}

static void refuse(struct job *job)
{
	static const uint8_t syndromes[] = {
		[OUT_OF_SEQUENCE] = ROCE_NAK_SEQUENCE,
		[NO_RECEIVE] = ROCE_CLASS_RNR,
		[INVALID_REQUEST] = ROCE_NAK_INVALID_REQUEST,
		[ACCESS_VIOLATION] = ROCE_NAK_ACCESS,
		[OPERATION_FAILED] = ROCE_NAK_OPERATION,
		[LOCAL_MEMORY_GONE] = ROCE_NAK_OPERATION,
	};
	const enum verdict verdict = job->reply.verdict;
	const bool skipped = verdict == OUT_OF_SEQUENCE;
	struct qp *qp = job->qp;

	if (verdict == UNANSWERED || verdict == RESPONDER_BUSY || (skipped && qp->roce.has_refused))
		return;
	qp->roce.has_refused = true;
	settle_ack(qp, job->answers);
	acknowledge(qp, job->answers,
		    skipped ? qp->state->responder.expected_psn : job->message.psn,
		    syndromes[verdict] | (verdict == NO_RECEIVE ? job->reply.rnr_timer : 0));
}

static void take_reliable(struct job *job)
{
	const bool expected = job->message.psn == job->qp->state->responder.expected_psn;

	/* A second request, or a repeated one, shows that the peer is not just waiting for an
	 * answer. */
	job->answers->requests += 1 + (job->qp->roce.owes_ack || !expected);
	job->answers->ack_is_due |= job->qp->roce.owes_ack;
	job->qp->roce.owes_ack = false;
	/* An acknowledgement that came after this packet would cover an answer not yet sent. */
	if (is_fetch(&job->header))
		settle_ack(job->qp, job->answers);
	if (has_right_size(job) && execute(job)) {
		if (expected)
			job->qp->roce.has_refused = false;
		else
			port_count(job->input->port, PORT_DUPLICATES);
		if (job->header.operation == OP_READ)
			answer_read(job);
		else if (is_atomic(&job->header))
			answer_atomic(job);
		else
			job->answers->ack_is_due |= job->input->packet.ack_request;
	}
	if (job->reply.verdict != ACCEPTED)
		refuse(job);
}

static void build_grh(uint8_t grh[GRH_BYTES], const struct job *job)
{
	const struct roce_envelope *envelope = &job->input->envelope;
	uint8_t headers[ROCE_ENVELOPE_BYTES];

	roce_encode_envelope(headers, envelope, roce_packet_size(&job->input->packet));
	memset(grh, 0, GRH_BYTES / 2);
	memcpy(grh + GRH_BYTES / 2, headers, GRH_BYTES / 2);
}

/* Nothing tells the sender, so this is the only place where the loss can be explained. */
static void take_unreliable(struct job *job)
{
	const struct qp_state *state = job->qp->state;
	const struct reply *reply = &job->reply;

	if ((has_right_size(job) && execute(job)) || reply->fatal || !diag_options.check ||
	    (reply->verdict == OUT_OF_SEQUENCE && !state->responder.in_message))
		return;
	diag_report(RULE_DROPPED, "a %s from %s to %s %s QP %#x was dropped: %s%s",
		    operation_name(&job->header), ADDRESS_TEXT(job->input->envelope.source),
		    job->qp->context->adapter->name, qp_type_name(state->type), state->number,
		    reply->verdict == OUT_OF_SEQUENCE
			    ? "the network lost one of its packets; use RC, or send less at a time"
			    : reply->cause,
		    reply->verdict == NO_RECEIVE ? "; post receives before the peer sends" : "");
}

void roce_take_request(struct qp *qp, const struct roce_input *input, struct roce_answers *answers)
{
	const enum ibv_qp_state state = qp->state->state;
	uint8_t grh[GRH_BYTES];
	struct dma_list payload;
	struct job job;

	if (state < IBV_QPS_RTR || state == IBV_QPS_ERR || qp->state->type == IBV_QPT_XRC_SEND) {
		port_count(input->port, PORT_RCV_ERRORS);
		return;
	}
	job.qp = qp;
	job.target = own_target(qp);
	job.input = input;
	job.answers = answers;
	job.reply.verdict = UNANSWERED;
	job.reply.fatal = false;
	decode(&job);
	dma_begin(&payload, own_space);
	dma_add_bytes(&payload, input->packet.payload, input->packet.length);
	job.message.data = &payload;
	if (qp->state->type == IBV_QPT_UD) {
		build_grh(grh, &job);
		job.message.grh = grh;
	}
	if (is_reliable(qp->state->type))
		take_reliable(&job);
	else
		take_unreliable(&job);
	if (job.reply.verdict != ACCEPTED && job.reply.fatal)
		responder_fail(&job.target, &job.message, &job.reply);
}
