// SPDX-License-Identifier: MIT
/* Programs that lose their races once the grace periods are switched off. */
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "tests/cm/cm_end.h"

enum {
	WITHOUT_GRACE,
	WITH_GRACE,
	REASON_NO_LISTENER = 8,
};

/* The switch is read at its first use, so each end sets it before it makes a CM call. */
static bool choose_grace(const struct end *e)
{
	OK(setenv("SOFTHCA_GRACE", e->scenario->arg == WITH_GRACE ? "1" : "0", true));
	return e->scenario->arg == WITH_GRACE;
}

static void server_listens_after_the_request(struct end *e)
{
	struct cm_end *cm;

	choose_grace(e);
	cm = cm_end_open(e);
	if (e->active) {
		end_sync(e);
		cm_end_resolve(cm, cm->id = new_id(cm));
		cm_end_request(cm);
		end_sync(e);
		expect_event(cm, RDMA_CM_EVENT_REJECTED,
			     cm->iwarp ? -ECONNRESET : REASON_NO_LISTENER);
		expect_finding("connection", "nobody on host");
		return;
	}
	OK(rdma_bind_addr(cm->listener = new_id(cm), &cm->server.any));
	end_sync(e);
	end_sync(e);
	OK(rdma_listen(cm->listener, 0));
	expect_no_event(cm);
}

static atomic_bool has_fetched;
static _Thread_local unsigned naps;

/* The simulator waits for an event thread in short sleeps, which this counts. */
__attribute__((visibility("default"))) int usleep(useconds_t microseconds)
{
	naps++;
	return nanosleep(
		&(struct timespec){ microseconds / 1000000, microseconds % 1000000 * 1000L }, NULL);
}

static void *fetch_then_idle(void *cm)
{
	next_event(cm);
	has_fetched = true;
	pause();
	return NULL;
}

static pthread_t start_idle_reader(struct cm_end *cm)
{
	pthread_t thread;

	OK(pthread_create(&thread, NULL, fetch_then_idle, cm));
	OK(rdma_resolve_addr(cm->id = new_id(cm), NULL, &cm->server.any, RESOLVE_MS));
	AWAIT(has_fetched);
	OK(rdma_resolve_route(cm->id, RESOLVE_MS));
	naps = 0;
	return thread;
}

static void destroying_an_id_waits_only_with_grace(struct end *e)
{
	const bool grace = choose_grace(e);
	struct cm_end *cm = cm_end_open(e);
	const pthread_t reader = start_idle_reader(cm);

	drop_id(cm);
	assert_int_equal(naps > 0, grace);
	OK(pthread_cancel(reader) | pthread_join(reader, NULL));
}

static void closing_a_channel_waits_only_with_grace(struct end *e)
{
	const bool grace = choose_grace(e);
	struct cm_end *cm = cm_end_open(e);
	const pthread_t reader = start_idle_reader(cm);

	OK(close(dup(cm->channel->fd)));
	assert_int_equal(naps > 0, grace);
	OK(pthread_cancel(reader) | pthread_join(reader, NULL));
}

static const struct scenario scenarios[] = {
	PAIR(server_listens_after_the_request, .arg = WITHOUT_GRACE, .apart = LAYOUT_HOSTS,
	     .needs = TRAIT_SHARED_FABRIC),
	SOLO(destroying_an_id_waits_only_with_grace, .arg = WITH_GRACE),
	SOLO(destroying_an_id_waits_only_with_grace, .arg = WITHOUT_GRACE),
	SOLO(closing_a_channel_waits_only_with_grace, .arg = WITH_GRACE),
	SOLO(closing_a_channel_waits_only_with_grace, .arg = WITHOUT_GRACE),
};

HARNESS_MAIN(scenarios)
