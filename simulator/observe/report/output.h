// SPDX-License-Identifier: MIT
/* Where findings go: stderr, the report, and the tally of the enclosing run. Private to diag/. */
#pragma once

#include "simulator/observe/report/diag.h"

struct finding {
	enum diag_rule rule;
	enum diag_level level;
	const char *message;
	unsigned long count; /* how many findings it stands for */
	struct stack *stack; /* or NULL */
	const char *stack_label;
};

extern const struct diag_services *_Atomic output_services;

void output_finding(const struct finding *finding);

void output_summary(unsigned long counts[LEVEL_COUNT][RULE_COUNT]);
