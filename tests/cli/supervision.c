// SPDX-License-Identifier: MIT
/*
 * `softhca run` and `cluster` as parents: signals, exit statuses, terminals and job control. Their
 * command is this program again, which then reports each signal that it gets as one byte.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fcntl.h>
#include <limits.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

enum {
	REPORT_FD = 9,
	PATIENCE_SECONDS = 100,
	LAST_STATUS = 17
};

static char self[PATH_MAX], fabric[32], fabric_files[64];
static bool in_cluster;

struct job {
	pid_t run;
	pid_t command;
	int reports;
	int terminal; /* the master side, or -1 */
};

static int report_signals(void)
{
	const int watched[] = { SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGCONT, SIGRTMIN + 1 };
	const pid_t pid = getpid();
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < sizeof(watched) / sizeof(watched[0]); i++)
		sigaddset(&set, watched[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	alarm(PATIENCE_SECONDS);
	if (write(REPORT_FD, &pid, sizeof(pid)) < 0)
		return 1;
	for (;;) {
		const int number = sigwaitinfo(&set, NULL);

		if (number == SIGUSR2)
			return LAST_STATUS;
		if (number > 0 && write(REPORT_FD, &(char){ number }, 1) < 0)
			return 1;
	}
}

static struct job start(bool on_terminal)
{
	struct job job = { .terminal = -1 };
	int ends[2], slave = -1;

	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	if (on_terminal)
		assert_int_equal(openpty(&job.terminal, &slave, NULL, NULL, NULL), 0);
	job.run = fork();
	if (!job.run) {
		close(job.terminal);
		if (on_terminal ? login_tty(slave) : setpgid(0, 0))
			_exit(1);
		dup2(ends[1], REPORT_FD);
		fcntl(REPORT_FD, F_SETFD, 0);
		signal(SIGTSTP, SIG_DFL);
		execl(SOFTHCA_COMMAND, "softhca", in_cluster ? "cluster" : "run", "--fabric",
		      fabric, "--", self, "report", NULL);
		_exit(1);
	}
	close(ends[1]);
	close(slave);
	job.reports = ends[0];
	assert_int_equal(read(job.reports, &job.command, sizeof(pid_t)), sizeof(pid_t));
	return job;
}

static void expect_signal(const struct job *job, int number)
{
	char got = 0;

	assert_int_equal(read(job->reports, &got, 1), 1);
	assert_int_equal(got, number);
}

static int wait_for(pid_t pid, int options)
{
	int status;

	assert_int_equal(waitpid(pid, &status, options), pid);
	return status;
}

/* The command has reported nothing more, and it and the fabric are gone. */
static void expect_end(const struct job *job, int status)
{
	char extra;

	assert_int_equal(wait_for(job->run, 0), status);
	assert_int_equal(read(job->reports, &extra, 1), 0);
	assert_int_equal(access(fabric_files, F_OK), -1);
	close(job->reports);
	close(job->terminal);
}

static void finish(const struct job *job)
{
	kill(job->run, SIGUSR2);
	expect_end(job, W_EXITCODE(LAST_STATUS, 0));
}

static void signals_and_status_are_passed_on(void **state)
{
	const int numbers[] = { SIGHUP, SIGINT, SIGUSR1, SIGRTMIN + 1 };
	const struct job job = start(false);

	(void)state;
	assert_int_equal(access(fabric_files, F_OK), 0);
	for (size_t i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++) {
		kill(job.run, numbers[i]);
		expect_signal(&job, numbers[i]);
	}
	finish(&job);
}

static void death_by_signal_is_passed_on(void **state)
{
	struct job job = start(false);

	(void)state;
	kill(job.run, SIGTERM);
	expect_end(&job, SIGTERM);
	job = start(false);
	kill(job.command, SIGKILL);
	expect_end(&job, SIGKILL);
}

static void kill_9_takes_the_command_too(void **state)
{
	const struct job job = start(false);

	(void)state;
	kill(job.run, SIGKILL);
	assert_int_equal(wait_for(job.run, 0), SIGKILL);
	if (in_cluster) {
		/* The keeper, which is the only orphan. */
		assert_true(wait(NULL) > 0);
		assert_int_equal(kill(job.command, 0), -1);
	} else {
		assert_int_equal(wait_for(job.command, 0), SIGKILL);
		/* Any later run sweeps up. */
		assert_int_equal(system(SOFTHCA_COMMAND " run --private -- true"), 0);
	}
	close(job.reports);
	assert_int_equal(access(fabric_files, F_OK), -1);
}

static void control_c_arrives_once(void **state)
{
	const struct job job = start(true);

	(void)state;
	/* While the parent is stopped, a second SIGINT cannot merge with the first. */
	kill(job.run, SIGSTOP);
	wait_for(job.run, WUNTRACED);
	assert_int_equal(write(job.terminal, "\003", 1), 1);
	expect_signal(&job, SIGINT);
	kill(job.run, SIGCONT);
	expect_signal(&job, SIGCONT);
	finish(&job);
}

static void hangup_reaches_the_command(void **state)
{
	struct job job = start(true);

	(void)state;
	close(job.terminal);
	job.terminal = -1;
	expect_signal(&job, SIGHUP);
	expect_signal(&job, SIGCONT);
	finish(&job);
}

static void the_job_stops_and_continues(void **state)
{
	const struct job job = start(false);

	(void)state;
	for (int whole_group = 0; whole_group < 2; whole_group++) {
		kill(whole_group ? -job.run : job.run, SIGTSTP);
		assert_int_equal(wait_for(job.run, WUNTRACED), W_STOPCODE(SIGTSTP));
		kill(job.run, SIGCONT);
		expect_signal(&job, SIGCONT);
	}
	finish(&job);
}

/* As when a command that reads the terminal is put in the background, and then fetched back. */
static void a_stop_that_is_over_does_not_stop_the_job(void **state)
{
	const struct job job = start(false);

	(void)state;
	kill(job.run, SIGTSTP);
	assert_int_equal(wait_for(job.run, WUNTRACED), W_STOPCODE(SIGTSTP));
	kill(job.command, SIGCONT);
	expect_signal(&job, SIGCONT);
	kill(job.command, SIGTSTP);
	usleep(100000); /* for the keeper to hear of it */
	kill(job.command, SIGCONT);
	expect_signal(&job, SIGCONT);
	kill(job.run, SIGCONT);
	expect_signal(&job, SIGCONT);
	finish(&job);
}

static void the_command_can_be_paused_alone(void **state)
{
	const struct job job = start(false);

	(void)state;
	for (int round = 0; round < 20; round++) {
		kill(job.command, SIGSTOP);
		sched_yield();
		kill(job.command, SIGCONT);
		expect_signal(&job, SIGCONT);
	}
	finish(&job);
}

int main(int argc, char **argv)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(signals_and_status_are_passed_on),
		cmocka_unit_test(death_by_signal_is_passed_on),
		cmocka_unit_test(kill_9_takes_the_command_too),
		cmocka_unit_test(control_c_arrives_once),
		cmocka_unit_test(hangup_reaches_the_command),
		cmocka_unit_test(the_job_stops_and_continues),
		cmocka_unit_test(a_stop_that_is_over_does_not_stop_the_job),
		cmocka_unit_test(the_command_can_be_paused_alone),
	};
	int failures;

	if (argc > 1)
		return report_signals();
	if (!realpath(argv[0], self))
		return 1;
	snprintf(fabric, sizeof(fabric), "supervision-%d", getpid());
	snprintf(fabric_files, sizeof(fabric_files), "/dev/shm/softhca-%u-%s", geteuid(), fabric);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	alarm(PATIENCE_SECONDS);
	failures = cmocka_run_group_tests_name("run", tests, NULL, NULL);
	in_cluster = true;
	setenv("SOFTHCA_HOSTS", "2", true);
	return failures + cmocka_run_group_tests_name("cluster", tests, NULL, NULL);
}
