// SPDX-License-Identifier: MIT
/* The commands of `softhca`, and what they share. */
#pragma once

#include "simulator/kernel/settings.h"

enum {
	EXIT_USAGE = 2,
	EXIT_FINDINGS = 3,
	EXIT_NO_TRAFFIC = 4,
	/* The next three are as in env(1). */
	EXIT_CANNOT_START = 125,
	EXIT_CANNOT_EXECUTE = 126,
	EXIT_NOT_FOUND = 127,
};

struct invocation {
	struct settings settings;
	bool json;
	bool watch;
	const char *hosts_text; /* what -n gave, or NULL */
	unsigned int hosts;	/* of a cluster */
	char **operands;	/* ends with NULL */
};

/* Each returns the exit status. */
int command_run(struct invocation *invocation);
int command_cluster(struct invocation *invocation);
int command_env(struct invocation *invocation);
int command_status(struct invocation *invocation);
int command_fault(struct invocation *invocation);
int command_doctor(struct invocation *invocation);

/* Runs the operands in the present environment, and returns their wait status. */
typedef int (*command_runner)(const struct invocation *invocation);

/* All that `run` does before and after its command. Returns the exit status. */
int run_on_host(struct invocation *invocation, command_runner runner);

/* Prints "softhca: MESSAGE" on stderr. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* asprintf() that exits when there is no memory. */
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
