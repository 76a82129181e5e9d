// SPDX-License-Identifier: MIT
/*
 * The keeper stands between softhca and a command of which nothing may be left.
 *
 * It adopts each orphan among the command's descendants, so it finds them whatever they have done
 * to their session or environment. It has a process group of its own, so that a kill -9 of the
 * whole job spares it too, while the command goes back into softhca's.
 */
#include <dirent.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulator/cli/cli.h"
#include "simulator/cli/supervision/supervise.h"

struct keeper {
	char **command;
	tidy_function tidy_up;
	pid_t parent;
	struct inheritance inheritance;
	struct relay *relay;
};

/* Only we can reap a child, so its number cannot pass to a stranger before the signal is sent. */
static bool is_child(pid_t pid)
{
	siginfo_t unused;

	return pid > 0 && !waitid(P_PID, pid, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL);
}

/* Returns how many it has killed. One that has become another user's is out of reach. */
static unsigned int kill_children(void)
{
	DIR *processes = opendir("/proc");
	unsigned int killed = 0;

	if (!processes)
		return 0;
	for (const struct dirent *entry; (entry = readdir(processes));) {
		const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		killed += is_child(pid) && !kill(pid, SIGKILL);
	}
	closedir(processes);
	return killed;
}

/* Each round makes the next generation our children. */
static void kill_descendants(void)
{
	for (unsigned int dying; (dying = kill_children());) {
		while (dying--)
			waitpid(-1, NULL, __WALL);
	}
}

/* Reaps orphans too. Returns whether the command has ended. */
static bool reap(const struct keeper *keeper)
{
	struct relay *relay = keeper->relay;
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
		if (pid != relay->command)
			continue;
		if (!WIFSTOPPED(status)) {
			relay->end = status;
			return true;
		}
		relay->stop = status;
		kill(keeper->parent, SIGCHLD);
	}
	return false;
}

/* Returns when the command or the parent has ended. */
static void watch(const struct keeper *keeper)
{
	sigset_t all;

	sigfillset(&all);
	while (getppid() == keeper->parent) {
		siginfo_t signal;

		if (sigwaitinfo(&all, &signal) < 0)
			continue;
		if (signal.si_signo != SIGCHLD)
			kill(keeper->relay->command, signal.si_signo);
		else if (reap(keeper))
			return;
	}
}

static _Noreturn void keep(const struct keeper *keeper)
{
	const pid_t self = getpid(), job = getpgrp();
	pid_t child;

	prctl(PR_SET_CHILD_SUBREAPER, true);
	prctl(PR_SET_PDEATHSIG, SIGCHLD);
	/* Or `killall -9 softhca` would take it along. */
	prctl(PR_SET_NAME, "cluster-keeper");
	setpgid(0, 0);
	child = fork();
	if (!child) {
		keeper->relay->command = getpid();
		setpgid(0, job);
		become_command(keeper->command, &keeper->inheritance, self);
	}
	if (child < 0) {
		keeper->relay->end = cannot_start(keeper->command);
	} else {
		keeper->relay->command = child;
		close(STDIN_FILENO);
		close(STDOUT_FILENO);
		watch(keeper);
	}
	kill_descendants();
	keeper->relay->has_finished = true;
	if (getppid() != keeper->parent) {
		keeper->tidy_up(true);
		fabric_leave();
	}
	_exit(EXIT_SUCCESS);
}

int run_kept_child(char **command, tidy_function tidy_up)
{
	struct keeper keeper = { .command = command, .tidy_up = tidy_up, .parent = getpid() };
	pid_t child;
	int status;

	keeper.relay = mmap(NULL, sizeof(*keeper.relay), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (keeper.relay == MAP_FAILED)
		return cannot_start(command);
	block_signals(&keeper.inheritance);
	/* For the case that it is the keeper that is killed. */
	prctl(PR_SET_CHILD_SUBREAPER, true);
	child = fork();
	if (!child)
		keep(&keeper);
	status = child < 0 ? cannot_start(command) : supervise(child, keeper.relay);
	/* Not otherwise, since we may have children from before the exec() that started us. */
	if (child > 0 && !keeper.relay->has_finished)
		kill_descendants();
	tidy_up(keeper.relay->was_told_to_end || WIFSIGNALED(status));
	munmap(keeper.relay, sizeof(*keeper.relay));
	return status;
}
