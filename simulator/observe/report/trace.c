// SPDX-License-Identifier: MIT
/* Formats the events of a trace, each as one line. */
#include "simulator/observe/report/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
	NAME_SIZE = 64,
	/* Above every real thread id. */
	ADAPTER_THREAD = 1 << 22,
};

bool tracing;

static void (*append)(const char *line, size_t length);

void trace_begin(void (*sink)(const char *line, size_t length))
{
	append = sink;
	tracing = true;
}

uint64_t trace_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

/* A program may call itself anything. What JSON would have to escape becomes '?'. */
static void name_track(struct trace_track track, const char *what, const char *name)
{
	char line[TRACE_EVENT_MAX], plain[NAME_SIZE] = "";

	for (size_t i = 0; i < sizeof(plain) - 1 && name[i]; i++)
		plain[i] =
			name[i] < ' ' || name[i] > '~' || strchr("\"\\", name[i]) ? '?' : name[i];
	append(line, snprintf(line, sizeof(line),
			      "{\"ph\":\"M\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"args\":{"
			      "\"name\":\"%s\"}},\n",
			      what, track.pid, track.tid, plain));
}

struct trace_track trace_this_thread(void)
{
	static _Thread_local struct trace_track track;
	const pid_t pid = getpid();

	if (track.pid != pid) {
		const int saved_errno = errno;
		char name[NAME_SIZE] = "";

		track = (struct trace_track){ pid, gettid() };
		prctl(PR_GET_NAME, name);
		name_track(track, "thread_name", name);
		errno = saved_errno;
	}
	return track;
}

struct trace_track trace_adapter_of(pid_t pid)
{
	return (struct trace_track){ pid, ADAPTER_THREAD + pid };
}

void trace_name_process(unsigned int host)
{
	static _Atomic pid_t named;
	const pid_t pid = getpid();
	const int saved_errno = errno;
	char name[NAME_SIZE];

	if (atomic_exchange(&named, pid) == pid)
		return;
	snprintf(name, sizeof(name), "host %u: %.40s", host, program_invocation_short_name);
	name_track((struct trace_track){ pid, pid }, "process_name", name);
	name_track(trace_adapter_of(pid), "thread_name", "adapter");
	errno = saved_errno;
}

/* Times are microseconds. They are printed as integers, since %f follows the program's locale. */
void trace_write(const struct trace_event *event, const char *format, ...)
{
	const uint64_t now = trace_clock(), start = event->start ?: now;
	const uint64_t arrow = event->arrow_out ?: event->arrow_in;
	char line[TRACE_EVENT_MAX], members[TRACE_EVENT_MAX / 2], binding[64] = "";
	const int saved_errno = errno;
	va_list arguments;
	int length;

	va_start(arguments, format);
	if (vsnprintf(members, sizeof(members), format, arguments) >= (int)sizeof(members))
		members[0] = '\0';
	va_end(arguments);
	if (arrow)
		snprintf(binding, sizeof(binding), "\"bind_id\":\"%#" PRIx64 "\",\"flow_%s\":true,",
			 arrow, event->arrow_out ? "out" : "in");
	length = snprintf(line, sizeof(line),
			  "{\"ph\":\"X\",\"cat\":\"%s\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,"
			  "\"ts\":%" PRIu64 ".%03u,\"dur\":%" PRIu64 ".%03u,%s\"args\":{%s}},\n",
			  event->category, event->name, event->track.pid, event->track.tid,
			  start / 1000, (unsigned int)(start % 1000), (now - start) / 1000,
			  (unsigned int)((now - start) % 1000), binding, members);
	if (length < (int)sizeof(line))
		append(line, length);
	errno = saved_errno;
}

void trace_verb(const char *name, uint64_t start, const char *device, int result)
{
	trace_write(&(struct trace_event){ .track = trace_this_thread(),
					   .category = "verb",
					   .name = name,
					   .start = start },
		    "\"device\":\"%s\",\"result\":\"%s\"", device,
		    result ? strerrorname_np(-result) ?: "failed" : "ok");
}
