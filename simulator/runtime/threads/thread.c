// SPDX-License-Identifier: MIT
/* Starts threads, masks signals and sleeps, past the wrappers that the program's calls go through.
 */
#include "simulator/runtime/threads/thread.h"

#include <limits.h>
#include <link.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>

#include "simulator/runtime/service.h"
#include "simulator/runtime/system.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* Linux kills a thread that causes one of these while it is blocked. */
#define SYNCHRONOUS_SIGNALS                                                                   \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))
/* setuid() waits for every thread to take one of these, and holds a lock of libc's meanwhile. */
#define LIBC_SIGNALS (SIGNAL_BIT(__SIGRTMIN) | SIGNAL_BIT(__SIGRTMIN + 1))

static _Thread_local struct {
	unsigned int depth;
	int cancel_state;
	uint64_t mask;
} hold __attribute__((tls_model("initial-exec")));

static uint64_t change_mask(int how, uint64_t mask)
{
	uint64_t old = 0;

	syscall(SYS_rt_sigprocmask, how, &mask, &old, sizeof(mask));
	return old;
}

void signals_hold(void)
{
	if (!hold.depth) {
		hold.mask = change_mask(SIG_BLOCK, ~(SYNCHRONOUS_SIGNALS | LIBC_SIGNALS));
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &hold.cancel_state);
	}
	hold.depth++;
}

void signals_release(void)
{
	if (--hold.depth)
		return;
	pthread_setcancelstate(hold.cancel_state, NULL);
	/* Last, since a pending signal's handler may leave by siglongjmp(). */
	change_mask(SIG_SETMASK, hold.mask);
}

static int add_storage(struct dl_phdr_info *module, size_t size, void *total)
{
	(void)size;
	for (unsigned int i = 0; i < module->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &module->dlpi_phdr[i];

		if (header->p_type == PT_TLS)
			*(size_t *)total += header->p_memsz + header->p_align;
	}
	return 0;
}

/* glibc takes it out of the stack that is asked for. Its size is fixed when the program starts. */
static size_t thread_local_size(void)
{
	static atomic_size_t known;
	size_t size = known;

	if (!size) {
		dl_iterate_phdr(add_storage, &size);
		known = size;
	}
	return size;
}

static void *enter(void *argument)
{
	struct thread *thread = argument;

	thread->task = gettid();
	return thread->run(thread->argument);
}

int thread_start(struct thread *thread, size_t stack_size, void *(*run)(void *), void *argument)
{
	const uint64_t mask = change_mask(SIG_BLOCK, ~LIBC_SIGNALS);
	pthread_attr_t attributes;
	int error;

	*thread = (struct thread){ .run = run, .argument = argument };
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, page_up(stack_size + thread_local_size()));
	error = pthread_create(&thread->handle, &attributes, enter, thread);
	pthread_attr_destroy(&attributes);
	change_mask(SIG_SETMASK, mask);
	return -error;
}

void thread_give_way(uint64_t since)
{
	const int saved_errno = errno;

	if (clock_now() - since < 100 * MICROSECOND)
		syscall(SYS_sched_yield);
	else
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 20 * MICROSECOND }, NULL);
	errno = saved_errno;
}

/* Bounded, since a traced task stays until its tracer has waited for it. */
static void await_release(pid_t task)
{
	const int saved_errno = errno;
	const uint64_t start = clock_now();
	uint64_t pending;

	while (!syscall(SYS_tgkill, getpid(), task, 0) && clock_now() - start < SECOND)
		thread_give_way(start);
	/* A task loses its id and then leaves its group, under a lock that this call takes too. */
	syscall(SYS_rt_sigpending, &pending, sizeof(pending));
	errno = saved_errno;
}

void thread_join(const struct thread *thread)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_join(thread->handle, NULL);
	await_release(thread->task);
	pthread_setcancelstate(cancel_state, NULL);
}

void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline)
{
	const struct timespec until = { deadline / SECOND, deadline % SECOND };
	const int saved_errno = errno;

	syscall(SYS_futex, word, FUTEX_WAIT_BITSET, expected, deadline ? &until : NULL, NULL,
		FUTEX_BITSET_MATCH_ANY);
	errno = saved_errno;
}

void futex_wake(_Atomic uint32_t *word)
{
	const int saved_errno = errno;

	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
	errno = saved_errno;
}
