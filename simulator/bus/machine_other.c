// SPDX-License-Identifier: MIT
/* CPUs without a decoder. The trap bus is refused on them before any fault could come here. */
#include "simulator/bus/machine.h"

#if !defined(__x86_64__) && !defined(__aarch64__)

#include <errno.h>

uintptr_t machine_instruction_address(const ucontext_t *context)
{
	(void)context;
	return 0;
}

uintptr_t machine_stack_pointer(const ucontext_t *context)
{
	(void)context;
	return 0;
}

int machine_take_store(ucontext_t *context, uintptr_t address, bool has_vectors,
		       struct decoded_store *store)
{
	(void)context;
	(void)address;
	(void)has_vectors;
	(void)store;
	return -EILSEQ;
}

void machine_call_on_stack(void *argument, void (*function)(void *), uintptr_t stack_pointer)
{
	(void)stack_pointer;
	function(argument);
}

#endif
