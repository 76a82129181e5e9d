// SPDX-License-Identifier: MIT
/* The InfiniHost's kernel driver. It derives each queue's geometry, as the provider does. */
#include <errno.h>
#include <sys/param.h>

#include "simulator/hca/mthca/mthca.h"

enum {
	RECORD_SPACE = 256 << 10,
	RECORD_PAGE = MTHCA_RECORDS_PER_PAGE * MTHCA_RECORD_SIZE,
	LARGEST_WQE = MLX_MAX_WQE_UNITS * MLX_UNIT,
};

static bool is_memfree(const struct device_context *context)
{
	return !is_tavor(context->adapter->spec.model);
}

static int open_context(struct hca_context *context, const struct driver_data *data)
{
	const struct mthca_alloc_ucontext_resp response = {
		.qp_tab_size = MTHCA_QP_TABLE,
		.uarc_size = is_memfree(&context->device) ? RECORD_SPACE : 0,
	};

	return driver_data_write(data, &response, sizeof(response));
}

static int answer_number(uint32_t number, const struct driver_data *data)
{
	return driver_data_write(data, &number, sizeof(number));
}

/* The counter is zeroed because the provider's zeroing may have been lost while its page moved. */
static int pin_record(struct ring *record, uint64_t page, uint32_t index)
{
	int error;

	if (page % RECORD_PAGE || index >= RECORD_SPACE / MTHCA_RECORD_SIZE)
		return diag_refuse(
			EINVAL, RULE_BAD_COMMAND,
			"doorbell record %u is on a page at %#llx; use one of the first %d "
			"records, on an aligned page",
			index, (unsigned long long)page, RECORD_SPACE / MTHCA_RECORD_SIZE);
	error = ring_pin(record, page + index % MTHCA_RECORDS_PER_PAGE * MTHCA_RECORD_SIZE,
			 MTHCA_RECORD_SIZE);
	if (!error)
		memset(ring_at(own_space, record->ref), 0, sizeof(__be32));
	return error;
}

/* The doorbell repeats all that the arm record says, so that record is never read. */
static int create_cq(struct cq *cq, uint32_t wanted, const struct driver_data *data)
{
	const uint32_t entries = next_power_of_two(wanted + 1);
	struct queue_memory *memory = &cq->memory;
	struct mthca_create_cq command;
	int error = driver_data_read(data, &command, sizeof(command));

	if (!error)
		error = ring_pin_key(&memory->buffer, command.lkey,
				     entries * sizeof(struct mthca_completion));
	if (!error)
		error = is_memfree(cq->context)
				? pin_record(&memory->records[0], command.set_db_page,
					     command.set_db_index)
				: ring_allocate(&memory->records[0], NULL, sizeof(struct tavor_cq));
	if (error)
		return error;
	cq->state->record = memory->records[0].ref;
	cq->state->ring = memory->buffer.ref;
	cq->state->entries = entries;
	cq->state->capacity = entries - 1;
	return answer_number(cq->state->number, data);
}

/* Swaps the CQ's ring for *ring if the pending CQEs fit. The provider moves them afterwards. */
static int switch_ring(struct cq *cq, struct ring *ring, uint32_t entries)
{
	struct cq_state *state = cq->state;
	const uint32_t pending = mthca_cqes_pending(own_space, state);
	const struct ring old = cq->memory.buffer;

	if (pending >= entries)
		return diag_refuse(
			EINVAL, RULE_LIMIT,
			"CQ %#x holds %u completions, too many for a size of %u; poll it "
			"before resizing",
			state->number, pending, entries - 1);
	if (is_tavor(state->model)) {
		struct tavor_cq *tavor = ring_at(own_space, state->record);

		tavor->skew =
			((state->producer + tavor->skew) & (state->entries - 1)) - state->producer;
	}
	state->consumer_seen = state->producer - pending;
	state->ring = ring->ref;
	state->entries = entries;
	state->capacity = entries - 1;
	cq->memory.buffer = *ring;
	*ring = old;
	return 0;
}

static int resize_cq(struct cq *cq, uint32_t wanted, const struct driver_data *data)
{
	const uint32_t entries = next_power_of_two(wanted + 1);
	struct mthca_resize_cq command;
	struct ring ring = { 0 };
	int error = driver_data_read(data, &command, sizeof(command));

	if (error || entries == cq->state->entries)
		return error;
	error = ring_pin_key(&ring, command.lkey, entries * sizeof(struct mthca_completion));
	if (error)
		return error;
	error = cq_try_lock(cq);
	if (!error) {
		error = switch_ring(cq, &ring, entries);
		cq_unlock(cq);
	}
	ring_release(&ring);
	return error;
}

static uint32_t scatter_room(uint32_t stride_shift)
{
	return MIN((1U << stride_shift) / MLX_UNIT - 1, MTHCA_MAX_SGE);
}

