// SPDX-License-Identifier: MIT
/* Registers and deregisters memory, and explains what a key does not allow. */
#include "simulator/memory/region.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "simulator/memory/sharing.h"
#include "simulator/memory/staleness.h"
#include "simulator/memory/vma.h"
#include "simulator/runtime/ids.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/system.h"

enum {
	WRITE_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND
};

static struct ids indexes;

static uint32_t index_of(const struct region *region)
{
	return region - own_space->file->regions;
}

static int new_entry(bool constant_tag, struct region **entry, uint32_t *key)
{
	struct space_file *file = own_space->file;
	const int index = ids_take(&indexes, SPACE_REGIONS);

	if (index < 0)
		return diag_refuse(ENOMEM, RULE_LIMIT,
				   "the process has %d regions and windows; deregister some first",
				   SPACE_REGIONS);
	*entry = &file->regions[index];
	*key = (file->first_key_index + index) << 8 |
	       (constant_tag ? 0xff : ((*entry)->key + 1) & 0xff);
	file->region_count = indexes.issued;
	return 0;
}

/* Pinning would fail on the same pages. */
static int check_mapped(const struct registration *wanted)
{
	const int protection = wanted->access & WRITE_RIGHTS ? PROT_WRITE : PROT_READ;
	const uint64_t end = wanted->address + wanted->length;
	uint64_t address = wanted->address;
	struct vma_reader reader;
	struct vma vma;
	bool mapped = true;
	const int error = vma_open(&reader);

	if (error)
		return diag_refuse(-error, RULE_SETUP,
				   "cannot read /proc/self/maps: %s; see `softhca doctor`",
				   strerror(-error));
	while (address < end &&
	       (mapped = vma_next(&reader, address, &vma) && vma.start <= address) &&
	       (vma.protection & protection))
		address = vma.end;
	vma_close(&reader);
	if (address >= end)
		return 0;
	return diag_refuse(EFAULT, RULE_PROTECTION,
			   "cannot register %" PRIu64 " bytes at %#" PRIx64 ": %#" PRIx64
			   " is not %s; %s",
			   wanted->length, wanted->address, address,
			   !mapped		      ? "mapped"
			   : protection == PROT_WRITE ? "writable"
						      : "readable",
			   mapped && protection == PROT_WRITE ? "register it without write access"
							      : "check the address and length");
}

