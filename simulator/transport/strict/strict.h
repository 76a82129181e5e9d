// SPDX-License-Identifier: MIT
/*
 * The liberties that an adapter takes under --check=strict. The specification allows each of them,
 * so only a program that counts on more than it is promised can tell.
 */
#pragma once

#include "simulator/faults/faults.h"
#include "simulator/transport/objects/private.h"

enum choice {
	CHOICE_POLLS, /* that a QP sits out before it runs */
	CHOICE_PLACE, /* among the QPs that wait */
	CHOICE_PAUSE, /* before a read that has been overtaken is answered */
	CHOICE_SPLIT, /* of a write to a region with relaxed ordering */
};

/*
 * A number below the bound, for the QP's nth request or message. Nothing goes into it that differs
 * between two runs of a program, as QP numbers and times do.
 */
static inline uint32_t strict_choose(const struct qp_state *qp, uint32_t n, enum choice choice,
				     uint32_t bound)
{
	const uint64_t place = (uint64_t)diag_options.host << 32 | qp->index;

	return fault_mix(fault_mix(fault_mix(0, diag_options.seed), place),
			 (uint64_t)choice << 32 | n) %
	       bound;
}

/* overtake.c: with the send lock held */

/*
 * Runs the send queue, and lets unfenced requests go before the reads and atomics ahead of them are
 * answered. If it may pause, it can return true with such answers still to come at the next call.
 */
bool overtaking_run(struct qp *qp, bool may_pause);
void overtaking_forget(struct qp *qp);

/* How many reads and atomics the QP may have under way. */
static inline uint32_t initiator_depth(const struct qp *qp)
{
	return qp->state->attr.max_rd_atomic ?: 1;
}

/* Copies the attributes of the QP that this one is connected to, if that is on the fabric. */
bool peer_attributes(const struct qp *qp, struct ibv_qp_attr *attr);

/* relaxed.c: with the target's receive lock held */

/* Places a write's payload in a list of one piece, the end before the beginning. */
enum dma_result relaxed_place(const struct target *target, const struct dma_list *list,
			      const struct message *message);

static inline enum dma_result place_write(const struct target *target, const struct dma_list *list,
					  const struct message *message)
{
	if (list->count && unlikely(list->pieces[0].region->fills_out_of_order))
		return relaxed_place(target, list, message);
	return dma_copy(list, 0, message->data, message->data_offset, message->length);
}
