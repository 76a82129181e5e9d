// SPDX-License-Identifier: MIT
/* The CM repeats what a fault has lost, at its own slow pace, and in the end gives up. */
#include "tests/cm/party.h"
#include "tests/faults/common.h"

/* InfiniBand's CM repeats a message after 4.3 seconds. */
static void request_outlasts_a_partition(struct end *e)
{
	struct party *p = party_open(e);
	int fault;

	party_prepare(p);
	fault = inject_between(e, "partition");
	if (e->active) {
		party_request(p);
		AWAIT(softhca_fault_count(fault) > 0);
	}
	end_sync(e);
	expect_no_event(p);
	inject_between(e, "link-up");
	if (!e->active)
		party_request(p);
	party_establish(p);
	party_talk(p);
}

/* Either protocol tries for a minute or so. */
static void request_times_out(struct end *e)
{
	struct party *p = party_open(e);

	party_prepare(p);
	inject_between(e, "partition");
	if (e->active) {
		party_request(p);
		expect_event(p, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
		expect_finding("connection", "did not answer in time");
	}
	end_sync(e);
	expect_no_event(p);
}

static const struct scenario scenarios[] = {
	PAIR(request_outlasts_a_partition, BETWEEN_HOSTS),
	PAIR(request_times_out, BETWEEN_HOSTS),
};

HARNESS_MAIN(scenarios)
