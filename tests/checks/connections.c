// SPDX-License-Identifier: MIT
/* Mistakes with the RDMA CM, and what an iWARP adapter cannot do. */
#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <unistd.h>

#include "tests/checks/rig.h"

/* Returns NULL if there is no way to that address. */
static struct rdma_cm_id *endpoint(const char *address, const char *port, int flags)
{
	struct rdma_addrinfo *found,
		hints = { .ai_flags = flags | RAI_NUMERICHOST, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 }, .sq_sig_all = true };
	struct rdma_cm_id *id;
	int error;

	REQUIRE(!rdma_getaddrinfo(address, port, &hints, &found));
	error = rdma_create_ep(&id, found, NULL, &init);
	rdma_freeaddrinfo(found);
	return error ? NULL : id;
}

/* An empty message needs no region. */
static void post_empty_receive(struct rdma_cm_id *id)
{
	REQUIRE(!rdma_post_recvv(id, NULL, NULL, 0));
}

static bool send_empty(struct rdma_cm_id *id)
{
	return !rdma_post_sendv(id, NULL, NULL, 0, 0) &&
	       next_completion(id->send_cq).status == IBV_WC_SUCCESS;
}

static void serve(int socket, bool speaks_first)
{
	struct rdma_cm_id *id, *listener = endpoint("127.77.0.2", "7471", RAI_PASSIVE);

	REQUIRE(listener && !rdma_listen(listener, 1));
	swap_numbers(socket, 0);
	REQUIRE(!rdma_get_request(listener, &id));
	post_empty_receive(id);
	REQUIRE(!rdma_accept(id, NULL));
	swap_numbers(socket, 0);
	if (!speaks_first)
		REQUIRE(next_completion(id->recv_cq).status == IBV_WC_SUCCESS);
	REQUIRE(send_empty(id) == !speaks_first);
	swap_numbers(socket, 0);
	/* The connection stays until the client closes the socket. */
	REQUIRE(!read(socket, &(char){ 0 }, 1));
	rdma_destroy_ep(id);
	rdma_destroy_ep(listener);
}

static struct child start_server(bool speaks_first)
{
	const struct child child = child_start(serve, speaks_first);

	swap_numbers(child.socket, 0);
	return child;
}

static struct rdma_cm_id *connect_to(struct child server)
{
	struct rdma_cm_id *id = endpoint("127.77.0.2", "7471", 0);

	REQUIRE(id);
	post_empty_receive(id);
	REQUIRE(!rdma_connect(id, NULL));
	swap_numbers(server.socket, 0);
	return id;
}

static void converse(struct child server, bool speak)
{
	struct rdma_cm_id *id = connect_to(server);

	REQUIRE(!speak || send_empty(id));
	swap_numbers(server.socket, 0);
	child_finish(server);
	rdma_destroy_ep(id);
}

static void fail_to_connect(const char *address, const char *port, int error)
{
	struct rdma_cm_id *id = endpoint(address, port, 0);

	REQUIRE(id && rdma_connect(id, NULL) && errno == error);
	rdma_destroy_ep(id);
}

static void wrong_port(bool wrong)
{
	const struct child server = start_server(false);

	if (wrong)
		fail_to_connect("127.77.0.2", "7472", ECONNREFUSED);
	converse(server, true);
}

static void own_address(bool wrong)
{
	const struct child server = start_server(false);

	if (wrong)
		fail_to_connect("127.77.0.1", "7471", ENOSYS);
	converse(server, true);
}

static void server_speaks_first(bool wrong)
{
	converse(start_server(wrong), !wrong);
}

static void connected_by_hand(bool wrong)
{
	if (!wrong) {
		converse(start_server(false), true);
		return;
	}
	rig_open(IBV_QPT_RC);
	REQUIRE(ibv_modify_qp(sender, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
			      IBV_QP_STATE) == EINVAL);
}

/* A Mellanox adapter would raise the event: arming tells it how far the program has polled. */
static void armed_too_late(bool wrong)
{
	const struct child server = start_server(false);
	struct rdma_cm_id *id = connect_to(server);
	struct pollfd events = { .fd = id->send_cq_channel->fd, .events = POLLIN };

	REQUIRE(!rdma_post_sendv(id, NULL, NULL, 0, 0));
	swap_numbers(server.socket, 0);
	REQUIRE(!ibv_req_notify_cq(id->send_cq, 0));
	while (wrong && !has_finding("missed-event"))
		REQUIRE(!poll(&events, 1, 200));
	REQUIRE(next_completion(id->send_cq).status == IBV_WC_SUCCESS);
	child_finish(server);
	rdma_destroy_ep(id);
}

