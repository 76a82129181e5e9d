// SPDX-License-Identifier: MIT
/* The requester's half of a staged message: the copy, its completion, and taking it back. */
#include "simulator/runtime/guarded_copy.h"
#include "simulator/runtime/system.h"
#include "simulator/transport/link/local/pipeline.h"
#include "simulator/transport/traffic.h"

enum {
	/* A peer maps 256 KiB for each, and must leave some for other peers. */
	STAGES_FOR_A_PEER = 16,
	/* With this many in flight, the rate matters more than the delay. */
	STREAMING = 4,
};

static int take_stage(struct object_tables *tables)
{
	unsigned int ours = 0;

	for (uint32_t index = 0; index < SPACE_STAGES; index++)
		ours += tables->stage_tenants[index] == process_self;
	for (uint32_t index = 0; index < SPACE_STAGES && ours < STAGES_FOR_A_PEER; index++) {
		process_id nobody = 0;

		if (!tables->stage_tenants[index] &&
		    atomic_compare_exchange_strong(&tables->stage_tenants[index], &nobody,
						   process_self))
			return (int)index;
	}
	return -1;
}

bool stage_open(struct pipeline *pipeline)
{
	const struct qp *qp = pipeline->qp;
	const struct express *express = &local_state_of(qp)->express;
	const struct target *target = &express->target;
	struct object_tables *tables;
	struct stage *stage;
	int index;

	if (!express_lock_target(qp, express))
		return false;
	tables = tables_of(target->space);
	index = take_stage(tables);
	stage = index < 0 ? NULL : stage_at(target->space, index);
	if (!stage) {
		if (index >= 0)
			tables->stage_tenants[index] = 0;
		target_unlock(target);
		return false;
	}
	/*
	 * Orders what follows after the last tenant's stores. The receiver did so too when it freed
	 * the stage, but ThreadSanitizer cannot follow an order that leads through another process.
	 */
	atomic_exchange(&stage->is_retired, false);
	__atomic_store_n(&stage->qp_index, target->qp->index, __ATOMIC_RELAXED);
	stage->qp_changes = express->peer_changes;
	stage->source_qpn = qp->state->number;
	stage->slid = express->slid;
	stage->sl = qp->state->attr.ah_attr.sl;
	tables->stages_open |= 1U << index;
	receive_unlock(qp_entry_of(target->qp));
	/* Its timer must run from now on, since this process may be stopped or killed. */
	process_wake(express->peer);

	pipeline->stage = stage;
	pipeline->target = *target;
	pipeline->sent = express->sent;
	pipeline->stage_index = index;
	pipeline->staged = pipeline->acked = stage->placed;
	pipeline->data_head = pipeline->data_tail = 0;
	pipeline->waiting_since = 0;
	pipeline->expects_answer = false;
	pipeline->ack_seen = qp->entry->ack_heard;
	return true;
}

void stage_retire(struct pipeline *pipeline)
{
	if (!pipeline->stage)
		return;
	pipeline->stage->is_retired = true;
	pipeline->stage = NULL;
	space_put(pipeline->target.space);
}

/* The data is a ring in which a message is never cut. Returns NULL if there is no room. */
static uint8_t *allocate(struct pipeline *pipeline, uint32_t length)
{
	const uint32_t size = roundup(length, 2 * CACHE_LINE);
	const uint32_t head = pipeline->data_head, tail = pipeline->data_tail;
	uint32_t offset;

	if (head >= tail && size <= STAGE_DATA_BYTES - head)
		offset = head;
	else if (head >= tail ? size < tail : size < tail - head)
		offset = head >= tail ? 0 : head;
	else
		return NULL;
	pipeline->data_head = offset + size;
	return pipeline->stage->data + offset;
}

/* The receiver read this line a lap ago. Asking for it now saves the wait at a later barrier. */
static void prefetch_for_store(const struct staged_message *message)
{
#ifdef __x86_64__
	__asm__("prefetchw %0" : : "m"(*(const char *)message));
#else
	__builtin_prefetch(message, 1);
#endif
}

static inline __attribute__((always_inline)) struct staged_message *
publish(struct pipeline *pipeline, const struct send_request *request, uint32_t length,
	const uint8_t *payload, uint32_t filled)
{
	struct staged_message *message = &pipeline->stage->messages[pipeline->staged % STAGE_SLOTS];
	const struct request_header *header = &request->header;
	struct qp *qp = pipeline->qp;
	const bool streaming = qp->progress.in_flight >= STREAMING;

	if (length > STAGED_INLINE_BYTES) {
		message->offset = payload - pipeline->stage->data;
		atomic_store_explicit(&message->filled, filled, memory_order_relaxed);
	}
	message->length = length;
	message->ack = atomic_load_explicit(&qp->entry->ack_owed, memory_order_acquire);
	message->immediate = header->immediate;
	message->is_write = header->operation == OP_WRITE;
	message->has_immediate = header->has_immediate;
	message->solicited = header->solicited;
	message->more_follow = streaming;
	message->rkey = header->rkey;
	message->remote_address = header->remote_address;
	atomic_store_explicit(&message->number, pipeline->staged + 1, memory_order_release);

	pipeline->requests[pipeline->staged++ % STAGE_SLOTS] =
		(struct staged_request){ .length = length,
					 .data_end = pipeline->data_head,
					 .tag = request->tag,
					 .operation = header->operation,
					 .opcode = request->opcode,
					 .signaled = request->signaled };
	qp->progress.in_flight++;
	qp->progress.started++;
	if (streaming)
		prefetch_for_store(
			&pipeline->stage->messages[(pipeline->staged + 6) % STAGE_SLOTS]);
	return message;
}

