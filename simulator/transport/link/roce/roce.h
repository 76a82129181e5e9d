// SPDX-License-Identifier: MIT
/* What the RoCEv2 link offers to the rest of the transport, beside its row in the table of links.
 */
#pragma once

#include "simulator/transport/link/link.h"

bool roce_leads_outside(const struct fabric_port *source, const struct ibv_ah_attr *path);
/* With no QP's lock held: opens the wire if the change needs it. */
int roce_before_modify(struct qp *qp, const struct ibv_qp_attr *attr, unsigned int mask);
/* With the send lock held. A UD QP has the local link, which hands over what is for outside. */
void roce_send_datagram(struct qp *qp, const struct send_request *request,
			const struct message *message, struct reply *reply);

/* roce_groups.c: with no QP's lock held, before a QP joins a group and after it has left some. */
int roce_join(const struct qp *qp, const union ibv_gid *gid);
void roce_leave_unused(void);
