// SPDX-License-Identifier: MIT
/*
 * Cuts requests into packets, and completes them as the answers come. Nothing is kept of a packet:
 * to send it again, the WQE and its buffers are read again. After a loss the QP goes back to the
 * first packet that has not been acknowledged.
 *
 * Ethernet adapters rely on pause frames, where a socket just overflows. So a congestion window
 * (cwnd) limits the packets under way, and halves at each loss.
 */
#include <sys/param.h>

#include "simulator/transport/link/roce/roce_internal.h"

/*
 * A peer in software can lose the CPU for longer than many a QP's timeout. So its tries only begin
 * to count after this many probes, at intervals that double.
 */
#define FIRST_PROBE (4 * MILLISECOND)
enum {
	PROBES = 5
};

/* In packets. */
enum {
	LEAST_CWND = 4,
	FIRST_CWND = 32,
	MOST_CWND = 256,
	ACK_INTERVAL = 32,
	/* A long read is asked for in parts, since nothing else would hold back its answer. */
	READ_PART = 32,
};

static unsigned int shift_of(const struct qp *qp)
{
	return mtu_shift(qp->state->attr.path_mtu);
}

static bool emit(const struct qp *qp, struct roce_batch *batch, const struct roce_packet *packet,
		 const struct dma_list *list, uint32_t offset)
{
	if (dma_read(roce_batch_reserve(batch, packet), list, offset, packet->length) != DMA_DONE)
		return false;
	roce_emit(qp, batch, packet);
	return true;
}

static void explain_refusal(const struct qp *qp, int error, struct in_addr peer,
			    struct reply *reply)
{
	const struct wire_spec *wire = &fabric_host(qp_port(qp)->host)->wire;

	if (error == EMSGSIZE)
		reply_refuse(reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			     "packets for a path MTU of %u do not fit the way to %s; use a smaller "
			     "path_mtu, or raise the MTU of %s",
			     1U << shift_of(qp), ADDRESS_TEXT(peer), wire->name);
	else
		reply_refuse(reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			     "packets for %s cannot leave: %s; check %s and `ip route`",
			     ADDRESS_TEXT(peer), strerror(error), wire->name);
}

void roce_send_datagram(struct qp *qp, const struct send_request *request,
			const struct message *message, struct reply *reply)
{
	struct roce_batch *batch = roce_begin(&request->datagram.path);
	struct packet_sender sender = packet_sender_of(qp->state);
	struct roce_packet packet;
	int error;

	sender.peer_qpn = request->datagram.qpn;
	packet = request_packet(&sender, message->header, message->length, qp->psn, 0);
	reply->verdict = ACCEPTED;
	if (!emit(qp, batch, &packet, message->data, 0))
		reply_refuse(reply, LOCAL_MEMORY_GONE, RULE_STALE_REGISTRATION,
			     "its buffer has been unmapped or protected; deregister it first");
	error = roce_end(batch);
	if (error)
		explain_refusal(qp, error, path_address(&request->datagram.path), reply);
}

static enum carry_result send_unreliably(struct qp *qp, const struct outgoing *out,
					 struct reply *reply)
{
	const struct packet_sender sender = packet_sender_of(qp->state);
	struct roce_batch *batch = flow_of(qp)->batch;

	for (uint32_t n = 0; n < packets_for(out->length, sender.mtu); n++) {
		const struct roce_packet packet =
			request_packet(&sender, &out->request->header, out->length, qp->psn, n);

		if (!emit(qp, batch, &packet, &out->list, packet_offset(&sender, n))) {
			send_fail_on_memory(qp, out->request);
			return CARRY_STOPPED;
		}
	}
	/* A program that sees the CQE may exit. */
	roce_batch_send(batch);
	reply->verdict = ACCEPTED;
	return CARRY_ANSWERED;
}

/* A probe, or a try after an RNR NAK, is a single packet. */
static bool has_room(const struct qp *qp)
{
	const struct roce_flow *flow = flow_of(qp);

	return flow->next - flow->acked < (flow->probes || qp->stall.kind ? 1 : flow->cwnd);
}

static enum carry_result send_reliably(struct qp *qp, const struct outgoing *out)
{
	const struct request_header *header = &out->request->header;
	const struct packet_sender sender = packet_sender_of(qp->state);
	const uint32_t packets = packets_for(out->length, sender.mtu);
	struct roce_flow *flow = flow_of(qp);

