// SPDX-License-Identifier: MIT
/* Makes the CM's ids, connects them, and notes their events. */
#include "tests/linux/probe.h"

struct rdma_cm_id *create_id(enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	NEED(!rdma_create_id(probe.channel, &id, NULL, space));
	return id;
}

void give_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = new_qp_attributes(id->qp_type);

	NEED(!rdma_create_qp(id, probe.pd, &init));
}

void destroy_id(struct rdma_cm_id *id)
{
	if (id->qp)
		destroy_qp(id->qp);
	id->qp = NULL;
	NEED(!rdma_destroy_id(id));
}

struct rdma_cm_event *next_cm_event(enum odds odds)
{
	struct rdma_cm_event *event;

	return WAIT_FOR(odds, !rdma_get_cm_event(probe.channel, &event)) ? event : NULL;
}

struct rdma_cm_id *pass_cm_event(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event = next_cm_event(CERTAIN);
	struct rdma_cm_id *id;

	NEED(event);
	if (event->event != type)
		give_up(cm_event_name(type), cm_event_name(event->event), event->status);
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

bool note_cm_event(enum odds odds)
{
	struct rdma_cm_event *event = next_cm_event(odds);

	note("event", event ? cm_event_name(event->event) : "none");
	if (!event)
		return false;
	if (event->status < 0)
		note_errno("event", event->status);
	else if (event->status)
		note_number("event", event->status);
	rdma_ack_cm_event(event);
	return true;
}

void resolve_address(struct rdma_cm_id *id, struct sockaddr_in address)
{
	NEED(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 5000));
	pass_cm_event(RDMA_CM_EVENT_ADDR_RESOLVED);
}

void resolve_route(struct rdma_cm_id *id)
{
	NEED(!rdma_resolve_route(id, 5000));
	pass_cm_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
}

struct rdma_cm_id *prepare_ids(enum rdma_port_space space, bool active)
{
	struct rdma_cm_id *id = create_id(space);
	struct sockaddr_in address = probe.address;

	if (!active) {
		NEED(!rdma_bind_addr(id, (struct sockaddr *)&address) && !rdma_listen(id, 4));
		address.sin_port = rdma_get_src_port(id);
	}
	swap_with_peer(&address, sizeof(address));
	if (active) {
		resolve_address(id, address);
		resolve_route(id);
		give_qp(id);
	}
	return id;
}

struct rdma_conn_param connection_parameters(void)
{
	return (struct rdma_conn_param){ .responder_resources = 4,
					 .initiator_depth = 4,
					 .retry_count = 7,
					 .rnr_retry_count = 1 };
}

struct rdma_cm_id *connect_ids(struct rdma_cm_id *id, bool active)
{
	struct rdma_conn_param parameters = connection_parameters();
	struct rdma_cm_id *listener = active ? NULL : id;

	if (active) {
		NEED(!rdma_connect(id, &parameters));
	} else {
		id = pass_cm_event(RDMA_CM_EVENT_CONNECT_REQUEST);
		give_qp(id);
		NEED(!rdma_accept(id, &parameters));
	}
	if (active || id->qp_type == IBV_QPT_RC)
		pass_cm_event(RDMA_CM_EVENT_ESTABLISHED);
	if (listener)
		destroy_id(listener);
	meet_peer();
	return id;
}
