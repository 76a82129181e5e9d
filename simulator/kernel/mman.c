// SPDX-License-Identifier: MIT
/*
 * Hides what --dma share and --check do to the program's mappings. Without those options the calls
 * are only passed on.
 */
#include "simulator/kernel/mman.h"

#include <sys/param.h>
#include <unistd.h>

#include "simulator/kernel/mutex.h"
#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/memory/mappings/remap.h"
#include "simulator/memory/mappings/staleness.h"
#include "simulator/memory/share/sharing.h"

/* An allocator may make these calls under the kernel's mutex, if only beside registered memory. */
static void remove_marks(uintptr_t address, size_t length)
{
	if (!marks_lie_in(address, length) || kernel_is_locked_here())
		return;
	kernel_lock();
	marks_remove(address, length);
	kernel_unlock();
}

int kernel_madvise(void *start, size_t length, int advice, const void *caller,
		   __typeof__(madvise) *next)
{
	const uintptr_t page = getpagesize();

	/* The program's own advice of this kind replaces a mark, or merges with one beside it. */
	if (advice == MADV_NORMAL)
		remove_marks((uintptr_t)start, length);
	if (advice == MADV_RANDOM || advice == MADV_SEQUENTIAL)
		remove_marks(MAX((uintptr_t)start, page) - page, length + 2 * page);
	if (advice == MADV_DONTFORK)
		uverbs_note_hidden_pages(caller);
	return sharing_advise(start, length, advice, next);
}

void *kernel_mremap(void *start, size_t old_length, size_t new_length, int flags, void *target,
		    __typeof__(mremap) *next)
{
	/* A marked page that has grown would look like a replacement. */
	if (old_length && new_length > old_length)
		remove_marks((uintptr_t)start + old_length - 1, 1);
	return remap(&(struct remapping){ start, old_length, new_length, flags, target, next });
}
