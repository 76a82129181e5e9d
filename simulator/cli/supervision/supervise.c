// SPDX-License-Identifier: MIT
/*
 * Runs a command, and passes signals down to it and its stops up.
 *
 * Both are in one process group, so a terminal and a shell's job control see a single job.
 */
#include "simulator/cli/supervision/supervise.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulator/cli/cli.h"

_Noreturn void become_command(char **command, const struct inheritance *inheritance, pid_t parent)
{
	int error;

	/* kill -9 cannot be passed on, so Linux does it. The parent may already be gone. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_CANNOT_START);
	signal(SIGCHLD, inheritance->on_child);
	sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
	execvp(command[0], command);
	error = errno;
	complain("cannot run \"%s\": %s", command[0], strerror(error));
	_exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

void suffer(int number)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	signal(number, SIG_DFL);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
}

/*
 * The terminal signals the whole group, and so does a command that calls kill(0). The exception is
 * a hangup, of which only the session's leader hears.
 */
static bool command_has_it_too(const siginfo_t *signal, pid_t command)
{
	if (signal->si_code != SI_KERNEL)
		return signal->si_pid == command;
	if (signal->si_signo == SIGHUP || signal->si_signo == SIGCONT)
		return getsid(0) != getpid();
	return signal->si_signo != SIGALRM;
}

/* A blocked signal arrives even if the job was started to ignore it, as by nohup. */
static bool asks_to_end(int number)
{
	struct sigaction action;

	return (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM) &&
	       !sigaction(number, NULL, &action) && action.sa_handler != SIG_IGN;
}

/* waitpid() forgets a stop that is over, but a relay keeps it for as long as we are stopped. */
static bool has_continued(pid_t command)
{
	char path[sizeof("/proc/-2147483648/stat")], line[64] = "";
	const char *after_name;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/stat", command);
	file = fopen(path, "re");
	if (!file)
		return false;
	after_name = fread(line, 1, sizeof(line) - 1, file) ? strrchr(line, ')') : NULL;
	fclose(file);
	return after_name && strchr("RSD", after_name[2]);
}

static bool has_news(pid_t child, struct relay *relay, int *status)
{
	if (waitpid(child, status, WNOHANG | WUNTRACED) == child) {
		if (relay && WIFEXITED(*status))
			*status = relay->end;
		return true;
	}
	*status = relay ? atomic_exchange(&relay->stop, 0) : 0;
	return *status && !has_continued(relay->command);
}

int supervise(pid_t child, struct relay *relay)
{
	bool job_is_stopping = false;
	sigset_t all;

	/* The other end of a pipe must notice when the command closes it. */
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	sigfillset(&all);
	for (;;) {
		siginfo_t signal;
		int status;

		if (sigwaitinfo(&all, &signal) < 0)
			continue;
		if (signal.si_signo == SIGTSTP || signal.si_signo == SIGCONT)
			job_is_stopping = signal.si_signo == SIGTSTP;
		if (relay && asks_to_end(signal.si_signo))
			relay->was_told_to_end = true;
		if (signal.si_signo != SIGCHLD) {
			if (!command_has_it_too(&signal, relay ? relay->command : child))
				kill(child, signal.si_signo);
			continue;
		}
		if (!has_news(child, relay, &status))
			continue;
		if (!WIFSTOPPED(status))
			return status;
		/* Whoever sends SIGSTOP to the command alone would not know to wake us. */
		if (WSTOPSIG(status) != SIGSTOP || job_is_stopping)
			suffer(WSTOPSIG(status));
	}
}

void block_signals(struct inheritance *inheritance)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &inheritance->mask);
	inheritance->on_child = signal(SIGCHLD, SIG_DFL);
}

int cannot_start(char **command)
{
	complain("cannot start \"%s\": %s", command[0], strerror(errno));
	return W_EXITCODE(EXIT_CANNOT_START, 0);
}

int run_child(char **command)
{
	const pid_t parent = getpid();
	struct inheritance inheritance;
	pid_t child;

	block_signals(&inheritance);
	child = fork();
	if (child < 0)
		return cannot_start(command);
	if (!child)
		become_command(command, &inheritance, parent);
	return supervise(child, NULL);
}
