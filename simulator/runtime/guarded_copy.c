// SPDX-License-Identifier: MIT
/* A copy that the handler of SIGSEGV and SIGBUS can jump out of. */
#include "simulator/runtime/guarded_copy.h"

#include <setjmp.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "simulator/runtime/segv.h"

/* Sanitizers replace memcpy(), and a compiler may turn a plain loop into a call of it. */
#define UNSEEN __attribute__((no_sanitize("address", "thread", "undefined")))
#define KEEP_LOOP() __asm__ volatile("")

typedef uint8_t block __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t word64 __attribute__((aligned(1), may_alias));
typedef uint32_t word32 __attribute__((aligned(1), may_alias));
typedef uint16_t word16 __attribute__((aligned(1), may_alias));

#define FAULT_SIGNALS (UINT64_C(1) << (SIGSEGV - 1) | UINT64_C(1) << (SIGBUS - 1))

enum {
	/* From here on the CPU's own string copy beats a loop. */
	LEAST_FOR_STRING_COPY = 1024
};

/* The compiler's own jump saves three words, where libc's saves and scrambles eight. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
typedef void *escape_point[5];
#define mark_escape(point) __builtin_setjmp(point)
#define take_escape(point) __builtin_longjmp(point, 1)
#else
typedef jmp_buf escape_point;
#define mark_escape(point) _setjmp(point)
#define take_escape(point) _longjmp(point, 1)
#endif

struct guard {
	escape_point escape;
	uintptr_t to, from;
	uint32_t length;
	struct guard *outer; /* which a signal handler has interrupted */
};

_Thread_local enum guard_state guard_state;
static _Thread_local struct guard *innermost __attribute__((tls_model("initial-exec")));
static _Thread_local bool is_enrolled __attribute__((tls_model("initial-exec")));

/*
 * The program's handler must not run on a thread of the simulator's, so that blocks the signal from
 * now on. A fault then comes again and is fatal. A signal that was sent goes back to the process.
 */
static void decline(const siginfo_t *info, ucontext_t *context)
{
	sigaddset(&context->uc_sigmask, info->si_signo);
	/* Linux lets a thread keep the sender's identity only if it names itself. */
	if (info->si_code <= 0)
		syscall(SYS_rt_sigqueueinfo, gettid(), info->si_signo, info);
}

/*
 * Linux does not name a non-canonical address: x86 reports none, and arm64 drops its top byte. A
 * range that may hold one is therefore taken for the cause of any fault.
 */
static bool explains_fault(uint64_t start, uint32_t length, const siginfo_t *info)
{
	const unsigned int named_bits = info->si_code == SI_KERNEL ? 47 : 56;

	return (uintptr_t)info->si_addr - start < length ||
	       (start | (start + length)) >> named_bits;
}

static bool escape(const siginfo_t *info, ucontext_t *context)
{
	struct guard *guard = innermost;

	if (!guard || info->si_code <= 0 ||
	    !(explains_fault(guard->to, guard->length, info) ||
	      explains_fault(guard->from, guard->length, info))) {
		/* The program's handler may jump out, and leave the signal blocked. */
		guarded_copy_forget_mask();
		if (is_enrolled)
			decline(info, context);
		return is_enrolled;
	}
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &context->uc_sigmask, NULL, NSIG / 8);
	take_escape(guard->escape);
}

void guarded_copy_start(void)
{
	segv_install(SEGV_GUARDED_COPY, escape);
}

void guarded_copy_enrol_thread(void)
{
	const uint64_t faults = FAULT_SIGNALS;

	if (!segv_is_installed(SEGV_GUARDED_COPY))
		return;
	is_enrolled = true;
	syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &faults, NULL, sizeof(faults));
}

bool guarded_copy_find_out(void)
{
	uint64_t blocked = FAULT_SIGNALS;

	if (!segv_is_installed(SEGV_GUARDED_COPY))
		return false;
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof(blocked));
	guard_state = blocked & FAULT_SIGNALS ? GUARD_FAILS : GUARD_WORKS;
	return guard_state == GUARD_WORKS;
}

static inline UNSEEN void copy_forwards(uint8_t *to, const uint8_t *from, size_t length)
{
	size_t done = 0;

#ifdef __x86_64__
	if (length >= LEAST_FOR_STRING_COPY) {
		__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
		return;
	}
#endif
	for (; length - done >= sizeof(block); done += sizeof(block)) {
		*(block *)(to + done) = *(const block *)(from + done);
		KEEP_LOOP();
	}
	if (length - done >= sizeof(word64)) {
		*(word64 *)(to + done) = *(const word64 *)(from + done);
		done += sizeof(word64);
	}
	for (; done < length; done++) {
		to[done] = from[done];
		KEEP_LOOP();
	}
}

static __attribute__((noinline)) UNSEEN void copy(uint8_t *to, const uint8_t *from, uint32_t length,
						  uint32_t tail)
{
	copy_forwards(to, from, length - tail);
	to += length - tail;
	from += length - tail;
	/* Puts the body before the tail, for a program that polls the last byte. */
	atomic_thread_fence(memory_order_release);
	if (tail == sizeof(word64))
		*(volatile word64 *)to = *(const word64 *)from;
	else if (tail == sizeof(word32))
		*(volatile word32 *)to = *(const word32 *)from;
	else if (tail == sizeof(word16))
		*(volatile word16 *)to = *(const word16 *)from;
	else if (tail)
		*(volatile uint8_t *)to = *from;
}

UNSEEN void unseen_copy(void *to, const void *from, uint32_t length)
{
	copy_forwards(to, from, length);
}

bool guarded_copy(uint8_t *to, const uint8_t *from, uint32_t length, uint32_t tail)
{
	struct guard guard;

	guard.to = (uintptr_t)to;
	guard.from = (uintptr_t)from;
	guard.length = length;
	guard.outer = innermost;
	if (mark_escape(guard.escape)) {
		innermost = guard.outer;
		return false;
	}
	innermost = &guard;
	/* The handler must find the guard before the first access, and until the last. */
	atomic_signal_fence(memory_order_seq_cst);
	copy(to, from, length, tail);
	atomic_signal_fence(memory_order_seq_cst);
	innermost = guard.outer;
	return true;
}

bool guarded_read(const uint8_t *bytes, uint32_t length,
		  void (*read)(const uint8_t *bytes, uint32_t length, uint64_t *result),
		  uint64_t *result)
{
	struct guard guard;

	guard.to = guard.from = (uintptr_t)bytes;
	guard.length = length;
	guard.outer = innermost;
	if (mark_escape(guard.escape)) {
		innermost = guard.outer;
		return false;
	}
	innermost = &guard;
	atomic_signal_fence(memory_order_seq_cst); /* as in guarded_copy() */
	read(bytes, length, result);
	atomic_signal_fence(memory_order_seq_cst);
	innermost = guard.outer;
	return true;
}
