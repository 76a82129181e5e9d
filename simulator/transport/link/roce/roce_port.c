// SPDX-License-Identifier: MIT
/* A RoCE port on a wire: when it is opened, and which QP or process gets each packet. */
#include <errno.h>
#include <unistd.h>

#include "simulator/fabric/address.h"
#include "simulator/faults/faults.h"
#include "simulator/transport/link/roce/roce_internal.h"
#include "simulator/transport/link/roce/roce_mad.h"

#define MANAGEMENT_QKEY 0x80010000

enum {
	MANAGEMENT_QP = 1,
	MULTICAST_QP = 0xffffff,
	MAD_HEADERS = ROCE_BTH_BYTES + 8,
	BATCHES = 8,
	PARTING_ACKS = 2,
	EXIT_NAPS = 100,
	EXIT_NAP_US = 200,
};

void (*roce_mad_received)(struct in_addr source, const uint8_t mad[MAD_BYTES]);
void (*roce_mad_bounced)(struct in_addr destination, const uint8_t mad[MAD_BYTES]);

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
} visit;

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

static void end_visit(void)
{
	struct qp *qp = visit.qp;

	if (!qp)
		return;
	/* The answers go first: a program that has seen its CQE may destroy the QP and exit. */
	if (visit.inbound) {
		roce_answer(qp, &visit.answers);
		receive_unlock(qp->entry);
	} else if (qp->state->state >= IBV_QPS_RTS) {
		qp_run(qp);
	}
	qp_unlock(qp);
	visit.qp = NULL;
}

static struct qp *begin_visit(const struct roce_input *input)
{
	const bool inbound = !(input->traits & ROCE_IS_RESPONSE);
	struct qp *qp = visit.qp;

	if (qp && qp->state->number == input->packet.qpn && visit.inbound == inbound)
		return qp;
	end_visit();
	qp = qp_lock_own(port_adapter(input->port), input->packet.qpn);
	if (!qp)
		return NULL;
	if (qp_port(qp) != input->port) {
		qp_unlock(qp);
		return NULL;
	}
	if (inbound)
		receive_lock(own_space, qp->entry);
	visit.qp = qp;
	visit.inbound = inbound;
	return qp;
}

static bool comes_by(const struct roce_input *input, const struct ibv_ah_attr *path)
{
	return path_address(path).s_addr == input->envelope.source.s_addr;
}

/* A peer says "migrated" until it is armed too, so only a change back to that counts. */
static bool has_migrated(const struct qp *qp, const struct roce_input *input)
{
	const struct ibv_qp_attr *attr = &qp->state->attr;

	return attr->path_mig_state == IBV_MIG_ARMED && qp->roce.peer_is_armed &&
	       !input->packet.armed && comes_by(input, &attr->alt_ah_attr) &&
	       attr->alt_port_num == input->port->number &&
	       roce_leads_outside(input->port, &attr->alt_ah_attr);
}

static void follow_migration(struct qp *qp, const struct roce_input *input)
{
	if (unlikely(has_migrated(qp, input)))
		qp_migrate(qp);
	qp->roce.peer_is_armed = input->packet.armed && is_armed(qp);
}

/* A connected QP hears only the address that its own path leads to. */
static bool is_from_peer(const struct qp *qp, const struct roce_input *input)
{
	return qp->state->type == IBV_QPT_UD || has_migrated(qp, input) ||
	       (qp->remote && comes_by(input, &qp->state->attr.ah_attr));
}

static bool deliver(const struct roce_input *input)
{
	struct qp *qp = begin_visit(input);

	if (!qp || qp->state->type == QPT_XRC_SRQ ||
	    (input->packet.opcode & ROCE_SERVICE_MASK) != roce_service_of(qp->state->type) ||
	    !is_from_peer(qp, input))
		return false;
	traffic_count(own_traffic(qp, true, input->port), false, input->packet.length, 1, false);
	follow_migration(qp, input);
	if (visit.inbound)
		roce_take_request(qp, input, &visit.answers);
	else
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
	return packet->qpn == MANAGEMENT_QP && packet->opcode == (ROCE_UD | ROCE_SEND_ONLY) &&
	       packet->qkey == MANAGEMENT_QKEY && pkey_is_ours(packet->pkey) &&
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
	if (is_mad(&input->packet) && roce_mad_received) {
		end_visit();
		roce_mad_received(input->envelope.source, input->packet.payload);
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

	if (roce_parse(bytes, size, &packet) && is_mad(&packet) && roce_mad_bounced)
		roce_mad_bounced(destination, packet.payload);
}

static void paused(void)
{
	const bool after_packets = visit.qp;

	end_visit();
	debt_review(after_packets);
}

const struct roce_receiver roce_receiver = { arrived, paused, bounced };

/* A program may exit as soon as it has a message, while the ACK for that has yet to leave. */
static __attribute__((destructor)) void let_answers_leave(void)
{
	for (int i = 0; i < EXIT_NAPS && (visit.qp || debt_is_open()); i++)
		usleep(EXIT_NAP_US);
}

int roce_open(void)
{
	return roce_socket_open(wire_port(), &roce_receiver);
}

void roce_finish(void)
{
	debt_finish();
	roce_groups_finish();
	roce_socket_close();
	visit.qp = NULL;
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
	if (qp->state->type != IBV_QPT_UD &&
	    !((mask & IBV_QP_AV) && roce_leads_outside(port, &attr->ah_attr)) &&
	    !((mask & IBV_QP_ALT_PATH) && roce_leads_outside(port, &attr->alt_ah_attr)))
		return 0;
	error = roce_open();
	if (!error)
		roce_socket_steer();
	return error;
}

/* If the last acknowledgement was lost, nobody will be here when the peer asks again. */
void roce_part(struct qp *qp)
{
	const struct qp_state *state = qp->state;

	if (!qp_port(qp)->on_wire || is_iwarp(qp) || !is_reliable(state->type))
		return;
	if (state->responder.history && state->state != IBV_QPS_ERR && qp->remote) {
		for (int i = 0; i < PARTING_ACKS; i++)
			roce_answer(qp, &(struct roce_answers){ .ack_is_due = true });
	}
}

static struct roce_packet mad_packet(void)
{
	static _Atomic uint32_t psn;

	return (struct roce_packet){ .opcode = ROCE_UD | ROCE_SEND_ONLY,
				     .pkey = DEFAULT_PKEY,
				     .qpn = MANAGEMENT_QP,
				     .psn = psn++ & PSN_MASK,
				     .qkey = MANAGEMENT_QKEY,
				     .source_qpn = MANAGEMENT_QP,
				     .length = MAD_BYTES };
}

/* It takes no QP's lock, because a program may exit from a signal handler with one held. */
void roce_send_mad(struct in_addr destination, const uint8_t mad[MAD_BYTES])
{
	static struct roce_batch batch;
	const struct roce_packet packet = mad_packet();

	if (fault_loses_packet(wire_port(), NULL))
		return;
	roce_batch_begin(&batch, destination, 0, 0);
	memcpy(roce_batch_reserve(&batch, &packet), mad, MAD_BYTES);
	roce_batch_commit(&batch, &packet);
	roce_batch_send(&batch);
}

void roce_pass_mad(process_id process, struct in_addr source, const uint8_t mad[MAD_BYTES])
{
	const struct roce_packet packet = mad_packet();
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
