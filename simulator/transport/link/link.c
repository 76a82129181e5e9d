// SPDX-License-Identifier: MIT
/* Lists the links, and chooses each QP's. */
#include "simulator/transport/link/link.h"

#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/transport/link/roce/roce.h"
#include "simulator/transport/rules/requester.h"

static const struct link_ops *const links[] = { &local_link_ops, &raw_link_ops, &iwarp_link_ops,
						&roce_link_ops };

size_t link_state_size(void)
{
	size_t size = 0;

	for (size_t i = 0; i < ARRAY_SIZE(links); i++)
		size = MAX(size, links[i]->state_size);
	return size;
}

void link_attach(struct qp *qp, const struct link_ops *link)
{
	if (qp->link && qp->link->detach)
		qp->link->detach(qp);
	memset(qp->link_state, 0, link->state_size);
	qp->link = link;
	qp->flowing = false;
	send_rewind(qp);
}

void link_follow_path(struct qp *qp)
{
	const struct link_ops *link = roce_leads_outside(qp_port(qp), &qp->state->attr.ah_attr)
					      ? &roce_link_ops
					      : qp_type_of(qp->state)->link;

	if (link != qp->link)
		link_attach(qp, link);
}

void links_before_wait(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		if (links[i]->before_wait)
			links[i]->before_wait();
	}
}

void links_at_exit(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		if (links[i]->at_exit)
			links[i]->at_exit();
	}
}

void links_finish(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		if (links[i]->finish)
			links[i]->finish();
	}
}

struct fabric_port *path_destination(const struct fabric_port *source,
				     const struct ibv_ah_attr *path)
{
	struct fabric_port *port = source->link == LINK_INFINIBAND ? port_by_lid(path->dlid)
								   : port_by_gid(&path->grh.dgid);

	if (unlikely(!port || port->link != source->link))
		return NULL;
	if (source->link == LINK_INFINIBAND && path->is_global &&
	    path->grh.dgid.global.interface_id != port->guid)
		return NULL;
	return port;
}

struct fabric_port *qp_destination(const struct qp_state *qp, const struct fabric_port *source,
				   const struct ibv_ah_attr *path)
{
	return protocol_of(qp)->is_stream ? fabric_port(qp->peer_port)
					  : path_destination(source, path);
}
