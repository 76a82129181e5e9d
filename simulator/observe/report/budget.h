// SPDX-License-Identifier: MIT
/*
 * Bounds what a check costs. Each use is charged time, which is paid off as the clock goes on. A
 * program that leaves time between its requests has all of them checked, and a tight loop a sample.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Threads and processes share one without a lock: a lost charge only allows one more check. */
struct budget {
	_Atomic uint64_t paid_off;
};

/* The credit is how much may be owed, and so sets the length of a burst. */
static inline bool budget_allows(const struct budget *budget, uint64_t now, uint64_t credit)
{
	return atomic_load_explicit(&budget->paid_off, memory_order_relaxed) < now + credit;
}

static inline void budget_charge(struct budget *budget, uint64_t now, uint64_t charge)
{
	const uint64_t paid_off = atomic_load_explicit(&budget->paid_off, memory_order_relaxed);

	atomic_store_explicit(&budget->paid_off, (paid_off > now ? paid_off : now) + charge,
			      memory_order_relaxed);
}
