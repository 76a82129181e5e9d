// SPDX-License-Identifier: MIT
/*
 * The harness for tests that need an adapter. Include this header and link `harness`.
 *
 * A scenario is one function that runs once on each of its ends, at the same time:
 *
 *	static void send_arrives(struct end *e)
 *	{
 *		struct link *link = LINK_OPEN(e);
 *
 *		if (e->active) {
 *			fill_pattern(e->buffer, 100, 7);
 *			end_sync(e);
 *			post_op(link, IBV_WR_SEND, 1, 0, 100);
 *			expect_sent(link, 1, IBV_WR_SEND);
 *		} else {
 *			post_recv(link, 2, 0, 100);
 *			end_sync(e);
 *			expect_received(link, 2, 100);
 *			check_pattern(e->buffer + link->header, 100, 7);
 *		}
 *	}
 *
 *	static const struct scenario scenarios[] = {
 *		PAIR(send_arrives),
 *		PAIR(send_arrives, .type = IBV_QPT_UD),
 *	};
 *	HARNESS_MAIN(scenarios)
 *
 * The test program itself runs outside softhca. For each scenario it starts itself again under
 * `softhca run`, on a fresh fabric, in each layout: the ends as threads of one process, as
 * processes of one host, and as processes of different hosts. cmocka's assertions work on every
 * end and in every thread. When an end fails, crashes or hangs, the test fails with the output of
 * all ends and the source line that each had reached.
 *
 * A scenario also fails if it leaves behind a finding, completion or asynchronous event that it did
 * not expect, an object that cannot be destroyed, or a file of its fabric.
 *
 * The program's one optional argument is a pattern (* and ?) that selects scenarios. It reads:
 *
 *	SOFTHCA_*		the configuration, as `softhca run` does
 *	HARNESS_LAYOUTS		some of "threads processes hosts"; the default is all
 *	HARNESS_WRAPPER		a command, such as valgrind, between `softhca run --` and each end
 *	HARNESS_PREFIX_n	a command before the `softhca run` of end n, such as
 *				"ip netns exec b env SOFTHCA_FABRIC=b SOFTHCA_WIRE=veth1"
 *	HARNESS_ADDRESS_n	the IPv4 address of end n, if it is not that of its simulated host
 *	HARNESS_SEPARATE	if set, those prefixes leave the ends nothing in common but a wire
 *	HARNESS_PATIENCE	a factor on every deadline
 *	HARNESS_VERBOSE		if set, shows the output of scenarios that pass
 *	HARNESS_NATIVE		if set, uses the machine's own adapter and expects no findings
 *
 * Commands are split at spaces. The other parts are end.h (what each end has), link.h (queue
 * pairs and traffic) and traits.h (what differs between adapters).
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/end.h"
#include "tests/support/link.h"
#include "tests/support/traits.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum layout {
	LAYOUT_THREADS,
	LAYOUT_PROCESSES,
	LAYOUT_HOSTS,
};

struct scenario {
	const char *name;
	void (*body)(struct end *e);
	unsigned ends;

	/* Parameters for the body. The type is also the default of its links. */
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	long arg;

	/* Traits without which it is skipped, beyond those that the type and opcode imply. */
	trait_set needs;
	/* The closest layout that suits it. A farther one replaces any that is too close. */
	enum layout apart;
	/* Open no device: the body gets only the end's index, addresses and side channel. */
	bool bare;

	/* More options for `softhca run`, for all ends and by end, and the status it must give. */
	const char *options;
	const char *end_options[MAX_ENDS];
	int status;
	/* Runs in the test program once all ends have exited, with everything that they printed. */
	void (*after)(const char *output);
};

#define SCENARIO(count, function, label, ...)                                                     \
	{                                                                                         \
		.name = #function label, .body = (function), .ends = (count), .type = IBV_QPT_RC, \
		.opcode = IBV_WR_SEND, __VA_ARGS__                                                \
	}
/* A lone end is its own peer: a link connects its queue pair to itself. */
#define SOLO(function, ...) SCENARIO(1, function, "(" #__VA_ARGS__ ")", __VA_ARGS__)
#define PAIR(function, ...) SCENARIO(2, function, "(" #__VA_ARGS__ ")", __VA_ARGS__)
/* End 0 is the peer of every other end. */
#define GROUP(count, function, ...) SCENARIO(count, function, "(" #__VA_ARGS__ ")", __VA_ARGS__)

int harness_main(int argc, char **argv, const struct scenario *scenarios, size_t count);

#define HARNESS_MAIN(scenarios)                                                  \
	int main(int argc, char **argv)                                          \
	{                                                                        \
		return harness_main(argc, argv, scenarios, COUNT_OF(scenarios)); \
	}

/* Fails the scenario. Unlike cmocka's assertions, it is known not to return. */
__attribute__((noreturn, format(printf, 1, 2))) void harness_fail(const char *format, ...);

/* Fails with the text of errno if the call gives NULL, and otherwise has the call's value. */
#define MUST(call)                                                      \
	({                                                              \
		__auto_type result_ = (call);                           \
		if (!result_)                                           \
			harness_fail("%s: %s", #call, strerror(errno)); \
		result_;                                                \
	})

/* Fails unless the call gives 0. */
#define OK(call) assert_int_equal(call, 0)

/* Fails unless the call gives NULL with that errno. */
#define REFUSED(call, error)                    \
	do {                                    \
		errno = 0;                      \
		assert_null(call);              \
		assert_int_equal(errno, error); \
	} while (0)

/* Waiting */

struct wait {
	double deadline;
	unsigned rounds;
};

double seconds_now(void);
/* Gives way to the other ends, and fails, naming `what`, once the wait has been far too long. */
void keep_waiting(struct wait *wait, const char *what);

#define AWAIT(condition)                               \
	for (struct wait wait_ = { 0 }; !(condition);) \
	keep_waiting(&wait_, #condition)

/* How long to watch for something that must not happen. Load cannot make such a check fail. */
#define QUIET_MS 3

/* Findings: the lines `softhca: RULE: ...` of all ends together, since any end may print them. */

/* Waits for a finding of the rule (NULL: any) that contains the text (NULL: any); allows the rule.
 */
void expect_finding(const char *rule, const char *text);
/* Lets findings of the rule (NULL: any) pass without asking for one. */
void allow_finding(const char *rule);
size_t count_findings(const char *rule, const char *text);

/* Bytes. Memory starts as POISON, which no pattern contains. */

#define POISON 0xee

void fill_pattern(uint8_t *bytes, size_t length, uint32_t seed);
void check_pattern(const uint8_t *bytes, size_t length, uint32_t seed);
/* Waits for the last byte, as programs do for an RDMA write, then checks them all. */
void await_pattern(const uint8_t *bytes, size_t length, uint32_t seed);
void check_poison(const uint8_t *bytes, size_t length);
