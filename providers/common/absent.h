// SPDX-License-Identifier: MIT
// The verbs that an adapter lacks. libibverbs would refuse them without a word.
#pragma once

#include "providers/common/library.h"

/* Fills the gaps in a provider's table. */
void absent_fill_ops(struct provider_ops *ops);

/* The same for the verbs that no provider here has, once the context's operations are set. */
void absent_fill_context(struct ibv_context *context);
