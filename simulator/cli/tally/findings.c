// SPDX-License-Identifier: MIT
/* Prepares the files that findings go to, and turns an error-level finding into exit status 3. */
#include "simulator/cli/tally/findings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulator/cli/cli.h"
#include "simulator/wire/capture.h"

static int create(const char *path, int flags)
{
	const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
	const int error = errno;

	if (fd >= 0)
		return close(fd);
	complain("cannot write %s: %s", path, strerror(error));
	return -error;
}

int report_begin(const struct settings *settings)
{
	if (settings->pcap[0] &&
	    capture_open(settings->pcap, settings->origin[SETTING_PCAP] == FROM_OPTION))
		return -EIO;
	if (!settings->report[0])
		return 0;
	return create(settings->report,
		      settings->origin[SETTING_REPORT] == FROM_OPTION ? O_TRUNC : 0);
}

int tally_begin(struct tally *tally, struct settings *settings)
{
	*tally = (struct tally){ 0 };
	if (traffic_tally_begin(&tally->traffic, settings))
		return -EIO;
	return settings->check ? tally_file_make(&tally->errors, "tally", TALLY_VARIABLE) : 0;
}

static uint64_t read_rules(const char *path)
{
	FILE *file = fopen(path, "re");
	uint64_t rules = 0;

	if (!file)
		return 0;
	for (int rule; (rule = fgetc(file)) != EOF;)
		rules |= rule < RULE_COUNT ? UINT64_C(1) << rule : 0;
	fclose(file);
	return rules;
}

static int count_errors(struct tally_file *tally, const struct settings *settings, int status)
{
	char names[RULE_LIST_MAX];
	uint64_t rules;

	if (!tally->path)
		return status;
	rules = read_rules(tally->path);
	for (enum diag_rule rule = 0; tally->outer && rule < RULE_COUNT; rule++) {
		if (rules >> rule & 1)
			diag_tally(tally->outer, rule);
	}
	tally_file_remove(tally);
	if (!status && rules) {
		format_rules(rules, ", ", names);
		if (!settings->quiet)
			complain("exit status %d, for the errors that --check found: %s",
				 EXIT_FINDINGS, names);
		status = W_EXITCODE(EXIT_FINDINGS, 0);
	}
	return status;
}

int tally_end(struct tally *tally, const struct settings *settings, int status)
{
	status = count_errors(&tally->errors, settings, status);
	status = traffic_tally_end(&tally->traffic, settings, status);
	/* Even a quiet run says this, since nothing else could. */
	if (status && settings->check == CHECKS_STRICT)
		complain("the run failed under --check=strict; --seed %" PRIu64
			 " repeats the adapter's choices",
			 settings->seed);
	return status;
}
