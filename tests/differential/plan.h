// SPDX-License-Identifier: MIT
/* What a seed stands for: a connection, and some steps of requests on it, right and wrong. */
#pragma once

#include <stdio.h>

#include "tests/support/harness.h"

enum {
	MAX_STEPS = 6,
	MAX_CHAIN = 3,
	MAX_SGES = 3,
	MAX_INLINE = 48,
	MAX_LENGTH = 20000,
	MAX_RECEIVES = MAX_STEPS * MAX_CHAIN,
};

/* Each end's memory, in slots. No two requests under way touch one slot in an undefined order. */
enum {
	SLOT_BYTES = 20480,
	SLOT_LOCAL = 0,
	SLOT_REMOTE = SLOT_LOCAL + MAX_CHAIN,
	SLOT_RECEIVE = SLOT_REMOTE + MAX_CHAIN,
	SLOT_LAST = SLOT_RECEIVE + MAX_RECEIVES, /* the regions end with this one */
	SLOT_BEYOND,
	SLOTS,
	REGION_BYTES = SLOT_BEYOND * SLOT_BYTES,
	ARENA_BYTES = SLOTS * SLOT_BYTES,
};

enum key {
	KEY_GOOD,
	KEY_NO_RIGHTS,
	KEY_FOREIGN, /* of another PD */
	KEY_UNKNOWN,
	KEY_WINDOW,
	KEYS
};

struct piece {
	uint32_t offset, length;
	enum key key;
};

struct pieces {
	unsigned int count;
	struct piece at[MAX_SGES];
};

struct request {
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	const char *flaw; /* or NULL */
	struct pieces local;
	struct piece remote;
	bool has_receive;
	struct pieces receive;
	bool wrong_qkey, wrong_srq;
	uint32_t immediate;
	uint64_t compare_add, swap;
};

struct step {
	unsigned int requester;
	bool solicited_only; /* how the responder arms its CQ */
	bool drains;	     /* the requests are posted in SQD */
	unsigned int count;
	struct request requests[MAX_CHAIN];
};

/* What is odd about end 1, or about how end 0 sees it. */
enum oddity {
	ODD_NOTHING,
	ODD_MTU,
	ODD_NO_ACCESS,
	ODD_NO_READS,
	ODD_IN_RTR,
	ODD_IN_INIT,
	ODD_IN_ERR,
	ODD_PSN,
	ODD_QPN,
	ODDITIES
};

struct plan {
	uint64_t seed;
	enum ibv_qp_type type; /* of end 0 */
	enum oddity oddity;
	bool has_srq, has_windows, signals_all;
	bool may_time_out; /* a send invalidates an unbound window, which gets no NAK */
	enum ibv_mtu mtu[2];
	uint32_t psn[2];
	uint8_t rd_atomic, rnr_retries, traffic_class, hop_limit;
	unsigned int count;
	struct step steps[MAX_STEPS];
};

/* Both ends get the same plan. */
void plan_make(struct plan *plan, const struct end *e, uint64_t seed);
/* Whether no request can get through, so that there is no point in waiting long. */
bool plan_is_unanswered(const struct plan *plan);
/* What that end's memory starts with, at an offset that is a multiple of 8. */
uint64_t plan_word(const struct plan *plan, unsigned int end, uint32_t offset);

const char *key_name(enum key key);
void plan_print(FILE *out, const struct plan *plan);
void step_print(FILE *out, const struct step *step);
