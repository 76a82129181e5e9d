// SPDX-License-Identifier: MIT
/*
 * Each event is one write() to a file in append mode. So processes need no lock, and one that
 * crashes loses nothing, least of all its last events.
 *
 * Two locks on bytes of the file say who writes it: GATE, held while joining or leaving, and
 * MEMBERS, shared in between. Linux drops both when a process dies.
 */
#include "simulator/runtime/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/observe/report/diag.h"
#include "simulator/observe/report/trace.h"
#include "simulator/runtime/descriptor.h"

/* Every event ends with a comma, so the array needs a last element without one. */
#define OPENING "[\n"
#define CLOSING "{\"ph\":\"M\",\"name\":\"trace_end\",\"pid\":0,\"tid\":0,\"args\":{}}]\n"

enum {
	GATE,
	MEMBERS
};

enum {
	/* Perfetto needs several times a trace's size in memory, and a browser gives it 2 GB. */
	LARGEST_TRACE = 512 << 20,
	/* Room for what other threads append between one's look at the size and its write. */
	SIZE_MARGIN = 64 * TRACE_EVENT_MAX,
};

static struct {
	char path[PATH_MAX];
	struct descriptor descriptor;
	off_t largest;
	atomic_bool stopped;
} file;

static bool lock(int fd, int command, short type, off_t byte)
{
	struct flock range = { .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };

	while (syscall(SYS_fcntl, fd, command, &range)) {
		if (errno != EINTR)
			return false;
	}
	return true;
}

static bool is_closed(int fd, off_t size)
{
	char end[sizeof(CLOSING)] = "";

	return size >= (off_t)strlen(CLOSING) &&
	       syscall(SYS_pread64, fd, end, strlen(CLOSING), size - strlen(CLOSING)) > 0 &&
	       !strcmp(end, CLOSING);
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

static void stop(const char *cause)
{
	if (!atomic_exchange(&file.stopped, true))
		diag_warn(RULE_SETUP, "this process's part of the trace %.400s ends here: %s",
			  file.path, cause);
}

/* Callers hold locks that other processes need, and libc's write() is a cancellation point. */
static void append(const char *line, size_t length)
{
	int fd;

	if (file.stopped)
		return;
	fd = descriptor_get(&file.descriptor);
	if (fd < 0) {
		stop("its descriptor is gone");
		return;
	}
	if (lseek(fd, 0, SEEK_END) + SIZE_MARGIN > file.largest)
		stop("it has reached 512 MiB, or `ulimit -f`; trace a shorter run");
	else if (syscall(SYS_write, fd, line, length) != (ssize_t)length)
		stop("writing to it failed; make room on its file system");
	descriptor_put(&file.descriptor);
}

/* Returns why the file cannot be used, or NULL. */
static const char *adopt(int fd, bool fresh)
{
	const int error = descriptor_adopt(&file.descriptor, fd);
	const char *cause = NULL;
	struct stat status;

	fd = error ?: descriptor_get(&file.descriptor);
	if (fd < 0)
		return strerror(-fd);
	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		cause = "it is not a regular file";
	else if (!join(fd, fresh))
		cause = strerror(errno);
	descriptor_put(&file.descriptor);
	if (cause)
		descriptor_close(&file.descriptor);
	return cause;
}

int trace_open(const char *path, bool fresh)
{
	const int saved_errno = errno;
	const char *cause =
		adopt(open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666), fresh);
	struct rlimit limit;

	errno = saved_errno;
	if (cause)
		return diag_refuse(EINVAL, RULE_SETUP,
				   "--trace cannot write %.400s: %s; choose another file", path,
				   cause);
	/* Writing past the process's limit would kill it with SIGXFSZ. */
	getrlimit(RLIMIT_FSIZE, &limit);
	file.largest = limit.rlim_cur < LARGEST_TRACE ? (off_t)limit.rlim_cur : LARGEST_TRACE;
	snprintf(file.path, sizeof(file.path), "%s", path);
	trace_begin(append);
	return 0;
}

static int end_if_last(void *unused)
{
	const int fd = syscall(SYS_openat, AT_FDCWD, file.path, O_RDWR | O_APPEND | O_CLOEXEC);
	struct stat status;

	(void)unused;
	if (fd < 0)
		return -errno;
	if (lock(fd, F_OFD_SETLKW, F_WRLCK, GATE) && lock(fd, F_OFD_SETLK, F_WRLCK, MEMBERS) &&
	    !syscall(SYS_fstat, fd, &status) && status.st_dev == file.descriptor.device &&
	    status.st_ino == file.descriptor.inode &&
	    status.st_size + (off_t)strlen(CLOSING) <= file.largest &&
	    !is_closed(fd, status.st_size))
		syscall(SYS_write, fd, CLOSING, strlen(CLOSING));
	syscall(SYS_close, fd);
	return 0;
}

void trace_close(void)
{
	if (!tracing)
		return;
	file.stopped = true;
	/* Not an unlock: a forked relative may hold the same open file. */
	descriptor_close(&file.descriptor);
	descriptors_run_apart(end_if_last, NULL);
}
