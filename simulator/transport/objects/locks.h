// SPDX-License-Identifier: MIT
/*
 * A QP's two locks. The send lock guards its requester, and only its owner takes it. The receive
 * lock guards its responder, and peers take it too. A request holds the send lock of its own QP,
 * then one receive lock, then that of an SRQ or a CQ. Changing a QP takes both of its locks.
 *
 * Another process may be stopped with a lock held. So whoever holds something that strangers need,
 * as a command and the service thread do, only tries, and comes back later.
 */
#pragma once

#include "simulator/transport/objects/state.h"

struct qp;

extern struct qp *own_qps[MAX_QPS]; /* an entry changes only under both locks */

/* The owner maps a piece of the table before it gives out an index there. */
static inline struct qp_entry *own_qp_entry(uint32_t index)
{
	struct qp_entry *entry = qp_entry_at(own_space, index);

	if (!entry)
		__builtin_unreachable();
	return entry;
}

static inline void send_lock(struct qp_entry *entry)
{
	fabric_lock(&entry->send_lock);
}

static inline bool send_try_lock(struct qp_entry *entry)
{
	return fabric_try_lock(&entry->send_lock) != LOCK_BUSY;
}

static inline void send_unlock(struct qp_entry *entry)
{
	fabric_unlock(&entry->send_lock);
}

/* Finishes or undoes what the lock's dead holder had begun. */
void receive_recover(struct space *space, struct qp_entry *entry);

static inline void receive_lock(struct space *space, struct qp_entry *entry)
{
	if (unlikely(fabric_lock(&entry->receive_lock)))
		receive_recover(space, entry);
}

static inline bool receive_try_lock(struct space *space, struct qp_entry *entry)
{
	const enum lock_result result = fabric_try_lock(&entry->receive_lock);

	if (unlikely(result == LOCK_TAKEN_FROM_DEAD))
		receive_recover(space, entry);
	return result != LOCK_BUSY;
}

static inline void receive_unlock(struct qp_entry *entry)
{
	fabric_unlock(&entry->receive_lock);
}

/* Takes both locks of an own QP to change it, or gives -ERESTART. */
int qp_begin_change(struct qp_entry *entry);
void qp_end_change(struct qp_entry *entry);

/* The same with only the send lock held, before and after. */
bool qp_try_change(struct qp_entry *entry);
void qp_changed(struct qp_entry *entry);

/* One of this process's QPs with its send lock held, or NULL. */
struct qp *qp_lock_own(const struct fabric_adapter *adapter, uint32_t number);

/* The same for a callback. Gives -ERESTART, and NULL, if the lock's holder is held up. */
int qp_try_lock_own(const struct fabric_adapter *adapter, uint32_t number, struct qp **qp);

/* A QP of any process. */
struct target {
	struct space *space;
	struct qp_state *qp;
};

enum target_result {
	TARGET_FOUND,
	TARGET_BUSY, /* to be tried again */
	TARGET_DEAD,
	TARGET_UNKNOWN,
};

/* Finds a QP that may be changing or going, and keeps its space until space_put(). */
enum target_result target_find(struct target *target, const struct fabric_adapter *adapter,
			       uint32_t qpn);

/* Finds a QP, and takes its receive lock. */
enum target_result target_try_lock(struct target *target, const struct fabric_adapter *adapter,
				   uint32_t qpn);

/* The same for a caller that cannot come back later. It never gives TARGET_BUSY. */
enum target_result target_wait_lock(struct target *target, const struct fabric_adapter *adapter,
				    uint32_t qpn);

/* A program's thread waits. The service thread only tries, and may get TARGET_BUSY. */
enum target_result target_wait_or_try_lock(struct target *target,
					   const struct fabric_adapter *adapter, uint32_t qpn);

static inline void target_unlock(const struct target *target)
{
	receive_unlock(qp_entry_of(target->qp));
	space_put(target->space);
}
