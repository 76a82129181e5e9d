// SPDX-License-Identifier: MIT
/* The error states. */
#pragma once

#include "simulator/transport/objects/private.h"
#include "simulator/transport/rules/qp_type.h"

/* For qp_enter_error(), where a completion or the program's own call has told it. */
#define NO_EVENT ((enum ibv_event_type) - 1)

/* The one way into ERR, for any process. The caller sees to the flush. */
void qp_enter_error(const struct target *target, enum ibv_event_type event);

static inline void qp_fail(const struct qp *qp, enum ibv_event_type event)
{
	const struct target target = own_target(qp);

	qp_enter_error(&target, event);
}

/* Any process, with the receive lock held: flushes the receives and leaves the rest to the owner.
 */
void target_fail(const struct target *target, enum ibv_event_type event);
void target_leave_note(const struct target *target, enum diag_rule rule, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* The owner, with the send lock held: does all that the error states call for. */
void qp_flush(struct qp *qp);
/* InfiniBand's way of that: a CQE for each WQE. */
void qp_flush_with_cqes(struct qp *qp);
/* Has the service thread run the QP soon. Any lock may be held. */
void qp_run_later(const struct qp *qp);
/* qp_run() for a command or a callback, which must not wait for the send CQ. */
void qp_run_or_defer(struct qp *qp);
/* With both locks held: the QP leaves the error state, or ceases to be. */
void qp_forget_error(struct qp *qp);
void qps_run_deferred(void);
void errors_finish(void);
