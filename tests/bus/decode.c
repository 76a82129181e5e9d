// SPDX-License-Identifier: MIT
/* Both store decoders, on any CPU. The encodings come from GNU as. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/bus/decode.h"
#include "simulator/observe/report/diag.h"

#define START 0x400000
#define BASE UINT64_C(0x700000001000)
#define CODE(bytes) (const uint8_t *)(bytes), sizeof(bytes) - 1

enum {
	RANDOM_TRIALS = 200000
};

/* Byte i of vector register r is r + 8 * i, so a store's first and last bytes show its origin. */
#define LANE(r, i) (uint8_t)((r) + 8 * (i))

struct expectation {
	uint64_t address;
	uint32_t length;
	uint8_t first, last;
};

static struct x86_cpu x86_cpu(void)
{
	struct x86_cpu cpu = { .ip = START, .has_vectors = true };

	cpu.general[X86_AX] = 0x8877665544332211;
	cpu.general[9] = 0xf8f7f6f5f4f3f2f1;
	cpu.general[X86_DX] = cpu.general[10] = BASE;
	for (size_t i = 0; i < sizeof(cpu.vector); i++)
		cpu.vector[i / 64][i % 64] = LANE(i / 64, i % 64);
	return cpu;
}

static struct arm64_cpu arm64_cpu(void)
{
	struct arm64_cpu cpu = { .pc = START, .has_vectors = true };

	cpu.general[1] = 0x8877665544332211;
	cpu.general[2] = BASE;
	cpu.general[3] = 0xf800000000000003;
	cpu.general[ARM64_SP] = BASE + 0x100;
	for (size_t i = 0; i < sizeof(cpu.vector); i++)
		cpu.vector[i / 16][i % 16] = LANE(i / 16, i % 16);
	return cpu;
}

static void assert_store(const struct decoded_store *store, const struct expectation *expected)
{
	assert_int_equal(store->address, expected->address);
	assert_int_equal(store->length, expected->length);
	assert_int_equal(store->bytes[0], expected->first);
	assert_int_equal(store->bytes[store->length - 1], expected->last);
}

static void assert_x86_refuses(const uint8_t *code, size_t length, struct x86_cpu cpu)
{
	const struct x86_cpu before = cpu;
	struct decoded_store store;

	assert_int_equal(decode_x86(code, length, &cpu, &store), -EILSEQ);
	assert_int_equal(cpu.ip, before.ip);
	assert_memory_equal(cpu.general, before.general, sizeof(cpu.general));
}

static void x86_stores_are_decoded_whole_or_not_at_all(void **state)
{
	static const struct {
		const uint8_t *code;
		size_t length;
		struct expectation store;
	} cases[] = {
		/* mov %eax,0x14(%rdx); mov %r9,0x20(%r10); movl $0x80000001,0x10(%rip) */
		{ CODE("\x89\x42\x14"), { BASE + 0x14, 4, 0x11, 0x44 } },
		{ CODE("\x4d\x89\x4a\x20"), { BASE + 0x20, 8, 0xf1, 0xf8 } },
		{ CODE("\xc7\x05\x10\0\0\0\x01\0\0\x80"), { START + 10 + 0x10, 4, 0x01, 0x80 } },
		/* mov %eax,(%edx); movabs %eax,0x1122334455667788; movbe; movdiri */
		{ CODE("\x67\x89\x02"), { (uint32_t)BASE, 4, 0x11, 0x44 } },
		{ CODE("\xa3\x88\x77\x66\x55\x44\x33\x22\x11"),
		  { 0x1122334455667788, 4, 0x11, 0x44 } },
		{ CODE("\x0f\x38\xf1\x02"), { BASE, 4, 0x44, 0x11 } },
		{ CODE("\x48\x0f\x38\xf9\x02"), { BASE, 8, 0x11, 0x88 } },
		/* movhps %xmm2; vmovdqu %ymm10,0x20(%rdx); vmovdqu64 %zmm18,0x40(%rdx) */
		{ CODE("\x0f\x17\x12"), { BASE, 8, LANE(2, 8), LANE(2, 15) } },
		{ CODE("\xc5\x7e\x7f\x52\x20"), { BASE + 0x20, 32, LANE(10, 0), LANE(10, 31) } },
		{ CODE("\x62\xe1\xfe\x48\x7f\x52\x01"),
		  { BASE + 0x40, 64, LANE(18, 0), LANE(18, 63) } },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct x86_cpu cpu = x86_cpu();
		struct decoded_store store;

		for (size_t cut = 0; cut < cases[i].length; cut++)
			assert_x86_refuses(cases[i].code, cut, cpu);
		assert_int_equal(decode_x86(cases[i].code, cases[i].length, &cpu, &store), 0);
		assert_int_equal(cpu.ip, START + cases[i].length);
		assert_store(&store, &cases[i].store);
	}
}