static int check_registration(const struct registration *wanted)
{
	if (!wanted->length || page_up(wanted->address + wanted->length) < wanted->address ||
	    wanted->address + wanted->length < wanted->address ||
	    wanted->iova + (wanted->length - 1) < wanted->iova)
		return diag_refuse(EINVAL, RULE_PROTECTION,
				   "cannot register %" PRIu64 " bytes at %#" PRIx64
				   "; a region is not empty, and does not wrap around",
				   wanted->length, wanted->address);
	if ((wanted->address ^ wanted->iova) & (getpagesize() - 1))
		return diag_refuse(EINVAL, RULE_PROTECTION,
				   "address %#" PRIx64 " and iova %#" PRIx64
				   " lie at different offsets "
				   "in their pages; choose an iova with the same low bits",
				   wanted->address, wanted->iova);
	if ((wanted->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(wanted->access & IBV_ACCESS_LOCAL_WRITE))
		return diag_refuse(EINVAL, RULE_PROTECTION,
				   "access %#x lets peers write but not the adapter; add "
				   "IBV_ACCESS_LOCAL_WRITE",
				   wanted->access);
	return check_mapped(wanted);
}

/* Moving pages and changing a region both need the adapter to stand still. */
static void freeze(void)
{
	service_pause();
	space_halt();
}

static void thaw(void)
{
	space_resume();
	service_resume();
}

static void fill(struct region *region, uint32_t key, const struct registration *wanted)
{
	*region = (struct region){ .key = key,
				   .pd = wanted->pd,
				   .home_pd = wanted->pd,
				   .iova = wanted->iova,
				   .length = wanted->length,
				   .address = wanted->address,
				   .access = wanted->access,
				   .kind = REGION_MEMORY };
	sharing_begin(region);
	region_mark(region);
}

int region_register(const struct registration *registration, struct region **region)
{
	uint32_t key;
	int error = check_registration(registration);

	if (!error)
		error = new_entry(registration->constant_tag, region, &key);
	if (error)
		return error;
	freeze();
	fill(*region, key, registration);
	thaw();
	return 0;
}

static int check_no_windows(const struct region *region)
{
	if (!region->windows)
		return 0;
	return diag_refuse(
		EBUSY, RULE_IN_USE,
		"%u windows are bound to the region with key %#x; deallocate or invalidate "
		"them first",
		region->windows, region->key);
}

int region_reregister(struct region *region, const struct registration *registration)
{
	int error = check_registration(registration);

	if (error)
		return error;
	freeze();
	error = check_no_windows(region);
	if (!error) {
		region_unmark(region);
		sharing_end(region);
		fill(region, region->key, registration);
	}
	thaw();
	return error;
}

int window_allocate(uint32_t pd, enum ibv_mw_type type, struct region **window)
{
	uint32_t key;
	const int error = new_entry(false, window, &key);

	if (error)
		return error;
	space_halt();
	**window = (struct region){ .key = key,
				    .home_pd = pd,
				    .kind = type == IBV_MW_TYPE_1 ? REGION_WINDOW_1
								  : REGION_WINDOW_2 };
	space_resume();
	return 0;
}

int region_destroy(struct region *region)
{
	int error;

	freeze();
	error = check_no_windows(region);
	if (!error) {
		region_unmark(region);
		if (region->kind == REGION_MEMORY)
			sharing_end(region);
		else
			window_unbind(own_space, region);
		region->pd = 0;
		region->kind = REGION_FREE;
		region->ended = clock_now();
		ids_give(&indexes, index_of(region));
	}
	thaw();
	return error;
}

void region_keep_private(struct region *region)
{
	freeze();
	if (!region->windows)
		sharing_end(region);
	thaw();
}

void region_share_hot(void)
{
	const uint32_t hot = atomic_exchange(&own_space->file->hot_region, 0);
	struct region *region;

	if (!hot || hot > indexes.issued)
		return;
	region = &own_space->file->regions[hot - 1];
	freeze();
	if (region->wants_sharing)
		sharing_promote(region);
	thaw();
}

void regions_finish(void)
{
	ids_clear(&indexes);
	marks_finish();
	sharing_finish();
}

const char *access_right_name(unsigned int rights)
{
	if (rights & IBV_ACCESS_REMOTE_WRITE)
		return "IBV_ACCESS_REMOTE_WRITE";
	if (rights & IBV_ACCESS_REMOTE_READ)
		return "IBV_ACCESS_REMOTE_READ";
	return rights & IBV_ACCESS_REMOTE_ATOMIC ? "IBV_ACCESS_REMOTE_ATOMIC"
						 : "IBV_ACCESS_LOCAL_WRITE";
}

static void explain_entry(const struct region *region, const struct access *access, char *text,
			  size_t size)
{
	if (!region->pd && region->ended)
		snprintf(text, size, "which was %s %.3f s ago; keep it until the request completes",
			 region->kind == REGION_FREE ? "deregistered" : "invalidated",
			 (double)(clock_now() - region->ended) / SECOND);
	else if (!region->pd)
		snprintf(text, size, "which is not bound; bind it first");
	else if (region->pd != access->pd)
		snprintf(text, size,
			 "which is in PD %u while the queue is in PD %u; use one PD for both",
			 region->pd, access->pd);
	else if (!region_covers(region, access->iova, access->length))
		snprintf(text, size,
			 "which does not hold that range; check the address and length");
	else if (region->kind != REGION_MEMORY && !(access->rights & REMOTE_RIGHTS))
		snprintf(text, size, "which is for peers only; use the region's lkey");
	else if ((region->access & access->rights) != access->rights)
		snprintf(text, size, "whose access is %#x; add %s", region->access,
			 access_right_name(access->rights & ~region->access));
	else
		snprintf(text, size, "which is bound to QP %#x; reach it through that QP",
			 region->qpn);
}

void region_explain(const struct space *space, const struct access *access, char cause[CAUSE_MAX])
{
	const struct region *region = region_entry(space, access->key);
	int length =
		snprintf(cause, CAUSE_MAX, "%" PRIu64 " bytes at %#" PRIx64 " with %s %#x name ",
			 access->length, access->iova,
			 access->rights & REMOTE_RIGHTS ? "rkey" : "lkey", access->key);

	if (!region || region->key != access->key) {
		snprintf(cause + length, CAUSE_MAX - length,
			 "no region of process %d; use the key that ibv_reg_mr() returned there",
			 space->process->pid);
		return;
	}
	length += snprintf(cause + length, CAUSE_MAX - length,
			   "the %s of %" PRIu64 " bytes at %#" PRIx64 " in process %d, ",
			   region->kind >= REGION_WINDOW_1 ? "window" : "region", region->length,
			   region->iova, space->process->pid);
	explain_entry(region, access, cause + length, CAUSE_MAX - length);
}
