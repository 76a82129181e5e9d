// SPDX-License-Identifier: MIT
/* Picks stores to register pages out of the faults, and serves them on the thread's own stack. */
#include "simulator/bus/fault.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/bus/machine.h"
#include "simulator/runtime/guarded_copy.h"
#include "simulator/runtime/segv.h"

static const struct fault_client *_Atomic client;

static void change_mask(int how, uint64_t signals)
{
	syscall(SYS_rt_sigprocmask, how, &signals, NULL, sizeof(signals));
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
	const bool setxid_is_blocked = segv_uses_alternate_stack();
	const enum guard_state guard = guard_state;

	if (setxid_is_blocked)
		change_mask(SIG_UNBLOCK, SETXID_MASK);
	guard_state = GUARD_FAILS;
	service->served = client->serve(service->address, service->context);
	guard_state = guard;
	if (setxid_is_blocked)
		change_mask(SIG_BLOCK, SETXID_MASK);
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

static bool filter(const siginfo_t *info, ucontext_t *context)
{
	const uintptr_t address = (uintptr_t)info->si_addr;

	return info->si_signo == SIGSEGV && info->si_code == SEGV_ACCERR &&
	       client->claims(address) && serve_on_own_stack(address, context);
}

void fault_install(const struct fault_client *new_client)
{
	client = new_client;
	segv_install(SEGV_TRAP_BUS, filter);
	/* The mask may date from before exec(), where no wrapper saw it. */
	change_mask(SIG_UNBLOCK, UINT64_C(1) << (SIGSEGV - 1));
}
