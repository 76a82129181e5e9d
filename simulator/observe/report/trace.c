// SPDX-License-Identifier: MIT
/*
 * Each event is one write() to a file in append mode. So processes need no lock, and one that
 * crashes loses nothing, least of all its last events.
 *
 * Two locks on bytes of the file say who writes it: GATE, held while joining or leaving, and
 * MEMBERS, shared in between. Linux drops both when a process dies.
 */
#include "simulator/observe/report/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "simulator/observe/report/diag.h"

/* Every event ends with a comma, so the array needs a last element without one. */
#define OPENING "[\n"
#define CLOSING "{\"ph\":\"M\",\"name\":\"trace_end\",\"pid\":0,\"tid\":0,\"args\":{}}]\n"

enum {
	GATE,
	MEMBERS
};

enum {
	EVENT_MAX = 768,
	NAME_SIZE = 64,
	/* Perfetto needs several times a trace's size in memory, and a browser gives it 2 GB. */
	LARGEST_TRACE = 512 << 20,
	/* Room for what other threads append between one's look at the size and its write. */
	SIZE_MARGIN = 64 * EVENT_MAX,
	/* Above every real thread id. */
	ADAPTER_THREAD = 1 << 22,
	FIRST_OWN_DESCRIPTOR = 32,
};

bool tracing;

static struct {
	char path[PATH_MAX];
	int fd;
	struct stat identity;
	off_t largest;
	atomic_bool stopped;
} file;

static bool lock(int fd, int command, short type, off_t byte)
{
	struct flock range = { .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };

	while (fcntl(fd, command, &range)) {
		if (errno != EINTR)
			return false;
	}
	return true;
}

static bool is_closed(int fd, off_t size)
{
	char end[sizeof(CLOSING)] = "";

	return size >= (off_t)strlen(CLOSING) &&
	       pread(fd, end, strlen(CLOSING), size - strlen(CLOSING)) > 0 && !strcmp(end, CLOSING);
}

static bool is_opened(int fd)
{
	char start[sizeof(OPENING)] = "";

	return pread(fd, start, strlen(OPENING), 0) > 0 && !strcmp(start, OPENING);
}

/* For the only writer. Returns false with errno. */
static bool prepare(int fd, bool fresh)
{
	const off_t size = lseek(fd, 0, SEEK_END);

	if (fresh || !is_opened(fd))
		return !ftruncate(fd, 0) && write(fd, OPENING, strlen(OPENING)) > 0;
	return !is_closed(fd, size) || !ftruncate(fd, size - strlen(CLOSING));
}

static bool join(int fd, bool fresh)
{
	return lock(fd, F_OFD_SETLKW, F_WRLCK, GATE) &&
	       (!lock(fd, F_OFD_SETLK, F_WRLCK, MEMBERS) || prepare(fd, fresh)) &&
	       lock(fd, F_OFD_SETLKW, F_RDLCK, MEMBERS) && lock(fd, F_OFD_SETLK, F_UNLCK, GATE);
}

/* Returns why the file cannot be used, or NULL. */
static const char *adopt(int fd, bool fresh)
{
	if (fd < 0 || fstat(fd, &file.identity))
		return strerror(errno);
	if (!S_ISREG(file.identity.st_mode))
		return "it is not a regular file";
	if (!join(fd, fresh))
		return strerror(errno);
	/* Scripts choose low descriptors by number. */
	file.fd = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_OWN_DESCRIPTOR);
	return file.fd < 0 ? strerror(errno) : NULL;
}

int trace_open(const char *path, bool fresh)
{
	const int saved_errno = errno;
	const int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
	const char *cause = adopt(fd, fresh);
	struct rlimit limit;

	if (fd >= 0)
		close(fd);
	errno = saved_errno;
	if (cause)
		return diag_refuse(EINVAL, RULE_SETUP,
				   "--trace cannot write %.400s: %s; choose another file", path,
				   cause);
	/* Writing past the process's limit would kill it with SIGXFSZ. */
	getrlimit(RLIMIT_FSIZE, &limit);
	file.largest = limit.rlim_cur < LARGEST_TRACE ? (off_t)limit.rlim_cur : LARGEST_TRACE;
	snprintf(file.path, sizeof(file.path), "%s", path);
	tracing = true;
	return 0;
}

/* The program may have closed our descriptor, and opened a file of its own in its place. */
static bool is_ours(int fd, struct stat *status)
{
	return !fstat(fd, status) && status->st_dev == file.identity.st_dev &&
	       status->st_ino == file.identity.st_ino;
}

void trace_close(void)
{
	const int saved_errno = errno;
	struct stat status;
	int fd;

	if (!tracing)
		return;
	file.stopped = true;
	/* Not an unlock: a forked relative may hold the same open file. */
	if (is_ours(file.fd, &status))
		close(file.fd);
	fd = open(file.path, O_RDWR | O_APPEND | O_CLOEXEC);
	if (fd >= 0) {
		if (lock(fd, F_OFD_SETLKW, F_WRLCK, GATE) &&
		    lock(fd, F_OFD_SETLK, F_WRLCK, MEMBERS) && is_ours(fd, &status) &&
		    status.st_size + (off_t)strlen(CLOSING) <= file.largest &&
		    !is_closed(fd, status.st_size))
			(void)!write(fd, CLOSING, strlen(CLOSING));
		close(fd);
	}
	errno = saved_errno;
}

static void stop(const char *cause)
{
	if (!atomic_exchange(&file.stopped, true))
		diag_warn(RULE_SETUP, "this process's part of the trace %.400s ends here: %s",
			  file.path, cause);
}

/* Callers hold locks that other processes need, and libc's write() is a cancellation point. */
static void append(const char *line, size_t length)
{
	struct stat status;

	if (file.stopped)
		return;
	if (!is_ours(file.fd, &status))
		stop("the program closed its descriptor; leave descriptors above 31 open");
	else if (status.st_size + SIZE_MARGIN > file.largest)
		stop("it has reached 512 MiB, or `ulimit -f`; trace a shorter run");
	else if (syscall(SYS_write, file.fd, line, length) != (ssize_t)length)
		stop("writing to it failed; make room on its file system");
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
	char line[EVENT_MAX], plain[NAME_SIZE] = "";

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
	char line[EVENT_MAX], members[EVENT_MAX / 2], binding[64] = "";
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
