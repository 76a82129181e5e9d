// SPDX-License-Identifier: MIT
/* What faults do to librdmacm's calls and events. */
#include "tests/cm/party.h"
#include "tests/faults/common.h"

#define REASON_CONSUMER 28

static void connect_again(struct party *p)
{
	if (p->id)
		drop_id(p);
	party_prepare(p);
	party_request(p);
	party_establish(p);
	party_talk(p);
}

/* The argument is the end that has the fault. The server's program never hears of the request. */
static void first_request_is_rejected(struct end *e)
{
	struct party *p = party_open(e);

	if (e->index == e->scenario->arg)
		inject("cm-reject:nth=1");
	party_prepare(p);
	if (e->active) {
		party_request(p);
		expect_event(p, RDMA_CM_EVENT_REJECTED, p->iwarp ? -ECONNREFUSED : REASON_CONSUMER);
		expect_finding("fault", "is rejected, as cm-reject:nth=1 asks");
	}
	end_sync(e);
	expect_no_event(p);
	connect_again(p);
}

static void reason_is_chosen(struct end *e)
{
	struct party *p = party_open(e);

	inject_between(e, "cm-reject:reason=8");
	party_prepare(p);
	if (!e->active)
		return;
	party_request(p);
	if (p->space == RDMA_PS_UDP)
		expect_event(p, RDMA_CM_EVENT_UNREACHABLE, 1);
	else
		expect_event(p, RDMA_CM_EVENT_REJECTED, p->iwarp ? -ECONNRESET : 8);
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
	struct party *p = party_open(e);

	if (e->active) {
		FAILS_ONCE(rdma_create_id, p->channel, &p->id, NULL, p->space);
		FAILS_ONCE(rdma_resolve_addr, p->id, NULL, &p->server.any, RESOLVE_MS);
		expect_event(p, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
		FAILS_ONCE(rdma_resolve_route, p->id, RESOLVE_MS);
		expect_event(p, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
		add_qp(p, p->id);
		end_sync(e);
		FAILS_ONCE(rdma_connect, p->id, &p->param);
	} else {
		p->listener = new_id(p);
		FAILS_ONCE(rdma_bind_addr, p->listener, &p->server.any);
		FAILS_ONCE(rdma_listen, p->listener, 0);
		end_sync(e);
		party_request(p);
	}
	party_establish(p);
	party_talk(p);
	expect_finding("fault", "rdma_connect() failed with EDQUOT");
}

static void dead_link_has_no_route(struct end *e)
{
	struct party *p = party_open(e);

	inject_between(e, "link-down");
	if (e->active) {
		p->id = new_id(p);
		OK(rdma_resolve_addr(p->id, NULL, &p->server.any, RESOLVE_MS));
		expect_event(p, RDMA_CM_EVENT_ADDR_ERROR, -ENETUNREACH);
		expect_finding("connection", "is down");
	}
	inject_between(e, "link-up");
	connect_again(p);
	allow_leftovers(e);
}

static void handshake_is_delayed(struct end *e)
{
	struct party *p = party_open(e);
	double start;

	party_prepare(p);
	inject_between(e, "delay:time=10ms");
	start = seconds_now();
	party_request(p);
	party_establish(p);
	if (e->active)
		assert_true(seconds_now() - start >= 0.02);
	party_talk(p);
}

static void failed_adapter_is_removed(struct end *e)
{
	struct party *p = party_connected(e);

	party_talk(p);
	inject_between(e, "device-fatal");
	expect_finding("fault", "has failed");
	if (p->iwarp)
		expect_event(p, RDMA_CM_EVENT_DISCONNECTED, -ECONNRESET);
	if (e->active) {
		expect_event(p, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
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
