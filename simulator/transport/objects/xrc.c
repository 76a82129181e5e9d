// SPDX-License-Identifier: MIT
/*
 * XRC targets that several contexts have opened. A target lives in the process that made it, and
 * counts the others' handles. A killed holder is never taken off the count, so its target lasts
 * until the maker closes the device.
 */
#include "simulator/transport/rules/error.h"

static bool find_target(struct target *target, const struct fabric_adapter *adapter,
			uint32_t number)
{
	enum target_result result;

	for (unsigned int round = 0;
	     (result = target_find(target, adapter, number)) == TARGET_BUSY;)
		fabric_backoff(&round);
	if (result != TARGET_FOUND)
		return false;
	if (target->qp->type == IBV_QPT_XRC_RECV && target->qp->xrc_holders)
		return true;
	space_put(target->space);
	return false;
}

bool qp_peek_xrc_target(const struct fabric_adapter *adapter, uint32_t number,
			struct qp_state *copy)
{
	struct target target;

	if (!find_target(&target, adapter, number))
		return false;
	*copy = *target.qp;
	space_put(target.space);
	return true;
}

/* Returns the count from before, which stays 0 once it is. */
static uint32_t count_holders(struct qp_state *state, int change)
{
	uint32_t holders = state->xrc_holders;

	while (holders &&
	       !atomic_compare_exchange_weak(&state->xrc_holders, &holders, holders + change))
		continue;
	return holders;
}

bool xrc_target_hold(const struct fabric_adapter *adapter, uint32_t number, uint64_t domain)
{
	struct target target;
	bool held;

	if (!find_target(&target, adapter, number))
		return false;
	held = target.qp->xrc_domain == domain && count_holders(target.qp, 1);
	space_put(target.space);
	return held;
}

void xrc_target_release(const struct fabric_adapter *adapter, uint32_t number, uint64_t domain)
{
	struct target target;

	if (!find_target(&target, adapter, number))
		return;
	/* Only the owner can free it, but it stops answering now. */
	if (target.qp->xrc_domain == domain && count_holders(target.qp, -1) == 1)
		qp_enter_error(&target, NO_EVENT);
	space_put(target.space);
}

bool xrc_target_abandon(struct qp *qp)
{
	if (!qp->xrc_is_abandoned)
		count_holders(qp->state, -1);
	qp->xrc_is_abandoned = true;
	return qp->state->xrc_holders;
}
