// SPDX-License-Identifier: MIT
/* The signal frame of x86-64. */
#include "simulator/bus/machine.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "simulator/observe/report/diag.h"

enum {
	DIRECTION_FLAG = 0x400,
	XSAVE_LEAF = 0xd,
	SOFTWARE_BYTES_OFFSET = 464
};

static const uint8_t frame_index[16] = {
	REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
	REG_R8,	 REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
};

/* XSAVE keeps the vector registers in pieces, each for 16 registers. */
static struct piece {
	unsigned int component, first_register, start, size;
	_Atomic unsigned int offset; /* from CPUID, which is slow in a virtual machine */
} pieces[] = {
	{ .component = 2, .first_register = 0, .start = 16, .size = 16 },
	{ .component = 6, .first_register = 0, .start = 32, .size = 32 },
	{ .component = 7, .first_register = 16, .start = 0, .size = 64 },
};

static unsigned int piece_offset(struct piece *piece)
{
	unsigned int size, offset = piece->offset, unused;

	if (!offset &&
	    __get_cpuid_count(XSAVE_LEAF, piece->component, &size, &offset, &unused, &unused))
		piece->offset = offset;
	return offset;
}

/* A component that the frame does not mark as present is all zeros. */
static void read_vectors(const struct _libc_fpstate *frame, struct x86_cpu *cpu)
{
	const uint8_t *area = (const uint8_t *)frame;
	const struct _fpx_sw_bytes *software = (const void *)(area + SOFTWARE_BYTES_OFFSET);
	uint64_t present = 2;

	if (software->magic1 == FP_XSTATE_MAGIC1)
		present = ((const struct _xstate *)frame)->xstate_hdr.xstate_bv;
	for (unsigned int i = 0; (present & 2) && i < 16; i++)
		memcpy(cpu->vector[i], &frame->_xmm[i], sizeof(frame->_xmm[i]));
	for (struct piece *piece = pieces; piece < pieces + ARRAY_SIZE(pieces); piece++) {
		for (unsigned int i = 0; (present >> piece->component & 1) && i < 16; i++)
			memcpy(cpu->vector[piece->first_register + i] + piece->start,
			       area + piece_offset(piece) + i * piece->size, piece->size);
	}
	cpu->has_vectors = true;
}

uintptr_t machine_instruction_address(const ucontext_t *context)
{
	return context->uc_mcontext.gregs[REG_RIP];
}

uintptr_t machine_stack_pointer(const ucontext_t *context)
{
	return context->uc_mcontext.gregs[REG_RSP];
}

int machine_take_store(ucontext_t *context, uintptr_t address, bool has_vectors,
		       struct decoded_store *store)
{
	greg_t *registers = context->uc_mcontext.gregs;
	struct x86_cpu cpu = {
		.ip = registers[REG_RIP],
		.backwards = registers[REG_EFL] & DIRECTION_FLAG,
	};

	for (size_t i = 0; i < ARRAY_SIZE(frame_index); i++)
		cpu.general[i] = registers[frame_index[i]];
	if (has_vectors && context->uc_mcontext.fpregs)
		read_vectors(context->uc_mcontext.fpregs, &cpu);
	if (decode_x86((const uint8_t *)cpu.ip, X86_INSTRUCTION_MAX, &cpu, store) ||
	    address - store->address >= store->length)
		return -EILSEQ;
	for (size_t i = 0; i < ARRAY_SIZE(frame_index); i++)
		registers[frame_index[i]] = cpu.general[i];
	registers[REG_RIP] = cpu.ip;
	return 0;
}

/*
 * The move to the other stack and the step over its red zone are kept apart by a jump, so that
 * valgrind sees a switch and then a growth, and makes the new part addressable.
 */
__asm__(".pushsection .text\n"
	".globl machine_call_on_stack\n"
	".hidden machine_call_on_stack\n"
	".type machine_call_on_stack, @function\n"
	"machine_call_on_stack:\n"
	"	.cfi_startproc\n"
	"	push %rbp\n"
	"	.cfi_adjust_cfa_offset 8\n"
	"	.cfi_rel_offset %rbp, 0\n"
	"	mov %rsp, %rbp\n"
	"	.cfi_def_cfa_register %rbp\n"
	"	lea 1f(%rip), %rax\n"
	"	mov %rdx, %rsp\n"
	"	notrack jmp *%rax\n"
	"1:	sub $128, %rsp\n"
	"	and $-16, %rsp\n"
	"	call *%rsi\n"
	"	leave\n"
	"	.cfi_def_cfa %rsp, 8\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size machine_call_on_stack, . - machine_call_on_stack\n"
	".popsection");

#endif
