// SPDX-License-Identifier: MIT
/* Prints findings, and folds those that repeat. */
#include "simulator/diag/diag.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	MESSAGE_MAX = 900,
	REMEMBERED = 64,
	/* A failing loop whose values change is not an exact repeat, but must not flood stderr. */
	BURST_PER_RULE = 200,
	BURST_SECONDS = 10,
};

static const struct {
	const char *name;
	enum diag_level level;
} rules[RULE_COUNT] = {
	[RULE_UNREACHABLE_PEER] = { "unreachable-peer", LEVEL_ERROR },
	[RULE_BAD_QP_ATTR] = { "bad-qp-attr", LEVEL_ERROR },
	[RULE_PROTECTION] = { "protection", LEVEL_ERROR },
	[RULE_NO_RECEIVE] = { "no-receive", LEVEL_ERROR },
	[RULE_SQ_OVERFLOW] = { "sq-overflow", LEVEL_ERROR },
	[RULE_RQ_OVERFLOW] = { "rq-overflow", LEVEL_ERROR },
	[RULE_LIMIT] = { "limit", LEVEL_ERROR },
	[RULE_LENGTH] = { "length", LEVEL_ERROR },
	[RULE_CQ_OVERRUN] = { "cq-overrun", LEVEL_ERROR },
	[RULE_BAD_REQUEST] = { "bad-request", LEVEL_ERROR },
	[RULE_BAD_COMMAND] = { "bad-command", LEVEL_ERROR },
	[RULE_IN_USE] = { "in-use", LEVEL_ERROR },
	[RULE_UNSUPPORTED] = { "unsupported", LEVEL_ERROR },
	[RULE_DROPPED] = { "dropped", LEVEL_WARNING },
	[RULE_FLUSHED] = { "flushed", LEVEL_NOTE },
	[RULE_TORN_DOORBELL] = { "torn-doorbell", LEVEL_ERROR },
	[RULE_BAD_BLUEFLAME] = { "bad-blueflame", LEVEL_ERROR },
	[RULE_BAD_DOORBELL] = { "bad-doorbell", LEVEL_ERROR },
	[RULE_UNDECODED_STORE] = { "undecoded-store", LEVEL_ERROR },
	[RULE_CONNECTION] = { "connection", LEVEL_ERROR },
	[RULE_IWARP_NEEDS_CM] = { "iwarp-needs-cm", LEVEL_ERROR },
	[RULE_IWARP_FIRST_SEND] = { "iwarp-first-send", LEVEL_ERROR },
	[RULE_NO_LOOPBACK] = { "no-loopback", LEVEL_ERROR },
	[RULE_STALE_REGISTRATION] = { "stale-registration", LEVEL_ERROR },
	[RULE_BUFFER_IN_FLIGHT] = { "buffer-in-flight", LEVEL_ERROR },
	[RULE_MISSED_EVENT] = { "missed-event", LEVEL_WARNING },
	[RULE_LEAK] = { "leak", LEVEL_NOTE },
	[RULE_FAULT] = { "fault", LEVEL_WARNING },
	[RULE_SETUP] = { "setup", LEVEL_ERROR },
};

struct diag_options diag_options;

static pthread_mutex_t history_mutex = PTHREAD_MUTEX_INITIALIZER; /* guards history */
static struct {
	uint64_t recent[REMEMBERED];
	struct {
		time_t burst_start;
		unsigned int burst;
		unsigned long folded;
	} rules[RULE_COUNT];
} history;

void diag_configure(const struct diag_options *options)
{
	diag_options = *options;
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

static uint64_t fingerprint(const char *text)
{
	uint64_t hash = 1;

	while (*text)
		hash = hash * 1000003 + (unsigned char)*text++;
	return hash;
}

static bool fold(enum diag_rule rule, const char *message)
{
	const uint64_t hash = fingerprint(message);
	const time_t now = time(NULL);
	bool folded;

	pthread_mutex_lock(&history_mutex);
	if (now - history.rules[rule].burst_start >= BURST_SECONDS) {
		history.rules[rule].burst_start = now;
		history.rules[rule].burst = 0;
	}
	folded = history.recent[hash % REMEMBERED] == hash ||
		 history.rules[rule].burst++ >= BURST_PER_RULE;
	history.recent[hash % REMEMBERED] = hash;
	history.rules[rule].folded += folded;
	pthread_mutex_unlock(&history_mutex);
	return folded;
}

/* One write, so that lines of several processes do not mix, and no lock of stdio is needed. */
static void print(enum diag_rule rule, const char *message)
{
	char line[MESSAGE_MAX + 100];
	int length;

	if (diag_options.quiet)
		return;
	length = snprintf(line, sizeof(line), "softhca: %s: %.32s[%d]: %s\n", rules[rule].name,
			  program_invocation_short_name, getpid(), message);
	(void)!write(STDERR_FILENO, line, length);
}

static __attribute__((format(printf, 3, 0))) void report(enum diag_rule rule, enum diag_level level,
							 const char *format, va_list arguments)
{
	const int saved_errno = errno;
	char message[MESSAGE_MAX];
	int cancel_state;

	if (level == LEVEL_NOTE && !diag_options.check)
		return;
	/* Callers hold locks that other processes need, and write() is a cancellation point. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	vsnprintf(message, sizeof(message), format, arguments);
	if (!fold(rule, message))
		print(rule, message);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
}

void diag_report(enum diag_rule rule, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(rule, rules[rule].level, format, arguments);
	va_end(arguments);
}

void diag_warn(enum diag_rule rule, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(rule, rules[rule].level == LEVEL_NOTE ? LEVEL_NOTE : LEVEL_WARNING, format,
	       arguments);
	va_end(arguments);
}

void diag_finish(void)
{
	const int saved_errno = errno;
	char message[64];

	pthread_mutex_lock(&history_mutex);
	for (enum diag_rule rule = 0; rule < RULE_COUNT; rule++) {
		if (!history.rules[rule].folded)
			continue;
		snprintf(message, sizeof(message), "%lu more like the above were folded",
			 history.rules[rule].folded);
		print(rule, message);
	}
	memset(&history, 0, sizeof(history));
	pthread_mutex_unlock(&history_mutex);
	errno = saved_errno;
}

void diag_after_fork(void)
{
	pthread_mutex_init(&history_mutex, NULL);
	memset(&history, 0, sizeof(history));
}
