// SPDX-License-Identifier: MIT
// Starts a target again under `softhca run`.
#include "fuzz/launch.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <unistd.h>

#include "fuzz/fuzz.h"

#define LAUNCHED_VARIABLE "FUZZ_LAUNCHED"

static _Noreturn void run_again(const char *where, const char *models, enum network network,
				char *const *arguments)
{
	const bool wired = network == ISOLATED_WIRE;
	char program[PATH_MAX];
	const char *const own[] = { wired ? ISOLATE_COMMAND : NULL,
				    SOFTHCA_COMMAND,
				    "run",
				    where,
				    "--hca",
				    models,
				    wired ? "--wire=lo" : NULL,
				    "--provider=own",
				    "--bus=kick",
				    "--",
				    program };
	const char **words;
	size_t count = 0;

	while (arguments[count])
		count++;
	CHECK(realpath("/proc/self/exe", program));
	CHECK((words = calloc(COUNT_OF(own) + count + 1, sizeof(*words))));
	count = 0;
	for (size_t i = 0; i < COUNT_OF(own); i++)
		if (own[i])
			words[count++] = own[i];
	while (*arguments)
		words[count++] = *arguments++;
	setenv("SOFTHCA_QUIET", "1", false);
	setenv(LAUNCHED_VARIABLE, "1", true);
	execv(words[0], (char *const *)words);
	perror(words[0]);
	_exit(127);
}

void launch(const char *models, enum network network, char *const *argv)
{
	if (!getenv(LAUNCHED_VARIABLE))
		run_again("--private", models, network, argv + 1);
	unsetenv(LAUNCHED_VARIABLE);
	/* An instrumented library would not load into the symbolizer, or into libFuzzer's shell. */
	unsetenv("LD_PRELOAD");
}

void launch_second_host(const char *argument)
{
	run_again("--host=2", getenv("SOFTHCA_HCA"), NO_NETWORK,
		  (char *[]){ (char *)argument, NULL });
}

/* Returns the letter of the thread's state, or 0 if it is not the simulator's. */
static char simulator_state(int stat_file)
{
	char text[64] = "", state = 0;

	CHECK(pread(stat_file, text, sizeof(text) - 1, 0) > 0);
	sscanf(text, "%*s (softhca) %c", &state);
	return state;
}

static int find_simulator(void)
{
	int found = -1;
	glob_t threads;

	CHECK(!glob("/proc/self/task/*/stat", 0, NULL, &threads));
	for (size_t i = 0; i < threads.gl_pathc && found < 0; i++) {
		const int fd = open(threads.gl_pathv[i], O_RDONLY | O_CLOEXEC);

		if (simulator_state(fd))
			found = fd;
		else
			close(fd);
	}
	globfree(&threads);
	CHECK(found >= 0);
	return found;
}

/* This only makes an input do the same each time. No check relies on it. */
void await_simulator(void)
{
	static int stat_file = -1;

	if (stat_file < 0)
		stat_file = find_simulator();
	while (simulator_state(stat_file) != 'S')
		sched_yield();
}
