// SPDX-License-Identifier: MIT
/* verb-fail for posting and polling, on the contexts that their providers announce. */
#include <stdlib.h>

#include "simulator/kernel/fault_calls.h"
#include "simulator/kernel/kernel.h"
#include "simulator/transport/faults.h"

/*
 * Posting and polling never enter the kernel. A program reaches them through its context's table of
 * operations, so that is changed once verb-fail is aimed at them, and not before.
 */
struct opened {
	struct opened *next;
	atomic_bool taken;
	struct ibv_context *_Atomic context; /* publishes what follows */
	const struct fabric_adapter *adapter;
	struct ibv_context_ops plain;
};

/* It only grows, so it needs no lock. */
static struct opened *_Atomic contexts;

static struct opened *find(const struct ibv_context *context)
{
	struct opened *opened = contexts;

	while (opened && opened->context != context)
		opened = opened->next;
	return opened;
}

static int fails(const struct opened *opened, const char *verb)
{
	return fault_fails_verb(verb, opened->adapter->host, opened->adapter);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	const struct opened *opened = find(qp->context);
	const int error = fails(opened, "ibv_post_send");

	if (!error)
		return opened->plain.post_send(qp, wr, bad);
	*bad = wr;
	return error;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	const struct opened *opened = find(qp->context);
	const int error = fails(opened, "ibv_post_recv");

	if (!error)
		return opened->plain.post_recv(qp, wr, bad);
	*bad = wr;
	return error;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	const struct opened *opened = find(srq->context);
	const int error = fails(opened, "ibv_post_srq_recv");

	if (!error)
		return opened->plain.post_srq_recv(srq, wr, bad);
	*bad = wr;
	return error;
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	const struct opened *opened = find(cq->context);

	return -fails(opened, "ibv_poll_cq") ?: opened->plain.poll_cq(cq, count, wc);
}

static void divert_operations(void)
{
	for (const struct opened *opened = contexts; opened; opened = opened->next) {
		struct ibv_context *context = opened->context;

		if (!context || !faults_want_provider_calls(opened->adapter->host))
			continue;
		/* Other threads may be calling; either function will do for them. */
		__atomic_store_n(&context->ops.post_send, post_send, __ATOMIC_RELAXED);
		__atomic_store_n(&context->ops.post_recv, post_recv, __ATOMIC_RELAXED);
		__atomic_store_n(&context->ops.post_srq_recv, post_srq_recv, __ATOMIC_RELAXED);
		__atomic_store_n(&context->ops.poll_cq, poll_cq, __ATOMIC_RELAXED);
	}
}

static struct opened *take_entry(void)
{
	struct opened *opened;

	for (opened = contexts; opened; opened = opened->next) {
		if (!atomic_exchange(&opened->taken, true))
			return opened;
	}
	opened = malloc(sizeof(*opened));
	if (!opened)
		return NULL;
	*opened = (struct opened){ .next = contexts, .taken = true };
	while (!atomic_compare_exchange_weak(&contexts, &opened->next, opened))
		continue;
	return opened;
}

void kernel_context_opened(struct ibv_context *context)
{
	const struct hca_context *ours = uverbs_hca_context(context->cmd_fd);
	struct opened *opened = ours ? take_entry() : NULL;

	/* Without an entry such a fault is reported as never having fired. */
	if (!opened)
		return;
	opened->adapter = ours->device.adapter;
	opened->plain = context->ops;
	opened->context = context;
	faults_listen(divert_operations);
}

void kernel_context_closing(struct ibv_context *context)
{
	struct opened *opened = find(context);

	if (!opened)
		return;
	opened->context = NULL;
	/* Waits for a call that may still have the context in its hands. */
	faults_listen(divert_operations);
	opened->taken = false;
}
