// SPDX-License-Identifier: MIT
/*
 * Shows traffic within the fabric as the packets that would have carried it. These are called with
 * the QP's send lock held, and only if fabric->has_captures.
 */
#pragma once

#include "simulator/transport/objects/private.h"

/* Before each try, so that it precedes whatever the peer does next. Returns whether it was shown.
 */
bool capture_request(struct qp *qp, const struct send_request *request,
		     const struct message *message);
void capture_answer(struct qp *qp, const struct send_request *request,
		    const struct message *message, const struct reply *reply, bool request_shown);

/* iWARP: the QP ends its connection over an error of its own; it closes or resets it. */
void capture_terminate(struct qp *qp);
void capture_close(struct qp *qp, bool orderly);
