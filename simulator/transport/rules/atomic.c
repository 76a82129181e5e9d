// SPDX-License-Identifier: MIT
/* Carries out a compare-and-swap or fetch-and-add, so that it is atomic across processes. */
#include "simulator/transport/rules/responder.h"

static enum dma_result update(const struct dma_list *word, const struct request_header *header,
			      uint64_t *original)
{
	uint64_t *mapped = (uint64_t *)word->pieces[0].mapped;
	enum dma_result result;
	uint64_t value;

	if (mapped && header->operation == OP_FETCH_ADD) {
		*original = __atomic_fetch_add(mapped, header->swap_or_add, __ATOMIC_SEQ_CST);
		return DMA_DONE;
	}
	if (mapped) {
		*original =
			__sync_val_compare_and_swap(mapped, header->compare, header->swap_or_add);
		return DMA_DONE;
	}
	result = dma_read(original, word, 0, sizeof(*original));
	if (result != DMA_DONE)
		return result == DMA_SOURCE_GONE ? DMA_TARGET_GONE : result;
	if (header->operation == OP_COMPARE_SWAP && *original != header->compare)
		return DMA_DONE;
	value = header->swap_or_add + (header->operation == OP_FETCH_ADD ? *original : 0);
	return dma_write(word, 0, &value, sizeof(value));
}

/* A copy that a dead holder had asked for may be still to come. */
static bool lock_word(struct space *space, struct fabric_lock *lock)
{
	const enum lock_result result = fabric_try_lock(lock);

	if (result == LOCK_TAKEN_FROM_DEAD)
		bounces_settle(space);
	return result != LOCK_BUSY;
}

/*
 * Even a mapped word takes a lock, as another region may reach it by copying. Memory that processes
 * share has an address in each, so only the adapter's lock covers it.
 */
enum dma_result atomic_update(const struct target *target, const struct dma_list *word,
			      const struct request_header *header, uint64_t *original)
{
	struct space *space = target->space;
	const uint32_t hash = word->pieces[0].address * UINT64_C(0x9e3779b97f4a7c15) >> 32;
	struct fabric_lock *lock = &space->file->atomic_locks[hash % ATOMIC_LOCKS];
	struct fabric_lock *shared_lock =
		word->pieces[0].region->has_shared_memory ? &target_adapter(target)->atomics : NULL;
	enum dma_result result = DMA_PEER_BUSY;

	if (!lock_word(space, lock))
		return result;
	if (!shared_lock || lock_word(space, shared_lock)) {
		result = update(word, header, original);
		if (shared_lock)
			fabric_unlock(shared_lock);
	}
	fabric_unlock(lock);
	return result;
}
