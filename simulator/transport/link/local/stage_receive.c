// SPDX-License-Identifier: MIT
/* The receiver's half of a staged message: its receive WQE, the copy, and its CQE. */
#include <sys/param.h>

#include "simulator/transport/link/local/express.h"
#include "simulator/transport/link/local/stage.h"
#include "simulator/transport/traffic.h"

enum {
	MOST_AT_A_TIME = 32,
	/* In polls. */
	REST_BEHIND_STREAM = 48,
	/* How long the next piece of a message is waited for. */
	PIECE_SPINS = 256,
};

/* Hints, which threads share without a lock. */
static struct stage_hints {
	alignas(CACHE_LINE) _Atomic uintptr_t poller; /* the thread that last polled the QP's CQ */
	_Atomic uint64_t cq_handle;		      /* 0 until the first message */
	atomic_uint rest;
} hints[SPACE_STAGES];

/* Its address names the thread. */
static _Thread_local char this_thread __attribute__((tls_model("initial-exec")));

#define PEEK(hint) atomic_load_explicit(&(hint), memory_order_relaxed)
#define NOTE(hint, value) atomic_store_explicit(&(hint), value, memory_order_relaxed)

static const struct staged_message *next_message(const struct stage *stage)
{
	const uint32_t placed = PEEK(stage->placed);
	const struct staged_message *message = &stage->messages[placed % STAGE_SLOTS];

	return atomic_load_explicit(&message->number, memory_order_acquire) == placed + 1 ? message
											  : NULL;
}

static bool copy_out(const struct stage *stage, const struct staged_message *message,
		     const struct dma_list *to)
{
	const uint32_t length = to->length, offset = message->offset;

	if (length <= STAGED_INLINE_BYTES)
		return dma_write(to, 0, message->bytes, length) == DMA_DONE;
	if (unlikely(length > STAGE_DATA_BYTES || offset > STAGE_DATA_BYTES - length))
		return false;
	for (uint32_t done = 0, spins = 0; done < length; spins++) {
		const uint32_t filled =
			MIN(atomic_load_explicit(&message->filled, memory_order_acquire), length);

		if (filled > done) {
			if (dma_write(to, done, stage->data + offset + done, filled - done) !=
			    DMA_DONE)
				return false;
			done = filled;
			spins = 0;
		} else if (spins == PIECE_SPINS) {
			return false;
		} else {
			cpu_relax();
		}
	}
	return true;
}

static bool place(struct stage *stage, const struct target *target,
		  const struct staged_message *message, uint32_t length)
{
	const struct request_header header = { .operation = message->is_write ? OP_WRITE : OP_SEND,
					       .has_immediate = message->has_immediate,
					       .solicited = message->solicited,
					       .immediate = message->immediate,
					       .rkey = message->rkey,
					       .remote_address = message->remote_address };
	struct receive_request receive;
	DMA_LIST(list, own_space);

	if (unlikely(!express_reach(target, &header, length, &receive, &list) ||
		     !copy_out(stage, message, &list)))
		return false;
	dma_end(&list);
	/* Before the CQE, on which another thread may end the process. */
	atomic_store_explicit(&stage->placed, PEEK(stage->placed) + 1, memory_order_release);
	express_complete(target, &header, &receive,
			 &(struct completion){ .byte_count = length,
					       .source_qpn = stage->source_qpn,
					       .slid = stage->slid,
					       .sl = stage->sl });
	return true;
}

/* With the QP's receive lock held. */
static __attribute__((flatten)) bool place_some(uint32_t index, struct stage *stage,
						struct qp_entry *entry)
{
	const struct target target = { own_space, &entry->state };
	const bool reliable = qp_type_of(target.qp)->reliable;
	uint32_t count = 0, bytes = 0, packets = 0, ack = 0;
	const struct staged_message *message = NULL;
	bool more_follow = false;

	if (unlikely(entry->changes != stage->qp_changes || stage->is_retired))
		return false;
	while (count < MOST_AT_A_TIME && target.qp->state != IBV_QPS_ERR &&
	       (message = next_message(stage))) {
		const uint32_t length = message->length;

		ack = message->ack;
		more_follow = message->more_follow;
		if (more_follow)
			__builtin_prefetch(
				&stage->messages[(PEEK(stage->placed) + 3) % STAGE_SLOTS]);
		if (!place(stage, &target, message, length))
			break;
		count++;
		bytes += length;
		packets += packets_for(length, target.qp->attr.path_mtu);
		/* Looking at a line that is not yet written would delay this message's poll. */
		if (!more_follow)
			break;
	}
	if (!count)
		return false;
	if (!message && more_follow)
		NOTE(hints[index].rest, REST_BEHIND_STREAM);
	if (unlikely(!PEEK(hints[index].cq_handle)))
		NOTE(hints[index].cq_handle,
		     cq_state_at(own_space, target.qp->receive_cq)->async.handle);
	if (reliable) {
		/* Whichever thread passes these on, the copies that they stand for come first. */
		atomic_store_explicit(&entry->ack_heard, ack, memory_order_release);
		atomic_store_explicit(&entry->ack_owed, stage_ack(index, PEEK(stage->placed)),
				      memory_order_release);
	}
	traffic_count(traffic_row(&target, true, target_port(&target)), false, bytes, packets,
		      reliable ? count : 0);
	return true;
}

