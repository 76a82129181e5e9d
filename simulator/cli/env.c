// SPDX-License-Identifier: MIT
/* `softhca env`: the environment of a run, as commands for a POSIX shell. */
#include <stdio.h>
#include <stdlib.h>

#include "simulator/cli/cli.h"
#include "simulator/cli/environment.h"
#include "simulator/cli/faults.h"
#include "simulator/cli/tally/findings.h"

static void print_variable(const char *name, const char *value)
{
	if (!value) {
		if (getenv(name))
			printf("unset %s;\n", name);
		return;
	}
	printf("export %s='", name);
	for (; *value; value++) {
		if (*value == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*value);
	}
	puts("';");
}

/* Programs would each find this out later; now is the better time to say it. */
static bool conflicts_with_fabric(struct settings *settings)
{
	const struct fabric_host *host;
	bool conflict;

	if (fabric_join(settings->fabric, false))
		return false;
	host = fabric_host(settings->host);
	conflict = host && settings_check_host(settings, host);
	fabric_leave();
	return conflict;
}

int command_env(struct invocation *invocation)
{
	struct settings *settings = &invocation->settings;

	fabric_sweep();
	if (conflicts_with_fabric(settings)) {
		complain("%s", settings->error);
		return EXIT_CANNOT_START;
	}
	if (report_begin(settings) || env_trace_begin(settings) ||
	    environment_export(settings, print_variable))
		return EXIT_CANNOT_START;
	return EXIT_SUCCESS;
}
