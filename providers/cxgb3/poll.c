// SPDX-License-Identifier: MIT
// Notes T3 CQEs in their queues, delivers completions in posting order, and flushes failed QPs.
#include "providers/cxgb3/cxgb3.h"

static void lock_cq(struct cxgb3_cq *cq)
{
	spin_lock(&cq->lock);
	atomic_store_explicit(&cq->needs_lock, true, memory_order_relaxed);
}

static void unlock_cq(struct cxgb3_cq *cq)
{
	atomic_store_explicit(&cq->needs_lock,
			      !TAILQ_EMPTY(&cq->ready) || !TAILQ_EMPTY(&cq->failing),
			      memory_order_release);
	spin_unlock(&cq->lock);
}

/* Moves a queue to the end of one of its CQ's lists, or with NULL off them. */
static inline void move_queue(struct cxgb3_queue *queue, struct cxgb3_queue_list *list)
{
	if (queue->waiting_in)
		TAILQ_REMOVE(queue->waiting_in, queue, waiting_link);
	if (list)
		TAILQ_INSERT_TAIL(list, queue, waiting_link);
	queue->waiting_in = list;
}

static inline bool entry_is_valid(const struct cxgb3_cq *cq, uint32_t counter)
{
	uint32_t header = be32toh(dma_observe32(&cq->ring[counter & (cq->depth - 1)].header));

	return !!(header & CXGB3_CQE_GENERATION) == cxgb3_generation(counter, cq->depth);
}

/* Counters are compared by their distance from the oldest request, since they wrap. */
static inline bool is_outstanding(const struct cxgb3_queue *queue, uint32_t counter)
{
	return counter - queue_retired(queue->work) < queue_outstanding(queue->work);
}

/* A read response does not say which read it answers: it is the oldest pending one. */
static uint32_t take_oldest_read(struct cxgb3_queue *queue)
{
	if (!is_outstanding(queue, queue->next_read))
		queue->next_read = queue_retired(queue->work);
	for (; is_outstanding(queue, queue->next_read); queue->next_read++) {
		const struct cxgb3_outcome *outcome = outcome_of(queue, queue->next_read);

		if (outcome->opcode == IBV_WC_RDMA_READ && !outcome->done)
			break;
	}
	return queue->next_read;
}

/* The adapter goes on with a QP after a bad entry, so the provider stops it. */
__attribute__((cold)) static void fail_qp(struct cxgb3_qp *qp)
{
	const struct ibv_qp *ibv = &qp->common.library.ibv;

	__atomic_fetch_or(&qp->ring->status, CXGB3_QP_FAILED, __ATOMIC_SEQ_CST);
	__atomic_store_n(cq_flush_word(to_cxgb3_cq(ibv->send_cq)), 1, __ATOMIC_SEQ_CST);
	__atomic_store_n(cq_flush_word(to_cxgb3_cq(ibv->recv_cq)), 1, __ATOMIC_SEQ_CST);
}

/* An entry that matches no outstanding request is dropped, as the kernel's own are. */
FAST_PATH void note_entry(struct cxgb3_cq *cq, const struct cxgb3_completion *entry)
{
	uint32_t header = be32toh(entry->header), opcode = header & CXGB3_CQE_OPCODE_MASK, counter;
	struct provider_qp *common =
		qp_find(cq->ibv.context, header >> CXGB3_CQE_QP_SHIFT & CXGB3_CQE_QP_MASK);
	bool is_read = opcode == CXGB3_RDMA_READ_RESPONSE;
	bool is_receive = !is_read && !(header & CXGB3_CQE_SEND_QUEUE);
	struct cxgb3_outcome *outcome;
	struct cxgb3_queue *queue;
	struct ibv_qp *ibv;

	if (unlikely(!common || (is_read && be32toh(entry->stag) == CXGB3_SETUP_STAG) ||
		     (is_receive && opcode != CXGB3_RDMA_SEND &&
		      opcode != CXGB3_RDMA_SEND_SOLICITED)))
		return;
	ibv = &common->library.ibv;
	if (unlikely((is_receive ? ibv->recv_cq : ibv->send_cq) != &cq->ibv))
		return;
	queue = is_receive ? &to_cxgb3_qp(ibv)->recv : &to_cxgb3_qp(ibv)->send;
	counter = is_receive ? queue->settled
		  : is_read  ? take_oldest_read(queue)
			     : entry->send_counter;
	if (unlikely(queue->flushing || !is_outstanding(queue, counter)))
		return;

	outcome = outcome_of(queue, counter);
	outcome->done = true;
	outcome->status = header >> CXGB3_CQE_STATUS_SHIFT & CXGB3_CQE_STATUS_MASK;
	if (is_receive) {
		outcome->length = be32toh(entry->length);
		/* The adapter checks only four bits of it. */
		if (unlikely(be32toh(entry->msn) != counter + 1) && !outcome->status)
			outcome->status = CXGB3_WRONG_MSN;
	}
	if (unlikely(outcome->status))
		fail_qp(queue->qp);
	if ((int32_t)(counter - queue->settled) >= 0)
		queue->settled = counter + 1;
	move_queue(queue, &cq->ready);
}

