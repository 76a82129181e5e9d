// SPDX-License-Identifier: MIT
/*
 * Cuts requests into packets, and completes them as the answers come. Nothing is kept of a packet:
 * to send it again, the WQE and its buffers are read again. After a loss the QP goes back to the
 * first packet that has not been acknowledged.
 *
 * Ethernet adapters rely on pause frames, where a socket just overflows. So a window limits the
 * packets under way, and halves at each loss.
 */
#include <sys/param.h>

#include "simulator/transport/faults.h"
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
	LEAST_WINDOW = 4,
	FIRST_WINDOW = 32,
	MOST_WINDOW = 256,
	ACK_INTERVAL = 32,
	/* A long read is asked for in parts, since nothing else would hold back its answer. */
	READ_PART = 32,
};

/* A request that has passed the local checks. */
struct outgoing {
	struct qp *qp;
	struct roce_batch *batch;
	struct send_request request;
	struct dma_list list;
	uint32_t packets;
};

static unsigned int shift_of(const struct qp *qp)
{
	return mtu_shift(qp->state->attr.path_mtu);
}

static bool read_request(const struct qp *qp, uint32_t n, struct send_request *request)
{
	return n < qp->sq.slots && qp->type->ops.read_send(qp, qp->state->sends_done + n, request);
}

static void fail_on_memory(struct qp *qp, const struct send_request *request)
{
	send_fail(qp, request, IBV_WC_LOC_PROT_ERR, RULE_STALE_REGISTRATION,
		  "its buffer has been unmapped or protected; deregister it first");
}

/* Packet number n of a request. A read's asks for the rest of the part that it lies in. */
static struct roce_packet packet_of(const struct qp *qp, const struct request_header *header,
				    uint32_t length, uint32_t n, uint32_t psn)
{
	const unsigned int shift = shift_of(qp);
	const uint32_t offset = n << shift, left = length - offset;
	const bool last = left <= 1U << shift;
	struct roce_packet packet = { .opcode = roce_service_of(qp->state->type),
				      .armed = is_armed(qp),
				      .pkey = pkey_of(qp),
				      .qpn = qp->state->attr.dest_qp_num,
				      .psn = psn & PSN_MASK,
				      .qkey = header->qkey,
				      .source_qpn = qp->state->number,
				      .srqn = header->srqn,
				      .rkey = header->rkey,
				      .address = header->remote_address,
				      .dma_length = length,
				      .swap_or_add = header->swap_or_add,
				      .compare = header->compare,
				      .immediate = header->immediate,
				      .invalidate_key = header->invalidate_key };

	if (header->operation == OP_READ) {
		packet.opcode |= ROCE_READ_REQUEST;
		packet.address += offset;
		packet.dma_length = MIN(left, (READ_PART - n % READ_PART) << shift);
	} else if (header->operation == OP_FETCH_ADD) {
		packet.opcode |= ROCE_FETCH_ADD;
		packet.compare = 0;
	} else if (header->operation == OP_COMPARE_SWAP) {
		packet.opcode |= ROCE_COMPARE_SWAP;
	} else {
		packet.opcode |= roce_data_kind(
			(header->operation == OP_WRITE ? ROCE_IS_WRITE : ROCE_IS_SEND) |
			(n ? 0 : ROCE_FIRST) | (last ? ROCE_LAST : 0) |
			(header->has_immediate ? ROCE_HAS_IMMEDIATE : 0) |
			(header->has_invalidate ? ROCE_HAS_IETH : 0));
		packet.solicited = last && header->solicited &&
				   (header->operation == OP_SEND || header->has_immediate);
		packet.length = MIN(left, 1U << shift);
	}
	return packet;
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
	struct roce_packet packet = packet_of(qp, message->header, message->length, 0, qp->psn);
	int error;

	packet.qpn = request->datagram.qpn;
	reply->verdict = ACCEPTED;
	if (!emit(qp, batch, &packet, message->data, 0))
		reply_refuse(reply, LOCAL_MEMORY_GONE, RULE_STALE_REGISTRATION,
			     "its buffer has been unmapped or protected; deregister it first");
	error = roce_end(batch);
	if (error)
		explain_refusal(qp, error, path_address(&request->datagram.path), reply);
}

