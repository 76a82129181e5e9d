// SPDX-License-Identifier: MIT
/*
 * Copies through bounce buffers in a space, which its owner fills or empties. They serve where
 * process_vm_writev() is denied or cannot name the owner, and let valgrind see incoming data.
 */
#pragma once

#include "simulator/memory/space.h"

/* Returns NULL while all are in use. */
struct bounce *bounce_get(struct space *space);
void bounce_put(struct bounce *bounce);

static inline uint8_t *bounce_buffer(const struct space *space, const struct bounce *bounce)
{
	return space->file->buffers[bounce - space->file->bounces];
}

/*
 * Has at most BOUNCE_BYTES copied. Gives -EFAULT, -ESRCH if the owner has died, or -EAGAIN if it
 * does not answer, and then nothing has been or will be copied.
 */
int bounce_copy(struct space *space, struct bounce *bounce, bool to_owner, uint64_t address,
		uint32_t length);

/* A process has died using the space: sees to it that no copy of its asking is still to come. */
void bounces_settle(struct space *space);

/* Does what peers have asked of this process. Any thread may, with any lock held. */
void bounces_serve(void);

/* How many bytes at the end of a write land last, as one aligned store. */
static inline uint32_t last_store_size(uint64_t address, uint64_t length)
{
	const uint64_t end = address + length;

	for (uint32_t size = 8; size > 1; size /= 2) {
		if (length >= size && !(end & (size - 1)))
			return size;
	}
	return 1;
}
