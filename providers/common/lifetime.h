// SPDX-License-Identifier: MIT
// Under --check, catches verbs on objects that have been destroyed.
#pragma once

#include "providers/common/library.h"

/* Once for each plugin. Without --check it changes nothing. */
void lifetime_guard(struct provider_ops *ops);

/* free() for a block that starts with a verbs object. */
void object_free(void *block);
