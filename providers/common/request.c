// SPDX-License-Identifier: MIT
// Says why a work request was refused, and what to change.
#include "providers/common/request.h"

#include <inttypes.h>

const char *qp_type_name(enum ibv_qp_type type)
{
	static const char *const names[] = {
		[IBV_QPT_RC] = "RC",
		[IBV_QPT_UC] = "UC",
		[IBV_QPT_UD] = "UD",
		[IBV_QPT_RAW_PACKET] = "raw packet",
		[IBV_QPT_XRC_SEND] = "XRC send",
		[IBV_QPT_XRC_RECV] = "XRC receive",
	};

	return (size_t)type < ARRAY_SIZE(names) && names[type] ? names[type] : "unknown";
}

static const char *opcode_name(enum ibv_wr_opcode opcode)
{
	static const char *const names[] = {
		[IBV_WR_RDMA_WRITE] = "IBV_WR_RDMA_WRITE",
		[IBV_WR_RDMA_WRITE_WITH_IMM] = "IBV_WR_RDMA_WRITE_WITH_IMM",
		[IBV_WR_SEND] = "IBV_WR_SEND",
		[IBV_WR_SEND_WITH_IMM] = "IBV_WR_SEND_WITH_IMM",
		[IBV_WR_RDMA_READ] = "IBV_WR_RDMA_READ",
		[IBV_WR_ATOMIC_CMP_AND_SWP] = "IBV_WR_ATOMIC_CMP_AND_SWP",
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = "IBV_WR_ATOMIC_FETCH_AND_ADD",
		[IBV_WR_LOCAL_INV] = "IBV_WR_LOCAL_INV",
		[IBV_WR_BIND_MW] = "IBV_WR_BIND_MW",
		[IBV_WR_SEND_WITH_INV] = "IBV_WR_SEND_WITH_INV",
		[IBV_WR_TSO] = "IBV_WR_TSO",
	};

	return (size_t)opcode < ARRAY_SIZE(names) ? names[opcode] : "unknown";
}

int refuse_full_send_queue(const struct provider_qp *qp, uint32_t signaled)
{
	uint32_t depth = qp->send.depth;
	const char *advice = "poll the send CQ before posting more, or raise max_send_wr";

	if (!depth)
		advice = "create the QP with a max_send_wr above 0";
	else if (!signaled)
		advice = "only a polled completion frees slots, so set IBV_SEND_SIGNALED on at "
			 "least one request in every max_send_wr";
	return refuse_on_qp(&qp->library.ibv, ENOMEM, SOFTHCA_RULE_SQ_OVERFLOW,
			    "the send queue of depth %u is full, with %u unsignalled requests and "
			    "%u signalled but unpolled; %s",
			    depth, depth - signaled, signaled, advice);
}

static int refuse_in_reset(const struct provider_qp *qp, const char *what, const char *state)
{
	return refuse_on_qp(&qp->library.ibv, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			    "a %s was posted while the QP is in RESET; move it to %s first", what,
			    state);
}

int refuse_operation(const struct provider_qp *qp, enum ibv_wr_opcode opcode, unsigned int flags)
{
	const struct ibv_qp *ibv = &qp->library.ibv;

	if (!opcode_in(opcode, qp->opcodes))
		return refuse_on_qp(ibv, EINVAL, SOFTHCA_RULE_UNSUPPORTED,
				    "this adapter's %s QPs do not have opcode %u (%s); use another "
				    "opcode, QP type or adapter",
				    qp_type_name(ibv->qp_type), opcode, opcode_name(opcode));
	if (qp->in_reset)
		return refuse_in_reset(qp, "send", "RTS");
	if (flags & IBV_SEND_IP_CSUM)
		return refuse_on_qp(ibv, EINVAL, SOFTHCA_RULE_UNSUPPORTED,
				    "the adapter has no checksum offload; clear IBV_SEND_IP_CSUM");
	return refuse_on_qp(ibv, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			    "%s fills its buffer and cannot be inline; clear IBV_SEND_INLINE",
			    opcode_name(opcode));
}

static int refuse_capacity(const struct provider_qp *qp, const char *what, int64_t used,
			   const char *capacity, uint32_t asked, uint32_t granted)
{
	return refuse_on_qp(&qp->library.ibv, EINVAL, SOFTHCA_RULE_LIMIT,
			    "a request has %" PRId64 " %s, but the QP asked for %s %u and was "
			    "granted %u; use fewer, or ask for more",
			    used, what, capacity, asked, granted);
}

int refuse_gather_list(const struct provider_qp *qp, int64_t count)
{
	return refuse_capacity(qp, "gather entries", count, "max_send_sge", qp->asked.max_send_sge,
			       qp->send.usable_sge);
}

int refuse_inline_length(const struct provider_qp *qp, uint64_t length)
{
	return refuse_capacity(qp, "inline bytes", length, "max_inline_data",
			       qp->asked.max_inline_data, qp->max_inline);
}

int refuse_receive(const struct provider_qp *qp, int count)
{
	const struct ibv_qp *ibv = &qp->library.ibv;

	if (ibv->srq || !ibv->recv_cq)
		return refuse_on_qp(ibv, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
				    "a receive was posted to a QP without a receive queue of its "
				    "own; use ibv_post_srq_recv");
	if (qp->in_reset)
		return refuse_in_reset(qp, "receive", "INIT");
	if (qp->recv.depth && (uint32_t)count > qp->recv.usable_sge)
		return refuse_capacity(qp, "scatter entries", count, "max_recv_sge",
				       qp->asked.max_recv_sge, qp->recv.usable_sge);
	return refuse_on_qp(
		ibv, ENOMEM, SOFTHCA_RULE_RQ_OVERFLOW,
		"the receive queue of depth %u is full of pending or unpolled requests; "
		"poll the receive CQ before posting more, or raise max_recv_wr",
		qp->recv.depth);
}

int refuse_missing_address(const struct provider_qp *qp)
{
	return refuse_on_qp(&qp->library.ibv, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			    "a UD request has no address handle; set wr.ud.ah, or call "
			    "ibv_wr_set_ud_addr");
}

int refuse_entries_for(const struct provider_qp *qp, enum ibv_wr_opcode opcode, uint32_t count,
		       uint32_t limit)
{
	return refuse_on_qp(&qp->library.ibv, EINVAL, SOFTHCA_RULE_LIMIT,
			    "%s has %u entries, but takes at most %u here; use fewer",
			    opcode_name(opcode), count, limit);
}

int refuse_length(const struct provider_qp *qp, uint64_t length, uint32_t limit)
{
	return refuse_on_qp(&qp->library.ibv, EINVAL, SOFTHCA_RULE_LIMIT,
			    "a length of %" PRIu64 " bytes is above the %u that a WQE can express; "
			    "split the request",
			    length, limit);
}
