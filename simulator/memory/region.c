// SPDX-License-Identifier: MIT
/* Registers and deregisters memory, and explains what a key does not allow. */
#include "simulator/memory/region.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/memory/bounce.h"
#include "simulator/memory/mappings/staleness.h"
#include "simulator/memory/mappings/vma.h"
#include "simulator/memory/share/sharing.h"
#include "simulator/memory/shareable/offers.h"
#include "simulator/runtime/ids.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/system.h"

enum {
	WRITE_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND
};

static struct ids indexes;

static int new_entry(bool constant_tag, struct region **entry, uint32_t *key)
{
	struct space_file *file = own_space->file;
	const int index = ids_take(&indexes, SPACE_REGIONS);

	if (index < 0)
		return diag_refuse(ENOMEM, RULE_LIMIT,
				   "the process has %d regions and windows; deregister some first",
				   SPACE_REGIONS);
	*entry = region_at(own_space, index);
	if (!*entry) {
		ids_give(&indexes, index);
		return -ENOMEM;
	}
	(*entry)->index = index;
	*key = (file->first_key_index + index) << 8 |
	       (constant_tag ? 0xff : ((*entry)->key + 1) & 0xff);
	file->region_count = indexes.issued;
	return 0;
}

/* Pinning would fail on the same pages. */
static int check_mapped(const struct registration *wanted, bool *has_shared_memory)
{
	const int protection = wanted->access & WRITE_RIGHTS ? PROT_WRITE : PROT_READ;
	const uint64_t end = wanted->address + (wanted->length ?: 1);
	uint64_t address = wanted->address;
	struct vma_reader reader;
	struct vma vma;
	bool mapped = true;

	vma_open(&reader);
	while (address < end &&
	       (mapped = vma_next(&reader, address, &vma) && vma.start <= address) &&
	       (vma.protection & protection)) {
		address = vma.end;
		*has_shared_memory |= vma.shared;
	}
	vma_close(&reader);
	if (address >= end)
		return 0;
	if (reader.error)
		return diag_refuse(-reader.error, RULE_SETUP,
				   "cannot read /proc/self/maps: %s; see `softhca doctor`",
				   strerror(-reader.error));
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

static int refuse_range(const struct registration *wanted)
{
	return diag_refuse(EINVAL, RULE_PROTECTION,
			   "cannot register %" PRIu64 " bytes at %#" PRIx64
			   "; a region is not empty, and does not wrap around",
			   wanted->length, wanted->address);
}

static int check_iova(const struct registration *wanted)
{
	if (wanted->length && wanted->iova + (wanted->length - 1) < wanted->iova)
		return refuse_range(wanted);
	if ((wanted->address ^ wanted->iova) & (getpagesize() - 1))
		return diag_refuse(EINVAL, RULE_PROTECTION,
				   "address %#" PRIx64 " and iova %#" PRIx64
				   " lie at different offsets "
				   "in their pages; choose an iova with the same low bits",
				   wanted->address, wanted->iova);
	return 0;
}

/* Linux counts pages, so an empty region is good if it lies inside one. */
static int check_pinned(const struct registration *wanted, bool *has_shared_memory)
{
	const uint64_t end = wanted->address + wanted->length;

	if (page_up(end) <= page_down(wanted->address) || end < wanted->address)
		return refuse_range(wanted);
	return check_iova(wanted) ?: check_mapped(wanted, has_shared_memory);
}

static void begin_pinned(struct region *region)
{
	sharing_begin(region);
	offers_begin(region);
	region_mark(region);
}

static void end_pinned(struct region *region)
{
	region_unmark(region);
	offers_end(region);
	sharing_end(region);
}

/* Nothing need be mapped yet, and what is mapped later may be shared. */
static int check_on_demand(const struct registration *wanted, bool *has_shared_memory)
{
	const bool is_implicit = !wanted->address && wanted->length == UINT64_MAX;
	const uint64_t end = wanted->address + wanted->length;

	*has_shared_memory = true;
	if (is_implicit && (wanted->access & IBV_ACCESS_HUGETLB))
		return diag_refuse(EINVAL, RULE_PROTECTION,
				   "an implicit region holds pages of every size; leave out "
				   "IBV_ACCESS_HUGETLB");
	if (!is_implicit && (end <= wanted->address || page_up(end) < end))
		return refuse_range(wanted);
	return check_iova(wanted);
}

/* It may be empty, and start anywhere in a page. */
static int check_device(const struct registration *wanted, bool *has_shared_memory)
{
	(void)wanted;
	*has_shared_memory = true;
	return 0;
}

static const struct region_ops {
	int (*check)(const struct registration *wanted, bool *has_shared_memory);
	/* Before the key gives access, and once it has no more users. They may be NULL. */
	void (*begin)(struct region *region);
	void (*end)(struct region *region);
} backings[] = {
	[BACKING_PINNED] = { check_pinned, begin_pinned, end_pinned },
	[BACKING_ON_DEMAND] = { check_on_demand, sharing_begin, sharing_end },
	[BACKING_DEVICE] = { check_device, offers_begin, offers_end },
};

static int check_registration(const struct registration *wanted, bool *has_shared_memory)
{
	if ((wanted->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(wanted->access & IBV_ACCESS_LOCAL_WRITE))
		return diag_refuse(EINVAL, RULE_PROTECTION,
				   "access %#x lets peers write but not the adapter; add "
				   "IBV_ACCESS_LOCAL_WRITE",
				   wanted->access);
	return backings[wanted->backing].check(wanted, has_shared_memory);
}

/* An access with a stale key may be counting itself, so the users are left alone. */
static void describe(struct region *region, uint32_t key, enum region_kind kind,
		     const struct registration *wanted)
{
	region->key = key;
	region->kind = kind;
	region->backing = wanted->backing;
	region->home_pd = wanted->pd;
	region->iova = wanted->iova;
	region->length = wanted->length;
	region->address = wanted->address;
	region->access = wanted->access;
	region->fills_out_of_order = wanted->is_relaxed && diag_is_strict();
	region->span = (struct shared_span){ 0 };
	region->offers = (struct offer_range){ 0 };
	region->qpn = 0;
	region->ended = 0;
	region->looks.paid_off = 0;
}

static void fill(struct region *region, uint32_t key, const struct registration *wanted,
		 bool has_shared_memory)
{
	describe(region, key, REGION_MEMORY, wanted);
	region->has_shared_memory = has_shared_memory;
	if (backings[region->backing].begin)
		backings[region->backing].begin(region);
	region->pd = wanted->pd;
}

int region_register(const struct registration *registration, struct region **region)
{
	bool has_shared_memory = false;
	uint32_t key;
	int error = check_registration(registration, &has_shared_memory);

	if (!error)
		error = new_entry(registration->constant_tag, region, &key);
	if (!error)
		fill(*region, key, registration, has_shared_memory);
	return error;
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

/* Takes the key away. After -ERESTART it stays away. */
static int revoke_key(struct region *region)
{
	int error = check_no_windows(region);

	if (!error) {
		region->ended = clock_now();
		region->pd = 0;
		if (!region_drain(own_space, region))
			return -ERESTART;
		/* One of those users may have been a bind. */
		error = check_no_windows(region);
	}
	/* An earlier try may have taken the key away too. */
	if (error) {
		region->pd = region->home_pd;
		return error;
	}
	if (backings[region->backing].end)
		backings[region->backing].end(region);
	return 0;
}

int region_reregister(struct region *region, const struct registration *registration)
{
	bool has_shared_memory = false;
	const int error =
		check_registration(registration, &has_shared_memory) ?: revoke_key(region);

	if (!error)
		fill(region, region->key, registration, has_shared_memory);
	return error;
}

int window_allocate(uint32_t pd, enum ibv_mw_type type, struct region **window)
{
	uint32_t key;
	const int error = new_entry(false, window, &key);

	if (error)
		return error;
	fabric_lock(&(*window)->lock);
	describe(*window, key, type == IBV_MW_TYPE_1 ? REGION_WINDOW_1 : REGION_WINDOW_2,
		 &(struct registration){ .pd = pd });
	fabric_unlock(&(*window)->lock);
	return 0;
}

static int end_window(struct region *window)
{
	bool is_unbound;

	if (fabric_try_lock(&window->lock) == LOCK_BUSY)
		return -ERESTART;
	is_unbound = window_unbind(own_space, window);
	if (is_unbound)
		window->kind = REGION_FREE;
	fabric_unlock(&window->lock);
	return is_unbound ? 0 : -ERESTART;
}

int region_destroy(struct region *region)
{
	const int error = region->kind == REGION_MEMORY ? revoke_key(region) : end_window(region);

	if (error)
		return error;
	region->kind = REGION_FREE;
	region->ended = clock_now();
	ids_give(&indexes, region->index);
	return 0;
}

void region_keep_private(struct region *region)
{
	if (!region->span.segment)
		return;
	region->pd = 0;
	if (region_drain(own_space, region) && !region->windows)
		sharing_withdraw(region);
	region->pd = region->home_pd;
}

/* Frees a place that a dead process has left, once nothing more can happen on its behalf. */
static void clear_if_dead(struct space *space, _Atomic process_id *place)
{
	process_id user = *place;

	if (!user || process_is_alive(user))
		return;
	fabric_await_last_thread();
	bounces_settle(space);
	atomic_compare_exchange_strong(place, &user, 0);
}

_Atomic process_id *region_await_place(struct space *space, struct region *region)
{
	struct obstacle obstacle = { .object = region->peer_users };
	unsigned int round = 0;

	do {
		for (unsigned int i = 0; i < REGION_PEER_USERS; i++) {
			_Atomic process_id *place = &region->peer_users[i];

			if (round)
				clear_if_dead(space, place);
			obstacle.holder = 0;
			if (atomic_compare_exchange_strong(place, &obstacle.holder, process_self))
				return place;
			obstacle.progress = i ? obstacle.progress * 31 + obstacle.holder : 0;
		}
	} while (fabric_wait_for(&obstacle, &round));
	return NULL;
}

bool region_drain(struct space *space, struct region *region)
{
	unsigned int round = 0;

	for (unsigned int i = 0; i < REGION_PEER_USERS; i++) {
		_Atomic process_id *place = &region->peer_users[i];

		for (process_id user; (user = *place); clear_if_dead(space, place)) {
			if (!fabric_wait_for(&(struct obstacle){ place, user, region->key },
					     &round))
				return false;
		}
	}
	while (region->own_users && process_is_alive(space->id)) {
		if (!fabric_wait_for(&(struct obstacle){ region, space->id, region->key }, &round))
			return false;
	}
	return true;
}

void regions_finish(void)
{
	ids_clear(&indexes);
	marks_finish();
	offers_finish();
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
			 region->kind == REGION_FREE || region->kind == REGION_MEMORY
				 ? "deregistered"
				 : "invalidated",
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

void region_explain(struct space *space, const struct access *access, char cause[CAUSE_MAX])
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
			   region->kind == REGION_WINDOW_1 || region->kind == REGION_WINDOW_2
				   ? "window"
				   : "region",
			   region->length, region->iova, space->process->pid);
	explain_entry(region, access, cause + length, CAUSE_MAX - length);
}