static void x86_refuses_what_it_cannot_imitate(void **state)
{
	struct x86_cpu cpu = x86_cpu();

	(void)state;
	assert_x86_refuses(CODE("\x01\x02"), cpu);		   /* add */
	assert_x86_refuses(CODE("\xf0\x83\x0a\x01"), cpu);	   /* lock or */
	assert_x86_refuses(CODE("\x8b\x02"), cpu);		   /* a load */
	assert_x86_refuses(CODE("\xf3\x0f\x7e\x02"), cpu);	   /* a vector load */
	assert_x86_refuses(CODE("\x89\xc2"), cpu);		   /* to a register */
	assert_x86_refuses(CODE("\x64\x89\x02"), cpu);		   /* through %fs */
	assert_x86_refuses(CODE("\x62\xe1\x7f\x29\x7f\x02"), cpu); /* masked */
	assert_x86_refuses(CODE("\x0f\x7f\x02"), cpu);		   /* MMX */
	cpu.has_vectors = false;
	assert_x86_refuses(CODE("\x0f\x17\x12"), cpu);
}

static void arm64_stores_are_decoded(void **state)
{
	static const struct {
		uint32_t word;
		struct expectation store;
		uint32_t piece;
		int moved;
	} cases[] = {
		{ 0xf9001041, { BASE + 32, 8, 0x11, 0x88 }, 8, 0 },    /* str x1, [x2, 32] */
		{ 0xb81fcc41, { BASE - 4, 4, 0x11, 0x44 }, 4, -4 },    /* str w1, [x2, -4]! */
		{ 0x3800145f, { BASE, 1, 0, 0 }, 1, 1 },	       /* strb wzr, [x2], 1 */
		{ 0xf90007e1, { BASE + 0x108, 8, 0x11, 0x88 }, 8, 0 }, /* str x1, [sp, 8] */
		{ 0xb8235841, { BASE + 12, 4, 0x11, 0x44 }, 4, 0 },  /* str w1, [x2, w3, uxtw 2] */
		{ 0x889ffc41, { BASE, 4, 0x11, 0x44 }, 4, 0 },	     /* stlr w1, [x2] */
		{ 0xd91f8041, { BASE - 8, 8, 0x11, 0x88 }, 8, 0 },   /* stlur x1, [x2, -8] */
		{ 0xa9010c41, { BASE + 16, 16, 0x11, 0xf8 }, 8, 0 }, /* stp x1, x3, [x2, 16] */
		/* stp q4, q5; st4 {v4.2d-v7.2d}; st1 {v31.2d, v0.2d}; st1 {v4.d}[1] */
		{ 0xac811444, { BASE, 32, LANE(4, 0), LANE(5, 15) }, 16, 32 },
		{ 0x4c000c44, { BASE, 64, LANE(4, 0), LANE(7, 15) }, 64, 0 },
		{ 0x4c9fac5f, { BASE, 32, LANE(31, 0), LANE(0, 15) }, 32, 32 },
		{ 0x4d008444, { BASE, 8, LANE(4, 8), LANE(4, 15) }, 8, 0 },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct arm64_cpu cpu = arm64_cpu();
		struct decoded_store store;

		assert_int_equal(decode_arm64(cases[i].word, &cpu, &store), 0);
		assert_store(&store, &cases[i].store);
		assert_int_equal(store.piece, cases[i].piece);
		assert_int_equal(cpu.general[2], BASE + cases[i].moved);
		assert_int_equal(cpu.pc, START + 4);
	}
}

static void arm64_refuses_what_it_cannot_imitate(void **state)
{
	/* ldr, ldp, ldrsw, stxr, stadd, swp, dc zva, ld1 */
	static const uint32_t words[] = { 0xf9400041, 0xa9400c41, 0xb9800041, 0xc8047c41,
					  0xf821005f, 0xf8218043, 0xd50b7422, 0x4c407c44 };
	struct arm64_cpu cpu = arm64_cpu();
	struct decoded_store store;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		assert_int_equal(decode_arm64(words[i], &cpu, &store), -EILSEQ);
	cpu.has_vectors = false;
	assert_int_equal(decode_arm64(0xac811444, &cpu, &store), -EILSEQ);
	assert_int_equal(cpu.pc, START);
}

static bool is_sane(int error, const struct decoded_store *store)
{
	if (error)
		return false;
	assert_in_range(store->length, 1, STORE_MAX);
	assert_true(store->piece && store->length % store->piece == 0);
	return true;
}

static void random_bytes_give_sane_stores(void **state)
{
	static const uint8_t leads[] = { 0x0f, 0x66, 0xc4, 0xc5, 0x62, 0xf3, 0x48, 0x89 };
	unsigned short seed[3] = { 1, 2, 3 };
	struct arm64_cpu arm64 = arm64_cpu();
	struct x86_cpu x86 = x86_cpu();
	unsigned int x86_stores = 0, arm64_stores = 0;

	(void)state;
	for (unsigned int trial = 0; trial < RANDOM_TRIALS; trial++) {
		uint8_t code[X86_INSTRUCTION_MAX] = { leads[trial % sizeof(leads)] };
		struct decoded_store store;

		for (size_t i = 1; i < sizeof(code); i++)
			code[i] = nrand48(seed);
		x86_stores += is_sane(decode_x86(code, sizeof(code), &x86, &store), &store);
		arm64_stores += is_sane(decode_arm64(jrand48(seed), &arm64, &store), &store);
	}
	assert_true(x86_stores > 1000 && arm64_stores > 1000);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_stores_are_decoded_whole_or_not_at_all),
		cmocka_unit_test(x86_refuses_what_it_cannot_imitate),
		cmocka_unit_test(arm64_stores_are_decoded),
		cmocka_unit_test(arm64_refuses_what_it_cannot_imitate),
		cmocka_unit_test(random_bytes_give_sane_stores),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
