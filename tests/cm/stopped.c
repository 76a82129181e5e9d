// SPDX-License-Identifier: MIT
/* A process that is stopped at any instruction holds up nobody else's use of the CM. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cm/cm_end.h"

enum {
	STOPS = 150,
	OTHER_PORT = SERVICE_PORT + 1,
	/* So many bound ids make each search of the records long enough to be stopped in. */
	BYSTANDERS = 2000,
	/* Each makes two messages, and together they are more than the pool has for bursts. */
	WITHDRAWN_REQUESTS = 9000,
	NO_ATTEMPT = -1,
};

static struct progress {
	atomic_long attempt; /* of the child */
	atomic_long watched; /* an attempt that must have got the port */
	atomic_long won;
	atomic_bool parent_holds;
} * progress;

/* The child gets a channel of its own, and must run until it is killed. */
static pid_t start_child(const struct cm_end *parent, void (*run)(struct cm_end *cm))
{
	struct cm_end own = *parent;
	pid_t child;

	progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			-1, 0);
	assert_ptr_not_equal(progress, MAP_FAILED);
	progress->watched = NO_ATTEMPT;
	child = fork();
	assert_return_code(child, errno);
	if (!child) {
		OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		own.channel = MUST(rdma_create_event_channel());
		for (;; progress->attempt++)
			run(&own);
	}
	AWAIT(progress->attempt);
	return child;
}

static void stop(pid_t child)
{
	static unsigned seed = 1;
	int status;

	usleep(rand_r(&seed) % 500);
	OK(kill(child, SIGSTOP));
	assert_int_equal(waitpid(child, &status, WUNTRACED), child);
	assert_true(WIFSTOPPED(status));
}

static void end_child(pid_t child)
{
	int status;

	OK(kill(child, SIGKILL));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* Without a QP, so that only the CM is at work. */
static struct rdma_cm_id *request(struct cm_end *cm, uint16_t port)
{
	static uint32_t qpn;
	struct rdma_cm_id *id = new_id(cm);
	union address server = cm->server;

	server.ipv4.sin_port = htons(port);
	OK(rdma_resolve_addr(id, NULL, &server.any, RESOLVE_MS));
	expect_event(cm, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	OK(rdma_resolve_route(id, RESOLVE_MS));
	expect_event(cm, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	OK(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = ++qpn }));
	return id;
}

static void connect_and_close(struct cm_end *client, struct cm_end *server)
{
	struct rdma_cm_id *active = request(client, ntohs(server->server.ipv4.sin_port));
	struct rdma_cm_id *passive =
		expect_event(server, RDMA_CM_EVENT_CONNECT_REQUEST, 0)->event.id;

	/* A number that no request has, or the reply would be stale. */
	OK(rdma_accept(passive, &(struct rdma_conn_param){ .qp_num = 0xfffffe }));
	expect_event(client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	OK(rdma_establish(active));
	expect_event(server, RDMA_CM_EVENT_ESTABLISHED, 0);
	OK(rdma_destroy_id(active));
	expect_event(server, RDMA_CM_EVENT_DISCONNECTED, 0);
	OK(rdma_destroy_id(passive));
}

static struct cm_end *listen_on_other_port(struct end *e)
{
	struct cm_end *server = cm_end_open(e);

	server->server.ipv4.sin_port = htons(OTHER_PORT);
	cm_end_listen(server, 0);
	return server;
}

static void request_and_withdraw(struct cm_end *cm)
{
	OK(rdma_destroy_id(request(cm, SERVICE_PORT)));
}

static void stopped_client_delays_no_other(struct end *e)
{
	struct cm_end *childs_server = cm_end_open(e), *client = cm_end_open(e);
	struct cm_end *server = listen_on_other_port(e);
	pid_t child;

	allow_finding("connection");
	cm_end_listen(childs_server, 0);
	child = start_child(client, request_and_withdraw);
	for (int i = 0; i < STOPS; i++) {
		stop(child);
		connect_and_close(client, server);
		/* This discards the child's requests. */
		OK(rdma_destroy_id(childs_server->listener));
		cm_end_listen(childs_server, 0);
		OK(kill(child, SIGCONT));
	}
	end_child(child);
}

static void listen_once(struct cm_end *cm)
{
	if (!progress->attempt)
		cm_end_listen(cm, 0);
	else
		pause();
}

static void stopped_server_leaves_room_for_other_messages(struct end *e)
{
	struct cm_end *client = cm_end_open(e), *server = listen_on_other_port(e);
	const pid_t child = start_child(client, listen_once);

	stop(child);
	for (int i = 0; i < WITHDRAWN_REQUESTS; i++)
		request_and_withdraw(client);
	connect_and_close(client, server);
	end_child(child);
}

/* The scenario's argument says whether both bind as reusable, and contend only when they listen. */
static bool take_port(struct cm_end *cm, struct rdma_cm_id *id)
{
	int reusable = cm->end->scenario->arg;

	OK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reusable,
			   sizeof(reusable)));
	if (!rdma_bind_addr(id, &cm->server.any) && (!reusable || !rdma_listen(id, 0)))
		return true;
	assert_int_equal(errno, EADDRINUSE);
	return false;
}

static void take_and_release_port(struct cm_end *cm)
{
	struct rdma_cm_id *id = new_id(cm);

	if (take_port(cm, id)) {
		assert_false(progress->parent_holds);
		progress->won++;
	} else {
		assert_int_not_equal(progress->attempt, progress->watched);
	}
	OK(rdma_destroy_id(id));
}

static void racing_for_a_port_gives_one_winner(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	struct rdma_cm_id *bystanders[BYSTANDERS];
	union address any_port = cm->server;
	unsigned wins = 0;
	pid_t child;

	allow_finding("connection");
	any_port.ipv4.sin_port = 0;
	for (int i = 0; i < BYSTANDERS; i++)
		OK(rdma_bind_addr(bystanders[i] = new_id(cm), &any_port.any));
	child = start_child(cm, take_and_release_port);
	for (int i = 0; i < STOPS; i++) {
		const long won = progress->won;
		long attempt;

		/* From here on the child does not fail for the sake of our last attempt. */
		AWAIT(progress->won > won);
		stop(child);
		attempt = progress->attempt;
		progress->parent_holds = take_port(cm, cm->id = new_id(cm));
		wins += progress->parent_holds;
		if (!progress->parent_holds) {
			progress->watched = attempt;
			drop_id(cm);
		}
		OK(kill(child, SIGCONT));
		AWAIT(progress->attempt > attempt + 1);
		progress->parent_holds = false;
		if (cm->id)
			drop_id(cm);
	}
	end_child(child);
	assert_in_range(wins, 1, STOPS - 1);
	for (int i = 0; i < BYSTANDERS; i++)
		OK(rdma_destroy_id(bystanders[i]));
}

static const struct scenario scenarios[] = {
	SOLO(stopped_client_delays_no_other),
	SOLO(stopped_server_leaves_room_for_other_messages),
	SOLO(racing_for_a_port_gives_one_winner, .arg = false),
	SOLO(racing_for_a_port_gives_one_winner, .arg = true),
};

HARNESS_MAIN(scenarios)
