// SPDX-License-Identifier: MIT
/* Mistakes in the RDMA CM's parameters, whose cures must name those and not the QP's attributes. */
#include <arpa/inet.h>
#include <rdma/rdma_verbs.h>

#include "tests/checks/rig.h"

static struct rdma_event_channel *events;
static struct rdma_cm_id *client, *server;

static struct rdma_cm_id *await_event(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	REQUIRE(!rdma_get_cm_event(events, &event) && event->event == type);
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static void add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };

	REQUIRE(!rdma_create_qp(id, NULL, &init));
}

/* The client's parameters are good. */
static void accept_with(struct rdma_conn_param accepted)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(7471),
				       .sin_addr = { inet_addr("127.77.0.1") } };
	struct rdma_conn_param asked = { .responder_resources = 1,
					 .initiator_depth = 1,
					 .retry_count = 7,
					 .rnr_retry_count = 7 };
	struct rdma_cm_id *listener;

	REQUIRE((events = rdma_create_event_channel()));
	REQUIRE(!rdma_create_id(events, &listener, NULL, RDMA_PS_TCP));
	REQUIRE(!rdma_create_id(events, &client, NULL, RDMA_PS_TCP));
	REQUIRE(!rdma_bind_addr(listener, (struct sockaddr *)&address) &&
		!rdma_listen(listener, 1));
	REQUIRE(!rdma_resolve_addr(client, NULL, (struct sockaddr *)&address, 1000));
	await_event(RDMA_CM_EVENT_ADDR_RESOLVED);
	REQUIRE(!rdma_resolve_route(client, 1000));
	await_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
	add_qp(client);
	REQUIRE(!rdma_connect(client, &asked));
	server = await_event(RDMA_CM_EVENT_CONNECT_REQUEST);
	add_qp(server);
	REQUIRE(!rdma_accept(server, &accepted));
	await_event(RDMA_CM_EVENT_ESTABLISHED);
	await_event(RDMA_CM_EVENT_ESTABLISHED);
	REQUIRE(!rdma_destroy_id(listener));
}

static void no_resources(bool wrong)
{
	static uint8_t bytes[2][MESSAGE];
	struct ibv_mr *region;

	accept_with((struct rdma_conn_param){ .responder_resources = !wrong });
	REQUIRE((region = rdma_reg_read(client, bytes, sizeof(bytes))));
	REQUIRE(!rdma_post_read(client, NULL, bytes[0], MESSAGE, region, 0, (uintptr_t)bytes[1],
				region->rkey));
	REQUIRE(next_completion(client->send_cq).status ==
		(wrong ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_SUCCESS));
}

static void no_rnr_retries(bool wrong)
{
	accept_with((struct rdma_conn_param){ .rnr_retry_count = 0 });
	REQUIRE(wrong || !rdma_post_recvv(server, NULL, NULL, 0));
	REQUIRE(!rdma_post_sendv(client, NULL, NULL, 0, 0));
	REQUIRE(next_completion(client->send_cq).status ==
		(wrong ? IBV_WC_RNR_RETRY_EXC_ERR : IBV_WC_SUCCESS));
}

const struct program parameter_programs[] = {
	{ "limit", "no-resources", no_resources, "leaks" },
	{ "no-receive", "no-rnr-retries", no_rnr_retries, "leaks" },
	{ 0 },
};
