// SPDX-License-Identifier: MIT
/* Gathers packets for one destination, and sends them with as few calls and buffers as can be. */
#pragma once

#include "simulator/wire/roce/roce_socket.h"

enum {
	BATCH_RUNS = 32,
	BATCH_BYTES = 128 << 10
};

/* Packets that Linux takes as one buffer and cuts up again. Only the last may be shorter. */
struct roce_run {
	uint32_t offset, length;
	uint16_t packet_size, packets;
};

/* Zeroed before first use, and empty between uses. */
struct roce_batch {
	struct roce_envelope envelope;
	int error; /* the errno of the latest packet that Linux refused, since the batch began */
	uint32_t used;
	uint32_t run_count;
	struct roce_run runs[BATCH_RUNS];
	alignas(CACHE_LINE) uint8_t bytes[BATCH_BYTES];
};

/* A ttl of 0 stands for the usual one. */
void roce_batch_begin(struct roce_batch *batch, struct in_addr destination, uint8_t tos,
		      uint8_t ttl);

/* Makes room for the packet, and returns where its payload goes. */
uint8_t *roce_batch_reserve(struct roce_batch *batch, const struct roce_packet *packet);
/* Adds the packet that was reserved last. One that is not committed leaves no trace. */
void roce_batch_commit(struct roce_batch *batch, const struct roce_packet *packet);

void roce_batch_send(struct roce_batch *batch);

/* Shows a packet, sent or received, in this process's capture if it has one. */
void roce_capture(const uint8_t *bytes, size_t size, const struct roce_envelope *envelope);
