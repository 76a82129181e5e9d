// SPDX-License-Identifier: MIT
/* Numbers, recycled in the order in which they were freed. */
#include "simulator/runtime/ids.h"

#include <errno.h>
#include <stdlib.h>

enum {
	RESTING = 256
};

int ids_take(struct ids *ids, uint32_t limit)
{
	if (ids->free_count > RESTING ||
	    (ids->free_count && (ids->need_no_rest || ids->issued >= limit))) {
		const uint32_t id = ids->oldest_free;

		ids->oldest_free = ids->next_free[id];
		ids->free_count--;
		return id;
	}
	if (ids->issued >= limit)
		return -ENOMEM;
	if (ids->issued == ids->capacity) {
		const uint32_t capacity = 2 * ids->capacity + 64;
		uint32_t *grown = reallocarray(ids->next_free, capacity, sizeof(*grown));

		if (!grown)
			return -ENOMEM;
		ids->next_free = grown;
		ids->capacity = capacity;
	}
	return ids->issued++;
}

void ids_give(struct ids *ids, uint32_t id)
{
	if (ids->free_count++)
		ids->next_free[ids->newest_free] = id;
	else
		ids->oldest_free = id;
	ids->next_free[id] = id;
	ids->newest_free = id;
}

void ids_clear(struct ids *ids)
{
	free(ids->next_free);
	*ids = (struct ids){ .need_no_rest = ids->need_no_rest };
}
