// SPDX-License-Identifier: MIT
/* The signal frame of AArch64. */
#include "simulator/bus/machine.h"

#ifdef __aarch64__

#include <errno.h>
#include <signal.h>
#include <string.h>

static void read_vectors(const mcontext_t *frame, struct arm64_cpu *cpu)
{
	const struct _aarch64_ctx *record = (const void *)frame->__reserved;

	while (record->magic && record->magic != FPSIMD_MAGIC)
		record = (const void *)((const char *)record + record->size);
	cpu->has_vectors = record->magic == FPSIMD_MAGIC;
	if (cpu->has_vectors)
		memcpy(cpu->vector, ((const struct fpsimd_context *)record)->vregs,
		       sizeof(cpu->vector));
}

uintptr_t machine_instruction_address(const ucontext_t *context)
{
	return context->uc_mcontext.pc;
}

uintptr_t machine_stack_pointer(const ucontext_t *context)
{
	return context->uc_mcontext.sp;
}

int machine_take_store(ucontext_t *context, uintptr_t address, bool has_vectors,
		       struct decoded_store *store)
{
	mcontext_t *frame = &context->uc_mcontext;
	struct arm64_cpu cpu = { .pc = frame->pc, .general[ARM64_SP] = frame->sp };

	memcpy(cpu.general, frame->regs, sizeof(frame->regs));
	if (has_vectors)
		read_vectors(frame, &cpu);
	if (decode_arm64(*(const uint32_t *)cpu.pc, &cpu, store) ||
	    address - store->address >= store->length)
		return -EILSEQ;
	memcpy(frame->regs, cpu.general, sizeof(frame->regs));
	frame->sp = cpu.general[ARM64_SP];
	frame->pc = cpu.pc;
	return 0;
}

__asm__(".pushsection .text\n"
	".balign 4\n"
	".globl machine_call_on_stack\n"
	".hidden machine_call_on_stack\n"
	".type machine_call_on_stack, %function\n"
	"machine_call_on_stack:\n"
	"	.cfi_startproc\n"
	"	stp x29, x30, [sp, #-16]!\n"
	"	mov x29, sp\n"
	"	.cfi_def_cfa x29, 16\n"
	"	.cfi_offset x29, -16\n"
	"	.cfi_offset x30, -8\n"
	"	and sp, x2, #-16\n"
	"	blr x1\n"
	"	mov sp, x29\n"
	"	ldp x29, x30, [sp], #16\n"
	"	.cfi_def_cfa sp, 0\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size machine_call_on_stack, . - machine_call_on_stack\n"
	".popsection");

#endif
