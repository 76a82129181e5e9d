// SPDX-License-Identifier: MIT
// A lock for the few instructions of a post or poll. All zero is unlocked.
#pragma once

#include <sched.h>
#include <stdatomic.h>

#include "doorbell/cpu.h"

struct spinlock {
	atomic_bool held;
	bool elided; /* the program has promised that one thread at a time uses what this guards */
};

/* With more threads than CPUs the holder may be waiting for ours, so spinning is kept short. */
__attribute__((cold, noinline, unused)) static void spin_lock_contended(struct spinlock *lock)
{
	enum {
		SPINS_BEFORE_YIELD = 64
	};

	do {
		for (unsigned int spins = 0;
		     atomic_load_explicit(&lock->held, memory_order_relaxed); spins++) {
			if (spins < SPINS_BEFORE_YIELD)
				cpu_relax();
			else
				sched_yield();
		}
	} while (atomic_exchange_explicit(&lock->held, true, memory_order_acquire));
}

static inline void spin_lock(struct spinlock *lock)
{
	if (!lock->elided && atomic_exchange_explicit(&lock->held, true, memory_order_acquire))
		spin_lock_contended(lock);
}

static inline void spin_unlock(struct spinlock *lock)
{
	atomic_store_explicit(&lock->held, false, memory_order_release);
}
