// SPDX-License-Identifier: MIT
/* Stores to register pages, which come as SIGSEGV. */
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