	for (uint32_t n; (n = flow->next - flow->next_start) < packets;) {
		struct roce_packet packet =
			request_packet(&sender, header, out->length, qp->psn + flow->next_start, n);
		uint32_t step = 1;

		if (!has_room(qp) || (is_fetch(header) && !send_may_fetch(qp)))
			return CARRY_STOPPED;
		if (header->operation == OP_READ) {
			packet.dma_length = MIN(packet.dma_length,
						packet_offset(&sender, READ_PART - n % READ_PART));
			step = packets_for(packet.dma_length, sender.mtu);
		}
		flow->next += step;
		packet.ack_request =
			n + step == packets || !has_room(qp) || (n + 1) % ACK_INTERVAL == 0;
		if (!emit(qp, flow->batch, &packet, &out->list, packet_offset(&sender, n))) {
			flow->next -= step;
			send_fail_on_memory(qp, out->request);
			return CARRY_STOPPED;
		}
		if (flow->next <= flow->sent)
			port_count(qp_port(qp), PORT_RETRANSMISSIONS);
		flow->sent = MAX(flow->sent, flow->next);
		qp->progress.fetches += is_fetch(header);
	}
	flow->next_start = flow->next;
	return CARRY_IN_FLIGHT;
}

static enum carry_result carry(struct qp *qp, const struct outgoing *out, struct reply *reply)
{
	return qp_type_of(qp->state)->reliable ? send_reliably(qp, out)
					       : send_unreliably(qp, out, reply);
}

static void rewind_flow(struct qp *qp)
{
	struct roce_flow *flow = flow_of(qp);

	flow->next = flow->acked;
	flow->next_start = 0;
}

/* Hands the wait over to the rules that count tries, and give up. */
static void count_try(struct qp *qp)
{
	const struct ibv_qp_attr *attr = &qp->state->attr;
	const struct in_addr peer = path_address(&attr->ah_attr);
	const struct roce_flow *flow = flow_of(qp);
	struct send_request request;
	struct reply reply;

	if (flow->send_error)
		explain_refusal(qp, flow->send_error, peer, &reply);
	else if (flow->refused_psn)
		reply_refuse(&reply, OUT_OF_SEQUENCE, RULE_UNREACHABLE_PEER,
			     "QP %#x at %s expects PSN %#x and gets %#x; make its rq_psn this "
			     "side's sq_psn",
			     attr->dest_qp_num, ADDRESS_TEXT(peer), flow->refused_psn - 1,
			     (qp->psn + flow->acked) & PSN_MASK);
	else
		reply_refuse(&reply, UNANSWERED, RULE_UNREACHABLE_PEER,
			     "QP %#x at %s is silent; check that it is in RTR or RTS and connected "
			     "to this one, and that UDP port %d is open both ways",
			     attr->dest_qp_num, ADDRESS_TEXT(peer), ROCE_UDP_PORT);
	if (send_read(qp, 0, &request))
		send_recover(qp, &request, &reply);
}

static uint64_t probe_time(const struct roce_flow *flow)
{
	return flow->quiet_since + (FIRST_PROBE << flow->probes);
}

/* The timer is not moved for each answer: it goes off early, and is started again. */
static void start_timing(struct qp *qp)
{
	struct roce_flow *flow = flow_of(qp);
	uint64_t now;

	if (flow->timing || flow->acked == flow->sent)
		return;
	now = clock_now();
	flow->timing = true;
	timer_start(&qp->timer, MAX(probe_time(flow), now) - now);
}

static void check_silence(struct qp *qp)
{
	const struct ibv_qp_attr *attr = &qp->state->attr;
	struct roce_flow *flow = flow_of(qp);
	const uint64_t now = clock_now();

	if (flow->acked == flow->sent || now < probe_time(flow))
		return;
	flow->quiet_since = now;
	if (++flow->probes == PROBES)
		count_try(qp);
	else if (attr->timeout && attr->retry_cnt)
		send_rewind(qp);
}

static bool timer_expired(struct qp *qp)
{
	struct roce_flow *flow = flow_of(qp);

	if (!flow->timing)
		return false;
	flow->timing = false;
	if (state_sends(qp->state->state))
		check_silence(qp);
	return true;
}

/* Silence counts from a packet that leaves with none under way, or after an RNR NAK. */
static void begin_silence(struct qp *qp)
{
	struct roce_flow *flow = flow_of(qp);

	if (flow->acked == flow->sent) {
		flow->quiet_since = clock_now();
		ack_note_answer(flow, flow->quiet_since);
	} else if (qp->stall.kind == STALL_NO_RECEIVE && flow->next == flow->acked) {
		flow->quiet_since = clock_now();
	}
}

