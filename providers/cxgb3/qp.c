// SPDX-License-Identifier: MIT
// Creates, modifies, queries and destroys T3 QPs.
#include <sys/mman.h>

#include "providers/common/lifetime.h"
#include "providers/cxgb3/cxgb3.h"

enum {
	OPCODES = OPCODE_BIT(IBV_WR_SEND) | OPCODE_BIT(IBV_WR_RDMA_WRITE) |
		  OPCODE_BIT(IBV_WR_RDMA_READ),
};

static size_t ring_size(const struct cxgb3_qp *qp)
{
	return qp->slots * sizeof(*qp->ring);
}

static int alloc_queue(struct cxgb3_qp *qp, struct cxgb3_queue *queue, struct work_queue *work,
		       uint32_t log_slots, uint32_t depth)
{
	work->slots = 1U << log_slots;
	work->depth = min_u32(depth, work->slots);
	work->max_sge = CXGB3_MAX_SGE;
	queue->work = work;
	queue->qp = qp;
	queue->outcomes = calloc(work->slots, sizeof(*queue->outcomes));
	return queue->outcomes ? queue_alloc_tables(work) : -ENOMEM;
}

/* Undoes adopt_ring(), under objects_lock. */
static void release_mappings(struct cxgb3_qp *qp)
{
	if (qp->ring)
		munmap(qp->ring, ring_size(qp));
	cxgb3_put_doorbell(qp->doorbell);
}

static int adopt_ring(struct cxgb3_context *context, struct cxgb3_qp *qp,
		      const struct cxgb3_create_qp_resp *response, const struct ibv_qp_cap *cap)
{
	int err;

	qp->common.max_inline = CXGB3_MAX_INLINE;
	qp->slots = 1U << response->log_slots;
	qp->ring = cxgb3_map_ring(&context->common.library.ibv, response->ring_key, ring_size(qp));
	err = qp->ring ? cxgb3_get_doorbell(context, qp, response->doorbell_key) : -errno;
	if (!err)
		err = alloc_queue(qp, &qp->send, &qp->common.send, response->log_send_depth,
				  cap->max_send_wr);
	if (!err)
		err = alloc_queue(qp, &qp->recv, &qp->common.recv, response->log_receive_depth,
				  cap->max_recv_wr);
	return err;
}

static void free_qp(struct cxgb3_qp *qp)
{
	queue_free_tables(&qp->common.send);
	queue_free_tables(&qp->common.recv);
	free(qp->send.outcomes);
	free(qp->recv.outcomes);
	object_free(qp);
}

/* The caller holds objects_lock. */
static int create_in_kernel(struct cxgb3_context *context, struct cxgb3_qp *qp,
			    const struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *ibv = &qp->common.library.ibv;
	struct ibv_qp_cap cap = qp->common.asked;
	struct cxgb3_create_qp_resp response;
	uint32_t events;
	int err;

	/* The kernel rounds the depth up to a power of two, which it cannot do with 0. */
	cap.max_send_wr = max_u32(cap.max_send_wr, 1);
	err = qp_create(&qp->common, attr, &cap, PAYLOAD_OUT(response));
	if (err)
		return err;
	err = adopt_ring(context, qp, &response, &cap);
	if (err) {
		qp_destroy(ibv, &events);
		release_mappings(qp);
		return err;
	}
	qp_for_each_cq(ibv, cxgb3_join_cq);
	number_table_set(&context->common.qps, ibv->qp_num, &qp->common);
	return 0;
}

struct ibv_qp *cxgb3_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct cxgb3_context *context = to_cxgb3_context(pd->context);
	const struct ibv_qp_init_attr_ex extended = qp_extend_attr(pd, attr);
	struct cxgb3_qp *qp = alloc_lines(sizeof(*qp));
	int err = qp ? qp_prepare(&qp->common, pd->context, &extended, 1 << IBV_QPT_RC, OPCODES)
		     : -ENOMEM;

	if (!err)
		err = check_limit(pd->context, "a QP's max_inline_data", attr->cap.max_inline_data,
				  CXGB3_MAX_INLINE);
	if (err) {
		free(qp);
		return fail_with(err);
	}

	pthread_mutex_lock(&context->common.objects_lock);
	err = create_in_kernel(context, qp, &extended);
	pthread_mutex_unlock(&context->common.objects_lock);
	if (err) {
		free_qp(qp);
		return fail_with(err);
	}
	attr->cap = qp_grant(&qp->common);
	return &qp->common.library.ibv;
}

int cxgb3_modify_qp(struct ibv_qp *ibv, const struct ibv_qp_attr *attr, int mask)
{
	struct cxgb3_qp *qp = to_cxgb3_qp(ibv);
	int err = qp_modify(ibv, attr, mask);

	if (err || !(mask & IBV_QP_STATE) || attr->qp_state != IBV_QPS_RESET)
		return -err;

	qp_for_each_cq(ibv, cxgb3_leave_cq);
	spin_lock(&qp->common.send.lock);
	memset(qp->ring, 0, ring_size(qp));
	qp->produced = 0;
	queue_restart(&qp->common.send);
	queue_restart(&qp->common.recv);
	spin_unlock(&qp->common.send.lock);
	qp_for_each_cq(ibv, cxgb3_join_cq);
	return 0;
}

/*
 * Linux's driver has no such command. Without it the capacities are still known, but of the state
 * only whether the QP has failed, because the CM connects it inside the kernel.
 */
int cxgb3_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
		   struct ibv_qp_init_attr *init_attr)
{
	const struct cxgb3_qp *qp = to_cxgb3_qp(ibv);
	int err = provider_query_qp(ibv, attr, mask, init_attr);

	if (err != EOPNOTSUPP && err != ENOSYS)
		return err;
	memset(attr, 0, offsetof(struct ibv_qp_attr, rate_limit));
	attr->qp_state = qp_status(qp) & CXGB3_QP_FAILED ? IBV_QPS_ERR : IBV_QPS_UNKNOWN;
	attr->cur_qp_state = attr->qp_state;
	attr->cap = qp_capacities(&qp->common);
	*init_attr = qp_creation_attr(&qp->common);
	return 0;
}

int cxgb3_destroy_qp(struct ibv_qp *ibv)
{
	pthread_mutex_t *objects_lock = &to_context(ibv->context)->objects_lock;
	struct cxgb3_qp *qp = to_cxgb3_qp(ibv);
	uint32_t events;
	int err;

	pthread_mutex_lock(objects_lock);
	err = qp_destroy(ibv, &events);
	if (!err) {
		qp_forget(ibv, cxgb3_leave_cq);
		release_mappings(qp);
	}
	pthread_mutex_unlock(objects_lock);
	if (err)
		return -err;
	qp_await_acknowledgements(ibv, events);
	free_qp(qp);
	return 0;
}
