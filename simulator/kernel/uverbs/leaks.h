// SPDX-License-Identifier: MIT
/* Which objects are the program's to destroy. */
#pragma once

#include "simulator/kernel/uverbs/uverbs.h"

/* Whether a provider made it for its own use, so that the program knows nothing of it. */
bool object_is_the_providers(const struct uverbs_file *file, const struct object *object);
