// SPDX-License-Identifier: MIT
// The checks on a work request that all adapters share. Each returns 0 or a negative errno, and
// explains a refusal out of line.
#pragma once

#include "providers/common/qp.h"
#include "providers/common/report.h"

const char *qp_type_name(enum ibv_qp_type type);

/* Takes how many of the queue's outstanding requests asked for a completion. */
__attribute__((cold)) int refuse_full_send_queue(const struct provider_qp *qp, uint32_t signaled);
__attribute__((cold)) int refuse_operation(const struct provider_qp *qp, enum ibv_wr_opcode opcode,
					   unsigned int flags);
__attribute__((cold)) int refuse_gather_list(const struct provider_qp *qp, int64_t count);
__attribute__((cold)) int refuse_inline_length(const struct provider_qp *qp, uint64_t length);
__attribute__((cold)) int refuse_receive(const struct provider_qp *qp, int count);
__attribute__((cold)) int refuse_missing_address(const struct provider_qp *qp);

/* For an operation that takes fewer entries than the QP's max_send_sge. */
__attribute__((cold)) int refuse_entries_for(const struct provider_qp *qp,
					     enum ibv_wr_opcode opcode, uint32_t count,
					     uint32_t limit);
__attribute__((cold)) int refuse_length(const struct provider_qp *qp, uint64_t length,
					uint32_t limit);

static inline int check_operation(const struct provider_qp *qp, enum ibv_wr_opcode opcode,
				  unsigned int flags)
{
	if (unlikely(qp->in_reset || !opcode_in(opcode, qp->opcodes) ||
		     (flags & IBV_SEND_IP_CSUM) ||
		     ((flags & IBV_SEND_INLINE) && opcode_in(opcode, OPCODES_FETCH))))
		return refuse_operation(qp, opcode, flags);
	return 0;
}

static inline int check_gather_list(const struct provider_qp *qp, int64_t count)
{
	return unlikely((uint64_t)count > qp->send.usable_sge) ? refuse_gather_list(qp, count) : 0;
}

static inline int check_inline_length(const struct provider_qp *qp, uint64_t length)
{
	return unlikely(length > qp->max_inline) ? refuse_inline_length(qp, length) : 0;
}

static inline int check_receive(const struct provider_qp *qp, uint32_t posted,
				const struct ibv_recv_wr *wr)
{
	if (unlikely(qp->in_reset || queue_is_full(&qp->recv, posted) ||
		     (uint32_t)wr->num_sge > qp->recv.usable_sge))
		return refuse_receive(qp, wr->num_sge);
	return 0;
}
