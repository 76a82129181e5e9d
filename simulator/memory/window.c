// SPDX-License-Identifier: MIT
/*
 * Binds and invalidates memory windows. A bound window is a copy of part of its region, so that DMA
 * treats both alike.
 */
#include "simulator/memory/region.h"
#include "simulator/runtime/service.h"

bool window_unbind(struct space *space, struct region *window)
{
	struct region *parent;

	if (atomic_exchange(&window->pd, 0))
		window->ended = clock_now();
	if (!region_drain(space, window))
		return false;
	if (!window->parent)
		return true;
	parent = region_at(space, window->parent - 1);
	if (!parent)
		return !space_await_owner(space);
	window->parent = 0;
	parent->windows--;
	return true;
}

static void unbind_patiently(struct space *space, struct region *window)
{
	for (unsigned int round = 0; !window_unbind(space, window);)
		fabric_backoff(&round);
}

static const char *check_region(const struct region *region, const struct binding *binding)
{
	if (!region || !region->pd || region->key != binding->region_key ||
	    region->kind != REGION_MEMORY)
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

#define NO_WINDOW "the new key names no window of that type; change only its low byte"
#define NO_TYPE_2_WINDOW "the key names no type 2 window; nothing else can be invalidated"

/* The window's lock is held, and the caller is a user of the region if there is one. */
static const char *bind_locked(struct region *window, struct region *region,
			       const struct binding *binding)
{
	const bool unbinding = !binding->length;
	const char *cause;

	if (window->kind != (binding->type_2 ? REGION_WINDOW_2 : REGION_WINDOW_1))
		return NO_WINDOW;
	if (window->home_pd != binding->pd)
		return "the window is in another PD than the QP; use one PD for both";
	if (binding->type_2 && window->pd)
		return "the type 2 window is still bound; invalidate it first";
	if (binding->type_2 && !binding->length)
		return "a type 2 window cannot be bound to no bytes; invalidate it instead";
	if (binding->zero_based && !binding->type_2)
		return "a type 1 window cannot be zero-based; use type 2";
	cause = unbinding ? NULL : check_region(region, binding);
	if (cause)
		return cause;

	unbind_patiently(own_space, window);
	window->key = binding->window_key;
	if (unbinding)
		return NULL;
	region->windows++;
	window->parent = region->index + 1;
	window->iova = binding->zero_based ? 0 : binding->iova;
	window->length = binding->length;
	window->address = region->address + (binding->iova - region->iova);
	window->span = region->span;
	window->offers = region->offers;
	window->backing = region->backing;
	window->has_shared_memory = region->has_shared_memory;
	window->access = binding->access;
	window->qpn = binding->type_2 ? binding->qpn : 0;
	window->pd = binding->pd;
	return NULL;
}

const char *window_bind(const struct binding *binding)
{
	struct region *window = region_entry(own_space, binding->window_key);
	struct region *region = region_entry(own_space, binding->region_key);
	const char *cause;

	if (!window)
		return NO_WINDOW;
	/* A use of a window would make this, or another bind, wait for itself. */
	if (region && region->kind != REGION_MEMORY)
		region = NULL;
	fabric_lock(&window->lock);
	if (region)
		region->own_users++;
	cause = bind_locked(window, region, binding);
	if (region)
		region->own_users--;
	fabric_unlock(&window->lock);
	return cause;
}

const char *window_invalidate(struct space *space, uint32_t key, uint32_t pd, uint32_t qpn)
{
	const char *cause = NULL;
	struct region *window;

	while (!(window = region_entry(space, key))) {
		if (!key_has_entry(space, key) || !space_await_owner(space))
			return NO_TYPE_2_WINDOW;
	}
	fabric_lock(&window->lock);
	if (window->key != key || window->kind != REGION_WINDOW_2)
		cause = NO_TYPE_2_WINDOW;
	else if (window->home_pd != pd)
		cause = "the window is in another PD than the QP; use one PD for both";
	else if (window->pd && window->qpn != qpn)
		cause = "another QP has bound the window; invalidate it through that one";
	else
		unbind_patiently(space, window);
	fabric_unlock(&window->lock);
	return cause;
}
