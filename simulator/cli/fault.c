// SPDX-License-Identifier: MIT
/* `softhca fault`, and what `run` and `env` do for --fault and --trace. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "simulator/cli/cli.h"
#include "simulator/cli/faults.h"
#include "simulator/faults/faults.h"
#include "simulator/runtime/trace_file.h"

void print_fault_help(void)
{
	puts("\nKinds:\n"
	     "  drop          rate=0.05 loses that share of packets, nth=N one of them\n"
	     "  delay         time=200us, jitter=50us: each way\n"
	     "  rate          gbps=2.5 slows the link\n"
	     "  link-down     takes the host's ports down\n"
	     "  link-up       ends link-down and partition\n"
	     "  partition     cuts the host off from the others, or from peer=N, with ports up\n"
	     "  lid-change    gives the host's InfiniBand ports new LIDs\n"
	     "  device-fatal  fails the adapter under every open context\n"
	     "  wc-error      status=RETRY_EXC_ERR, nth=N, queue=send|recv: fails a work request\n"
	     "  verb-fail     verb=ibv_reg_mr, nth=N, errno=ENOMEM: fails a call\n"
	     "  cm-reject     rejects connection requests, with reason=28\n"
	     "  memlock       bytes=64K limits what a process may pin\n"
	     "  clear         ends all of the host's faults, or those of kind=KIND\n"
	     "\nMost also take after=TIME, for=TIME, host=N, device=NAME and port=N.\n"
	     "Example: softhca fault --host 2 link-down:after=100ms,for=2s");
}

static void configure_findings(const struct settings *settings)
{
	diag_configure(&(struct diag_options){
		.quiet = settings->quiet,
		.host = settings->host,
		.ignored = settings->ignored,
		.report = settings->report[0] ? settings->report : NULL,
	});
}

static int open_trace(const struct settings *settings)
{
	if (!settings->trace[0])
		return 0;
	return trace_open(settings->trace, settings->origin[SETTING_TRACE] == FROM_OPTION);
}

int env_trace_begin(const struct settings *settings)
{
	const int error = open_trace(settings);

	trace_close();
	return error;
}

int run_faults_begin(struct settings *settings)
{
	char *owner;

	if (open_trace(settings) || settings_join_faults(settings))
		return -EINVAL;
	if (!own_subject.run)
		return 0;
	owner = format_text("%" PRIu64, atomic_load(&own_subject.run));
	setenv(FAULT_OWNER_VARIABLE, owner, true);
	free(owner);
	return 0;
}

void run_faults_end(const struct settings *settings, int wait_status)
{
	configure_findings(settings);
	faults_leave(wait_status != 0);
	trace_close();
}

/* So that a mistake in one leaves all of them undone. Returns an exit status. */
static int check_all(char *const *faults, unsigned int host)
{
	char error[FAULT_ERROR_MAX];
	struct fault_spec spec;

	for (; *faults; faults++) {
		if (fault_parse(*faults, &spec, error) ||
		    (fabric && fault_check_host(&spec, host, error))) {
			complain("%s", error);
			return EXIT_USAGE;
		}
		if (fabric && !fabric_host(spec.host ?: host)) {
			complain("the fabric has no host %u for %s; `softhca status` lists its "
				 "hosts",
				 (unsigned int)(spec.host ?: host), *faults);
			return EXIT_FAILURE;
		}
	}
	return EXIT_SUCCESS;
}

static int inject_all(const struct settings *settings, char *const *faults)
{
	const int status = check_all(faults, settings->host);
	char error[FAULT_ERROR_MAX];

	if (status)
		return status;
	faults_join("", false, settings->host,
		    settings->text[SETTING_SEED] ? &settings->seed : NULL);
	for (; *faults; faults++) {
		if (fault_inject(*faults, settings->host, false, error) < 0) {
			complain("%s", error);
			return EXIT_FAILURE;
		}
	}
	return EXIT_SUCCESS;
}

int command_fault(struct invocation *invocation)
{
	const struct settings *settings = &invocation->settings;
	int status = check_all(invocation->operands, settings->host), error;

	if (status)
		return status;
	error = fabric_join(settings->fabric, false);
	if (error == -ENOENT)
		complain("fabric %s is not running; start a program on it first, or give that "
			 "program's `softhca run` the option --fault",
			 settings->fabric);
	if (error)
		return EXIT_FAILURE;
	status = inject_all(settings, invocation->operands);
	fabric_leave();
	faults_report_rest();
	return status;
}
