// SPDX-License-Identifier: MIT
/*
 * Describes the shared mappings behind regions. It opens no file, since closing one would drop the
 * program's POSIX locks, and leaves the search for a descriptor to a peer that needs one.
 */
#include "simulator/memory/shareable/offers.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "simulator/memory/mappings/vma.h"
#include "simulator/memory/shareable/files.h"
#include "simulator/runtime/procfs.h"
#include "simulator/runtime/system.h"

static uint32_t offers_used; /* all others are free */
static uint32_t last_serial;

/* File systems in memory have no block device. A peer checks the type before it opens a file. */
static bool may_be_shareable(const struct vma *vma)
{
	return vma->shared && !major(vma->device) && (vma->protection & PROT_READ) &&
	       vma->inode != own_space->process->space.inode;
}

static uint32_t list_mappings(const struct region *region, struct shared_mapping *list,
			      uint32_t room)
{
	const uint64_t end = region->address + region->length;
	struct vma_reader reader;
	struct vma vma;
	uint32_t count = 0;

	vma_open(&reader);
	for (uint64_t address = region->address;
	     count < room && address < end && vma_next(&reader, address, &vma); address = vma.end) {
		if (may_be_shareable(&vma))
			list[count++] = (struct shared_mapping){
				.start = vma.start,
				.end = vma.end,
				.offset = vma.offset,
				.device = vma.device,
				.inode = vma.inode,
				.writable = vma.protection & PROT_WRITE,
			};
	}
	vma_close(&reader);
	return count;
}

static bool describes(const struct offer *offer, const struct shared_mapping *mapping)
{
	const struct shared_mapping *offered = &offer->mapping;

	return offer->regions && offered->start == mapping->start && offered->end == mapping->end &&
	       offered->offset == mapping->offset && offered->device == mapping->device &&
	       offered->inode == mapping->inode && offered->writable == mapping->writable;
}

/* Regions in the same mappings have the same offers, so that a peer maps them once. */
static int find_place(const struct offer *offers, const struct shared_mapping *list, uint32_t count)
{
	uint32_t vacant = 0;

	for (uint32_t first = 0; first + count <= offers_used; first++) {
		uint32_t same = 0;

		while (same < count && describes(&offers[first + same], &list[same]))
			same++;
		if (same == count)
			return (int)first;
	}
	for (uint32_t i = 0; i < offers_used && i - vacant < count; i++) {
		if (offers[i].regions)
			vacant = i + 1;
	}
	return vacant + count <= SPACE_OFFERS ? (int)vacant : -1;
}

/* Linux names a System V segment by its key. */
static bool names_segment(const char *path)
{
	return !strncmp(path, "/SYSV", 5) && strspn(path + 5, "0123456789abcdef") == 8 &&
	       !strcmp(path + 13, " (deleted)");
}

static void publish(struct offer *offer, const struct shared_mapping *mapping)
{
	char link[64];
	long length;

	snprintf(link, sizeof(link), "self/map_files/%" PRIx64 "-%" PRIx64, mapping->start,
		 mapping->end);
	length = procfs_readlink(link, offer->path, sizeof(offer->path));
	offer->path[length < 0 || (size_t)length == sizeof(offer->path) ? 0 : length] = '\0';
	offer->ipc_namespace = names_segment(offer->path) ? own_ipc_namespace() : 0;
	offer->mapping = *mapping;
	/* 0 means a free offer, and the largest a slice that is being filled in. */
	last_serial = last_serial % (UINT32_MAX - 1) + 1;
	offer->serial = last_serial;
}

void offers_begin(struct region *region)
{
	static struct shared_mapping list[SPACE_OFFERS];
	struct offer *offers = own_space->file->offers;
	const int saved_errno = errno;
	uint32_t count;
	int first;

	/* Only a copy by address notices that the program has protected its memory. */
	if (!region->has_shared_memory || diag_checks(RULE_STALE_REGISTRATION))
		return;
	count = list_mappings(region, list, ARRAY_SIZE(list));
	first = count ? find_place(offers, list, count) : -1;
	if (first >= 0) {
		for (uint32_t i = 0; i < count; i++) {
			if (!offers[first + i].regions++)
				publish(&offers[first + i], &list[i]);
		}
		offers_used = MAX(offers_used, first + count);
		region->offers = (struct offer_range){ first, count };
	}
	errno = saved_errno;
}

void offers_end(struct region *region)
{
	struct offer *offers = own_space->file->offers;

	for (uint32_t i = 0; i < region->offers.count; i++) {
		struct offer *offer = &offers[region->offers.first + i];

		if (!--offer->regions)
			offer->serial = 0;
	}
	while (offers_used && !offers[offers_used - 1].regions)
		offers_used--;
	region->offers = (struct offer_range){ 0 };
}

void offers_finish(void)
{
	offers_used = 0;
}
