// SPDX-License-Identifier: MIT
// Posts sends and receives to the one ring of a T3 QP.
#include "providers/cxgb3/cxgb3.h"

__attribute__((cold)) static int refuse_failed_qp(const struct cxgb3_qp *qp)
{
	return refuse_on_qp(&qp->common.library.ibv, EINVAL, SOFTHCA_RULE_FLUSHED,
			    "a request was posted after the connection ended, which iWARP refuses "
			    "instead of flushing; treat this like a flush completion");
}

__attribute__((cold)) static int refuse_full_queue(const struct cxgb3_qp *qp)
{
	uint32_t signaled = 0;

	for (uint32_t slot = 0; slot < qp->common.send.depth; slot++)
		signaled += qp->send.outcomes[slot].signaled;
	return refuse_full_send_queue(&qp->common, signaled);
}

static struct cxgb3_request *next_request(const struct cxgb3_qp *qp)
{
	return &qp->ring[qp->produced & (qp->slots - 1)];
}

static struct cxgb3_sge encode_sge(const struct ibv_sge *entry)
{
	return (struct cxgb3_sge){ .stag = htobe32(entry->lkey),
				   .length = htobe32(entry->length),
				   .address = htobe64(entry->addr) };
}

/* The request is complete up to `end`. The adapter takes it once both generations match. */
FAST_PATH void hand_over(struct cxgb3_qp *qp, enum cxgb3_request_opcode opcode, uint32_t flags,
			 size_t end)
{
	struct cxgb3_request *request = next_request(qp);
	uint32_t generation = cxgb3_generation(qp->produced++, qp->slots);

	request->opcode_flags = htobe32(opcode << CXGB3_OPCODE_SHIFT | CXGB3_START_AND_END | flags);
	dma_publish32(&request->generation_flits, htobe32(generation << CXGB3_GENERATION_SHIFT |
							  align_up(end, CXGB3_FLIT) / CXGB3_FLIT));
	dma_publish32(&request->generation_again[1], htobe32(generation));
}

static void ring_doorbell(struct cxgb3_qp *qp)
{
	/* The kernel rings for every QP when it ends a pause. */
	if (!(qp_status(qp) & CXGB3_DOORBELL_PAUSED))
		doorbell_ring32(&qp->doorbell->page, qp->doorbell_offset,
				htole32(qp->common.library.ibv.qp_num));
}

/* Returns the size written. An empty message is inline too. */
FAST_PATH size_t write_data(union cxgb3_data *data, __be32 *sge_count, const struct ibv_send_wr *wr)
{
	if (wr->send_flags & IBV_SEND_INLINE) {
		*sge_count = 0;
		return sge_list_copy(data->bytes, wr->sg_list, wr->num_sge);
	}
	*sge_count = htobe32(wr->num_sge);
	for (int i = 0; i < wr->num_sge; i++)
		data->sge[i] = encode_sge(&wr->sg_list[i]);
	return wr->num_sge * sizeof(struct cxgb3_sge);
}

FAST_PATH void post_message(struct cxgb3_qp *qp, const struct ibv_send_wr *wr,
			    const struct cxgb3_outcome *outcome)
{
	struct cxgb3_request *request = next_request(qp);
	uint32_t flags = (outcome->signaled ? CXGB3_COMPLETE : 0) |
			 (wr->send_flags & IBV_SEND_FENCE ? CXGB3_READ_FENCE : 0);
	bool solicited = wr->send_flags & IBV_SEND_SOLICITED;
	size_t size;

	if (wr->opcode == IBV_WR_SEND) {
		request->rdma_opcode = solicited ? CXGB3_RDMA_SEND_SOLICITED : CXGB3_RDMA_SEND;
		request->remote_stag = 0;
		request->send.length = htobe32(outcome->length);
		size = write_data(&request->send.data, &request->send.sge_count, wr);
		hand_over(qp, CXGB3_REQUEST_SEND, flags | (solicited ? CXGB3_SOLICITED : 0),
			  offsetof(struct cxgb3_request, send.data) + size);
	} else {
		request->rdma_opcode = CXGB3_RDMA_WRITE;
		request->remote_stag = htobe32(wr->wr.rdma.rkey);
		request->write.remote_address = htobe64(wr->wr.rdma.remote_addr);
		request->write.length = htobe32(outcome->length);
		size = write_data(&request->write.data, &request->write.sge_count, wr);
		hand_over(qp, CXGB3_REQUEST_WRITE, flags,
			  offsetof(struct cxgb3_request, write.data) + size);
	}
}

/* A read takes no flags: it cannot be fenced, and its response always makes a CQE. */
static void post_read(struct cxgb3_qp *qp, const struct ibv_send_wr *wr, uint32_t length)
{
	struct cxgb3_request *request = next_request(qp);

	request->rdma_opcode = CXGB3_RDMA_READ_REQUEST;
	if (length) {
		request->remote_stag = htobe32(wr->wr.rdma.rkey);
		request->read.remote_address = htobe64(wr->wr.rdma.remote_addr);
		request->read.sink = encode_sge(wr->sg_list);
	} else {
		request->remote_stag = CXGB3_EMPTY_READ_DUMMY;
		request->read.remote_address = CXGB3_EMPTY_READ_DUMMY;
		request->read.sink = (struct cxgb3_sge){ .stag = CXGB3_EMPTY_READ_DUMMY,
							 .address = CXGB3_EMPTY_READ_DUMMY };
	}
	hand_over(qp, CXGB3_REQUEST_READ, 0,
		  offsetof(struct cxgb3_request, read) + sizeof(request->read));
}

