// SPDX-License-Identifier: MIT
/* Counts the bytes and packets that pass through each port. */
#pragma once

#include "simulator/transport/objects/private.h"

static inline void counter_add(uint64_t *counter, uint32_t amount) // NOLINT(*-non-const-parameter)
{
	if (amount)
		__atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
}

/* A process has several rows of counters, so that its QPs and their two sides seldom share one. */
static inline struct traffic *traffic_row(const struct target *target, bool of_responder,
					  const struct fabric_port *port)
{
	struct fabric_process *process = target->space->process;
	const unsigned int half = ARRAY_SIZE(process->traffic) / 2;

	return &process->traffic[of_responder * half + target->qp->index % half]
				[port_index_in_host(port)];
}

static inline struct traffic *own_traffic(const struct qp *qp, bool of_responder,
					  const struct fabric_port *port)
{
	const struct target target = own_target(qp);

	return traffic_row(&target, of_responder, port);
}

/* Counts one side of a transfer. The answers are packets that go the other way. */
static inline void traffic_count(struct traffic *traffic, bool sends_payload, uint32_t length,
				 uint32_t packets, uint32_t answers)
{
	if (sends_payload) {
		counter_add(&traffic->xmit_bytes, length);
		counter_add(&traffic->xmit_packets, packets);
		counter_add(&traffic->rcv_packets, answers);
	} else {
		counter_add(&traffic->rcv_bytes, length);
		counter_add(&traffic->rcv_packets, packets);
		counter_add(&traffic->xmit_packets, answers);
	}
}
