// SPDX-License-Identifier: MIT
/*
 * usage: soak-worker DIRECTORY SLOT WORKERS HOSTS
 *
 * One process of the soak. It serves any caller, and calls random peers through the RDMA CM. In
 * each round the caller writes a pattern and says so, the server checks and replaces it, and the
 * caller reads and checks the replacement. DIRECTORY/SLOT is a link to the pid of a listening
 * worker, which is removed before that worker is killed. A call may fail only if its peer's has
 * gone.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/harness.h"

#define BASE_PORT 7000
#define PAYLOAD (128 * 1024)
#define MOST_ROUNDS 200
#define HANG_SECONDS 120

struct note {
	uint32_t seed, length;
};

struct connection {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	struct note in, out;
	uint8_t payload[PAYLOAD];
};

static struct {
	const char *directory;
	unsigned slot, workers, hosts;
	struct rdma_event_channel *events;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	unsigned long rounds, calls, cut_short;
} self;

/* The one outgoing connection. */
static struct {
	struct connection *connection;
	struct remote payload;
	unsigned peer, rounds_left;
	long pid;
	double last_progress;
} call;

static volatile sig_atomic_t stopping;

static struct sockaddr_in address_of(unsigned slot)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(BASE_PORT + slot),
				     .sin_addr.s_addr = htonl(0x7f4d0001 + slot % self.hosts) };
}

static const char *link_of(unsigned slot)
{
	static char path[4096];

	snprintf(path, sizeof(path), "%s/%u", self.directory, slot);
	return path;
}

static long pid_of(unsigned slot)
{
	char text[32] = "";

	return readlink(link_of(slot), text, sizeof(text) - 1) > 0 ? strtol(text, NULL, 10) : 0;
}

static struct ibv_sge sge_of(const struct connection *connection, const void *bytes, size_t length)
{
	return (struct ibv_sge){ (uintptr_t)bytes, length, connection->mr->lkey };
}

/* A post fails only on iWARP, once the connection is over. An event then follows. */
static void post(struct connection *connection, enum ibv_wr_opcode opcode)
{
	struct ibv_sge sge =
		opcode == IBV_WR_SEND
			? sge_of(connection, &connection->out, sizeof(struct note))
			: sge_of(connection, connection->payload, connection->out.length);
	struct ibv_send_wr *bad, wr = { .wr_id = (uintptr_t)connection,
					.sg_list = &sge,
					.num_sge = 1,
					.opcode = opcode,
					.wr.rdma = { call.payload.addr, call.payload.rkey } };

	ibv_post_send(connection->id->qp, &wr, &bad);
}

static void await_note(struct connection *connection)
{
	struct ibv_sge sge = sge_of(connection, &connection->in, sizeof(struct note));
	struct ibv_recv_wr wr = { (uintptr_t)connection, NULL, &sge, 1 }, *bad;

	ibv_post_recv(connection->id->qp, &wr, &bad);
}

