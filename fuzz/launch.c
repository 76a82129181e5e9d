// SPDX-License-Identifier: MIT
// Starts a target again under `softhca run`.
#include "fuzz/launch.h"

#include <limits.h>
#include <unistd.h>

#include "fuzz/fuzz.h"

#define LAUNCHED_VARIABLE "FUZZ_LAUNCHED"

static _Noreturn void run_again(const char *where, const char *models, char *const *arguments)
{
	char program[PATH_MAX];
	const char *const own[] = { SOFTHCA_COMMAND,  "run",	    where,
				    "--hca",	      models,	    "--quiet",
				    "--provider=own", "--bus=kick", "--",
				    program };
	const char **words;
	size_t count = 0;

	while (arguments[count])
		count++;
	CHECK(realpath("/proc/self/exe", program));
	CHECK((words = calloc(COUNT_OF(own) + count + 1, sizeof(*words))));
	memcpy(mempcpy(words, own, sizeof(own)), arguments, count * sizeof(*words));
	setenv(LAUNCHED_VARIABLE, "1", true);
	execv(words[0], (char *const *)words);
	perror(words[0]);
	_exit(127);
}

void launch(const char *models, char *const *argv)
{
	if (!getenv(LAUNCHED_VARIABLE))
		run_again("--private", models, argv + 1);
	unsetenv(LAUNCHED_VARIABLE);
	/* An instrumented library would not load into the symbolizer, or into libFuzzer's shell. */
	unsetenv("LD_PRELOAD");
}

void launch_second_host(const char *argument)
{
	run_again("--host=2", getenv("SOFTHCA_HCA"), (char *[]){ (char *)argument, NULL });
}
