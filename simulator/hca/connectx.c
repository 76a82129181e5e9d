// SPDX-License-Identifier: MIT
/* The geometry and the records of the queues that both ConnectX generations lay out alike. */
#include "simulator/hca/connectx.h"

#include <errno.h>
#include <sys/param.h>

#include "simulator/memory/record.h"
#include "simulator/memory/user.h"

int connectx_answer_number(uint32_t number, const struct driver_data *data)
{
	return driver_data_write(data, &number, sizeof(number));
}

static int leave_record(struct ring *record, uint64_t address, size_t size)
{
	if (copy_to_user(address, &(uint64_t){ 0 }, size))
		return diag_refuse(
			EFAULT, RULE_BAD_COMMAND,
			"a doorbell record is at %#llx, which is not writable; check the "
			"parent domain's allocator",
			(unsigned long long)address);
	record->address = address;
	return 0;
}

/* A page that has been out of use may have missed the provider's own zeroing while it moved. */
int connectx_pin_record(const struct device_context *context, struct ring *record, uint64_t address,
			size_t size)
{
	int error;

	if (address % size)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "a doorbell record of %zu bytes is at %#llx; align it", size,
				   (unsigned long long)address);
	if (context->type->has_stray_records && !record_page_is_the_providers(address))
		return leave_record(record, address, size);
	error = ring_pin(record, address, size);
	if (!error)
		memset(ring_at(own_space, record->ref), 0, size);
	return error;
}

int connectx_pin_buffer(struct ring *buffer, uint64_t address, uint64_t length)
{
	int error;

	if (address % MLX4_CHUNK)
		return diag_refuse(EINVAL, RULE_BAD_COMMAND,
				   "a ring is at %#llx; align it to a page",
				   (unsigned long long)address);
	error = ring_pin(buffer, address, length);
	buffer->charge = length;
	return error;
}

static void set_ring(struct cq_state *cq, ring_ref ring, uint32_t entries)
{
	cq->ring = ring;
	cq->entries = entries;
	cq->capacity = entries - 1;
}

int connectx_pin_cq(struct cq *cq, uint32_t wanted, uint64_t buffer, uint64_t record)
{
	const uint32_t entries = next_power_of_two(wanted + 1);
	struct queue_memory *memory = &cq->memory;
	const int error = connectx_pin_buffer(&memory->buffer, buffer,
					      (uint64_t)entries << cq->state->entry_shift)
				  ?: connectx_pin_record(cq->context, &memory->records[0], record,
							 sizeof(struct mlx4_cq_record));

	if (error)
		return error;
	cq->state->record = memory->records[0].ref;
	cq->state->record_address = memory->records[0].address;
	set_ring(cq->state, memory->buffer.ref, entries);
	return 0;
}

int connectx_resize_cq(struct cq *cq, uint32_t wanted, uint64_t address,
		       void (*end_ring)(const struct cq_state *cq, ring_ref next, uint32_t entries))
{
	const uint32_t entries = next_power_of_two(wanted + 1);
	struct cq_state *state = cq->state;
	struct ring spare = { 0 };
	uint32_t pending;
	int error;

	if (entries == state->entries)
		return 0;
	error = connectx_pin_buffer(&spare, address, (uint64_t)entries << state->entry_shift);
	if (error)
		return error;
	error = cq_try_lock(cq);
	if (error) {
		ring_release(&spare);
		return error;
	}
	pending = connectx_cqes_pending(own_space, state);
	if (pending < entries) {
		const struct ring old = cq->memory.buffer;

		end_ring(state, spare.ref, entries);
		/* The provider moves each pending CQE up by one, into the marker's place. */
		state->intent.producer = ++state->producer;
		state->solicited_until++;
		state->consumer_seen = state->producer - pending;
		set_ring(state, spare.ref, entries);
		cq->memory.buffer = spare;
		spare = old;
	}
	cq_unlock(cq);
	ring_release(&spare);
	if (pending < entries)
		return 0;
	return diag_refuse(EINVAL, RULE_LIMIT,
			   "CQ %#x cannot shrink to %u entries while it holds %u; poll it first",
			   state->number, entries - 1, pending);
}

int connectx_pin_srq(struct srq *srq, struct ibv_srq_attr *attr, uint64_t buffer, uint64_t record)
{
	const uint32_t slots = next_power_of_two(attr->max_wr + 1);
	const uint32_t stride =
		MAX(MLX4_MIN_SRQ_STRIDE, next_power_of_two((attr->max_sge + 1) * MLX_UNIT));
	struct receive_queue *queue = &srq->state->queue;
	const int error = connectx_pin_buffer(&srq->memory.buffer, buffer, slots * stride)
				  ?: connectx_pin_record(srq->context, &srq->memory.records[0],
							 record, sizeof(__be32));

	if (error)
		return error;
	queue->ring = srq->memory.buffer.ref;
	queue->record = srq->memory.records[0].ref;
	queue->record_address = srq->memory.records[0].address;
	queue->stride_shift = __builtin_ctz(stride);
	queue->max_sge = stride / MLX_UNIT - 1;
	queue->slots = slots;
	attr->max_wr = slots - 1;
	return 0;
}

/* The counter with which a record starts, or the one that is given if the record has gone. */
static uint32_t load_counter(const struct space *space, ring_ref record, uint64_t address,
			     uint32_t otherwise)
{
	__be32 word;

	static_assert(offsetof(struct mlx4_cq_record, consumed) == 0, "a CQ's too");
	if (likely(record))
		return mlx_load(ring_at(space, record));
	return address && record_fetch(space, address, &word) ? be32toh(word) : otherwise;
}

uint32_t connectx_cqes_pending(const struct space *space, const struct cq_state *cq)
{
	const uint32_t pending = (cq->producer - load_counter(space, cq->record, cq->record_address,
							      cq->consumer_seen)) &
				 MLX4_CQ_COUNTER_MASK;
	const uint32_t at_most = cq->producer - cq->consumer_seen;

	/* Just after a resize the record lags by one. */
	return pending < at_most ? pending : at_most;
}

uint32_t connectx_receives_waiting(const struct space *space, const struct receive_queue *queue,
				   uint32_t taken)
{
	return (load_counter(space, queue->record, queue->record_address, taken) - taken) &
	       MLX4_WQE_COUNTER_MASK;
}
