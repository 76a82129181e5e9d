// SPDX-License-Identifier: MIT
/* A server, a client that is stopped in the middle of its requests, and a client that is not. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/stopped/control.h"

enum {
	SERVER,
	STOPPED,
	BYSTANDER
};

enum {
	STOPS = 25,
	/* Places in each end's buffer. */
	FINISH = 0,
	BEAT = 64,
	PAYLOAD = 4096,
	PAYLOAD_BYTES = 96 << 10,
};

struct server {
	struct link *stopped, *bystander;
	pid_t pid;
};

/* iWARP has the side that connects send first, and that is the server here. */
static struct link *open_link(struct end *e, unsigned peer)
{
	struct link *link = LINK_OPEN(e, .peer = peer);

	if (e->index == SERVER) {
		e->buffer[BEAT] = 1;
		post_op(link, IBV_WR_RDMA_WRITE, 0, BEAT, 1);
		expect_sent(link, 0, IBV_WR_RDMA_WRITE);
	} else {
		AWAIT(__atomic_load_n(&e->buffer[BEAT], __ATOMIC_ACQUIRE) == 1);
	}
	return link;
}

static uint64_t word_at(const struct end *e, size_t offset)
{
	return __atomic_load_n((const uint64_t *)(e->buffer + offset), __ATOMIC_ACQUIRE);
}

static void write_word(struct link *link, size_t offset, uint64_t value)
{
	memcpy(link->end->buffer + offset, &value, sizeof(value));
	post_op(link, IBV_WR_RDMA_WRITE, 1, offset, sizeof(value));
	expect_sent(link, 1, IBV_WR_RDMA_WRITE);
}

/* The first client spends nearly all its time inside a request, and the second counts its own. */
static void run_client(struct end *e)
{
	struct link *link = open_link(e, SERVER);
	const enum ibv_wr_opcode opcode = e->scenario->opcode;

	swap_pids(e, SERVER);
	for (uint64_t beat = 2; word_at(e, FINISH) != 1; beat++) {
		if (e->index == BYSTANDER) {
			write_word(link, BEAT, beat);
			usleep(100);
			continue;
		}
		post_op(link, opcode, beat, PAYLOAD, opcode_is_atomic(opcode) ? 8 : PAYLOAD_BYTES);
		expect_sent(link, beat, opcode);
	}
}

static struct server start_server(struct end *e)
{
	struct server server = { .stopped = open_link(e, STOPPED) };

	server.pid = swap_pids(e, STOPPED);
	server.bystander = open_link(e, BYSTANDER);
	swap_pids(e, BYSTANDER);
	return server;
}

static void finish_server(const struct server *server)
{
	write_word(server->stopped, FINISH, 1);
	write_word(server->bystander, FINISH, 1);
}

/* All that does not need the stopped client's QP, in the region that it is using too. */
static void carry_on(struct end *e, const struct server *server)
{
	struct ibv_cq *cq = MUST(ibv_create_cq(e->context, 8, NULL, NULL, 0));
	struct ibv_mr *mr = MUST(ibv_reg_mr(e->pd, e->buffer, END_BUFFER_SIZE, ACCESS_ALL));
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = MUST(ibv_create_qp(e->pd, &init));
	const uint64_t beat = word_at(e, BEAT);

	OK(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET }, IBV_QP_STATE));
	OK(ibv_destroy_qp(qp));
	OK(ibv_dereg_mr(mr));
	OK(ibv_destroy_cq(cq));
	write_word(server->bystander, FINISH, 0);
	AWAIT(word_at(e, BEAT) != beat);
}

static void others_go_on(struct end *e)
{
	struct server server;

	if (e->index != SERVER) {
		run_client(e);
		return;
	}
	server = start_server(e);
	for (unsigned i = 0; i < STOPS; i++) {
		usleep(200 + 37 * i);
		stop_process(server.pid);
		carry_on(e, &server);
		continue_process(server.pid);
	}
	finish_server(&server);
}

struct change {
	struct ibv_qp *qp;
	atomic_bool is_done;
};

static void *change_qp(void *argument)
{
	struct change *change = argument;

	OK(ibv_modify_qp(change->qp, &(struct ibv_qp_attr){ .min_rnr_timer = 9 },
			 IBV_QP_MIN_RNR_TIMER));
	change->is_done = true;
	return NULL;
}

/* The client is stopped again and again, until it is caught with the server's QP in its hands. */
static void a_wait_names_the_process(struct end *e)
{
	struct server server;
	bool was_caught = false;
	char name[32];

	if (e->index != SERVER) {
		run_client(e);
		return;
	}
	server = start_server(e);
	snprintf(name, sizeof(name), "process %d ", server.pid);
	for (struct wait wait = { 0 }; !was_caught;
	     keep_waiting(&wait, "a stop inside a request")) {
		struct change change = { .qp = server.stopped->qp };
		pthread_t thread;

		stop_process(server.pid);
		OK(pthread_create(&thread, NULL, change_qp, &change));
		AWAIT(change.is_done || count_findings("stopped-peer", name));
		was_caught = !change.is_done;
		if (was_caught) {
			carry_on(e, &server);
			assert_false(change.is_done);
		}
		continue_process(server.pid);
		OK(pthread_join(thread, NULL));
	}
	expect_finding("stopped-peer", name);
	finish_server(&server);
}

/* A request to the stopped client completes by itself, or waits without holding up its poster. */
static void posting_to_it_returns(struct end *e)
{
	struct server server;

	if (e->index == STOPPED) {
		open_link(e, SERVER);
		swap_pids(e, SERVER);
		AWAIT(word_at(e, FINISH) == 1);
		check_pattern(e->buffer + PAYLOAD, PAYLOAD_BYTES, 5);
		return;
	}
	if (e->index == BYSTANDER) {
		run_client(e);
		return;
	}
	server = start_server(e);
	stop_process(server.pid);
	fill_pattern(e->buffer + PAYLOAD, PAYLOAD_BYTES, 5);
	post_op(server.stopped, IBV_WR_RDMA_WRITE, 7, PAYLOAD, PAYLOAD_BYTES);
	carry_on(e, &server);
	if (getenv("COPY_CALLS_ARE_DENIED")) {
		expect_finding("stopped-peer", NULL);
		expect_no_wc(server.stopped->send_cq);
		continue_process(server.pid);
	}
	expect_sent(server.stopped, 7, IBV_WR_RDMA_WRITE);
	continue_process(server.pid);
	finish_server(&server);
}

#define TRIO(function, ...) GROUP(3, function, .apart = LAYOUT_HOSTS, __VA_ARGS__)

static const struct scenario scenarios[] = {
	TRIO(others_go_on, .opcode = IBV_WR_RDMA_WRITE),
	TRIO(others_go_on, .opcode = IBV_WR_RDMA_READ),
	TRIO(others_go_on, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD),
	TRIO(a_wait_names_the_process, .opcode = IBV_WR_RDMA_WRITE, .needs = TRAIT_IB_TRANSPORT),
	TRIO(posting_to_it_returns, .opcode = IBV_WR_RDMA_WRITE),
};
HARNESS_MAIN(scenarios)
