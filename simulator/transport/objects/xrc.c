// SPDX-License-Identifier: MIT
/*
 * XRC targets that several contexts have opened. A target lives in the process that made it, and
 * counts the others' handles. A killed holder is never taken off the count, so its target lasts
 * until the maker closes the device.
 */
#include "simulator/transport/internal.h"

static void unlock_target(const struct target *target)
{
	lane_unlock(target->space, target->lane);
	lane_unlock(own_space, 0);
}

static bool lock_target(struct target *target, const struct fabric_adapter *adapter,
			uint32_t number)
{
	struct reply reply;

	lane_lock(own_space, 0);
	if (!target_lock(target, adapter, number, &reply)) {
		lane_unlock(own_space, 0);
		return false;
	}
	if (target->qp->type == IBV_QPT_XRC_RECV &&
	    (!target->qp->xrc_abandoned || target->qp->xrc_holders))
		return true;
	unlock_target(target);
	return false;
}

bool qp_peek_xrc_target(const struct fabric_adapter *adapter, uint32_t number,
			struct qp_state *copy)
{
	struct target target;

	if (!lock_target(&target, adapter, number))
		return false;
	*copy = *target.qp;
	unlock_target(&target);
	return true;
}

bool xrc_target_hold(const struct fabric_adapter *adapter, uint32_t number, uint64_t domain)
{
	struct target target;
	bool held;

	if (!lock_target(&target, adapter, number))
		return false;
	held = target.qp->xrc_domain == domain;
	target.qp->xrc_holders += held;
	unlock_target(&target);
	return held;
}

void xrc_target_release(const struct fabric_adapter *adapter, uint32_t number, uint64_t domain)
{
	struct target target;
	struct qp_state *state;

	if (!lock_target(&target, adapter, number))
		return;
	state = target.qp;
	/* Only the owner can free it, but it stops answering now. */
	if (state->xrc_domain == domain && state->xrc_holders && !--state->xrc_holders &&
	    state->xrc_abandoned)
		state->state = IBV_QPS_ERR;
	unlock_target(&target);
}

bool xrc_target_abandon(struct qp *qp)
{
	bool held;

	space_halt();
	qp->state->xrc_abandoned = true;
	held = qp->state->xrc_holders;
	space_resume();
	return held;
}
