// SPDX-License-Identifier: MIT
/*
 * A QP connected to itself, for tests that need real traffic in a process of their own making. It
 * needs only libibverbs. Any failure ends the process with a message and status 1.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

struct loopback {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t *buffer;
	uint8_t round;
};

void require(bool condition, const char *what);
#define REQUIRE(condition) require(condition, #condition)

/* Takes a QP of any type from RESET to RTS, with itself as its peer. */
void connect_to_itself(struct ibv_qp *qp);
/* Resets it, and does the same with another QP of its port. */
void reconnect(struct ibv_qp *qp, uint32_t peer);

void loopback_open(struct loopback *loopback);
void loopback_open_inline(struct loopback *loopback, uint32_t max_inline_data);
/* Sends a small inline message and a large one, and checks their events, completions and bytes. */
void loopback_exchange(struct loopback *loopback);
void loopback_close(struct loopback *loopback);

/* All three. */
void loopback_prove(void);

#define LOOPBACK_QKEY 0x1234
