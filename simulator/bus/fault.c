// SPDX-License-Identifier: MIT
/* The SIGSEGV handler, and the imitation of Linux's delivery for signals that are not ours. */
#include "simulator/bus/fault.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/bus/machine.h"

/* libc's own name for sigaction(), which neither our wrappers nor a sanitizer's stand before. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *old);

/* By this signal glibc has every thread follow one that calls setgid() or its like. */
#define SIGNAL_SETXID (__SIGRTMIN + 1)

/* A mask as Linux takes it. libc's functions keep its own two signals out of a sigset_t. */
static const uint64_t setxid_only = UINT64_C(1) << (SIGNAL_SETXID - 1);

static const struct fault_client *_Atomic client;

/* Whether our handler asks for the alternate stack, and so starts with SIGNAL_SETXID blocked. */
static atomic_bool uses_alternate_stack;

/* The child of a vfork() shares our memory, but has signal actions of its own. */
static _Atomic pid_t owner;

/* Guards programs_action. Held only with all signals blocked, so the handler can take it too. */
static atomic_flag busy = ATOMIC_FLAG_INIT;
static struct sigaction programs_action;

static void change_mask(int how, const sigset_t *set, sigset_t *old)
{
	syscall(SYS_rt_sigprocmask, how, set, old, NSIG / 8);
}

static void change_setxid_mask(int how)
{
	syscall(SYS_rt_sigprocmask, how, &setxid_only, NULL, sizeof(setxid_only));
}

static void lock(sigset_t *saved_mask)
{
	sigset_t all;

	memset(&all, 0xff, sizeof(all));
	sigemptyset(saved_mask);
	change_mask(SIG_BLOCK, &all, saved_mask);
	while (atomic_flag_test_and_set_explicit(&busy, memory_order_acquire))
		sched_yield();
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

	__sigaction(SIGSEGV, &by_default, NULL);
	if (info->si_code <= 0 || info->si_code == SI_KERNEL)
		syscall(SYS_tgkill, getpid(), gettid(), SIGSEGV);
}

static __attribute__((noinline)) void pass_on(siginfo_t *info, ucontext_t *context)
{
	struct sigaction action;
	sigset_t mask;

	lock(&mask);
	action = programs_action;
	if (action.sa_flags & SA_RESETHAND)
		programs_action.sa_handler = SIG_DFL;
	unlock(&mask);

	if (action.sa_handler == SIG_IGN && info->si_code <= 0)
		return;
	if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
		die(info);
		return;
	}
	if (!(action.sa_flags & SA_NODEFER))
		sigaddset(&action.sa_mask, SIGSEGV);
	sigorset(&mask, &context->uc_sigmask, &action.sa_mask);
	change_mask(SIG_SETMASK, &mask, NULL);
	if (action.sa_flags & SA_SIGINFO)
		action.sa_sigaction(SIGSEGV, info, context);
	else
		action.sa_handler(SIGSEGV);
}

struct service {
	uintptr_t address;
	ucontext_t *context;
	bool served;
};

/*
 * A thread in setgid() holds a lock that pthread_create() needs, until all others have taken its
 * signal. The adapter may wait for a thread that is creating one, so it must take that signal.
 */
static void serve(struct service *service)
{
	const bool setxid_is_blocked = uses_alternate_stack;

	if (setxid_is_blocked)
		change_setxid_mask(SIG_UNBLOCK);
	service->served = client->serve(service->address, service->context);
	if (setxid_is_blocked)
		change_setxid_mask(SIG_BLOCK);
}

/* Linux thinks the alternate stack free once we leave it, and would put a frame on top of ours. */
static void serve_off_alternate_stack(void *service)
{
	static const stack_t none = { .ss_flags = SS_DISABLE };
	stack_t alternate;

	syscall(SYS_sigaltstack, &none, &alternate);
	serve(service);
	syscall(SYS_sigaltstack, &alternate, NULL);
}

static bool is_on(const stack_t *stack, uintptr_t address)
{
	return address - (uintptr_t)stack->ss_sp < stack->ss_size;
}

/* The adapter runs in here, and needs more room than an alternate stack may have. */
static bool serve_on_own_stack(uintptr_t address, ucontext_t *context)
{
	const uintptr_t interrupted = machine_stack_pointer(context);
	struct service service = { .address = address, .context = context };
	int cancel_state;

	/* A store is no cancellation point. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (is_on(&context->uc_stack, (uintptr_t)__builtin_frame_address(0)) &&
	    !is_on(&context->uc_stack, interrupted))
		machine_call_on_stack(&service, serve_off_alternate_stack, interrupted);
	else
		serve(&service);
	pthread_setcancelstate(cancel_state, NULL);
	return service.served;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
	const uintptr_t address = (uintptr_t)info->si_addr;
	const int saved_errno = errno;
	const bool served = info->si_code == SEGV_ACCERR && client->claims(address) &&
			    serve_on_own_stack(address, context);

	(void)number;
	errno = saved_errno;
	if (!served)
		pass_on(info, context);
}

/* The program's handler runs inside ours, so ours must be on the stack that it asked for. */
static void put_handler_in_place(void)
{
	struct sigaction ours = {
		.sa_sigaction = on_fault,
		.sa_flags = SA_SIGINFO | (programs_action.sa_flags & (SA_ONSTACK | SA_RESTART)),
	};

	/* With libc's own signals: an alternate stack may have no room for a second frame. */
	memset(&ours.sa_mask, 0xff, sizeof(ours.sa_mask));
	uses_alternate_stack = ours.sa_flags & SA_ONSTACK;
	if (!uses_alternate_stack)
		memcpy(&ours.sa_mask, &(const uint64_t){ ~setxid_only }, sizeof(setxid_only));
	__sigaction(SIGSEGV, &ours, NULL);
}

void fault_install(const struct fault_client *new_client)
{
	struct sigaction present;
	sigset_t mask;

	lock(&mask);
	client = new_client;
	if (!__sigaction(SIGSEGV, NULL, &present) && present.sa_sigaction != on_fault) {
		programs_action = present;
		put_handler_in_place();
		owner = getpid();
	}
	/* The mask may date from before exec(), where no wrapper saw it. */
	sigdelset(&mask, SIGSEGV);
	unlock(&mask);
}

bool fault_is_installed(void)
{
	return owner;
}

bool fault_exchange_action(const struct sigaction *action, struct sigaction *old)
{
	struct sigaction wanted, previous;
	sigset_t mask;

	if (!owner || owner != getpid())
		return false;
	if (action)
		wanted = *action;
	lock(&mask);
	previous = programs_action;
	if (action) {
		programs_action = wanted;
		put_handler_in_place();
	}
	unlock(&mask);
	if (old)
		*old = previous;
	return true;
}

void fault_after_fork(void)
{
	atomic_flag_clear(&busy);
	if (owner)
		owner = getpid();
}
