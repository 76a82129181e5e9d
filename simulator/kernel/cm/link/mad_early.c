// SPDX-License-Identifier: MIT
/*
 * Some servers, perftest among them, tell their client to connect before they listen, and rely on
 * it being slow. So a request that finds no listener is not refused at once.
 */
#include "simulator/kernel/cm/link/mad_early.h"

#include "simulator/kernel/cm/registry/registry.h"
#include "simulator/runtime/grace.h"
#include "simulator/runtime/service.h"

enum {
	MOST_HELD = 32
};

static struct held {
	struct in_addr source;
	uint64_t until;
	struct mad request;
} held[MOST_HELD];
static unsigned int count;

static struct held *find(struct in_addr source, uint32_t theirs)
{
	for (struct held *entry = held; entry < held + count; entry++) {
		if (entry->source.s_addr == source.s_addr && entry->request.message.from == theirs)
			return entry;
	}
	return NULL;
}

bool early_hold(struct in_addr source, const struct mad *request)
{
	if (find(source, request->message.from))
		return true;
	if (count == MOST_HELD || !grace_period(GRACE_LISTEN))
		return false;
	held[count++] = (struct held){ source, clock_now() + grace_period(GRACE_LISTEN), *request };
	return true;
}

void early_forget(struct in_addr source, uint32_t theirs)
{
	struct held *entry = find(source, theirs);

	if (entry)
		*entry = held[--count];
}

bool early_take(struct in_addr *source, struct mad *request)
{
	const uint64_t now = clock_now();

	for (struct held *entry = held; entry < held + count; entry++) {
		if (now < entry->until && !registry_is_listening(&entry->request.message.request))
			continue;
		*source = entry->source;
		*request = entry->request;
		*entry = held[--count];
		return true;
	}
	return false;
}

bool early_any(void)
{
	return count;
}

void early_after_fork(void)
{
	count = 0;
}
