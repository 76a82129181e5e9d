// SPDX-License-Identifier: MIT
/* Carries out several small writes to one peer in a single system call. */
#include "simulator/memory/vector.h"
#include "simulator/transport/link/local/pipeline.h"
#include "simulator/transport/traffic.h"

enum {
	/* Beyond this the copy costs more than the call. */
	LARGEST_BATCHED = 4096
};

bool write_can_wait(const struct qp *qp, const struct send_request *request, uint64_t length)
{
	const struct local_state *state = local_state_of(qp);

	return request->header.operation == OP_WRITE && !request->header.has_immediate && length &&
	       length <= LARGEST_BATCHED && state->writes_by_call;
}

/* With the target's receive lock held. Returns how many of the first requests it has written. */
static uint32_t write_some(struct qp *qp, const struct express *express, uint32_t most)
{
	const struct target *target = &express->target;
	struct responder *responder = &target->qp->responder;
	struct send_request request;
	uint32_t count = 0;
	DMA_LIST(local, own_space);
	DMA_LIST(remote, target->space);

	while (count < most && send_read(qp, count, &request) &&
	       express_allows(qp, express, &request) &&
	       write_can_wait(qp, &request, request_length(&request)) &&
	       request.list.count <= DMA_MAX_PIECES - local.count &&
	       express_gather(qp, &request, 0, &local) &&
	       express_reach(target, &request.header, request_length(&request), NULL, &remote))
		count++;
	count = dma_write_each(&remote, &local);
	for (uint32_t i = 0; i < MIN(count, remote.count); i++)
		responder_advance(responder, responder->expected_psn,
				  packets_for(remote.pieces[i].length, qp->state->attr.path_mtu),
				  true);
	return count;
}

void writes_send(struct qp *qp)
{
	const struct express *express = &local_state_of(qp)->express;
	const uint32_t waiting = qp->progress.in_flight;
	const bool reliable = qp_type_of(qp->state)->reliable;
	struct send_request request;
	uint32_t count;

	qp->progress.started = 0;
	send_rewind(qp);
	if (!waiting || !state_sends(qp->state->state) || !express_lock_target(qp, express))
		return;
	count = write_some(qp, express, waiting);
	receive_unlock(qp_entry_of(express->target.qp));
	for (; count && send_read(qp, 0, &request); count--) {
		const uint32_t length = request_length(&request);
		const uint32_t packets = packets_for(length, qp->state->attr.path_mtu);

		traffic_count(express->received, false, length, packets, reliable);
		traffic_count(express->sent, true, length, packets, reliable);
		send_succeed(qp, &request, length);
	}
	space_put(express->target.space);
}
