// SPDX-License-Identifier: MIT
/* The handler, and the imitation of Linux's delivery for signals that are not ours. */
#include "simulator/runtime/segv.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* libc's own name for sigaction(), which neither our wrappers nor a sanitizer's stand before. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *old);

static _Atomic segv_filter filters[SEGV_USERS];
static atomic_bool uses_alternate_stack;

/* The child of a vfork() shares our memory, but has signal actions of its own. */
static _Atomic pid_t owner;

/* Guards the program's actions. Held only with all signals blocked, so the handler can take it too.
 */
static atomic_flag busy = ATOMIC_FLAG_INIT;
static struct sigaction on_segv, on_bus;

static struct sigaction *programs_action(int number)
{
	return number == SIGSEGV ? &on_segv : &on_bus;
}

static void change_mask(int how, const sigset_t *set, sigset_t *old)
{
	syscall(SYS_rt_sigprocmask, how, set, old, NSIG / 8);
}

static void lock(sigset_t *saved_mask)
{
	sigset_t all;

	memset(&all, 0xff, sizeof(all));
	sigemptyset(saved_mask);
	change_mask(SIG_BLOCK, &all, saved_mask);
	/* A yield would never let a holder of lower real-time priority finish. */
	while (atomic_flag_test_and_set_explicit(&busy, memory_order_acquire))
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 1 }, NULL);
}

static void unlock(const sigset_t *mask)
{
	atomic_flag_clear_explicit(&busy, memory_order_release);
	change_mask(SIG_SETMASK, mask, NULL);
}

/* A fault comes again when the handler returns. A signal that was sent has to be sent again. */
static void die(const siginfo_t *info)
{
	static const struct sigaction by_default = { .sa_handler = SIG_DFL };

	__sigaction(info->si_signo, &by_default, NULL);
	if (info->si_code <= 0 || info->si_code == SI_KERNEL ||
	    (info->si_signo == SIGBUS && info->si_code == BUS_MCEERR_AO))
		syscall(SYS_tgkill, getpid(), gettid(), info->si_signo);
}

static __attribute__((noinline)) void pass_on(int number, siginfo_t *info, ucontext_t *context)
{
	struct sigaction action;
	sigset_t mask;

	lock(&mask);
	action = *programs_action(number);
	if (action.sa_flags & SA_RESETHAND)
		programs_action(number)->sa_handler = SIG_DFL;
	unlock(&mask);

	if (action.sa_handler == SIG_IGN && info->si_code <= 0)
		return;
	if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
		die(info);
		return;
	}
	if (!(action.sa_flags & SA_NODEFER))
		sigaddset(&action.sa_mask, number);
	sigorset(&mask, &context->uc_sigmask, &action.sa_mask);
	change_mask(SIG_SETMASK, &mask, NULL);
	if (action.sa_flags & SA_SIGINFO)
		action.sa_sigaction(number, info, context);
	else
		action.sa_handler(number);
}

static void on_fault(int number, siginfo_t *info, void *context)
{
	const int saved_errno = errno;
	bool served = false;

	for (unsigned int user = 0; user < SEGV_USERS && !served; user++) {
		const segv_filter filter = filters[user];

		served = filter && filter(info, context);
	}
	errno = saved_errno;
	if (!served)
		pass_on(number, info, context);
}

/* The program's handler runs inside ours, so ours must be on the stack that it asked for. */
static void put_handler_in_place(int number)
{
	struct sigaction ours = {
		.sa_sigaction = on_fault,
		.sa_flags = SA_SIGINFO |
			    (programs_action(number)->sa_flags & (SA_ONSTACK | SA_RESTART)),
	};

	/* With libc's own signals: an alternate stack may have no room for a second frame. */
	memset(&ours.sa_mask, 0xff, sizeof(ours.sa_mask));
	if (!(ours.sa_flags & SA_ONSTACK))
		memcpy(&ours.sa_mask, &(const uint64_t){ ~SETXID_MASK }, sizeof(uint64_t));
	if (number == SIGSEGV)
		uses_alternate_stack = ours.sa_flags & SA_ONSTACK;
	__sigaction(number, &ours, NULL);
}

static void take_over(int number)
{
	struct sigaction present;

	if (!__sigaction(number, NULL, &present) && present.sa_sigaction != on_fault) {
		*programs_action(number) = present;
		put_handler_in_place(number);
	}
}

void segv_install(enum segv_user user, segv_filter filter)
{
	sigset_t mask;

	lock(&mask);
	take_over(SIGSEGV);
	take_over(SIGBUS);
	filters[user] = filter;
	if (!owner)
		owner = getpid();
	unlock(&mask);
}

bool segv_is_installed(enum segv_user user)
{
	return filters[user];
}

bool segv_uses_alternate_stack(void)
{
	return uses_alternate_stack;
}

bool segv_exchange_action(int number, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction wanted, previous;
	sigset_t mask;

	if ((number != SIGSEGV && number != SIGBUS) || !owner || owner != getpid())
		return false;
	if (action)
		wanted = *action;
	lock(&mask);
	previous = *programs_action(number);
	if (action) {
		*programs_action(number) = wanted;
		put_handler_in_place(number);
	}
	unlock(&mask);
	if (old)
		*old = previous;
	return true;
}

void segv_after_fork(void)
{
	atomic_flag_clear(&busy);
	if (owner)
		owner = getpid();
}
