// SPDX-License-Identifier: MIT
/* Where findings go: stderr, the report, and the tally of the enclosing run. Private to this
 * folder. */
#pragma once

#include "simulator/observe/report/diag.h"

struct finding {
	enum diag_rule rule;
	enum diag_level level;
	const char *message;
	unsigned long count; /* how many findings it stands for */
	struct diag_origin origin;
	struct diag_origin earlier; /* a second backtrace, if it has a label */
};

extern const struct diag_services *_Atomic output_services;

void output_finding(const struct finding *finding);

void output_summary(unsigned long counts[LEVEL_COUNT][RULE_COUNT],
		    const unsigned long suppressed[RULE_COUNT]);
