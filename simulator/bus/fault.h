// SPDX-License-Identifier: MIT
/*
 * SIGSEGV, shared with the program. Linux knows only our handler. The program's action is kept
 * here, and gets every signal that is not a store to a register page.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* Both run with all of the program's signals blocked. */
struct fault_client {
	/* May run on a tiny alternate stack, while the thread's own has overflowed. */
	bool (*claims)(uintptr_t address);
	/* Runs on the thread's own stack. Returns false if the fault is a crash after all. */
	bool (*serve)(uintptr_t address, ucontext_t *context);
};

/* Installs the handler, again if something has displaced it, and unblocks the signal. */
void fault_install(const struct fault_client *client);
bool fault_is_installed(void);

/* sigaction() for SIGSEGV. Returns false, having done nothing, if Linux should be asked instead. */
bool fault_exchange_action(const struct sigaction *action, struct sigaction *old);

void fault_after_fork(void);