static void send_unreliably(struct outgoing *out)
{
	struct qp *qp = out->qp;

	for (uint32_t n = 0; n < out->packets; n++) {
		const struct roce_packet packet =
			packet_of(qp, &out->request.header, out->list.length, n, qp->psn + n);

		if (!emit(qp, out->batch, &packet, &out->list, n << shift_of(qp))) {
			fail_on_memory(qp, &out->request);
			return;
		}
	}
	/* A program that sees the CQE may exit. */
	roce_batch_send(out->batch);
	send_succeed(qp, &out->request, out->list.length);
}

/* A probe, or a try after an RNR NAK, is a single packet. */
static bool has_room(const struct qp *qp)
{
	const struct roce_flow *flow = &qp->roce;

	return flow->next - flow->acked < (flow->probes || qp->stall.kind ? 1 : flow->window);
}

/* Returns true once all of the request is under way. */
static bool send_reliably(struct outgoing *out)
{
	const struct request_header *header = &out->request.header;
	struct qp *qp = out->qp;
	struct roce_flow *flow = &qp->roce;

	for (uint32_t n; (n = flow->next - flow->next_start) < out->packets;) {
		struct roce_packet packet =
			packet_of(qp, header, out->list.length, n, qp->psn + flow->next);
		const uint32_t step =
			header->operation == OP_READ
				? packets_for(packet.dma_length, qp->state->attr.path_mtu)
				: 1;

		if (!has_room(qp) ||
		    (is_fetch(header) && flow->fetches >= MAX(qp->state->attr.max_rd_atomic, 1)))
			return false;
		flow->next += step;
		packet.ack_request =
			n + step == out->packets || !has_room(qp) || (n + 1) % ACK_INTERVAL == 0;
		if (!emit(qp, out->batch, &packet, &out->list, n << shift_of(qp))) {
			flow->next -= step;
			fail_on_memory(qp, &out->request);
			return false;
		}
		if (flow->next <= flow->sent)
			port_count(qp_port(qp), PORT_RETRANSMISSIONS);
		flow->sent = MAX(flow->sent, flow->next);
		flow->fetches += is_fetch(header);
	}
	flow->next_request++;
	flow->next_start = flow->next;
	return true;
}

/* A fault can fail only the oldest request, so while there are any, requests go one at a time. */
static bool passes_faults(struct outgoing *out)
{
	struct qp *qp = out->qp;

	if (qp->looking_ahead)
		return false;
	path_count_message(qp_port(qp), NULL);
	if (!context_has_failed(qp->context))
		return !fault_fails_send(qp, &out->request, NULL);
	qp->state->state = IBV_QPS_ERR;
	qp->flush_reported = true;
	return false;
}

/* Returns true if the next request may follow. */
static bool send_next(struct outgoing *out)
{
	struct qp *qp = out->qp;
	struct roce_flow *flow = &qp->roce;
	const bool begun = flow->next_start < flow->sent;

	if (!(qp->state->state == IBV_QPS_RTS || (qp->state->state == IBV_QPS_SQD && begun)) ||
	    !has_room(qp) || !read_request(qp, flow->next_request, &out->request))
		return false;
	qp->looking_ahead = flow->next_request;
	if ((out->request.fence && flow->fetches && flow->next == flow->next_start) ||
	    !send_prepare(qp, &out->request, &out->list))
		return false;
	if (out->request.header.operation >= OP_BIND) {
		if (!qp->looking_ahead)
			send_execute_locally(qp, &out->request);
		return !qp->looking_ahead;
	}
	if (unlikely(faults_count_requests()) && !begun && !passes_faults(out))
		return false;
	out->packets = packets_for(out->list.length, qp->state->attr.path_mtu);
	if (is_reliable(qp->state->type))
		return send_reliably(out);
	send_unreliably(out);
	return true;
}

static void go_back(struct roce_flow *flow)
{
	flow->next = flow->acked;
	flow->next_request = flow->next_start = flow->fetches = 0;
}

