// SPDX-License-Identifier: MIT
/* A RoCE port on a wire: when it is opened, and which QP or process gets each packet. */
#include <errno.h>
#include <unistd.h>

#include "simulator/fabric/address.h"
#include "simulator/runtime/grace.h"
#include "simulator/runtime/threads/thread.h"
#include "simulator/transport/link/roce/roce_internal.h"
#include "simulator/transport/link/roce/roce_mad.h"
#include "simulator/transport/traffic.h"

enum {
	MULTICAST_QP = 0xffffff,
	MAD_HEADERS = ROCE_BTH_BYTES + 8,
	BATCHES = 8,
	PARTING_ACKS = 2,
	EXIT_NAPS = 100,
	EXIT_NAP_US = 200,
};

static const struct mad_listener *_Atomic mad_listener;

#define LONGEST_PREEMPTION (500 * MILLISECOND)

/* A thread has one at a time, from roce_begin() to roce_end(). */
static struct {
	struct fabric_lock lock;
	struct roce_batch batch;
} batches[BATCHES];

/* The receiver keeps a QP's locks from one packet to the next, and answers once. */
static struct {
	struct qp *_Atomic qp;
	bool inbound;
	struct roce_answers answers;
} held;

static struct fabric_port *wire_port(void)
{
	return host_wire_port(fabric_host(own_space->process->host));
}