/* Returns false if the adapter's ring is empty. */
FAST_PATH bool take_entry(struct cxgb3_cq *cq)
{
	uint32_t consumed = atomic_load_explicit(&cq->consumed, memory_order_relaxed);
	const struct cxgb3_completion *entry = &cq->ring[consumed & (cq->depth - 1)];

	if (!entry_is_valid(cq, consumed))
		return false;
	memcheck_mark_defined(entry, sizeof(*entry));
	note_entry(cq, entry);
	atomic_store_explicit(&cq->consumed, consumed + 1, memory_order_release);
	dma_publish32(cq->read_counter.words, consumed + 1);
	return true;
}

static enum ibv_wc_status decode_status(uint8_t status)
{
	switch (status) {
	case CXGB3_SUCCESS:
		return IBV_WC_SUCCESS;
	case CXGB3_BAD_STAG:
	case CXGB3_WRONG_QP:
	case CXGB3_NO_ACCESS:
		return IBV_WC_LOC_ACCESS_ERR;
	case CXGB3_WRONG_PD:
		return IBV_WC_LOC_PROT_ERR;
	case CXGB3_ADDRESS_WRAPS:
		return IBV_WC_GENERAL_ERR;
	case CXGB3_OUT_OF_BOUNDS:
		return IBV_WC_LOC_LEN_ERR;
	case CXGB3_INVALIDATE_SHARED:
	case CXGB3_INVALIDATE_BOUND:
		return IBV_WC_MW_BIND_ERR;
	case CXGB3_FLUSHED:
		return IBV_WC_WR_FLUSH_ERR;
	default:
		return IBV_WC_FATAL_ERR;
	}
}

/* Moves `examined` to the next request that has a completion, and returns false if none has yet. */
FAST_PATH bool find_deliverable(struct cxgb3_queue *queue)
{
	for (; queue->examined != queue_posted(queue->work); queue->examined++) {
		const struct cxgb3_outcome *outcome = outcome_of(queue, queue->examined);

		if (outcome->done) {
			if (outcome->signaled || outcome->status)
				return true;
		} else if (outcome->signaled || outcome->opcode == IBV_WC_RDMA_READ ||
			   (int32_t)(queue->settled - queue->examined) <= 0) {
			/* Otherwise it is an unsignalled send, which a later CQE proves done. */
			return queue->flushing;
		}
	}
	return false;
}

FAST_PATH void deliver(struct cxgb3_queue *queue, struct ibv_wc *wc)
{
	const struct ibv_qp *qp = &queue->qp->common.library.ibv;
	const struct cxgb3_outcome *outcome = outcome_of(queue, queue->examined);
	uint8_t status = outcome->done ? outcome->status : CXGB3_FLUSHED;
	uint32_t slot = queue->examined++ & (queue->work->slots - 1);

	*wc = (struct ibv_wc){
		.status = unlikely(status) ? decode_status(status) : IBV_WC_SUCCESS,
		.opcode = outcome->opcode,
		.vendor_err = status,
		.byte_len = outcome->length,
		.qp_num = qp->qp_num,
	};
	if (wc->opcode == IBV_WC_RECV) {
		queue_finish_receive(queue->work, qp->context, slot, false, wc);
		queue_set_retired(queue->work, queue->examined);
	} else {
		queue_finish_sends(queue->work, qp->context, slot,
				   queue->examined - queue_retired(queue->work), wc);
	}
}

