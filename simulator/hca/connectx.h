// SPDX-License-Identifier: MIT
/* What ConnectX-3 and ConnectX-5 have in common: receive queues, CQ records, and pinning rings. */
#pragma once

#include "kernel-abi/mlx4.h"
#include "simulator/hca/mellanox.h"

/* Linux answers with the number alone, leaving the padding of these responses. */
int connectx_answer_number(uint32_t number, const struct driver_data *data);

int connectx_pin_buffer(struct ring *buffer, uint64_t address, uint64_t length);
int connectx_pin_record(const struct device_context *context, struct ring *record, uint64_t address,
			size_t size);

/* Pins a CQ's ring and record, for at least that many CQEs of cq->state->entry_shift. */
int connectx_pin_cq(struct cq *cq, uint32_t wanted, uint64_t buffer, uint64_t record);

/*
 * Moves the CQ to the ring at that address. end_ring() writes the entry that tells the provider to
 * move on, and makes the new ring read as empty from the CQE after that one.
 */
int connectx_resize_cq(struct cq *cq, uint32_t wanted, uint64_t address,
		       void (*end_ring)(const struct cq_state *cq, ring_ref next,
					uint32_t entries));

int connectx_pin_srq(struct srq *srq, struct ibv_srq_attr *attr, uint64_t buffer, uint64_t record);

uint32_t connectx_cqes_pending(const struct space *space, const struct cq_state *cq);
uint32_t connectx_receives_waiting(const struct space *space, const struct receive_queue *queue,
				   uint32_t taken);

/* The request's tag is its slot. */
static inline void connectx_read_receive(const struct space *space,
					 const struct receive_queue *queue, uint32_t slot,
					 struct receive_request *request)
{
	const struct mlx_data_segment *data =
		ring_at(space, queue->ring + (slot << queue->stride_shift));
	uint32_t next = slot + 1;

	if (queue->is_srq)
		next = be16toh(((const struct mlx4_srq_header *)data++)->next_slot);
	request->tag = slot;
	request->next_slot = next & (queue->slots - 1);
	mlx_decode_scatter(data, queue->max_sge, &request->list);
}