bool roce_leads_outside(const struct fabric_port *source, const struct ibv_ah_attr *path)
{
	const struct in_addr address = path_address(path);
	const struct in6_addr mapped = ipv4_mapped(address);

	return source->on_wire && source->link == LINK_ROCE &&
	       path->grh.sgid_index == ROCE_GID_IPV4_V2 &&
	       !memcmp(&path->grh.dgid, &mapped, sizeof(mapped)) && address.s_addr &&
	       ntohl(address.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET && !port_by_ip(&mapped);
}

struct roce_batch *roce_begin(const struct ibv_ah_attr *path)
{
	unsigned int i = 0, round = 0;

	while (!fabric_lock_quickly(&batches[i].lock)) {
		i = (i + 1) % BATCHES;
		if (!i)
			fabric_backoff(&round);
	}
	roce_batch_begin(&batches[i].batch, path_address(path), path->grh.traffic_class,
			 path->grh.hop_limit);
	return &batches[i].batch;
}

int roce_end(struct roce_batch *batch)
{
	int error;

	roce_batch_send(batch);
	error = batch->error;
	fabric_unlock(&container_of(batch, __typeof__(batches[0]), batch)->lock);
	return error;
}

void roce_emit(const struct qp *qp, struct roce_batch *batch, const struct roce_packet *packet)
{
	struct fabric_port *port = qp_port(qp);

	if (unlikely(fault_loses_packet(port, NULL))) {
		batch->error = port->up ? batch->error : ENETDOWN;
		return;
	}
	roce_batch_commit(batch, packet);
	/* The copies for the fabric's own members have counted it. */
	if (!IN_MULTICAST(ntohl(batch->envelope.destination.s_addr)))
		traffic_count(own_traffic(qp, false, port), true, packet->length, 1, false);
}

static void release_qp(void)
{
	struct qp *qp = held.qp;

	if (!qp)
		return;
	/* The answers go first: a program that has seen its CQE may destroy the QP and exit. */
	if (held.inbound) {
		roce_answer(qp, &held.answers);
		receive_unlock(qp->entry);
	} else if (state_takes_sends(qp->state->state)) {
		qp_run_or_defer(qp);
	}
	qp_unlock(qp);
	held.qp = NULL;
}

/*
 * The lock's holder is a thread of this process. One that has only lost its CPU is waited for, or a
 * busy machine would lose packets. One that waits for a stopped peer may never let go.
 */
static struct qp *lock_addressee(const struct roce_input *input)
{
	uint64_t start = 0;
	struct qp *qp;

	while (qp_try_lock_own(port_adapter(input->port), input->packet.qpn, &qp)) {
		start = start ?: clock_now();
		if (clock_now() - start > LONGEST_PREEMPTION)
			break;
		thread_give_way(start);
	}
	return qp;
}

static struct qp *hold_qp(const struct roce_input *input)
{
	const bool inbound = !(input->traits & ROCE_IS_RESPONSE);
	struct qp *qp = held.qp;

	if (qp && qp->state->number == input->packet.qpn && held.inbound == inbound)
		return qp;
	release_qp();
	/* An adapter that is held up drops packets too, and a reliable peer sends them again. */
	qp = lock_addressee(input);
	if (!qp)
		return NULL;
	if (qp_port(qp) != input->port ||
	    !(inbound ? receive_try_lock(own_space, qp->entry)
		      : qp->send_cq && cq_is_ready(own_space, qp->send_cq->state))) {
		qp_unlock(qp);
		return NULL;
	}
	held.qp = qp;
	held.inbound = inbound;
	return qp;
}

static bool comes_by(const struct roce_input *input, const struct ibv_ah_attr *path)
{
	return path_address(path).s_addr == input->envelope.source.s_addr;
}

/* A connected QP hears only the address that its own path leads to. */
static bool is_from_peer(const struct qp *qp, const struct roce_input *input)
{
	return qp_type_of(qp->state)->datagram ||
	       (qp->link == &roce_link_ops && comes_by(input, &qp->state->attr.ah_attr));
}

static bool deliver(const struct roce_input *input)
{
	struct qp *qp = hold_qp(input);

	if (!qp || qp->state->type == QPT_XRC_SRQ ||
	    (input->packet.opcode & ROCE_SERVICE_MASK) != roce_service_of(qp->state->type) ||
	    !is_from_peer(qp, input))
		return false;
	traffic_count(own_traffic(qp, true, input->port), false, input->packet.length, 1, false);
	if (held.inbound)
		roce_take_request(qp, input, &held.answers);
	else if (qp->link == &roce_link_ops)
		roce_take_response(qp, input);
	return true;
}

static bool deliver_to_group(struct roce_input *input)
{
	const struct in6_addr source = ipv4_mapped(input->envelope.source);
	const struct in6_addr group = ipv4_mapped(input->envelope.destination);
	uint32_t qpns[GROUP_MAX_MEMBERS];
	union ibv_gid gid;

	if (input->packet.qpn != MULTICAST_QP || !(input->traits & ROCE_HAS_DETH))
		return false;
	/* A sender on the fabric has given the members their copies itself. */
	if (port_by_ip(&source))
		return true;
	memcpy(&gid, &group, sizeof(gid));
	for (unsigned int i = group_own_members(input->port, &gid, qpns); i-- > 0;) {
		input->packet.qpn = qpns[i];
		deliver(input);
	}
	return true;
}

static bool is_mad(const struct roce_packet *packet)
{
	return packet->qpn == GSI_QPN && packet->opcode == (ROCE_UD | ROCE_SEND_ONLY) &&
	       packet->qkey == GSI_QKEY && pkey_is_ours(packet->pkey) &&
	       packet->length == MAD_BYTES;
}

static bool dispatch(const struct roce_arrival *arrival, struct roce_input *input)
{
	process_id owner;
	uint32_t index;
	bool valid;

	valid = roce_parse(arrival->bytes, arrival->size, &input->packet) &&
		roce_verify(arrival->bytes, arrival->size, &input->envelope);
	roce_capture(arrival->bytes, arrival->size, &input->envelope);
	if (!valid)
		return false;
	input->traits = roce_traits(input->packet.opcode);
	if (IN_MULTICAST(ntohl(input->envelope.destination.s_addr)))
		return deliver_to_group(input);
	if (is_mad(&input->packet) && mad_listener) {
		release_qp();
		mad_listener->received(input->envelope.source, input->packet.payload);
		return true;
	}
	owner = qp_number_owner(port_adapter(input->port), input->packet.qpn, &index);
	if (likely(owner == process_self))
		return deliver(input);
	if (arrival->passed_on || !owner || !process_is_alive(owner) ||
	    !process_slot(owner)->wire_place)
		return false;
	roce_socket_pass(owner, arrival);
	roce_socket_misled();
	return true;
}

static void arrived(const struct roce_arrival *arrival)
{
	struct roce_input input = { .envelope = arrival->envelope, .port = wire_port() };

	if ((arrival->passed_on || !fault_loses_packet(NULL, input.port)) &&
	    !dispatch(arrival, &input))
		port_count(input.port, PORT_RCV_ERRORS);
}

static void bounced(struct in_addr destination, const uint8_t *bytes, size_t size)
{
	struct roce_packet packet;

	if (roce_parse(bytes, size, &packet) && is_mad(&packet) && mad_listener)
		mad_listener->bounced(destination, packet.payload);
}

static void paused(void)
{
	const bool after_packets = held.qp;

	release_qp();
	ack_review_delayed(after_packets);
}

const struct roce_receiver roce_receiver = { arrived, paused, bounced };

/* A program may exit as soon as it has a message, while the ACK for that has yet to leave. */
void roce_at_exit(void)
{
	for (int i = 0; i < EXIT_NAPS && (held.qp || ack_is_delayed()); i++)
		usleep(EXIT_NAP_US);
}

void roce_listen_for_mads(const struct mad_listener *listener)
{
	mad_listener = listener;
}

int roce_open(void)
{
	return roce_socket_open(wire_port(), &roce_receiver);
}

void roce_finish(void)
{
	acks_finish();
	roce_groups_finish();
	roce_socket_close();
	held.qp = NULL;
	for (unsigned int i = 0; i < BATCHES; i++) {
		if (batches[i].lock.holder)
			memset(&batches[i], 0, sizeof(batches[i]));
	}
}

int roce_before_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned int mask)
{
	const struct fabric_port *port = &qp->context->adapter->ports[0];
	int error;

	if (!port->on_wire)
		return 0;
	if (!qp_type_of(qp->state)->datagram &&
	    !((mask & IBV_QP_AV) && roce_leads_outside(port, &attr->ah_attr)))
		return 0;
	error = roce_open();
	if (!error)
		roce_socket_steer();
	return error;
}

