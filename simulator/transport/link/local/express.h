// SPDX-License-Identifier: MIT
/*
 * The cache of the rules' answers: what a requester may rely on, and the responder's steps for a
 * request that is plainly right. Each step that returns false leaves the request to the full rules.
 */
#pragma once

#include <sys/param.h>

#include "simulator/transport/rules/requester.h"
#include "simulator/transport/rules/responder.h"

/* What the last delivery has shown. It holds until either QP, or a port, changes. */
struct express {
	uint32_t own_changes, peer_changes;
	process_id peer;
	uint32_t peer_mappings;
	uint32_t port_changes;
	uint8_t operations; /* a bit for each enum operation that both QPs allow */
	uint8_t sink_rights;
	uint16_t slid;
	struct target target;
	struct traffic *sent, *received;
};

/* Completes the oldest request, or does nothing. */
bool express_send(struct qp *qp, const struct send_request *request);
/* The full rules have just delivered a message to the target, whose receive lock is still held. */
void express_learn(struct qp *qp, const struct target *target, const struct fabric_port *source,
		   const struct fabric_port *port);
void express_forget(struct qp *qp);

/* Takes the target's receive lock and keeps its space, if the target is as it was. */
bool express_lock_target(const struct qp *qp, const struct express *express);

static inline bool express_allows(const struct qp *qp, const struct express *express,
				  const struct send_request *request)
{
	return likely(express->own_changes == qp->entry->changes &&
		      express->port_changes ==
			      atomic_load_explicit(&fabric->port_changes, memory_order_relaxed) &&
		      (express->operations & 1U << request->header.operation) &&
		      !request->malformed && !request->header.has_invalidate);
}

/* Adds the request's buffers to a list that has room for them. */
static inline bool express_gather(const struct qp *qp, const struct send_request *request,
				  unsigned int rights, struct dma_list *list)
{
	for (uint32_t i = 0; i < request->list.count; i++) {
		const struct buffer *buffer = &request->list.buffers[i];

		if (unlikely(!buffer->length))
			continue;
		if (buffer->inline_data && !rights)
			dma_add_bytes(list, buffer->inline_data, buffer->length);
		else if (buffer->inline_data ||
			 dma_add(list, &(struct access){ .key = buffer->key,
							 .pd = qp->state->pd,
							 .rights = rights,
							 .iova = buffer->address,
							 .length = buffer->length }) !=
				 ACCESS_GRANTED)
			return false;
	}
	return true;
}

/* The next two need the target's receive lock. This one lists the request's bytes there. */
static inline bool express_reach(const struct target *target, const struct request_header *header,
				 uint32_t length, struct receive_request *receive,
				 struct dma_list *list)
{
	struct access access = { .pd = target->qp->pd, .qpn = target->qp->number };

	if (header->operation != OP_SEND) {
		list->unannounced = true;
		access.key = header->rkey;
		access.rights = header->operation == OP_READ ? IBV_ACCESS_REMOTE_READ
							     : IBV_ACCESS_REMOTE_WRITE;
		access.iova = header->remote_address;
		access.length = length;
		if (length && unlikely(dma_add(list, &access) != ACCESS_GRANTED))
			return false;
		if (!takes_receive(header))
			return true;
	}
	/* Only now, since a write that is refused must not have taken a WQE from an SRQ. */
	if (unlikely(!receive_is_ready(target) || !receive_fetch(target, receive)))
		return false;
	if (header->operation != OP_SEND)
		return true;
	access.pd = receive_pd(target);
	access.rights = IBV_ACCESS_LOCAL_WRITE;
	for (uint32_t i = 0; i < receive->list.count && list->length < length; i++) {
		const struct buffer *buffer = &receive->list.buffers[i];

		access.key = buffer->key;
		access.iova = buffer->address;
		access.length = MIN(buffer->length, length - list->length);
		if (likely(access.length) && unlikely(dma_add(list, &access) != ACCESS_GRANTED))
			return false;
	}
	return list->length == length;
}

/* The bytes have been copied. The completion has their count and their source. */
static inline void express_complete(const struct target *target,
				    const struct request_header *header,
				    const struct receive_request *receive,
				    struct completion *completion)
{
	struct responder *responder = &target->qp->responder;

	completion->header = header;
	responder_advance(responder, responder->expected_psn,
			  packets_for(completion->byte_count, target->qp->attr.path_mtu), true);
	if (takes_receive(header))
		receive_complete(target, receive, completion);
}
