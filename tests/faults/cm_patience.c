// SPDX-License-Identifier: MIT
/* The CM repeats what a fault has lost, at its own slow pace, and in the end gives up. */
#include <poll.h>

#include "tests/cm/cm_end.h"
#include "tests/faults/common.h"
#include "tests/stopped/control.h"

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

/* Linux acknowledges a request for a server that is stopped, and its client then waits on. */
static void request_outwaits_a_stopped_server(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	const pid_t peer = swap_pids(e, e->active);

	cm_end_prepare(cm);
	if (e->active) {
		struct pollfd events = { cm->channel->fd, POLLIN, 0 };

		stop_process(peer);
		cm_end_request(cm);
		assert_int_equal(poll(&events, 1, 75 * 1000), 0);
		continue_process(peer);
	} else {
		cm_end_request(cm);
	}
	cm_end_establish(cm);
	cm_end_talk(cm);
}

static const struct scenario scenarios[] = {
	PAIR(request_outwaits_a_stopped_server, BETWEEN_HOSTS, .needs = TRAIT_IB_TRANSPORT),
	PAIR(request_outlasts_a_partition, BETWEEN_HOSTS),
	PAIR(request_times_out, BETWEEN_HOSTS),
};

HARNESS_MAIN(scenarios)
