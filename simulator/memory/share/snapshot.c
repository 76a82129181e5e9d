// SPDX-License-Identifier: MIT
/* Copies of the program's shared mappings, each in private memory behind a header page. */
#include "simulator/memory/share/snapshot.h"

#include "simulator/memory/share/pages.h"
#include "simulator/runtime/system.h"

struct snapshot {
	struct snapshot *next;
	struct vma vma;
};

static struct snapshot *snapshots;

static bool is_programs(const struct vma *vma)
{
	const uint32_t serial = pages_segment(vma);

	return serial && !(own_space && own_space->views->segments[serial % SPACE_SEGMENTS].start ==
						as_pointer(vma->start));
}

static bool take(const struct vma *vma)
{
	const unsigned int flags = pages_flags(vma);
	struct snapshot *snapshot;

	if (flags & VMA_DONT_FORK)
		return true;
	snapshot = (struct snapshot *)sys_mmap(0, getpagesize() + (vma->end - vma->start),
					       PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
					       -1, 0);
	if (!snapshot)
		return false;
	if (!(flags & VMA_WIPE_ON_FORK) && !pages_copy((uintptr_t)snapshot + getpagesize(), vma)) {
		sys_munmap(snapshot, getpagesize() + (vma->end - vma->start));
		return false;
	}
	*snapshot = (struct snapshot){ snapshots, *vma };
	/* No lock is inherited. */
	snapshot->vma.flags &= ~(VMA_LOCKED | VMA_LOCKED_ON_FAULT);
	snapshots = snapshot;
	return true;
}

void snapshot_take(void)
{
	struct vma_reader reader, flags_reader;
	struct vma vma = { 0 };
	bool complete = true;

	vma_open(&reader);
	vma_open_with_flags(&flags_reader);
	while (vma_next(&reader, vma.end, &vma)) {
		struct vma flagged;

		if (is_programs(&vma))
			complete &= vma_next(&flags_reader, vma.start, &flagged) &&
				    (!pages_segment(&flagged) || take(&flagged));
	}
	vma_close(&flags_reader);
	vma_close(&reader);
	if (!complete || reader.error)
		diag_report(RULE_SETUP,
			    "no memory to give a forked child its own copy of registered "
			    "memory, so it shares the parent's; run with --dma copy");
}

void snapshot_end(bool install)
{
	struct snapshot *snapshot = snapshots;

	while (snapshot) {
		const struct snapshot taken = *snapshot;
		const uint64_t length = taken.vma.end - taken.vma.start;
		const bool moved =
			install &&
			sys_replace(taken.vma.start, (uint8_t *)snapshot + getpagesize(), length);

		if (moved)
			pages_restore(&taken.vma);
		sys_munmap(snapshot, getpagesize() + (moved ? 0 : length));
		snapshot = taken.next;
	}
	snapshots = NULL;
}