static void run(struct qp *qp)
{
	struct roce_flow *flow = flow_of(qp);

	begin_silence(qp);
	flow->cwnd = flow->cwnd ?: FIRST_CWND;
	flow->batch = roce_begin(&qp->state->attr.ah_attr);
	while (has_room(qp) && send_next(qp))
		continue;
	/* Last, since only the last packet of a run may be a short one. */
	if (flow->has_delayed_ack && flow->batch->used)
		ack_send_delayed(qp, flow->batch);
	flow->send_error = roce_end(flow->batch) ?: flow->send_error;
	flow->batch = NULL;
	if (state_flushes_sends(qp->state->state))
		return;
	if (qp->stall.kind == STALL_NO_ANSWER)
		count_try(qp);
	else
		start_timing(qp);
}

const struct link_ops roce_link_ops = {
	.state_size = sizeof(struct roce_flow),
	.counts_retransmissions = true,
	.sits_out_rnr_timer = true,
	.overflows = true,
	.refused_faults = 1U << FAULT_DELAY | 1U << FAULT_RATE,
	.refusal = WIRE_REFUSAL,
	.carry = carry,
	.run = run,
	.rewind = rewind_flow,
	.timer_expired = timer_expired,
	.stop = roce_stop,
	.at_exit = roce_at_exit,
	.finish = roce_finish,
};

static void grow_cwnd(struct roce_flow *flow, uint32_t packets)
{
	flow->growth += packets;
	if (!flow->has_lost || flow->growth >= flow->cwnd) {
		flow->cwnd = MIN(flow->cwnd + (flow->has_lost ? 1 : packets), MOST_CWND);
		flow->growth = 0;
	}
}

static void end_silence(struct qp *qp)
{
	struct roce_flow *flow = flow_of(qp);

	flow->probes = flow->refused_psn = flow->send_error = 0;
	flow->quiet_since = clock_now();
	retry_end(qp);
}

/* The oldest request, of that length, has got this far. */
static void progress(struct qp *qp, const struct send_request *request, uint32_t length,
		     uint32_t acked)
{
	const uint32_t packets = packets_for(length, qp->state->attr.path_mtu);
	struct roce_flow *flow = flow_of(qp);

	grow_cwnd(flow, acked - flow->acked);
	flow->acked = acked;
	flow->recovering = false;
	end_silence(qp);
	if (flow->next < acked)
		send_rewind(qp);
	if (acked < packets)
		return;
	flow->acked = 0;
	flow->next -= packets;
	flow->sent -= packets;
	if (qp->progress.in_flight)
		flow->next_start -= packets;
	send_succeed(qp, request, length);
}

static uint32_t position_of(const struct qp *qp, uint32_t psn)
{
	return (psn - qp->psn) & PSN_MASK;
}

/*
 * Any answer acknowledges the sends and writes before its PSN. Returns false if a read or atomic
 * before it has not had its own.
 */
static bool acknowledge_before(struct qp *qp, uint32_t psn)
{
	struct send_request request;

	while (flow_of(qp)->acked < position_of(qp, psn)) {
		uint32_t length, packets;

		if (!send_read(qp, 0, &request) || is_fetch(&request.header))
			return false;
		length = request_length(&request);
		packets = packets_for(length, qp->state->attr.path_mtu);
		/* Only a program that has overwritten its WQE gets here. */
		if (packets <= flow_of(qp)->acked)
			return false;
		progress(qp, &request, length, MIN(position_of(qp, psn), packets));
	}
	return true;
}

/* All answers that were under way will show the same loss, and one new start is enough. */
static void recover(struct qp *qp)
{
	struct roce_flow *flow = flow_of(qp);

	if (flow->recovering || qp->stall.kind == STALL_NO_RECEIVE)
		return;
	end_silence(qp);
	flow->recovering = flow->has_lost = true;
	flow->cwnd = MAX(flow->cwnd / 2, LEAST_CWND);
	flow->growth = 0;
	retry_go_back(qp);
}

static bool suits(const struct qp *qp, const struct send_request *request,
		  const struct roce_input *input)
{
	const uint32_t left = request_length(request) - (flow_of(qp)->acked << shift_of(qp));

	if (input->traits & ROCE_HAS_ORIGINAL)
		return is_atomic(&request->header);
	return request->header.operation == OP_READ &&
	       input->packet.length == MIN(left, 1U << shift_of(qp));
}