/* Hands the wait over to the rules that count tries, and give up. */
static void count_try(struct qp *qp)
{
	const struct ibv_qp_attr *attr = &qp->state->attr;
	const struct in_addr peer = path_address(&attr->ah_attr);
	const struct roce_flow *flow = &qp->roce;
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
	if (read_request(qp, 0, &request))
		retry_no_answer(qp, &request, &reply);
}

static uint64_t probe_time(const struct roce_flow *flow)
{
	return flow->quiet_since + (FIRST_PROBE << flow->probes);
}

static void timer_expired(struct timer *timer);

/* The timer is not moved for each answer: it goes off early, and is started again. */
static void start_timing(struct qp *qp)
{
	struct roce_flow *flow = &qp->roce;
	uint64_t now;

	if (flow->timing || flow->acked == flow->sent)
		return;
	now = clock_now();
	flow->timing = true;
	if (qp->timer.expired != timer_expired)
		qp->timer.expired = timer_expired;
	timer_start(&qp->timer, MAX(probe_time(flow), now) - now);
}

static void check_silence(struct qp *qp)
{
	const struct ibv_qp_attr *attr = &qp->state->attr;
	struct roce_flow *flow = &qp->roce;
	const uint64_t now = clock_now();

	if (flow->acked == flow->sent || now < probe_time(flow))
		return;
	flow->quiet_since = now;
	if (++flow->probes == PROBES)
		count_try(qp);
	else if (attr->timeout && attr->retry_cnt)
		go_back(flow);
}

static void timer_expired(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, timer);
	const struct qp_state *state = qp->state;
	bool ours;

	send_lock(qp->entry);
	ours = qp->roce.timing;
	qp->roce.timing = false;
	if (ours && (state->state == IBV_QPS_RTS || state->state == IBV_QPS_SQD)) {
		check_silence(qp);
		qp_run(qp);
	}
	send_unlock(qp->entry);
	if (!ours)
		retry_timer_expired(timer);
}

/* Returns false while the peer's RNR timer runs. */
static bool end_stall(struct qp *qp)
{
	struct roce_flow *flow = &qp->roce;
	const uint64_t now = clock_now();

	if (qp->stall.kind == STALL_NO_ANSWER) {
		go_back(flow);
	} else if (qp->stall.kind == STALL_NO_RECEIVE && flow->next == flow->acked) {
		if (now < qp->stall.deadline) {
			retry_wait(qp, qp->stall.deadline - now);
			return false;
		}
		flow->quiet_since = now;
	} else if (flow->acked == flow->sent) {
		flow->quiet_since = now;
		debt_note_answer(flow, now);
	}
	return true;
}

static bool run(struct qp *qp)
{
	struct roce_flow *flow = &qp->roce;
	struct outgoing out;

	if (!end_stall(qp))
		return false;
	flow->window = flow->window ?: FIRST_WINDOW;
	out.qp = qp;
	out.batch = roce_begin(&qp->state->attr.ah_attr);
	dma_begin(&out.list, own_space);
	while (send_next(&out))
		continue;
	dma_end(&out.list);
	qp->looking_ahead = false;
	/* Last, since only the last packet of a run may be a short one. */
	if (flow->owes_ack && out.batch->used)
		debt_pay(qp, out.batch);
	flow->send_error = roce_end(out.batch) ?: flow->send_error;
	if (qp->state->state >= IBV_QPS_SQE)
		return true;
	if (qp->stall.kind == STALL_NO_ANSWER)
		count_try(qp);
	else
		start_timing(qp);
	return false;
}

static bool is_busy(const struct qp *qp)
{
	return qp->roce.sent;
}

void roce_path_changed(struct qp *qp)
{
	static const struct remote_ops ops = { .run = run, .is_busy = is_busy };

	qp->remote = roce_leads_outside(qp_port(qp), &qp->state->attr.ah_attr) ? &ops : NULL;
	qp->roce.peer_is_armed = false;
	if (!qp->remote)
		qp->roce = (struct roce_flow){ 0 };
}

static void grow_window(struct roce_flow *flow, uint32_t packets)
{
	flow->growth += packets;
	if (!flow->has_lost || flow->growth >= flow->window) {
		flow->window = MIN(flow->window + (flow->has_lost ? 1 : packets), MOST_WINDOW);
		flow->growth = 0;
	}
}