/* Returns the message's length, or a negative errno. */
FAST_PATH int64_t check_send(const struct cxgb3_qp *qp, uint32_t counter,
			     const struct ibv_send_wr *wr)
{
	int err = check_operation(&qp->common, wr->opcode, wr->send_flags)
			  ?: check_gather_list(&qp->common, wr->num_sge);
	uint64_t length;

	if (err)
		return err;
	if (unlikely(qp_status(qp) & CXGB3_QP_FAILED))
		return refuse_failed_qp(qp);
	if (unlikely(queue_is_full(&qp->common.send, counter)))
		return refuse_full_queue(qp);
	if (unlikely(wr->opcode == IBV_WR_RDMA_READ && wr->num_sge > 1))
		return refuse_on_qp(&qp->common.library.ibv, EINVAL, SOFTHCA_RULE_UNSUPPORTED,
				    "a read has %d scatter entries, but iWARP reads into one "
				    "(max_sge_rd); post a read for each",
				    wr->num_sge);

	length = sge_list_length(wr->sg_list, wr->num_sge);
	if (unlikely(length > UINT32_MAX))
		return refuse_length(&qp->common, length, UINT32_MAX);
	if (wr->send_flags & IBV_SEND_INLINE) {
		err = check_inline_length(&qp->common, length);
		queue_note_inline_list(&qp->common.send, wr->sg_list, err ? 0 : wr->num_sge);
	}
	return err ?: (int64_t)length;
}

FAST_PATH int post_one_send(struct cxgb3_qp *qp, const struct ibv_send_wr *wr)
{
	struct work_queue *queue = &qp->common.send;
	uint32_t counter = queue_posted(queue), slot = counter & (queue->slots - 1);
	int64_t length = check_send(qp, counter, wr);
	bool is_read = wr->opcode == IBV_WR_RDMA_READ;
	struct cxgb3_outcome outcome = {
		.length = length,
		.opcode = is_read		      ? IBV_WC_RDMA_READ
			  : wr->opcode == IBV_WR_SEND ? IBV_WC_SEND
						      : IBV_WC_RDMA_WRITE,
		.signaled = qp->common.signal_all || (wr->send_flags & IBV_SEND_SIGNALED),
	};

	if (length < 0)
		return length;
	qp->send.outcomes[slot] = outcome;
	queue->wr_ids[slot] = wr->wr_id;
	queue_note_targets(queue, slot, wr->sg_list, is_read ? wr->num_sge : 0);
	queue_set_posted(queue, counter + 1);

	next_request(qp)->send_counter = counter;
	if (is_read)
		post_read(qp, wr, length);
	else
		post_message(qp, wr, &outcome);
	return 0;
}

FAST_PATH int post_one_receive(struct cxgb3_qp *qp, const struct ibv_recv_wr *wr)
{
	struct work_queue *queue = &qp->common.recv;
	uint32_t counter = queue_posted(queue), slot = counter & (queue->slots - 1);
	struct cxgb3_request *request = next_request(qp);
	int err = unlikely(qp_status(qp) & CXGB3_QP_FAILED)
			  ? refuse_failed_qp(qp)
			  : check_receive(&qp->common, counter, wr);

	if (err)
		return err;
	qp->recv.outcomes[slot] = (struct cxgb3_outcome){ .opcode = IBV_WC_RECV, .signaled = true };
	queue_note_receive(queue, slot, wr);
	queue_set_posted(queue, counter + 1);

	request->receive_sge_count = htobe32(wr->num_sge);
	for (int i = 0; i < CXGB3_MAX_SGE; i++)
		request->receive[i] =
			i < wr->num_sge ? encode_sge(&wr->sg_list[i]) : (struct cxgb3_sge){ 0 };
	hand_over(qp, CXGB3_REQUEST_RECEIVE, CXGB3_COMPLETE,
		  offsetof(struct cxgb3_request, status));
	return 0;
}

int cxgb3_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct cxgb3_qp *qp = to_cxgb3_qp(ibv);
	const struct ibv_send_wr *first = wr;
	int err = 0;

	spin_lock(&qp->common.send.lock);
	while (wr && !(err = post_one_send(qp, wr)))
		wr = wr->next;
	if (wr != first)
		ring_doorbell(qp);
	spin_unlock(&qp->common.send.lock);
	if (err)
		*bad = wr;
	return -err;
}

int cxgb3_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct cxgb3_qp *qp = to_cxgb3_qp(ibv);
	const struct ibv_recv_wr *first = wr;
	int err = 0;

	spin_lock(&qp->common.send.lock);
	while (wr && !(err = post_one_receive(qp, wr)))
		wr = wr->next;
	if (wr != first)
		ring_doorbell(qp);
	spin_unlock(&qp->common.send.lock);
	if (err)
		*bad = wr;
	return -err;
}
