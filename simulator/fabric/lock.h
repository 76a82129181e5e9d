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

/* A descriptor of another process. Device and inode tell it from a later one of the same number. */
struct remote_file {
	int32_t fd;
	uint32_t device;
	uint64_t inode;
};

struct fabric_lock {
	_Atomic process_id holder;
	_Atomic uint16_t takings; /* tells a holder that stands still from one that comes back */
	_Atomic bool starving;	  /* a waiter has gone to sleep, so newcomers let it go first */
};

enum lock_result {
	LOCK_BUSY,
	LOCK_TAKEN,
	LOCK_TAKEN_FROM_DEAD, /* whose work may be half done */
};

enum lock_result fabric_lock_slowly(struct fabric_lock *lock, bool may_give_up);

static inline bool fabric_lock_quickly(struct fabric_lock *lock)
{
	process_id nobody = 0;

	return !atomic_load_explicit(&lock->starving, memory_order_relaxed) &&
	       atomic_compare_exchange_strong(&lock->holder, &nobody, process_self);
}

/* Returns true if the lock was taken from a dead process. A finding names a holder that stalls. */
static inline bool fabric_lock(struct fabric_lock *lock)
{
	return unlikely(!fabric_lock_quickly(lock)) &&
	       fabric_lock_slowly(lock, false) == LOCK_TAKEN_FROM_DEAD;
}

/* Waits only as long as a running holder would take. The caller tries again within 100 ms. */
static inline enum lock_result fabric_try_lock(struct fabric_lock *lock)
{
	return likely(fabric_lock_quickly(lock)) ? LOCK_TAKEN : fabric_lock_slowly(lock, true);
}

static inline void fabric_unlock(struct fabric_lock *lock)
{
	atomic_store_explicit(&lock->takings,
			      atomic_load_explicit(&lock->takings, memory_order_relaxed) + 1,
			      memory_order_relaxed);
	atomic_store_explicit(&lock->holder, 0, memory_order_release);
}

bool fabric_lock_changes_hands(const struct fabric_lock *lock);

/* Whether fabric_try_lock() would succeed, for a caller that is about to need the lock. */
static inline bool fabric_lock_is_available(const struct fabric_lock *lock)
{
	return likely(!atomic_load_explicit(&lock->holder, memory_order_relaxed)) ||
	       fabric_lock_changes_hands(lock);
}

/*
 * One step of a wait for another process: spins at first, then yields, then sleeps. *round starts
 * at 0. Returns true once the wait is long enough to ask whether the other is still alive.
 */
bool fabric_backoff(unsigned int *round);

/* Something of which a process does not let go. Its progress changes whenever the process moves. */
struct obstacle {
	const void *object;
	process_id holder;
	uint32_t progress;
};

/* Notes a wait for it. One that has been noted for a second without a break draws a finding. */
void fabric_note_wait(const struct obstacle *obstacle);

/* The same step as above, which notes the wait. Returns false once the holder seems stopped. */
bool fabric_wait_for(const struct obstacle *obstacle, unsigned int *round);

/* A process dies thread by thread: lets the others catch up with the one that showed its death. */
void fabric_await_last_thread(void);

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