/* A correct program can meet this, when its peer disconnects at just that moment. */
static void post_after_disconnect(bool wrong)
{
	const struct child server = start_server(false);
	struct rdma_cm_id *id = connect_to(server);
	struct rdma_cm_event *event;

	REQUIRE(send_empty(id));
	swap_numbers(server.socket, 0);
	REQUIRE(next_completion(id->recv_cq).status == IBV_WC_SUCCESS);
	if (!wrong)
		post_empty_receive(id);
	child_finish(server);
	REQUIRE(!rdma_get_cm_event(id->channel, &event) && !rdma_ack_cm_event(event));
	REQUIRE(!wrong || (rdma_post_recvv(id, NULL, NULL, 0) && errno == EINVAL));
	rdma_destroy_ep(id);
}

static void *acknowledge_late(void *event)
{
	await_finding("missed-event");
	REQUIRE(!rdma_ack_cm_event(event));
	return NULL;
}

static struct rdma_cm_event *fetch(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	REQUIRE(!rdma_get_cm_event(id->channel, &event) && event->event == type);
	return event;
}

enum blocked_call {
	DESTROY,
	MIGRATE,
	LEAVE
};

static void call_before_acknowledging(bool wrong, enum blocked_call call)
{
	struct rdma_event_channel *first = rdma_create_event_channel();
	struct rdma_event_channel *second = rdma_create_event_channel();
	struct sockaddr_in self = { .sin_family = AF_INET,
				    .sin_addr = { inet_addr("127.77.0.1") } };
	struct sockaddr_in group = { .sin_family = AF_INET,
				     .sin_addr = { inet_addr("239.1.1.1") } };
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	pthread_t thread;

	REQUIRE(first && second && !rdma_create_id(first, &id, NULL, RDMA_PS_UDP));
	REQUIRE(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&self, 1000));
	event = fetch(id, RDMA_CM_EVENT_ADDR_RESOLVED);
	if (call == LEAVE) {
		REQUIRE(!rdma_ack_cm_event(event));
		REQUIRE(!rdma_join_multicast(id, (struct sockaddr *)&group, NULL));
		event = fetch(id, RDMA_CM_EVENT_MULTICAST_JOIN);
	}
	REQUIRE(wrong ? !pthread_create(&thread, NULL, acknowledge_late, event)
		      : !rdma_ack_cm_event(event));
	REQUIRE(call != MIGRATE || !rdma_migrate_id(id, second));
	REQUIRE(call != LEAVE || !rdma_leave_multicast(id, (struct sockaddr *)&group));
	REQUIRE(!rdma_destroy_id(id) && (!wrong || !pthread_join(thread, NULL)));
	rdma_destroy_event_channel(first);
	rdma_destroy_event_channel(second);
}

static void unacknowledged_cm_event(bool wrong)
{
	call_before_acknowledging(wrong, DESTROY);
}

static void unacknowledged_at_migration(bool wrong)
{
	call_before_acknowledging(wrong, MIGRATE);
}

static void unacknowledged_join(bool wrong)
{
	call_before_acknowledging(wrong, LEAVE);
}

static void *fetch_address(void *id)
{
	return fetch(id, RDMA_CM_EVENT_ADDR_RESOLVED);
}

/* The event is another thread's affair, so the wait is worth no more than a warning. */
static void slow_cm_handler(bool slowly)
{
	struct rdma_event_channel *events = rdma_create_event_channel();
	struct sockaddr_in self = { .sin_family = AF_INET,
				    .sin_addr = { inet_addr("127.77.0.1") } };
	struct rdma_cm_id *id;
	pthread_t thread;
	void *event;

	REQUIRE(events && !rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	REQUIRE(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&self, 1000));
	REQUIRE(!pthread_create(&thread, NULL, fetch_address, id) && !pthread_join(thread, &event));
	REQUIRE(slowly ? !pthread_create(&thread, NULL, acknowledge_late, event)
		       : !rdma_ack_cm_event(event));
	REQUIRE(!rdma_destroy_id(id) && (!slowly || !pthread_join(thread, NULL)));
	rdma_destroy_event_channel(events);
}

const struct program connection_programs[] = {
	{ "connection", "wrong-port", wrong_port, "warning" },
	{ "no-loopback", "own-address", own_address, "cxgb3" },
	{ "iwarp-first-send", "server-speaks-first", server_speaks_first, "check cxgb3" },
	{ "iwarp-needs-cm", "connected-by-hand", connected_by_hand, "cxgb3" },
	{ "missed-event", "armed-too-late", armed_too_late, "risk cxgb3" },
	{ "missed-event", "unacknowledged-cm-event", unacknowledged_cm_event, "risk mlx4" },
	{ "missed-event", "unacknowledged-at-migration", unacknowledged_at_migration,
	  "risk mlx4 unlisted" },
	{ "missed-event", "unacknowledged-join", unacknowledged_join, "risk mlx4 unlisted" },
	{ "missed-event", "slow-cm-handler", slow_cm_handler, "check warning unlisted mlx4" },
	{ "flushed", "post-after-disconnect", post_after_disconnect, "warning cxgb3 unlisted" },
	{ 0 },
};
