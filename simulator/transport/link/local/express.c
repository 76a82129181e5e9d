// SPDX-License-Identifier: MIT
/*
 * A short cut for the commonest request: a send, write or read to the peer that took the last one.
 * It refuses nothing and explains nothing. Whenever it is not sure, it leaves the request to the
 * full rules, which then tell it what it may rely on until either QP, or a port, changes.
 */
#include "simulator/memory/vector.h"
#include "simulator/transport/faults.h"
#include "simulator/transport/link/local/local.h"
#include "simulator/transport/traffic.h"

/* How much later than its post a request that goes this way is taken to have landed. */
#define LANDING_MARGIN SECOND

/* Whether nothing needs to see, or tamper with, each request. */
static bool express_is_allowed(const struct qp *qp, const struct target *target)
{
	return !faults_want_messages() &&
	       (qp->unchecked_until ||
		(!diag_options.check && !tables_of(target->space)->counts_writes));
}

/* The target's checks have to know that its memory changes behind their back. */
static void announce_uncounted_writes(const struct qp *qp, const struct target *target)
{
	_Atomic uint64_t *until = &tables_of(target->space)->uncounted_until;

	if (*until < qp->unchecked_until + LANDING_MARGIN)
		*until = qp->unchecked_until + LANDING_MARGIN;
}

void express_forget(struct qp *qp)
{
	local_state_of(qp)->express.operations = 0;
}

void express_learn(struct qp *qp, const struct target *target, const struct fabric_port *source,
		   const struct fabric_port *port)
{
	const struct qp_state *own = qp->state, *peer = target->qp;
	const unsigned int rights = peer->attr.qp_access_flags;
	const bool reads = (qp_type_of(own)->operations & 1U << OP_READ) && !diag_options.check &&
			   (rights & IBV_ACCESS_REMOTE_READ) && own->attr.max_rd_atomic &&
			   peer->attr.max_dest_rd_atomic;
	struct express *express = &local_state_of(qp)->express;
	const uint32_t port_changes = fabric->port_changes;

	/* A link may have changed after the rules looked at it, so the next message has to tell. */
	if (express->port_changes != port_changes) {
		*express = (struct express){ .port_changes = port_changes };
		return;
	}
	if (!qp_type_of(own)->may_use_express || own->attr.path_mtu != peer->attr.path_mtu ||
	    own->attr.path_mig_state == IBV_MIG_ARMED ||
	    peer->attr.path_mig_state == IBV_MIG_ARMED || peer->responder.in_message ||
	    !express_is_allowed(qp, target) || capture_is_on() ||
	    target->space->process->capture.inode)
		return;
	if (qp->unchecked_until)
		announce_uncounted_writes(qp, target);
	*express = (struct express){
		.own_changes = qp->entry->changes,
		.peer_changes = qp_entry_of(target->qp)->changes,
		.peer = target->space->id,
		.peer_mappings = target->space->mappings,
		.port_changes = port_changes,
		.operations = 1 << OP_SEND | !!(rights & IBV_ACCESS_REMOTE_WRITE) << OP_WRITE |
			      reads << OP_READ,
		.sink_rights = protocol_of(own)->sink_rights,
		.slid = source->lid,
		.target = *target,
		.sent = own_traffic(qp, false, source),
		.received = traffic_row(target, true, port),
	};
}

bool express_lock_target(const struct qp *qp, const struct express *express)
{
	const struct target *target = &express->target;

	if (unlikely(!space_get_again(target->space, express->peer)))
		return false;
	if (unlikely(target->space->mappings != express->peer_mappings ||
		     !receive_try_lock(target->space, qp_entry_of(target->qp)))) {
		space_put(target->space);
		return false;
	}
	if (likely(express->peer_changes == qp_entry_of(target->qp)->changes &&
		   target->qp->state != IBV_QPS_ERR &&
		   target->qp->responder.expected_psn == qp->psn))
		return true;
	target_unlock(target);
	return false;
}

/* With the target's receive lock held. A copy that fails is made again by the full rules. */
static inline bool deliver(struct qp *qp, const struct request_header *header,
			   const struct dma_list *local)
{
	struct local_state *state = local_state_of(qp);
	const struct express *express = &state->express;
	const struct target *target = &express->target;
	const bool is_read = header->operation == OP_READ;
	const uint32_t length = local->length;
	const uint32_t packets = packets_for(length, qp->state->attr.path_mtu);
	const bool reliable = qp_type_of(qp->state)->reliable;
	struct receive_request receive;
	uint8_t payload[CQE_PAYLOAD_MAX];
	enum dma_result result;
	bool in_cqe;
	DMA_LIST(remote, target->space);

	if (unlikely(!express_reach(target, header, length, &receive, &remote)))
		return false;
	in_cqe = header->operation == OP_SEND && receive_goes_in_cqe(target, &receive, &remote);
	if (in_cqe)
		result = dma_read(payload, local, 0, length);
	else
		result = dma_copy(is_read ? local : &remote, 0, is_read ? &remote : local, 0,
				  length);
	if (unlikely(result != DMA_DONE))
		return false;
	if (header->operation == OP_WRITE && length)
		state->writes_by_call = dma_needs_call(&remote, remote.pieces);
	dma_end(&remote);
	express_complete(target, header, &receive,
			 &(struct completion){ .byte_count = length,
					       .payload = in_cqe ? payload : NULL,
					       .source_qpn = qp->state->number,
					       .slid = express->slid,
					       .sl = qp->state->attr.ah_attr.sl });
	traffic_count(express->received, is_read, length, packets, reliable);
	traffic_count(express->sent, !is_read, length, packets, reliable);
	return true;
}

bool express_send(struct qp *qp, const struct send_request *request)
{
	const struct express *express = &local_state_of(qp)->express;
	const bool is_read = request->header.operation == OP_READ;
	bool done;
	DMA_LIST(local, own_space);

	if (unlikely(!express_gather(qp, request, is_read ? express->sink_rights : 0, &local) ||
		     local.length > qp->type->port.max_msg_sz || !express_lock_target(qp, express)))
		return false;
	done = deliver(qp, &request->header, &local);
	target_unlock(&express->target);
	if (unlikely(!done))
		return false;
	dma_end(&local);
	qp->flowing = true;
	send_succeed(qp, request, local.length);
	return true;
}
