// SPDX-License-Identifier: MIT
// Memory regions and windows.
#pragma once

#include "providers/common/context.h"

struct provider_mr {
	struct library_mr library;
	uint64_t alias_distance; /* from I/O address to process address, while in the list below */
	LIST_ENTRY(provider_mr) alias_link;
};

/* For a provider's own buffers too, so it fills in what the library otherwise would. */
struct ibv_mr *region_register(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			       int access, struct payload driver);

struct ibv_mr *provider_reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			       int access);
int provider_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length,
		      int access);
int provider_dereg_mr(struct ibv_mr *mr);
struct ibv_mw *provider_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int provider_dealloc_mw(struct ibv_mw *mw);
