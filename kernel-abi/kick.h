// SPDX-License-Identifier: MIT
// What the preloaded simulator exports to providers. These symbols are absent on real hardware, so
// a provider looks them up with dlsym(RTLD_DEFAULT).
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "doorbell/kick.h"

/*
 * Called once for each register page, after it has been mapped. The hook lives as long as the
 * context. NULL means that the adapter sees the stores by itself.
 */
struct kick_hook *softhca_kick_attach(int cmd_fd, uint64_t mmap_offset, void *page);

/*
 * Explains a refusal that the provider made by itself. The message reads "what happened, with the
 * values; what to change".
 */
void softhca_report(const char *rule, const char *message);

/*
 * The provider calls the result, with no lock held, when it finds a CQ empty, and polls again if
 * that returns true. The simulator then does some of the adapter's work in that thread.
 */
struct ibv_cq;
typedef bool (*softhca_idle_function)(const struct ibv_cq *cq);
softhca_idle_function softhca_idle_hook(bool *checking);

/* A work queue, as the program has asked for it and as the provider has made it. */
struct softhca_queue {
	enum {
		SOFTHCA_SEND_QUEUE,
		SOFTHCA_RECEIVE_QUEUE,
		SOFTHCA_SHARED_QUEUE
	} kind;
	const char *device; /* outlasts the queue */
	uint32_t number;    /* of the QP or SRQ */
	uint32_t slots, max_sge;
	uint32_t asked_depth, asked_sge;
};

/*
 * A provider reports each request from its post to the poll that retires it. Those of one queue
 * are lent by one thread at a time, and taken back by one.
 */
struct ibv_sge;
struct softhca_loans;
struct softhca_loan_ops {
	/* Returns NULL without memory. */
	struct softhca_loans *(*open)(const struct softhca_queue *queue);
	/* With the buffers that the adapter is to fill. It replaces what the slot had. */
	void (*lend)(struct softhca_loans *loans, uint32_t slot, const struct ibv_sge *entries,
		     uint32_t count);
	/* Bytes that the post of a send copies into its WQE. */
	void (*copy_inline)(struct softhca_loans *loans, uint64_t address, uint64_t length);
	/* A write with immediate data leaves its receive's buffer unused. */
	void (*take_back)(struct softhca_loans *loans, uint32_t slot, bool was_unused);
	void (*take_all_back)(struct softhca_loans *loans);
	void (*close)(struct softhca_loans *loans);
};

/* Returns NULL without --check. If it is strict, a queue holds just what was asked for. */
const struct softhca_loan_ops *softhca_loan_hook(bool *strict);

/*
 * Between these two the simulator may replace the context's operations for posting and polling, to
 * make them fail. The second may also come for a context that failed to open.
 */
struct ibv_context;
void softhca_context_opened(struct ibv_context *context);
void softhca_context_closing(struct ibv_context *context);

/*
 * Does the work of ibv_resolve_eth_l2_from_gid(), but with no socket and no wait for an address
 * that nobody has. Returns 0 or a negative errno, which has been explained; -ENODEV if the adapter
 * is not simulated.
 */
struct ibv_ah_attr;
int softhca_resolve_path(int cmd_fd, const struct ibv_ah_attr *path, uint8_t mac[6]);

/* Explains that the adapter lacks a verb. One that libraries probe with needs --check. */
void softhca_report_unsupported(const char *message, bool is_probe);

struct stack;
struct softhca_lifetime_ops {
	bool is_strict;
	/* Of the present call. It lasts as long as the process, and may be NULL. */
	struct stack *(*backtrace)(void);
	/* The present call uses an object that was destroyed there. */
	void (*report)(struct stack *destroyed_at, const char *message);
};

/* Returns NULL unless the use of destroyed objects is looked for. */
const struct softhca_lifetime_ops *softhca_lifetime_hook(void);

#define SOFTHCA_RULE_SQ_OVERFLOW "sq-overflow"
#define SOFTHCA_RULE_RQ_OVERFLOW "rq-overflow"
#define SOFTHCA_RULE_LIMIT "limit"
#define SOFTHCA_RULE_UNSUPPORTED "unsupported"
#define SOFTHCA_RULE_IN_USE "in-use"
#define SOFTHCA_RULE_FLUSHED "flushed"
#define SOFTHCA_RULE_BAD_REQUEST "bad-request"
