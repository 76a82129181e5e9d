// SPDX-License-Identifier: MIT
/* kill -9 of either end in each state. The survivor sees what the dead one's kernel would send. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cm/cm_end.h"

enum {
	CLIENT,
	SERVER
};

enum {
	REASON_CONSUMER = 28
};

/* The scenario's argument is the end that dies. */
static void kill_one(struct end *e)
{
	end_sync(e);
	if (e->index == e->scenario->arg)
		end_die(e);
	end_await_death(e, e->peer);
}

static void expect_refusal(struct cm_end *cm)
{
	if (cm->space == RDMA_PS_UDP)
		expect_event(cm, RDMA_CM_EVENT_UNREACHABLE, 2);
	else
		expect_event(cm, RDMA_CM_EVENT_REJECTED,
			     cm->iwarp ? -ECONNREFUSED : REASON_CONSUMER);
	expect_finding("connection", "the peer's process has ended");
}

static void while_listening(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	kill_one(e);
	cm_end_request(cm);
	expect_event(cm, RDMA_CM_EVENT_REJECTED, cm->iwarp ? -ECONNRESET : 8);
	expect_finding("connection",
		       has(e, TRAIT_SHARED_FABRIC) ? "nobody on host" : "nobody listens");
	if (e->address[CLIENT].s_addr == e->address[SERVER].s_addr)
		cm_end_listen(cm, 0);
}

static void with_request_unfetched(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	if (e->active)
		cm_end_request(cm);
	else
		await_event(cm);
	kill_one(e);
	expect_refusal(cm);
}

static void with_request_unanswered(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	cm_end_request(cm);
	kill_one(e);
	if (e->active) {
		expect_refusal(cm);
		return;
	}
	if (cm->space == RDMA_PS_UDP) {
		OK(rdma_accept(cm->id, &cm->param));
	} else {
		FAILS(rdma_accept(cm->id, &cm->param), cm->iwarp ? ECONNRESET : EINVAL);
		expect_finding("connection", "the peer's process has ended");
	}
	expect_no_event(cm);
}

static void with_reply_unconfirmed(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	/* Without a QP, librdmacm leaves the confirming to the program. */
	if (e->active)
		rdma_destroy_qp(cm->id);
	cm->param.qp_num = 0x77;
	cm_end_request(cm);
	if (e->active)
		expect_event(cm, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	else
		OK(rdma_accept(cm->id, &cm->param));
	kill_one(e);
	expect_refusal(cm);
}

static void when_established(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);

	cm_end_talk(cm);
	cm_end_receive(cm, 0, 1);
	kill_one(e);
	expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, cm->iwarp ? -ECONNRESET : 0);
	if (!cm->iwarp) {
		assert_int_equal(qp_state(cm), IBV_QPS_RTS);
		OK(rdma_disconnect(cm->id));
	}
	expect_wc(cm->cq, 1, IBV_WC_WR_FLUSH_ERR);
}

/* The client has asked to disconnect, and the server has not replied. */
static void while_disconnecting(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);

	end_sync(e);
	if (e->active)
		OK(rdma_disconnect(cm->id));
	else
		expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
	kill_one(e);
	if (e->active)
		expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
	else
		OK(rdma_disconnect(cm->id));
	expect_event(cm, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}

static void in_timewait(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);

	end_sync(e);
	OK(rdma_disconnect(cm->id));
	expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0);
	kill_one(e);
	expect_event(cm, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}

static __attribute__((noreturn)) void bind_forever(const union address *server, int ready_fd)
{
	struct rdma_event_channel *channel = MUST(rdma_create_event_channel());
	union address address = *server;

	assert_int_equal(write(ready_fd, "", 1), 1);
	for (;;) {
		struct rdma_cm_id *listener, *id;

		OK(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
		OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
		OK(rdma_bind_addr(listener, &address.any));
		OK(rdma_listen(listener, 0));
		OK(rdma_resolve_addr(id, NULL, &address.any, RESOLVE_MS));
		OK(rdma_destroy_id(id));
		OK(rdma_destroy_id(listener));
	}
}

/* Each child can bind the port only if the one before it left the shared state whole. */
static void at_any_instruction(struct end *e)
{
	const union address server = address_of("0.0.0.0", SERVICE_PORT);
	unsigned seed = 1;
	int ready[2], status;
	char byte;

	OK(pipe(ready));
	for (int round = 0; round < 40; round++) {
		const pid_t child = fork();

		assert_return_code(child, errno);
		if (!child)
			bind_forever(&server, ready[1]);
		assert_int_equal(read(ready[0], &byte, 1), 1);
		usleep(rand_r(&seed) % 3000);
		OK(kill(child, SIGKILL));
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	}
	cm_end_listen(cm_end_open(e), 0);
}

#define APART .apart = LAYOUT_PROCESSES
/* Over a wire, a server that dies before its first word looks like one that never listened. */
#define ONE_FABRIC APART, .needs = TRAIT_SHARED_FABRIC
#define SLOW_IB .apart = LAYOUT_HOSTS, .needs = TRAIT_IB_TRANSPORT

static const struct scenario scenarios[] = {
	PAIR(while_listening, APART, .arg = SERVER),
	PAIR(with_request_unfetched, ONE_FABRIC, .arg = SERVER),
	PAIR(with_request_unanswered, ONE_FABRIC, .arg = CLIENT),
	PAIR(with_request_unanswered, ONE_FABRIC, .arg = SERVER),
	PAIR(with_request_unanswered, APART, .arg = CLIENT, .type = IBV_QPT_UD),
	PAIR(with_request_unanswered, ONE_FABRIC, .arg = SERVER, .type = IBV_QPT_UD),
	PAIR(with_reply_unconfirmed, SLOW_IB, .arg = CLIENT),
	PAIR(with_reply_unconfirmed, SLOW_IB, .arg = SERVER),
	PAIR(when_established, APART, .arg = CLIENT),
	PAIR(when_established, APART, .arg = SERVER),
	PAIR(while_disconnecting, SLOW_IB, .arg = CLIENT),
	PAIR(while_disconnecting, SLOW_IB, .arg = SERVER),
	PAIR(in_timewait, SLOW_IB, .arg = CLIENT),
	PAIR(in_timewait, SLOW_IB, .arg = SERVER),
	SOLO(at_any_instruction),
};

HARNESS_MAIN(scenarios)
