// SPDX-License-Identifier: MIT
/* Marks private memory, and compares a process's mappings with what its regions expect. */
#include "simulator/memory/staleness.h"

#include <sys/param.h>

#include "simulator/memory/pages.h"
#include "simulator/runtime/system.h"

/* Each costs up to two mappings, of the 65530 that Linux allows a process. */
enum {
	MAX_MARKS = 4096
};

static struct region *marked[MAX_MARKS];
static unsigned int mark_count;

static bool is_single_page(const struct vma *vma)
{
	return vma->end - vma->start == (uint64_t)getpagesize();
}

static bool find_own_mapping(uint64_t page, struct vma *vma)
{
	struct vma_reader reader;
	bool found;

	if (vma_open(&reader))
		return false;
	found = vma_next(&reader, page, vma) && vma->start <= page;
	vma_close(&reader);
	return found;
}

void region_mark(struct region *region)
{
	const uint64_t page = page_down(region->address);
	/* Both are only hints for reading ahead. They alternate, or neighbours would merge. */
	const int advice = page / getpagesize() % 2 ? MADV_RANDOM : MADV_SEQUENTIAL;
	struct vma vma;

	if (!diag_checks(RULE_STALE_REGISTRATION) || mark_count == MAX_MARKS ||
	    !find_own_mapping(page, &vma) ||
	    (vma.inode ? pages_segment(&vma) : !vma_is_plain_memory(&vma)))
		return;
	syscall(SYS_madvise, page, (long)getpagesize(), advice);
	if (!find_own_mapping(page, &vma) || !is_single_page(&vma))
		return;
	marked[mark_count++] = region;
	region->marked = true;
}

static void drop(unsigned int index)
{
	marked[index]->marked = false;
	marked[index] = marked[--mark_count];
}

void region_unmark(struct region *region)
{
	const uint64_t page = page_down(region->address);
	bool still_needed = false;

	if (!region->marked)
		return;
	for (unsigned int i = mark_count; i-- > 0;) {
		if (marked[i] == region)
			drop(i);
		else
			still_needed |= page_down(marked[i]->address) == page;
	}
	if (!still_needed)
		syscall(SYS_madvise, page, (long)getpagesize(), MADV_NORMAL);
}

void marks_forget(uint64_t address, uint64_t length)
{
	for (unsigned int i = mark_count; i-- > 0;) {
		if (page_down(marked[i]->address) - address < length)
			drop(i);
	}
}

void marks_finish(void)
{
	mark_count = 0;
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
	const int saved_errno = errno;
	const uint64_t end = address + length;
	enum staleness found = MEMORY_INTACT;
	struct vma_reader reader;
	struct vma vma;

	if (!(space == own_space ? vma_open(&reader) : vma_open_of(&reader, space->process->pid))) {
		/* A live process has its stack above all else, so no next mapping means no process.
		 */
		for (; !found && address < end && vma_next(&reader, address, &vma);
		     address = vma.end) {
			*where = address;
			found = compare(space, region, &vma, end, where);
		}
		vma_close(&reader);
	}
	errno = saved_errno;
	return found;
}
