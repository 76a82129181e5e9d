// SPDX-License-Identifier: MIT
/*
 * QP numbers. An adapter's numbers are claimed in blocks, in turn, so that one is not used again
 * soon. A dead process's blocks are free for the taking, and need no cleaning up.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/runtime/ids.h"
#include "simulator/transport/objects/private.h"

enum {
	RESERVED_BLOCKS = 2
}; /* QPs 0 and 1 are special, and real adapters keep some more */

static struct block {
	struct fabric_adapter *adapter; /* NULL if unused */
	uint32_t place;			/* in the adapter's directory */
	uint32_t used;			/* a bit for each number */
	uint32_t issued;
} blocks[QPN_BLOCKS];
static_assert(QPN_BLOCK == 32, "a bit for each number");

static struct block *current[HOST_MAX_ADAPTERS];
/* These only name entries of the table, whose memory is not given back. */
static struct ids block_ids = { .need_no_rest = true };

struct qp *own_qps[MAX_QPS];

static struct block *claim(struct fabric_adapter *adapter, const struct adapter_type *type)
{
	const uint32_t count = type->qp_table_size / QPN_BLOCK;
	const uint32_t reserved =
		MIN(RESERVED_BLOCKS, (type->qp_table_size - type->limits.max_qp) / QPN_BLOCK);
	const int id = ids_take(&block_ids, QPN_BLOCKS);

	if (id < 0)
		return NULL;
	/* Whoever finds the block in the directory counts on its entries being mapped here. */
	if (!qp_entry_at(own_space, id * QPN_BLOCK) ||
	    !qp_entry_at(own_space, id * QPN_BLOCK + QPN_BLOCK - 1)) {
		ids_give(&block_ids, id);
		return NULL;
	}
	if (tables_of(own_space)->qp_count <= (uint32_t)id * QPN_BLOCK)
		tables_of(own_space)->qp_count = (id + 1) * QPN_BLOCK;
	for (uint32_t tries = 0; tries < count; tries++) {
		const uint32_t place = adapter->next_qpn_block++ % count;
		uint64_t entry = adapter->qpn_blocks[place];

		if (place < reserved || (entry && process_is_alive(entry >> 32)) ||
		    !atomic_compare_exchange_strong(&adapter->qpn_blocks[place], &entry,
						    (uint64_t)process_self << 32 | id))
			continue;
		blocks[id] = (struct block){ .adapter = adapter, .place = place };
		return &blocks[id];
	}
	ids_give(&block_ids, id);
	return NULL;
}

static void release_if_spent(struct block *block)
{
	if (block->used || block->issued < QPN_BLOCK)
		return;
	if (current[block->adapter->index] == block)
		current[block->adapter->index] = NULL;
	block->adapter->qpn_blocks[block->place] = 0;
	block->adapter = NULL;
	ids_give(&block_ids, block - blocks);
}

static struct block *any_with_room(const struct fabric_adapter *adapter)
{
	for (uint32_t id = 0; id < block_ids.issued; id++) {
		if (blocks[id].adapter == adapter && ~blocks[id].used)
			return &blocks[id];
	}
	return NULL;
}

int qp_number_take(struct device_context *context, uint32_t *number)
{
	struct fabric_adapter *adapter = context->adapter;
	struct block *block = current[adapter->index];
	uint32_t position;

	if (!block || block->issued == QPN_BLOCK)
		block = current[adapter->index] = claim(adapter, context->type);
	if (block) {
		position = block->issued++;
	} else {
		block = any_with_room(adapter);
		if (!block)
			return diag_refuse(ENOMEM, RULE_LIMIT,
					   "%s has no QP number left, of %d; destroy some QPs",
					   adapter->name, context->type->limits.max_qp);
		position = __builtin_ctz(~block->used);
	}
	block->used |= 1U << position;
	*number = block->place * QPN_BLOCK + position;
	return (block - blocks) * QPN_BLOCK + position;
}

void qp_number_give(uint32_t index)
{
	struct block *block = &blocks[index / QPN_BLOCK];

	block->used &= ~(1U << index % QPN_BLOCK);
	release_if_spent(block);
}

void qp_numbers_finish(void)
{
	memset(own_qps, 0, block_ids.issued * QPN_BLOCK * sizeof(struct qp *));
	memset(blocks, 0, block_ids.issued * sizeof(blocks[0]));
	memset(current, 0, sizeof(current));
	ids_clear(&block_ids);
}
