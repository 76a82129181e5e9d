// SPDX-License-Identifier: MIT
/*
 * What a request counts on without a promise, as far as its post shows it: order behind a read
 * (missing-fence), the peer's attributes (ends-disagree), and room that was not asked for (luck).
 */
#include <inttypes.h>
#include <sys/param.h>

#include "simulator/observe/check/internal.h"
#include "simulator/transport/strict/strict.h"

static uint32_t latest_fetch(const struct order *order, uint32_t age)
{
	return order->fetches[(order->fetch_count - 1 - age) % REMEMBERED_FETCHES];
}

/* How many of the latest reads and atomics can be open when the next request starts. */
static uint32_t count_open(const struct order *order, const struct qp *qp)
{
	const uint32_t most = MIN(MIN(order->fetch_count, REMEMBERED_FETCHES), initiator_depth(qp));
	uint32_t count = 0;

	while (count < most && latest_fetch(order, count) - qp->state->sends_done < qp->sq.slots)
		count++;
	return count;
}

/* Where a buffer is in the process. Two regions may give other bytes the same I/O address. */
static uint64_t process_address(const struct buffer *buffer)
{
	const struct region *region = region_find(own_space, buffer->key);

	return buffer->address + (region ? region->address - region->iova : 0);
}

/* Returns the buffer of the request that the fetch fills some of, or NULL. */
static const struct buffer *find_filled(const struct send_request *request,
					const struct send_request *fetch)
{
	for (uint32_t i = 0; i < request->list.count; i++) {
		const struct buffer *source = &request->list.buffers[i];

		for (uint32_t j = 0; j < fetch->list.count && !source->inline_data; j++) {
			const struct buffer *sink = &fetch->list.buffers[j];

			if (!sink->inline_data &&
			    ranges_overlap(process_address(source), source->length,
					   process_address(sink), sink->length))
				return source;
		}
	}
	return NULL;
}

static bool changes_what_is_read(const struct send_request *request,
				 const struct send_request *read)
{
	const struct request_header *header = &request->header;

	return read->header.operation == OP_READ &&
	       (header->operation == OP_WRITE || is_atomic(header)) &&
	       header->rkey == read->header.rkey &&
	       ranges_overlap(header->remote_address, request_length(request),
			      read->header.remote_address, request_length(read));
}

/* Returns true after a finding. */
static bool report_dependence(const struct qp *qp, const struct send_request *request,
			      const struct send_request *fetch)
{
	const struct buffer *source =
		is_fetch(&request->header) ? NULL : find_filled(request, fetch);

	if (source)
		diag_risk(RULE_MISSING_FENCE,
			  "a %s on %s QP %#x takes the %u bytes at %#" PRIx64
			  ", which the %s before it may not have filled yet; set IBV_SEND_FENCE on "
			  "the %s, or poll first",
			  operation_name(&request->header), qp->context->adapter->name,
			  qp->state->number, source->length, source->address,
			  operation_name(&fetch->header), operation_name(&request->header));
	else if (changes_what_is_read(request, fetch))
		diag_risk(RULE_MISSING_FENCE,
			  "a %s on %s QP %#x changes the peer's %" PRIu64 " bytes at %#" PRIx64
			  ", which the read before it may not have fetched yet; set IBV_SEND_FENCE "
			  "on the %s, or poll first",
			  operation_name(&request->header), qp->context->adapter->name,
			  qp->state->number, request_length(request),
			  request->header.remote_address, operation_name(&request->header));
	else
		return false;
	return true;
}

static void check_fence(const struct order *order, const struct qp *qp,
			const struct send_request *request)
{
	const uint32_t open = count_open(order, qp);
	struct send_request fetch;

	if (request->header.operation == OP_READ || diag_ignores(RULE_MISSING_FENCE))
		return;
	/* An atomic that would be one too many waits for the oldest. */
	for (uint32_t age = 0; age < MIN(open, initiator_depth(qp) - is_atomic(&request->header));
	     age++) {
		if (qp->type->ops.read_send(qp, latest_fetch(order, age), &fetch) &&
		    !fetch.malformed && report_dependence(qp, request, &fetch))
			return;
	}
}

