// SPDX-License-Identifier: MIT
/* The command's part in faults and traces. */
#pragma once

#include "simulator/kernel/settings.h"

/* For `softhca run`, on the joined fabric, around its command. A failure has been reported. */
int run_faults_begin(struct settings *settings);
void run_faults_end(const struct settings *settings, int wait_status);
/* For `softhca env`: starts the trace, which the shell's programs then add to. */
int env_trace_begin(const struct settings *settings);

void print_fault_help(void);
