// SPDX-License-Identifier: MIT
/*
 * Findings: the one line that says why the device refused or failed something.
 *
 * A message reads "what happened, with the values; what to change". Every function here keeps
 * errno, and none may be called from a signal handler that interrupted libc.
 */
#pragma once

#include <stdbool.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) \
	((type *)((char *)(pointer) - __builtin_offsetof(type, member)))

enum diag_rule {
	RULE_UNREACHABLE_PEER,
	RULE_BAD_QP_ATTR,
	RULE_PROTECTION,
	RULE_NO_RECEIVE,
	RULE_SQ_OVERFLOW,
	RULE_RQ_OVERFLOW,
	RULE_LIMIT,
	RULE_LENGTH,
	RULE_CQ_OVERRUN,
	RULE_BAD_REQUEST,
	RULE_BAD_COMMAND,
	RULE_IN_USE,
	RULE_UNSUPPORTED,
	RULE_DROPPED,
	RULE_FLUSHED,
	RULE_TORN_DOORBELL,
	RULE_BAD_BLUEFLAME,
	RULE_BAD_DOORBELL,
	RULE_UNDECODED_STORE,
	RULE_CONNECTION,
	RULE_IWARP_NEEDS_CM,
	RULE_IWARP_FIRST_SEND,
	RULE_NO_LOOPBACK,
	RULE_STALE_REGISTRATION,
	RULE_BUFFER_IN_FLIGHT,
	RULE_MISSED_EVENT,
	RULE_LEAK,
	RULE_FAULT,
	RULE_SETUP,
	RULE_COUNT
};

enum diag_level { LEVEL_NOTE, LEVEL_WARNING, LEVEL_ERROR };

struct diag_options {
	bool quiet;
	bool check;
};

/* Set once by diag_configure(), before any device exists. */
extern struct diag_options diag_options;

void diag_configure(const struct diag_options *options);

/* Returns RULE_COUNT for an unknown name. */
enum diag_rule diag_rule_by_name(const char *name);
const char *diag_rule_name(enum diag_rule rule);

/* Reports at the rule's own level. */
void diag_report(enum diag_rule rule, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));

/* Reports at no more than warning level: nothing has failed yet. */
void diag_warn(enum diag_rule rule, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));

/* Reports, and has the value -error, so that a refusal is one return statement. */
#define diag_refuse(error, rule, ...) (diag_report(rule, __VA_ARGS__), -(error))

/* Says how many repeats were folded. Called when the process is done with RDMA. */
void diag_finish(void);
void diag_after_fork(void);
