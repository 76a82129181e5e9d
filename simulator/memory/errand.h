// SPDX-License-Identifier: MIT
/*
 * Copies that a process makes on behalf of a peer, through the bounce buffer of the lane which the
 * peer holds. They serve where process_vm_writev() is denied, and let valgrind see incoming data.
 */
#pragma once

#include "simulator/memory/space.h"

/* Returns 0, -EFAULT, or -ESRCH if the owner has died. length is at most BOUNCE_BYTES. */
int errand_copy(struct space *space, unsigned int lane, bool to_owner, uint64_t address,
		uint32_t length);

/* Waits until the lane's errand is done. Returns false if the owner has died. */
bool errand_await(struct space *space, unsigned int lane);

/* Does what peers have asked of this process. Any thread may, with any lock held. */
void errands_run(void);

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
