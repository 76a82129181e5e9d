// SPDX-License-Identifier: MIT
/* The CM repeats what a fault has lost, at its own slow pace, and in the end gives up. */
#include "tests/cm/cm_end.h"
#include "tests/faults/common.h"

/* InfiniBand's CM repeats a message after 4.3 seconds. */
static void request_outlasts_a_partition(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	int fault;

	cm_end_prepare(cm);
	fault = inject_between(e, "partition");
	if (e->active) {
		cm_end_request(cm);
		AWAIT(softhca_fault_count(fault) > 0);
	}
	end_sync(e);
	expect_no_event(cm);
	inject_between(e, "link-up");
	if (!e->active)
		cm_end_request(cm);
	cm_end_establish(cm);
	cm_end_talk(cm);
}

/* Either protocol tries for a minute or so. */
static void request_times_out(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	cm_end_prepare(cm);
	inject_between(e, "partition");
	if (e->active) {
		cm_end_request(cm);
		expect_event(cm, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
		expect_finding("connection", "did not answer in time");
	}
	end_sync(e);
	expect_no_event(cm);
}

static const struct scenario scenarios[] = {
	PAIR(request_outlasts_a_partition, BETWEEN_HOSTS),
	PAIR(request_times_out, BETWEEN_HOSTS),
};

HARNESS_MAIN(scenarios)
