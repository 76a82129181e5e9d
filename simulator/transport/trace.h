// SPDX-License-Identifier: MIT
/* What the transport adds to the timeline. */
#pragma once

#include "simulator/observe/report/trace.h"
#include "simulator/transport/objects/private.h"

/* With the send lock held: routes the message, and notes that if there is a trace. */
void route_traced(struct qp *qp, const struct send_request *request, struct message *message,
		  struct reply *reply);

/* These are called only while tracing. */
void trace_completion(const struct space *space, const struct cq_state *cq,
		      const struct completion *completion);
void trace_async_event(const struct space *space, enum ibv_event_type type);
