// SPDX-License-Identifier: MIT
/* Fetches and decodes the T3's work requests, and encodes its completions. */
#include <endian.h>

#include "simulator/hca/cxgb3/cxgb3.h"

static bool is_valid(const struct cxgb3_request *slot, bool generation)
{
	return be32toh(__atomic_load_n(&slot->generation_again[1], __ATOMIC_ACQUIRE)) ==
		       generation &&
	       be32toh(slot->generation_flits) >> CXGB3_GENERATION_SHIFT == generation;
}

static void fetch_receive(struct qp *qp, const struct cxgb3_request *slot)
{
	struct receive_queue *queue = &qp->state->queue;
	const uint32_t rung = atomic_load_explicit(&queue->rung, memory_order_relaxed);
	struct cxgb3_sge *copy = ring_at(
		own_space, queue->ring + ((rung & (queue->slots - 1)) << CXGB3_RECEIVE_SHIFT));
	const uint32_t count = be32toh(slot->receive_sge_count);

	for (uint32_t i = 0; i < CXGB3_MAX_SGE; i++)
		copy[i] = i < count ? slot->receive[i] : (struct cxgb3_sge){ 0 };
	/* Releases the copy to peers, which hold another lock. */
	atomic_store_explicit(&queue->rung, rung + 1, memory_order_release);
}

static struct cxgb3_request *send_copy(const struct qp *qp, uint32_t n)
{
	return (struct cxgb3_request *)qp->sq.table + (n & (qp->sq.slots - 1));
}

static bool fetch_send(struct qp *qp, const struct cxgb3_request *slot)
{
	if (unlikely(qp->sq.rung - qp->state->sends_done >= qp->sq.slots)) {
		diag_report(RULE_BAD_DOORBELL,
			    "%s QP %#x has more than its %u sends outstanding; its work ring has "
			    "been overwritten",
			    qp->context->adapter->name, qp->state->number, qp->sq.slots);
		return false;
	}
	memcpy(send_copy(qp, qp->sq.rung++), slot, offsetof(struct cxgb3_request, status));
	return true;
}

/* The doorbell names only the QP. A lap changes the generation, which bounds the loop. */
void cxgb3_doorbell(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
		    uint32_t length)
{
	uint32_t slots, sends_before;
	struct qp *qp;
	__le32 number;

	if (offset || length != sizeof(number)) {
		diag_report(RULE_BAD_DOORBELL,
			    "%s has no register of %u bytes at %#x; store a QP's number at 0",
			    context->device.adapter->name, length, offset);
		return;
	}
	memcpy(&number, bytes, sizeof(number));
	qp = qp_lock_by_number(&context->device, le32toh(number));
	if (!qp)
		return;

	slots = qp->sq.slots ? cxgb3_ring_slots(qp) : 0;
	sends_before = qp->sq.rung;
	for (uint32_t i = 0; i < slots; i++) {
		const uint32_t n = qp->sq.rung + atomic_load_explicit(&qp->state->queue.rung,
								      memory_order_relaxed);
		const struct cxgb3_request *slot =
			(struct cxgb3_request *)qp->sq.ring + (n & (slots - 1));

		if (!is_valid(slot, cxgb3_generation(n, slots)))
			break;
		if (be32toh(slot->opcode_flags) >> CXGB3_OPCODE_SHIFT == CXGB3_REQUEST_RECEIVE)
			fetch_receive(qp, slot);
		else if (!fetch_send(qp, slot))
			break;
	}
	if (qp->sq.rung != sends_before)
		qp_run(qp);
	qp_unlock(qp);
}

static void add_buffers(struct buffer_list *list, const struct cxgb3_sge *sges, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (sges[i].length)
			list->buffers[list->count++] = (struct buffer){
				.address = be64toh(sges[i].address),
				.key = be32toh(sges[i].stag),
				.length = be32toh(sges[i].length),
			};
}

static void decode_data(struct send_request *request, const union cxgb3_data *data,
			__be32 sge_count, __be32 total)
{
	const uint32_t count = be32toh(sge_count), length = be32toh(total);

	if (count > CXGB3_MAX_SGE || (!count && length > CXGB3_MAX_INLINE))
		request->malformed = "it has more than 4 SGEs or 64 inline bytes; the work ring "
				     "has been overwritten";
	else if (count)
		add_buffers(&request->list, data->sge, count);
	else if (length)
		request->list.buffers[request->list.count++] =
			(struct buffer){ .inline_data = data->bytes, .length = length };
}

