// SPDX-License-Identifier: MIT
/* Finds the extent for a ring, and keeps count of the rings in each. */
#include "simulator/memory/extent.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "simulator/runtime/system.h"

enum {
	GRANULE = 1 << 20,
	/* Extents overlap by this much, so that a small ring lies in that of its first byte. */
	OVERLAP = GRANULE / 8,
	/* A program that makes and destroys one QP after another finds its extent still mapped. */
	MOST_IDLE = 8,
};

struct usage {
	struct extent extent;
	uint32_t rings;
	TAILQ_ENTRY(usage) link; /* in idle or spare, while it has no rings */
};

static struct usage *usages[SPACE_EXTENTS];
static uint32_t usage_count = 1; /* index 0 is left out, so that no ring_ref is 0 */
static void *by_place;		 /* a tsearch() tree of those that are mapped */
static TAILQ_HEAD(, usage) idle = TAILQ_HEAD_INITIALIZER(idle), spare = TAILQ_HEAD_INITIALIZER(
									spare);
static unsigned int idle_count;

static int compare_places(const void *left, const void *right)
{
	const struct extent *a = &((const struct usage *)left)->extent;
	const struct extent *b = &((const struct usage *)right)->extent;
	const uint64_t keys[2][3] = { { a->file.inode, a->offset, a->length },
				      { b->file.inode, b->offset, b->length } };

	return memcmp(keys[0], keys[1], sizeof(keys[0]));
}

static void unmap(struct usage *usage)
{
	const uint32_t index = usage->extent.serial % SPACE_EXTENTS;

	own_space->file->extents[index].serial = 0;
	view_drop(&own_space->views->extents[index]);
	tdelete(usage, &by_place, compare_places);
	TAILQ_INSERT_HEAD(&spare, usage, link);
}

static void stop_idling(struct usage *usage)
{
	TAILQ_REMOVE(&idle, usage, link);
	idle_count--;
}

/* The latest to be freed goes first, since a peer keeps its view until it meets the next there. */
static struct usage *take_usage(void)
{
	struct usage *usage = TAILQ_FIRST(&spare);

	if (usage) {
		TAILQ_REMOVE(&spare, usage, link);
	} else if (usage_count < SPACE_EXTENTS && (usage = calloc(1, sizeof(*usage)))) {
		usage->extent.serial = usage_count;
		usages[usage_count++] = usage;
	}
	return usage;
}

static struct usage *make_extent(struct extent extent)
{
	struct usage *usage = take_usage();

	if (!usage)
		return NULL;
	extent.serial = usage->extent.serial + SPACE_EXTENTS;
	usage->extent = own_space->file->extents[extent.serial % SPACE_EXTENTS] = extent;
	if (tsearch(usage, &by_place, compare_places) && space_map_extent(own_space, extent.serial))
		return usage;
	unmap(usage);
	return NULL;
}

ring_ref extent_get(const struct remote_file *file, uint64_t offset, uint64_t length)
{
	struct usage wanted = { .extent = { .file = *file,
					    .offset = offset / GRANULE * GRANULE,
					    .length = GRANULE + OVERLAP } };
	struct usage **found, *usage;

	if (offset + length > wanted.extent.offset + wanted.extent.length) {
		wanted.extent.offset = offset;
		wanted.extent.length = length;
	}
	found = tfind(&wanted, &by_place, compare_places);
	usage = found ? *found : make_extent(wanted.extent);
	if (!usage)
		return 0;
	if (found && !usage->rings)
		stop_idling(usage);
	usage->rings++;
	return (ring_ref)usage->extent.serial << 32 | (offset - usage->extent.offset);
}

void extent_put(ring_ref ring)
{
	struct usage *usage = usages[(ring >> 32) % SPACE_EXTENTS];

	if (--usage->rings)
		return;
	TAILQ_INSERT_TAIL(&idle, usage, link);
	if (++idle_count <= MOST_IDLE)
		return;
	usage = TAILQ_FIRST(&idle);
	stop_idling(usage);
	unmap(usage);
}

uint64_t extent_file_offset(ring_ref ring)
{
	return usages[(ring >> 32) % SPACE_EXTENTS]->extent.offset + (uint32_t)ring;
}

void extents_drop(const struct remote_file *file)
{
	for (struct usage *usage = TAILQ_FIRST(&idle), *next; usage; usage = next) {
		next = TAILQ_NEXT(usage, link);
		if (usage->extent.file.inode == file->inode) {
			stop_idling(usage);
			unmap(usage);
		}
	}
}

static void keep(void *usage)
{
	(void)usage;
}

void extents_finish(void)
{
	tdestroy(by_place, keep);
	by_place = NULL;
	while (usage_count > 1)
		free(usages[--usage_count]);
	TAILQ_INIT(&idle);
	TAILQ_INIT(&spare);
	idle_count = 0;
}
