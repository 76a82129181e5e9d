// SPDX-License-Identifier: MIT
/* Several writes to one peer in a single system call. */
#pragma once

#include "simulator/memory/dma.h"

/* Whether a write to that piece of a peer's list costs a call of process_vm_writev(). */
static inline bool dma_needs_call(const struct dma_list *list, const struct dma_piece *piece)
{
	return list->space != own_space && !piece->region->span.segment &&
	       !piece->region->offers.count && list->space->task &&
	       !list->space->process->under_valgrind;
}

/*
 * Each piece of the target is a write by itself, and no piece of the source straddles two. They
 * land in order, each with its last bytes last. Returns how many of the first are whole.
 */
uint32_t dma_write_each(const struct dma_list *to, const struct dma_list *from);
