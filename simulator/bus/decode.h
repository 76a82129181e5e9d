// SPDX-License-Identifier: MIT
/*
 * Decoders of store instructions. They are pure: they see only the bytes and registers that they
 * are given, so both run, and are tested, on any CPU.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	STORE_MAX = 64,
	X86_INSTRUCTION_MAX = 15,
	ARM64_INSTRUCTION_SIZE = 4
};

struct decoded_store {
	uint64_t address;
	uint32_t length;
	uint32_t piece; /* the size of each access: half the length for a pair of registers */
	bool copies;	/* the bytes are not given, but lie in memory at source */
	uint64_t source;
	uint8_t bytes[STORE_MAX];
};

/* In the order of their numbers in an instruction. */
enum {
	X86_AX,
	X86_CX,
	X86_DX,
	X86_BX,
	X86_SP,
	X86_BP,
	X86_SI,
	X86_DI
};

struct x86_cpu {
	uint64_t ip;
	uint64_t general[16];
	bool backwards;	  /* the direction flag */
	bool has_vectors; /* false if their values are unknown */
	uint8_t vector[32][64];
};

enum {
	ARM64_SP = 31
};

struct arm64_cpu {
	uint64_t pc;
	uint64_t general[32];
	bool has_vectors;
	uint8_t vector[32][16];
};

/*
 * Each describes the store and advances the CPU past it, or returns -EILSEQ and changes nothing.
 * A repeated string instruction is advanced by one element. No byte after the instruction is read.
 */
int decode_x86(const uint8_t *code, size_t available, struct x86_cpu *cpu,
	       struct decoded_store *store);
int decode_arm64(uint32_t instruction, struct arm64_cpu *cpu, struct decoded_store *store);

/* Both CPUs are little-endian, whatever the one that decodes. */
static inline void store_integer(uint8_t *bytes, uint64_t value, unsigned int length)
{
	for (unsigned int i = 0; i < length; i++)
		bytes[i] = value >> (8 * i);
}

static inline uint64_t sign_extend(uint64_t value, unsigned int bits)
{
	const uint64_t sign = UINT64_C(1) << (bits - 1);

	return ((value & (sign | (sign - 1))) ^ sign) - sign;
}
