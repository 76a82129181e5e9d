// SPDX-License-Identifier: MIT
// A target that needs adapters starts itself again under `softhca run`. It is thus used like any
// other libFuzzer program, and each process of -jobs, -merge or -minimize_crash has its own fabric.
#pragma once

enum network {
	NO_NETWORK,
	ISOLATED_WIRE /* see isolate.sh */
};

/* For fuzz_setup(). Returns in a process that has these adapters, in a private fabric. */
void launch(const char *models, enum network network, char *const *argv);

/* Becomes this program on a second host like the caller's, where launch() returns at once. */
_Noreturn void launch_second_host(const char *argument);

/* Waits until the simulator's thread has done all that it was woken for. */
void await_simulator(void);
