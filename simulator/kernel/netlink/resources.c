// SPDX-License-Identifier: MIT
/* The list of a process's resources: a table in its space, with a column for each kind. */
#include "simulator/kernel/netlink/resources.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "simulator/memory/region.h"
#include "simulator/runtime/ids.h"
#include "simulator/transport/objects/state.h"

enum {
	MAX_ROWS = SPACE_REGIONS
};

struct cell {
	_Atomic uint32_t adapter; /* its index + 1, or 0 in a free cell; stored last */
	uint32_t context;
	uint32_t users;
};

struct row {
	struct cell cells[RESOURCE_KINDS];
};
static_assert(MAX_ROWS / (CHUNK_BYTES / sizeof(struct row)) < TABLE_CHUNKS, "they fit");

/* Guarded by the kernel's mutex. A forked child keeps the numbers of what it has inherited. */
static struct ids context_numbers = { .need_no_rest = true };
static unsigned int context_count;

/* NULL in a forked child that has no space yet, or if the row cannot be mapped. */
static struct cell *cell_at(struct space *space, enum resource_kind kind, uint32_t number)
{
	struct row *row = space && number < MAX_ROWS
				  ? space_entry(space, TABLE_RESOURCES, number, sizeof(*row))
				  : NULL;

	return row ? &row->cells[kind] : NULL;
}

struct resource_place resource_add(enum resource_kind kind, uint32_t number,
				   const struct fabric_adapter *adapter, uint32_t context)
{
	struct cell *cell = cell_at(own_space, kind, number);

	if (!cell)
		return (struct resource_place){ 0 };
	cell->context = context;
	cell->users = 0;
	cell->adapter = adapter->index + 1;
	if (number >= own_space->file->resource_rows)
		own_space->file->resource_rows = number + 1;
	return (struct resource_place){ true, kind, number };
}

struct resource_place resource_add_context(const struct fabric_adapter *adapter)
{
	const int number = ids_take(&context_numbers, MAX_ROWS);

	if (number < 0)
		return (struct resource_place){ 0 };
	context_count++;
	resource_add(RESOURCE_CONTEXT, number, adapter, number);
	return (struct resource_place){ true, RESOURCE_CONTEXT, number };
}

void resource_set_users(struct resource_place place, uint32_t users)
{
	struct cell *cell = place.is_listed ? cell_at(own_space, place.kind, place.number) : NULL;

	if (cell)
		cell->users = users;
}

void resource_remove(struct resource_place place)
{
	struct cell *cell = place.is_listed ? cell_at(own_space, place.kind, place.number) : NULL;

	if (cell)
		cell->adapter = 0;
	if (!place.is_listed || place.kind != RESOURCE_CONTEXT)
		return;
	ids_give(&context_numbers, place.number);
	if (!--context_count)
		ids_clear(&context_numbers);
}

/* Adds what the transport knows. Returns false if that part of the space cannot be mapped. */
static bool add_details(struct space *space, enum resource_kind kind, struct resource *resource)
{
	if (kind == RESOURCE_CQ) {
		const struct cq_state *cq = cq_state_at(space, resource->number);

		if (!cq)
			return false;
		resource->size = cq->capacity;
	} else if (kind == RESOURCE_MR) {
		const struct region *region = region_at(space, resource->number);

		if (!region)
			return false;
		resource->pd = region->pd;
		resource->key = region->key;
		resource->size = region->length;
	} else if (kind == RESOURCE_SRQ) {
		const struct srq_state *srq = srq_state_at(space, resource->number);

		if (!srq)
			return false;
		resource->pd = srq->pd;
		resource->is_xrc = srq->is_xrc;
	}
	return true;
}

int resources_inspect(process_id owner, const struct fabric_adapter *adapter,
		      enum resource_kind kind, struct resource **resources)
{
	struct space *space = space_map(owner);
	uint32_t rows;
	int count = 0;

	if (!space)
		return errno == EAGAIN ? -EAGAIN : -ESRCH;
	/* Its owner may have overwritten the count. */
	rows = space->file->resource_rows;
	rows = MIN(rows, MAX_ROWS);
	*resources = calloc(rows + 1, sizeof(**resources));
	for (uint32_t i = 0; *resources && i < rows; i++) {
		const struct cell *cell = cell_at(space, kind, i);

		if (!cell || cell->adapter != adapter->index + 1U)
			continue;
		(*resources)[count] = (struct resource){ .number = i,
							 .context = cell->context,
							 .users = cell->users };
		count += add_details(space, kind, *resources + count);
	}
	space_unmap(space);
	return *resources ? count : -ENOMEM;
}
