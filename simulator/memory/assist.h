// SPDX-License-Identifier: MIT
/* Has a peer that is spinning on an empty CQ make part of a large copy, with its own system call.
 */
#pragma once

#include "simulator/memory/space.h"

enum assist_state {
	ASSIST_IDLE,
	ASSIST_ASKED,
	ASSIST_RUNNING,
	ASSIST_DONE,
	ASSIST_FAILED,
	ASSIST_REVOKED, /* while running; its owner makes it idle */
};

/* Asks for a copy between this process's memory and the owner's. Returns false if it cannot. */
bool assist_begin(struct space *space, bool to_owner, uint64_t theirs, uint8_t *ours,
		  uint32_t length);

/* Returns true if the owner has made the copy. Otherwise it is making none, and will make none. */
bool assist_end(struct space *space);

/* A process has died using the space: returns once no copy of its asking is under way. */
void assist_settle(struct space *space);

bool assist_serve(void);

/* For the owner. Returns true if it has copied. */
static inline bool assist_poll(void)
{
	return unlikely(atomic_load_explicit(&own_space->file->assist.state,
					     memory_order_relaxed) == ASSIST_ASKED) &&
	       assist_serve();
}
