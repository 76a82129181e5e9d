// SPDX-License-Identifier: MIT
/* Connecting a link's queue pairs through librdmacm, the only way that iWARP has. */
#include <poll.h>
#include <rdma/rdma_cma.h>

#include "tests/support/internal.h"

#define RESOLVE_MS 10000

struct iwarp_connection {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
};

/* Gives the identifier that the event is about. */
static struct rdma_cm_id *expect_cm_event(struct rdma_event_channel *channel,
					  enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	AWAIT(poll(&(struct pollfd){ .fd = channel->fd, .events = POLLIN }, 1, 1) > 0);
	OK(rdma_get_cm_event(channel, &event));
	if (event->event != type)
		harness_fail("%s with status %d, instead of %s", rdma_event_str(event->event),
			     event->status, rdma_event_str(type));
	struct rdma_cm_id *id = event->id;

	OK(rdma_ack_cm_event(event));
	return id;
}

static void call(struct link *link, struct rdma_conn_param *param)
{
	struct iwarp_connection *connection = link->iwarp;
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr = link->end->address[link->options.peer] };

	end_swap(link->end, link->options.peer, &address.sin_port, &address.sin_port,
		 sizeof(address.sin_port));
	OK(rdma_create_id(connection->channel, &connection->id, NULL, RDMA_PS_TCP));
	OK(rdma_resolve_addr(connection->id, NULL, (struct sockaddr *)&address, RESOLVE_MS));
	expect_cm_event(connection->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	OK(rdma_resolve_route(connection->id, RESOLVE_MS));
	expect_cm_event(connection->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	OK(rdma_connect(connection->id, param));
	expect_cm_event(connection->channel, RDMA_CM_EVENT_ESTABLISHED);
}

static void answer(struct link *link, struct rdma_conn_param *param)
{
	struct iwarp_connection *connection = link->iwarp;
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr = link->end->address[link->end->index] };
	struct rdma_cm_id *listener;

	OK(rdma_create_id(connection->channel, &listener, NULL, RDMA_PS_TCP));
	OK(rdma_bind_addr(listener, (struct sockaddr *)&address));
	OK(rdma_listen(listener, 1));
	__be16 port = rdma_get_src_port(listener);

	end_swap(link->end, link->options.peer, &port, &port, sizeof(port));
	connection->id = expect_cm_event(connection->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	OK(rdma_accept(connection->id, param));
	expect_cm_event(connection->channel, RDMA_CM_EVENT_ESTABLISHED);
	OK(rdma_destroy_id(listener));
}

void iwarp_connect(struct link *link)
{
	struct rdma_conn_param param = { .qp_num = link->qp->qp_num,
					 .initiator_depth = link->options.rd_atomic,
					 .responder_resources = link->options.rd_atomic };

	link->iwarp = MUST(calloc(1, sizeof(*link->iwarp)));
	link->iwarp->channel = MUST(rdma_create_event_channel());
	if (link->end->active)
		call(link, &param);
	else
		answer(link, &param);
}

void iwarp_close(struct iwarp_connection *connection)
{
	OK(rdma_destroy_id(connection->id));
	rdma_destroy_event_channel(connection->channel);
	free(connection);
}
