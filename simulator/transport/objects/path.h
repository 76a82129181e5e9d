// SPDX-License-Identifier: MIT
/* What Linux asks of a RoCE path before an adapter may use it. */
#pragma once

#include "simulator/transport/objects/objects.h"

/*
 * Finds the MAC that a global path from a RoCE port leads to, as Linux's IP stack would. On a wire
 * that can take a second. A failure has been reported, in a finding that begins with `subject`.
 */
int path_resolve(const struct fabric_port *port, const struct ibv_ah_attr *path,
		 const char *subject, uint8_t mac[6]);

/* Whether that takes a route, whose hop limit Linux then puts in place of a QP's own. */
bool path_is_routed(const struct fabric_port *port, const struct ibv_ah_attr *path);

enum {
	ROUTE_HOP_LIMIT = 64
};

/* With the send lock held. Reports if the QP and its peer on this fabric have chosen different
 * versions of RoCE. */
void path_compare_versions(const struct qp *qp);
