// SPDX-License-Identifier: MIT
/*
 * SIGSEGV and SIGBUS, shared with the program. Linux knows only our handler. The program's actions
 * are kept here, and get every signal that the simulator has not caused or asked for.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>

/*
 * Returns true if the fault is dealt with. It runs with all of the program's signals blocked, and
 * perhaps on a tiny alternate stack while the thread's own has overflowed.
 */
typedef bool (*segv_filter)(const siginfo_t *info, ucontext_t *context);

enum segv_user {
	SEGV_GUARDED_COPY,
	SEGV_TRAP_BUS,
	SEGV_USERS
};

/* Installs the handler, again if something has displaced it. */
void segv_install(enum segv_user user, segv_filter filter);
bool segv_is_installed(enum segv_user user);

/* Whether the handler asks for the alternate stack, and so blocks glibc's own signals too. */
bool segv_uses_alternate_stack(void);

/* sigaction(). Returns false, having done nothing, if Linux should be asked instead. */
bool segv_exchange_action(int number, const struct sigaction *action, struct sigaction *old);

void segv_after_fork(void);

/* By this signal glibc has every thread follow one that calls setgid() or its like. */
#define SIGNAL_SETXID (__SIGRTMIN + 1)
/* As Linux takes a mask. libc's functions keep its own two signals out of a sigset_t. */
#define SETXID_MASK (UINT64_C(1) << (SIGNAL_SETXID - 1))
