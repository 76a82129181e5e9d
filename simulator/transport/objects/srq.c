// SPDX-License-Identifier: MIT
/* The life of shared receive queues. Taking from them is in receive.c. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/runtime/ids.h"
#include "simulator/transport/internal.h"

static struct ids numbers;
static struct srq *own_srqs[MAX_SRQS]; /* an entry changes only while the space is halted */

static uint32_t srq_index(const struct srq *srq)
{
	return srq->state - tables_of(own_space)->srqs;
}

int srq_new(struct device_context *context, uint32_t pd, uint64_t handle, struct srq **srq)
{
	const int id = ids_take(&numbers, context->type->limits.max_srq);
	const uint32_t number = id + 1;

	*srq = id < 0 ? NULL : calloc(1, sizeof(**srq));
	if (!*srq) {
		if (id >= 0)
			ids_give(&numbers, id);
		return diag_refuse(ENOMEM, RULE_LIMIT, "%s has room for %d SRQs; destroy some",
				   context->adapter->name, context->type->limits.max_srq);
	}
	(*srq)->context = context;
	(*srq)->state = &tables_of(own_space)->srqs[number];
	space_halt();
	*(*srq)->state = (struct srq_state){
		.queue.is_srq = true,
		.number = number,
		.pd = pd,
		.async = { .pipe = context->async_pipe, .handle = handle },
	};
	own_srqs[number] = *srq;
	space_resume();
	return 0;
}

int srq_make_xrc(struct srq *srq, uint64_t domain, struct cq *cq)
{
	const struct qp_parameters entry = { .type = QPT_XRC_SRQ,
					     .pd = srq->state->pd,
					     .xrc_domain = domain,
					     .receive_cq = cq,
					     .srq = srq };
	const int error = qp_new(srq->context, &entry, &srq->xrc_entry);

	if (!error)
		srq->state->number = srq->xrc_entry->state->number;
	return error;
}

void srq_set_limit(struct srq *srq, uint32_t limit)
{
	space_halt();
	srq->state->limit = limit;
	space_resume();
}

void srq_free(struct srq *srq)
{
	if (srq->xrc_entry)
		qp_free(srq->xrc_entry);
	space_halt();
	own_srqs[srq_index(srq)] = NULL;
	space_resume();
	ids_give(&numbers, srq_index(srq) - 1);
	holdings_release(&srq->memory);
	free(srq);
}

void srqs_finish(void)
{
	memset(own_srqs, 0, (numbers.issued + 1) * sizeof(struct srq *));
	ids_clear(&numbers);
}

struct srq *srq_lock_by_number(const struct device_context *context, uint32_t number)
{
	struct srq *srq;

	if (!own_space)
		return NULL;
	lane_lock(own_space, number % LANES);
	srq = number < MAX_SRQS ? own_srqs[number] : NULL;
	if (srq && srq->context == context && srq->state->queue.slots)
		return srq;
	lane_unlock(own_space, number % LANES);
	diag_report(RULE_BAD_DOORBELL,
		    "a doorbell of %s names SRQ %#x, which its context does not have; was it "
		    "destroyed?",
		    context->adapter->name, number);
	return NULL;
}

void srq_unlock(struct srq *srq)
{
	lane_unlock(own_space, srq_index(srq) % LANES);
}
