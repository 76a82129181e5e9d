// SPDX-License-Identifier: MIT
/* Makes madvise() act on shared pages as it would on the private ones that the program mapped. */
#include <sys/param.h>

#include "simulator/memory/share/pages.h"
#include "simulator/memory/share/sharing.h"
#include "simulator/runtime/system.h"

#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif

static bool differs_when_shared(int advice)
{
	return advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED || advice == MADV_FREE ||
	       advice == MADV_REMOVE || advice == MADV_WIPEONFORK || advice == MADV_KEEPONFORK;
}

/* Finds the first shared pages in a range, with their flags. */
static bool find_shared(uint64_t start, uint64_t end, struct vma *vma)
{
	struct vma_reader reader;
	bool found = false;

	vma_open(&reader);
	while (!found && start < end && vma_next(&reader, start, vma) && vma->start < end) {
		found = pages_segment(vma);
		start = found ? MAX(start, vma->start) : vma->end;
	}
	vma_close(&reader);
	if (!found)
		return false;
	vma_open_with_flags(&reader);
	vma_next(&reader, start, vma);
	vma_close(&reader);
	if (vma->start > start || !pages_segment(vma))
		return false;
	vma->offset += start - vma->start;
	vma->start = start;
	vma->end = MIN(vma->end, end);
	return true;
}

static int result_of(long call)
{
	return call ? errno : 0;
}

/* The adapter keeps the old pages, unless the process has no room for one more mapping. */
static int discard(const struct vma *vma, int advice, advise_function *advise)
{
	const uint64_t length = vma->end - vma->start;

	if (!pages_map_private(vma, MAP_FIXED) &&
	    syscall(SYS_madvise, vma->start, length, MADV_REMOVE))
		return errno;
	/* A registration cache may be listening. */
	return result_of(advise(as_pointer(vma->start), length, advice));
}

/* Returns 0 or an errno. */
static int advise_shared(const struct vma *vma, int advice, advise_function *advise)
{
	const bool locked = vma->flags & VMA_LOCKED;

	switch (advice) {
	case MADV_DONTNEED:
		return locked ? EINVAL : discard(vma, advice, advise);
	case MADV_DONTNEED_LOCKED:
		return discard(vma, advice, advise);
	case MADV_FREE: /* Linux too need never take the pages */
		return locked ? EINVAL : 0;
	case MADV_WIPEONFORK:
	case MADV_KEEPONFORK:
		return pages_wipe_on_fork(vma, advice == MADV_WIPEONFORK) ? 0 : EAGAIN;
	default:
		return EINVAL;
	}
}

int sharing_advise(void *start, size_t length, int advice, advise_function *advise)
{
	const int saved_errno = errno;
	uint64_t address = (uintptr_t)start;
	const uint64_t end = page_up(address + length);
	int error = 0;

	if (!pages_are_started() || !differs_when_shared(advice) || address != page_down(address) ||
	    end <= address)
		return advise(start, length, advice);
	/* Like Linux, go on past a hole, and stop at any other error. */
	while (address < end && (!error || error == ENOMEM)) {
		struct vma vma;
		const uint64_t private_end = find_shared(address, end, &vma) ? vma.start : end;

		if (address < private_end) {
			error = result_of(
					advise(as_pointer(address), private_end - address, advice))
					?: error;
			address = private_end;
		} else {
			error = advise_shared(&vma, advice, advise) ?: error;
			address = vma.end;
		}
	}
	errno = error ?: saved_errno;
	return error ? -1 : 0;
}
