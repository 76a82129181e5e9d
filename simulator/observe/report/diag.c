// SPDX-License-Identifier: MIT
/* The rules, and which findings get out: counts all of them, and folds those that repeat. */
#include "simulator/observe/report/diag.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "simulator/observe/report/output.h"
#include "simulator/observe/report/stack.h"
#include "simulator/observe/report/suppressions.h"

enum {
	REMEMBERED = 1024,
	/* A failing loop whose values change is not an exact repeat, but must not flood stderr. */
	BURST = 20,
	BURST_SECONDS = 10,
};

static_assert(RULE_COUNT <= 64, "a set of rules is one word");

static const struct {
	const char *name;
	enum diag_level level;
	bool error_if_strict;
} rules[RULE_COUNT] = {
	[RULE_UNREACHABLE_PEER] = { "unreachable-peer", .level = LEVEL_ERROR },
	[RULE_BAD_QP_ATTR] = { "bad-qp-attr", .level = LEVEL_ERROR },
	[RULE_PROTECTION] = { "protection", .level = LEVEL_ERROR },
	[RULE_NO_RECEIVE] = { "no-receive", .level = LEVEL_ERROR },
	[RULE_SQ_OVERFLOW] = { "sq-overflow", .level = LEVEL_ERROR },
	[RULE_RQ_OVERFLOW] = { "rq-overflow", .level = LEVEL_ERROR },
	[RULE_LIMIT] = { "limit", .level = LEVEL_ERROR },
	[RULE_LENGTH] = { "length", .level = LEVEL_ERROR },
	[RULE_CQ_OVERRUN] = { "cq-overrun", .level = LEVEL_ERROR },
	[RULE_BAD_REQUEST] = { "bad-request", .level = LEVEL_ERROR },
	[RULE_BAD_COMMAND] = { "bad-command", .level = LEVEL_ERROR },
	[RULE_IN_USE] = { "in-use", .level = LEVEL_ERROR },
	[RULE_UNSUPPORTED] = { "unsupported", .level = LEVEL_ERROR },
	[RULE_DROPPED] = { "dropped", .level = LEVEL_WARNING },
	[RULE_FLUSHED] = { "flushed", .level = LEVEL_NOTE },
	[RULE_TORN_DOORBELL] = { "torn-doorbell", .level = LEVEL_ERROR },
	[RULE_BAD_BLUEFLAME] = { "bad-blueflame", .level = LEVEL_ERROR },
	[RULE_BAD_DOORBELL] = { "bad-doorbell", .level = LEVEL_ERROR },
	[RULE_UNDECODED_STORE] = { "undecoded-store", .level = LEVEL_ERROR },
	[RULE_CONNECTION] = { "connection", .level = LEVEL_ERROR },
	[RULE_IWARP_NEEDS_CM] = { "iwarp-needs-cm", .level = LEVEL_ERROR },
	[RULE_IWARP_FIRST_SEND] = { "iwarp-first-send", .level = LEVEL_ERROR },
	[RULE_NO_LOOPBACK] = { "no-loopback", .level = LEVEL_ERROR },
	[RULE_STALE_REGISTRATION] = { "stale-registration", .level = LEVEL_ERROR },
	[RULE_BUFFER_IN_FLIGHT] = { "buffer-in-flight", .level = LEVEL_ERROR },
	[RULE_MISSED_EVENT] = { "missed-event", .level = LEVEL_WARNING },
	[RULE_USE_AFTER_DESTROY] = { "use-after-destroy", .level = LEVEL_WARNING,
				     .error_if_strict = true },
	[RULE_HIDDEN_FROM_CHILD] = { "hidden-from-child", .level = LEVEL_WARNING,
				     .error_if_strict = true },
	[RULE_PRIVILEGE] = { "privilege", .level = LEVEL_WARNING, .error_if_strict = true },
	[RULE_LOCKED_MEMORY] = { "locked-memory", .level = LEVEL_WARNING, .error_if_strict = true },
	[RULE_UNPINNABLE] = { "unpinnable", .level = LEVEL_WARNING, .error_if_strict = true },
	[RULE_LEAK] = { "leak", .level = LEVEL_NOTE },
	[RULE_FAULT] = { "fault", .level = LEVEL_WARNING },
	[RULE_SETUP] = { "setup", .level = LEVEL_ERROR },
	[RULE_STOPPED_PEER] = { "stopped-peer", .level = LEVEL_WARNING },
	[RULE_MISSING_FENCE] = { "missing-fence", .level = LEVEL_WARNING, .error_if_strict = true },
	[RULE_ENDS_DISAGREE] = { "ends-disagree", .level = LEVEL_WARNING, .error_if_strict = true },
	[RULE_LUCK] = { "luck", .level = LEVEL_WARNING, .error_if_strict = true },
};

