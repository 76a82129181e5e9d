// SPDX-License-Identifier: MIT
/*
 * Binds and invalidates memory windows. A bound window is a copy of part of its region, so that DMA
 * treats both alike. Its PD is what makes it valid: that is set last and cleared first.
 */
#include "simulator/memory/region.h"
#include "simulator/runtime/service.h"

void window_unbind(struct space *space, struct region *window)
{
	if (!__atomic_exchange_n(&window->pd, 0, __ATOMIC_SEQ_CST))
		return;
	window->ended = clock_now();
	space->file->regions[window->parent].windows--;
}

static const char *check_region(const struct region *region, const struct binding *binding)
{
	if (!region || region->kind != REGION_MEMORY)
		return "its lkey names no region; bind to a registered one";
	if (region->pd != binding->pd)
		return "the region is in another PD than the QP; use one PD for all three";
	if (!(region->access & IBV_ACCESS_MW_BIND))
		return "the region lacks IBV_ACCESS_MW_BIND; register it with that";
	if ((binding->access & ~IBV_ACCESS_REMOTE_READ) &&
	    !(region->access & IBV_ACCESS_LOCAL_WRITE))
		return "the window would let peers write, and the region lacks "
		       "IBV_ACCESS_LOCAL_WRITE; register it with that";
	if (!region_covers(region, binding->iova, binding->length))
		return "the range is not within the region; check the address and length";
	return NULL;
}

const char *window_bind(struct space *space, const struct binding *binding)
{
	struct region *window = region_entry(space, binding->window_key);
	struct region *region = region_find(space, binding->region_key);
	const bool unbinding = !binding->length && !binding->type_2;
	const char *cause;

	if (!window || window->kind != (binding->type_2 ? REGION_WINDOW_2 : REGION_WINDOW_1))
		return "the new key names no window of that type; change only its low byte";
	if (window->home_pd != binding->pd)
		return "the window is in another PD than the QP; use one PD for both";
	if (binding->type_2 && window->pd)
		return "the type 2 window is still bound; invalidate it first";
	if (binding->zero_based && !binding->type_2)
		return "a type 1 window cannot be zero-based; use type 2";
	cause = unbinding ? NULL : check_region(region, binding);
	if (cause)
		return cause;

	window_unbind(space, window);
	window->key = binding->window_key;
	if (unbinding)
		return NULL;
	region->windows++;
	window->parent = region - space->file->regions;
	window->iova = binding->zero_based ? 0 : binding->iova;
	window->length = binding->length;
	window->address = region->address + (binding->iova - region->iova);
	window->span = region->span;
	window->access = binding->access;
	window->qpn = binding->type_2 ? binding->qpn : 0;
	__atomic_store_n(&window->pd, binding->pd, __ATOMIC_RELEASE);
	return NULL;
}

const char *window_invalidate(struct space *space, uint32_t key, uint32_t pd)
{
	struct region *window = region_entry(space, key);

	if (!window || window->key != key || window->kind != REGION_WINDOW_2)
		return "the key names no type 2 window; nothing else can be invalidated";
	if (window->home_pd != pd)
		return "the window is in another PD than the QP; use one PD for both";
	window_unbind(space, window);
	return NULL;
}
