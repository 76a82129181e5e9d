// SPDX-License-Identifier: MIT
/* Claims, reads and writes the entries of the CM's shared pools, without a lock. */
#include "simulator/kernel/cm/registry/shared.h"

#include <errno.h>

#include "simulator/fabric/process.h"

static_assert(offsetof(struct record_block, keys) == 0 && offsetof(struct message_block, keys) == 0,
	      "claim() takes either kind of block for its keys");
static_assert(sizeof(struct record_block) <= HEAP_CHUNK &&
		      sizeof(struct message_block) <= HEAP_CHUNK,
	      "the heap can hold a block");

struct cm_shared *cm_shared;

/* The first messages get their block now, so that they still flow when the file system is full. */
int shared_map(bool create)
{
	struct cm_shared *shared;

	if (cm_shared)
		return 0;
	if (!create && !fabric->cm)
		return -ENOENT;
	shared = fabric_find_or_allocate(&fabric->cm, sizeof(*shared));
	if (!shared ||
	    !fabric_find_or_allocate(&shared->message_blocks[0], sizeof(struct message_block)))
		return -ENOMEM;
	cm_shared = shared;
	return 0;
}

bool key_is_taken(uint64_t key)
{
	return key && process_is_alive(key_owner(key));
}

static int claim(_Atomic fabric_ref *blocks, size_t block_size, uint32_t limit,
		 const char *contents)
{
	for (uint32_t first = 0; first < limit; first += BLOCK_ENTRIES) {
		_Atomic uint64_t *keys =
			fabric_find_or_allocate(&blocks[first / BLOCK_ENTRIES], block_size);

		if (!keys)
			return -ENOMEM;
		for (uint32_t i = 0; i < BLOCK_ENTRIES; i++) {
			uint64_t key = keys[i];

			if (!key_is_taken(key) &&
			    atomic_compare_exchange_strong(&keys[i], &key,
							   make_key(process_self, 0)))
				return first + i;
		}
	}
	return diag_refuse(ENOMEM, RULE_LIMIT, "a fabric holds at most %u %s", limit, contents);
}

int record_claim(void)
{
	return claim(cm_shared->record_blocks, sizeof(struct record_block), MAX_RECORDS,
		     "bound or connected RDMA CM ids; destroy those that are done");
}

int message_claim(void)
{
	return claim(cm_shared->message_blocks, sizeof(struct message_block), MAX_MESSAGES,
		     "unread RDMA CM messages, so more must wait; look for stopped processes");
}

static struct record_block *record_block_of(uint32_t index)
{
	return index < MAX_RECORDS ? fabric_at(cm_shared->record_blocks[index / BLOCK_ENTRIES])
				   : NULL;
}

static struct message_block *message_block_of(uint32_t index)
{
	return index < MAX_MESSAGES ? fabric_at(cm_shared->message_blocks[index / BLOCK_ENTRIES])
				    : NULL;
}

_Atomic uint64_t *record_key(uint32_t index)
{
	struct record_block *block = record_block_of(index);

	return block ? &block->keys[index % BLOCK_ENTRIES] : NULL;
}

_Atomic uint64_t *message_key(uint32_t index)
{
	struct message_block *block = message_block_of(index);

	return block ? &block->keys[index % BLOCK_ENTRIES] : NULL;
}

struct posted_message *message_at(uint32_t index)
{
	return &message_block_of(index)->messages[index % BLOCK_ENTRIES];
}

void record_write(uint32_t index, const struct cm_record *record)
{
	struct record_versions *versions = &record_block_of(index)->records[index % BLOCK_ENTRIES];
	/* The acquire keeps the copy's stores after the last version, which released that copy. */
	const uint32_t next =
		atomic_fetch_add_explicit(&versions->version, 0, memory_order_acq_rel) + 1;

	versions->copies[next % 2] = *record;
	versions->version = next;
}

uint64_t record_read(uint32_t index, struct cm_record *record)
{
	struct record_block *block = record_block_of(index);
	struct record_versions *versions = &block->records[index % BLOCK_ENTRIES];
	uint32_t version;
	uint64_t key;

	do {
		version = versions->version;
		key = block->keys[index % BLOCK_ENTRIES];
		*record = versions->copies[version % 2];
		/* The release keeps the copy's loads before this second look at the version. */
	} while (atomic_fetch_add_explicit(&versions->version, 0, memory_order_acq_rel) != version);
	return key;
}
