// SPDX-License-Identifier: MIT
/*
 * Decides which pages of a region are shared, and keeps count of the regions that use each segment.
 *
 * Pages are moved only while the caller is the program's only thread. Another thread's stores could
 * be held up by write-protecting the pages meanwhile, but its system calls would fail with EFAULT.
 */
#include "simulator/memory/sharing.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "simulator/memory/pages.h"
#include "simulator/memory/region.h"
#include "simulator/memory/staleness.h"
#include "simulator/runtime/system.h"

enum {
	/* Each segment costs up to three mappings, of the 65530 that Linux allows a process. */
	SEGMENT_BUDGET = SPACE_SEGMENTS * 3 / 4,
	/* With more users than this a segment is not trimmed, since that looks at each of them. */
	TRIM_USERS = 64,
	/* Borrowed pages go back at each fork(), with all between them. */
	LARGEST_BORROWER = 16 << 20,
	MAX_SERIAL = 1 << (62 - SEGMENT_SHIFT),
};

#define LARGEST_SEGMENT (UINT64_C(1) << (SEGMENT_SHIFT - 1))

struct usage {
	uint64_t start, end; /* what is still shared */
	bool borrowed;	     /* holds other data than the regions' own */
	uint32_t users;
	uint32_t first_user; /* a region's index + 1, as are the links */
	uint32_t serial;     /* of the latest segment in this slot, which may have ended */
};

bool sharing_enabled;

static struct usage usages[SPACE_SEGMENTS];
static struct link {
	uint32_t previous, next;
} * links;
static uint32_t link_count;
static uint32_t slots_used; /* all that have ever had a segment lie below */
static atomic_uint segment_count;

static struct usage *usage_of(uint32_t serial)
{
	return &usages[serial % SPACE_SEGMENTS];
}

static struct segment *segment_of(uint32_t serial)
{
	return &own_space->file->segments[serial % SPACE_SEGMENTS];
}

static bool is_only_thread(void)
{
	struct stat status;

	/* The links are ".", "..", the caller and the service thread. */
	return !stat("/proc/self/task", &status) && status.st_nlink == 4;
}

/* Pages that Linux has pinned, as for io_uring's buffers, would go on getting that I/O. */
static bool has_pinned_pages(void)
{
	const int fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
	char text[4096] = "";
	const char *line;

	syscall(SYS_read, fd, text, sizeof(text) - 1);
	sys_close(fd);
	line = strstr(text, "\nVmPin:");
	return line && strtoul(line + strlen("\nVmPin:"), NULL, 10);
}

static bool is_alone(void)
{
	return is_only_thread() && !has_pinned_pages();
}

/* The segment that a mapping shows at the address where it was made, or 0. */
static uint32_t segment_in_place(const struct vma *vma)
{
	const uint32_t serial = pages_segment(vma);
	const struct segment *segment = segment_of(serial);

	return serial && segment->serial == serial &&
			       vma->offset - segment_offset(serial) == vma->start - segment->address
		       ? serial
		       : 0;
}

/* Finds the longest run of pages that is in one segment already, or could be moved into one. */
static struct shared_span longest_run(uint64_t start, uint64_t end, bool may_move)
{
	/* fork() writes to the thread's control block before a handler can give the child its own.
	 */
	const uint64_t thread = (uintptr_t)pthread_self();
	struct shared_span best = { 0 }, run = { 0 };
	struct vma_reader reader;
	struct vma vma;

	may_move = may_move && (thread + getpagesize() < start || thread >= end + getpagesize());
	if (vma_open(&reader))
		return best;
	for (; start < end && vma_next(&reader, start, &vma); start = vma.end) {
		struct shared_span part = { MAX(vma.start, start), MIN(vma.end, end),
					    segment_in_place(&vma) };

		if (part.segment) {
			part.start = MAX(part.start, usage_of(part.segment)->start);
			part.end = MIN(part.end, usage_of(part.segment)->end);
		}
		if (part.start >= part.end ||
		    (!part.segment && !(may_move && vma_is_plain_memory(&vma))))
			continue;
		if (run.end == part.start && run.segment == part.segment)
			run.end = part.end;
		else
			run = part;
		if (run.end - run.start > best.end - best.start)
			best = run;
	}
	vma_close(&reader);
	return best;
}

/* A signal handler is as good as another thread. */
static void block_signals(sigset_t *saved)
{
	sigset_t all;

	sigfillset(&all);
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, saved, NSIG / 8);
}

static void restore_signals(const sigset_t *saved)
{
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, saved, NULL, NSIG / 8);
}

/*
 * The lowest free slot is taken, since a peer keeps its view of a segment until it meets the next
 * in that slot. Serials are never used again: a private mapping of the file may outlive its
 * segment.
 */
static uint32_t next_serial(void)
{
	for (uint32_t slot = 0; slot < SPACE_SEGMENTS; slot++) {
		const uint32_t serial = (usages[slot].serial ?: slot) + SPACE_SEGMENTS;

		if (!usages[slot].users && serial < MAX_SERIAL) {
			usages[slot].serial = serial;
			slots_used = MAX(slots_used, slot + 1);
			return serial;
		}
	}
	return 0;
}

