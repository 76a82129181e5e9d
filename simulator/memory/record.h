// SPDX-License-Identifier: MIT
/*
 * Doorbell records that stay where they are. Pinning moves a whole page, which is safe only while
 * the page is the provider's alone. A record from a program's own allocator shares its page with
 * whatever other threads are using, so it is read by address instead.
 */
#pragma once

#include <linux/types.h>

#include "simulator/memory/space.h"

/*
 * Loads a word of any process, before whatever the caller reads next. It may wait for the owner,
 * and gives false if the word or the owner is gone.
 */
bool record_fetch(const struct space *space, uint64_t address, __be32 *word);
