// SPDX-License-Identifier: MIT
/* Waiting for another process, which may have been preempted, stopped or killed. */
#include "simulator/fabric/lock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "simulator/fabric/process.h"

enum {
	SPIN_ROUNDS = 200,
	YIELD_ROUNDS = SPIN_ROUNDS + 50
};

void (*fabric_while_waiting)(void);

/* Not nanosleep(), which is a cancellation point. */
static void nap(long nanoseconds)
{
	syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = nanoseconds }, NULL);
}

bool fabric_backoff(unsigned int *round)
{
	if (*round < SPIN_ROUNDS) {
		++*round;
		cpu_relax();
		return false;
	}
	if (fabric_while_waiting)
		fabric_while_waiting();
	if (*round < YIELD_ROUNDS) {
		++*round;
		sched_yield();
		return false;
	}
	nap(50000);
	return true;
}

/* Bounded, because the starving waiter may have been killed. */
static void give_way(struct fabric_lock *lock)
{
	unsigned int round = 0, naps = 0;

	while (atomic_load_explicit(&lock->starving, memory_order_relaxed) && naps < 4)
		naps += fabric_backoff(&round);
}

bool fabric_lock_slowly(struct fabric_lock *lock)
{
	unsigned int round = 0;

	give_way(lock);
	for (;;) {
		process_id holder = atomic_load_explicit(&lock->holder, memory_order_relaxed);

		if (holder) {
			if (round >= YIELD_ROUNDS)
				atomic_store_explicit(&lock->starving, true, memory_order_relaxed);
			if (!fabric_backoff(&round) || process_is_alive(holder))
				continue;
			/* A process dies thread by thread: let the holder's catch up. */
			nap(2000000);
		}
		if (atomic_compare_exchange_strong_explicit(&lock->holder, &holder, process_self,
							    memory_order_acquire,
							    memory_order_relaxed)) {
			atomic_store_explicit(&lock->starving, false, memory_order_relaxed);
			return holder != 0;
		}
	}
}
