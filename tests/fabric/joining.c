// SPDX-License-Identifier: MIT
/*
 * Stops a process at each system call of joining and leaving a fabric in turn. Another must get in
 * meanwhile, and the first must then find that same fabric, or be killed and leave nothing behind.
 */
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulator/faults/faults.h"

enum {
	PATIENCE = 60, /* seconds */
	EXIT_SKIP = 77
};

#define REQUIRE(condition) require(condition, #condition)

static char name[32];
static unsigned int stop_at;
static atomic_bool *second_is_in;

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "with a process stopped at step %u: not %s\n", stop_at, what);
	_exit(EXIT_FAILURE);
}

static void join(unsigned int number)
{
	const struct adapter_spec spec = { .ports = 2, .name = "mlx4_" };
	struct fabric_host *host;

	REQUIRE(!fabric_join(name, true));
	REQUIRE(!fabric_add_host(1, &spec, 1, NULL, &host));
	REQUIRE(!fabric_add_host(number, &spec, 1, NULL, &host));
}

static _Noreturn void be_first(void)
{
	char error[FAULT_ERROR_MAX];

	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
		_exit(EXIT_SKIP);
	raise(SIGSTOP);
	join(2);
	REQUIRE(fault_inject("link-down", 2, true, error) >= 0);
	REQUIRE(!*second_is_in || fabric_host(3));
	fabric_leave();
	_exit(EXIT_SUCCESS);
}

static _Noreturn void be_second(void)
{
	char error[FAULT_ERROR_MAX];

	alarm(PATIENCE);
	join(3);
	REQUIRE(fault_inject("link-down", 1, false, error) >= 0);
	REQUIRE(!fabric_host(1)->adapters[0].ports[0].up);
	*second_is_in = true;
	raise(SIGSTOP);
	REQUIRE(!fabric_has_ended() && !access(fabric_directory(), F_OK));
	/* The first has gone, and its fault with it. */
	faults_settle();
	REQUIRE(!fabric_host(2) || fabric_host(2)->adapters[0].ports[0].up);
	fabric_leave();
	REQUIRE(fabric_has_ended());
	_exit(EXIT_SUCCESS);
}

static void resume(pid_t thread)
{
	ptrace(PTRACE_SYSCALL, thread, NULL, NULL);
}

/* Lets the process's threads take that many steps. Returns the one that is left stopped, or 0. */
static pid_t trace(pid_t process, unsigned int steps, bool killed)
{
	for (;;) {
		int status;
		const pid_t thread = waitpid(-1, &status, __WALL);

		REQUIRE(thread > 0);
		if (WIFSTOPPED(status) && !steps--)
			return thread;
		if (WIFSTOPPED(status)) {
			ptrace(PTRACE_SETOPTIONS, thread, NULL,
			       PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
			resume(thread);
		} else if (thread == process) {
			if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIP) {
				puts("skipped: this user may not trace its children");
				exit(EXIT_SKIP);
			}
			REQUIRE(killed || !status);
			return 0;
		}
	}
}

static pid_t start(void (*role)(void))
{
	const pid_t child = fork();

	REQUIRE(child >= 0);
	if (!child)
		role();
	return child;
}

/* Returns false if the first process has ended before that step. */
static bool run_round(bool killed)
{
	pid_t first, second, thread;
	int status;

	*second_is_in = false;
	first = start(be_first);
	thread = trace(first, stop_at, false);
	if (!thread)
		return false;
	second = start(be_second);
	REQUIRE(waitpid(second, &status, WUNTRACED) == second && WIFSTOPPED(status));
	if (killed)
		kill(first, SIGKILL);
	else
		resume(thread);
	trace(first, UINT32_MAX, killed);
	kill(second, SIGCONT);
	REQUIRE(waitpid(second, &status, 0) == second && !status);
	return true;
}

int main(void)
{
	char pattern[64];
	glob_t left;

	snprintf(name, sizeof(name), "joining-%d", getpid());
	snprintf(pattern, sizeof(pattern), FABRIC_ROOT "/softhca-*-%s", name);
	second_is_in = mmap(NULL, sizeof(*second_is_in), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	REQUIRE(second_is_in != MAP_FAILED);
	/* A call stops its thread twice, so each is tried both ways. */
	while (run_round(stop_at % 2)) {
		REQUIRE(glob(pattern, 0, NULL, &left) == GLOB_NOMATCH);
		stop_at++;
	}
	REQUIRE(stop_at > 50);
	fabric_sweep();
	printf("%u steps\n", stop_at);
	return EXIT_SUCCESS;
}
