// SPDX-License-Identifier: MIT
/* Marks private memory, and compares a process's mappings with what its regions expect. */
#include "simulator/memory/mappings/staleness.h"

#include <sys/param.h>

#include "simulator/memory/mappings/remap.h"
#include "simulator/memory/share/pages.h"
#include "simulator/runtime/system.h"

/* Each costs up to two mappings, of the 65530 that Linux allows a process. */
enum {
	MAX_MARKS = 4096
};

/* A free one has no page. marks_lie_in() reads the pages, and the count, without a lock. */
static struct mark {
	_Atomic uint64_t page;
	struct region *region;
} marks[MAX_MARKS];
static atomic_uint marks_used; /* all others are free */

static bool is_single_page(const struct vma *vma)
{
	return vma->end - vma->start == (uint64_t)getpagesize();
}

static bool is_mapping_by_itself(uint64_t page)
{
	struct vma vma;

	return vma_at(page, &vma) && is_single_page(&vma);
}

void region_mark(struct region *region)
{
	const uint64_t page = page_down(region->address);
	/* Both are only hints for reading ahead. They alternate, or neighbours would merge. */
	const int advice = page / getpagesize() % 2 ? MADV_RANDOM : MADV_SEQUENTIAL;
	unsigned int index = 0;
	struct vma vma;

	if (!diag_checks(RULE_STALE_REGISTRATION))
		return;
	while (index < marks_used && marks[index].page)
		index++;
	if (index == MAX_MARKS || !vma_at(page, &vma) ||
	    (vma.inode ? pages_segment(&vma) : !vma_is_plain_memory(&vma)))
		return;
	remap_note_split();
	syscall(SYS_madvise, page, (long)getpagesize(), advice);
	if (!is_mapping_by_itself(page))
		return;
	marks[index].region = region;
	marks[index].page = page;
	if (index == marks_used)
		marks_used++;
	region->marked = true;
}

static void drop(struct mark *mark)
{
	const uint64_t page = mark->page;

	mark->region->marked = false;
	mark->page = 0;
	while (marks_used && !marks[marks_used - 1].page)
		marks_used--;
	/* If the memory has been replaced, any advice there is the program's. */
	if (!marks_lie_in(page, 1) && is_mapping_by_itself(page))
		syscall(SYS_madvise, page, (long)getpagesize(), MADV_NORMAL);
}

void region_unmark(struct region *region)
{
	for (unsigned int i = 0; region->marked && i < marks_used; i++) {
		if (marks[i].page && marks[i].region == region)
			drop(&marks[i]);
	}
}

static bool lies_in(const struct mark *mark, uint64_t address, uint64_t length)
{
	const uint64_t page = mark->page;

	return page && length && page >= page_down(address) && page < address + length;
}

bool marks_lie_in(uint64_t address, uint64_t length)
{
	for (unsigned int i = 0; i < marks_used; i++) {
		if (lies_in(&marks[i], address, length))
			return true;
	}
	return false;
}

void marks_remove(uint64_t address, uint64_t length)
{
	const int saved_errno = errno;

	for (unsigned int i = 0; i < marks_used; i++) {
		if (lies_in(&marks[i], address, length))
			drop(&marks[i]);
	}
	errno = saved_errno;
}

void marks_finish(void)
{
	while (marks_used)
		marks[--marks_used].page = 0;
}

/* Whether the mapping shows, at that address, the page that the span has there. */
static bool shows_span(const struct space *space, const struct shared_span *span,
		       const struct vma *vma, uint64_t address)
{
	const struct segment *segment = &space->file->segments[span->segment % SPACE_SEGMENTS];

	return vma->shared && vma->inode == space->process->space.inode &&
	       vma->offset + (address - vma->start) ==
		       segment_offset(span->segment) + (address - segment->address);
}

static enum staleness compare(const struct space *space, const struct region *region,
			      const struct vma *vma, uint64_t end, uint64_t *where)
{
	const uint64_t first_shared = MAX(*where, region->span.start);
	const struct view *view = &space->views->segments[region->span.segment % SPACE_SEGMENTS];

	/* The adapter's own view of the pages fits just where the program has unmapped them. */
	if (vma->start > *where || (space == own_space && as_pointer(vma->start) == view->start))
		return MEMORY_UNMAPPED;
	if (region->marked && vma->start <= region->address && !is_single_page(vma))
		return MEMORY_REPLACED;
	if (first_shared >= MIN(MIN(vma->end, end), region->span.end) ||
	    shows_span(space, &region->span, vma, first_shared))
		return MEMORY_INTACT;
	*where = first_shared;
	return MEMORY_REPLACED;
}

enum staleness region_staleness(const struct space *space, const struct region *region,
				uint64_t address, uint64_t length, uint64_t *where)
{
	const uint64_t end = address + length;
	const pid_t task = space == own_space ? 0 : process_task(space->id);
	enum staleness found = MEMORY_INTACT;
	struct vma_reader reader;
	struct vma vma;

	if (region->backing != BACKING_PINNED)
		return MEMORY_INTACT;
	/* A process in another PID namespace has no name here. */
	if (space != own_space && !task)
		return MEMORY_INTACT;
	vma_open_of(&reader, task);
	/* A live process has its stack above all else, so no next mapping means no process. */
	for (; !found && address < end && vma_next(&reader, address, &vma); address = vma.end) {
		*where = address;
		found = compare(space, region, &vma, end, where);
	}
	vma_close(&reader);
	return found;
}
