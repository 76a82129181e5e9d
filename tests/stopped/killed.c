// SPDX-License-Identifier: MIT
/*
 * A client is killed at one instruction after another between writing a CQE of its server and
 * raising the event. The server must still hear of the next completion in that CQ.
 */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/endpoint.h"

enum {
	EXIT_SKIPPED = 77,
	STRIDE = 3,
	PATIENCE_MS = 10000,
};

static struct endpoint server;
static const struct extent nothing;

static void run_client(int socket)
{
	struct endpoint client;
	struct ibv_qp *qp;
	char byte;

	endpoint_open(&client);
	qp = endpoint_meet(&client, socket);
	/* The first message maps the server's queues. */
	endpoint_post_send(qp, IBV_WR_SEND, nothing, nothing);
	endpoint_complete(&client);
	socket_swap(socket, "", &byte, 1);
	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
		_exit(EXIT_SKIPPED);
	raise(SIGSTOP);
	endpoint_post_send(qp, IBV_WR_SEND, nothing, nothing);
	raise(SIGSTOP);
}

static int await_stop(pid_t client)
{
	int status;

	REQUIRE(waitpid(client, &status, 0) == client);
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
		exit(EXIT_SKIPPED);
	REQUIRE(WIFSTOPPED(status));
	return WSTOPSIG(status);
}

/* Returns false once the post has returned. */
static bool step(pid_t client)
{
	REQUIRE(!ptrace(PTRACE_SINGLESTEP, client, NULL, NULL));
	return await_stop(client) == SIGTRAP;
}

static bool take_completion(void)
{
	struct ibv_wc wc;
	const int count = ibv_poll_cq(server.cq, 1, &wc);

	REQUIRE(!count || (count == 1 && wc.status == IBV_WC_SUCCESS));
	return count;
}

static bool has_event(int milliseconds)
{
	return poll(&(struct pollfd){ server.channel->fd, POLLIN, 0 }, 1, milliseconds) == 1;
}

static void take_events(void)
{
	struct ibv_cq *cq;
	void *context;

	REQUIRE(has_event(PATIENCE_MS));
	do {
		REQUIRE(!ibv_get_cq_event(server.channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
	} while (has_event(0));
}

/* Returns false if the client had got past the event by then. */
static bool kill_after(unsigned int steps, struct ibv_qp *bystander)
{
	bool was_early = true;
	struct ibv_qp *qp;
	int sockets[2];
	pid_t client;
	char byte;

	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	client = child_start();
	if (!client)
		run_client(sockets[1]);
	qp = endpoint_meet(&server, sockets[0]);
	endpoint_post_recv(qp, nothing);
	endpoint_post_recv(qp, nothing);
	socket_swap(sockets[0], "", &byte, 1);
	REQUIRE(take_completion());
	REQUIRE(!ibv_req_notify_cq(server.cq, 0));

	await_stop(client);
	while (!take_completion())
		REQUIRE(step(client));
	while (steps-- && was_early)
		was_early = step(client) && !has_event(0);
	REQUIRE(!kill(client, SIGKILL) && waitpid(client, NULL, 0) == client);

	endpoint_post_recv(bystander, nothing);
	endpoint_post_send(bystander, IBV_WR_SEND, nothing, nothing);
	take_events();
	REQUIRE(take_completion() && take_completion());
	REQUIRE(!ibv_destroy_qp(qp) && !close(sockets[0]) && !close(sockets[1]));
	return was_early;
}

int main(void)
{
	struct ibv_qp *bystander;

	endpoint_open(&server);
	bystander = endpoint_create_qp(&server);
	endpoint_connect(bystander, server.lid, bystander->qp_num);
	for (unsigned int steps = 0; kill_after(steps, bystander);)
		steps += STRIDE;
	return EXIT_SUCCESS;
}
