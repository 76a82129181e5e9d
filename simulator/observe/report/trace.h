// SPDX-License-Identifier: MIT
/*
 * --trace: a timeline of all processes in one file, in the JSON array format of trace events.
 * Every function keeps errno, and may be called with any lock held.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
	TRACE_EVENT_MAX = 768
};

/* Set by trace_begin(), before any device exists. */
extern bool tracing;

struct trace_track {
	pid_t pid, tid;
};

struct trace_event {
	struct trace_track track;
	const char *category, *name;  /* neither needs escaping */
	uint64_t start;		      /* from trace_clock(), or 0 for a mere moment */
	uint64_t arrow_out, arrow_in; /* one number joins two events by an arrow; 0 for none */
};

/* From now on each event goes to the sink, as a line of less than TRACE_EVENT_MAX bytes. */
void trace_begin(void (*sink)(const char *line, size_t length));

uint64_t trace_clock(void);

/* Each of the first two names its track when it is first used. */
struct trace_track trace_this_thread(void);
void trace_name_process(unsigned int host);
/* Where the adapter's own doings appear for a process, whichever process carries them out. */
struct trace_track trace_adapter_of(pid_t pid);

/* The format gives the members of the event's "args". An event with a start ends now. */
void trace_write(const struct trace_event *event, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#define trace_instant(where, kind, title, ...)                                                  \
	trace_write(                                                                            \
		&(struct trace_event){ .track = (where), .category = (kind), .name = (title) }, \
		__VA_ARGS__)

/* A call of the program's that has just ended with that result: 0 or -errno. */
void trace_verb(const char *name, uint64_t start, const char *device, int result);