static uint32_t new_segment(uint64_t start, uint64_t end)
{
	const uint32_t serial = next_serial();
	sigset_t signals;
	bool moved;

	if (!serial)
		return 0;
	block_signals(&signals);
	moved = pages_move_in(start, end - start, segment_offset(serial));
	restore_signals(&signals);
	if (!moved)
		return 0;
	marks_forget(start, end - start);
	*segment_of(serial) = (struct segment){ serial, start, end - start };
	*usage_of(serial) = (struct usage){ .start = start, .end = end, .serial = serial };
	segment_count++;
	return serial;
}

static bool grow_links(uint32_t user)
{
	struct link *grown;

	if (user < link_count)
		return true;
	grown = reallocarray(links, 2 * user, sizeof(*links));
	if (!grown)
		return false;
	links = grown;
	link_count = 2 * user;
	return true;
}

static uint32_t user_of(const struct region *region)
{
	return region->index + 1;
}

static void share(struct region *region, uint64_t start, uint64_t end, unsigned int budget)
{
	const uint32_t user = user_of(region);
	const bool borrows = start < region->address || end > region->address + region->length;
	struct shared_span span;
	struct usage *usage;

	if (start >= end || !grow_links(user))
		return;
	span = longest_run(start, MIN(end, start + LARGEST_SEGMENT),
			   segment_count < budget && is_alone());
	if (span.start >= span.end ||
	    (span.segment && usage_of(span.segment)->borrowed && !borrows))
		return;
	if (!span.segment) {
		span.segment = new_segment(span.start, span.end);
		if (!span.segment)
			return;
		usage_of(span.segment)->borrowed = borrows;
	}
	region->span = span;
	usage = usage_of(span.segment);
	links[user] = (struct link){ .next = usage->first_user };
	links[usage->first_user].previous = user;
	usage->first_user = user;
	usage->users++;
}

static void share_whole_pages(struct region *region, unsigned int budget)
{
	share(region, page_up(region->address), page_down(region->address + region->length),
	      budget);
}

void sharing_begin(struct region *region)
{
	vma_start(false);
	if (!sharing_enabled)
		return;
	share_whole_pages(region, SEGMENT_BUDGET);
}

/* Gives back what lies outside [start, end). */
static void trim(uint32_t serial, uint64_t start, uint64_t end)
{
	struct usage *usage = usage_of(serial);
	const uint64_t base = segment_of(serial)->address, offset = segment_offset(serial);
	const struct usage old = *usage;
	sigset_t signals;
	bool alone;

	if (start == old.start && end == old.end)
		return;
	alone = is_only_thread();
	usage->start = start;
	usage->end = end;
	block_signals(&signals);
	if (start > old.start)
		pages_move_out(old.start, start - old.start, offset + (old.start - base), false,
			       alone);
	if (end < old.end)
		pages_move_out(end, old.end - end, offset + (end - base), true, alone);
	restore_signals(&signals);
}

void sharing_end(struct region *region)
{
	const uint32_t user = user_of(region), serial = region->span.segment;
	struct usage *usage = usage_of(serial);
	uint64_t start = usage->end, end = usage->start;

	if (!serial)
		return;
	region->span = (struct shared_span){ 0 };
	*(usage->first_user == user ? &usage->first_user : &links[links[user].previous].next) =
		links[user].next;
	links[links[user].next].previous = links[user].previous;
	if (--usage->users > TRIM_USERS)
		return;
	if (!usage->users) {
		view_drop(&own_space->views->segments[serial % SPACE_SEGMENTS]);
		trim(serial, usage->start, usage->start);
		segment_of(serial)->serial = 0;
		segment_count--;
		return;
	}
	for (uint32_t other = usage->first_user; other; other = links[other].next) {
		const struct shared_span *span = &region_at(own_space, other - 1)->span;

		start = MIN(start, span->start);
		end = MAX(end, span->end);
	}
	trim(serial, start, end);
}

void sharing_finish(void)
{
	vma_finish();
	memset(usages, 0, slots_used * sizeof(usages[0]));
	free(links);
	links = NULL;
	link_count = slots_used = 0;
	segment_count = 0;
}

void sharing_discard(void *start, size_t length)
{
	if (segment_count || pages_left_mapped)
		pages_discard((uintptr_t)start, length);
}

/* The child's libc writes to its heap before any handler runs, so that must not be shared. */
static void return_borrowed_pages(void)
{
	for (unsigned int slot = 0; slot < SPACE_SEGMENTS; slot++) {
		while (usages[slot].borrowed && usages[slot].users) {
			struct region *region = region_at(own_space, usages[slot].first_user - 1);

			sharing_end(region);
			sharing_begin(region);
		}
	}
}

void sharing_before_fork(void)
{
	if (segment_count)
		return_borrowed_pages();
	if (segment_count)
		pages_snapshot();
}

void sharing_after_fork(bool child)
{
	pages_end_snapshot(child);
}
