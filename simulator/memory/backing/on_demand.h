// SPDX-License-Identifier: MIT
/*
 * On-demand regions. DMA goes by address, so it follows the program's mappings unaided, and Linux
 * takes the page faults. What is left is prefetching, and explaining a fault that has no page.
 */
#pragma once

#include "simulator/memory/dma.h"

/* What ibv_advise_mr() asks for. */
struct prefetch {
	uint32_t pd;
	const struct ibv_sge *ranges;
	size_t count;
	bool for_writing;
	bool faults;	 /* brings in the pages that are absent */
	bool is_awaited; /* otherwise only a bad key fails the call */
};

/* Under the kernel's mutex. Failures have been reported. */
int on_demand_prefetch(const struct prefetch *prefetch);

/*
 * After a copy has failed. If the region is on demand, and the owner's mappings forbid that access
 * to these of its addresses, these say so as "what happened; what to change".
 */
bool on_demand_explain(const struct space *space, const struct region *region, uint64_t address,
		       uint64_t length, bool writes, char cause[CAUSE_MAX]);
bool on_demand_explain_list(const struct dma_list *list, bool writes, char cause[CAUSE_MAX]);
