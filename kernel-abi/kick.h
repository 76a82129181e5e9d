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

#define SOFTHCA_RULE_SQ_OVERFLOW "sq-overflow"
#define SOFTHCA_RULE_RQ_OVERFLOW "rq-overflow"
#define SOFTHCA_RULE_LIMIT "limit"
#define SOFTHCA_RULE_UNSUPPORTED "unsupported"
#define SOFTHCA_RULE_IN_USE "in-use"
#define SOFTHCA_RULE_FLUSHED "flushed"
#define SOFTHCA_RULE_BAD_REQUEST "bad-request"
