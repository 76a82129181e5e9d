// SPDX-License-Identifier: MIT
/* The life of shared receive queues. Taking from them is in receive.c. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/runtime/ids.h"
#include "simulator/transport/objects/private.h"

static struct ids numbers;
static struct srq *own_srqs[MAX_SRQS]; /* guarded by the SRQ's doorbell lock */

int srq_new(struct device_context *context, uint32_t pd, uint64_t handle, struct srq **srq)
{
	const int id = ids_take(&numbers, context->type->limits.max_srq);
	const uint32_t number = id + 1;
	struct srq_state *state = id < 0 ? NULL : srq_state_at(own_space, number);

	*srq = state ? calloc(1, sizeof(**srq)) : NULL;
	if (!*srq) {
		if (id >= 0)
			ids_give(&numbers, id);
		return diag_refuse(ENOMEM, RULE_LIMIT, "%s has room for %d SRQs; destroy some",
				   context->adapter->name, context->type->limits.max_srq);
	}
	(*srq)->context = context;
	(*srq)->state = state;
	(*srq)->index = number;
	fabric_lock(&state->doorbell_lock);
	memcpy(state,
	       &(struct srq_state){
		       .queue.is_srq = true,
		       .number = number,
		       .pd = pd,
		       .async = { .pipe = context->async_pipe.id,
				  .number = FIRST_SRQ_SINK + number,
				  .handle = handle },
	       },
	       offsetof(struct srq_state, doorbell_lock));
	tables_of(own_space)->srq_count = numbers.issued + 1;
	own_srqs[number] = *srq;
	fabric_unlock(&state->doorbell_lock);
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

	srq->state->is_xrc = true;
	if (!error)
		srq->state->number = srq->xrc_entry->state->number;
	return error;
}

void srq_set_limit(struct srq *srq, uint32_t limit)
{
	event_sink_flush(&srq->state->async);
	srq->state->limit = limit;
}

int srq_free(struct srq *srq, uint32_t *events)
{
	const int error = srq->xrc_entry ? qp_free(srq->xrc_entry, NULL) : 0;

	if (error)
		return error;
	fabric_lock(&srq->state->doorbell_lock);
	own_srqs[srq->index] = NULL;
	fabric_unlock(&srq->state->doorbell_lock);
	*events = event_sink_close(&srq->state->async);
	ids_give(&numbers, srq->index - 1);
	queue_memory_release(&srq->memory);
	free(srq);
	return 0;
}

void srqs_finish(void)
{
	memset(own_srqs, 0, (numbers.issued + 1) * sizeof(struct srq *));
	ids_clear(&numbers);
}

struct srq *srq_lock_by_number(const struct device_context *context, uint32_t number)
{
	if (!own_space)
		return NULL;
	if (likely(number < tables_of(own_space)->srq_count)) {
		struct srq_state *state = srq_state_at(own_space, number);
		struct srq *srq;

		fabric_lock(&state->doorbell_lock);
		srq = own_srqs[number];
		if (likely(srq && srq->context == context && state->queue.slots))
			return srq;
		fabric_unlock(&state->doorbell_lock);
	}
	diag_report(RULE_BAD_DOORBELL,
		    "a doorbell of %s names SRQ %#x, which its context does not have; was it "
		    "destroyed?",
		    context->adapter->name, number);
	return NULL;
}

void srq_unlock(struct srq *srq)
{
	fabric_unlock(&srq->state->doorbell_lock);
}
