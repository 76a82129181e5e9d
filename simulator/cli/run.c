// SPDX-License-Identifier: MIT
/* `softhca run`: holds the fabric while a command runs, and otherwise stays out of its way. */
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
#include "simulator/cli/supervision/supervise.h"
#include "simulator/cli/tally/findings.h"

int run_on_host(struct invocation *invocation, command_runner runner)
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
		status = runner(invocation);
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

static int run_alone(const struct invocation *invocation)
{
	return run_child(invocation->operands);
}

int command_run(struct invocation *invocation)
{
	return run_on_host(invocation, run_alone);
}
