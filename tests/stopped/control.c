// SPDX-License-Identifier: MIT
/* Signals another end, and reads in /proc whether it has stopped. */
#include "tests/stopped/control.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

pid_t swap_pids(struct end *e, unsigned peer)
{
	const pid_t mine = getpid();
	pid_t theirs;

	end_swap(e, peer, &mine, &theirs, sizeof(mine));
	return theirs;
}

static bool thread_runs(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[512];
	bool runs;

	if (!file)
		return false;
	runs = fgets(line, sizeof(line), file) && strrchr(line, ')')[2] != 'T';
	fclose(file);
	return runs;
}

static bool is_stopped(pid_t pid)
{
	bool stopped = true;
	char pattern[64];
	glob_t threads;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/stat", pid);
	OK(glob(pattern, 0, NULL, &threads));
	for (size_t i = 0; i < threads.gl_pathc; i++)
		stopped &= !thread_runs(threads.gl_pathv[i]);
	globfree(&threads);
	return stopped;
}

void stop_process(pid_t pid)
{
	OK(kill(pid, SIGSTOP));
	AWAIT(is_stopped(pid));
}

void continue_process(pid_t pid)
{
	OK(kill(pid, SIGCONT));
}
