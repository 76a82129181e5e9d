// SPDX-License-Identifier: MIT
/*
 * Decides which pages of a region are shared, and when they become private again.
 *
 * Pages move, in either direction, only while nothing else can be using them. A segment that no
 * region needs is idle until a sweep finds that this holds, or that the program has unmapped it.
 * A sweep reads all the mappings, so it waits until the work is shared by enough segments.
 */
#include "simulator/memory/share/sharing.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/memory/mappings/remap.h"
#include "simulator/memory/region.h"
#include "simulator/memory/share/pages.h"
#include "simulator/memory/share/snapshot.h"
#include "simulator/memory/share/survey.h"
#include "simulator/runtime/system.h"
#include "simulator/runtime/threads/thread.h"

enum {
	MAX_SERIAL = 1 << (62 - SEGMENT_SHIFT),
	/* A sweep is due when one segment in this many, or this many bytes, have become idle. */
	SWEEP_SHARE = 8,
	SWEEP_BYTES = 4 << 20,
	/* What a sweep has had to leave is tried again after at most this many deregistrations. */
	LONGEST_RETRY = 256,
};

#define LARGEST_SEGMENT (UINT64_C(1) << (SEGMENT_SHIFT - 1))

struct slot {
	uint32_t serial; /* of the latest segment here, which may have ended */
	uint32_t users;
	bool taken;
	bool seen; /* by the sweep under way, which could not move it out */
};

bool sharing_enabled;

static struct slot slots[SPACE_SEGMENTS];
static uint32_t slots_used; /* all that have ever had a segment lie below */
static uint32_t segment_count, idle_count;
/* The segments are those of a space that has ended. No more are made until they are gone. */
static bool left_over;

static const struct region **regions; /* that are live, by index */
static uint32_t region_places;
static bool list_is_short; /* for want of memory, so no page may move any more */

static struct {
	uint32_t segments;
	uint64_t bytes;
	uint32_t deregistrations;
} since_sweep;
static uint32_t retry_interval = 1;
/* How many more registrations go without a survey, after one that found too many mappings. */
static uint32_t crowded_for;

static struct slot *slot_of(uint32_t serial)
{
	return &slots[serial % SPACE_SEGMENTS];
}

static struct segment *segment_of(uint32_t serial)
{
	return &own_space->file->segments[serial % SPACE_SEGMENTS];
}

static bool list_region(const struct region *region)
{
	if (region->index >= region_places) {
		const uint32_t places = 2 * (region->index + 1);
		const struct region **grown =
			reallocarray(regions, places, sizeof(struct region *));

		if (!grown)
			return false;
		memset(grown + region_places, 0,
		       (places - region_places) * sizeof(struct region *));
		regions = grown;
		region_places = places;
	}
	regions[region->index] = region;
	return true;
}

static bool overlap(uint64_t start, uint64_t end, uint64_t other_start, uint64_t other_end)
{
	return MAX(start, other_start) < MIN(end, other_end);
}

