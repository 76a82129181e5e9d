// SPDX-License-Identifier: MIT
/* Prefetches for on-demand regions, and compares their accesses with the owner's mappings. */
#include "simulator/memory/backing/on_demand.h"

#include <inttypes.h>
#include <stdio.h>

#include "simulator/memory/mappings/vma.h"
#include "simulator/runtime/system.h"

/* Returns what the first byte that cannot be accessed is not, and moves *address there; or NULL. */
static const char *find_hole(pid_t task, uint64_t *address, uint64_t length, bool writes)
{
	const uint64_t end = *address + length;
	const char *lack = NULL;
	struct vma_reader reader;
	struct vma vma;

	vma_open_of(&reader, task);
	while (!lack && *address < end) {
		if (!vma_next(&reader, *address, &vma) || vma.start > *address)
			lack = "mapped";
		else if (!(vma.protection & (writes ? PROT_WRITE : PROT_READ)))
			lack = writes ? "writable" : "readable";
		else
			*address = vma.end;
	}
	vma_close(&reader);
	return reader.error ? NULL : lack;
}

bool on_demand_explain(const struct space *space, const struct region *region, uint64_t address,
		       uint64_t length, bool writes, char cause[CAUSE_MAX])
{
	const pid_t task = space == own_space ? 0 : process_task(space->id);
	const char *lack;

	/* A process in another PID namespace has no name here. */
	if (region->backing != BACKING_ON_DEMAND || (space != own_space && !task))
		return false;
	lack = find_hole(task, &address, length, writes);
	if (lack)
		snprintf(cause, CAUSE_MAX,
			 "%#" PRIx64
			 " in process %d is not %s, so the on-demand region with key %#x has no "
			 "page there; check the address, and keep the memory until the request "
			 "completes",
			 address, space->process->pid, lack, region->key);
	return lack;
}

bool on_demand_explain_list(const struct dma_list *list, bool writes, char cause[CAUSE_MAX])
{
	const struct dma_piece *suspect = NULL;
	bool all_on_demand = true;

	for (const struct dma_piece *piece = list->pieces; piece < list->pieces + list->count;
	     piece++) {
		if (!piece->region)
			continue;
		if (on_demand_explain(list->space, piece->region, piece->address, piece->length,
				      writes, cause))
			return true;
		all_on_demand &= piece->region->backing == BACKING_ON_DEMAND;
		suspect = suspect ?: piece;
	}
	if (!suspect || !all_on_demand)
		return false;
	/* The mappings cannot be read, or have changed again, or lead past the end of a file. */
	snprintf(cause, CAUSE_MAX,
		 "process %d lacks a page among the %u bytes at %#" PRIx64
		 " of the on-demand region with key %#x; keep them mapped until the request "
		 "completes",
		 list->space->process->pid, suspect->length, suspect->address,
		 suspect->region->key);
	return true;
}

static int check_key(const struct prefetch *prefetch, uint32_t key)
{
	const struct region *region = region_find(own_space, key);

	if (!region || region->backing != BACKING_ON_DEMAND)
		return diag_refuse(ENOENT, RULE_PROTECTION,
				   "ibv_advise_mr() was given lkey %#x, which names no on-demand "
				   "region; register the memory with IBV_ACCESS_ON_DEMAND",
				   key);
	if (region->kind != REGION_MEMORY)
		return diag_refuse(EINVAL, RULE_PROTECTION,
				   "ibv_advise_mr() was given the key %#x of a window; use the "
				   "region's lkey",
				   key);
	if (region->pd != prefetch->pd)
		return diag_refuse(
			EPERM, RULE_PROTECTION,
			"ibv_advise_mr() was given PD %u, and the region with lkey %#x is "
			"in PD %u; use the region's PD",
			prefetch->pd, key, region->pd);
	if (prefetch->for_writing && !(region->access & IBV_ACCESS_LOCAL_WRITE))
		return diag_refuse(EPERM, RULE_PROTECTION,
				   "ibv_advise_mr() cannot prefetch for writing with lkey %#x; "
				   "register the region with IBV_ACCESS_LOCAL_WRITE",
				   key);
	return 0;
}

/* Returns false with a cause if the range is not all there. */
static bool prefetch_range(const struct prefetch *prefetch, const struct ibv_sge *range,
			   char cause[CAUSE_MAX])
{
	const struct region *region = region_find(own_space, range->lkey);
	const uint64_t address = region->address + (range->addr - region->iova);

	if (!region_covers(region, range->addr, range->length)) {
		region_explain(own_space,
			       &(struct access){ .key = range->lkey,
						 .pd = prefetch->pd,
						 .iova = range->addr,
						 .length = range->length },
			       cause);
		return false;
	}
	if (!prefetch->faults || !range->length)
		return true;
	if (on_demand_explain(own_space, region, address, range->length, prefetch->for_writing,
			      cause))
		return false;
	/* Before Linux 5.14 this fails, and the first access brings the pages in. */
	syscall(SYS_madvise, page_down(address),
		page_up(address + range->length) - page_down(address),
		prefetch->for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
	return true;
}

int on_demand_prefetch(const struct prefetch *prefetch)
{
	char cause[CAUSE_MAX];

	for (size_t i = 0; i < prefetch->count; i++) {
		const int error = check_key(prefetch, prefetch->ranges[i].lkey);

		if (error)
			return error;
		if (prefetch_range(prefetch, &prefetch->ranges[i], cause))
			continue;
		if (prefetch->is_awaited)
			return diag_refuse(EFAULT, RULE_PROTECTION, "ibv_advise_mr() failed: %s",
					   cause);
		if (diag_options.check)
			diag_warn(RULE_PROTECTION, "ibv_advise_mr() had no effect on a range: %s",
				  cause);
	}
	return 0;
}
