// SPDX-License-Identifier: MIT
/* The rule stale-registration: how often to look at a region's mappings, and what to say. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "simulator/memory/mappings/staleness.h"
#include "simulator/observe/check/internal.h"
#include "simulator/transport/rules/error.h"

/*
 * Looking takes system calls, so it gets one part in so many of the time: of the process, and less
 * for any one region, so that a busy one does not hide the others. A stale region stays stale.
 */
enum {
	PROCESS_SHARE = 8,
	REGION_SHARE = 20,
	USES_OF_A_READING = 16,
};

#define PROCESS_CREDIT (10 * MILLISECOND)
#define REGION_CREDIT MILLISECOND

static struct budget process_budget;
/* A look at a peer's mappings takes a thread, and so a hundred times as long as one at our own. */
static _Atomic uint64_t own_cost = 2 * MICROSECOND, peer_cost = 2 * MICROSECOND;

/* The clock costs as much as a small request, so a run of them shares a reading. */
static _Thread_local struct {
	uint64_t time;
	unsigned int uses_left;
} reading __attribute__((tls_model("initial-exec")));

void check_memory_after_pause(void)
{
	reading.uses_left = 0;
}

static uint64_t recent_time(void)
{
	if (!reading.uses_left) {
		reading.time = clock_now();
		reading.uses_left = USES_OF_A_READING;
	}
	reading.uses_left--;
	return reading.time;
}

static void charge(struct region *region, _Atomic uint64_t *usual_cost, uint64_t start)
{
	const uint64_t now = clock_now();
	/* A look that took far longer than the last was preempted. */
	const uint64_t cost = MIN(now - start, 2 * *usual_cost + MICROSECOND);

	*usual_cost = cost;
	budget_charge(&process_budget, start, PROCESS_SHARE * cost);
	budget_charge(&region->looks, start, REGION_SHARE * cost);
}

#define STALE_FORMAT                                                                           \
	"QP %#x of process %d %s %u bytes at %#" PRIx64 " with key %#x, but that process has " \
	"%s the memory at %#" PRIx64 " since it registered %" PRIu64 " bytes at %#" PRIx64     \
	"; an adapter keeps the old pages, so deregister memory before it is freed or "        \
	"unmapped, and register what takes its place"

static void check_list(const struct target *owner, const struct dma_list *list, const char *verb,
		       struct diag_origin origin)
{
	const uint64_t now = recent_time();

	for (uint32_t i = 0; i < list->count && !diag_ignores(RULE_STALE_REGISTRATION); i++) {
		const struct dma_piece *piece = &list->pieces[i];
		struct region *region = piece->region;
		char message[CAUSE_MAX];
		enum staleness found;
		uint64_t where, start;

		if (!region || !budget_allows(&region->looks, now, REGION_CREDIT) ||
		    !budget_allows(&process_budget, now, PROCESS_CREDIT))
			continue;
		start = clock_now();
		found = region_staleness(list->space, region, piece->address, piece->length,
					 &where);
		if (found != MEMORY_INTACT) {
			snprintf(message, sizeof(message), STALE_FORMAT, owner->qp->number,
				 list->space->process->pid, verb, piece->length, piece->address,
				 region->key, found == MEMORY_UNMAPPED ? "unmapped" : "replaced",
				 where, region->length, region->address);
			diag_report_from(origin, RULE_STALE_REGISTRATION, "%s", message);
			if (list->space != own_space)
				target_leave_note(owner, RULE_STALE_REGISTRATION, "%s", message);
		}
		charge(region, list->space == own_space ? &own_cost : &peer_cost, start);
	}
}

void check_local_memory(const struct qp *qp, const struct dma_list *list, bool is_filled)
{
	const struct target owner = own_target(qp);

	if (is_filled)
		check_response_comes(qp);
	check_list(&owner, list, "uses", check_send_origin(qp));
}

void check_target_memory(const struct target *target, const struct dma_list *list)
{
	check_list(target, list, list->unannounced ? "lets its peer reach" : "receives into",
		   (struct diag_origin){ 0 });
}
