// SPDX-License-Identifier: MIT
/* Waiting for another process, which may have been preempted, stopped or killed. */
#include "simulator/fabric/lock.h"

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "simulator/fabric/process.h"
#include "simulator/runtime/service.h"

enum {
	SPIN_ROUNDS = 200,
	YIELD_ROUNDS = SPIN_ROUNDS + 50,
	PATIENT_ROUNDS = YIELD_ROUNDS + 20,
	NOTED_WAITS = 64,
};

#define LONGEST_BREAK (500 * MILLISECOND)

/* Threads share these without a lock: a muddled entry only delays a finding. */
static struct noted_wait {
	_Atomic uint64_t identity, since, latest;
	atomic_bool is_reported;
} noted_waits[NOTED_WAITS];

void (*fabric_while_waiting)(void);

/* Not nanosleep(), which is a cancellation point. */
static void nap(long nanoseconds)
{
	const int saved_errno = errno;

	syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = nanoseconds }, NULL);
	errno = saved_errno;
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

static uint64_t identity_of(const struct obstacle *obstacle)
{
	const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);

	return (((uintptr_t)obstacle->object * odd + obstacle->holder) * odd + obstacle->progress) *
	       odd;
}

/* Returns NULL unless the wait is going on. */
static struct noted_wait *find_wait(const struct obstacle *obstacle, uint64_t now)
{
	const uint64_t identity = identity_of(obstacle);

	for (unsigned int i = 0; i < NOTED_WAITS; i++) {
		if (noted_waits[i].identity == identity &&
		    now < noted_waits[i].latest + LONGEST_BREAK)
			return &noted_waits[i];
	}
	return NULL;
}

void fabric_note_wait(const struct obstacle *obstacle)
{
	const struct fabric_process *holder = process_slot(obstacle->holder);
	const uint64_t now = clock_now();
	struct noted_wait *wait = find_wait(obstacle, now);

	if (!wait) {
		wait = noted_waits;
		for (unsigned int i = 1; i < NOTED_WAITS; i++)
			wait = noted_waits[i].latest < wait->latest ? &noted_waits[i] : wait;
		wait->since = now;
		wait->is_reported = false;
		wait->identity = identity_of(obstacle);
	}
	wait->latest = now;
	if (now >= wait->since + SECOND && obstacle->holder != process_self &&
	    !atomic_exchange(&wait->is_reported, true))
		diag_report(
			RULE_STOPPED_PEER,
			"a call or request has waited a second for process %d (%.16s) on host "
			"%u, which has stopped, or gets no CPU, while it uses the same queue or "
			"memory; continue it or kill it",
			holder->pid, holder->name, holder->host);
}

bool fabric_wait_for(const struct obstacle *obstacle, unsigned int *round)
{
	/* What has outlasted one wait is not waited for at every further try. */
	if (*round == SPIN_ROUNDS && find_wait(obstacle, clock_now()))
		*round = PATIENT_ROUNDS;
	if (*round == PATIENT_ROUNDS) {
		fabric_note_wait(obstacle);
		return false;
	}
	if (fabric_backoff(round))
		++*round;
	return true;
}

static struct obstacle obstacle_of(const struct fabric_lock *lock)
{
	return (struct obstacle){ lock, atomic_load_explicit(&lock->holder, memory_order_relaxed),
				  atomic_load_explicit(&lock->takings, memory_order_relaxed) };
}

bool fabric_lock_changes_hands(const struct fabric_lock *lock)
{
	const struct obstacle first = obstacle_of(lock);
	unsigned int round = 0;

	for (struct obstacle now = first;
	     now.holder && now.progress == first.progress && process_is_alive(now.holder);
	     now = obstacle_of(lock)) {
		if (!fabric_wait_for(&first, &round))
			return false;
	}
	return true;
}

/* Bounded, because the starving waiter may have been killed or stopped. */
static void give_way(struct fabric_lock *lock)
{
	unsigned int round = 0, naps = 0;

	while (atomic_load_explicit(&lock->starving, memory_order_relaxed) && naps < 4)
		naps += fabric_backoff(&round);
}

enum lock_result fabric_lock_slowly(struct fabric_lock *lock, bool may_give_up)
{
	unsigned int round = 0;

	give_way(lock);
	for (;;) {
		struct obstacle obstacle = obstacle_of(lock);

		if (obstacle.holder && process_is_alive(obstacle.holder)) {
			if (round >= YIELD_ROUNDS)
				atomic_store_explicit(&lock->starving, true, memory_order_relaxed);
			if (fabric_wait_for(&obstacle, &round))
				continue;
			atomic_store_explicit(&lock->starving, false, memory_order_relaxed);
			if (may_give_up)
				return LOCK_BUSY;
			fabric_backoff(&round);
			continue;
		}
		if (obstacle.holder)
			fabric_await_last_thread();
		if (atomic_compare_exchange_strong(&lock->holder, &obstacle.holder, process_self)) {
			atomic_store_explicit(&lock->starving, false, memory_order_relaxed);
			return obstacle.holder ? LOCK_TAKEN_FROM_DEAD : LOCK_TAKEN;
		}
	}
}

void fabric_await_last_thread(void)
{
	nap(2 * MILLISECOND);
}
