// SPDX-License-Identifier: MIT
/* Raw packet QPs, and the rules that steer Ethernet frames to them. */
#pragma once

#include "simulator/transport/objects/objects.h"

/* Returns the rule's place in the fabric. Failures have been reported. */
int flow_add(const struct flow_rule *rule);
void flow_remove(uint32_t place);

/* With the send lock held: sends the prepared request as one frame, and completes it. */
void raw_send(struct qp *qp, struct send_request *request, const struct dma_list *list);
