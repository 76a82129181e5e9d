// SPDX-License-Identifier: MIT
// Sizes, creates, modifies and destroys InfiniHost QPs.
#include "providers/common/lifetime.h"
#include "providers/mthca/mthca.h"

enum {
	QP_TYPES = 1 << IBV_QPT_RC | 1 << IBV_QPT_UC | 1 << IBV_QPT_UD,
	OPCODES = OPCODE_BIT(IBV_WR_SEND) | OPCODES_IMMEDIATE | OPCODES_WRITE | OPCODES_FETCH,
	MAX_WQE_SIZE = MLX_MAX_WQE_UNITS * MLX_UNIT,
};

static int size_queues(struct mthca_qp *qp, bool memfree)
{
	const struct ibv_qp *ibv = &qp->common.library.ibv;
	const struct ibv_qp_cap *asked = &qp->common.asked;
	struct work_queue *send = &qp->common.send, *recv = &qp->common.recv;
	bool datagram = ibv->qp_type == IBV_QPT_UD;
	int err = check_limit(ibv->context, "a QP's max_inline_data", asked->max_inline_data,
			      MAX_WQE_SIZE - mthca_send_overhead(datagram) - sizeof(__be32));

	if (err)
		return err;
	recv->slots = mthca_slots(memfree, asked->max_recv_wr);
	recv->stride_shift = mthca_stride_shift(mthca_receive_size(asked->max_recv_sge));
	send->slots = mthca_slots(memfree, asked->max_send_wr);
	send->stride_shift = mthca_stride_shift(
		mthca_send_size(datagram, asked->max_send_sge, asked->max_inline_data));
	qp->send.offset = mthca_send_offset(recv->slots << recv->stride_shift, send->stride_shift);
	qp->max_wqe_size = min_u32(1U << send->stride_shift, MAX_WQE_SIZE);
	return 0;
}

/* Points each slot at the next. Only a send's link changes that word later, to add the opcode. */
static void link_slots(const struct work_queue *queue, uint32_t offset, uint32_t low_bits,
		       uint32_t next_size)
{
	for (uint32_t slot = 0; slot < queue->slots; slot++) {
		struct mthca_wqe_header *header = queue_slot(queue, slot);
		uint32_t next = offset + (slot_after(queue, slot) << queue->stride_shift);

		header->next_offset_opcode = htobe32(next | low_bits);
		header->next_size = htobe32(next_size);
	}
}

static int alloc_buffer(struct mthca_qp *qp, bool memfree)
{
	struct work_queue *send = &qp->common.send, *recv = &qp->common.recv;
	struct ibv_pd *pd = qp->common.library.ibv.pd;
	int err = ring_alloc(&qp->memory,
			     qp->send.offset + ((size_t)send->slots << send->stride_shift), pd,
			     RING_QP);

	if (err)
		return err;
	recv->ring = qp->memory.base;
	send->ring = qp->memory.base + qp->send.offset;
	if (memfree) {
		link_slots(send, qp->send.offset, 0, 0);
		link_slots(recv, 0, 0,
			   min_u32((1U << recv->stride_shift) / MLX_UNIT, MLX_MAX_WQE_UNITS));
	} else {
		link_slots(recv, 0, MTHCA_LINK_RECEIVE, 0);
	}
	qp->mr = mthca_register_ring(pd, &qp->memory, RING_QP);
	return qp->mr ? 0 : -errno;
}

/* The kernel's answer is final, since only it knows the firmware's largest WQE. */
static int adopt_capacities(struct mthca_qp *qp, const struct ibv_qp_cap *cap)
{
	struct work_queue *send = &qp->common.send, *recv = &qp->common.recv;
	bool datagram = qp->common.library.ibv.qp_type == IBV_QPT_UD;

	if (cap->max_send_wr != send->slots || cap->max_recv_wr != recv->slots ||
	    mthca_send_size(datagram, cap->max_send_sge, cap->max_inline_data) > qp->max_wqe_size ||
	    mthca_receive_size(cap->max_recv_sge) > 1U << recv->stride_shift)
		return -EPROTO;
	send->depth = send->slots;
	send->max_sge = cap->max_send_sge;
	recv->depth = recv->slots;
	recv->max_sge = qp->common.library.ibv.srq ? 0 : cap->max_recv_sge;
	qp->common.max_inline = cap->max_inline_data;
	return queue_alloc_tables(send) ?: queue_alloc_tables(recv);
}

