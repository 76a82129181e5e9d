// SPDX-License-Identifier: MIT
/*
 * `softhca run`: holds the fabric while a command runs, and otherwise stays out of its way.
 *
 * Both are in one process group, so a terminal and a shell's job control see a single job.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulator/cli/cli.h"
#include "simulator/cli/environment.h"
#include "simulator/cli/faults.h"
#include "simulator/cli/findings.h"

/* What the command would have inherited without us. */
struct inheritance {
	sigset_t mask;
	sighandler_t on_child;
};

static void set_variable(const char *name, const char *value)
{
	if (value)
		setenv(name, value, true);
	else
		unsetenv(name);
}

static _Noreturn void become_command(char **command, const struct inheritance *inheritance,
				     pid_t parent)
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

/* Stops or dies, as the signal's default action says. */
static void suffer(int number)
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
static bool command_has_it_too(const siginfo_t *signal, pid_t child)
{
	if (signal->si_code != SI_KERNEL)
		return signal->si_pid == child;
	if (signal->si_signo == SIGHUP || signal->si_signo == SIGCONT)
		return getsid(0) != getpid();
	return signal->si_signo != SIGALRM;
}

/* Returns the child's wait status. All signals are blocked. */
static int supervise(pid_t child, const sigset_t *all)
{
	bool job_is_stopping = false;

	for (;;) {
		siginfo_t signal;
		int status;

		if (sigwaitinfo(all, &signal) < 0)
			continue;
		if (signal.si_signo == SIGTSTP || signal.si_signo == SIGCONT)
			job_is_stopping = signal.si_signo == SIGTSTP;
		if (signal.si_signo != SIGCHLD) {
			if (!command_has_it_too(&signal, child))
				kill(child, signal.si_signo);
			continue;
		}
		if (waitpid(child, &status, WNOHANG | WUNTRACED) != child)
			continue;
		if (!WIFSTOPPED(status))
			return status;
		/* Whoever sends SIGSTOP to the command alone would not know to wake us. */
		if (WSTOPSIG(status) != SIGSTOP || job_is_stopping)
			suffer(WSTOPSIG(status));
	}
}

/* Returns a wait status. */
static int run_child(char **command)
{
	const pid_t parent = getpid();
	struct inheritance inheritance;
	sigset_t all;
	pid_t child;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &inheritance.mask);
	inheritance.on_child = signal(SIGCHLD, SIG_DFL);
	child = fork();
	if (child < 0) {
		complain("cannot start \"%s\": %s", command[0], strerror(errno));
		return W_EXITCODE(EXIT_CANNOT_START, 0);
	}
	if (!child)
		become_command(command, &inheritance, parent);
	/* The other end of a pipe must notice when the command closes it. */
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	return supervise(child, &all);
}

int command_run(struct invocation *invocation)
{
	struct settings *settings = &invocation->settings;
	const struct fabric_host *host = settings_join(settings);
	int status = W_EXITCODE(EXIT_CANNOT_START, 0);
	char models[MODEL_LIST_MAX];
	struct tally tally;

	if (!host)
		return EXIT_CANNOT_START;
	format_host_models(host, models);
	settings->text[SETTING_HCA] = models;
	settings->models_required = false;
	if (!tally_begin(&tally, settings) && !report_begin(settings) &&
	    !run_faults_begin(settings) && !environment_export(settings, set_variable))
		status = run_child(invocation->operands);
	status = tally_end(&tally, settings, status);
	settings->text[SETTING_HCA] = NULL;
	run_faults_end(settings, status);
	fabric_leave();
	faults_report_rest();
	fabric_sweep();

	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	/* A core of ours would only get in the way of the command's. */
	prctl(PR_SET_DUMPABLE, false);
	suffer(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}