bool cxgb3_read_send(const struct qp *qp, uint32_t n, struct send_request *request)
{
	const struct cxgb3_request *wqe = send_copy(qp, n);
	uint32_t flags;

	if ((int32_t)(qp->sq.rung - n) <= 0)
		return false;
	flags = be32toh(wqe->opcode_flags);
	request->header = (struct request_header){ .rkey = be32toh(wqe->remote_stag) };
	request->malformed = NULL;
	request->signaled = flags & CXGB3_COMPLETE;
	request->fence = flags & CXGB3_READ_FENCE;
	request->joined = false;
	request->tag = wqe->send_counter;
	request->list.count = 0;

	switch (flags >> CXGB3_OPCODE_SHIFT) {
	case CXGB3_REQUEST_SEND:
		request->header.operation = OP_SEND;
		request->header.solicited = wqe->rdma_opcode == CXGB3_RDMA_SEND_SOLICITED;
		request->opcode =
			request->header.solicited ? CXGB3_RDMA_SEND_SOLICITED : CXGB3_RDMA_SEND;
		decode_data(request, &wqe->send.data, wqe->send.sge_count, wqe->send.length);
		break;
	case CXGB3_REQUEST_WRITE:
		request->header.operation = OP_WRITE;
		request->header.remote_address = be64toh(wqe->write.remote_address);
		request->opcode = CXGB3_RDMA_WRITE;
		decode_data(request, &wqe->write.data, wqe->write.sge_count, wqe->write.length);
		break;
	case CXGB3_REQUEST_READ:
		/* The response always makes a CQE, which names the buffer and not the request. */
		request->header.operation = OP_READ;
		request->header.remote_address = be64toh(wqe->read.remote_address);
		request->opcode = CXGB3_RDMA_READ_RESPONSE;
		request->signaled = true;
		request->tag = wqe->read.sink.stag;
		add_buffers(&request->list, &wqe->read.sink, 1);
		break;
	default:
		request->header.operation = OP_NOTHING;
		request->opcode = CXGB3_RDMA_SEND;
		request->malformed = "the T3 has no such request for user QPs; send, write or read";
		break;
	}
	return true;
}

uint32_t cxgb3_receives_waiting(const struct space *space, const struct receive_queue *queue,
				uint32_t taken)
{
	(void)space;
	return atomic_load_explicit(&queue->rung, memory_order_acquire) - taken;
}

void cxgb3_read_receive(const struct space *space, const struct receive_queue *queue, uint32_t slot,
			struct receive_request *request)
{
	request->tag = queue->cursor.taken + 1; /* the message sequence number */
	request->next_slot = (slot + 1) & (queue->slots - 1);
	request->list.count = 0;
	add_buffers(&request->list, ring_at(space, queue->ring + (slot << CXGB3_RECEIVE_SHIFT)),
		    CXGB3_MAX_SGE);
}

static struct cxgb3_completion *next_entry(const struct space *space, const struct cq_state *cq)
{
	return (struct cxgb3_completion *)ring_at(space, cq->ring) +
	       (cq->producer & (cq->entries - 1));
}

/* A real T3 overwrites a full CQ in silence. This one knows the read counter, and says so. */
uint32_t cxgb3_cqes_pending(const struct space *space, const struct cq_state *cq)
{
	const uint32_t *consumed = ring_at(space, cq->record);

	return cq->producer - __atomic_load_n(consumed, __ATOMIC_ACQUIRE);
}

static enum cxgb3_status encode_status(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_SUCCESS:
		return CXGB3_SUCCESS;
	case IBV_WC_LOC_LEN_ERR:
		return CXGB3_OUT_OF_BOUNDS;
	case IBV_WC_LOC_PROT_ERR:
		return CXGB3_WRONG_PD;
	case IBV_WC_LOC_ACCESS_ERR:
		return CXGB3_NO_ACCESS;
	default:
		return CXGB3_FLUSHED;
	}
}

void cxgb3_write_cqe(const struct space *space, const struct cq_state *cq,
		     const struct completion *completion)
{
	struct cxgb3_completion *entry = next_entry(space, cq);
	uint32_t header = completion->qpn << CXGB3_CQE_QP_SHIFT | encode_status(completion->status)
									  << CXGB3_CQE_STATUS_SHIFT;

	if (cxgb3_generation(cq->producer, cq->entries))
		header |= CXGB3_CQE_GENERATION;
	if (completion->is_send) {
		header |= completion->opcode;
		if (completion->opcode != CXGB3_RDMA_READ_RESPONSE)
			header |= CXGB3_CQE_SEND_QUEUE;
	} else {
		header |= completion->header && completion->header->solicited
				  ? CXGB3_RDMA_SEND_SOLICITED
				  : CXGB3_RDMA_SEND;
	}
	entry->length = completion->is_send ? 0 : htobe32(completion->byte_count);
	entry->send_counter = completion->is_send ? completion->tag : 0;
	entry->msn = completion->is_send ? 0 : htobe32(completion->tag);
	__atomic_store_n(&entry->header, htobe32(header), __ATOMIC_RELEASE);
}

bool cxgb3_cqe_written(const struct space *space, const struct cq_state *cq)
{
	return !!(be32toh(next_entry(space, cq)->header) & CXGB3_CQE_GENERATION) ==
	       cxgb3_generation(cq->producer, cq->entries);
}

static void set_flush_word(const struct cq_state *cq)
{
	struct cxgb3_completion *ring = ring_at(own_space, cq->ring);

	__atomic_store_n((uint32_t *)&ring[cq->entries], 1, __ATOMIC_SEQ_CST);
}

/* The error bit comes first, since a provider that sees a flush word looks for it. */
void cxgb3_ask_flush(struct qp *qp)
{
	struct cxgb3_request *first = (struct cxgb3_request *)qp->sq.ring;

	__atomic_fetch_or(&first->status, CXGB3_QP_FAILED, __ATOMIC_SEQ_CST);
	set_flush_word(qp->send_cq->state);
	set_flush_word(qp->receive_cq->state);
}