struct diag_options diag_options;

static atomic_bool muted[RULE_COUNT];
static atomic_uint in_progress;

/* Messages that differ only in their numbers. */
struct shape {
	uint64_t hash;
	time_t burst_start;
	unsigned int burst;
};

static pthread_mutex_t history_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards history */
static struct {
	uint64_t recent[REMEMBERED];
	struct shape shapes[REMEMBERED];
	unsigned long found[LEVEL_COUNT][RULE_COUNT];
	unsigned long folded[LEVEL_COUNT][RULE_COUNT];
	unsigned long suppressed[RULE_COUNT];
} history;

void diag_configure(const struct diag_options *options)
{
	if (options->check || suppressions_need_stacks())
		stacks_start();
	diag_options = *options;
}

void diag_use(const struct diag_services *services)
{
	output_services = services;
}

void diag_mute(enum diag_rule rule)
{
	muted[rule] = true;
}

enum diag_rule diag_rule_by_name(const char *name)
{
	enum diag_rule rule = 0;

	while (rule < RULE_COUNT && strcmp(rules[rule].name, name) != 0)
		rule++;
	return rule;
}

const char *diag_rule_name(enum diag_rule rule)
{
	return rules[rule].name;
}

static enum diag_level level_of(enum diag_rule rule)
{
	return rules[rule].error_if_strict && diag_options.strict ? LEVEL_ERROR : rules[rule].level;
}

static uint64_t fingerprint(const char *text, bool with_numbers)
{
	uint64_t hash = 1;

	while (*text) {
		if (!with_numbers && isdigit((unsigned char)*text))
			text += strspn(text, "0123456789abcdefx");
		else
			hash = hash * 1000003 + (unsigned char)*text++;
	}
	return hash;
}

static bool is_repeat(const struct finding *finding)
{
	const uint64_t exact =
		fingerprint(finding->message, true) + (uintptr_t)finding->origin.stack;
	const uint64_t hash = fingerprint(finding->message, false);
	struct shape *shape = &history.shapes[hash % REMEMBERED];
	const time_t now = time(NULL);

	if (history.recent[exact % REMEMBERED] == exact)
		return true;
	history.recent[exact % REMEMBERED] = exact;
	if (shape->hash != hash || now - shape->burst_start >= BURST_SECONDS)
		*shape = (struct shape){ .hash = hash, .burst_start = now };
	return shape->burst++ >= BURST;
}

static void submit(const struct finding *finding)
{
	bool first, folded;

	if (suppressions_match(finding->rule, finding->origin.stack)) {
		pthread_mutex_lock(&history_mutex);
		history.suppressed[finding->rule]++;
		pthread_mutex_unlock(&history_mutex);
		return;
	}
	pthread_mutex_lock(&history_mutex);
	first = !history.found[finding->level][finding->rule]++;
	folded = is_repeat(finding) && !first;
	history.folded[finding->level][finding->rule] += folded;
	pthread_mutex_unlock(&history_mutex);
	if (first && finding->level == LEVEL_ERROR)
		diag_tally(diag_options.tally, finding->rule);
	if (!folded)
		output_finding(finding);
}

static struct diag_origin or_here(struct diag_origin origin)
{
	return origin.label ? origin : (struct diag_origin){ "at", stack_capture() };
}