static __attribute__((noinline)) enum stage_result stage_any(struct pipeline *pipeline,
							     const struct send_request *request,
							     uint32_t length, uint8_t *payload)
{
	uint32_t done = MIN(length, STAGED_PIECE);
	struct staged_message *message;
	DMA_LIST(list, own_space);

	if (unlikely(!express_gather(pipeline->qp, request, 0, &list) ||
		     dma_read(payload, &list, 0, done) != DMA_DONE))
		return STAGE_REFUSED;
	message = publish(pipeline, request, length, payload, done);
	/* After a fault the message stays unfinished, and so is withdrawn in the end. */
	for (uint32_t step; done < length; done += step) {
		step = MIN(length - done, STAGED_PIECE);
		if (dma_read(payload + done, &list, done, step) != DMA_DONE)
			break;
		atomic_store_explicit(&message->filled, done + step, memory_order_release);
	}
	return STAGED;
}

/*
 * By words, since a wider load of what the provider has just stored would wait for every earlier
 * store, and so for the stage's cache lines. A segment's padding makes its last word whole.
 */
static bool copy_inline(const struct buffer_list *list, uint8_t *to)
{
	for (uint32_t i = 0; i < list->count; to += list->buffers[i++].length) {
		const struct buffer *buffer = &list->buffers[i];

		if (unlikely(!buffer->inline_data || (uintptr_t)to % sizeof(uint32_t)))
			return false;
		for (uint32_t done = 0; done < buffer->length; done += sizeof(uint32_t)) {
			memcpy(to + done, buffer->inline_data + done, sizeof(uint32_t));
			__asm__ volatile(""); /* or it becomes a call */
		}
	}
	return true;
}

/* The commonest messages need no list: they are inline, or in one buffer. */
static bool copy_small(const struct qp *qp, const struct buffer_list *list, uint8_t *to)
{
	const struct buffer *buffer = list->buffers;
	struct region_use use;
	bool copied;

	if (list->count != 1 || buffer->inline_data)
		return copy_inline(list, to);
	if (!guarded_copy_is_possible() || region_get(own_space,
						      &(struct access){ .key = buffer->key,
									.pd = qp->state->pd,
									.iova = buffer->address,
									.length = buffer->length },
						      &use) != ACCESS_GRANTED)
		return false;
	copied = !use.region->span.segment &&
		 guarded_copy(
			 to, as_pointer(use.region->address + (buffer->address - use.region->iova)),
			 buffer->length, 0);
	region_put(&use);
	return copied;
}

enum stage_result stage_request(struct pipeline *pipeline, const struct send_request *request,
				uint32_t length)
{
	struct stage *stage = pipeline->stage;
	struct staged_message *message = &stage->messages[pipeline->staged % STAGE_SLOTS];
	uint8_t *payload = message->bytes;

	if (unlikely(pipeline->staged - pipeline->acked == STAGE_SLOTS))
		return STAGE_FULL;
	if (length > STAGED_INLINE_BYTES && !(payload = allocate(pipeline, length)))
		return STAGE_FULL;
	if (length > STAGED_PIECE || unlikely(!copy_small(pipeline->qp, &request->list, payload)))
		return stage_any(pipeline, request, length, payload);
	publish(pipeline, request, length, payload, length);
	return STAGED;
}

static bool complete(struct pipeline *pipeline, uint32_t count)
{
	struct qp *qp = pipeline->qp;
	uint32_t bytes = 0, packets = 0;
	struct send_request request;

	if (!count || count > pipeline->staged - pipeline->acked)
		return false;
	for (uint32_t i = 0; i < count; i++) {
		const uint32_t length =
			pipeline->requests[(pipeline->acked + i) % STAGE_SLOTS].length;

		bytes += length;
		packets += packets_for(length, qp->state->attr.path_mtu);
	}
	traffic_count(pipeline->sent, true, bytes, packets,
		      qp_type_of(qp->state)->reliable ? count : 0);
	request.header = (struct request_header){ 0 };
	while (count--) {
		const struct staged_request *staged =
			&pipeline->requests[pipeline->acked++ % STAGE_SLOTS];

		request.header.operation = staged->operation;
		request.opcode = staged->opcode;
		request.tag = staged->tag;
		request.signaled = staged->signaled;
		pipeline->data_tail = staged->data_end;
		send_succeed(qp, &request, staged->length);
	}
	pipeline->waiting_since = 0;
	return true;
}

bool stage_take_ack(struct pipeline *pipeline, uint32_t ack)
{
	const uint32_t count = ack - stage_ack(pipeline->stage_index, pipeline->acked);

	if (ack >> ACK_COUNT_BITS != pipeline->stage_index + 1)
		return false;
	pipeline->expects_answer = true;
	return complete(pipeline, count & ((1U << ACK_COUNT_BITS) - 1));
}

bool stage_look(struct pipeline *pipeline)
{
	const uint32_t placed =
		atomic_load_explicit(&pipeline->stage->placed, memory_order_acquire);

	if (!complete(pipeline, placed - pipeline->acked))
		return false;
	pipeline->expects_answer = false;
	return true;
}

bool stage_withdraw(struct pipeline *pipeline)
{
	struct space *space = pipeline->target.space;
	struct qp_entry *entry = qp_entry_of(pipeline->target.qp);
	struct stage *stage = pipeline->stage;
	struct qp *qp = pipeline->qp;
	uint32_t placed;

	if (!receive_try_lock(space, entry))
		return false;
	placed = stage->placed;
	stage->is_retired = true;
	receive_unlock(entry);
	pipeline->stage = NULL;
	space_put(space);

	complete(pipeline, placed - pipeline->acked);
	qp->progress.started = 0;
	send_rewind(qp);
	return true;
}