/* If the last acknowledgement was lost, nobody will be here when the peer asks again. */
void roce_stop(struct qp *qp)
{
	const struct qp_state *state = qp->state;

	if (!qp_type_of(state)->reliable || !state->responder.history ||
	    state->state == IBV_QPS_ERR)
		return;
	for (int i = 0;
	     i < (grace_period(GRACE_LAST_ACK) ? PARTING_ACKS : flow_of(qp)->has_delayed_ack); i++)
		roce_answer(qp, &(struct roce_answers){ .ack_is_due = true });
}

/* It takes no QP's lock, because a program may exit from a signal handler with one held. */
void roce_send_mad(struct in_addr destination, const uint8_t mad[MAD_BYTES])
{
	static struct roce_batch batch;
	const struct roce_packet packet = gsi_packet();

	if (fault_loses_packet(wire_port(), NULL))
		return;
	roce_batch_begin(&batch, destination, 0, 0);
	memcpy(roce_batch_reserve(&batch, &packet), mad, MAD_BYTES);
	roce_batch_commit(&batch, &packet);
	roce_batch_send(&batch);
}

void roce_pass_mad(process_id process, struct in_addr source, const uint8_t mad[MAD_BYTES])
{
	const struct roce_packet packet = gsi_packet();
	uint8_t bytes[MAD_HEADERS + MAD_BYTES + ROCE_ICRC_BYTES];
	const struct roce_arrival arrival = {
		.envelope = { .source = source, .destination = wire_port()->ipv4 },
		.bytes = bytes,
		.size = sizeof(bytes),
	};

	memcpy(roce_encode(bytes, &packet), mad, MAD_BYTES);
	roce_seal(bytes, sizeof(bytes), &arrival.envelope);
	roce_socket_pass(process, &arrival);
}
