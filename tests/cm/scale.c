// SPDX-License-Identifier: MIT
/* A thousand connections at once, ten times over, with nothing left behind. */
#include <dirent.h>
#include <malloc.h>
#include <stdio.h>

#include "tests/cm/cm_end.h"

enum {
	CONNECTIONS = 1000,
	ROUNDS = 10,
	/* Caches may fill in these. */
	WARM_ROUNDS = 2,
};

struct usage {
	size_t descriptors;
	size_t mappings;
	size_t heap;
	size_t resident_kib;
};

static struct usage measure(void)
{
	struct usage usage = { .heap = mallinfo2().uordblks };
	DIR *descriptors = MUST(opendir("/proc/self/fd"));
	FILE *maps = MUST(fopen("/proc/self/smaps", "r"));
	char line[512];
	size_t kib;

	while (readdir(descriptors))
		usage.descriptors++;
	while (fgets(line, sizeof(line), maps)) {
		if (sscanf(line, "Rss: %zu", &kib) == 1) {
			usage.mappings++;
			usage.resident_kib += kib;
		}
	}
	OK(closedir(descriptors) | fclose(maps));
	return usage;
}

/* Takes the next step for the id of one event, and says whether that one is now connected. */
static bool advance(struct cm_end *cm, struct rdma_cm_id **ids, unsigned *count)
{
	const struct rdma_cm_event *event = &next_event(cm)->event;
	struct rdma_conn_param param = cm->param;
	unsigned index;

	assert_int_equal(event->status, 0);
	if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED) {
		OK(rdma_resolve_route(event->id, RESOLVE_MS));
		return false;
	}
	if (event->event == RDMA_CM_EVENT_ESTABLISHED)
		return true;
	assert_int_equal(event->event, cm->end->active ? RDMA_CM_EVENT_ROUTE_RESOLVED
						       : RDMA_CM_EVENT_CONNECT_REQUEST);
	/* Over a wire the requests may come in any order, so each brings its number. */
	index = (*count)++;
	if (!cm->end->active)
		memcpy(&index, cm->seen.data, sizeof(index));
	assert_in_range(index, 0, CONNECTIONS - 1);
	ids[index] = event->id;
	param.private_data = &index;
	param.private_data_len = sizeof(index);
	add_qp(cm, event->id);
	OK((cm->end->active ? rdma_connect : rdma_accept)(event->id, &param));
	return false;
}

static void run_round(struct cm_end *cm)
{
	struct rdma_cm_id *ids[CONNECTIONS] = { 0 };
	unsigned count = 0;

	for (unsigned i = 0; cm->end->active && i < CONNECTIONS; i++)
		OK(rdma_resolve_addr(new_id(cm), NULL, &cm->server.any, RESOLVE_MS));
	for (unsigned connected = 0; connected < CONNECTIONS;)
		connected += advance(cm, ids, &count);
	cm->id = ids[CONNECTIONS - 1];
	cm_end_talk(cm);
	cm->id = NULL;
	for (unsigned i = 0; cm->end->active && i < CONNECTIONS; i++)
		OK(rdma_disconnect(ids[i]));
	for (unsigned i = 0; i < CONNECTIONS; i++) {
		struct rdma_cm_id *id = expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, 0)->event.id;

		rdma_destroy_qp(id);
		OK(rdma_destroy_id(id));
	}
}

static void thousands_come_and_go(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	struct usage before = { 0 }, after;

	/* The client's bound id keeps librdmacm from freeing its PD between rounds. */
	cm->server.ipv4.sin_addr = e->address[e->index];
	cm_end_listen(cm, CONNECTIONS);
	cm->server.ipv4.sin_addr = e->address[1];
	for (int round = 0; round < ROUNDS; round++) {
		end_sync(e);
		if (round == WARM_ROUNDS)
			before = measure();
		end_sync(e);
		run_round(cm);
	}
	end_sync(e);
	after = measure();
	assert_int_equal(after.descriptors, before.descriptors);
	/* These allow far less than the smallest leak of each connection would add up to. */
	assert_in_range(after.mappings, 0, before.mappings + 32);
	assert_in_range(after.heap, 0, before.heap + 8 * CONNECTIONS * (ROUNDS - WARM_ROUNDS));
#ifndef __SANITIZE_ADDRESS__ /* which holds on to freed memory */
	/* A quarter of a page each, since the adapter's QP table is written in turn. */
	assert_in_range(after.resident_kib, 0,
			before.resident_kib + CONNECTIONS * (ROUNDS - WARM_ROUNDS));
#endif
}

static const struct scenario scenarios[] = {
	PAIR(thousands_come_and_go, .apart = LAYOUT_HOSTS),
};

HARNESS_MAIN(scenarios)
