// SPDX-License-Identifier: MIT
/*
 * Wrappers that share SIGSEGV and SIGBUS with the program.
 *
 * Linux kills a thread that faults with SIGSEGV blocked. So for the trap bus, that signal is taken
 * out of every mask that the program sets, and put back into those that it reads.
 */
#include "simulator/preload/threads/signals.h"

#include <pthread.h>
#include <signal.h>

#include "simulator/kernel/settings.h"
#include "simulator/preload/next.h"
#include "simulator/runtime/guarded_copy.h"
#include "simulator/runtime/segv.h"

typedef int (*mask_function)(int how, const sigset_t *set, sigset_t *old);

sighandler_t bsd_signal(int number, sighandler_t handler) __THROW;

static _Thread_local bool thinks_blocked;
static atomic_bool handler_thinks_blocked[NSIG];

bool doorbells_may_trap(void)
{
	return segv_is_installed(SEGV_TRAP_BUS) || environment_selects_trap_bus();
}

static bool must_strip(const sigset_t *set)
{
	return set && sigismember(set, SIGSEGV) == 1 && doorbells_may_trap();
}

static const sigset_t *stripped(const sigset_t *set, sigset_t *copy)
{
	*copy = *set;
	sigdelset(copy, SIGSEGV);
	return copy;
}

static int change_mask(mask_function change, int how, const sigset_t *set, sigset_t *old)
{
	const bool was_blocked = thinks_blocked, named = must_strip(set);
	sigset_t copy;
	const int result =
		change(how, named && how != SIG_UNBLOCK ? stripped(set, &copy) : set, old);

	if (result)
		return result;
	if (set)
		guarded_copy_forget_mask();
	if (set && (named || how == SIG_SETMASK))
		thinks_blocked = named && how != SIG_UNBLOCK;
	if (old && was_blocked)
		sigaddset(old, SIGSEGV);
	return 0;
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
	return change_mask(NEXT(sigprocmask), how, set, old);
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
	return change_mask(NEXT(pthread_sigmask), how, set, old);
}

EXPORT int pthread_attr_setsigmask_np(pthread_attr_t *attributes, const sigset_t *set)
{
	sigset_t copy;

	return NEXT(pthread_attr_setsigmask_np)(attributes,
						must_strip(set) ? stripped(set, &copy) : set);
}

EXPORT int sigsuspend(const sigset_t *set)
{
	sigset_t copy;

	return NEXT(sigsuspend)(must_strip(set) ? stripped(set, &copy) : set);
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	const bool strip = number != SIGSEGV && action && must_strip(&action->sa_mask);
	struct sigaction copy;

	if (segv_exchange_action(number, action, old))
		return 0;
	if (strip) {
		copy = *action;
		sigdelset(&copy.sa_mask, SIGSEGV);
	}
	if (NEXT(sigaction)(number, strip ? &copy : action, old))
		return -1;
	if (old && handler_thinks_blocked[number])
		sigaddset(&old->sa_mask, SIGSEGV);
	if (action)
		handler_thinks_blocked[number] = strip;
	return 0;
}

static sighandler_t set_handler(sighandler_t (*set)(int, sighandler_t), int number,
				sighandler_t handler, int flags)
{
	const struct sigaction action = { .sa_handler = handler, .sa_flags = flags };
	struct sigaction old;

	if (handler != SIG_ERR && segv_exchange_action(number, &action, &old))
		return old.sa_handler;
	return set(number, handler);
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
	return set_handler(NEXT(signal), number, handler, SA_RESTART);
}
EXPORT_ALIAS(bsd_signal, signal);

/* What signal() is to a program compiled as strict ISO C. */
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
	return set_handler(NEXT(__sysv_signal), number, handler, SA_RESETHAND | SA_NODEFER);
}
EXPORT_ALIAS(sysv_signal, __sysv_signal);
