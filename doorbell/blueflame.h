// SPDX-License-Identifier: MIT
// Writes a whole WQE to a write-combining register, which saves the adapter from fetching it.
#pragma once

#include "doorbell/doorbell.h"

enum {
	BLUEFLAME_BLOCK = 64
};

struct blueflame {
	struct doorbell_page page; /* its lock covers a whole copy, and next_offset */
	uint32_t half_size;	   /* the largest WQE; 0 without a register */
	uint32_t next_offset;	   /* the two halves of the register take turns */
};

/*
 * Never memcpy, which may store bytes, go backwards or store twice: the adapter takes ascending
 * words only. Valgrind's replacement for it, for one, is a byte loop.
 */
static inline void blueflame_copy(uint8_t *reg, const uint8_t *source, uint32_t length)
{
#pragma GCC unroll 8
	for (uint32_t done = 0; done < length; done += sizeof(uintptr_t)) {
		uintptr_t word;

		__builtin_memcpy(&word, source + done, sizeof(word));
		if (sizeof(word) == sizeof(uint64_t))
			mmio_store64(reg + done, word);
		else
			mmio_store32(reg + done, word);
	}
}

/* The WQE is read up to the end of its last block, and must not change during the call. */
static inline void blueflame_post(struct blueflame *flame, const uint8_t *wqe, uint32_t size)
{
	uint32_t length = (size + BLUEFLAME_BLOCK - 1) & ~(uint32_t)(BLUEFLAME_BLOCK - 1);
	bool combining = !flame->page.hook; /* a page with a hook is ordinary memory */
	uint32_t offset;

	spin_lock(&flame->page.lock);
	offset = flame->next_offset;
	flame->next_offset = offset ^ flame->half_size;
	/* The adapter may ignore the copy and fetch from the ring, so that is written first. */
	if (combining)
		write_combining_flush();
	blueflame_copy(flame->page.base + offset, wqe, length);
	/* The copy leaves this CPU before another one can start on the register. */
	if (combining)
		write_combining_flush();
	spin_unlock(&flame->page.lock);

	doorbell_kick(&flame->page, offset, wqe, length);
}