static bool is_open(uint32_t index)
{
	return tables_of(own_space)->stages_open >> index & 1;
}

/* Returns NULL, or the stage's QP with its receive lock held. */
static struct qp_entry *lock_stage(uint32_t index, const struct stage *stage, bool waits)
{
	const uint32_t qp_index = __atomic_load_n(&stage->qp_index, __ATOMIC_RELAXED);
	struct qp_entry *entry;

	if (unlikely(qp_index >= tables_of(own_space)->qp_count))
		return NULL;
	entry = own_qp_entry(qp_index);
	if (!(waits ? receive_try_lock(own_space, entry)
		    : fabric_lock_quickly(&entry->receive_lock)))
		return NULL;
	/* Another thread may have freed it, and another requester taken it. */
	if (likely(is_open(index) && stage->qp_index == qp_index))
		return entry;
	receive_unlock(entry);
	return NULL;
}

static bool place_if_free(uint32_t index, struct stage *stage, bool waits)
{
	struct qp_entry *entry = lock_stage(index, stage, waits);
	bool any;

	if (!entry)
		return false;
	any = place_some(index, stage, entry);
	receive_unlock(entry);
	return any;
}

static void free_stage(uint32_t index, struct stage *stage, bool waits)
{
	struct object_tables *tables = tables_of(own_space);
	struct qp_entry *entry = lock_stage(index, stage, waits);

	if (!entry)
		return;
	if (stage->is_retired || !process_is_alive(tables->stage_tenants[index])) {
		/* Past every number that the slots still hold. */
		stage->placed += 2 * STAGE_SLOTS;
		entry->ack_owed = 0;
		hints[index].cq_handle = 0;
		hints[index].poller = 0;
		tables->stages_open &= ~(1U << index);
		tables->stage_tenants[index] = 0;
	}
	receive_unlock(entry);
}

/* Threads that each poll their own CQs leave each other's cache lines alone. */
static bool is_ours(struct stage_hints *hint, uint64_t cq_handle)
{
	const uintptr_t self = (uintptr_t)&this_thread, poller = PEEK(hint->poller);

	if (likely(poller == self))
		return true;
	if (!cq_handle || PEEK(hint->cq_handle) != cq_handle)
		return !poller;
	NOTE(hint->poller, self);
	return true;
}

bool stages_poll(uint64_t cq_handle)
{
	bool any = false;

	for (uint32_t open = tables_of(own_space)->stages_open; open; open &= open - 1) {
		const uint32_t index = __builtin_ctz(open), rest = PEEK(hints[index].rest);
		struct stage *stage = stage_at(own_space, index);

		if (unlikely(!stage))
			continue;
		if (unlikely(PEEK(stage->is_retired)))
			free_stage(index, stage, false);
		else if (!is_ours(&hints[index], cq_handle))
			continue;
		else if (rest)
			NOTE(hints[index].rest, rest - 1);
		else if (next_message(stage))
			any |= place_if_free(index, stage, false);
	}
	return any;
}

static void drain(uint32_t index, struct stage *stage)
{
	for (unsigned int left = STAGE_SLOTS; left && next_message(stage); left--) {
		if (!place_if_free(index, stage, true))
			break;
	}
}

void stages_drain(const struct qp_entry *entry)
{
	for (uint32_t open = tables_of(own_space)->stages_open; open; open &= open - 1) {
		const uint32_t index = __builtin_ctz(open);
		struct stage *stage = stage_at(own_space, index);

		if (stage && (!entry || __atomic_load_n(&stage->qp_index, __ATOMIC_RELAXED) ==
						entry->state.index))
			drain(index, stage);
	}
}

/* A requester may have died at any step of taking a stage, or with messages in it. */
bool stages_review(void)
{
	struct object_tables *tables = tables_of(own_space);

	for (uint32_t index = 0; index < SPACE_STAGES; index++) {
		process_id tenant = tables->stage_tenants[index];
		const bool is_dead = tenant && !process_is_alive(tenant);
		struct stage *stage = is_open(index) ? stage_at(own_space, index) : NULL;

		if (stage && (is_dead || stage->is_retired)) {
			drain(index, stage);
			free_stage(index, stage, true);
		} else if (is_dead && !is_open(index)) {
			atomic_compare_exchange_strong(&tables->stage_tenants[index], &tenant, 0);
		}
	}
	return tables->stages_open;
}

void stages_finish(void)
{
	memset(hints, 0, sizeof(hints));
}
