// SPDX-License-Identifier: MIT
/* Finds QPs by number, in any process, and locks them. */
#include "simulator/transport/objects/locks.h"

#include <errno.h>

#include "simulator/transport/link/link.h"
#include "simulator/transport/objects/private.h"

void receive_recover(struct space *space, struct qp_entry *entry)
{
	bounces_settle(space);
	tables_of(space)->writes_ended = tables_of(space)->writes_begun;
	if (entry->state.number && entry->state.receive_cq)
		cq_recover(space, entry->state.receive_cq);
}

bool qp_try_change(struct qp_entry *entry)
{
	return receive_try_lock(own_space, entry);
}

void qp_changed(struct qp_entry *entry)
{
	entry->changes++;
	receive_unlock(entry);
}

int qp_begin_change(struct qp_entry *entry)
{
	struct qp *qp;

	if (!send_try_lock(entry))
		return -ERESTART;
	qp = own_qps[entry->state.index];
	if ((!qp || qp->entry != entry || link_settle(qp)) && qp_try_change(entry))
		return 0;
	send_unlock(entry);
	return -ERESTART;
}

void qp_end_change(struct qp_entry *entry)
{
	qp_changed(entry);
	send_unlock(entry);
}

struct qp *qp_lock_own(const struct fabric_adapter *adapter, uint32_t number)
{
	struct qp_entry *entry;
	uint32_t index;
	struct qp *qp;

	/* A forked child has its parent's QPs, but not the device behind them. */
	if (unlikely(qp_number_owner(adapter, number, &index) != process_self || !process_self))
		return NULL;
	entry = own_qp_entry(index);
	send_lock(entry);
	qp = own_qps[index];
	if (likely(qp && qp->state->number == number && qp->context->adapter == adapter))
		return qp;
	send_unlock(entry);
	return NULL;
}

int qp_try_lock_own(const struct fabric_adapter *adapter, uint32_t number, struct qp **qp)
{
	struct qp_entry *entry;
	uint32_t index;

	*qp = NULL;
	if (qp_number_owner(adapter, number, &index) != process_self || !process_self)
		return 0;
	entry = own_qp_entry(index);
	if (!send_try_lock(entry))
		return -ERESTART;
	if (own_qps[index] && entry->state.number == number &&
	    own_qps[index]->context->adapter == adapter)
		*qp = own_qps[index];
	else
		send_unlock(entry);
	return 0;
}

enum target_result target_find(struct target *target, const struct fabric_adapter *adapter,
			       uint32_t qpn)
{
	uint32_t index;
	const process_id owner = qp_number_owner(adapter, qpn, &index);
	struct qp_entry *entry;
	int error;

	if (unlikely(!owner))
		return TARGET_UNKNOWN;
	error = space_get(owner, &target->space);
	if (unlikely(error))
		return error == -ESRCH ? TARGET_DEAD : TARGET_BUSY;
	entry = qp_entry_at(target->space, index);
	if (likely(entry && entry->state.number == qpn && entry->state.adapter == adapter->index)) {
		target->qp = &entry->state;
		return TARGET_FOUND;
	}
	space_put(target->space);
	return entry ? TARGET_UNKNOWN : TARGET_BUSY;
}

enum target_result target_try_lock(struct target *target, const struct fabric_adapter *adapter,
				   uint32_t qpn)
{
	const enum target_result result = target_find(target, adapter, qpn);

	if (unlikely(result != TARGET_FOUND))
		return result;
	if (unlikely(!receive_try_lock(target->space, qp_entry_of(target->qp)))) {
		space_put(target->space);
		return TARGET_BUSY;
	}
	if (likely(target->qp->number == qpn && target->qp->adapter == adapter->index))
		return TARGET_FOUND;
	target_unlock(target);
	return TARGET_UNKNOWN;
}

enum target_result target_wait_lock(struct target *target, const struct fabric_adapter *adapter,
				    uint32_t qpn)
{
	enum target_result result;
	unsigned int round = 0;

	while ((result = target_try_lock(target, adapter, qpn)) == TARGET_BUSY)
		fabric_backoff(&round);
	return result;
}

enum target_result target_wait_or_try_lock(struct target *target,
					   const struct fabric_adapter *adapter, uint32_t qpn)
{
	return service_is_caller() ? target_try_lock(target, adapter, qpn)
				   : target_wait_lock(target, adapter, qpn);
}