static void take_data(struct qp *qp, const struct roce_input *input)
{
	const struct roce_packet *packet = &input->packet;
	const uint32_t offset = flow_of(qp)->acked << shift_of(qp), acked = flow_of(qp)->acked + 1;
	struct send_request request;
	uint32_t length;

	if (!send_read(qp, 0, &request) || request.malformed)
		return;
	if (!suits(qp, &request, input)) {
		port_count(input->port, PORT_RCV_ERRORS);
		send_fail(qp, &request, verdicts[BAD_RESPONSE].status, RULE_LIMIT,
			  "%s answers with opcode %#x and %u bytes, which does not suit it; give "
			  "both the same path_mtu",
			  ADDRESS_TEXT(input->envelope.source), packet->opcode, packet->length);
		return;
	}
	if (!(is_atomic(&request.header)
		      ? send_place_response(qp, &request, 0, &packet->original,
					    sizeof(packet->original))
		      : send_place_response(qp, &request, offset, packet->payload, packet->length)))
		return;
	length = request_length(&request);
	if (qp->progress.fetches &&
	    (acked % READ_PART == 0 || acked == packets_for(length, qp->state->attr.path_mtu)))
		qp->progress.fetches--;
	progress(qp, &request, length, acked);
}

/* A NAK has only a code, so the cause is known at the other end alone. */
static void take_nak(struct qp *qp, const struct roce_input *input)
{
	const enum verdict verdict = syndrome_verdict(input->packet.syndrome);
	const uint32_t peer_qpn = qp->state->attr.dest_qp_num;
	struct roce_flow *flow = flow_of(qp);
	struct send_request request;
	struct reply reply;

	if (!send_read(qp, 0, &request))
		return;
	if (verdict == OUT_OF_SEQUENCE) {
		recover(qp);
		return;
	}
	if (verdict == NO_RECEIVE) {
		reply_refuse(&reply, verdict, RULE_NO_RECEIVE,
			     "the receive queue of QP %#x at %s is empty", peer_qpn,
			     ADDRESS_TEXT(input->envelope.source));
		reply.rnr_timer = input->packet.syndrome & ROCE_VALUE_MASK;
		flow->timing = false;
		flow->probes = 0;
	} else {
		reply_refuse(&reply, verdict, verdicts[verdict].nak_rule,
			     "QP %#x at %s refused it for %s", peer_qpn,
			     ADDRESS_TEXT(input->envelope.source), verdicts[verdict].nak_text);
	}
	send_recover(qp, &request, &reply);
}

static bool is_known(const struct roce_input *input)
{
	const enum verdict verdict = syndrome_verdict(input->packet.syndrome);

	return (input->packet.opcode & ROCE_KIND_MASK) == ROCE_ACKNOWLEDGE ? verdict != UNANSWERED
									   : verdict == ACCEPTED;
}

void roce_take_response(struct qp *qp, const struct roce_input *input)
{
	const struct roce_packet *packet = &input->packet;
	const uint32_t position = position_of(qp, packet->psn);
	const bool has_data = (packet->opcode & ROCE_KIND_MASK) != ROCE_ACKNOWLEDGE;
	const enum verdict verdict = syndrome_verdict(packet->syndrome);
	const bool is_ack = !has_data && verdict == ACCEPTED;
	struct roce_flow *flow = flow_of(qp);

	if (!is_known(input) || !pkey_is_ours(packet->pkey)) {
		port_count(input->port, is_known(input) ? PORT_BAD_PKEY : PORT_RCV_ERRORS);
		return;
	}
	if (!state_sends(qp->state->state))
		return;
	if (verdict == OUT_OF_SEQUENCE)
		retry_count_nak(qp);
	if (position < flow->acked || position >= flow->sent) {
		if (verdict == OUT_OF_SEQUENCE)
			flow->refused_psn = packet->psn + 1;
		return;
	}
	if (acknowledge_before(qp, packet->psn + is_ack)) {
		if (has_data)
			take_data(qp, input);
		else if (!is_ack)
			take_nak(qp, input);
	} else if (verdicts[verdict].recovery == RECOVERY_REMOTE_ERROR) {
		/* The peer is in error, and will not repeat the answer that was lost. */
		take_nak(qp, input);
	} else {
		recover(qp);
	}
}
