// SPDX-License-Identifier: MIT
/*
 * Lets a timer's callback ring trapped doorbells. glibc runs it with every signal blocked, and sets
 * that mask past the wrappers.
 */
#include <signal.h>
#include <time.h>

#include "simulator/observe/report/diag.h"
#include "simulator/preload/next.h"
#include "simulator/preload/threads/signals.h"

typedef void (*callback)(union sigval value);

/*
 * A callback may start after timer_delete(), so nothing that is kept for one timer could be freed.
 * Each distinct function gets a stand-in for good, and the timer's value stays the program's.
 */
// clang-format off
#define EACH_STAND_IN(X) \
	X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
// clang-format on

static void run_callback(unsigned int index, union sigval value);

#define DEFINE_STAND_IN(index)                           \
	static void stand_in_##index(union sigval value) \
	{                                                \
		run_callback(index, value);              \
	}
#define NAME_STAND_IN(index) stand_in_##index,

EACH_STAND_IN(DEFINE_STAND_IN)

static const callback stand_ins[] = { EACH_STAND_IN(NAME_STAND_IN) };
static _Atomic callback callbacks[ARRAY_SIZE(stand_ins)];

static void run_callback(unsigned int index, union sigval value)
{
	sigset_t mask;

	/* Through the wrapper, which leaves SIGSEGV out if it must, and remembers that. */
	pthread_sigmask(SIG_SETMASK, NULL, &mask);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	callbacks[index](value);
}

static callback stand_in_for(callback function)
{
	for (size_t i = 0; i < ARRAY_SIZE(stand_ins); i++) {
		callback present = NULL;

		if (atomic_compare_exchange_strong(&callbacks[i], &present, function) ||
		    present == function)
			return stand_ins[i];
	}
	return function;
}

EXPORT int timer_create(clockid_t clock, struct sigevent *event, timer_t *timer)
{
	__typeof__(timer_create) *const next = NEXT_IN_VERSION(timer_create, "GLIBC_2.34");
	struct sigevent copy;

	if (!event || event->sigev_notify != SIGEV_THREAD || !doorbells_may_trap())
		return next(clock, event, timer);
	copy = *event;
	copy.sigev_notify_function = stand_in_for(event->sigev_notify_function);
	return next(clock, &copy, timer);
}
