// SPDX-License-Identifier: MIT
/* Puts a model's doorbells and completions on the timeline. */
#pragma once

#include "simulator/hca/hca.h"

/* With the kernel's mutex held, before the provider maps a register page of the context. */
void hca_trace_context(struct hca_context *context);