static bool learn_peer(struct order *order, const struct qp *qp)
{
	struct ibv_qp_attr peer;

	order->knows_peer = peer_attributes(qp, &peer);
	if (order->knows_peer) {
		order->peer_depth = peer.max_dest_rd_atomic;
		order->peer_mtu = peer.path_mtu;
	}
	return order->knows_peer;
}

/* A peer that takes no reads at all fails the first, with a finding of its own. */
static bool exceeds_peer(const struct order *order, const struct qp *qp)
{
	return order->peer_depth && count_open(order, qp) > order->peer_depth;
}

/* A longer message fails, likewise. */
static bool fits_both_mtus(const struct order *order, const struct qp *qp,
			   const struct send_request *request)
{
	return request_length(request) <=
	       1U << mtu_shift(MIN(order->peer_mtu, qp->state->attr.path_mtu));
}

static void check_agreement(struct order *order, const struct qp *qp,
			    const struct send_request *request)
{
	const struct ibv_qp_attr *attr = &qp->state->attr;

	if (!order->knows_peer && !learn_peer(order, qp))
		return;
	/* The peer may have changed since it was first looked at. */
	if (!order->said_depth && exceeds_peer(order, qp) && learn_peer(order, qp) &&
	    exceeds_peer(order, qp)) {
		order->said_depth = true;
		diag_risk(RULE_ENDS_DISAGREE,
			  "%s QP %#x has %u reads or atomics in flight, as its max_rd_atomic of %u "
			  "allows, but QP %#x has a max_dest_rd_atomic of %u; keep max_rd_atomic "
			  "(initiator_depth) within the peer's max_dest_rd_atomic "
			  "(responder_resources)",
			  qp->context->adapter->name, qp->state->number, count_open(order, qp),
			  attr->max_rd_atomic, attr->dest_qp_num, order->peer_depth);
	}
	if (!order->said_mtu && order->peer_mtu != attr->path_mtu &&
	    fits_both_mtus(order, qp, request)) {
		order->said_mtu = true;
		diag_risk(
			RULE_ENDS_DISAGREE,
			"%s QP %#x has a path MTU of %u and QP %#x has %u, which works only while "
			"messages fit in one packet; give both the same path_mtu",
			qp->context->adapter->name, qp->state->number,
			1U << mtu_shift(attr->path_mtu), attr->dest_qp_num,
			1U << mtu_shift(order->peer_mtu));
	}
}

/*
 * Under --check=strict softhca's providers refuse such a request. Another provider has told the
 * program of more room than was asked for, so that using it is no error even then.
 */
static void warn_of_excess(const struct qp *qp, uint64_t used, const char *what,
			   const char *capacity, uint32_t asked)
{
	diag_warn(RULE_LUCK,
		  "a request on %s QP %#x has %" PRIu64 " %s, and the QP asked for %s %u; ask for "
		  "what is used, as another adapter may round up less",
		  qp->context->adapter->name, qp->state->number, used, what, capacity, asked);
}

static void check_capacities(struct order *order, const struct qp *qp,
			     const struct send_request *request)
{
	uint32_t inline_bytes = 0, entries = 0;

	for (uint32_t i = 0; i < request->list.count; i++) {
		const struct buffer *buffer = &request->list.buffers[i];

		inline_bytes += buffer->inline_data ? buffer->length : 0;
		entries += !buffer->inline_data;
	}
	if (!order->said_inline && inline_bytes > qp->asked.max_inline_data) {
		order->said_inline = true;
		warn_of_excess(qp, inline_bytes, "inline bytes", "max_inline_data",
			       qp->asked.max_inline_data);
	}
	if (!order->said_sges && entries > qp->asked.max_send_sge) {
		order->said_sges = true;
		warn_of_excess(qp, entries, "gather entries", "max_send_sge",
			       qp->asked.max_send_sge);
	}
}

void order_note(struct order *order, const struct qp *qp, uint32_t number,
		const struct send_request *request)
{
	if (request->fence || is_local_operation(&request->header))
		order->fetch_count = 0;
	if (request->malformed || is_local_operation(&request->header))
		return;
	/* A QP that the adapter's own commands have made has asked for nothing. */
	if (qp->asked.max_send_wr)
		check_capacities(order, qp, request);
	if (order->fetch_count)
		check_fence(order, qp, request);
	if (is_fetch(&request->header))
		order->fetches[order->fetch_count++ % REMEMBERED_FETCHES] = number;
	check_agreement(order, qp, request);
}
