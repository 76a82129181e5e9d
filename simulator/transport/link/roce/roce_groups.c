// SPDX-License-Identifier: MIT
/*
 * Multicast on a wire. A process listens to each IPv4 group that one of its QPs has joined, and
 * Linux gives every such process a copy. The kernel's mutex guards the list.
 */
#include <errno.h>
#include <stdlib.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/link/roce/roce_internal.h"
#include "simulator/transport/link/roce/roce_mad.h"

struct subscription {
	struct roce_group socket;
	union ibv_gid gid;
	const struct fabric_port *port;
	LIST_ENTRY(subscription) link;
};

static LIST_HEAD(, subscription) subscriptions;

int roce_join(const struct qp *qp, const union ibv_gid *gid)
{
	const struct ibv_ah_attr path = { .grh = { .dgid = *gid, .sgid_index = ROCE_GID_IPV4_V2 } };
	struct subscription *subscription;
	int error;

	if (!roce_leads_outside(qp_port(qp), &path))
		return 0;
	LIST_FOREACH(subscription, &subscriptions, link) {
		if (!memcmp(subscription->gid.raw, gid->raw, sizeof(gid->raw)))
			return 0;
	}
	subscription = malloc(sizeof(*subscription));
	if (!subscription)
		return diag_refuse(ENOMEM, RULE_LIMIT, "no memory for a group; detach some first");
	*subscription = (struct subscription){ .socket.address = path_address(&path),
					       .gid = *gid,
					       .port = qp_port(qp) };
	error = roce_open() ?: roce_group_open(&subscription->socket);
	if (error)
		free(subscription);
	else
		LIST_INSERT_HEAD(&subscriptions, subscription, link);
	return error;
}

static void cancel(struct subscription *subscription)
{
	LIST_REMOVE(subscription, link);
	roce_group_close(&subscription->socket);
	free(subscription);
}

void roce_leave_unused(void)
{
	uint32_t qpns[GROUP_MAX_MEMBERS];

	for (struct subscription *at = LIST_FIRST(&subscriptions), *next; at; at = next) {
		next = LIST_NEXT(at, link);
		if (group_own_members(at->port, &at->gid, qpns))
			continue;
		watch_cancel(&at->socket.watch);
		service_sync();
		cancel(at);
	}
}

void roce_groups_finish(void)
{
	for (struct subscription *at = LIST_FIRST(&subscriptions), *next; at; at = next) {
		next = LIST_NEXT(at, link);
		cancel(at);
	}
}
