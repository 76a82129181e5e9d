// SPDX-License-Identifier: MIT
/* The InfiniHost's doorbells. Each is checked against where its queue stands. */
#include "simulator/hca/mthca/mthca.h"

struct doorbell {
	uint32_t first;
	uint32_t second;
};

static const struct mthca_wqe_header *header_at(const uint8_t *ring, uint32_t slot, uint32_t shift)
{
	return (const struct mthca_wqe_header *)(ring + ((size_t)slot << shift));
}

static void report_misplaced(const struct qp *qp, const char *queue, struct doorbell bell,
			     uint32_t slot, uint32_t outstanding)
{
	diag_report(
		RULE_BAD_DOORBELL,
		"the doorbell %08x %08x does not fit the %s queue of %s QP %#x, whose next WQE "
		"is in slot %u with %u outstanding; ring each queue's doorbells in order, under "
		"its lock",
		bell.first, bell.second, queue, qp->context->adapter->name, qp->state->number, slot,
		outstanding);
}

/* Notes the next WQE, and returns its header, whose link describes the one after it. */
static const struct mthca_wqe_header *note_send(struct work_ring *queue,
						struct mthca_send_note note)
{
	const uint32_t slot = queue->rung_slot;

	((struct mthca_send_note *)queue->table)[slot] = note;
	queue->rung++;
	queue->rung_slot = mthca_next_slot(slot, queue->slots);
	return header_at(queue->ring, slot, queue->stride_shift);
}

/* How many WQEs the doorbell may announce, or 0 if it is not for the queue's next one. */
static uint32_t check_send_doorbell(const struct qp *qp, struct doorbell bell)
{
	const struct work_ring *queue = &qp->sq;
	const uint32_t room = queue->slots - (queue->rung - qp->state->sends_done);
	const uint32_t count = bell.first >> MTHCA_ARBEL_COUNT_SHIFT;

	if (!queue->record)
		return (bell.first & ~MTHCA_LOW_BITS) ==
				       queue->offset + (queue->rung_slot << queue->stride_shift)
			       ? room
			       : 0;
	/* A real adapter relies on the record when it has had to drop a doorbell. */
	return (uint16_t)(bell.first >> MTHCA_ARBEL_COUNTER_SHIFT) == (uint16_t)queue->rung &&
			       (uint16_t)(mlx_load((const __be32 *)queue->record) - queue->rung) >=
				       count &&
			       count <= room
		       ? count
		       : 0;
}

static void send_doorbell(struct hca_context *context, struct doorbell bell)
{
	struct qp *qp = qp_lock_by_number(&context->device, bell.second >> MTHCA_NUMBER_SHIFT);
	/* The doorbell overrules the link, which rdma-core misplaces after refusing a request. */
	struct mthca_send_note note = { .opcode = bell.first & MLX_OP_MASK,
					.units = bell.second & MTHCA_LOW_BITS,
					.fence = bell.first & MTHCA_DOORBELL_FENCE };
	uint32_t most;

	if (unlikely(!qp))
		return;
	most = check_send_doorbell(qp, bell);
	if (unlikely(!most))
		report_misplaced(qp, "send", bell, qp->sq.rung_slot,
				 qp->sq.rung - qp->state->sends_done);
	for (; most; most--) {
		const struct mthca_wqe_header *header = note_send(&qp->sq, note);
		const uint32_t link = mlx_load(&header->next_size);

		note = (struct mthca_send_note){
			.opcode = mlx_load(&header->next_offset_opcode) & MLX_OP_MASK,
			.units = link & MTHCA_LOW_BITS,
			.fence = link & MTHCA_LINK_FENCE,
			.chained = !qp->sq.record,
		};
		if (note.chained && (!note.units || (link & MTHCA_LINK_DOORBELL)))
			break;
	}
	qp_run(qp);
	qp_unlock(qp);
}

static uint32_t receive_count(struct doorbell bell)
{
	return (bell.second - 1) % MTHCA_TAVOR_MAX_RECEIVES + 1;
}

static void note_receives(struct qp *qp, struct doorbell bell)
{
	struct work_ring *queue = &qp->rq;
	uint32_t link = bell.first;

	for (uint32_t left = receive_count(bell); left; left--) {
		const uint32_t slot = queue->rung_slot;

		/* Sizes seldom change, and a store would take the line from the sender's cache. */
		if (queue->table[slot] != (link & MTHCA_LOW_BITS))
			__atomic_store_n(&queue->table[slot], link & MTHCA_LOW_BITS,
					 __ATOMIC_RELAXED);
		link = mlx_load(&header_at(queue->ring, slot, queue->stride_shift)->next_size);
		queue->rung_slot = mthca_next_slot(slot, queue->slots);
	}
	queue->rung += receive_count(bell);
	/* Releases the sizes to peers, which hold another lock. */
	atomic_store_explicit(&qp->state->queue.rung, queue->rung, memory_order_release);
}

