// SPDX-License-Identifier: MIT
/* What faults do to librdmacm's calls and events. */
#include "tests/cm/cm_end.h"
#include "tests/faults/common.h"

#define REASON_CONSUMER 28

static void connect_again(struct cm_end *cm)
{
	if (cm->id)
		drop_id(cm);
	cm_end_prepare(cm);
	cm_end_request(cm);
	cm_end_establish(cm);
	cm_end_talk(cm);
}

/* The argument is the end that has the fault. The server's program never hears of the request. */
static void first_request_is_rejected(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	if (e->index == e->scenario->arg)
		inject("cm-reject:nth=1");
	cm_end_prepare(cm);
	if (e->active) {
		cm_end_request(cm);
		expect_event(cm, RDMA_CM_EVENT_REJECTED,
			     cm->iwarp ? -ECONNREFUSED : REASON_CONSUMER);
		expect_finding("fault", "is rejected, as cm-reject:nth=1 asks");
	}
	end_sync(e);
	expect_no_event(cm);
	connect_again(cm);
}

static void reason_is_chosen(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	inject_between(e, "cm-reject:reason=8");
	cm_end_prepare(cm);
	if (!e->active)
		return;
	cm_end_request(cm);
	if (cm->space == RDMA_PS_UDP)
		expect_event(cm, RDMA_CM_EVENT_UNREACHABLE, 1);
	else
		expect_event(cm, RDMA_CM_EVENT_REJECTED, cm->iwarp ? -ECONNRESET : 8);
	expect_finding("fault", "is rejected");
	allow_finding("connection");
}

#define FAILS_ONCE(verb, ...)                                          \
	do {                                                           \
		inject("verb-fail:verb=" #verb ",nth=1,errno=EDQUOT"); \
		FAILS(verb(__VA_ARGS__), EDQUOT);                      \
		OK(verb(__VA_ARGS__));                                 \
	} while (0)

static void calls_fail_cleanly(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	if (e->active) {
		FAILS_ONCE(rdma_create_id, cm->channel, &cm->id, NULL, cm->space);
		FAILS_ONCE(rdma_resolve_addr, cm->id, NULL, &cm->server.any, RESOLVE_MS);
		expect_event(cm, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
		FAILS_ONCE(rdma_resolve_route, cm->id, RESOLVE_MS);
		expect_event(cm, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
		add_qp(cm, cm->id);
		end_sync(e);
		FAILS_ONCE(rdma_connect, cm->id, &cm->param);
	} else {
		cm->listener = new_id(cm);
		FAILS_ONCE(rdma_bind_addr, cm->listener, &cm->server.any);
		FAILS_ONCE(rdma_listen, cm->listener, 0);
		end_sync(e);
		cm_end_request(cm);
	}
	cm_end_establish(cm);
	cm_end_talk(cm);
	expect_finding("fault", "rdma_connect() failed with EDQUOT");
}

static void dead_link_has_no_route(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	inject_between(e, "link-down");
	if (e->active) {
		cm->id = new_id(cm);
		OK(rdma_resolve_addr(cm->id, NULL, &cm->server.any, RESOLVE_MS));
		expect_event(cm, RDMA_CM_EVENT_ADDR_ERROR, -ENETUNREACH);
		expect_finding("connection", "is down");
	}
	inject_between(e, "link-up");
	connect_again(cm);
	allow_leftovers(e);
}

static void handshake_is_delayed(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	double start;

	cm_end_prepare(cm);
	inject_between(e, "delay:time=10ms");
	start = seconds_now();
	cm_end_request(cm);
	cm_end_establish(cm);
	if (e->active)
		assert_true(seconds_now() - start >= 0.02);
	cm_end_talk(cm);
}

static void failed_adapter_is_removed(struct end *e)
{
	struct cm_end *cm = cm_end_connected(e);

	cm_end_talk(cm);
	inject_between(e, "device-fatal");
	expect_finding("fault", "has failed");
	if (cm->iwarp)
		expect_event(cm, RDMA_CM_EVENT_DISCONNECTED, -ECONNRESET);
	if (e->active) {
		expect_event(cm, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
		expect_async(e, IBV_EVENT_DEVICE_FATAL, NULL);
	}
	end_sync(e);
}

static const struct scenario scenarios[] = {
	PAIR(first_request_is_rejected, .arg = 0),
	PAIR(first_request_is_rejected, .arg = 1),
	PAIR(reason_is_chosen),
	PAIR(reason_is_chosen, .type = IBV_QPT_UD),
	PAIR(calls_fail_cleanly),
	PAIR(dead_link_has_no_route, BETWEEN_HOSTS),
	PAIR(handshake_is_delayed),
	PAIR(failed_adapter_is_removed, BETWEEN_HOSTS),
};

HARNESS_MAIN(scenarios)
