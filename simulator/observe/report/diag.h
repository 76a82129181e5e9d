// SPDX-License-Identifier: MIT
/*
 * Findings: the one line that says why the device refused or failed something.
 *
 * A message reads "what happened, with the values; what to change". Every function here keeps
 * errno, and none may be called from a signal handler that interrupted libc.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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
	RULE_USE_AFTER_DESTROY,
	RULE_HIDDEN_FROM_CHILD,
	RULE_PRIVILEGE,
	RULE_LOCKED_MEMORY,
	RULE_UNPINNABLE,
	RULE_LEAK,
	RULE_FAULT,
	RULE_SETUP,
	RULE_STOPPED_PEER,
	RULE_MISSING_FENCE,
	RULE_ENDS_DISAGREE,
	RULE_LUCK,
	RULE_COUNT
};

enum diag_level {
	LEVEL_NOTE,
	LEVEL_WARNING,
	LEVEL_ERROR,
	LEVEL_COUNT
};

enum {
	DIAG_MESSAGE_MAX = 900
};

/* `softhca run --check` names a file here, which gets a byte for each rule that finds an error. */
#define TALLY_VARIABLE "SOFTHCA_TALLY"

struct diag_options {
	bool quiet;
	bool check;
	bool strict;   /* only with check */
	uint64_t seed; /* of a strict adapter's choices */
	unsigned int host;
	uint64_t ignored;	    /* a bit for each rule */
	const char *report, *tally; /* absolute paths that stay valid, or NULL */
};

/* Set by diag_configure(), before any device exists. */
extern struct diag_options diag_options;

void diag_configure(const struct diag_options *options);

/* What findings need of runtime/, inside a program that is not softhca's own. */
struct diag_services {
	int (*run_apart)(int (*job)(void *argument), void *argument);
	void (*hold_signals)(void);
	void (*release_signals)(void);
};

void diag_use(const struct diag_services *services);

/* From now on the rule's findings would be mere consequences of one that has been reported. */
void diag_mute(enum diag_rule rule);

static inline bool diag_ignores(enum diag_rule rule)
{
	return diag_options.ignored >> rule & 1;
}

/* Whether to look for what only --check finds. */
static inline bool diag_checks(enum diag_rule rule)
{
	return unlikely(diag_options.check) && !diag_ignores(rule);
}

/* Whether what hardware may let pass is to go wrong. Ignoring a rule does not change that. */
static inline bool diag_is_strict(void)
{
	return unlikely(diag_options.strict);
}

/* Returns RULE_COUNT for an unknown name. */
enum diag_rule diag_rule_by_name(const char *name);
const char *diag_rule_name(enum diag_rule rule);

/* Reports at the rule's own level. */
void diag_report(enum diag_rule rule, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));

/* An earlier call that a finding is about. Without a label it stands for the present one. */
struct diag_origin {
	const char *label; /* such as "posted at" */
	struct stack *stack;
};

void diag_report_from(struct diag_origin origin, enum diag_rule rule, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));

/* Shows the present call, and then an earlier one that has made it wrong. */
void diag_report_after(struct diag_origin earlier, enum diag_rule rule, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));

/* Whether a thread is making a finding. Naming its backtrace can take tens of milliseconds. */
bool diag_is_reporting(void);

/* Whether a suppression would silence such a finding. */
bool diag_suppresses(struct diag_origin origin, enum diag_rule rule) __attribute__((cold));

/* Reports at no more than warning level: nothing has failed yet. */
void diag_warn(enum diag_rule rule, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));

/*
 * For a mistake that hardware may let pass, whatever the rule's own level: nothing without --check,
 * a warning with it, and an error under --check=strict.
 */
void diag_risk_from(struct diag_origin origin, enum diag_rule rule, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));
#define diag_risk(...) diag_risk_from((struct diag_origin){ 0 }, __VA_ARGS__)

/* Explains a call that has failed, and so is shown even if the rule is otherwise a note. */
void diag_explain(enum diag_rule rule, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));

/* Reports, and has the value -error, so that a refusal is one return statement. */
#define diag_refuse(error, rule, ...) (diag_report(rule, __VA_ARGS__), -(error))

/* Notes in a tally, unless the path is NULL, that the rule has found an error. */
void diag_tally(const char *path, enum diag_rule rule);

/* At exit: says how many repeats were folded, and under --check prints the summary. */
void diag_finish(void);
void diag_after_fork(void);
