// SPDX-License-Identifier: MIT
/* One message of any opcode and shape, with every byte and completion checked on both ends. */
#pragma once

#include "tests/support/harness.h"

#define MAX_PIECES 64

struct transfer {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	unsigned flags;
	unsigned misalign;    /* of the requester's memory; the responder's is twice that */
	unsigned send_pieces; /* entries in the request's list */
	unsigned recv_pieces; /* and in the receive's, for a send */
	/* If set, posts the request in place of post_request(). */
	void (*post)(struct link *link, struct ibv_send_wr *wr);
};

/* From the active end, in the ends' buffers. Both sides call it. */
void transfer(struct link *link, struct transfer spec);

#define TRANSFER(link, ...)                                                        \
	transfer(link, (struct transfer){ .opcode = (link)->end->scenario->opcode, \
					  .send_pieces = 1,                        \
					  .recv_pieces = 1,                        \
					  __VA_ARGS__ })

/* Whether the scenario's requests may have an entry of no bytes in their lists. */
bool takes_empty_entries(const struct end *e);

/* The longest message that the link carries, or `limit`. */
uint32_t longest_message(const struct link *link, uint32_t limit);

/* Rows of a scenario table. */

#define EACH_TYPE(kind, function) \
	kind(function), kind(function, .type = IBV_QPT_UC), kind(function, .type = IBV_QPT_UD)

#define EACH_PUSH(function)                                                               \
	EACH_TYPE(PAIR, function), PAIR(function, .opcode = IBV_WR_SEND_WITH_IMM),        \
		PAIR(function, .opcode = IBV_WR_RDMA_WRITE),                              \
		PAIR(function, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM),                     \
		PAIR(function, .type = IBV_QPT_UC, .opcode = IBV_WR_SEND_WITH_IMM),       \
		PAIR(function, .type = IBV_QPT_UC, .opcode = IBV_WR_RDMA_WRITE),          \
		PAIR(function, .type = IBV_QPT_UC, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM), \
		PAIR(function, .type = IBV_QPT_UD, .opcode = IBV_WR_SEND_WITH_IMM)

#define EACH_TRANSFER(function) EACH_PUSH(function), PAIR(function, .opcode = IBV_WR_RDMA_READ)
