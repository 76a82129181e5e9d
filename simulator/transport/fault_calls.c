// SPDX-License-Identifier: MIT
/*
 * verb-fail for posting and polling, which never enter the kernel. A program reaches them through
 * its context's table of operations, so that is changed once such a fault exists, and not before.
 */
#include <stdlib.h>

#include "simulator/transport/faults.h"

struct offer {
	LIST_ENTRY(offer) link;
	struct ibv_context *context;
	const struct fabric_adapter *adapter;
	struct ibv_context_ops plain;
};

/* Guards the list. Nothing else is taken under it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, offer) offers;

/* The result lasts until the context is closed. */
static struct offer *find(const struct ibv_context *context)
{
	struct offer *offer;

	pthread_mutex_lock(&mutex);
	LIST_FOREACH(offer, &offers, link) {
		if (offer->context == context)
			break;
	}
	pthread_mutex_unlock(&mutex);
	return offer;
}

static int fails(const struct offer *offer, const char *verb)
{
	return fault_fails_verb(verb, offer->adapter->host, offer->adapter);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	const struct offer *offer = find(qp->context);
	const int error = fails(offer, "ibv_post_send");

	if (!error)
		return offer->plain.post_send(qp, wr, bad);
	*bad = wr;
	return error;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	const struct offer *offer = find(qp->context);
	const int error = fails(offer, "ibv_post_recv");

	if (!error)
		return offer->plain.post_recv(qp, wr, bad);
	*bad = wr;
	return error;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	const struct offer *offer = find(srq->context);
	const int error = fails(offer, "ibv_post_srq_recv");

	if (!error)
		return offer->plain.post_srq_recv(srq, wr, bad);
	*bad = wr;
	return error;
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	const struct offer *offer = find(cq->context);

	return -fails(offer, "ibv_poll_cq") ?: offer->plain.poll_cq(cq, count, wc);
}

static bool is_wanted(unsigned int host)
{
	FOR_EACH_FAULT(fault) {
		if ((fault->state == FAULT_WAITING || fault->state == FAULT_ACTIVE) &&
		    fault->spec.in_provider && fault_is_aimed_at(fault, host, &own_subject))
			return true;
	}
	return false;
}

void fault_calls_attend(void)
{
	const struct offer *offer;

	pthread_mutex_lock(&mutex);
	LIST_FOREACH(offer, &offers, link) {
		struct ibv_context_ops *ops = &offer->context->ops;

		if (ops->poll_cq == poll_cq || !is_wanted(offer->adapter->host))
			continue;
		/* Other threads may be calling; either function will do for them. */
		__atomic_store_n(&ops->post_send, post_send, __ATOMIC_RELAXED);
		__atomic_store_n(&ops->post_recv, post_recv, __ATOMIC_RELAXED);
		__atomic_store_n(&ops->post_srq_recv, post_srq_recv, __ATOMIC_RELAXED);
		__atomic_store_n(&ops->poll_cq, poll_cq, __ATOMIC_RELAXED);
	}
	pthread_mutex_unlock(&mutex);
}

void fault_calls_offer(struct ibv_context *context, const struct fabric_adapter *adapter)
{
	struct offer *offer = malloc(sizeof(*offer));

	/* Without it such a fault is reported as never having fired. */
	if (!offer)
		return;
	*offer = (struct offer){ .context = context, .adapter = adapter, .plain = context->ops };
	pthread_mutex_lock(&mutex);
	LIST_INSERT_HEAD(&offers, offer, link);
	pthread_mutex_unlock(&mutex);
	fault_calls_attend();
}

void fault_calls_withdraw(const struct ibv_context *context)
{
	struct offer *offer = find(context);

	pthread_mutex_lock(&mutex);
	if (offer)
		LIST_REMOVE(offer, link);
	pthread_mutex_unlock(&mutex);
	free(offer);
}

static void after_fork(void)
{
	pthread_mutex_init(&mutex, NULL);
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, after_fork);
}
