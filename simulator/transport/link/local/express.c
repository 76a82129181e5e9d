// SPDX-License-Identifier: MIT
/*
 * A short cut for the commonest request: one buffer, in shared pages, to the peer that took the
 * last one. It refuses nothing and explains nothing. Whenever it is not sure, it leaves the request
 * untouched to the full rules, which then tell it what it may rely on next time.
 *
 * Nearly all that those rules check changes only while a space is halted, so counting halts tells
 * whether their last answer still holds.
 */
#include "simulator/transport/internal.h"

void express_learn(struct qp *qp, const struct target *target, const struct fabric_port *source,
		   const struct fabric_port *port)
{
	const struct qp_state *own = qp->state, *peer = target->qp;
	const unsigned int rights = peer->attr.qp_access_flags;
	const bool reads = own->type == IBV_QPT_RC && (rights & IBV_ACCESS_REMOTE_READ) &&
			   own->attr.max_rd_atomic && peer->attr.max_dest_rd_atomic;
	const uint32_t port_changes = fabric->port_changes;

	/* A link may have changed after the rules looked at it, so the next message has to tell. */
	if (qp->express.port_changes != port_changes) {
		qp->express = (struct express){ .port_changes = port_changes };
		return;
	}
	if (own->type > IBV_QPT_UC || own->attr.path_mtu != peer->attr.path_mtu ||
	    own->attr.path_mig_state == IBV_MIG_ARMED ||
	    peer->attr.path_mig_state == IBV_MIG_ARMED || peer->responder.in_message ||
	    !express_is_allowed() || capture_is_on() || target->space->process->capture.inode)
		return;
	qp->express = (struct express){
		.own_halts = own_space->file->halts,
		.peer_halts = target->space->file->halts,
		.port_changes = port_changes,
		.operations = 1 << OP_SEND | !!(rights & IBV_ACCESS_REMOTE_WRITE) << OP_WRITE |
			      reads << OP_READ,
		.sink_rights = is_iwarp(qp) ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_LOCAL_WRITE,
		.receive_pd = peer->srq ? tables_of(target->space)->srqs[peer->srq].pd : peer->pd,
		.slid = source->lid,
		.target = *target,
		.sent = &own_space->process->traffic[own->lane][port_index_in_host(source)],
		.received =
			&target->space->process->traffic[target->lane][port_index_in_host(port)],
	};
}

static __attribute__((noinline)) bool look_up(struct known_key *known, struct space *space,
					      uint32_t pd, uint32_t key)
{
	const struct region *region = region_find(space, key);
	uint64_t start, end;
	uint8_t *mapped;

	/* Windows change without a halt. */
	if (!region || region->kind != REGION_MEMORY || region->pd != pd || !region->span.segment)
		return false;
	start = region->span.start > region->address ? region->span.start : region->address;
	end = region->address + region->length;
	end = region->span.end < end ? region->span.end : end;
	mapped = span_at(space, &region->span, start);
	if (mapped)
		*known = (struct known_key){ .key = key,
					     .access = region->access,
					     .iova = region->iova + (start - region->address),
					     .length = end - start,
					     .mapped = mapped };
	return mapped;
}

/* Our address for length bytes, at least one, or NULL. */
static inline uint8_t *reach(struct known_key *known, struct space *space, uint32_t pd,
			     unsigned int rights, const struct buffer *buffer, uint32_t length)
{
	uint64_t offset;

	if (unlikely(known->key != buffer->key) && !look_up(known, space, pd, buffer->key))
		return NULL;
	offset = buffer->address - known->iova;
	if (unlikely((known->access & rights) != rights || offset >= known->length ||
		     length > known->length - offset))
		return NULL;
	return known->mapped + offset;
}

/* With the target's lane held. */
static inline bool deliver(struct qp *qp, const struct request_header *header, uint8_t *local,
			   uint32_t length)
{
	struct express *express = &qp->express;
	const struct target *target = &express->target;
	const bool takes_receive = header->operation == OP_SEND || header->has_immediate;
	struct receive_request receive;
	uint8_t *remote;

	if (takes_receive && unlikely(!receive_fetch(target, &receive)))
		return false;
	if (header->operation != OP_SEND)
		remote = reach(
			&express->remote, target->space, target->qp->pd,
			header->operation == OP_READ ? IBV_ACCESS_REMOTE_READ
						     : IBV_ACCESS_REMOTE_WRITE,
			&(struct buffer){ .address = header->remote_address, .key = header->rkey },
			length);
	else if (likely(receive.list.count && receive.list.buffers[0].length >= length))
		remote = reach(&express->receive, target->space, express->receive_pd,
			       IBV_ACCESS_LOCAL_WRITE, &receive.list.buffers[0], length);
	else
		return false;
	if (unlikely(!remote))
		return false;

	if (header->operation == OP_READ)
		copy_in_order(local, remote, length);
	else
		copy_in_order(remote, local, length);
	if (takes_receive)
		receive_complete(target, &receive,
				 &(struct completion){ .header = header,
						       .byte_count = length,
						       .source_qpn = qp->state->number,
						       .slid = express->slid,
						       .sl = qp->state->attr.ah_attr.sl });
	return true;
}

bool express_send(struct qp *qp, const struct send_request *request)
{
	const struct request_header *header = &request->header;
	const struct buffer *buffer = &request->list.buffers[0];
	const bool is_read = header->operation == OP_READ;
	struct express *express = &qp->express;
	const struct target *target = &express->target;
	struct qp_state *state = qp->state;
	uint32_t length, packets;
	uint8_t *local;
	bool done;

	/* The first of these also tells that the target's space is still mapped. */
	if (unlikely(express->own_halts != own_space->file->halts ||
		     express->port_changes !=
			     atomic_load_explicit(&fabric->port_changes, memory_order_relaxed) ||
		     !(express->operations & 1U << header->operation) || request->malformed ||
		     request->list.count != 1 || header->has_invalidate))
		return false;
	length = buffer->length;
	if (buffer->inline_data)
		local = is_read ? NULL : (uint8_t *)buffer->inline_data;
	else
		local = reach(&express->local, own_space, state->pd,
			      is_read ? express->sink_rights : 0, buffer, length);
	if (unlikely(!local || length - 1 >= qp->type->port.max_msg_sz ||
		     !process_is_alive(target->space->id)))
		return false;

	lane_lock(target->space, target->lane);
	done = likely(express->peer_halts == target->space->file->halts &&
		      target->qp->state != IBV_QPS_ERR &&
		      target->qp->responder.expected_psn == qp->psn) &&
	       deliver(qp, header, local, length);
	packets = packets_for(length, state->attr.path_mtu);
	if (likely(done)) {
		responder_advance(&target->qp->responder, qp->psn, packets, true);
		traffic_count(express->received, is_read, length, packets,
			      state->type == IBV_QPT_RC);
	}
	lane_unlock(target->space, target->lane);
	if (unlikely(!done))
		return false;
	traffic_count(express->sent, !is_read, length, packets, state->type == IBV_QPT_RC);
	qp->flowing = true;
	send_succeed(qp, request, length);
	return true;
}
