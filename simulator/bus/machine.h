// SPDX-License-Identifier: MIT
/* What the trap bus needs to know of the CPU that it runs on. */
#pragma once

#include <ucontext.h>

#include "simulator/bus/decode.h"

uintptr_t machine_instruction_address(const ucontext_t *context);
uintptr_t machine_stack_pointer(const ucontext_t *context);

/*
 * Decodes the instruction that faulted at address, and moves the context past it. Returns -EILSEQ,
 * with the context unchanged, for one that is unknown or does not begin its store there.
 */
int machine_take_store(ucontext_t *context, uintptr_t address, bool has_vectors,
		       struct decoded_store *store);

/* Calls function on another stack, below whatever the code that left it there may still need. */
void machine_call_on_stack(void *argument, void (*function)(void *), uintptr_t stack_pointer);
