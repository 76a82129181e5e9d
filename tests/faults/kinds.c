// SPDX-License-Identifier: MIT
/*
 * Each fault of a path, at either end, acts or is refused with a finding. This suite also runs
 * across both wires. The faults that fail requests are in completions.c.
 */
#include <stdio.h>

#include "tests/faults/common.h"

#define LENGTH 1000
#define SLOW_SECONDS 0.008 /* LENGTH bytes at a megabit a second */

enum way {
	LOCAL = 1 << 0,
	ROCE = 1 << 1,
	ROCE_DATAGRAM_OUT = 1 << 2,
	ROCE_DATAGRAM_IN = 1 << 3,
	IWARP = 1 << 4,
};

enum kind {
	DROP,
	DELAY,
	RATE,
	PARTITION,
	LINK_DOWN,
	KINDS
};

static const struct row {
	const char *fault;
	bool blocks; /* else it slows */
	unsigned int refused_on;
} rows[KINDS] = {
	[DROP] = { "drop:rate=1", true, IWARP },
	[DELAY] = { "delay:time=8ms", false, ROCE | ROCE_DATAGRAM_IN | IWARP },
	[RATE] = { "rate:gbps=0.001", false, ROCE | ROCE_DATAGRAM_IN | IWARP },
	[PARTITION] = { "partition", true, IWARP },
	[LINK_DOWN] = { "link-down", true, 0 },
};

static enum way way_of(const struct end *e, bool at_sender)
{
	if (has(e, TRAIT_SHARED_FABRIC))
		return LOCAL;
	if (!has(e, TRAIT_IB_TRANSPORT))
		return IWARP;
	if (e->scenario->type != IBV_QPT_UD)
		return ROCE;
	return at_sender ? ROCE_DATAGRAM_OUT : ROCE_DATAGRAM_IN;
}

static void expect_message(struct link *link)
{
	if (link->end->active) {
		expect_sent(link, 1, IBV_WR_SEND);
		return;
	}
	expect_received(link, 1, LENGTH);
	check_pattern(link->end->buffer + link->header, LENGTH, 1);
}

/* The handle is 0 at the end without the fault. RC gets through once the fault has gone. */
static void expect_blocking(struct link *link, int handle)
{
	struct end *e = link->end;
	const bool reliable = e->scenario->type == IBV_QPT_RC;

	if (e->active && !reliable)
		expect_sent(link, 1, IBV_WR_SEND);
	end_sync(e);
	if (handle)
		AWAIT(softhca_fault_count(handle) > 0);
	end_sync(e);
	expect_no_wc(link->recv_cq);
	end_sync(e);
	if (handle)
		OK(softhca_fault_remove(handle));
	if (reliable)
		expect_message(link);
}

static void meet_fault(struct end *e, bool at_sender)
{
	const struct row *row = &rows[e->scenario->arg];
	struct link *link = LINK_OPEN(e);
	char refusal[64];
	double start;
	int handle;

	if (e->active)
		fill_pattern(e->buffer, LENGTH, 1);
	else
		post_recv(link, 1, 0, LENGTH);
	end_sync(e);
	handle = e->active == at_sender ? inject("%s", row->fault) : 0;
	start = seconds_now();
	end_sync(e);
	if (e->active)
		post_op(link, IBV_WR_SEND, 1, 0, LENGTH);
	if (row->refused_on & way_of(e, at_sender)) {
		expect_message(link);
		snprintf(refusal, sizeof(refusal), "%s cannot act", row->fault);
		expect_finding("fault", refusal);
		assert_true(!handle || softhca_fault_count(handle) == 0);
	} else if (row->blocks) {
		expect_blocking(link, handle);
	} else {
		expect_message(link);
		assert_true(e->active || seconds_now() - start >= SLOW_SECONDS);
		assert_true(!handle || softhca_fault_count(handle) > 0);
	}
	end_sync(e);
	allow_leftovers(e);
}

static void at_the_sender(struct end *e)
{
	meet_fault(e, true);
}

static void at_the_receiver(struct end *e)
{
	meet_fault(e, false);
}

static void each_refusal_is_reported_once(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	inject_between(e, "delay:time=1us");
	inject_between(e, "rate:gbps=100");
	link_prove(link);
	link_prove(link);
	if (has(e, TRAIT_SHARED_FABRIC))
		return;
	expect_finding("fault", "delay:time=1us cannot act");
	expect_finding("fault", "rate:gbps=100 cannot act");
	assert_int_equal(count_findings("fault", "cannot act"), 2);
}

static void lid_change_needs_lids(struct end *e)
{
	assert_int_equal(softhca_fault_inject("lid-change") > 0, has(e, TRAIT_LIDS));
	if (has(e, TRAIT_LIDS))
		expect_async(e, IBV_EVENT_LID_CHANGE, NULL);
	else
		assert_non_null(strstr(softhca_error(), "LID"));
	allow_leftovers(e);
}

static void device_fatal_stops_the_nth_message(struct end *e)
{
	struct link *link = LINK_OPEN(e);

	inject_between(e, "device-fatal:nth=1");
	if (e->active) {
		post_op(link, IBV_WR_RDMA_WRITE, 1, 0, 8);
		expect_wc(link->send_cq, 1, IBV_WC_WR_FLUSH_ERR);
		expect_async(e, IBV_EVENT_DEVICE_FATAL, NULL);
	}
	end_sync(e);
	check_poison(e->buffer, 8);
	expect_finding("fault", "as device-fatal");
	allow_finding(NULL);
	allow_leftovers(e);
}

#define EVERY_WAY(kind)                                                                \
	PAIR(at_the_sender, BETWEEN_HOSTS, .arg = (kind)),                             \
		PAIR(at_the_receiver, BETWEEN_HOSTS, .arg = (kind)),                   \
		PAIR(at_the_sender, BETWEEN_HOSTS, .arg = (kind), .type = IBV_QPT_UD), \
		PAIR(at_the_receiver, BETWEEN_HOSTS, .arg = (kind), .type = IBV_QPT_UD)

static const struct scenario scenarios[] = {
	EVERY_WAY(DROP),
	EVERY_WAY(DELAY),
	EVERY_WAY(RATE),
	EVERY_WAY(PARTITION),
	EVERY_WAY(LINK_DOWN),
	PAIR(each_refusal_is_reported_once, BETWEEN_HOSTS),
	SOLO(lid_change_needs_lids),
	PAIR(device_fatal_stops_the_nth_message, BETWEEN_HOSTS),
};

HARNESS_MAIN(scenarios)