/* Whether a peer may be copying to these addresses. */
static bool is_on_copy_path(uint64_t start, uint64_t end)
{
	for (uint32_t i = 0; i < region_places; i++) {
		const struct region *region = regions[i];

		if (region && (overlap(start, end, region->address, region->span.start) ||
			       overlap(start, end, MAX(region->address, region->span.end),
				       region->address + region->length)))
			return true;
	}
	return list_is_short;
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

/* Finds the longest run of pages that is in one segment already, or in one plain mapping. */
static struct shared_span longest_run(uint64_t start, uint64_t end, bool may_move)
{
	struct shared_span best = { 0 }, run = { 0 };
	struct vma_reader reader;
	struct vma vma;

	vma_open(&reader);
	for (; start < end && vma_next(&reader, start, &vma); start = vma.end) {
		struct shared_span part = { MAX(vma.start, start), MIN(vma.end, end),
					    segment_in_place(&vma) };

		if (part.segment)
			part.end = MIN(part.end, segment_of(part.segment)->address +
							 segment_of(part.segment)->length);
		if (part.start >= part.end ||
		    (!part.segment && !(may_move && vma_is_plain_memory(&vma))))
			continue;
		if (part.segment && run.segment == part.segment && run.end == part.start)
			run.end = part.end;
		else
			run = part;
		if (run.end - run.start > best.end - best.start)
			best = run;
	}
	vma_close(&reader);
	return best;
}

/*
 * This also rules out malloc()'s heaps, one of which has a name and the others MAP_NORESERVE. They
 * are whole only at the instant of a fork(), which is later than the child's copy is made.
 */
static bool has_special_flags(uint64_t address)
{
	struct vma_reader reader;
	struct vma vma;
	bool found;

	vma_open_with_flags(&reader);
	found = vma_next(&reader, address, &vma);
	vma_close(&reader);
	return !found || vma.flags || vma.protection_key || pages_have_policy(address);
}

static bool may_move_in(uint64_t start, uint64_t end)
{
	/* fork() writes to the thread's control block before a handler can give the child its own.
	 */
	const uint64_t thread = (uintptr_t)pthread_self();
	enum survey survey;

	if (overlap(start, end, thread - getpagesize(), thread + getpagesize()))
		return false;
	if (crowded_for) {
		crowded_for--;
		return false;
	}
	survey = survey_process();
	if (survey == SURVEY_CROWDED)
		crowded_for = SURVEY_MAPPINGS;
	return survey == SURVEY_QUIET && !is_on_copy_path(start, end) && !has_special_flags(start);
}

/*
 * The lowest free slot is taken, since a peer keeps its view of a segment until it meets the next
 * in that slot. Serials are never used again, so that it can tell the two apart.
 */
static uint32_t next_serial(void)
{
	for (uint32_t slot = 0; slot < SPACE_SEGMENTS; slot++) {
		const uint32_t serial = (slots[slot].serial ?: slot) + SPACE_SEGMENTS;

		if (!slots[slot].taken && serial < MAX_SERIAL) {
			slots[slot].serial = serial;
			slots_used = MAX(slots_used, slot + 1);
			return serial;
		}
	}
	return 0;
}

static uint32_t new_segment(uint64_t start, uint64_t end)
{
	uint32_t serial = 0;
	bool moved;

	/* A signal handler is as good as another thread. */
	signals_hold();
	moved = may_move_in(start, end) && (pages_are_started() || pages_start()) &&
		(serial = next_serial()) &&
		pages_move_in(start, end - start, segment_offset(serial));
	signals_release();
	if (!moved)
		return 0;
	remap_note_split();
	*segment_of(serial) = (struct segment){ serial, start, end - start };
	slot_of(serial)->taken = true;
	segment_count++;
	idle_count++;
	return serial;
}

static struct shared_span share(uint64_t start, uint64_t end)
{
	struct shared_span span = longest_run(start, MIN(end, start + LARGEST_SEGMENT), true);

	if (span.start < span.end && !span.segment)
		span.segment = new_segment(span.start, span.end);
	if (!span.segment && segment_count)
		span = longest_run(start, end, false);
	if (!span.segment)
		return (struct shared_span){ 0 };
	idle_count -= !slot_of(span.segment)->users++;
	return span;
}

/* The InfiniHost providers register their rings thus, and ring_pin() is about to move the pages. */
static bool is_ring(const struct region *region)
{
	return !region->iova && !(region->access & REMOTE_RIGHTS);
}

void sharing_begin(struct region *region)
{
	const uint64_t start = page_up(region->address);
	const uint64_t end = page_down(region->address + region->length);

	if (!sharing_enabled)
		return;
	if (region->backing == BACKING_PINNED && start < end && !left_over && !is_ring(region))
		region->span = share(start, end);
	list_is_short |= !list_region(region);
}

static bool is_idle(uint32_t serial)
{
	const struct slot *slot = slot_of(serial);

	return serial && slot->serial == serial && slot->taken && !slot->users;
}

static bool move_out(struct vma_reader *flags_reader, const struct vma *vma)
{
	struct vma flagged;

	return !is_on_copy_path(vma->start, vma->end) && !pages_have_policy(vma->start) &&
	       vma_next(flags_reader, vma->start, &flagged) && flagged.start == vma->start &&
	       flagged.end == vma->end && !(flagged.flags & VMA_OTHER) && pages_move_out(&flagged);
}

/* Looks everywhere, since the program may have moved the pages. Gives false if it could not. */
static bool find_idle_mappings(bool may_move)
{
	struct vma_reader reader, flags_reader;
	struct vma vma = { 0 };

	vma_open(&reader);
	vma_open_with_flags(&flags_reader);
	while (vma_next(&reader, vma.end, &vma)) {
		const uint32_t serial = pages_segment(&vma);

		if (is_idle(serial) && !(may_move && move_out(&flags_reader, &vma)))
			slot_of(serial)->seen = true;
	}
	vma_close(&flags_reader);
	vma_close(&reader);
	return !reader.error;
}

void sharing_forget(void)
{
	memset(slots, 0, slots_used * sizeof(slots[0]));
	slots_used = segment_count = idle_count = 0;
	left_over = false;
	pages_finish();
}

static void end_segment(struct slot *slot)
{
	pages_free(slot->serial);
	if (!left_over)
		segment_of(slot->serial)->serial = 0;
	slot->taken = false;
	segment_count--;
	idle_count--;
}

static void sweep(void)
{
	bool quiet, complete;

	if (!idle_count)
		return;
	signals_hold();
	quiet = survey_process() != SURVEY_BUSY;
	/* Another thread's mremap() can take a mapping past one reading unseen. */
	complete = find_idle_mappings(quiet) && (quiet || find_idle_mappings(false));
	signals_release();
	for (struct slot *slot = slots; slot < slots + slots_used; slot++) {
		if (complete && is_idle(slot->serial) && !slot->seen)
			end_segment(slot);
		slot->seen = false;
	}
	retry_interval = since_sweep.segments ? 1 : MIN(2 * retry_interval, LONGEST_RETRY);
	memset(&since_sweep, 0, sizeof(since_sweep));
	if (segment_count < SURVEY_MAPPINGS / SWEEP_SHARE)
		crowded_for = 0;
	if (left_over && !segment_count)
		sharing_forget();
}

static bool sweep_is_due(void)
{
	const uint32_t enough = segment_count / SWEEP_SHARE;

	return since_sweep.segments > enough || since_sweep.bytes >= SWEEP_BYTES ||
	       since_sweep.deregistrations >= MAX(enough + 1, retry_interval);
}

void sharing_end(struct region *region)
{
	const uint32_t serial = region->span.segment;

	if (region->index < region_places)
		regions[region->index] = NULL;
	region->span = (struct shared_span){ 0 };
	if (serial && !--slot_of(serial)->users) {
		view_drop(&own_space->views->segments[serial % SPACE_SEGMENTS]);
		idle_count++;
		since_sweep.segments++;
		since_sweep.bytes += segment_of(serial)->length;
	}
	since_sweep.deregistrations += idle_count != 0;
	if (sweep_is_due())
		sweep();
}

void sharing_withdraw(struct region *region)
{
	sharing_end(region);
	sweep();
	list_is_short |= !list_region(region);
}

void sharing_finish(void)
{
	free(regions);
	regions = NULL;
	region_places = crowded_for = 0;
	list_is_short = false;
	for (uint32_t i = 0; i < slots_used; i++)
		slots[i].users = 0;
	idle_count = segment_count;
	left_over = true;
	if (segment_count)
		sweep();
	else
		sharing_forget();
}

void sharing_before_fork(void)
{
	if (segment_count)
		snapshot_take();
}

void sharing_after_fork(bool child)
{
	snapshot_end(child);
}
