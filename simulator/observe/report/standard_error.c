// SPDX-License-Identifier: MIT
/* Follows descriptor 2, and takes back the signals that a failed write to it raises. */
#include "simulator/observe/report/standard_error.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define BROKEN_PIPE (UINT64_C(1) << (SIGPIPE - 1))
#define FILE_TOO_LARGE (UINT64_C(1) << (SIGXFSZ - 1))

static atomic_bool is_closed;
/* The child of a vfork() shares our memory, but has descriptors of its own. */
static _Atomic pid_t owner;

void standard_error_write(const char *text)
{
	const uint64_t both = BROKEN_PIPE | FILE_TOO_LARGE;
	uint64_t mask = 0, pending = 0, raised = 0;

	if (is_closed)
		return;
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, &both, &mask, sizeof(mask));
	syscall(SYS_rt_sigpending, &pending, sizeof(pending));
	if (syscall(SYS_write, STDERR_FILENO, text, strlen(text)) < 0)
		raised = errno == EPIPE ? BROKEN_PIPE : errno == EFBIG ? FILE_TOO_LARGE : 0;
	/* One that was pending before is the program's. */
	if (raised & ~pending)
		syscall(SYS_rt_sigtimedwait, &raised, NULL, &(struct timespec){ 0 },
			sizeof(raised));
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}

void standard_error_set_open(bool open)
{
	if (owner == getpid())
		is_closed = !open;
}

void standard_error_start(void)
{
	owner = getpid();
	is_closed = syscall(SYS_fcntl, STDERR_FILENO, F_GETFD) < 0;
}

void standard_error_after_fork(void)
{
	owner = getpid();
}