/*
 * Called when the adapter's ring is empty; returns whether there may be more to poll. A queue is
 * flushed only after the ring has been seen empty since its error bit was seen, so that nothing
 * that succeeded is reported as flushed.
 */
__attribute__((cold)) static bool advance_flush(struct cxgb3_cq *cq)
{
	struct cxgb3_queue *queue;

	while ((queue = TAILQ_FIRST(&cq->failing))) {
		/* Waits out a post that looked at the error bit just before it was set. */
		spin_lock(&queue->qp->common.send.lock);
		queue->flushing = true;
		spin_unlock(&queue->qp->common.send.lock);
		move_queue(queue, &cq->ready);
	}

	/* The kernel sets this word after the error bit, so no failure is missed. */
	if (__atomic_exchange_n(cq_flush_word(cq), 0, __ATOMIC_SEQ_CST)) {
		LIST_FOREACH(queue, &cq->members, member_link) {
			if (!queue->failed && (qp_status(queue->qp) & CXGB3_QP_FAILED)) {
				queue->failed = true;
				move_queue(queue, &cq->failing);
			}
		}
	}
	return !TAILQ_EMPTY(&cq->ready) || !TAILQ_EMPTY(&cq->failing);
}

static inline bool flush_is_wanted(const struct cxgb3_cq *cq)
{
	return __atomic_load_n(cq_flush_word(cq), __ATOMIC_ACQUIRE);
}

__attribute__((noinline)) static int poll_locked(struct cxgb3_cq *cq, int count, struct ibv_wc *wc)
{
	int polled = 0;

	lock_cq(cq);
	while (polled < count) {
		struct cxgb3_queue *queue = TAILQ_FIRST(&cq->ready);

		if (queue) {
			if (find_deliverable(queue))
				deliver(queue, &wc[polled++]);
			if (!find_deliverable(queue))
				move_queue(queue,
					   queue->failed && !queue->flushing ? &cq->failing : NULL);
		} else if (!take_entry(cq)) {
			if ((TAILQ_EMPTY(&cq->failing) && !flush_is_wanted(cq)) ||
			    !advance_flush(cq))
				break;
		}
	}
	unlock_cq(cq);
	return polled;
}

int cxgb3_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
	struct cxgb3_cq *cq = to_cxgb3_cq(ibv);
	uint32_t consumed = atomic_load_explicit(&cq->consumed, memory_order_acquire);

	/* needs_lock comes last: another poller sets it before it moves work out of our sight. */
	if (!entry_is_valid(cq, consumed) && !flush_is_wanted(cq) &&
	    !atomic_load_explicit(&cq->needs_lock, memory_order_acquire) &&
	    atomic_load_explicit(&cq->consumed, memory_order_relaxed) == consumed)
		return 0;
	return poll_locked(cq, count, wc);
}

static void join(struct cxgb3_cq *cq, struct cxgb3_queue *queue)
{
	*queue = (struct cxgb3_queue){ .work = queue->work,
				       .qp = queue->qp,
				       .outcomes = queue->outcomes };
	LIST_INSERT_HEAD(&cq->members, queue, member_link);
}

static void leave(struct cxgb3_queue *queue)
{
	move_queue(queue, NULL);
	LIST_REMOVE(queue, member_link);
}

void cxgb3_join_cq(struct ibv_cq *ibv, struct ibv_qp *qp)
{
	struct cxgb3_cq *cq = to_cxgb3_cq(ibv);

	lock_cq(cq);
	if (qp->send_cq == ibv)
		join(cq, &to_cxgb3_qp(qp)->send);
	if (qp->recv_cq == ibv)
		join(cq, &to_cxgb3_qp(qp)->recv);
	unlock_cq(cq);
}

void cxgb3_leave_cq(struct ibv_cq *ibv, struct ibv_qp *qp)
{
	struct cxgb3_cq *cq = to_cxgb3_cq(ibv);

	lock_cq(cq);
	/* The QP's id may be reused, so none of its entries may stay in the ring. */
	for (uint32_t i = 0; i < cq->depth && take_entry(cq); i++)
		;
	if (qp->send_cq == ibv)
		leave(&to_cxgb3_qp(qp)->send);
	if (qp->recv_cq == ibv)
		leave(&to_cxgb3_qp(qp)->recv);
	unlock_cq(cq);
}
