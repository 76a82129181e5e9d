// SPDX-License-Identifier: MIT
// Both halves of an iWARP connection. The far one accepts, posts some receives, and waits for the
// end.
#include "fuzz/peer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#define PEER_ARGUMENT "--iwarp-peer"

enum {
	TIMEOUT_MS = 60000
};

/* The private data of the answer. */
struct welcome {
	uint64_t address;
	uint32_t rkey;
};

static struct rdma_event_channel *channel;
static struct rdma_cm_id *connection;

static struct sockaddr *peer_address(void)
{
	static struct sockaddr_in address = { .sin_family = AF_INET };

	address.sin_port = htons(PEER_PORT);
	inet_pton(AF_INET, PEER_ADDRESS, &address.sin_addr);
	return (struct sockaddr *)&address;
}

static void accept_request(struct rdma_cm_id *id)
{
	struct side *side = malloc(sizeof(*side));
	struct rdma_conn_param answer = { .responder_resources = 4, .initiator_depth = 4 };
	struct ibv_sge sge;
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };
	struct welcome welcome;

	CHECK(side);
	side_create(side, rig_adapter(CXGB3), 0, IBV_QPT_RC, &(struct input){ 0 });
	id->context = side;
	welcome = (struct welcome){ (uintptr_t)side->mr->addr, side->mr->rkey };
	sge = (struct ibv_sge){ welcome.address, 512, side->mr->lkey };
	for (uint32_t i = 0; i < side->init.cap.max_recv_wr; i++)
		CHECK(!side_post_receive(side, &wr));
	answer.qp_num = side->qp->qp_num;
	answer.private_data = &welcome;
	answer.private_data_len = sizeof(welcome);
	/* It fails if the request has been withdrawn, and an event then says so. */
	rdma_accept(id, &answer);
}

/* A byte on standard output says that it listens. */
static _Noreturn void serve(void)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *listener;

	CHECK(!rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
	CHECK(!rdma_bind_addr(listener, peer_address()) && !rdma_listen(listener, 8));
	CHECK(write(STDOUT_FILENO, "", 1) == 1);
	while (!rdma_get_cm_event(channel, &event)) {
		const enum rdma_cm_event_type type = event->event;
		struct rdma_cm_id *id = event->id;

		rdma_ack_cm_event(event);
		if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
			accept_request(id);
		} else if (type != RDMA_CM_EVENT_ESTABLISHED) {
			rig_check_guards(rig_adapter(CXGB3));
			side_destroy(id->context);
			free(id->context);
			rdma_destroy_id(id);
		}
	}
	abort();
}

void peer_setup(char *const *argv)
{
	int ends[2];
	char ready;

	CHECK((channel = rdma_create_event_channel()));
	if (argv[1] && !strcmp(argv[1], PEER_ARGUMENT))
		serve();
	CHECK(!pipe(ends));
	if (!fork()) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(ends[1], STDOUT_FILENO);
		launch_second_host(PEER_ARGUMENT);
	}
	close(ends[1]);
	CHECK(read(ends[0], &ready, 1) == 1);
	close(ends[0]);
}

static void await(enum rdma_cm_event_type type, struct welcome *welcome)
{
	struct rdma_cm_event *event;

	/* libFuzzer's timer interrupts the wait, as it would on Linux. */
	while (rdma_get_cm_event(channel, &event))
		CHECK(errno == EINTR);
	if (event->event != type)
		fprintf(stderr, "%s, status %d\n", rdma_event_str(event->event), event->status);
	CHECK(event->event == type);
	if (welcome)
		memcpy(welcome, event->param.conn.private_data, sizeof(*welcome));
	rdma_ack_cm_event(event);
}

void peer_connect(struct side *side)
{
	struct rdma_conn_param request = { .responder_resources = 4,
					   .initiator_depth = 4,
					   .qp_num = side->qp->qp_num };
	struct welcome welcome;

	CHECK(!rdma_create_id(channel, &connection, NULL, RDMA_PS_TCP));
	CHECK(!rdma_resolve_addr(connection, NULL, peer_address(), TIMEOUT_MS));
	await(RDMA_CM_EVENT_ADDR_RESOLVED, NULL);
	CHECK(!rdma_resolve_route(connection, TIMEOUT_MS));
	await(RDMA_CM_EVENT_ROUTE_RESOLVED, NULL);
	CHECK(!rdma_connect(connection, &request));
	await(RDMA_CM_EVENT_ESTABLISHED, &welcome);
	side->peer_address = welcome.address;
	side->peer_rkey = welcome.rkey;
}

void peer_disconnect(void)
{
	CHECK(!rdma_destroy_id(connection));
}