static void receive_doorbell(struct hca_context *context, struct doorbell bell)
{
	struct qp *qp = qp_lock_by_number(&context->device, bell.second >> MTHCA_NUMBER_SHIFT);
	const struct work_ring *queue;

	if (unlikely(!qp))
		return;
	queue = &qp->rq;
	if (unlikely(receive_count(bell) > queue->slots ||
		     (bell.first & ~MTHCA_LOW_BITS) != queue->rung_slot << queue->stride_shift))
		report_misplaced(qp, "receive", bell, queue->rung_slot,
				 queue->rung - __atomic_load_n(&qp->state->queue.cursor.taken,
							       __ATOMIC_RELAXED));
	else
		note_receives(qp, bell);
	if (unlikely(qp->state->state == IBV_QPS_ERR))
		qp_run(qp);
	qp_unlock(qp);
}

/* An SRQ's WQEs are found by their links and bounded by a terminator, so the count is enough. */
static void srq_doorbell(struct hca_context *context, struct doorbell bell)
{
	struct srq *srq = srq_lock_by_number(&context->device, bell.second >> MTHCA_NUMBER_SHIFT);

	if (unlikely(!srq))
		return;
	atomic_fetch_add_explicit(&srq->state->queue.rung, receive_count(bell),
				  memory_order_release);
	srq_unlock(srq);
}

/* Every poll rings this. As on hardware, a wrong count shows only later, as an overrun. */
static void tavor_consume(struct hca_context *context, struct doorbell bell)
{
	struct cq *cq = cq_hold_by_number(&context->device, bell.first & MLX_NUMBER_MASK);
	struct tavor_cq *tavor;

	if (unlikely(!cq))
		return;
	tavor = ring_at(own_space, cq->memory.records[0].ref);
	tavor->consumed += bell.second + 1;
	cq_let_go(cq);
}

static void tavor_cq_doorbell(struct hca_context *context, struct doorbell bell)
{
	const uint32_t command = bell.first >> MTHCA_TAVOR_CQ_COMMAND_SHIFT;
	struct cq *cq = cq_lock_by_number(&context->device, bell.first & MLX_NUMBER_MASK);
	struct tavor_cq *tavor;
	uint32_t pending;

	if (unlikely(!cq))
		return;
	tavor = ring_at(own_space, cq->state->record);
	pending = cq->state->producer - tavor->consumed;
	if (command == MTHCA_TAVOR_CQ_CONSUME && bell.second < pending)
		tavor->consumed += bell.second + 1;
	else if (command == MTHCA_TAVOR_CQ_ARM_ANY || command == MTHCA_TAVOR_CQ_ARM_SOLICITED)
		cq_arm(cq, command == MTHCA_TAVOR_CQ_ARM_ANY ? ARMED_ANY : ARMED_SOLICITED,
		       pending);
	else
		diag_report(
			RULE_BAD_DOORBELL,
			"CQ %#x of %s holds %u completions and got command %u with parameter %u; "
			"1 consumes one more than its parameter, and 2 and 3 arm",
			cq->state->number, context->device.adapter->name, pending, command,
			bell.second);
	cq_unlock(cq);
}

static uint32_t doorbell_width(uint32_t offset)
{
	return offset == MTHCA_REG_SEND || offset == MTHCA_REG_RECEIVE || offset == MTHCA_REG_CQ
		       ? sizeof(struct doorbell)
		       : 0;
}

static void doorbell(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
		     uint32_t length)
{
	const bool tavor = is_tavor(context->model->spec.model);
	struct doorbell bell;

	if (unlikely(length != sizeof(bell) || !doorbell_width(offset) ||
		     (offset == MTHCA_REG_RECEIVE && !tavor))) {
		mlx_unknown_doorbell(context, offset, length);
		return;
	}
	memcpy(&bell, bytes, sizeof(bell));
	bell = (struct doorbell){ be32toh(bell.first), be32toh(bell.second) };

	if (offset == MTHCA_REG_SEND)
		send_doorbell(context, bell);
	else if (offset == MTHCA_REG_RECEIVE && (bell.first & MTHCA_LOW_BITS))
		receive_doorbell(context, bell);
	else if (offset == MTHCA_REG_RECEIVE)
		srq_doorbell(context, bell);
	else if (tavor && bell.first >> MTHCA_TAVOR_CQ_COMMAND_SHIFT == MTHCA_TAVOR_CQ_CONSUME &&
		 !diag_options.check)
		tavor_consume(context, bell);
	else if (tavor)
		tavor_cq_doorbell(context, bell);
	else
		mlx_arm(context, bell.first, bell.second, UINT32_MAX);
}

static enum register_page page(const struct hca_context *context, uint64_t mmap_offset)
{
	(void)context;
	return mmap_offset ? PAGE_MEMORY : PAGE_DOORBELL;
}

const struct register_ops mthca_registers = {
	.page = page,
	.doorbell_width = doorbell_width,
	.doorbell = doorbell,
};
