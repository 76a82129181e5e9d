// SPDX-License-Identifier: MIT
/* IBV_ACCESS_RELAXED_ORDERING: the cache lines of a write may reach memory in any order. */
#include "simulator/observe/report/budget.h"
#include "simulator/runtime/threads/thread.h"
#include "simulator/transport/strict/strict.h"

/* Long enough for a thread that watches the last byte to get a CPU, so a stream has only a few. */
#define GAP MILLISECOND
#define GAP_CHARGE (20 * GAP)
#define GAP_CREDIT (32 * GAP_CHARGE)

static void leave_gap(void)
{
	static struct budget gaps;
	const uint64_t now = clock_now();
	_Atomic uint32_t never = 0;

	if (!budget_allows(&gaps, now, GAP_CREDIT))
		return;
	budget_charge(&gaps, now, GAP_CHARGE);
	futex_wait(&never, 0, now + GAP);
}

enum dma_result relaxed_place(const struct target *target, const struct dma_list *list,
			      const struct message *message)
{
	const uint32_t skew = list->pieces[0].address % CACHE_LINE, length = message->length;
	const uint32_t boundaries = length ? (skew + length - 1) / CACHE_LINE : 0;
	const struct qp_state *qp = target->qp;
	enum dma_result result;
	uint32_t split;

	if (!boundaries)
		return dma_copy(list, 0, message->data, message->data_offset, length);
	split = (strict_choose(qp, qp->responder.messages, CHOICE_SPLIT, boundaries) + 1) *
			CACHE_LINE -
		skew;
	result = dma_copy(list, split, message->data, message->data_offset + split, length - split);
	if (result != DMA_DONE)
		return result;
	leave_gap();
	return dma_copy(list, 0, message->data, message->data_offset, split);
}