static void free_records(struct mthca_qp *qp)
{
	record_free(&qp->send.record);
	record_free(&qp->recv.record);
}

static void free_qp(struct mthca_qp *qp)
{
	if (qp->mr)
		provider_dereg_mr(qp->mr);
	ring_free(&qp->memory);
	queue_free_tables(&qp->common.send);
	queue_free_tables(&qp->common.recv);
	object_free(qp);
}

/* The caller holds objects_lock, and frees the records on failure. */
static int create_in_kernel(struct mthca_context *context, struct mthca_qp *qp,
			    const struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *ibv = &qp->common.library.ibv;
	struct mthca_create_qp request = { .lkey = qp->mr->lkey };
	struct ibv_qp_cap cap = qp->common.asked;
	uint32_t events;
	int err;

	err = mthca_alloc_record(context, MTHCA_RECORD_SEND, &qp->send.record, &request.sq_db_page,
				 &request.sq_db_index);
	if (!err)
		err = mthca_alloc_record(context, MTHCA_RECORD_RECEIVE, &qp->recv.record,
					 &request.rq_db_page, &request.rq_db_index);
	if (!err)
		err = qp_create(&qp->common, attr, &cap, PAYLOAD_IN(request));
	if (err)
		return err;

	err = adopt_capacities(qp, &cap);
	if (err) {
		qp_destroy(ibv, &events);
		return err;
	}
	mthca_tag_record(&qp->send.record, MTHCA_RECORD_SEND, ibv->qp_num);
	mthca_tag_record(&qp->recv.record, MTHCA_RECORD_RECEIVE, ibv->qp_num);
	number_table_set(&context->common.qps, ibv->qp_num, &qp->common);
	return 0;
}

struct ibv_qp *mthca_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct mthca_context *context = to_mthca_context(pd->context);
	const struct ibv_qp_init_attr_ex extended = qp_extend_attr(pd, attr);
	struct mthca_qp *qp = alloc_lines(sizeof(*qp));
	int err;

	if (!qp)
		return NULL;
	err = qp_prepare(&qp->common, pd->context, &extended, QP_TYPES, OPCODES);
	if (!err)
		err = size_queues(qp, context->memfree) ?: alloc_buffer(qp, context->memfree);
	if (!err) {
		pthread_mutex_lock(&context->common.objects_lock);
		err = create_in_kernel(context, qp, &extended);
		if (err)
			free_records(qp);
		pthread_mutex_unlock(&context->common.objects_lock);
	}
	if (err) {
		free_qp(qp);
		return fail_with(err);
	}
	attr->cap = qp_grant(&qp->common);
	return &qp->common.library.ibv;
}

static void restart_queue(struct work_queue *queue, struct mthca_cursor *cursor)
{
	spin_lock(&queue->lock);
	queue_restart(queue);
	cursor->next_slot = 0;
	cursor->oldest_slot = 0;
	if (cursor->record.words)
		dma_publish32(cursor->record.words, 0);
	spin_unlock(&queue->lock);
}

int mthca_modify_qp(struct ibv_qp *ibv, const struct ibv_qp_attr *attr, int mask)
{
	struct mthca_qp *qp = to_mthca_qp(ibv);
	int err = qp_modify(ibv, attr, mask);

	if (!err && (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET) {
		qp_for_each_cq(ibv, mthca_purge_qp);
		restart_queue(&qp->common.send, &qp->send);
		restart_queue(&qp->common.recv, &qp->recv);
	}
	return -err;
}

int mthca_destroy_qp(struct ibv_qp *ibv)
{
	struct provider_context *context = to_context(ibv->context);
	uint32_t events;
	int err;

	pthread_mutex_lock(&context->objects_lock);
	err = qp_destroy(ibv, &events);
	if (!err) {
		qp_forget(ibv, mthca_purge_qp);
		free_records(to_mthca_qp(ibv));
	}
	pthread_mutex_unlock(&context->objects_lock);
	if (!err) {
		qp_await_acknowledgements(ibv, events);
		free_qp(to_mthca_qp(ibv));
	}
	return -err;
}
