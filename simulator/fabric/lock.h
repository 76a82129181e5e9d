// SPDX-License-Identifier: MIT
/*
 * A spin lock for shared memory that survives the death of its holder, and the names by which
 * processes know each other.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "simulator/observe/report/diag.h"

enum {
	CACHE_LINE = 64
};

/* A slot in the fabric's process table, with a generation above it. It is never 0. */
typedef uint32_t process_id;

/* This process, or 0 while it has no device open. */
extern process_id process_self;

/* A descriptor of another process. The inode tells it from a later one of the same number. */
struct remote_file {
	int32_t fd;
	uint64_t inode;
};

struct fabric_lock {
	_Atomic process_id holder;
	_Atomic bool starving; /* a waiter has gone to sleep, so newcomers let it go first */
};

bool fabric_lock_slowly(struct fabric_lock *lock);

/* Returns true if the lock was taken from a dead process, whose work may be half done. */
static inline bool fabric_lock(struct fabric_lock *lock)
{
	process_id nobody = 0;

	if (likely(!atomic_load_explicit(&lock->starving, memory_order_relaxed) &&
		   atomic_compare_exchange_strong_explicit(&lock->holder, &nobody, process_self,
							   memory_order_acquire,
							   memory_order_relaxed)))
		return false;
	return fabric_lock_slowly(lock);
}

static inline void fabric_unlock(struct fabric_lock *lock)
{
	atomic_store_explicit(&lock->holder, 0, memory_order_release);
}

/*
 * One step of a wait for another process: spins at first, then yields, then sleeps. *round starts
 * at 0. Returns true once the wait is long enough to ask whether the other is still alive.
 */
bool fabric_backoff(unsigned int *round);

/* Work that others may be waiting for, and that a waiting thread therefore has to keep doing. */
extern void (*fabric_while_waiting)(void);

static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}
