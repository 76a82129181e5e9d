// SPDX-License-Identifier: MIT
/* Adds faults to the table, and takes them out. */
#include <stdio.h>
#include <string.h>

#include "simulator/faults/internal.h"

enum {
	/* A handle holds the serial number above the entry's index, and is an int. */
	LAST_SERIAL = INT32_MAX / MAX_FAULTS,
};

static fault_tag make_tag(uint32_t serial, enum fault_state state)
{
	return serial << FAULT_STATE_BITS | state;
}

bool fault_move(struct fault *fault, fault_tag tag, enum fault_state state)
{
	return atomic_compare_exchange_strong(&fault->tag, &tag, make_tag(tag_serial(tag), state));
}

/* What has ended stays to be looked at, until its room is needed. */
static struct fault *claim_entry(fault_tag draft)
{
	for (;;) {
		uint32_t count = fabric->faults.count;
		struct fault *room = NULL;
		fault_tag tag = 0;

		FOR_EACH_FAULT(fault) {
			const fault_tag seen = fault->tag;

			if (tag_state(seen) != FAULT_FREE &&
			    (tag_state(seen) != FAULT_ENDED || count < MAX_FAULTS ||
			     (room && room->added <= fault->added)))
				continue;
			room = fault;
			tag = seen;
			if (tag_state(tag) == FAULT_FREE)
				break;
		}
		if (room && atomic_compare_exchange_strong(&room->tag, &tag, draft))
			return room;
		if (!room && count == MAX_FAULTS)
			return NULL;
		if (!room)
			atomic_compare_exchange_strong(&fabric->faults.count, &count, count + 1);
	}
}

struct fault *fault_draft(const struct fault_spec *spec, const struct fault_origin *origin,
			  char error[static FAULT_ERROR_MAX])
{
	const fault_tag tag = make_tag(fabric->faults.serials++ % LAST_SERIAL + 1, FAULT_DRAFT);
	struct fault *fault;
	uint64_t identity = 0;

	if (!fabric_find_or_allocate(&fabric->faults.table, MAX_FAULTS * sizeof(*fault))) {
		snprintf(error, FAULT_ERROR_MAX, "no room for %s in " FABRIC_ROOT "; free some",
			 spec->text);
		return NULL;
	}
	fault = claim_entry(tag);
	if (!fault) {
		snprintf(
			error, FAULT_ERROR_MAX,
			"no room for %s, as a fabric holds %d faults; end some with `softhca fault "
			"clear`",
			spec->text, MAX_FAULTS);
		return NULL;
	}
	for (const char *character = spec->text; *character; character++)
		identity = fault_mix(identity, *character);
	/* All but the tag, which must never read as free meanwhile. */
	memset(&fault->healed, 0, sizeof(*fault) - offsetof(struct fault, healed));
	fault->accounted = !spec->probability;
	fault->host = spec->host ?: origin->host;
	fault->owner = origin->owner;
	fault->owner_pid = origin->owner_pid;
	fault->seed = origin->seed;
	fault->identity = identity;
	fault->added = origin->time;
	fault->spec = *spec;
	return fault;
}

/* Overtaking the twins that are only proposed makes looking and publishing one step. */
static bool has_twin(const struct fault *draft)
{
	FOR_EACH_FAULT(twin) {
		const fault_tag tag = twin->tag;

		if (twin == draft || twin->owner != draft->owner || twin->host != draft->host ||
		    twin->identity != draft->identity)
			continue;
		if (tag_state(tag) == FAULT_PROPOSED)
			fault_move(twin, tag, FAULT_OVERTAKEN);
		if (fault_is_listed(twin))
			return true;
	}
	return false;
}

void fault_publish_once(struct fault *draft)
{
	const fault_tag proposed = make_tag(tag_serial(draft->tag), FAULT_PROPOSED);

	do
		draft->tag = proposed;
	while (!fault_move(draft, proposed, has_twin(draft) ? FAULT_FREE : FAULT_WAITING));
	fabric->faults.changes++;
}

void fault_withdraw(struct fault *fault, fault_tag tag)
{
	for (fault_tag now = fault->tag; tag_serial(now) == tag_serial(tag); now = fault->tag) {
		if (fault_move(fault, now, FAULT_FREE))
			break;
	}
	fabric->faults.changes++;
}
