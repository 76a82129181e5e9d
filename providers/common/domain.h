// SPDX-License-Identifier: MIT
// Protection, parent, thread and XRC domains.
#pragma once

#include "providers/common/context.h"

struct provider_td {
	struct ibv_td ibv;
	atomic_uint users;
};

struct provider_pd {
	struct ibv_pd ibv;
	uint32_t number;
	atomic_uint users; /* parent domains and rings, which the kernel does not know of */

	/* The rest is set in a parent domain only. */
	struct provider_pd *base;
	struct ibv_parent_domain_init_attr parent;
};

struct provider_xrcd {
	struct ibv_xrcd ibv;
	uint32_t handle;
};

static inline struct provider_pd *to_pd(struct ibv_pd *ibv)
{
	return (struct provider_pd *)ibv;
}

static inline uint32_t xrcd_handle(const struct ibv_xrcd *ibv)
{
	return ((const struct provider_xrcd *)ibv)->handle;
}

/* Whether the program keeps the domain's queues to one thread at a time. Accepts NULL. */
static inline bool pd_is_single_threaded(struct ibv_pd *ibv)
{
	return ibv && to_pd(ibv)->parent.td;
}

struct ibv_pd *provider_alloc_pd(struct ibv_context *context);
struct ibv_pd *provider_alloc_parent_domain(struct ibv_context *context,
					    struct ibv_parent_domain_init_attr *attr);
int provider_dealloc_pd(struct ibv_pd *pd);
struct ibv_td *provider_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr);
int provider_dealloc_td(struct ibv_td *td);
struct ibv_xrcd *provider_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr);
int provider_close_xrcd(struct ibv_xrcd *xrcd);
