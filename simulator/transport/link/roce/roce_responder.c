// SPDX-License-Identifier: MIT
/* Shows each request packet to the responder's rules, and turns their verdict into packets. */
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/link/local/local.h"
#include "simulator/transport/link/roce/roce_internal.h"

struct incoming {
	struct qp *qp;
	struct target target;
	const struct roce_input *input;
	struct roce_answers *answers;
	struct request_header header;
	struct message message;
	struct reply reply;
};

static struct packet_sender responder_of(const struct qp *qp)
{
	struct packet_sender sender = packet_sender_of(qp->state);

	sender.msn = qp->state->responder.messages;
	return sender;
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

static void answer(const struct qp *qp, struct roce_answers *answers, struct roce_packet packet)
{
	reserve(qp, answers, &packet);
	commit(qp, answers, &packet);
}

static void settle_ack(const struct qp *qp, struct roce_answers *answers)
{
	const struct packet_sender sender = responder_of(qp);

	if (answers->ack_is_due)
		answer(qp, answers, ack_packet(&sender, qp->state->responder.expected_psn - 1));
	answers->ack_is_due = false;
}

void roce_answer(struct qp *qp, struct roce_answers *answers)
{
	const bool is_lone =
		answers->requests == 1 && !answers->batch && !qp->state->responder.in_message;

	if (!answers->ack_is_due || !is_lone || !ack_delay(qp))
		settle_ack(qp, answers);
	if (answers->batch)
		roce_end(answers->batch);
	*answers = (struct roce_answers){ 0 };
}

static void decode(struct incoming *in)
{
	const struct roce_packet *packet = &in->input->packet;
	const struct qp_state *state = in->qp->state;
	const unsigned int traits = in->input->traits;

	in->header = packet_request_header(packet);
	in->message = (struct message){
		.header = &in->header,
		.qp_type = qp_type_of(state)->requester_type,
		.first = traits & ROCE_FIRST,
		.last = traits & ROCE_LAST,
		.from_outside = true,
		.psn = packet->psn,
		.packets = in->header.operation == OP_READ
				   ? packets_for(packet->dma_length, state->attr.path_mtu)
				   : 1,
		.total_length = packet->dma_length,
		.length = packet->length,
		.source_qpn = traits & ROCE_HAS_DETH ? packet->source_qpn : state->attr.dest_qp_num,
		.bad_pkey = !pkey_is_ours(packet->pkey),
	};
}

/* The rules see parts of any size, so what only packets can get wrong is checked here. */
static bool has_right_size(struct incoming *in)
{
	const struct qp_state *state = in->qp->state;
	const struct message *message = &in->message;
	const uint32_t mtu = 1U << mtu_shift(state->attr.path_mtu);
	const uint32_t behind = (state->responder.expected_psn - message->psn) & PSN_MASK;

	if (message->last ? message->length > mtu : message->length != mtu)
		reply_refuse(
			&in->reply, INVALID_REQUEST, RULE_LIMIT,
			"a packet from %s has %u bytes, and the path MTU here is %u; give both "
			"the same path_mtu",
			ADDRESS_TEXT(in->input->envelope.source), message->length, mtu);
	else if (message->total_length > in->qp->type->port.max_msg_sz)
		reply_refuse(&in->reply, INVALID_REQUEST, RULE_LIMIT,
			     "it has %u bytes, and the largest message is %u; split it",
			     message->total_length, in->qp->type->port.max_msg_sz);
	else if (in->header.operation == OP_READ && behind && behind < message->packets)
		reply_refuse(&in->reply, UNANSWERED, RULE_BAD_REQUEST,
			     "a repeated read asks for more than it did");
	else
		return true;
	port_count(in->input->port, PORT_RCV_ERRORS);
	if (!behind && qp_type_of(state)->reliable && !message->bad_pkey)
		responder_refuse_packets(&in->target, message, &in->reply);
	else
		in->reply.verdict = UNANSWERED;
	return false;
}

static bool execute(struct incoming *in)
{
	const struct qp_state *state = in->qp->state;

	if (unlikely(faults_count_requests()) && !in->message.bad_pkey &&
	    (qp_type_of(state)->datagram || in->message.psn == state->responder.expected_psn) &&
	    fault_spoils_receive(&in->target, &in->message, &in->reply))
		return false;
	/* The send lock is held, so the QP is still there afterwards. */
	if (qp_type_of(state)->request_names_srq)
		execute_xrc(&in->target, in->qp->context->adapter, &in->message, &in->reply);
	else
		responder_execute(&in->target, &in->message, &in->reply);
	return in->reply.verdict == ACCEPTED;
}

/* The read has been accepted as a whole. Each packet of its answer is a repeat of one part. */
static void answer_read(struct incoming *in)
{
	const struct roce_packet *request = &in->input->packet;
	const struct packet_sender sender = responder_of(in->qp);
	const uint32_t packets = in->message.packets;
	struct dma_list payload;

	in->message.data = &payload;
	in->message.packets = 1;
	for (uint32_t i = 0; i < packets; i++) {
		const struct roce_packet packet =
			read_response_packet(&sender, request->dma_length, request->psn, i);

		dma_begin(&payload, own_space);
		dma_add_bytes(&payload, reserve(in->qp, in->answers, &packet), packet.length);
		in->header.remote_address = request->address + packet_offset(&sender, i);
		in->message.psn = packet.psn;
		in->message.length = in->message.total_length = packet.length;
		if (!execute(in))
			break;
		commit(in->qp, in->answers, &packet);
	}
	in->message.data = NULL;
}

static void answer_atomic(const struct incoming *in)
{
	const struct packet_sender sender = responder_of(in->qp);

	answer(in->qp, in->answers,
	       atomic_response_packet(&sender, in->message.psn, in->reply.original));
}

static void refuse(struct incoming *in)
{
	const struct packet_sender sender = responder_of(in->qp);
	const enum verdict verdict = in->reply.verdict;
	const bool skipped = verdict == OUT_OF_SEQUENCE;
	struct qp *qp = in->qp;

	if (skipped)
		port_count(in->input->port, PORT_RQ_OUT_OF_SEQUENCE);
	if (verdict == NO_RECEIVE)
		port_count(in->input->port, PORT_RQ_RNR_NAKS);
	if (verdict == UNANSWERED || verdict == RESPONDER_BUSY ||
	    (skipped && flow_of(qp)->has_refused))
		return;
	flow_of(qp)->has_refused = true;
	settle_ack(qp, in->answers);
	answer(qp, in->answers,
	       nak_packet(&sender, skipped ? qp->state->responder.expected_psn : in->message.psn,
			  &in->reply));
}

static void take_reliable(struct incoming *in)
{
	const bool expected = in->message.psn == in->qp->state->responder.expected_psn;

	/* A second request, or a repeated one, shows that the peer is not just waiting for an
	 * answer. */
	in->answers->requests += 1 + (flow_of(in->qp)->has_delayed_ack || !expected);
	in->answers->ack_is_due |= flow_of(in->qp)->has_delayed_ack;
	flow_of(in->qp)->has_delayed_ack = false;
	/* An acknowledgement that came after this packet would cover an answer not yet sent. */
	if (is_fetch(&in->header))
		settle_ack(in->qp, in->answers);
	if (has_right_size(in) && execute(in)) {
		if (expected)
			flow_of(in->qp)->has_refused = false;
		else
			port_count(in->input->port, PORT_DUPLICATES);
		if (in->header.operation == OP_READ)
			answer_read(in);
		else if (is_atomic(&in->header))
			answer_atomic(in);
		else
			in->answers->ack_is_due |= in->input->packet.ack_request;
	}
	if (in->reply.verdict != ACCEPTED)
		refuse(in);
}

/* Nothing tells the sender, so this is the only place where the loss can be explained. */
static void take_unreliable(struct incoming *in)
{
	const struct qp_state *state = in->qp->state;
	const struct reply *reply = &in->reply;

	if (has_right_size(in) && execute(in))
		return;
	if (reply->verdict == NO_RECEIVE && qp_type_of(state)->datagram)
		port_count(in->input->port, PORT_RQ_DATAGRAMS_DROPPED);
	if (reply->fatal || !diag_options.check ||
	    (reply->verdict == OUT_OF_SEQUENCE && !state->responder.in_message))
		return;
	diag_report(RULE_DROPPED, "a %s from %s to %s %s QP %#x was dropped: %s%s",
		    operation_name(&in->header), ADDRESS_TEXT(in->input->envelope.source),
		    in->qp->context->adapter->name, qp_type_name(state->type), state->number,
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
	struct incoming in;

	if (!state_receives(state) || !qp_type_of(qp->state)->requester_type) {
		port_count(input->port, PORT_RCV_ERRORS);
		return;
	}
	faults_report_refused(qp, &roce_link_ops);
	in.qp = qp;
	in.target = own_target(qp);
	in.input = input;
	in.answers = answers;
	in.reply.verdict = UNANSWERED;
	in.reply.fatal = false;
	decode(&in);
	dma_begin(&payload, own_space);
	dma_add_bytes(&payload, input->packet.payload, input->packet.length);
	in.message.data = &payload;
	if (qp_type_of(qp->state)->datagram) {
		roce_envelope_grh(grh, &input->envelope, roce_packet_size(&input->packet));
		in.message.grh = grh;
	}
	if (qp_type_of(qp->state)->reliable)
		take_reliable(&in);
	else
		take_unreliable(&in);
	if (in.reply.verdict != ACCEPTED && in.reply.fatal)
		responder_fail(&in.target, &in.message, &in.reply);
}
