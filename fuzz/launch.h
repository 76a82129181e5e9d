// SPDX-License-Identifier: MIT
// A target that needs adapters starts itself again under `softhca run`. It is thus used like any
// other libFuzzer program, and each process of -jobs, -merge or -minimize_crash has its own fabric.
#pragma once

/* For LLVMFuzzerInitialize(). Returns in a process that has these adapters, in a private fabric. */
void launch(const char *models, char *const *argv);

/* Becomes this program on a second host like the caller's, where launch() returns at once. */
_Noreturn void launch_second_host(const char *argument);