static int create_srq(struct srq *srq, struct ibv_srq_attr *attr, const struct driver_data *data)
{
	const bool memfree = is_memfree(srq->context);
	const uint32_t slots = mthca_slots(memfree, attr->max_wr + 1);
	const uint32_t shift = mthca_stride_shift(mthca_receive_size(attr->max_sge));
	struct receive_queue *queue = &srq->state->queue;
	struct queue_memory *memory = &srq->memory;
	struct mthca_create_srq command;
	int error = driver_data_read(data, &command, sizeof(command));

	if (!error)
		error = ring_pin_key(&memory->buffer, command.lkey, slots << shift);
	if (!error && memfree)
		error = pin_record(&memory->records[0], command.db_page, command.db_index);
	if (error)
		return error;
	queue->ring = memory->buffer.ref;
	queue->record = memory->records[0].ref;
	queue->stride_shift = shift;
	queue->max_sge = scatter_room(shift);
	queue->slots = slots;
	attr->max_wr = slots - 1;
	return answer_number(srq->state->number, data);
}

struct qp_geometry {
	uint32_t send_slots, send_shift, send_offset;
	uint32_t receive_slots, receive_shift;
};

/* Replaces the capacities asked for with those granted. */
static int derive_geometry(const struct qp *qp, struct ibv_qp_cap *cap,
			   struct qp_geometry *geometry)
{
	const bool memfree = is_memfree(qp->context), datagram = qp->state->type == IBV_QPT_UD;
	const uint32_t overhead = mthca_send_overhead(datagram);
	uint32_t room = LARGEST_WQE - overhead;

	if (cap->max_inline_data > room - sizeof(__be32))
		return diag_refuse(
			EINVAL, RULE_LIMIT,
			"a QP's max_inline_data is %u, and %s has room for %zu; ask for less",
			cap->max_inline_data, qp->context->adapter->name, room - sizeof(__be32));
	geometry->send_slots = mthca_slots(memfree, cap->max_send_wr);
	geometry->send_shift = mthca_stride_shift(
		mthca_send_size(datagram, cap->max_send_sge, cap->max_inline_data));
	/* The receive queue takes the space asked for even beside an SRQ. */
	geometry->receive_slots = mthca_slots(memfree, cap->max_recv_wr);
	geometry->receive_shift = mthca_stride_shift(mthca_receive_size(cap->max_recv_sge));
	geometry->send_offset = mthca_send_offset(
		geometry->receive_slots << geometry->receive_shift, geometry->send_shift);

	room = MIN(room, (1U << geometry->send_shift) - overhead);
	*cap = (struct ibv_qp_cap){
		.max_send_wr = geometry->send_slots,
		.max_recv_wr = geometry->receive_slots,
		.max_send_sge = MIN(room / MLX_UNIT, MTHCA_MAX_SGE),
		.max_recv_sge = scatter_room(geometry->receive_shift),
		.max_inline_data = room - sizeof(__be32),
	};
	return 0;
}

static int hold_qp_memory(struct qp *qp, const struct qp_geometry *geometry,
			  const struct mthca_create_qp *command)
{
	const uint32_t size =
		geometry->send_offset + (geometry->send_slots << geometry->send_shift);
	struct queue_memory *memory = &qp->memory;
	int error = ring_pin_key(&memory->buffer, command->lkey, MAX(size, 1));

	if (!error)
		error = ring_allocate(&memory->tables[0], NULL,
				      geometry->send_slots * sizeof(struct mthca_send_note));
	if (error)
		return error;
	if (!is_memfree(qp->context))
		return ring_allocate(&memory->tables[1], NULL, geometry->receive_slots);
	error = pin_record(&memory->records[0], command->sq_db_page, command->sq_db_index);
	return error ? error
		     : pin_record(&memory->records[1], command->rq_db_page, command->rq_db_index);
}

static int create_qp(struct qp *qp, struct ibv_qp_cap *cap, const struct driver_data *data)
{
	struct receive_queue *queue = &qp->state->queue;
	const struct queue_memory *memory = &qp->memory;
	struct mthca_create_qp command;
	struct qp_geometry geometry;
	int error = driver_data_read(data, &command, sizeof(command));

	if (!error)
		error = derive_geometry(qp, cap, &geometry);
	if (!error)
		error = hold_qp_memory(qp, &geometry, &command);
	if (error)
		return error;

	qp->sq = (struct work_ring){
		.ring = ring_at(own_space, memory->buffer.ref + geometry.send_offset),
		.record =
			is_memfree(qp->context) ? ring_at(own_space, memory->records[0].ref) : NULL,
		.table = ring_at(own_space, memory->tables[0].ref),
		.slots = geometry.send_slots,
		.offset = geometry.send_offset,
		.stride_shift = geometry.send_shift,
	};
	if (!qp->srq) {
		queue->ring = memory->buffer.ref;
		queue->record = memory->records[1].ref;
		queue->table = memory->tables[1].ref;
		queue->stride_shift = geometry.receive_shift;
		queue->max_sge = cap->max_recv_sge;
		queue->slots = geometry.receive_slots;
	}
	if (queue->table)
		qp->rq = (struct work_ring){ .ring = ring_at(own_space, queue->ring),
					     .table = ring_at(own_space, queue->table),
					     .slots = queue->slots,
					     .stride_shift = queue->stride_shift };
	return 0;
}

const struct driver_ops mthca_driver = {
	.open = open_context,
	.alloc_pd = answer_number,
	.create_cq = create_cq,
	.resize_cq = resize_cq,
	.create_srq = create_srq,
	.create_qp = create_qp,
};