/* The finding lacks only its message and count. */
static __attribute__((format(printf, 2, 0))) void complete(struct finding finding,
							   const char *format, va_list arguments)
{
	const int saved_errno = errno;
	char message[DIAG_MESSAGE_MAX];
	const struct diag_services *const services = output_services;

	if (diag_ignores(finding.rule) || muted[finding.rule] ||
	    (finding.level == LEVEL_NOTE && !diag_options.check))
		return;
	/* Callers hold locks that other processes need, and a handler's fork() wants malloc()'s. */
	services->hold_signals();
	in_progress++;
	vsnprintf(message, sizeof(message), format, arguments);
	finding.message = message;
	finding.count = 1;
	finding.origin = or_here(finding.origin);
	submit(&finding);
	in_progress--;
	services->release_signals();
	errno = saved_errno;
}

static __attribute__((format(printf, 4, 0))) void report(enum diag_rule rule, enum diag_level level,
							 struct diag_origin origin,
							 const char *format, va_list arguments)
{
	complete((struct finding){ .rule = rule, .level = level, .origin = origin }, format,
		 arguments);
}

bool diag_is_reporting(void)
{
	return in_progress;
}

bool diag_suppresses(struct diag_origin origin, enum diag_rule rule)
{
	const int saved_errno = errno;
	const struct diag_services *const services = output_services;
	bool suppressed;

	services->hold_signals();
	suppressed = suppressions_match(rule, or_here(origin).stack);
	services->release_signals();
	errno = saved_errno;
	return suppressed;
}

void diag_report_after(struct diag_origin earlier, enum diag_rule rule, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	complete((struct finding){ .rule = rule, .level = level_of(rule), .earlier = earlier },
		 format, arguments);
	va_end(arguments);
}

void diag_report(enum diag_rule rule, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(rule, level_of(rule), (struct diag_origin){ 0 }, format, arguments);
	va_end(arguments);
}

void diag_report_from(struct diag_origin origin, enum diag_rule rule, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(rule, level_of(rule), origin, format, arguments);
	va_end(arguments);
}

void diag_warn(enum diag_rule rule, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(rule, rules[rule].level == LEVEL_NOTE ? LEVEL_NOTE : LEVEL_WARNING,
	       (struct diag_origin){ 0 }, format, arguments);
	va_end(arguments);
}

void diag_risk_from(struct diag_origin origin, enum diag_rule rule, const char *format, ...)
{
	va_list arguments;

	if (!diag_options.check)
		return;
	va_start(arguments, format);
	report(rule, diag_options.strict ? LEVEL_ERROR : LEVEL_WARNING, origin, format, arguments);
	va_end(arguments);
}

void diag_explain(enum diag_rule rule, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(rule, rules[rule].level == LEVEL_NOTE ? LEVEL_WARNING : level_of(rule),
	       (struct diag_origin){ 0 }, format, arguments);
	va_end(arguments);
}

static void output_folded(enum diag_rule rule, enum diag_level level)
{
	const unsigned long count = history.folded[level][rule];
	char message[64];

	if (!count)
		return;
	snprintf(message, sizeof(message), "%lu more like the above were folded", count);
	output_finding(&(struct finding){
		.rule = rule, .level = level, .message = message, .count = count });
	history.folded[level][rule] = 0;
}

void diag_finish(void)
{
	const int saved_errno = errno;

	pthread_mutex_lock(&history_mutex);
	for (enum diag_rule rule = 0; rule < RULE_COUNT; rule++) {
		for (enum diag_level level = 0; level < LEVEL_COUNT; level++)
			output_folded(rule, level);
	}
	if (diag_options.check)
		output_summary(history.found, history.suppressed);
	pthread_mutex_unlock(&history_mutex);
	errno = saved_errno;
}

void diag_after_fork(void)
{
	pthread_mutex_init(&history_mutex, NULL);
	in_progress = 0;
	memset(&history, 0, sizeof(history));
	stacks_after_fork();
}
