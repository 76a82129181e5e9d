// SPDX-License-Identifier: MIT
/* What stands behind the calls that libsofthca and the providers make for the sake of faults. */
#pragma once

#include "api/entry.h"

struct ibv_context;

/* NULL if the process has no host. */
const struct fault_api *kernel_fault_api(void);

/* Between these two, verb-fail may replace the context's operations. */
void kernel_context_opened(struct ibv_context *context);
void kernel_context_closing(struct ibv_context *context);