static void end_silence(struct qp *qp)
{
	struct roce_flow *flow = &qp->roce;

	flow->probes = flow->refused_psn = flow->send_error = 0;
	flow->quiet_since = clock_now();
	if (qp->stall.kind) {
		qp->stall = (struct stall){ 0 };
		qp->state->sends_waiting = 0;
	}
}

/* The oldest request, of that length, has got this far. */
static void progress(struct qp *qp, const struct send_request *request, uint32_t length,
		     uint32_t acked)
{
	const uint32_t packets = packets_for(length, qp->state->attr.path_mtu);
	struct roce_flow *flow = &qp->roce;

	grow_window(flow, acked - flow->acked);
	flow->acked = acked;
	flow->recovering = false;
	end_silence(qp);
	if (flow->next < acked)
		go_back(flow);
	if (acked < packets)
		return;
	flow->acked = 0;
	flow->next -= packets;
	flow->sent -= packets;
	if (flow->next_request) {
		flow->next_request--;
		flow->next_start -= packets;
	}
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

	while (qp->roce.acked < position_of(qp, psn)) {
		uint32_t length, packets;

		if (!read_request(qp, 0, &request) || is_fetch(&request.header))
			return false;
		length = request_length(&request);
		packets = packets_for(length, qp->state->attr.path_mtu);
		/* Only a program that has overwritten its WQE gets here. */
		if (packets <= qp->roce.acked)
			return false;
		progress(qp, &request, length, MIN(position_of(qp, psn), packets));
	}
	return true;
}

/* All answers that were under way will show the same loss, and one new start is enough. */
static void recover(struct qp *qp)
{
	struct roce_flow *flow = &qp->roce;

	if (flow->recovering || qp->stall.kind == STALL_NO_RECEIVE)
		return;
	end_silence(qp);
	flow->recovering = flow->has_lost = true;
	flow->window = MAX(flow->window / 2, LEAST_WINDOW);
	flow->growth = 0;
	go_back(flow);
}

static bool suits(const struct qp *qp, const struct outgoing *out, const struct roce_input *input)
{
	const uint32_t left = out->list.length - (qp->roce.acked << shift_of(qp));

	if (input->traits & ROCE_HAS_ORIGINAL)
		return is_atomic(&out->request.header);
	return out->request.header.operation == OP_READ &&
	       input->packet.length == MIN(left, 1U << shift_of(qp));
}

static void end_outgoing(struct outgoing *out)
{
	dma_end(&out->list);
}

static void take_data(struct qp *qp, const struct roce_input *input)
{
	const struct roce_packet *packet = &input->packet;
	struct roce_flow *flow = &qp->roce;
	const uint32_t acked = flow->acked + 1;
	enum dma_result result;
	struct outgoing out __attribute__((cleanup(end_outgoing)));

	dma_begin(&out.list, own_space);
	if (!read_request(qp, 0, &out.request) || !send_prepare(qp, &out.request, &out.list))
		return;
	if (!suits(qp, &out, input)) {
		port_count(input->port, PORT_RCV_ERRORS);
		send_fail(qp, &out.request, IBV_WC_BAD_RESP_ERR, RULE_LIMIT,
			  "%s answers with opcode %#x and %u bytes, which does not suit it; give "
			  "both the same path_mtu",
			  ADDRESS_TEXT(input->envelope.source), packet->opcode, packet->length);
		return;
	}
	if (is_atomic(&out.request.header))
		result = dma_write(&out.list, 0, &packet->original, sizeof(packet->original));
	else
		result = dma_write(&out.list, flow->acked << shift_of(qp), packet->payload,
				   packet->length);
	if (result != DMA_DONE) {
		fail_on_memory(qp, &out.request);
		return;
	}
	if (flow->fetches && (acked % READ_PART == 0 ||
			      acked == packets_for(out.list.length, qp->state->attr.path_mtu)))
		flow->fetches--;
	progress(qp, &out.request, out.list.length, acked);
}

