// SPDX-License-Identifier: MIT
/*
 * A server that outlives any number of clients, and a client that writes a number to it and reads
 * that back, or is killed on the way. successive.sh runs them.
 *
 *	cm_successive server ADDRESS
 *	cm_successive client ADDRESS [requested|established|written]	where it is killed
 */
#include <arpa/inet.h>
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEED(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "%s", #condition))

enum {
	SERVICE_PORT = 7471,
	RESOLVE_MS = 2000,
};

static uint64_t words[2];
static struct ibv_mr *mr;
static struct region {
	uint64_t address;
	uint32_t rkey;
} region;
static struct rdma_conn_param param = { .responder_resources = 1,
					.initiator_depth = 1,
					.retry_count = 7 };

static void register_words(const struct rdma_cm_id *id)
{
	mr = ibv_reg_mr(id->pd, words, sizeof(words),
			IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
	NEED(mr);
}

static bool add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC,
					 .cap = { 2, 1, 1, 1, 0 },
					 .sq_sig_all = true };

	return !rdma_create_qp(id, NULL, &attr);
}

static __attribute__((noreturn)) void serve(struct rdma_cm_id *listener, struct sockaddr *address)
{
	NEED(!rdma_bind_addr(listener, address));
	register_words(listener);
	region = (struct region){ (uintptr_t)words, mr->rkey };
	param.private_data = &region;
	param.private_data_len = sizeof(region);
	NEED(!rdma_listen(listener, 0));
	for (;;) {
		struct rdma_cm_event *event;
		struct rdma_cm_id *id;
		bool lives;

		NEED(!rdma_get_cm_event(listener->channel, &event));
		id = event->id;
		/* Both steps fail if the client has been killed meanwhile. */
		lives = event->event == RDMA_CM_EVENT_CONNECT_REQUEST
				? add_qp(id) && !rdma_accept(id, &param)
				: event->event == RDMA_CM_EVENT_ESTABLISHED;
		NEED(!rdma_ack_cm_event(event));
		if (lives)
			continue;
		if (id->qp)
			rdma_destroy_qp(id);
		NEED(!rdma_destroy_id(id));
	}
}

static void await_event(const struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	NEED(!rdma_get_cm_event(id->channel, &event));
	if (event->event != type)
		errx(EXIT_FAILURE, "%s with status %d, instead of %s", rdma_event_str(event->event),
		     event->status, rdma_event_str(type));
	if (type == RDMA_CM_EVENT_ESTABLISHED)
		memcpy(&region, event->param.conn.private_data, sizeof(region));
	NEED(!rdma_ack_cm_event(event));
}

static void await_completion(struct rdma_cm_id *id)
{
	struct ibv_wc wc;

	NEED(rdma_get_send_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
}

static void pass_step(const char *step, const char *fatal_step)
{
	if (!strcmp(step, fatal_step))
		raise(SIGKILL);
}

static void call(struct rdma_cm_id *id, struct sockaddr *address, const char *fatal_step)
{
	NEED(!rdma_resolve_addr(id, NULL, address, RESOLVE_MS));
	await_event(id, RDMA_CM_EVENT_ADDR_RESOLVED);
	NEED(!rdma_resolve_route(id, RESOLVE_MS));
	await_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
	NEED(add_qp(id));
	register_words(id);
	NEED(!rdma_connect(id, &param));
	pass_step("requested", fatal_step);
	await_event(id, RDMA_CM_EVENT_ESTABLISHED);
	pass_step("established", fatal_step);
	words[0] = getpid();
	NEED(!rdma_post_write(id, NULL, &words[0], sizeof(*words), mr, 0, region.address,
			      region.rkey));
	await_completion(id);
	pass_step("written", fatal_step);
	NEED(!rdma_post_read(id, NULL, &words[1], sizeof(*words), mr, 0, region.address,
			     region.rkey));
	await_completion(id);
	NEED(words[1] == words[0]);
	NEED(!rdma_disconnect(id));
	await_event(id, RDMA_CM_EVENT_DISCONNECTED);
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(SERVICE_PORT) };
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	NEED(argc >= 3 && inet_pton(AF_INET, argv[2], &address.sin_addr) == 1);
	NEED(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	if (!strcmp(argv[1], "server"))
		serve(id, (struct sockaddr *)&address);
	call(id, (struct sockaddr *)&address, argc > 3 ? argv[3] : "");
	return EXIT_SUCCESS;
}
