// SPDX-License-Identifier: MIT
/*
 * The wrapper that keeps discarded pages reading as zeros when they are shared with the adapter.
 * mmap() has none: UCX would overwrite it.
 */
#include <sys/mman.h>

#include "simulator/kernel/mutex.h"
#include "simulator/memory/sharing.h"
#include "simulator/memory/staleness.h"
#include "simulator/preload/next.h"

EXPORT int madvise(void *start, size_t length, int advice)
{
	if (advice == MADV_DONTNEED || advice == MADV_FREE) {
		const int saved_errno = errno;

		sharing_discard(start, length);
		errno = saved_errno;
	}
	/* The program's own advice of this kind replaces that which marks a region. */
	if (diag_checks(RULE_STALE_REGISTRATION) &&
	    (advice == MADV_NORMAL || advice == MADV_RANDOM || advice == MADV_SEQUENTIAL)) {
		kernel_lock();
		marks_forget((uintptr_t)start, length);
		kernel_unlock();
	}
	return NEXT(madvise)(start, length, advice);
}