static void take_rnr(struct qp *qp, const struct send_request *request,
		     const struct roce_input *input)
{
	struct roce_flow *flow = &qp->roce;
	struct reply reply;

	reply_refuse(&reply, NO_RECEIVE, RULE_NO_RECEIVE,
		     "the receive queue of QP %#x at %s is empty", qp->state->attr.dest_qp_num,
		     ADDRESS_TEXT(input->envelope.source));
	reply.rnr_timer = input->packet.syndrome & ROCE_VALUE_MASK;
	go_back(flow);
	flow->timing = false;
	flow->probes = 0;
	retry_no_receive(qp, request, &reply);
}

/* A NAK has only a code, so the cause is known at the other end alone. */
static void take_nak(struct qp *qp, const struct roce_input *input)
{
	static const struct {
		enum ibv_wc_status status;
		const char *what;
	} naks[] = {
		[ROCE_NAK_INVALID_REQUEST -
		 ROCE_CLASS_NAK] = { IBV_WC_REM_INV_REQ_ERR, "its length, alignment or kind; check "
							     "the receive, qp_access_flags and "
							     "path_mtu there" },
		[ROCE_NAK_ACCESS - ROCE_CLASS_NAK] = { IBV_WC_REM_ACCESS_ERR,
						       "its key; check the region's bounds and "
						       "rights there" },
		[ROCE_NAK_OPERATION - ROCE_CLASS_NAK] = { IBV_WC_REM_OP_ERR,
							  "a fault of its own; check the receive's "
							  "buffers there" },
	};
	const uint8_t syndrome = input->packet.syndrome;
	struct send_request request;

	if (!read_request(qp, 0, &request))
		return;
	if ((syndrome & ROCE_CLASS_MASK) == ROCE_CLASS_RNR)
		take_rnr(qp, &request, input);
	else if (syndrome == ROCE_NAK_SEQUENCE)
		recover(qp);
	else
		send_fail(qp, &request, naks[syndrome - ROCE_CLASS_NAK].status,
			  syndrome == ROCE_NAK_INVALID_REQUEST ? RULE_BAD_REQUEST : RULE_PROTECTION,
			  "QP %#x at %s refused it for %s", qp->state->attr.dest_qp_num,
			  ADDRESS_TEXT(input->envelope.source),
			  naks[syndrome - ROCE_CLASS_NAK].what);
}

static bool is_known(const struct roce_input *input)
{
	const uint8_t syndrome = input->packet.syndrome;

	if ((input->packet.opcode & ROCE_KIND_MASK) != ROCE_ACKNOWLEDGE)
		return syndrome < ROCE_CLASS_RNR;
	return syndrome <= (ROCE_CLASS_RNR | ROCE_VALUE_MASK) ||
	       (syndrome >= ROCE_NAK_SEQUENCE && syndrome <= ROCE_NAK_OPERATION);
}

void roce_take_response(struct qp *qp, const struct roce_input *input)
{
	const struct roce_packet *packet = &input->packet;
	const uint32_t position = position_of(qp, packet->psn);
	const bool has_data = (packet->opcode & ROCE_KIND_MASK) != ROCE_ACKNOWLEDGE;
	const bool is_ack = !has_data && packet->syndrome < ROCE_CLASS_RNR;
	struct roce_flow *flow = &qp->roce;

	if (!is_known(input) || !pkey_is_ours(packet->pkey)) {
		port_count(input->port, is_known(input) ? PORT_BAD_PKEY : PORT_RCV_ERRORS);
		return;
	}
	if (qp->state->state != IBV_QPS_RTS && qp->state->state != IBV_QPS_SQD)
		return;
	if (packet->syndrome == ROCE_NAK_SEQUENCE)
		port_count(input->port, PORT_SEQUENCE_NAKS);
	if (position < flow->acked || position >= flow->sent) {
		if (packet->syndrome == ROCE_NAK_SEQUENCE)
			flow->refused_psn = packet->psn + 1;
		return;
	}
	if (acknowledge_before(qp, packet->psn + is_ack)) {
		if (has_data)
			take_data(qp, input);
		else if (!is_ack)
			take_nak(qp, input);
	} else if (packet->syndrome > ROCE_NAK_SEQUENCE) {
		/* The peer is in error, and will not repeat the answer that was lost. */
		take_nak(qp, input);
	} else {
		recover(qp);
	}
}
