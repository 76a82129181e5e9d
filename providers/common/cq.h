// SPDX-License-Identifier: MIT
// The commands for completion queues.
#pragma once

#include "providers/common/context.h"

/* The events that the kernel has delivered for a destroyed object. */
struct event_counts {
	uint32_t completion;
	uint32_t async;
};

/* Returns 0 if a CQ can have this many entries. */
int cq_check_size(struct ibv_context *context, int cqe);

/* Sets the CQ's context, handle and size. The flags are the kernel's. */
int cq_create(struct ibv_context *context, struct ibv_cq *cq, uint32_t cqe,
	      const struct ibv_comp_channel *channel, uint32_t vector, uint32_t flags,
	      struct payload driver);
int cq_resize(struct ibv_cq *cq, uint32_t cqe, struct payload driver);
int cq_destroy(struct ibv_cq *cq, struct event_counts *events);

/* An event points at its object, which must therefore last until the event is acknowledged. */
void await_acknowledgements(pthread_mutex_t *mutex, pthread_cond_t *cond,
			    const uint32_t *acknowledged, uint32_t delivered);
void cq_await_acknowledgements(struct ibv_cq *cq, struct event_counts events);