/* It has no QP if the caller has died meanwhile. A heap would stay at its largest size. */
static struct connection *new_connection(struct rdma_cm_id *id)
{
	struct connection *connection = mmap(NULL, sizeof(*connection), PROT_READ | PROT_WRITE,
					     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_qp_init_attr init = { .send_cq = self.cq,
					 .recv_cq = self.cq,
					 .cap = { 8, 2, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };

	assert_ptr_not_equal(connection, MAP_FAILED);
	connection->id = id;
	connection->mr = MUST(ibv_reg_mr(self.pd, connection, sizeof(*connection), ACCESS_ALL));
	id->context = connection;
	if (rdma_create_qp(id, self.pd, &init))
		assert_int_equal(errno, EINVAL);
	else
		await_note(connection);
	return connection;
}

static void destroy(struct connection *connection)
{
	if (connection->id->qp)
		rdma_destroy_qp(connection->id);
	OK(ibv_dereg_mr(connection->mr));
	OK(rdma_destroy_id(connection->id));
	OK(munmap(connection, sizeof(*connection)));
}

static void drop(struct connection *connection)
{
	if (connection == call.connection)
		call.connection = NULL;
	if (connection->id->qp)
		rdma_disconnect(connection->id);
	destroy(connection);
}

static void broken(struct connection *connection, const char *how)
{
	if (connection == call.connection) {
		if (pid_of(call.peer) == call.pid)
			harness_fail("a call to the living worker %u ended: %s", call.peer, how);
		self.cut_short++;
	}
	drop(connection);
}

static struct rdma_conn_param parameters(const struct remote *payload)
{
	return (struct rdma_conn_param){ .private_data = payload,
					 .private_data_len = payload ? sizeof(*payload) : 0,
					 .responder_resources = 1,
					 .initiator_depth = 1,
					 .retry_count = 3,
					 .rnr_retry_count = RNR_FOREVER };
}

static void start_call(void)
{
	struct rdma_conn_param param = parameters(NULL);
	struct rdma_cm_id *id;

	call.peer = random() % self.workers;
	call.pid = pid_of(call.peer);
	/* Not every model can reach its own host. */
	if (!call.pid ||
	    (call.peer % self.hosts == self.slot % self.hosts && traits_lacking(TRAIT_LOOPBACK)))
		return;
	struct sockaddr_in address = address_of(call.peer);

	/* Without a channel, these two steps wait for their events. */
	OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	if (rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 60000) ||
	    rdma_resolve_route(id, 60000)) {
		assert_int_not_equal(pid_of(call.peer), call.pid);
		OK(rdma_destroy_id(id));
		return;
	}
	OK(rdma_migrate_id(id, self.events));
	call.connection = new_connection(id);
	assert_non_null(id->qp);
	call.rounds_left = 1 + random() % MOST_ROUNDS;
	call.last_progress = seconds_now();
	self.calls++;
	if (rdma_connect(id, &param))
		broken(call.connection, strerror(errno));
}

static void start_round(struct connection *connection)
{
	call.last_progress = seconds_now();
	if (!call.rounds_left--) {
		drop(connection);
		return;
	}
	connection->out = (struct note){ random(), 1 + random() % (PAYLOAD >> random() % 16) };
	fill_pattern(connection->payload, connection->out.length, connection->out.seed);
	post(connection, IBV_WR_RDMA_WRITE);
	post(connection, IBV_WR_SEND);
}

static void answer(struct rdma_cm_id *id)
{
	struct connection *connection = new_connection(id);
	struct remote payload;

	memset(&payload, 0, sizeof(payload));
	payload.addr = (uintptr_t)connection->payload;
	payload.rkey = connection->mr->rkey;
	struct rdma_conn_param param = parameters(&payload);

	if (!id->qp || rdma_accept(id, &param))
		drop(connection);
}

static void take_event(struct rdma_cm_event *event)
{
	const enum rdma_cm_event_type type = event->event;
	struct rdma_cm_id *id = event->id;
	const bool outgoing = call.connection && id == call.connection->id;

	if (type == RDMA_CM_EVENT_ESTABLISHED && outgoing)
		memcpy(&call.payload, event->param.conn.private_data, sizeof(call.payload));
	OK(rdma_ack_cm_event(event));
	if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
		answer(id);
	else if (type != RDMA_CM_EVENT_ESTABLISHED)
		broken(MUST(id->context), rdma_event_str(type));
	else if (outgoing)
		start_round(call.connection);
}

static void take_completion(const struct ibv_wc *wc)
{
	struct connection *connection = (struct connection *)(uintptr_t)wc->wr_id;
	const struct note note = connection->in;

	if (wc->status == IBV_WC_RETRY_EXC_ERR || wc->status == IBV_WC_WR_FLUSH_ERR) {
		broken(connection, ibv_wc_status_str(wc->status));
		return;
	}
	OK(wc->status);
	if (wc->opcode == IBV_WC_RECV && connection != call.connection) {
		assert_in_range(note.length, 1, PAYLOAD);
		check_pattern(connection->payload, note.length, note.seed);
		fill_pattern(connection->payload, note.length, ~note.seed);
		connection->out = note;
		await_note(connection);
		post(connection, IBV_WR_SEND);
	} else if (wc->opcode == IBV_WC_RECV) {
		assert_memory_equal(&note, &connection->out, sizeof(note));
		await_note(connection);
		post(connection, IBV_WR_RDMA_READ);
	} else if (wc->opcode == IBV_WC_RDMA_READ) {
		check_pattern(connection->payload, note.length, ~note.seed);
		self.rounds++;
		start_round(connection);
	}
}

static void serve_once(void)
{
	struct pollfd fds[] = { { self.events->fd, POLLIN, 0 }, { self.channel->fd, POLLIN, 0 } };
	struct rdma_cm_event *event;
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;
	int count;

	poll(fds, COUNT_OF(fds), call.connection ? 1000 : 1);
	while (!rdma_get_cm_event(self.events, &event))
		take_event(event);
	while (!ibv_get_cq_event(self.channel, &cq, &context))
		ibv_ack_cq_events(cq, 1);
	OK(ibv_req_notify_cq(self.cq, 0));
	/* One at a time, since a completion may destroy the connection of the next. */
	while ((count = ibv_poll_cq(self.cq, 1, &wc)) > 0)
		take_completion(&wc);
	OK(count);
	if (call.connection && seconds_now() - call.last_progress > HANG_SECONDS)
		harness_fail("a call to worker %u, which %s, hangs", call.peer,
			     pid_of(call.peer) == call.pid ? "lives" : "was killed");
}

/*
 * Callers pile up at a worker while it is stopped. Having had as many connections as there can ever
 * be, it has no table left that such a moment could grow.
 */
static void warm_up(void)
{
	struct connection **connections =
		MUST(calloc(self.workers + 1, sizeof(struct connection *)));
	struct sockaddr_in address = address_of(self.slot);

	address.sin_port = 0;
	for (unsigned i = 0; i <= self.workers; i++) {
		struct rdma_cm_id *id;

		OK(rdma_create_id(self.events, &id, NULL, RDMA_PS_TCP));
		OK(rdma_bind_addr(id, (struct sockaddr *)&address));
		connections[i] = new_connection(id);
	}
	for (unsigned i = 0; i <= self.workers; i++)
		destroy(connections[i]);
	free(connections);
}

static void start_listening(void)
{
	struct sockaddr_in address = address_of(self.slot);
	struct rdma_cm_id *listener;
	char pid[32];

	self.events = MUST(rdma_create_event_channel());
	OK(rdma_create_id(self.events, &listener, NULL, RDMA_PS_TCP));
	OK(rdma_bind_addr(listener, (struct sockaddr *)&address));
	OK(rdma_listen(listener, (int)self.workers));
	self.pd = MUST(ibv_alloc_pd(listener->verbs));
	self.channel = MUST(ibv_create_comp_channel(listener->verbs));
	self.cq =
		MUST(ibv_create_cq(listener->verbs, 32 * (int)self.workers, NULL, self.channel, 0));
	OK(fcntl(self.events->fd, F_SETFL, O_NONBLOCK));
	OK(fcntl(self.channel->fd, F_SETFL, O_NONBLOCK));
	warm_up();
	snprintf(pid, sizeof(pid), "%d", getpid());
	OK(symlink(pid, link_of(self.slot)));
}

static void stop(int signal_number)
{
	stopping = signal_number;
}

int main(int argc, char **argv)
{
	if (argc != 5) {
		fprintf(stderr, "usage: %s DIRECTORY SLOT WORKERS HOSTS\n", argv[0]);
		return EXIT_FAILURE;
	}
	self.directory = argv[1];
	self.slot = atoi(argv[2]);
	self.workers = atoi(argv[3]);
	self.hosts = atoi(argv[4]);
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	srandom(getpid());
	signal(SIGTERM, stop);
	start_listening();
	while (!stopping) {
		if (!call.connection)
			start_call();
		serve_once();
	}
	printf("totals %lu %lu %lu\n", self.rounds, self.calls, self.cut_short);
	return EXIT_SUCCESS;
}
